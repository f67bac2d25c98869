"""CSV manifests, as spreadsheets and other survey programs save them, and plain lists of paths."""

import csv
import logging
import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry
from relevance_gpu.data.annotations.placing import Entry
from relevance_gpu.data.columns import (
    BLANKS,
    CAMERAS,
    FOLDERS,
    LABELS,
    PATHS,
    SEQUENCES,
    column,
    first_of,
)
from relevance_gpu.data.limits import check_count
from relevance_gpu.data.records import Box, Item, as_label, path_id
from relevance_gpu.data.text import read_lines
from relevance_gpu.errors import InputError, require_among

log = logging.getLogger(__name__)

MANIFEST_SUFFIXES = frozenset({".csv", ".tsv"})
LIST_SUFFIXES = frozenset({".txt", ".lst", ".list"})

_CORNERS = [("left", "top", "right", "bottom"), ("xmin", "ymin", "xmax", "ymax")]
_CORNERS += [("x1", "y1", "x2", "y2"), ("bboxx1", "bboxy1", "bboxx2", "bboxy2")]
_BARE = [("x", "y", "width", "height"), ("x", "y", "w", "h")]
_SIZES = [*_BARE, ("left", "top", "width", "height"), ("xmin", "ymin", "width", "height")]
_SIZES += [("bboxx", "bboxy", "bboxwidth", "bboxheight"), ("bboxx", "bboxy", "bboxw", "bboxh")]
_CENTRES = [("xcenter", "ycenter", "width", "height"), ("cx", "cy", "w", "h")]
_OUTLINE = tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy")
_BOXES = [_OUTLINE, *_CORNERS, *_SIZES, *_CENTRES]
_ANGLES = ("rotation", "angle", "theta")
_PICTURE_SIZES = [("imagewidth", "imageheight"), ("width", "height")]
_EDGES = {name for names in _BOXES + _PICTURE_SIZES for name in names}
_UNDERSTOOD = {*PATHS, *FOLDERS, *LABELS, *CAMERAS, *SEQUENCES, *_EDGES, *_ANGLES, "split", ""}
_HEADER_WITHIN = 20  # lines: people put a title and notes above the table


def read_manifest(path: Path, group_by: str | None = None, labelled: bool = False) -> list[Entry]:
    """An item for each row. Paths are relative to the manifest, unless absolute."""
    lines = read_lines(path, "'CSV UTF-8'")
    if (header := _find_header(lines)) is None:
        top = next((line.strip() for line in lines if line.strip()), "")
        raise InputError(
            f"{path} has no 'path' column: it starts with {top[:80]!r}. "
            "Start it with the header line: path,label"
        )
    entries: dict[tuple[str, Box | None], Entry] = {}
    folder = path.absolute().parent
    turned = set(map(column, lines[header[0]].split(header[1]))) & set(_ANGLES)
    unit = _angle_unit(_rows(lines, *header, path, group_by, labelled), path) if turned else 0
    for line, row in _rows(lines, *header, path, group_by, labelled):
        with entry(where := f"{path}, line {line}"):
            item, box = _item(row, folder, group_by), _box(row, header[1])
            said = box and _to_measure(item, box, unit * _angle(row), row, where)
            item = item if said else replace(item, box=box)
            first = entries.setdefault((item.id, box), (item, said))[0]
            if first.label != item.label and not labelled:  # two species in one picture
                first, item = replace(first, label=None), replace(item, label=None)
                entries[item.id, box] = first, said
            if first != item:
                raise InputError(f"{item.id} is listed again with other values. Keep one row.")
        check_count(len(entries), path)
    return list(entries.values())


def has_header(path: Path) -> bool:
    """Whether a text file is a table, as Excel's "Text (tab delimited)" is, and no bare list."""
    return _find_header(read_lines(path)) is not None


def read_list(path: Path, suffixes: Collection[str]) -> list[Item]:
    """An item for each line, which names a file with one of `suffixes`."""
    items: dict[str, Item] = {}
    for number, line in enumerate(read_lines(path), 1):
        written = line.strip().strip('"')  # Windows's "Copy as path" adds quotes
        if Path(written).suffix.lower() in suffixes and not written.startswith("# "):
            with entry(f"{path}, line {number}"):
                item = _item({"path": written}, path.absolute().parent, None)
            items[item.id] = item
            check_count(len(items), path)
        elif written and not written.startswith("#"):
            raise InputError(
                f"{path}, line {number}: {marks.shown(written)} is not the path of a picture. "
                "Give one path on each line, or a table that starts with: path,label"
            )
    return list(items.values())


def _rows(
    lines: list[str], start: int, delimiter: str, path: Path, group_by: str | None, labelled: bool
) -> Iterator[tuple[int, dict[str, str]]]:
    """(line number, cells by column) for each row below the header that is not blank."""
    reader = csv.reader(
        islice(lines, start, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        written = next(reader)
        header = [column(cell) for cell in written]
        _check_header(header, path, group_by)
        if labelled:
            _check_labels(written, path)
        for row in reader:
            cells, line = [cell.strip() for cell in row], start + reader.line_num
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: more cells than the header has. "
                    f"Put quotes round a value that holds {delimiter!r}."
                )
            if any(cells) and [column(cell) for cell in cells] != header:
                cells = ["" if cell in BLANKS else cell for cell in cells]
                yield line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
    except csv.Error as error:
        line = start + reader.line_num
        raise InputError(f"{path}, line {line}: {error}. Look for a stray quote.") from error


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """The first line with a column of paths, and the separator that gives it the most columns."""
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            if any(column(cell) in PATHS for cell in line.split(delimiter)):
                return number, delimiter
    return None


def _check_header(header: list[str], path: Path, group_by: str | None) -> None:
    group = [] if group_by is None else [column(group_by)]
    require_among(group, set(header) - {""}, f"--group-by column of {path}:")
    for name in sorted({*_UNDERSTOOD, *group} - {""}):
        if header.count(name) > 1:
            raise InputError(f"{path} has two columns called {name!r}. Rename one.")
    if not _first_complete(_BOXES, header):
        for names in _BOXES:
            if len(lacking := set(names) - set(header)) == 1:
                raise InputError(f"{path} has only part of a box: {lacking.pop()!r} is missing.")
        if boxlike := [name for name in header if name.startswith(("bbox", "boundingbox"))]:
            log.warning(
                "The column %r of %s is not read, since programs order a box's numbers in several "
                "ways. To crop, give the columns left, top, right and bottom.",
                boxlike[0],
                path,
            )


def _check_labels(written: list[str], path: Path) -> None:
    """Refuse a table whose labels may be in a column that is not understood."""
    names = {column(name) for name in written}
    if names - _UNDERSTOOD and not names & set(LABELS):
        listed = ", ".join(name.strip() for name in written[:20]) + ", …" * (len(written) > 20)
        raise InputError(
            f"{path} has no column of labels, only: {listed}. Rename the one that holds the "
            "classes to 'label', or add an empty 'label' column if all the pictures are one class."
        )


def _item(row: dict[str, str], folder: Path, group_by: str | None) -> Item:
    written = first_of(row, PATHS).replace("\\", "/")
    if "/" not in written and written and (above := first_of(row, FOLDERS)):
        written = above.replace("\\", "/") + "/" + written
    if not written or "\0" in written:
        raise InputError("the row has no usable path. Fill it in, or delete the row.")
    cameras = CAMERAS if group_by is None else (column(group_by),)
    return Item(
        id=path_id(Path(written).as_posix()),
        label=as_label(first_of(row, LABELS) or ""),
        split=row.get("split", "").lower() or None,
        path=str(folder / written),
        group=as_label(first_of(row, cameras) or ""),
        sequence=as_label(first_of(row, SEQUENCES) or ""),
    )


def _first_complete(choices: list, columns: Collection[str]) -> tuple[str, ...] | None:
    return next((names for names in choices if all(name in columns for name in names)), None)


def _box(row: dict[str, str], delimiter: str) -> Box | None:
    names = _first_complete(_BOXES, row)
    if names is None or not (row[names[0]] or row[names[1]]):
        return None
    values = [_number(name, row[name], delimiter) for name in names]
    box = marks.round_points(values) if names == _OUTLINE else marks.four_numbers(values, "the box")
    if names in _SIZES + _CENTRES:
        box = marks.from_corner(*box) if names in _SIZES else marks.from_centre(*box)
    if box[2] <= box[0] or box[3] <= box[1]:
        raise InputError(f"the box has no area. Check the order of {', '.join(names)}.")
    if marks.seems_fractional(box) and names in _BARE:
        raise InputError(
            "the box is in fractions of the picture, where x and y may be its corner or its "
            "centre. Call the columns bbox_x,bbox_y,bbox_width,bbox_height or cx,cy,w,h."
        )
    return box


def _angle(row: dict[str, str]) -> float:
    """By how much the row's box is turned. Only beside a centre is it plain about which point."""
    if _first_complete(_BOXES, row) not in _CENTRES:
        return 0
    return marks.number((first_of(row, _ANGLES) or "0").replace(",", "."), "the angle")


def _angle_unit(rows: Iterator[tuple[int, dict[str, str]]], path: Path) -> float:
    angles = []
    for line, row in rows:
        with entry(f"{path}, line {line}"):
            angles.append(_angle(row))
    return marks.radians_per_unit(angles)


def _to_measure(
    item: Item, box: Box, turn: float, row: dict[str, str], where: str
) -> Annotated | None:
    """The box as an annotation, if it is turned, or takes the picture's size to be in pixels."""
    taken = _first_complete(_BOXES, row) or ()
    sides = _first_complete([names for names in _PICTURE_SIZES if names[0] not in taken], row)
    size = sides and marks.stated_size(*(_number(s, row[s] or "0", ",") for s in sides))
    # Beside two corners, `width` and `height` are as often the box's as the picture's.
    if size and abs(size[0] - box[2] + box[0]) <= 1 and abs(size[1] - box[3] + box[1]) <= 1:
        size = None
    if size or turn or marks.seems_fractional(box):
        mark = Mark(None, box, marks.seems_fractional(box), turn=turn)
        return Annotated(item.id, where, [mark], size or None)
    return None


def _number(name: str, text: str, delimiter: str) -> float:
    if not text:
        raise InputError(f"{name} has no value. Fill in all four sides of the box, or none.")
    text = re.sub(r"(?<=\d) (?=\d{3}\b)", "", unicodedata.normalize("NFKC", text))  # 1 655
    signs = ".," if delimiter == ";" else ","  # where cells end in ";", 1.234 can be 1234
    if re.fullmatch(rf"[1-9]\d?[{signs}]\d{{3}}", text):
        raise InputError(f"{name} is {text!r}: thousands or decimals? Write it in whole pixels.")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{name} is {text!r}. Give a plain number of pixels.")
    return value
