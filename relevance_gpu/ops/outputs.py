"""Telling what a command wrote from what the user owns.

A command replaces a file only if it starts as that command's own output does. So the rule needs
no list of files to be kept, and holds for files that were moved, or written by an earlier release.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from relevance_gpu.errors import InputError

Signature = str
"""A regular expression that is found in the start of every file of one kind."""

MARKER = ".relevance-gpu-copies"
FIGURE: Signature = "Matplotlib"
COCO_SIGNATURE: Signature = "Finds of relevance-gpu"

_START = 1 << 12  # bytes
_INDEX = "^file,id,relevance,"
_COPIES = {
    MARKER: "",
    "finds.csv": _INDEX,
    "alerts.csv": _INDEX,
    "annotations.json": COCO_SIGNATURE,
}


def table_of(first: str, others: str = "") -> Signature:
    """A CSV file whose columns are `first`, and then only some of `others`.

    A spreadsheet may have saved it again. One that a person has added a column to is theirs.
    """
    start, rest = '"?[,;]"?'.join(first.split(",")), others.replace(",", "|")
    return rf'^\ufeff?"?{start}"?([,;]"?({rest})"?)*\r?\n'


def starts_as(path: Path, signature: Signature) -> bool:
    with path.open("rb") as file:
        return re.search(signature, file.read(_START).decode(errors="replace")) is not None


def require_own(path: Path, signature: Signature, kind: str) -> None:
    """Refuse to replace a file that holds anything but `kind`, such as "a model"."""
    if path.is_file() and path.stat().st_size and not starts_as(path, signature):
        raise InputError(
            f"{path} exists, and is not {kind}, so it is not overwritten.\n"
            "Move or delete it, or give another --out."
        )


def require_own_files(folder: Path, signatures: Mapping[str, Signature], command: str) -> None:
    """Refuse a folder in which `command` would replace a file that it did not write."""
    for name, signature in signatures.items():
        require_own(folder / name, signature, f"as `{command}` wrote it")


def mark_as_copies(folder: Path) -> None:
    """Keep the pictures in `folder` from being read as new ones, if it lies inside a source."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()


def holds_copies(folder: Path) -> bool:
    """Whether an export or a run made `folder`, for copies of pictures that are elsewhere."""
    files = ((folder / name, signature) for name, signature in _COPIES.items())
    return any(path.is_file() and starts_as(path, signature) for path, signature in files)
