"""MegaDetector's results format, version 1.6, which Timelapse and AddaxAI read."""

import math
from datetime import datetime
from pathlib import Path
from typing import Any

from relevance_gpu.data.clips import ROUNDING
from relevance_gpu.data.records import Box, Item
from relevance_gpu.data.video import Video
from relevance_gpu.errors import InputError
from relevance_gpu.exports import pictures
from relevance_gpu.exports.finds import Find, Findings, Record, file_of
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import summary, write_json

_GONE = "The file could no longer be read when the run was exported."


def write_megadetector(findings: Findings, out: Path, options: Options) -> str:
    """An entry for every file of the run. One with no find has an empty list of detections."""
    boxes = pictures.fractions(findings, findings.found)
    pictures.require_any(boxes, findings.found)
    # The format reserves the category 0 for "empty".
    categories = {label: str(number) for number, label in enumerate(findings.classes, 1)}
    files: dict[str, list[Record]] = {}
    for record in findings.everything():
        files.setdefault(record.file, []).append(record)

    images = {file_of(id_): _failed(reason) for id_, reason in findings.run.skipped}
    images |= {
        name: _entry(findings, records, boxes, categories) for name, records in files.items()
    }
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
        "images": [{"file": name} | images[name] for name in sorted(images)],
    }
    write_json(out, document)
    return summary(written, out, len(findings.found) - len(written))


def _entry(
    findings: Findings,
    records: list[Record],
    boxes: dict[str, list[Box]],
    categories: dict[str, str],
) -> dict[str, Any]:
    """One file's entry, from its only picture or from all its frames."""
    first = records[0].item
    rate = None if first.seconds is None else _frame_rate(findings, records[-1].item)
    if rate == 0 or any(record.finds and record.item.id not in boxes for record in records):
        return _failed(_GONE)
    detections, frames = [], set()
    for record in records:
        where = {}
        if rate is not None:
            frames.add(frame := math.floor(((record.item.seconds or 0) + ROUNDING) * rate))
            where = {"frame_number": frame}
        detections += [
            {"category": categories[find.label], "conf": _confidence(find), "bbox": box}
            | where
            | {"attributes": {"object": find.object} | find.verdict}
            for find, box in zip(record.finds, boxes.get(record.item.id, ()), strict=True)
        ]
    video = {} if rate is None else {"frame_rate": rate, "frames_processed": sorted(frames)}
    return video | {"detections": detections}


def _frame_rate(findings: Findings, frame: Item) -> float:
    """0 if the video is gone, or does not say."""
    try:
        with Video(str(findings.pictures.original(frame).path)) as video:
            return video.fps
    except InputError:
        return 0


def _confidence(find: Find) -> float:
    return 1.0 if find.confirmed else find.relevance


def _failed(reason: str) -> dict[str, Any]:
    return {"failure": reason, "detections": None}
