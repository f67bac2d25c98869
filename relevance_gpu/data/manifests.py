"""CSV manifests, as spreadsheets save them."""

import csv
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from relevance_gpu.data.limits import check_count
from relevance_gpu.data.records import Box, Item, as_label, path_id
from relevance_gpu.errors import InputError, require_among

MANIFEST_SUFFIXES = frozenset({".csv", ".tsv"})

_PATHS = ("path", "filepath", "imagepath", "file", "filename", "image")
_LABELS = ("label", "class", "category")
_CORNERS = [("left", "top", "right", "bottom"), ("xmin", "ymin", "xmax", "ymax")]
_CORNERS += [("x1", "y1", "x2", "y2")]
_SIZES = [("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height")]
_HEADER_WITHIN = 20  # lines: people put a title and notes above the table


def read_manifest(path: Path, group_by: str | None = None) -> list[Item]:
    """An item for each row. Paths are relative to the manifest, unless absolute."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    items: dict[tuple[str, Box | None], Item] = {}
    start, delimiter = _find_header(lines, path)
    folder = path.absolute().parent
    for line, row in _rows(lines, start, delimiter, path, group_by):
        try:
            item = _item(row, _box(row, delimiter), folder, group_by)
            if items.setdefault((item.id, item.box), item) != item:
                raise InputError(f"{item.id} is listed again with other values. Keep one row.")
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
        check_count(len(items), path)
    return list(items.values())


def _rows(
    lines: list[str], start: int, delimiter: str, path: Path, group_by: str | None
) -> Iterator[tuple[int, dict]]:
    """(line number, cells by column) for each row below the header that is not blank."""
    reader = csv.reader(
        islice(lines, start, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        header = [_column(cell) for cell in next(reader)]
        _check_header(header, path, group_by)
        for row in reader:
            cells, line = [cell.strip() for cell in row], start + reader.line_num
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: more cells than the header has. "
                    f"Put quotes round a value that holds {delimiter!r}."
                )
            if any(cells) and [_column(cell) for cell in cells] != header:
                yield line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
    except csv.Error as error:
        line = start + reader.line_num
        raise InputError(f"{path}, line {line}: {error}. Look for a stray quote.") from error


def _find_header(lines: list[str], path: Path) -> tuple[int, str]:
    """The first line with a column of paths, and the separator that gives it the most columns."""
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            if any(_column(cell) in _PATHS for cell in line.split(delimiter)):
                return number, delimiter
    raise InputError(f"{path} has no 'path' column. Start it with the header line: path,label")


def _check_header(header: list[str], path: Path, group_by: str | None) -> None:
    group = [] if group_by is None else [_column(group_by)]
    require_among(group, set(header) - {""}, f"--group-by column of {path}:")
    edges = {name for names in _CORNERS + _SIZES for name in names}
    for name in (*_PATHS, *_LABELS, *edges, *group, "split"):
        if header.count(name) > 1:
            raise InputError(f"{path} has two columns called {name!r}. Rename one.")
    partial = any(len(set(names) & set(header)) == 3 for names in _CORNERS + _SIZES)
    if partial and not any(set(names) <= set(header) for names in _CORNERS + _SIZES):
        raise InputError(f"{path} has only part of a box. Give left, top, right and bottom.")


def _column(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _item(row: dict[str, str], box: Box | None, folder: Path, group_by: str | None) -> Item:
    written = next(row[name] for name in _PATHS if name in row)
    if not written or "\0" in written:
        raise InputError("the row has no usable path. Fill it in, or delete the row.")
    file = Path(written.replace("\\", "/"))
    return Item(
        id=path_id(file.as_posix()),
        label=as_label(next((row[name] for name in _LABELS if name in row), "")),
        split=row.get("split", "").lower() or None,
        path=str(folder / file),
        box=box,
        group=None if group_by is None else as_label(row[_column(group_by)]),
    )


def _box(row: dict[str, str], delimiter: str) -> Box | None:
    names = next((names for names in _CORNERS + _SIZES if row.keys() >= set(names)), None)
    if names is None or not (row[names[0]] or row[names[1]]):
        return None
    left, top, right, bottom = (_pixels(name, row[name], delimiter) for name in names)
    if names in _SIZES:
        right, bottom = left + right, top + bottom
    if right <= left or bottom <= top:
        raise InputError(f"the box has no area. Check the order of {', '.join(names)}.")
    if right - left <= 1 and bottom - top <= 1:
        raise InputError("the box seems to be in fractions of the picture. Give it in pixels.")
    return left, top, right, bottom


def _pixels(name: str, text: str, delimiter: str) -> float:
    marks = ".," if delimiter == ";" else ","  # where cells end in ";", 1.234 can be 1234
    if re.fullmatch(rf"[1-9]\d?[{marks}]\d{{3}}", text):
        raise InputError(f"{name} is {text!r}: thousands or decimals? Write it in whole pixels.")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{name} is {text!r}. Give a plain number of pixels.")
    return value
