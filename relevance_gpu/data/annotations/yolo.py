"""YOLO: a text file for each picture, and one file that names the classes."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import yaml

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry
from relevance_gpu.data.text import read_lines
from relevance_gpu.errors import InputError


class Classes(NamedTuple):
    names: dict[int, str | None]
    pose_values: int = 0
    """How many numbers follow a box for its keypoints, if the data set is one of poses."""


_LISTS = ("classes.txt", "*.names", "_darknet.labels")
# A class and four numbers. A camera's notes and a picture's caption do not start so.
_FIRST_LINE = re.compile(rb"^\W*\d+(\.0*)?([ \t,]+[-+.,\deE]+){4}", re.MULTILINE)


def read_yolo(path: Path, name: str, classes: Classes | None) -> Annotated | None:
    """The boxes of the picture `name`; None if `path` is text of another kind.

    Without `classes`, a class is called by its number.
    """
    data = path.read_bytes().replace(b"\0", b"")  # UTF-16 is to be refused, not passed over
    if not _FIRST_LINE.search(data) and data.strip(b"\xef\xbb\xbf \t\r\n"):
        return None
    picture = Annotated(name, str(path))
    for index, line in enumerate(read_lines(path), 1):
        if cells := line.partition("#")[0].split():
            with entry(f"{path}, line {index}"):
                picture.marks += _marks(cells, classes)
    return picture


def class_names(folder: Path) -> Classes | None:
    """The names in the folder's data.yaml, classes.txt or .names file; None if it has none."""
    for path in _files(folder, "*.yaml", "*.yml"):
        if names := names_in_yaml(path):
            return names
    for path in _files(folder, *_LISTS):
        lines = [line for line in read_lines(path) if line.strip()]
        return Classes({index: marks.text(line, "a name") for index, line in enumerate(lines)})
    return None


def names_in_yaml(path: Path) -> Classes | None:
    """The `names` of an Ultralytics data set; None if the file is YAML of another kind."""
    data = path.read_bytes()
    if not re.search(rb"\bnames\W*:", data.replace(b"\0", b"")):
        return None
    try:
        document = yaml.load(data, yaml.BaseLoader)  # all text: a class may be called "no" or "007"
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    names = document.get("names") if isinstance(document, dict) else None
    if not isinstance(names, list | dict):
        return None
    with entry(f"{path}, names"):
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        named = {int(marks.number(k, "a class")): marks.text(name, "a name") for k, name in pairs}
    with entry(f"{path}, kpt_shape"):
        shape = marks.of_kind(document.get("kpt_shape") or [0], list, "it")
        pose_values = int(math.prod(marks.number(count, "a count") for count in shape))
    return Classes(named, pose_values) if named else None


def _files(folder: Path, *patterns: str) -> list[Path]:
    found = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
    return [path for path in found if path.is_file() and not path.name.startswith(".")]


def _marks(cells: list[str], classes: Classes | None) -> list[Mark]:
    """A line as a mark, or nothing if its confidence is too low."""
    index, *values = (marks.number(cell, "a value") for cell in cells)
    if len(values) < 4 or not index.is_integer():
        raise InputError("give a class's number, then the box's centre, width and height.")
    if classes is not None and index not in classes.names:
        raise InputError(
            f"class {index:.0f} is not among the {len(classes.names)} that have names."
        )
    if classes and classes.pose_values:
        if len(values) - classes.pose_values not in (4, 5) and len(values) > 5:
            count = 5 + classes.pose_values
            raise InputError(f"the line has {len(cells)} numbers, but kpt_shape asks for {count}.")
        del values[4 : 4 + classes.pose_values * (len(values) > 5)]
    elif _is_pose(values):
        del values[4:]
    if len(values) % 2:
        if not 0 <= (confidence := values.pop()) <= 1:
            raise InputError(
                f"the last number, {confidence:g}, is no confidence. Programs mean several things "
                "by it, so leave it out, and give a rotated box by its four corners."
            )
        if confidence < marks.MIN_CONFIDENCE:
            return []
    # More than four are an outline, or the corners of a turned box.
    box = marks.from_centre(*values) if len(values) == 4 else marks.round_points(values)
    label = f"{index:.0f}" if classes is None else classes.names[int(index)]
    return [Mark(label, marks.fractional(box, "the box"), True)]


def _is_pose(values: list[float]) -> bool:
    """Whether a box is followed by x, y and a visibility of 0, 1 or 2 for each keypoint."""
    seen = set(values[6::3])
    if len(values) % 3 != 1 or not seen or not seen <= {0, 1, 2}:
        return False
    # An outline of five corners can look so where it touches the picture's edges.
    left, top, right, bottom = marks.from_centre(*values[:4])
    points = zip(values[4::3], values[5::3], values[6::3], strict=True)
    inside = all(
        left <= x <= right and top <= y <= bottom if v else x == y == 0 for x, y, v in points
    )
    return len(values) != 10 or 2 in seen or inside
