"""COCO JSON, and COCO Camera Traps, which adds cameras, sequences and labels with no box."""

import logging
import math
from typing import Any

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry, of_kind, text
from relevance_gpu.data.exif import iso_time
from relevance_gpu.data.records import Box
from relevance_gpu.errors import InputError

log = logging.getLogger(__name__)


def read_coco(document: dict[str, Any], source: str) -> list[Annotated]:
    """Each of `images`, with its annotations. `source` names the file in messages."""
    key = "annotation" if "annotation" in document else "annotations"
    with entry(source):
        images = of_kind(document["images"], list, "'images'")
        annotations = of_kind(document.get(key) or [], list, f"{key!r}")
        categories = of_kind(document.get("categories") or [], list, "'categories'")
    pictures, labels = _pictures(images, source), _labels(categories, source)
    units: dict[bool, int] = {}  # the first `bbox` in fractions, and the first in pixels
    with entry(source):
        boxes = (each.get("bbox") for each in annotations if isinstance(each, dict))
        turned = (box for box in boxes if isinstance(box, list) and len(box) == 5)
        unit = marks.radians_per_unit([marks.number(box[4], "an angle") for box in turned])
    for index, annotation in enumerate(annotations):
        with entry(f"{source}, {key}[{index}]"):
            image = text(of_kind(annotation, dict, "the entry")["image_id"], "'image_id'")
            if image not in pictures:
                raise InputError(f"no image has the id {image}. Add it, or delete the entry.")
            score = annotation.get("score")
            if score is not None and marks.number(score, "'score'") < marks.MIN_CONFIDENCE:
                continue
            mark = _mark(annotation, labels, unit)
            if mark.box and not annotation.get("bbox_relative"):
                units.setdefault(mark.in_fractions, index)
            pictures[image].marks.append(mark)
    if len(units) == 2:
        raise InputError(
            f"{source}, {key}[{units[True]}]: 'bbox' is a pixel at most, or is in fractions, while "
            f"{key}[{units[False]}] is in pixels. Give all the boxes in pixels."
        )
    return list(pictures.values())


def _pictures(images: list[Any], source: str) -> dict[str | None, Annotated]:
    pictures: dict[str | None, Annotated] = {}
    undated = []
    for index, image in enumerate(images):
        with entry(where := f"{source}, images[{index}]"):
            name = of_kind(image, dict, "the entry").get("filename") or image["file_name"]
            picture = Annotated(
                marks.file_name(image.get("file_name", name), "'file_name'"),
                where,
                size=marks.stated_size(image.get("width"), image.get("height")),
                camera=text(image.get("location"), "'location'"),
                sequence=text(image.get("seq_id"), "'seq_id'"),
                time=iso_time(text(image.get("datetime"), "'datetime'") or ""),
            )
            if (id_ := text(image["id"], "'id'")) is None:
                raise InputError("'id' is blank. Give each image an id of its own.")
            if (first := pictures.setdefault(id_, picture)).name != picture.name:
                raise InputError(f"{first.name} has the id {id_} too. Give each its own.")
        if image.get("datetime") and picture.time is None:
            undated.append(f"{where}: 'datetime' is {marks.shown(image['datetime'])}")
    if undated:
        remedy = "Write it as 2024-03-14 17:05:01. Times left out"
        log.warning("%s. %s: %d.", undated[0], remedy, len(undated))
    return pictures


def _labels(categories: list[Any], source: str) -> dict[str | None, str | None]:
    labels: dict[str | None, str | None] = {}
    for index, category in enumerate(categories):
        with entry(f"{source}, categories[{index}]"):
            id_ = text(of_kind(category, dict, "the entry")["id"], "'id'")
            name = text(category["name"], "'name'")
            if labels.setdefault(id_, name) != name:
                raise InputError(f"{labels[id_]!r} has the id {id_} too. Give each its own.")
    return labels


def _mark(annotation: dict[str, Any], labels: dict[str | None, str | None], unit: float) -> Mark:
    """`unit` is that of the angles in `bbox`, in radians."""
    label = text(annotation.get("category_id"), "'category_id'")
    if label is not None and labels:
        if label not in labels:
            raise InputError(f"no category has the id {label}. Add it to 'categories'.")
        label = labels[label]
    key = "bbox_relative" if annotation.get("bbox_relative") else "bbox"
    given = annotation.get(key) or [0] * 4
    count = len(given) if isinstance(given, list) else 0
    if count == 4 and any(sides := marks.four_numbers(given, f"{key!r}")):
        box, turn = marks.from_corner(*sides), _rotation(annotation)
    elif count == 8:
        box, turn = marks.round_points(given), 0
    elif count not in (4, 5):
        raise InputError(f"{key!r} is {marks.shown(given)}. Give four numbers.")
    elif outline := _outline(annotation):
        box, turn = outline, 0
    elif count == 5:  # as Detectron2 and HIT-UAV write a turned box
        box = marks.from_centre(*marks.four_numbers(given[:4], f"{key!r}"))
        turn = unit * marks.number(given[4], "the angle")
    else:  # some programs write zeros for no box
        return Mark(label)
    if key == "bbox_relative":
        return Mark(label, marks.fractional(box, "'bbox_relative'"), True, turn=turn)
    return Mark(label, box, marks.seems_fractional(box), turn=turn)


def _rotation(annotation: dict[str, Any]) -> float:
    """CVAT gives a box as it was before the turn, and the degrees as an attribute."""
    attributes = annotation.get("attributes")
    degrees = attributes.get("rotation") if isinstance(attributes, dict) else None
    return math.radians(marks.number(degrees or annotation.get("rotation") or 0, "'rotation'"))


def _outline(annotation: dict[str, Any]) -> Box | None:
    """The box round the polygons of `segmentation`. A mask is passed over."""
    if not isinstance(given := annotation.get("segmentation"), list):
        return None
    values = [value for part in given for value in (part if isinstance(part, list) else [part])]
    return marks.round_points(values) if values else None
