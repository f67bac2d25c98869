"""Going back to a run's files, to measure, copy or crop the pictures."""

import shutil
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import TypeVar

from PIL import Image

from relevance_gpu.data.geometry import Size
from relevance_gpu.data.images import Picture, crop, open_picture
from relevance_gpu.data.rasters import LARGE, Raster
from relevance_gpu.data.records import Box
from relevance_gpu.data.sound import SOUND_SUFFIXES
from relevance_gpu.data.stills import Still
from relevance_gpu.data.video import Video
from relevance_gpu.errors import InputError
from relevance_gpu.exports.finds import Find, Findings, Record
from relevance_gpu.exports.output import Names
from relevance_gpu.exports.private import Privacy
from relevance_gpu.sharing.keep import UnsafeCopyError
from relevance_gpu.store.pictures import Kept

T = TypeVar("T")

_READ_EVERYWHERE = (".jpg", ".jpeg", ".png")


@contextmanager
def unless_unreadable() -> Iterator[None]:
    """Go on past a picture that cannot be read, but not past one that cannot be made safe."""
    try:
        yield
    except UnsafeCopyError:
        raise
    except InputError:
        pass


def require_files(records: Sequence[Record]) -> None:
    if records and not any(record.item.path for record in records):
        raise InputError("This run's source holds no files, only embeddings. See results.csv.")


def require_pictures(records: Sequence[Record]) -> None:
    require_files(records)
    if any(Path(record.item.path or "").suffix.lower() in SOUND_SUFFIXES for record in records):
        raise InputError("This run holds sounds, which have no boxes. Export it as whole files.")


def with_each(
    findings: Findings,
    records: Sequence[Record],
    use: Callable[[Record, Picture], T],
    by_name: bool = False,
) -> dict[str, T]:
    """By id, what `use` makes of each picture that can still be read. Each file is opened once.

    Where the original is gone, a copy that the run has kept serves if it has the full size. An
    export that refers to its pictures `by_name` only measures them, so any copy serves. But it must
    not name a file that now holds another picture.
    """
    made, located = {}, []
    for record in records:
        try:
            located.append(replace(record, item=findings.pictures.original(record.item)))
        except InputError:
            kept = findings.pictures.kept(record.item)
            if kept and (
                not findings.pictures.is_replaced(record.item) if by_name else kept.is_full_size
            ):
                made[record.item.id] = use(record, kept)
    located.sort(key=lambda record: (record.item.path or "", record.item.seconds or 0))
    for _, of_one_file in groupby(located, lambda record: record.item.path):
        with unless_unreadable(), closing(_opened(list(of_one_file))) as pictures:
            for record, picture in pictures:
                with unless_unreadable():
                    made[record.item.id] = use(record, picture)
    return made


def require_any(made: dict[str, T], records: Sequence[Record]) -> None:
    """Refuse where no picture at all could be read, as when a card has been unplugged."""
    if records and not made:
        raise InputError(
            f"None of the pictures can be read, such as {records[0].item.path}: they are "
            "gone, or other pictures have their names.\n"
            "Put them back where they were, or run `triage` on their new place."
        )


def file_stems(records: Iterable[Record]) -> dict[str, str]:
    """By id, a name for each picture in one flat folder: `north_IMG_01` for `north/IMG_01.JPG`."""
    names, stems = Names(), {}
    for record in sorted(records, key=lambda record: record.item.id):
        file = PurePosixPath(record.file)
        moment = "" if record.item.seconds is None else f"_{record.item.seconds:.3f}s"
        stems[record.item.id] = names.new(f"{file.parent / file.stem}{moment}".lstrip("/"))
    return stems


def copy_original(record: Record, picture: Picture, folder: Path, stem: str) -> str:
    """Copy the file unchanged, or save a video's frame. Returns the new name."""
    if record.item.seconds is not None or isinstance(picture, Kept):
        return save(picture.read(), folder, stem)
    source = Path(str(record.item.path))
    return Path(shutil.copy2(source, folder / f"{stem}{source.suffix}")).name


def copy_for_training(
    record: Record, picture: Picture, folder: Path, stem: str, privacy: Privacy
) -> str:
    """Copy the picture so that any program sees the pixels that the boxes were measured in.

    Many training programs ignore an EXIF turn, and cannot read HEIC or 16-bit TIFF.
    """
    suffix, keeps_all = Path(str(record.item.path)).suffix.lower(), all(privacy.keep)
    if isinstance(picture, Raster) and picture.size[0] * picture.size[1] > LARGE:
        if not keeps_all:  # it does not fit in memory
            raise UnsafeCopyError(
                f"{record.item.id} is too large to be saved again without its position and its "
                "people.\nGive --keep people,positions to copy it as it is."
            )
        return copy_original(record, picture, folder, stem)
    upright = isinstance(picture, Still) and picture.orientation in (None, 1)
    if keeps_all and upright and suffix in _READ_EVERYWHERE:
        return copy_original(record, picture, folder, stem)
    name = f"{stem}.png" if suffix == ".png" else f"{stem}.jpg"
    image = privacy.still(picture.read(), record, picture.size)
    image.save(folder / name, quality=95, exif=privacy.exif(record.item))
    return name


def save(image: Image.Image, folder: Path, stem: str) -> str:
    image.save(folder / f"{stem}.jpg", quality=95)
    return f"{stem}.jpg"


def inside(record: Record, size: Size) -> list[tuple[Find, Box]]:
    """Each find with its box, cut to the picture's edges."""
    boxes = []
    for find in record.finds:
        left, top, right, bottom = find.box or (0, 0, *size)
        box = max(left, 0), max(top, 0), min(right, size[0]), min(bottom, size[1])
        if box[2] <= box[0] or box[3] <= box[1]:
            raise InputError(f"{record.item.id} is smaller than when it was triaged.")
        boxes.append((find, box))
    return boxes


def fractions(findings: Findings, records: Sequence[Record]) -> dict[str, list[Box]]:
    """By id, each find's left, top, width and height as fractions of its picture.

    A picture is missing if it has to be measured and cannot be, or if another has its name.
    """

    def measure(record: Record, picture: Picture) -> list[Box]:
        return [_as_fractions(box, picture.size) for _, box in inside(record, picture.size)]

    boxed = [record for record in records if any(find.box for find in record.finds)]
    whole = {
        record.item.id: [(0.0, 0.0, 1.0, 1.0)] * len(record.finds)
        for record in records
        if not (
            any(find.box for find in record.finds) or findings.pictures.is_replaced(record.item)
        )
    }
    return whole | with_each(findings, boxed, measure, by_name=True)


def _as_fractions(box: Box, size: Size) -> Box:
    # The edges are rounded, and not the sides, so that no box comes to reach past 1.
    left, top, right, bottom = (round(edge / size[i % 2], 8) for i, edge in enumerate(box))
    return left, top, round(right - left, 8), round(bottom - top, 8)


def _opened(records: list[Record]) -> Generator[tuple[Record, Picture], None, None]:
    """The pictures of one file, which are in the order of their time."""
    first = records[0].item
    assert first.path
    with ExitStack() as files:
        if first.seconds is None:
            picture = files.enter_context(open_picture(first))
            yield from ((record, picture) for record in records)
        else:
            video = files.enter_context(Video(first.path))
            size = video.frame_at(first.seconds).size
            yield from ((r, _Frame(video, r.item.seconds or 0, size)) for r in records)


class _Frame:
    """A `Picture` in an open video, which is decoded only if its pixels are asked for."""

    def __init__(self, video: Video, seconds: float, size: Size) -> None:
        self._video, self._seconds, self.size = video, seconds, size
        self.facts: dict[str, object] = {}

    def read(self, box: Box | None = None, at_least: int | None = None) -> Image.Image:
        return crop(self._video.frame_at(self._seconds), box)
