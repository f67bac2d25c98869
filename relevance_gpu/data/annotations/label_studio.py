"""Label Studio's own exports, JSON and JSON-MIN."""

import math
from typing import Any
from urllib.parse import unquote

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry, number, of_kind, text
from relevance_gpu.data.records import Box
from relevance_gpu.errors import InputError

_LABELS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels", "choices")


def read_label_studio(tasks: list[Any], source: str) -> list[Annotated]:
    """Each task's picture, with the regions of its last annotation that was not cancelled."""
    pictures = []
    for index, task in enumerate(tasks):
        with entry(where := f"{source}, entry [{index}]"):
            is_full = "data" in of_kind(task, dict, "the entry")
            data = of_kind(task["data"], dict, "'data'") if is_full else task
            pictures.append(picture := Annotated(_name(data), where))
            for region in _regions(task) if is_full else _regions_in_brief(task):
                size = marks.stated_size(*map(region.get, ("original_width", "original_height")))
                picture.size = picture.size or size
                box = _box(region, size) if size else None
                labels = next(
                    (region[key] for key in _LABELS if region.get(key)), [None] * bool(box)
                )
                picture.marks += [
                    Mark(text(label, "a label"), box) for label in of_kind(labels, list, "a label")
                ]
    return pictures


def _name(data: dict[str, Any]) -> str:
    """The path in an address such as /data/upload/3/a.jpg or /data/local-files/?d=card/a.jpg."""
    paths = (value for value in data.values() if isinstance(value, str) and "/" in value)
    address = marks.file_name(data.get("image") or next(paths, None), "'image'")
    return unquote(address.rpartition("?d=")[2].partition("?")[0])


def _regions(task: dict[str, Any]) -> list[dict[str, Any]]:
    made = of_kind(task.get("annotations") or [], list, "'annotations'")
    kept = [one for one in made if not of_kind(one, dict, "an annotation").get("was_cancelled")]
    regions: dict[str, dict[str, Any]] = {}  # a shape and its labels may be two results of one id
    for place, result in enumerate(of_kind(kept[-1]["result"], list, "'result'") if kept else []):
        value = of_kind(of_kind(result, dict, "a result").get("value") or {}, dict, "'value'")
        regions.setdefault(str(result.get("id", place)), {}).update(result | value)
    return list(regions.values())


def _regions_in_brief(task: dict[str, Any]) -> list[dict[str, Any]]:
    lists = [value for value in task.values() if isinstance(value, list)]
    regions = [region for value in lists for region in value if isinstance(region, dict)]
    choice = task.get("choice") or task.get("label")
    return regions or [{"choices": [choice]}] * isinstance(choice, str)


def _box(region: dict[str, Any], size: tuple[float, float]) -> Box | None:
    """In pixels. The file has percentages, and turns a rectangle about its top left corner."""

    def pixels(*values: Any) -> list[float]:
        return [number(v, "a coordinate") * size[n % 2] / 100 for n, v in enumerate(values)]

    if region.get("points"):
        points = [of_kind(p, list, "a point") for p in of_kind(region["points"], list, "'points'")]
        if any(len(point) != 2 for point in points):
            raise InputError("a point does not have two numbers. Give [x, y].")
        return marks.round_points(pixels(*(value for point in points for value in point)))
    turn = math.radians(number(region.get("rotation") or 0, "'rotation'"))
    if "radiusX" in region:
        x, y, across, down = pixels(*(region[key] for key in ("x", "y", "radiusX", "radiusY")))
        return marks.round_turned(marks.from_centre(x, y, 2 * across, 2 * down), turn)
    if "height" not in region:
        return None
    x, y, width, height = pixels(*(region[key] for key in ("x", "y", "width", "height")))
    cos, sin = math.cos(turn), math.sin(turn)
    centre = x + (width * cos - height * sin) / 2, y + (width * sin + height * cos) / 2
    return marks.round_turned(marks.from_centre(*centre, width, height), turn)
