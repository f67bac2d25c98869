"""Putting an export on disk whole or not at all, and saying what was written."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path, PurePosixPath
from typing import Any

from relevance_gpu.errors import InputError
from relevance_gpu.exports.finds import VERDICT, Find, Record
from relevance_gpu.names import counted
from relevance_gpu.ops.files import atomic_write, scratch_folder, write_csv, writing
from relevance_gpu.store.run import BOX

INDEX_FILE = "finds.csv"

_LONGEST_NAME = 120  # bytes; Windows allows a whole path 260 characters
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]')  # on Windows, whose rules are the strictest
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose files move to `target` once all are written."""
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file. Export to a new folder.")
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{target} is not empty. Export to a new folder.")
    existed = target.exists()  # then it stays, since it may be a mounted card or a shell's folder
    with writing(target), scratch_folder(target.resolve().parent) as temporary:
        (scratch := temporary / "export").mkdir()
        yield scratch
        if existed:
            for entry in list(scratch.iterdir()):
                shutil.move(entry, target)
        else:
            scratch.rename(target)


class Names:
    """Hands out names that every system can store, and that differ in more than their case."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)
        self._numbers: dict[str, Iterator[int]] = {}

    def new(self, wish: str) -> str:
        """The end of a long wish is kept, since that is where cameras number their pictures."""
        end = _FORBIDDEN.sub("_", wish).encode(errors="replace")[-_LONGEST_NAME:]
        name = stem = end.decode(errors="ignore").strip(" .") or "_"
        if _DEVICES.match(stem):
            name = stem = f"_{stem}"
        while name.casefold() in self._taken:
            name = f"{stem}-{next(self._numbers.setdefault(stem.casefold(), count(2)))}"
        self._taken.add(name.casefold())
        return name


def mirrored(files: Iterable[str], suffixes: Mapping[str, str] | None = None) -> dict[str, Path]:
    """For each file of the source, its own path inside an export, with a new suffix if given."""
    paths, taken = {}, set()
    for file in sorted(files):
        parts = [part for part in PurePosixPath(file).parts if part not in ("/", "..")]
        path = wish = Path(*(_FORBIDDEN.sub("_", part) for part in parts or ["_"]))
        if suffixes:
            path = wish.with_suffix(suffixes[file])
        others = (path.with_name(f"{wish.name}-{number}{path.suffix}") for number in count(2))
        paths[file] = next(p for p in chain([path], others) if str(p).casefold() not in taken)
        taken.add(str(paths[file]).casefold())
    return paths


def write_json(path: Path, document: Any) -> None:
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(document, allow_nan=False) + "\n")


def write_index(path: Path, files: Sequence[tuple[str | None, Record, Find]]) -> None:
    """A row for each find, with the file that shows it and all that a file's name cannot say."""
    header = (
        "file",
        "id",
        "relevance",
        "object",
        *BOX,
        "class",
        *VERDICT[:-2],
        "camera",
        "time",
        *VERDICT[-2:],
    )
    rows = (
        (
            *(name, record.item.id, find.relevance, find.object, *(find.box or [None] * 4)),
            *(find.label, *(as_cell(find.verdict[column]) for column in VERDICT[:-2])),
            *(record.camera, record.item.time, find.name, find.name_confidence),
        )
        for name, record, find in files
    )
    write_csv(path, header, rows)


def as_cell(value: Any) -> Any:
    """Truth values as results.csv spells them."""
    return str(value).lower() if isinstance(value, bool) else value


def remark(number: int, noun: str, sentence: str) -> str:
    """A sentence to append, with the count in place of its `{}`; nothing if the count is 0."""
    return f" {sentence.format(counted(number, noun))}" if number else ""


def summary(written: Sequence[Record], out: Path, unreadable: int = 0) -> str:
    finds = counted(sum(len(record.finds) for record in written), "find")
    lost = remark(unreadable, "picture", "Left out: {} that can no longer be read.")
    return f"Exported {finds} in {counted(len(written), 'picture')} to {out}.{lost}"
