"""JSON files: which format one is in, and lists of paths."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.camtrap_dp import DESCRIPTOR, is_package, read_package
from relevance_gpu.data.annotations.coco import read_coco
from relevance_gpu.data.annotations.label_studio import read_label_studio
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry, text
from relevance_gpu.data.annotations.megadetector import (
    read_megadetector,
    read_wildlife,
    read_wildlife_list,
)
from relevance_gpu.data.annotations.speciesnet import read_speciesnet
from relevance_gpu.data.columns import CAMERAS, LABELS, PATHS, SEQUENCES, column, first_of
from relevance_gpu.errors import InputError


def read_json(path: Path) -> list[Annotated]:
    """The pictures that a JSON file lists, with what it says about each."""
    document, source = _parsed(path), str(path)
    if isinstance(document, list):
        if _some_have(document, "detections"):
            return read_wildlife_list(document, source)
        if _some_have(document, "annotation_id") or (
            _some_have(document, "data") and _some_have(document, "annotations")
        ):
            return read_label_studio(document, source)
        if _some_have(document, "image_id"):
            raise InputError(
                f"{path} holds COCO results, which name no files. Put them under 'annotations' "
                "in a COCO file that has 'images'."
            )
        return _listed(document, f"{source}, entry ")
    if isinstance(document, dict):
        if is_package(document):
            return read_package(document, path)
        if isinstance(predictions := document.get("predictions"), list):
            return read_speciesnet(predictions, source)
        if _some_have(document.get("annotations"), "img_id"):
            return read_wildlife(document, source)
        images = document.get("images")
        if document.keys() & {"annotations", "annotation"} or _some_have(images, "file_name"):
            return read_coco(document, source)
        for key in ("images", "files", "paths"):
            if isinstance(names := document.get(key), list) and _are_text(names):
                return _listed(names, f"{source}, {key}")
        if "images" in document:
            return read_megadetector(document, source)
    held = list(document) if isinstance(document, dict) else document
    raise InputError(
        f"{path} is in no known format: it holds {marks.shown(held)}. Give the JSON of COCO, "
        "MegaDetector, SpeciesNet, Label Studio or Camtrap DP, or a list of paths."
    )


def package_in(folder: Path) -> Path | None:
    """The file that describes the folder, if that is a Camtrap DP package."""
    path = folder / DESCRIPTOR
    return path if path.is_file() and is_package(_parsed(path)) else None


def _parsed(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        cause = f", line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})"
        raise InputError(f"{path}{cause}. Mend it there, or make the file again.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a list of pictures.") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs) and any(found[key] != value for key, value in pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f"{key!r} is given twice in {marks.shown(found)}. Keep one.")
    return found


def _some_have(entries: Any, key: str) -> bool:
    return isinstance(entries, list) and any(isinstance(e, dict) and key in e for e in entries)


def _are_text(entries: list[Any]) -> bool:
    return bool(entries) and isinstance(entries[0], str)


def _listed(entries: list[Any], source: str) -> list[Annotated]:
    """Paths, or objects with a path and perhaps a label, under the names that a manifest uses."""
    pictures = []
    for index, value in enumerate(entries):
        with entry(where := f"{source}[{index}]"):
            given = value if isinstance(value, dict) else {"path": value}
            row = {column(key): cell for key, cell in given.items()}
            if not row.keys() & set(PATHS):
                raise KeyError("path")
            if boxed := [key for key in row if "box" in key or key in ("left", "xmin", "x1")]:
                raise InputError(f"{boxed[0]!r} is not read in a list. Use COCO or CSV for boxes.")
            label = text(first_of(row, LABELS), "the label")
            pictures.append(
                Annotated(
                    marks.file_name(first_of(row, PATHS), "the path"),
                    where,
                    [Mark(label)],
                    camera=text(first_of(row, CAMERAS), "the camera"),
                    sequence=text(first_of(row, SEQUENCES), "the sequence"),
                )
            )
    return pictures
