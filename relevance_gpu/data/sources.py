"""What a `--source` holds: a folder, a manifest, annotations, a list, a video, or a public set."""

import logging
import random
from dataclasses import replace
from pathlib import Path

from relevance_gpu.data.addresses import is_address, without_secrets
from relevance_gpu.data.annotations.documents import package_in
from relevance_gpu.data.annotations.files import list_annotated, relocated, with_boxes
from relevance_gpu.data.annotations.placing import Entry, place
from relevance_gpu.data.annotations.sidecars import with_sidecars
from relevance_gpu.data.annotations.yolo import names_in_yaml
from relevance_gpu.data.columns import CAMERAS, column
from relevance_gpu.data.folders import list_folder
from relevance_gpu.data.images import IMAGE_SUFFIXES
from relevance_gpu.data.limits import check_count
from relevance_gpu.data.manifests import (
    LIST_SUFFIXES,
    MANIFEST_SUFFIXES,
    has_header,
    read_list,
    read_manifest,
)
from relevance_gpu.data.public import DATA_SETS, public_folder
from relevance_gpu.data.records import Item, Listing, as_label, path_id
from relevance_gpu.data.sound import SOUND_SUFFIXES
from relevance_gpu.data.video import VIDEO_SUFFIXES, is_video, list_frames
from relevance_gpu.errors import InputError

log = logging.getLogger(__name__)

_MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | SOUND_SUFFIXES


def locate(source: str) -> Path:
    """The file or folder that `source` names. One on disk comes before a public set's name."""
    path = Path(source).expanduser()
    if source and not is_address(source) and path.exists():
        return path
    if source in DATA_SETS:
        return public_folder(source)
    name = without_secrets(source)
    if is_address(source):
        raise InputError(
            f"{name} is an address, which only `watch` reads. Give a folder or a file."
        )
    raise InputError(
        f"The source {name!r} does not exist. Give a folder, a video, a CSV manifest, "
        f"a file of embeddings, or one of {', '.join(DATA_SETS)}."
    )


def list_source(
    source: str | Listing,
    labelled: bool = False,
    *,
    sound: bool = False,
    fps: float = 1.0,
    boxes: str | None = None,
    group_by: str | None = None,
    name: str | None = None,
) -> Listing:
    """The pictures in `source`, or its sounds; nothing is decoded yet.

    Args:
        source: Anything that `--source` takes, except a file of embeddings; or files that
            are listed already.
        labelled: Whether every item needs a label; see `with_labels`.
        sound: List sound files instead of images and video.
        fps: Frames to take from each second of video.
        boxes: Boxes to crop: a file of annotations, a manifest, or a folder of such files.
        group_by: A folder level, counted from 1, or a manifest's column.
        name: What to call a `Listing` in messages, and its class if it has no labels.
    """
    by_column = None if is_level(group_by) else group_by
    entries: list[Entry]
    if isinstance(source, Listing):
        path = Path(name := name or "pictures")
        _refuse_column(by_column, name)
        entries, listing = [(item, None) for item in source.items], source
    else:
        path, name = locate(source), name or source
        entries, listing = _entries(path, by_column, labelled, sidecars=not (boxes or sound))
    listing = place(_of_one_kind(entries, name, sound), listing, labelled, fps)
    if listing.items and group_by is not None and is_level(group_by):
        listing.items = grouped_by_level(listing.items, int(group_by))
    if listing.items and boxes is not None:
        entries = with_boxes(listing.items, Path(boxes).expanduser())
        listing = place(entries, listing, labelled, fps)
    if listing.items and labelled:
        # The pictures that had labels may all have been skipped. The others are no class.
        named = any(mark.label for _, said in entries if said for mark in said.marks)
        listing = _without_strays(listing) if named else with_labels(listing, path)
    return _with_frames(listing, name, fps)


def is_level(group_by: str | None) -> bool:
    return group_by is not None and group_by.isdecimal()


def grouped_by_level(items: list[Item], level: int) -> list[Item]:
    """Name each item's camera by the first `level` folders of its id; at 0 there is one camera."""
    folders = [Path(item.id).parent.parts for item in items]
    if level > (deepest := max(map(len, folders))):
        raise InputError(
            f"--group-by {level} asks for folder level {level}, but the source is {deepest} "
            "folders deep. Give a lower level; 0 takes everything as one camera."
        )
    return [
        replace(item, group="/".join(parts[:level]) or ".")
        for item, parts in zip(items, folders, strict=True)
    ]


def with_labels(listing: Listing, path: Path) -> Listing:
    """Make an unlabelled source one class, named after it. In a labelled one, skip the strays."""
    if all(item.label is None for item in listing.items):
        label = as_label(path.resolve().name if path.is_dir() else path.stem)
        log.info("%s has no labels or class folders, so it is one class, %r.", path, label)
        return Listing([replace(item, label=label) for item in listing.items], listing.skipped)
    return _without_strays(listing)


def _without_strays(listing: Listing) -> Listing:
    spellings: dict[str, str] = {}
    for label in sorted({item.label for item in listing.items if item.label}):
        if (twin := spellings.setdefault(" ".join(label.casefold().split()), label)) != label:
            log.warning(
                "%r and %r are two classes. If they are one, spell them alike.", twin, label
            )
    reason = "It has no label. Put it in a class folder, or fill in its label."
    strays = [(item.id, reason) for item in listing.items if item.label is None]
    return Listing([i for i in listing.items if i.label is not None], listing.skipped + strays)


def sample_rows(items: list[Item], count: int, seed: int) -> list[int]:
    """The rows of `count` pictures drawn at random, with all their boxes, in their old order."""
    ids = list(dict.fromkeys(item.id for item in items))
    chosen = set(random.Random(seed).sample(ids, min(count, len(ids))))
    return [row for row, item in enumerate(items) if item.id in chosen]


def _entries(
    path: Path, by_column: str | None, labelled: bool, sidecars: bool
) -> tuple[list[Entry], Listing]:
    """The files of a source with their annotations, and a listing of what was skipped."""
    path = package_in(path) or path
    suffix = None if path.is_dir() else path.suffix.lower()
    if suffix in MANIFEST_SUFFIXES or (suffix in LIST_SUFFIXES and has_header(path)):
        return relocated(read_manifest(path, by_column, labelled), path), Listing()
    if suffix in (".json", ".xml"):
        entries = relocated(list_annotated(path), path)
        named = any(said and said.camera for _, said in entries)
        _refuse_column(None if named and column(by_column or "") in CAMERAS else by_column, path)
        return entries, Listing()
    _refuse_column(by_column, path)
    if suffix in (".yaml", ".yml") and names_in_yaml(path):
        path, suffix = path.parent, None
    if suffix is None:
        root, listing = path, list_folder(path, _MEDIA_SUFFIXES)
    elif suffix in LIST_SUFFIXES:
        listed = relocated([(item, None) for item in read_list(path, _MEDIA_SUFFIXES)], path)
        root, listing = path.parent, Listing([item for item, _ in listed])
    elif suffix in _MEDIA_SUFFIXES:
        return [(Item(path_id(path.name), path=str(path.absolute())), None)], Listing()
    else:
        raise InputError(
            f"Cannot read {path} as a source. Give a folder, an image, a video, a manifest saved "
            "as .csv, a list as .txt, annotations as .json, or embeddings as .npz or .parquet."
        )
    if sidecars:
        return with_sidecars(listing.items, root, labelled), listing
    return [(item, None) for item in listing.items], listing


def _refuse_column(by_column: str | None, source: object) -> None:
    if by_column is not None:
        raise InputError(
            f"--group-by {by_column} names a column, but {source} is no manifest. "
            "Give a folder level, such as --group-by 1."
        )


def _of_one_kind(entries: list[Entry], source: str, sound: bool) -> list[Entry]:
    """Keep the sounds or the pictures. Cameras leave voice memos beside their photographs."""
    if wanted := [entry for entry in entries if (_suffix(entry[0]) in SOUND_SUFFIXES) == sound]:
        return wanted
    if not entries:
        raise InputError(f"{source} holds no images, video or sound. Check the path.")
    if sound:
        raise InputError(f"{source} holds no sound, and the encoder log-mel takes nothing else.")
    raise InputError(f"{source} holds only sound. Use --encoder log-mel.")


def _with_frames(listing: Listing, source: str, fps: float) -> Listing:
    """Replace each video by its sampled frames."""
    items: list[Item] = []
    for item in listing.items:
        try:
            whole_video = item.seconds is None and is_video(item.path)
            items += list_frames(item, fps) if whole_video else [item]
        except InputError as error:
            listing.skipped.append((item.id, str(error)))
        check_count(len(items), source)
    return Listing(items, listing.skipped)


def _suffix(item: Item) -> str:
    return "." + str(item.path).rpartition(".")[2].lower()
