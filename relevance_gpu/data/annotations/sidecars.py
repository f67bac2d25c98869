"""Finding the file of annotations that belongs to each picture of a folder."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from relevance_gpu.data.annotations.aerial import read_aerial, read_sequence, sequence_stems
from relevance_gpu.data.annotations.marks import Annotated
from relevance_gpu.data.annotations.matching import before_upload, spelt
from relevance_gpu.data.annotations.placing import Entry
from relevance_gpu.data.annotations.voc import read_voc
from relevance_gpu.data.annotations.yolo import Classes, class_names, read_yolo
from relevance_gpu.data.folders import SPLITS
from relevance_gpu.data.records import Item
from relevance_gpu.data.text import read_lines
from relevance_gpu.data.video import is_video
from relevance_gpu.errors import InputError

log = logging.getLogger(__name__)

PICTURE_FOLDERS = ("images", "jpegimages", "img", "imgs")
"""Folders that hold a data set's pictures, and are no class."""

LABEL_FOLDERS = ("labels", "annotations", "labeltxt")
_SPELLINGS = ("labels", "Labels", "annotations", "Annotations", "labelTxt")
_SEQUENCE_FOLDERS = ("annotations", "GT", "UAV-benchmark-MOTD_v1.0/GT")  # VisDrone's and UAVDT's


class Sidecars:
    """Reads annotation files by the name of their picture. Each folder is listed once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.unnamed = False
        """Whether some YOLO classes have only their numbers."""
        self.has_sequences = False
        """Whether some folders are clips, and so no classes."""
        self._listed, self._names = cache(_listed), cache(self._names_for)
        self._uploaded, self._sequence = cache(self._uploaded_in), cache(read_sequence)

    def read(self, picture: Item, folders: list[Path]) -> Annotated | None:
        """The picture's annotations, from the first of `folders` that has them."""
        for folder in folders:
            if not self._listed(folder) or is_video(picture.path):
                continue
            stem = Path(picture.path or picture.id).stem
            if (xml := self._file(folder, stem, ".xml")) and (said := read_voc(xml, picture.id)):
                return said
            if (txt := self._file(folder, stem, ".txt")) and stem != "classes":
                if said := read_aerial(txt, picture.id):
                    return said
                names = self._names(folder)
                if said := read_yolo(txt, picture.id, names):
                    self.unnamed |= names is None and bool(said.marks)
                    return said
        return None

    def read_frame(self, picture: Item, folders: list[Path]) -> Annotated | None:
        """The annotations of a numbered frame, from the file that is named after its folder."""
        path = Path(picture.path or picture.id)
        for files in filter(None, map(self._listed, folders)):
            for txt in filter(
                None, (files.get((s, ".txt")) for s in sequence_stems(path.parent.name))
            ):
                if (digits := re.search(r"\d+$", path.stem)) and (frames := self._sequence(txt)):
                    self.has_sequences = True
                    return Annotated(picture.id, str(txt), list(frames.get(int(digits[0]), [])))
        return None

    def _file(self, folder: Path, stem: str, suffix: str) -> Path | None:
        if exact := self._listed(folder).get((stem, suffix)):
            return exact
        found = self._uploaded(folder).get((spelt(stem), suffix), [])
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1].name} may both be for {stem}. Keep one.")
        return found[0] if found else None

    def _uploaded_in(self, folder: Path) -> dict[tuple[str, str], list[Path]]:
        """The files that a labelling website renamed, by the stem that their picture had."""
        found: dict[tuple[str, str], list[Path]] = {}
        for (_, suffix), file in self._listed(folder).items():
            if original := before_upload(file.name):
                found.setdefault((spelt(Path(original).stem), suffix), []).append(file)
        return found

    def _names_for(self, folder: Path) -> Classes | None:
        """The nearest list of classes, up to the folder above both the pictures and the labels."""
        top = Path(os.path.commonpath([folder, self.root])).parent
        near = (above for above in (folder, *folder.parents) if above.is_relative_to(top))
        return next(filter(None, map(class_names, near)), None)


def with_sidecars(items: list[Item], root: Path, labelled: bool) -> list[Entry]:
    """The pictures below `root`, each with its annotations if it has any.

    Examples are no use without labels, so for them a folder of labels next to `root` counts too.
    """
    sidecars = Sidecars(root := Path(os.path.normpath(root.absolute())))

    @cache
    def folders(pictures: str) -> list[Path]:
        found = _label_folders(own := Path(os.path.normpath(pictures)))
        return [own, *(folder for folder in found if labelled or folder.is_relative_to(root))]

    @cache
    def sequence_folders(pictures: str) -> list[Path]:
        above = Path(os.path.normpath(pictures)).parents[:2]
        found = (folder / name for folder in above for name in _SEQUENCE_FOLDERS)
        return [folder for folder in found if labelled or folder.is_relative_to(root)]

    said = [
        sidecars.read(item, folders(own)) or sidecars.read_frame(item, sequence_folders(own))
        for item in items
        for own in [os.path.split(str(item.path))[0]]
    ]
    named = {mark.label for one in said if one for mark in one.marks}
    if not named:
        return [(item, None) for item in items]
    count = sum(one is not None for one in said)
    log.info("%s has annotations for %d of %d pictures.", root, count, len(items))
    classes = {item.label for item, one in zip(items, said, strict=True) if one}
    # Boxes that say only "animal" or "0" leave the naming to the folders that they lie in.
    by_folder = (
        len(classes - {None}) > 1
        and not sidecars.has_sequences
        and (len(named) == 1 or sidecars.unnamed)
    )
    if sidecars.unnamed and not by_folder:
        log.info("It has no data.yaml or classes.txt, so the classes are called by their numbers.")
    splits = _splits(items, root)
    return [
        (replace(item, label=item.label if by_folder or keep else None, split=split), one)
        for item, one, split in zip(items, said, splits, strict=True)
        for keep in [one is None and item.label in named]
    ]


def from_folder(items: list[Item], folder: Path) -> list[Annotated | None]:
    """Each picture's annotations in `folder`, which is laid out as the source is, or is flat."""
    sidecars = Sidecars(folder := folder.absolute())
    # Every camera has an IMG_0001, so a flat folder can speak only for a name that is unique.
    stems: dict[str, set[str]] = {}
    for item in items:
        stems.setdefault(Path(item.id).stem, set()).add(item.id)
    return [
        sidecars.read(item, [folder / name.parent] + [folder] * (len(stems[name.stem]) == 1))
        or sidecars.read_frame(item, [folder])
        for item in items
        for name in [Path(item.id)]
    ]


def _listed(folder: Path) -> dict[tuple[str, str], Path]:
    """The folder's XML and text files, by stem and suffix."""
    if not folder.is_dir():
        return {}
    with os.scandir(folder) as scan:
        files = [Path(e.path) for e in scan if e.name[-4:].lower() in (".xml", ".txt")]
    return {(file.stem, file.suffix.lower()): file for file in files if file.is_file()}


def _label_folders(pictures: Path) -> Iterator[Path]:
    """`labels/train` for `images/train`, `Annotations` for `JPEGImages`, and so on."""
    holder = next(
        (f for f in (pictures, *pictures.parents) if f.name.lower() in PICTURE_FOLDERS), None
    )
    for name in _SPELLINGS:
        if holder is not None:
            yield holder.with_name(name) / pictures.relative_to(holder)
        yield pictures / name


def _splits(items: list[Item], root: Path) -> list[str | None]:
    """Each picture's split: from a folder such as `images/train`, or from VOC's lists."""
    listed = {
        line.strip(): split
        for split in ("val", "test", "train")
        if (path := root / "ImageSets" / "Main" / f"{split}.txt").is_file()
        for line in read_lines(path)
    }

    def split(item: Item) -> str | None:
        name = Path(item.id)
        holder, _, below = name.parent.as_posix().lower().partition("/")
        inner = below.partition("/")[0]
        return inner if holder in PICTURE_FOLDERS and inner in SPLITS else listed.get(name.stem)

    return [item.split or split(item) for item in items]
