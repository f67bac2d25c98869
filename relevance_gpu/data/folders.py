"""Listing a folder of footage as it comes off a card or out of an archive."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from relevance_gpu.data.exif import facts_in_sidecar
from relevance_gpu.data.limits import check_count
from relevance_gpu.data.records import Item, Listing, as_label, path_id, why
from relevance_gpu.ops.outputs import holds_copies

log = logging.getLogger(__name__)

# Besides these, whatever starts with a dot: .DS_Store, ._a.jpg, .ipynb_checkpoints.
_CLUTTER = {"__macosx", "@eadir", "#recycle", "$recycle.bin", "system volume information"}
_CLUTTER |= {"lost+found", "thumbs.db", "desktop.ini"}
SPLITS = {"train", "test", "val", "valid", "validation"}


def list_folder(folder: Path, suffixes: Collection[str]) -> Listing:
    """Every file below `folder` with one of `suffixes`, in order of name.

    A file's label is its top folder, or the one below that if the top ones are train and test.
    """
    listing, found, others = Listing(), [], Counter[str]()
    packets: dict[str, str] = {}
    for parts, path in walk(str(folder.absolute()), (), frozenset(), listing.skipped):
        suffix = "".join(parts[-1].lower().rpartition(".")[1:])
        if suffix in suffixes:
            found.append((parts, path))
            check_count(len(found), folder)
        elif suffix == ".xmp":
            packets[path[:-4]] = path
        elif suffix not in (".xml", ".txt", ".srt"):  # those are read with their pictures
            others[suffix] += 1
    if others:
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(5))
        log.info("Files of other kinds in %s are left out: %s", folder, kinds)

    has_splits = _are_splits({parts[0].lower() for parts, _ in found if len(parts) > 1})
    for parts, path in found:
        folders, split = parts[:-1], None
        if has_splits and folders:
            folders, split = folders[1:], folders[0].lower()
        label = as_label(folders[0]) if folders else None
        packet = packets.get(path) or packets.get(path.rpartition(".")[0])
        facts = facts_in_sidecar(packet) if packet else {}
        listing.items.append(Item(path_id("/".join(parts)), label, split, path, **facts))
    return listing


def _are_splits(names: set[str]) -> bool:
    """Whether the top folders are splits. `train` beside `bus` is a class of vehicle."""
    return len(names) > 1 and "train" in names and names <= SPLITS


def walk(
    folder: str,
    parts: tuple[str, ...],
    ancestors: frozenset[Path],
    skipped: list[tuple[str, str]],
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield (relative parts, path) of each file. Links are followed, but not round a loop.

    What this program wrote below the folder is left out, since it is no new footage.
    """
    real = Path(folder).resolve()
    if real in ancestors:
        return
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
            continue
        below = (*parts, entry.name)
        try:
            if entry.is_dir():
                if holds_copies(Path(entry.path)):
                    continue
                yield from walk(entry.path, below, ancestors | {real}, skipped)
            elif not entry.name.endswith(".examples.jpg"):  # the sheet that `fit` draws
                yield below, entry.path
        except OSError as error:
            skipped.append((path_id("/".join(below)), why(error)))
