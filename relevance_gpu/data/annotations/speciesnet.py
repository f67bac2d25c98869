"""SpeciesNet's predictions: MegaDetector's boxes, and one species for the whole picture."""

import logging
from typing import Any

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry, number, of_kind, text
from relevance_gpu.data.annotations.megadetector import MIN_CLASSIFICATION, USUAL_CATEGORIES

log = logging.getLogger(__name__)

_NO_NAME = ("blank", "no cv result")
_NO_ANIMAL = {"human": "person", "vehicle": "vehicle"}  # with MegaDetector's names


def read_speciesnet(predictions: list[Any], source: str) -> list[Annotated]:
    """The output of the ensemble, or of its classifier or detector alone."""
    pictures, failed = [], []
    for index, prediction in enumerate(predictions):
        with entry(where := f"{source}, predictions[{index}]"):
            name = marks.file_name(of_kind(prediction, dict, "the entry")["filepath"], "'filepath'")
            place = marks.stated_place(prediction.get("latitude"), prediction.get("longitude"))
            pictures.append(Annotated(name, where, _marks(prediction), place=place))
            failures = of_kind(prediction.get("failures") or [], list, "'failures'")
        if any(part != "GEOLOCATION" for part in failures):
            failed.append(name)
    if failed:
        message = "SpeciesNet failed on %d pictures, such as %s. They lack its boxes or its name."
        log.warning(message, len(failed), failed[0])
    return pictures


def _marks(prediction: dict[str, Any]) -> list[Mark]:
    species, found = _species(prediction), []
    for detection in of_kind(prediction.get("detections") or [], list, "'detections'"):
        if number(of_kind(detection, dict, "a detection")["conf"], "'conf'") < marks.MIN_CONFIDENCE:
            continue
        label = USUAL_CATEGORIES.get(text(detection.get("category"), "'category'") or "1")
        if label == "animal" and species and species not in _NO_ANIMAL:
            label = species
        box = marks.from_corner(*marks.four_numbers(detection["bbox"], "'bbox'"))
        found.append(Mark(label, marks.fractional(box, "'bbox'"), True))
    return found or ([Mark(_NO_ANIMAL.get(species, species))] if species else [])


def _species(prediction: dict[str, Any]) -> str | None:
    """The last part of `id;class;order;family;genus;species;common name` that is filled in."""
    if "prediction" in prediction:
        taxon, score = prediction["prediction"], prediction.get("prediction_score", 1)
    else:
        guesses = of_kind(prediction.get("classifications") or {}, dict, "'classifications'")
        lists = [of_kind(guesses.get(key) or [], list, f"{key!r}") for key in ("classes", "scores")]
        taxon, score = next(zip(*lists, strict=False), (None, 0))  # the best comes first
    name = (text(taxon, "the prediction") or "").rstrip("; ").rpartition(";")[2].strip()
    is_sure = name and number(score, "the prediction's score") >= MIN_CLASSIFICATION
    return name if is_sure and name not in _NO_NAME else None
