"""Telling which picture a path means, when it was written on another machine or by a website."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from relevance_gpu.data.records import Item
from relevance_gpu.errors import InputError

Folders = tuple[str, ...]
Files = dict[str, list[int]]
"""Places in a list, by file name."""

_LABEL_STUDIO = re.compile(r"[0-9a-f]{8}(?:-|__)(.+)")
_ROBOFLOW = re.compile(r"(.+)_([A-Za-z]{3,4})\.rf\.[0-9A-Za-z]{20,}(\.\w+)")
# Every card and data set has these, so they do not show that two paths lead to the same place.
_COMMON = re.compile(r"dcim|\d{3}\w{5}|images?|media|photos?")


def before_upload(name: str) -> str | None:
    """A file's name without what Label Studio or Roboflow added; None if they added nothing."""
    if found := _ROBOFLOW.fullmatch(name):
        return f"{found[1]}.{found[2]}"
    found = _LABEL_STUDIO.fullmatch(name)
    return found and unquote(found[1]).replace("\\", "/").rpartition("/")[2]


def spelt(name: str) -> str:
    """Without the differences that Windows, macOS and uploading make."""
    return unicodedata.normalize("NFC", name).casefold().replace(" ", "_")


def by_ends(items: Sequence[Item], names: Sequence[str], source: Path) -> dict[int, int]:
    """For the items that one of `names` stands for, the place of that name.

    Whole folders are paired, each with the one whose path ends most like its own. Cameras all
    use the same file names, so a picture never takes an entry that is meant for another folder.
    """
    pictures: dict[tuple[str, int], Files] = defaultdict(lambda: defaultdict(list))
    for row, item in enumerate(items):
        folder, file = os.path.split(os.path.normpath(str(item.path)))
        pictures[folder, item.id.removeprefix("./").count("/")][spelt(file)].append(row)
    files = {file for folder in pictures.values() for file in folder}
    listed: dict[Folders, Files] = defaultdict(lambda: defaultdict(list))
    for place, name in enumerate(names):
        *above, file = _parts(name)
        if file not in files and (original := before_upload(name.rpartition("/")[2])):
            above, file = [], spelt(original)  # an upload loses its folders
        listed[tuple(above)][file].append(place)

    matched: dict[int, int] = {}
    owners: dict[int, int] = {}
    for here, there in _pairs(pictures, listed):
        for row, place in ((r, p) for f in here for r in here[f] for p in there.get(f, ())):
            if (other := matched.setdefault(row, place)) != place:
                raise InputError(
                    f"{source} names {names[other]!r} and {names[place]!r}, and either may be "
                    f"{items[row].id!r}. Give as --source the folder that the paths start from."
                )
            if (other := owners.setdefault(place, row)) != row:
                raise InputError(
                    f"{source} names {names[place]!r}, which may be {items[other].id!r} or "
                    f"{items[row].id!r}. Give as --source the folder that the paths start from."
                )
    return matched


def _pairs(
    pictures: dict[tuple[str, int], Files], listed: dict[Folders, Files]
) -> Iterator[tuple[Files, Files]]:
    """Each two folders that are each other's best match. A picture's comes with its id's depth."""
    ending: dict[Folders, list[Folders]] = defaultdict(list)
    for folder in listed:
        for start in range(len(folder) + 1):
            ending[folder[start:]].append(folder)
    claims: dict[Folders, list[tuple[int, Files]]] = defaultdict(list)
    for (path, depth), here in pictures.items():
        folder = tuple(_parts(path))
        for start in range(len(folder) + 1):
            end = folder[start:]
            # The paths may part only above the source, or above a folder with a name of its own.
            telling = len(end) >= depth or not all(map(_COMMON.fullmatch, end))
            rivals = ending.get(end, []) if telling else [end] * (end in listed)
            sharing = [rival for rival in rivals if not listed[rival].keys().isdisjoint(here)]
            for rival in sharing:
                if not _is_next_door(path, rival, len(end)):
                    claims[rival].append((len(end), here))
            if sharing or (rivals and end):
                break
    for folder, claimants in claims.items():
        longest = max(length for length, _ in claimants)
        yield from ((here, listed[folder]) for length, here in claimants if length == longest)


def _is_next_door(path: str, other: Folders, shared: int) -> bool:
    """Whether `other` parts from `path` at a folder that is here too, and so was not renamed."""
    if len(other) <= shared or len(above := Path(path).parents) <= shared:
        return False
    with suppress(OSError):
        return other[-1 - shared] in (spelt(beside.name) for beside in above[shared].iterdir())
    return False


def _parts(path: str) -> list[str]:
    parts = spelt(path).replace("\\", "/").split("/")
    return [part for part in parts[:-1] if part not in ("", ".", "..")] + parts[-1:]
