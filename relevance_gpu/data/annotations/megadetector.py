"""MegaDetector's results: the published format, and the two that PyTorch-Wildlife writes."""

from typing import Any

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry, number, of_kind, text
from relevance_gpu.errors import InputError

MIN_CLASSIFICATION = 0.5
"""A classifier's best guess names a box if it is at least this sure."""

USUAL_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}

Names = dict[str | None, str | None]


def read_megadetector(document: dict[str, Any], source: str) -> list[Annotated]:
    """The published format, with boxes in fractions. `source` names the file in messages."""
    with entry(source):
        images = of_kind(document["images"], list, "'images'")
        categories = _names(document, "detection_categories")
        species = _names(document, "classification_categories")
    pictures = []
    for index, image in enumerate(images):
        with entry(where := f"{source}, images[{index}]"):
            name = marks.file_name(of_kind(image, dict, "the entry")["file"], "'file'")
            picture = Annotated(name, where)
            # There are none where the detector failed.
            detections = of_kind(image.get("detections") or [], list, "'detections'")
        for place, detection in enumerate(detections):
            with entry(f"{where}.detections[{place}]"):
                picture.marks += _marks(of_kind(detection, dict, "the entry"), categories, species)
        pictures.append(picture)
    return pictures


def read_wildlife(document: dict[str, Any], source: str) -> list[Annotated]:
    """PyTorch-Wildlife's results: for each picture, lists of corners, categories and scores."""
    with entry(source):
        categories = _names(document, "categories")
    pictures = []
    for index, image in enumerate(document["annotations"]):
        with entry(where := f"{source}, annotations[{index}]"):
            name = marks.file_name(of_kind(image, dict, "the entry")["img_id"], "'img_id'")
            lists = [of_kind(image[k], list, f"{k!r}") for k in ("bbox", "category", "confidence")]
            if len(set(map(len, lists))) > 1:
                raise InputError("'bbox', 'category' and 'confidence' must be equally long.")
            pictures.append(picture := Annotated(name, where))
            for box, category, confidence in zip(*lists, strict=True):
                picture.marks += _in_pixels(box, category, confidence, categories)
    return pictures


def read_wildlife_list(images: list[Any], source: str) -> list[Annotated]:
    """The results of PyTorch-Wildlife's `megadetector` command: a bare list, boxes by corners."""
    pictures = []
    for index, image in enumerate(images):
        with entry(where := f"{source}, entry [{index}]"):
            name = marks.file_name(of_kind(image, dict, "the entry")["file"], "'file'")
            pictures.append(picture := Annotated(name, where))
            for found in of_kind(image["detections"] or [], list, "'detections'"):
                box = of_kind(found, dict, "a detection")["bbox"]
                picture.marks += _in_pixels(box, found["category"], found["confidence"], {})
    return pictures


def _names(document: dict[str, Any], key: str) -> Names:
    names = of_kind(document.get(key) or {}, dict, f"{key!r}")
    return {text(id_, key): text(name, f"{key}[{id_!r}]") for id_, name in names.items()}


def _marks(detection: dict[str, Any], categories: Names, species: Names) -> list[Mark]:
    """The detection as a mark, or nothing where it does not count."""
    category = text(detection.get("category"), "'category'")
    # The format says that a category which the file does not list is no detection.
    unlisted = categories and category is not None and category not in categories
    if number(detection["conf"], "'conf'") < marks.MIN_CONFIDENCE or unlisted:
        return []
    label = _species(detection, species)
    if label is None and category is not None:
        label = (categories or USUAL_CATEGORIES).get(category, category)
    box = marks.from_corner(*marks.four_numbers(detection["bbox"], "'bbox'"))
    frame = detection.get("frame_number")
    if frame is not None and (frame := int(number(frame, "'frame_number'"))) < 0:
        raise InputError(f"'frame_number' is {frame}. Count frames from 0.")
    return [Mark(label, marks.fractional(box, "'bbox'"), True, frame)]


def _species(detection: dict[str, Any], species: Names) -> str | None:
    guesses = []
    for guess in of_kind(detection.get("classifications") or [], list, "'classifications'"):
        if not isinstance(guess, list) or len(guess) != 2:
            raise InputError(f"a classification is {marks.shown(guess)}. Give [class, confidence].")
        guesses.append((number(guess[1], "a confidence"), text(guess[0], "a classification")))
    confidence, best = max(guesses, key=lambda guess: guess[0], default=(0, None))
    return species.get(best) if confidence >= MIN_CLASSIFICATION else None


def _in_pixels(corners: Any, category: Any, confidence: Any, names: Names) -> list[Mark]:
    if number(confidence, "'confidence'") < marks.MIN_CONFIDENCE:
        return []
    box, label = marks.four_numbers(corners, "'bbox'"), text(category, "'category'")
    return [Mark(names.get(label, label), box, marks.seems_fractional(box))]
