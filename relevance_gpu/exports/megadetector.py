"""MegaDetector's results format, version 1.6, which Timelapse and AddaxAI read."""

import math
from datetime import datetime
from pathlib import Path
from typing import Any

from relevance_gpu.data.records import Box
from relevance_gpu.data.video import Video
from relevance_gpu.errors import InputError
from relevance_gpu.exports import pictures
from relevance_gpu.exports.finds import UNKNOWN, Find, Findings, Record
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import summary, write_json
from relevance_gpu.store.sources import file_of

_RECOGNISED = 0.5  # the format needs a number, and a nearest class has no probability
_GONE = "The file could no longer be read when the run was exported."


def write_megadetector(findings: Findings, out: Path, options: Options) -> str:
    """An entry for every file of the run. One with no find has an empty list of detections."""
    boxes = pictures.fractions(findings, findings.found)
    pictures.require_any(boxes, findings.found)
    # The format reserves the category 0 for "empty".
    categories = {label: str(number) for number, label in enumerate(findings.classes, 1)}
    guesses = sorted(
        {
            find.name
            for r in findings.found
            for find in r.finds
            if find.name and find.label == UNKNOWN
        }
    )
    numbers = categories, {name: str(number) for number, name in enumerate(guesses)}
    files = findings.by_file()

    images = {file_of(id_): _failed(reason) for id_, reason in findings.run.skipped}
    images |= {name: _entry(findings, records, boxes, *numbers) for name, records in files.items()}
    written = [record for record in findings.found if "failure" not in images[record.file]]
    # Every detection has passed the run's own threshold, so a viewer should hide none of them.
    lowest = min((_confidence(find) for record in written for find in record.finds), default=0.5)
    thresholds = ("typical_detection_threshold", "conservative_detection_threshold")
    info = {
        "format_version": "1.6",
        "detector": "relevance-gpu",
        "detection_completion_time": f"{datetime.now():%Y-%m-%d %H:%M:%S}",
        "detector_metadata": dict.fromkeys(thresholds, math.floor(100 * lowest) / 100),
    }
    document = {
        "info": info,
        "detection_categories": {number: label for label, number in categories.items()},
        "classification_categories": {number: name for name, number in numbers[1].items()},
        "images": [{"file": name} | images[name] for name in sorted(images)],
    }
    write_json(out, document)
    return summary(written, out, len(findings.found) - len(written))


def _entry(
    findings: Findings,
    records: list[Record],
    boxes: dict[str, list[Box]],
    categories: dict[str, str],
    names: dict[str, str],
) -> dict[str, Any]:
    """One file's entry, from its only picture or from all its frames."""
    entry: dict[str, Any] = {}
    places: list[dict[str, int]] = [{}] * len(records)
    if records[0].item.seconds is not None:
        try:
            with Video(str(findings.pictures.original(records[-1].item).path)) as video:
                frames = [video.number_at(record.item.seconds or 0) for record in records]
                rate = video.fps or len(frames) / video.duration()
        except InputError:
            return _failed(_GONE)
        entry = {"frame_rate": rate, "frames_processed": sorted(set(frames))}
        places = [{"frame_number": frame} for frame in frames]
    if any(record.finds and record.item.id not in boxes for record in records):
        return _failed(_GONE)
    entry["detections"] = [
        {"category": categories[find.label], "conf": _confidence(find), "bbox": box}
        | _classified(find, names)
        | place
        | {"attributes": {"object": find.object} | find.verdict}
        for record, place in zip(records, places, strict=True)
        for find, box in zip(record.finds, boxes.get(record.item.id, ()), strict=True)
    ]
    return entry


def _classified(find: Find, names: dict[str, str]) -> dict[str, Any]:
    """A viewer shows a classification in place of the category, so only the unknown get one."""
    if find.label == UNKNOWN and find.name:
        return {"classifications": [[names[find.name], find.name_confidence]]}
    return {}


def _confidence(find: Find) -> float:
    """How sure it is that the find belongs to its category. `unknown` says only that it matters."""
    if find.label == UNKNOWN:
        return 1.0 if find.confirmed else find.relevance
    if find.named:
        return 1.0
    agrees = find.name == find.label.lower() and find.name_confidence
    return agrees or _RECOGNISED


def _failed(reason: str) -> dict[str, Any]:
    return {"failure": reason, "detections": None}
