"""What a file of annotations says about a picture, whatever its format."""

import math
import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from relevance_gpu.data.exif import position
from relevance_gpu.data.records import Box, as_label
from relevance_gpu.errors import InputError

MIN_CONFIDENCE = 0.2
"""A detector's boxes below this are dropped."""

_OVERHANG = 1.5  # a box in fractions may stick out of its picture, but not this far


class Mark(NamedTuple):
    """A box, a label, or both."""

    label: str | None
    box: Box | None = None
    in_fractions: bool = False
    """Whether the box is measured in fractions of the picture, and not in pixels."""
    frame: int | None = None
    """The frame of a video, counted from 0."""
    turn: float = 0
    """Radians by which the box is still to be turned about its centre, once it is in pixels."""


@dataclass
class Annotated:
    """One picture's entry."""

    name: str
    """Its path, as the file gives it."""
    where: str
    """The file and the entry, for messages."""
    marks: list[Mark] = field(default_factory=list)
    size: tuple[float, float] | None = None
    """The width and height that its boxes were measured in."""
    camera: str | None = None
    sequence: str | None = None
    time: str | None = None
    place: dict[str, float] = field(default_factory=dict)
    """`latitude` and `longitude`, or nothing."""


@contextmanager
def entry(where: str) -> Iterator[None]:
    """Puts `where` in front of any complaint about what is read inside."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{where}: {error} is missing. Add it, or delete the entry.") from error
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def shown(value: Any) -> str:
    """A value for a message, however long or deep it is."""
    return reprlib.repr(value)


def of_kind(value: Any, kind: type, what: str) -> Any:
    """`value`, if it is a JSON list or object as expected."""
    if not isinstance(value, kind):
        expected = "a list, […]" if kind is list else "an object, {…}"
        raise InputError(f"{what} is {shown(value)}. It must be {expected}.")
    return value


def number(value: Any, what: str) -> float:
    """A finite number, even if it was written in quotes."""
    try:
        if not isinstance(value, bool) and math.isfinite(found := float(value)):
            return found
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} is {shown(value)}. Give a plain number.")


def text(value: Any, what: str) -> str | None:
    """A name or an id as text, so that 1, 1.0 and "1" are the same; None if it is null or blank."""
    if isinstance(value, list | dict):
        raise InputError(f"{what} is {shown(value)}. Give a name or a number.")
    if isinstance(value, float) and not math.isnan(value):
        return str(int(value) if value.is_integer() else value)
    return None if value is None or isinstance(value, float) else as_label(str(value))


def file_name(value: Any, what: str) -> str:
    """A path with forward slashes."""
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise InputError(f"{what} is {shown(value)}. Give the picture's path.")
    return PurePosixPath(value.strip().replace("\\", "/")).as_posix()


def four_numbers(values: Any, what: str) -> Box:
    if not isinstance(values, list | tuple) or len(values) != 4:
        raise InputError(f"{what} is {shown(values)}. Give four numbers.")
    first, second, third, fourth = (number(value, f"a side of {what}") for value in values)
    return first, second, third, fourth


def from_corner(left: float, top: float, width: float, height: float) -> Box:
    return left, top, left + width, top + height


def from_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def round_points(values: Sequence[Any]) -> Box:
    """The upright box round an outline, which is given as x, y, x, y, …"""
    if not values or len(values) % 2:
        raise InputError(f"an outline is {shown(values)}. Give x and y for each of its corners.")
    numbers = [number(value, "a corner of an outline") for value in values]
    return min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])


def round_turned(box: Box, radians: float) -> Box:
    """The upright box round `box`, once that is turned about its centre in either direction."""
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    if not radians or min(width, height) <= 0:
        return box
    cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
    sides = width * cos + height * sin, width * sin + height * cos
    return from_centre((left + right) / 2, (top + bottom) / 2, *sides)


def radians_per_unit(angles: Sequence[float]) -> float:
    """For a format that has no agreed unit: degrees, if an angle is over 2π or all are whole."""
    in_degrees = any(abs(a) > 6.3 for a in angles) or all(a.is_integer() for a in angles)
    return math.pi / 180 if in_degrees else 1


def seems_fractional(box: Box) -> bool:
    """Whether a box would be no more than the picture's top left pixel, if it were in pixels."""
    return max(box) <= _OVERHANG and box[2] - box[0] <= 1.01 and box[3] - box[1] <= 1.01


def fractional(box: Box, what: str) -> Box:
    """`box`, which its format measures in fractions of the picture."""
    if max(box) > _OVERHANG:
        raise InputError(f"{what} seems to be in pixels. Give fractions of the picture, 0 to 1.")
    return box


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """A picture's size; None where a program left it out, or wrote 0 or -1 for unknown."""
    if not (width and height):
        return None
    size = number(width, "the width"), number(height, "the height")
    return size if min(size) > 0 else None


def stated_place(latitude: Any, longitude: Any) -> dict[str, float]:
    if latitude in (None, "") or longitude in (None, ""):
        return {}
    return position(number(latitude, "the latitude"), number(longitude, "the longitude"))
