"""A YOLO data set, laid out as Ultralytics expects."""

from pathlib import Path

import yaml

from relevance_gpu.data.geometry import Size
from relevance_gpu.data.images import Picture
from relevance_gpu.data.records import Box
from relevance_gpu.exports import pictures
from relevance_gpu.exports.finds import Findings, Record
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import INDEX_FILE, new_folder, summary, write_index

_HEADING = "# `val` is the same as `train`. Point it at other pictures before you trust a score.\n"


def write_yolo(findings: Findings, out: Path, options: Options) -> str:
    """`images`, `labels` with a text file for each picture, and the classes in `data.yaml`."""
    records = findings.found
    pictures.require_pictures(records)
    stems = pictures.file_stems(records)
    numbers = {label: number for number, label in enumerate(findings.classes)}

    def place(record: Record, picture: Picture) -> str:
        stem, boxes = stems[record.item.id], pictures.inside(record, picture.size)
        name = pictures.copy_for_training(
            record, picture, scratch / "images", stem, options.privacy
        )
        lines = (_line(numbers[find.label], box, picture.size) for find, box in boxes)
        (scratch / "labels" / f"{stem}.txt").write_text("".join(lines))
        return f"images/{name}"

    with new_folder(out) as scratch:
        for name in ("images", "labels"):
            (scratch / name).mkdir()
        names = pictures.with_each(findings, records, place)
        pictures.require_any(names, records)
        written = [record for record in records if record.item.id in names]
        # With no `path`, Ultralytics starts from this file's folder, so the set can be moved.
        data = {"train": "images", "val": "images", "names": dict(enumerate(numbers))}
        text = _HEADING + yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
        (scratch / "data.yaml").write_text(text, "utf-8")
        rows = [(names[r.item.id], r, find) for r in written for find in r.finds]
        write_index(scratch / INDEX_FILE, rows)
    return summary(written, out, len(records) - len(written))


def _line(number: int, box: Box, size: Size) -> str:
    """The class, then the box's centre, width and height as fractions of the picture."""
    left, top, right, bottom = (edge / size[i % 2] for i, edge in enumerate(box))
    values = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    return f"{number} {' '.join(f'{value:.8f}' for value in values)}\n"
