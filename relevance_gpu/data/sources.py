"""What a `--source` holds: a folder, a manifest, a file of boxes, a video, or a public set."""

import random
from dataclasses import replace
from pathlib import Path

from relevance_gpu.data.boxes import apply_boxes, list_boxes
from relevance_gpu.data.folders import list_folder
from relevance_gpu.data.images import IMAGE_SUFFIXES
from relevance_gpu.data.limits import check_count
from relevance_gpu.data.manifests import MANIFEST_SUFFIXES, read_manifest
from relevance_gpu.data.public import DATA_SETS, public_folder
from relevance_gpu.data.records import Item, Listing, as_label, path_id
from relevance_gpu.data.sound import SOUND_SUFFIXES
from relevance_gpu.data.video import VIDEO_SUFFIXES, list_frames
from relevance_gpu.errors import InputError

_PICTURE_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


def locate(source: str) -> Path:
    """The file or folder that `source` names. One on disk comes before a public set's name."""
    path = Path(source).expanduser()
    if source and path.exists():
        return path
    if source in DATA_SETS:
        return public_folder(source)
    raise InputError(
        f"The source {source!r} does not exist. Give a folder, a video, a CSV manifest, "
        f"a file of embeddings, or one of {', '.join(DATA_SETS)}."
    )


def list_source(
    source: str,
    labelled: bool = False,
    *,
    sound: bool = False,
    fps: float = 1.0,
    boxes: str | None = None,
    group_by: str | None = None,
) -> Listing:
    """The pictures in `source`, or its sounds; nothing is decoded yet.

    Args:
        source: Anything that `--source` takes, except a file of embeddings.
        labelled: Whether every item needs a label; see `with_labels`.
        sound: List sound files instead of images and video.
        fps: Frames to take from each second of video.
        boxes: COCO or MegaDetector JSON, with boxes to crop.
        group_by: A folder level, counted from 1, or a manifest's column.
    """
    path = locate(source)
    listing = _files(path, None if is_level(group_by) else group_by)
    listing = _of_one_kind(listing, source, sound)
    if group_by is not None and is_level(group_by):
        listing.items = grouped_by_level(listing.items, int(group_by))
    if boxes is not None:
        listing.items = apply_boxes(listing.items, Path(boxes).expanduser())
    if labelled:
        listing = with_labels(listing, path)
    return _with_frames(listing, source, fps)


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
        return Listing([replace(item, label=label) for item in listing.items], listing.skipped)
    reason = "It has no label. Put it in a class folder, or fill in its label."
    strays = [(item.id, reason) for item in listing.items if item.label is None]
    return Listing([i for i in listing.items if i.label is not None], listing.skipped + strays)


def sample_rows(items: list[Item], count: int, seed: int) -> list[int]:
    """The rows of `count` pictures drawn at random, with all their boxes, in their old order."""
    ids = list(dict.fromkeys(item.id for item in items))
    chosen = set(random.Random(seed).sample(ids, min(count, len(ids))))
    return [row for row, item in enumerate(items) if item.id in chosen]


def _files(path: Path, column: str | None) -> Listing:
    suffix = None if path.is_dir() else path.suffix.lower()
    if suffix in MANIFEST_SUFFIXES:
        return Listing(read_manifest(path, column))
    if column is not None:
        raise InputError(
            f"--group-by {column} names a column, but {path} is no manifest. "
            "Give a folder level, such as --group-by 1."
        )
    if suffix is None:
        return list_folder(path, _PICTURE_SUFFIXES | SOUND_SUFFIXES)
    if suffix == ".json":
        return Listing(list_boxes(path))
    if suffix in _PICTURE_SUFFIXES | SOUND_SUFFIXES:
        return Listing([Item(path_id(path.name), path=str(path.absolute()))])
    raise InputError(
        f"Cannot read {path} as a source. Give a folder, an image, a video, a manifest saved "
        "as .csv, boxes as .json, or embeddings as .npz, .npy or .parquet."
    )


def _of_one_kind(listing: Listing, source: str, sound: bool) -> Listing:
    """Keep the sounds or the pictures. Cameras leave voice memos beside their photographs."""
    wanted = [item for item in listing.items if (_suffix(item) in SOUND_SUFFIXES) == sound]
    if wanted:
        return Listing(wanted, listing.skipped)
    if not listing.items:
        raise InputError(f"{source} holds no images, video or sound. Check the path.")
    if sound:
        raise InputError(f"{source} holds no sound, and the encoder log-mel takes nothing else.")
    raise InputError(f"{source} holds only sound. Use --encoder log-mel.")


def _with_frames(listing: Listing, source: str, fps: float) -> Listing:
    """Replace each video by its sampled frames."""
    items: list[Item] = []
    for item in listing.items:
        try:
            items += list_frames(item, fps) if _suffix(item) in VIDEO_SUFFIXES else [item]
        except InputError as error:
            listing.skipped.append((item.id, str(error)))
        check_count(len(items), source)
    return Listing(items, listing.skipped)


def _suffix(item: Item) -> str:
    return "." + str(item.path).rpartition(".")[2].lower()
