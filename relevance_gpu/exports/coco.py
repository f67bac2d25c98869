"""COCO JSON, and COCO Camera Traps.

They differ in their ids. pycocotools takes an id that is text for a list of its characters, and
MegaDetector's tools refuse one that is a number. So no one file can serve both.
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from relevance_gpu.data.geometry import Size
from relevance_gpu.data.images import Picture
from relevance_gpu.data.records import Box
from relevance_gpu.exports import pictures
from relevance_gpu.exports.finds import Find, Findings, Record
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import new_folder, summary, write_json
from relevance_gpu.ops.outputs import COCO_SIGNATURE, mark_as_copies, require_own

ANNOTATIONS_FILE, CAMERA_TRAPS_FILE = "annotations.json", "camera_traps.json"


class _Image(NamedTuple):
    record: Record
    name: str
    size: Size
    boxes: list[tuple[Find, Box]]


def write_coco(findings: Findings, out: Path, options: Options) -> str:
    """A folder with the pictures, or a `.json` file that names them as the source does.

    A frame has no file of its own, so a `.json` file with frames gets a folder of pictures too.
    """
    records, note = findings.found, ""
    pictures.require_pictures(records)
    if is_file := out.suffix.lower() == ".json":
        require_own(
            beside := out.with_name(f"{out.stem}.{CAMERA_TRAPS_FILE}"),
            COCO_SIGNATURE,
            "an export as coco",
        )
    if not is_file:
        with new_folder(out) as scratch:
            images = _images(findings, scratch / "images", options)
            _write(images, scratch / ANNOTATIONS_FILE, scratch / CAMERA_TRAPS_FILE)
    elif any(record.item.seconds is not None for record in records):
        with new_folder(folder := out.with_name(f"{out.stem}-images")) as scratch:
            images = _images(findings, scratch, options)
            mark_as_copies(scratch)
            _write(images, out, beside)
        note = f" Some are frames of a video, so the pictures are in {folder}."
    else:
        images = _images(findings, None, options)
        _write(images, out, beside)
    return summary([image.record for image in images], out, len(records) - len(images)) + note


def _images(findings: Findings, folder: Path | None, options: Options) -> list[_Image]:
    """Measure each picture that can still be read, and copy it if a folder is given."""
    records = findings.found
    stems = pictures.file_stems(records)

    def measure(record: Record, picture: Picture) -> _Image:
        name, boxes = record.file, pictures.inside(record, picture.size)
        if folder is not None:
            name = pictures.copy_for_training(
                record, picture, folder, stems[record.item.id], options.privacy
            )
        return _Image(record, name, picture.size, boxes)

    if folder is not None:
        folder.mkdir(exist_ok=True)
    images = pictures.with_each(findings, records, measure, by_name=folder is None)
    pictures.require_any(images, records)
    return list(images.values())


def _write(images: list[_Image], plain: Path, camera_traps: Path) -> None:
    write_json(plain, _document(images, int))
    write_json(camera_traps, _document(images, str))


def _document(images: list[_Image], as_id: type[int | str]) -> dict[str, Any]:
    labels = sorted({find.label for image in images for find, _ in image.boxes})
    categories = {label: number for number, label in enumerate(labels, 1)}
    boxes = [(n, find, box) for n, image in enumerate(images, 1) for find, box in image.boxes]
    return {
        "info": {
            "description": COCO_SIGNATURE,
            "version": "1",
            "date_created": datetime.now(UTC).date().isoformat(),
        },
        "licenses": [],
        "categories": [{"id": number, "name": label} for label, number in categories.items()],
        "images": [{"id": as_id(number)} | _entry(image) for number, image in enumerate(images, 1)],
        "annotations": [
            {"id": as_id(number), "image_id": as_id(image), "category_id": categories[find.label]}
            | _annotation(find, box)
            for number, (image, find, box) in enumerate(boxes, 1)
        ],
    }


def _entry(image: _Image) -> dict[str, Any]:
    item = image.record.item
    entry = {
        "file_name": image.name,
        "width": image.size[0],
        "height": image.size[1],
        "source_id": item.id,
        "location": image.record.camera,
        "datetime": item.time and item.time.replace("T", " "),
        "seq_id": item.sequence,
    }
    return {key: value for key, value in entry.items() if value is not None}


def _annotation(find: Find, box: Box) -> dict[str, Any]:
    width, height = round(box[2] - box[0], 2), round(box[3] - box[1], 2)
    return {
        "bbox": [round(box[0], 2), round(box[1], 2), width, height],
        "area": round(width * height, 4),
        "iscrowd": 0,
        "segmentation": [],
        "attributes": {"object": find.object} | find.verdict,
    }
