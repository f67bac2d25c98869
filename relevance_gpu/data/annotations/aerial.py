"""The text files of the public sets VisDrone, UAVDT and DOTA. Their boxes are in pixels."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry, number
from relevance_gpu.data.text import read_lines
from relevance_gpu.errors import InputError

_VISDRONE = (
    *("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle"),
    *("bus", "motor", "others"),
)
_UAVDT = ("car", "truck", "bus")
_UAVDT_ENDING = "_gt_whole"

_NUMBER = rb"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
_CELL = _NUMBER + rb'[ \t"]*[,;][ \t"]*'
_VISDRONE_LINE = re.compile(rb'\W*(?:%b){7}%b[ \t",;]*(?:[\r\n]|$)' % (_CELL, _NUMBER))
_SEQUENCE_LINE = re.compile(rb"\W*(?:%b){8}%b" % (_CELL, _NUMBER))
_DOTA_LINE = re.compile(rb"\W*(?:imagesource:|gsd:|(?:%b[ \t,]+){8}[^-+.,\d\s])" % _NUMBER)


def read_aerial(path: Path, name: str) -> Annotated | None:
    """One picture's file of VisDrone or DOTA; None if `path` is text of another kind."""
    if _DOTA_LINE.match(head := _head(path)):
        read = _dota
    elif _VISDRONE_LINE.match(head):
        read = _visdrone
    else:
        return None
    picture = Annotated(name, str(path))
    for where, cells in _lines(path):
        with entry(where):
            picture.marks += read(cells)
    return picture


def sequence_stems(folder_name: str) -> tuple[str, str]:
    """The names that the file for a folder of frames can have, without `.txt`."""
    return folder_name, folder_name + _UAVDT_ENDING


def read_sequence(path: Path) -> dict[int, list[Mark]] | None:
    """A clip's marks by the number in each frame's name; None if `path` is text of another kind."""
    if not _SEQUENCE_LINE.match(_head(path)):
        return None
    frames: dict[int, list[Mark]] = defaultdict(list)
    read = _uavdt if path.stem.endswith(_UAVDT_ENDING) else _visdrone
    for where, cells in _lines(path):
        with entry(where):
            frames[int(number(cells[0], "the frame"))] += read(cells[2:])
    return dict(frames)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024).replace(b"\0", b"")  # UTF-16 is to be refused, not passed over


def _lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    for index, line in enumerate(read_lines(path), 1):
        if cells := re.sub('[,;"]', " ", line).split():
            yield f"{path}, line {index}", cells


def _dota(cells: list[str]) -> list[Mark]:
    """Four corners, a class, and perhaps whether it is difficult."""
    if cells[0].startswith(("imagesource:", "gsd:")):
        return []
    if len(cells) < 9:
        raise InputError("give x and y of four corners, and then a class's name.")
    words = cells[8:-1] if len(cells) > 9 and cells[-1].isdecimal() else cells[8:]
    return [Mark(marks.text(" ".join(words), "the class"), marks.round_points(cells[:8]))]


def _visdrone(cells: list[str]) -> list[Mark]:
    """Class 0, and a score of 0, stand for a region to ignore."""
    if len(cells) != 8:
        raise InputError("give left, top, width, height, score, class, truncation and occlusion.")
    if number(cells[4], "the score") < marks.MIN_CONFIDENCE or number(cells[5], "the class") == 0:
        return []
    return [_mark(cells[:4], cells[5], _VISDRONE)]


def _uavdt(cells: list[str]) -> list[Mark]:
    if len(cells) != 7:
        raise InputError("give frame, id, left, top, width, height, out of view, occlusion, class.")
    return [_mark(cells[:4], cells[6], _UAVDT)]


def _mark(sides: list[str], cell: str, classes: tuple[str, ...]) -> Mark:
    if (index := number(cell, "the class")) not in range(1, len(classes) + 1):
        raise InputError(f"class {cell} is not among the data set's, 1 to {len(classes)}.")
    return Mark(classes[int(index) - 1], marks.from_corner(*marks.four_numbers(sides, "the box")))
