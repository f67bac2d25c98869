"""Matching one file of annotations to the pictures that it speaks of."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from relevance_gpu.data.annotations.cvat import read_cvat
from relevance_gpu.data.annotations.documents import package_in, read_json
from relevance_gpu.data.annotations.marks import Annotated, Mark
from relevance_gpu.data.annotations.matching import by_ends
from relevance_gpu.data.annotations.placing import Entry, merged
from relevance_gpu.data.annotations.sidecars import LABEL_FOLDERS, PICTURE_FOLDERS, from_folder
from relevance_gpu.data.folders import list_folder
from relevance_gpu.data.images import IMAGE_SUFFIXES
from relevance_gpu.data.limits import check_count
from relevance_gpu.data.manifests import MANIFEST_SUFFIXES, read_manifest
from relevance_gpu.data.records import Item, path_id
from relevance_gpu.data.video import VIDEO_SUFFIXES
from relevance_gpu.errors import InputError

log = logging.getLogger(__name__)

_PROBES = 20  # pictures that are looked for, to tell which folder the paths start from


def list_annotated(path: Path) -> list[Entry]:
    """The pictures that a JSON or XML file names."""
    pictures = merged(_read(path))
    check_count(len(pictures), path)
    folder = _picture_folder(path, pictures)
    return [(Item(path_id(one.name), path=str(folder / one.name)), one) for one in pictures]


def relocated(entries: list[Entry], path: Path) -> list[Entry]:
    """If the paths in a file lead nowhere, look for their pictures in the folders beside it."""
    paths = [str(item.path) for item, _ in entries]
    if not paths or any(map(os.path.isfile, paths)):
        return entries
    own = path.absolute().parent
    folder = own.parent if own.name.lower() in LABEL_FOLDERS else own
    present = list_folder(folder, IMAGE_SUFFIXES | VIDEO_SUFFIXES).items
    names = list(dict.fromkeys(item.id for item, _ in entries))
    if not (found := {names[n]: present[row] for row, n in by_ends(present, names, path).items()}):
        return entries
    name, first = next(iter(found.items()))
    log.info("The paths in %s lead nowhere, so %s is taken to be %s.", path, name, first.path)
    return [
        (replace(item, id=there.id, path=there.path), said)
        for item, said in entries
        for there in [found.get(item.id, item)]
    ]


def with_boxes(items: list[Item], path: Path) -> list[Entry]:
    """`items`, each with what the file or folder given as `--boxes` says about it."""
    if (path := package_in(path) or path).is_dir():
        found, example = from_folder(items, path), "no picture of the source"
    else:
        pictures = merged(_read(path))
        folder = _picture_folder(path, pictures)
        by_id = {path_id(one.name): one for one in pictures}
        by_path = {os.path.normpath(folder / one.name): one for one in pictures}
        found = [by_id.get(i.id) or by_path.get(os.path.normpath(str(i.path))) for i in items]
        found = _with_foreign(items, found, pictures, path)
        example = f"pictures such as {pictures[0].name!r}" if pictures else "no pictures"
    if not (matched := sum(one is not None for one in found)):
        raise InputError(
            f"{path} names {example}, but the source has {items[0].id!r}. "
            "Give as --source the folder that the detector ran on."
        )
    log.info("%s covers %d of %d pictures.", path, matched, len(items))
    items = [
        replace(i, label=None) if str(i.label).lower() in PICTURE_FOLDERS else i for i in items
    ]
    return list(zip(items, found, strict=True))


def _with_foreign(
    items: list[Item], found: list[Annotated | None], pictures: list[Annotated], path: Path
) -> list[Annotated | None]:
    """`found`, filled in for the folders in which no path matched as it was written."""
    settled = {os.path.split(i.id)[0] for i, one in zip(items, found, strict=True) if one}
    spent = {os.path.split(one.name)[0] for one in found if one}
    rows = [row for row, item in enumerate(items) if os.path.split(item.id)[0] not in settled]
    left = [one for one in pictures if os.path.split(one.name)[0] not in spent]
    matched = by_ends([items[row] for row in rows], [one.name for one in left], path)
    added = {rows[row]: left[place] for row, place in matched.items()}
    if added:
        row, one = next(iter(added.items()))
        log.info("The paths are matched by their ends, so %s is %s.", one.name, items[row].id)
    return [added.get(row, one) for row, one in enumerate(found)]


def _read(path: Path) -> list[Annotated]:
    if path.suffix.lower() == ".xml":
        return read_cvat(path)
    if path.suffix.lower() not in MANIFEST_SUFFIXES:
        return read_json(path)
    return [
        Annotated(
            item.id.removeprefix("./"),
            said.where if said else str(path),
            [
                mark._replace(label=item.label)
                for mark in (said.marks if said else [Mark(None, item.box)])
            ],
            said.size if said else None,
            camera=item.group,
            sequence=item.sequence,
        )
        for item, said in read_manifest(path)
    ]


def _picture_folder(path: Path, pictures: list[Annotated]) -> Path:
    """Where the paths start: beside the file, or else where the usual layouts keep pictures.

    COCO's own puts those of `annotations/instances_val2017.json` in `val2017`.
    """
    own, split = path.absolute().parent, path.stem.rpartition("_")[2]
    folders = [
        above / below
        for above in (own, *own.parents[:2])
        for below in ("", split, f"images/{split}", "images")
    ]
    names = [one.name for one in pictures[:: max(1, len(pictures) // _PROBES)]]
    # os.path, since Path.is_file raises where a name is too long or a folder is closed to us.
    return next((f for f in folders if any(os.path.isfile(f / n) for n in names)), own)  # noqa: PTH113
