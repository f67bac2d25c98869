"""Pascal VOC: an XML file for each picture."""

import math
from pathlib import Path
from xml.etree import ElementTree

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry
from relevance_gpu.data.records import Box
from relevance_gpu.errors import InputError


def read_voc(path: Path, name: str) -> Annotated | None:
    """The objects of the picture `name`; None if `path` is XML of another kind."""
    data = path.read_bytes()
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        if b"<annotation" not in data:
            return None
        raise InputError(f"{path} is not valid XML ({error}). Mend it there.") from error
    if root.tag.rpartition("}")[2] != "annotation":
        return None
    with entry(str(path)):
        sides = (
            root.findtext(f"{{*}}size/{{*}}{side}", "").strip() for side in ("width", "height")
        )
        picture = Annotated(name, str(path), size=marks.stated_size(*sides))
    for index, thing in enumerate(root.iterfind("{*}object"), 1):
        with entry(f"{path}, object {index}"):
            box = _box(thing)
            label = marks.text(thing.findtext("{*}name"), "<name>")
            picture.marks.append(Mark(label, box, box is not None and marks.seems_fractional(box)))
    return picture


def _box(thing: ElementTree.Element) -> Box | None:
    shapes = (thing.find(f"{{*}}{tag}") for tag in ("bndbox", "robndbox", "polygon"))
    for shape in (shape for shape in shapes if shape is not None and len(shape)):
        tags = [(part.tag.rpartition("}")[2], part.text or "") for part in shape.iter()]
        if {"xmin", "xmax"} & dict(tags).keys():
            left, top, right, bottom = _numbers(shape, "xmin", "ymin", "xmax", "ymax")
            return marks.round_turned((left, top, right, bottom), _rotation(thing))
        if "cx" in dict(tags):  # roLabelImg's; the angle is in radians
            *sides, angle = _numbers(shape, "cx", "cy", "w", "h", "angle")
            return marks.round_turned(marks.from_centre(*sides), angle)
        # Corners, as <x1>, <x_left_top> or <pt><x>. Each x comes in the same place as its y.
        across, down = ([text for tag, text in tags if tag.startswith(axis)] for axis in "xy")
        if len(across) != len(down) or not across:
            raise InputError("the box has no <xmin>, <ymin>, <xmax> and <ymax>. Add them.")
        return marks.round_points([v for point in zip(across, down, strict=True) for v in point])
    return None


def _rotation(thing: ElementTree.Element) -> float:
    """CVAT gives a box as it was before the turn, and the degrees as an attribute."""
    for attribute in thing.iterfind("{*}attributes/{*}attribute"):
        if attribute.findtext("{*}name", "").strip() == "rotation":
            return math.radians(*_numbers(attribute, "value"))
    return 0


def _numbers(box: ElementTree.Element, *tags: str) -> list[float]:
    return [marks.number(box.findtext(f"{{*}}{tag}", ""), f"<{tag}>") for tag in tags]
