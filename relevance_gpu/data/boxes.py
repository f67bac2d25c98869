"""Boxes from an object detector, in COCO or MegaDetector JSON."""

import json
import logging
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from relevance_gpu.data.images import open_image, upright_size
from relevance_gpu.data.records import Box, Item, as_label, path_id
from relevance_gpu.errors import InputError

log = logging.getLogger(__name__)

MIN_CONFIDENCE = 0.2


class Detection(NamedTuple):
    box: Box
    label: str | None
    in_fractions: bool
    """MegaDetector measures in fractions of the picture, COCO in pixels."""


def list_boxes(path: Path) -> list[Item]:
    """The boxes in a file, labelled by category. Its pictures are looked for beside it."""
    items = []
    for name, detections in read_detections(path).items():
        picture = Item(path_id(name), path=str(path.absolute().parent / name))
        items += _cropped(picture, detections)
    return items


def apply_boxes(items: list[Item], path: Path) -> list[Item]:
    """`items`, with each picture that has boxes in the file replaced by those."""
    named = read_detections(path)
    by_id = {path_id(name): found for name, found in named.items()}
    by_path = {str(path.absolute().parent / name): found for name, found in named.items()}
    found = [by_id.get(item.id, by_path.get(str(item.path))) for item in items]
    matched = sum(detections is not None for detections in found)
    if not matched:
        raise InputError(
            f"{path} names pictures such as {next(iter(named), None)!r}, but the source has "
            f"{items[0].id!r}. Give as --source the folder that the detector ran on."
        )
    log.info(
        "%s covers %d of %d pictures; those with no box stay whole.", path, matched, len(items)
    )
    return [row for pair in zip(items, found, strict=True) for row in _cropped(*pair)]


def read_detections(path: Path) -> dict[str, list[Detection]]:
    """Each picture's boxes that reach `MIN_CONFIDENCE`, by file name."""
    try:
        document = json.loads(path.read_bytes())
        return _coco(document) if "annotations" in document else _megadetector(document)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not COCO or MegaDetector JSON ({cause}). COCO needs 'images' and "
            "'annotations'; MegaDetector needs 'images', each with 'file' and 'detections'."
        ) from error


def _coco(document: dict[str, Any]) -> dict[str, list[Detection]]:
    labels = {category["id"]: category["name"] for category in document.get("categories", [])}
    found = defaultdict(list)
    for entry in document["annotations"]:
        if entry.get("bbox") and entry.get("score", 1) >= MIN_CONFIDENCE:
            label = _label(entry.get("category_id"), labels)
            found[entry["image_id"]].append(Detection(_corners(entry["bbox"]), label, False))
    return {_name(image["file_name"]): found[image["id"]] for image in document["images"]}


def _megadetector(document: dict[str, Any]) -> dict[str, list[Detection]]:
    images, labels = document["images"], document.get("detection_categories", {})
    return {
        _name(image["file"]): [
            Detection(_corners(entry["bbox"]), _label(entry.get("category"), labels), True)
            for entry in image.get("detections") or []  # absent where the detector failed
            if entry["conf"] >= MIN_CONFIDENCE
        ]
        for image in images
    }


def _name(written: str) -> str:
    return Path(written.replace("\\", "/")).as_posix()


def _label(category: Any, labels: dict[Any, str]) -> str | None:
    return None if category is None else as_label(str(labels.get(category, category)))


def _corners(bbox: list[float]) -> Box:
    left, top, width, height = map(float, bbox)
    if not math.isfinite(left + top + width + height):
        raise ValueError(f"the box {bbox} is not finite")
    return left, top, left + width, top + height


def _cropped(picture: Item, detections: list[Detection] | None) -> list[Item]:
    """An item for each box. Without any, the whole picture: the detector may have missed it."""
    if not detections or picture.box is not None:
        return [picture]
    scale = (1, 1)
    if detections[0].in_fractions:
        try:
            with open_image(str(picture.path)) as image:
                scale = upright_size(image)
        except InputError:
            return [picture]  # it is listed as skipped when its turn comes
    items = []
    for box, label, _ in detections:
        left, top, right, bottom = (round(e * s, 2) for e, s in zip(box, scale * 2, strict=True))
        items.append(replace(picture, box=(left, top, right, bottom), label=picture.label or label))
    return items
