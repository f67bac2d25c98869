"""CVAT's own export, "CVAT for images": one XML file for all the pictures."""

import math
import re
from pathlib import Path
from xml.etree import ElementTree

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry, number
from relevance_gpu.data.records import Box
from relevance_gpu.errors import InputError


def read_cvat(path: Path) -> list[Annotated]:
    """Each picture's boxes, ellipses, polygons and tags."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not valid XML ({error}). Mend it there.") from error
    if root.tag != "annotations" or root.find("image") is None:
        raise InputError(
            f"{path} is not in the format 'CVAT for images'. Export it so or, for Pascal VOC, "
            "give the folder that holds the XML files."
        )
    pictures = []
    for index, image in enumerate(root.iterfind("image"), 1):
        with entry(where := f"{path}, image {index}"):
            name = marks.file_name(image.attrib["name"], "'name'")
            size = marks.stated_size(image.get("width"), image.get("height"))
            found = [
                Mark(marks.text(shape.get("label"), "'label'"), box)
                for shape in image
                if (box := _box(shape)) or shape.tag == "tag"
            ]
            pictures.append(Annotated(name, where, found, size))
    return pictures


def _box(shape: ElementTree.Element) -> Box | None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.attrib[name], repr(name)) for name in names]

    if shape.tag == "polygon":
        return marks.round_points(re.split("[,;]", shape.attrib["points"]))
    if shape.tag == "box":
        box = marks.four_numbers(numbers("xtl", "ytl", "xbr", "ybr"), "the box")
    elif shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        box = marks.from_centre(x, y, 2 * across, 2 * down)
    elif shape.tag == "mask":
        box = marks.from_corner(*numbers("left", "top", "width", "height"))
    else:
        return None
    return marks.round_turned(box, math.radians(number(shape.get("rotation", 0), "'rotation'")))
