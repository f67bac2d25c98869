"""Finding the picture that a row was made from, and no other.

A path says only where a picture was. Cards are swapped, cameras write to one name again, and
folders are moved. So a file counts only if its content is that which the row records. A run also
keeps copies of its finds, to show them once the originals are gone.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

from PIL import Image

from relevance_gpu.data.geometry import Window, clipped
from relevance_gpu.data.images import Picture, open_picture
from relevance_gpu.data.records import Box, Item
from relevance_gpu.data.thumbnails import SIZE, frame_of, is_sound, square_round, window_of
from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import writing
from relevance_gpu.ops.outputs import mark_as_copies
from relevance_gpu.store.cache import content_digest, content_of

KEPT_FOLDER = "run.pictures"

_KEPT_SIDE = 1280
_WATCHED_FRAME = re.compile(r"pictures/\d{4,}/\d{7,}\.jpg$")


class Pictures:
    """The pictures of the run in `folder`, which is None for a run that is not saved.

    A file that has moved is looked for round the run's folder, and round the `other_places`.
    """

    def __init__(self, folder: Path | None, other_places: Iterable[Path] = ()) -> None:
        self.folder = folder and folder.resolve()
        places = [*filter(None, [self.folder]), *other_places]
        self._roots = list(dict.fromkeys(up for at in places for up in (at, *at.parents)))

    def original(self, item: Item) -> Item:
        """`item`, with the path at which its own file now is."""
        if item.path is None:
            raise InputError(f"{item.id} was embedded elsewhere, so there is no picture of it.")
        path = Path(item.path)
        saved = self.folder and _WATCHED_FRAME.search(path.as_posix())
        if self.folder and saved and (self.folder / saved[0]).is_file():
            return replace(item, path=str(self.folder / saved[0]))  # its content is a frame's
        for place in self._places(item, path):
            with suppress(OSError):
                if place.is_file() and item.content in (None, _content(place, item.seconds)):
                    return replace(item, path=str(place))
        raise InputError(f"The file of {item.id} is gone, or now holds another picture.")

    def is_replaced(self, item: Item) -> bool:
        """Whether the path of `item` now leads to another picture, and its own is gone."""
        try:
            self.original(item)
        except InputError:
            return item.path is not None and Path(item.path).is_file()
        return False

    @contextmanager
    def open(self, item: Item) -> Iterator[Picture]:
        """The original, or else what the run has kept of it."""
        try:
            original = self.original(item)
        except InputError:
            if (kept := self.kept(item)) is None:
                raise
            yield kept
        else:
            with open_picture(original) as picture:
                yield picture

    def kept(self, item: Item) -> "Kept | None":
        files = sorted(self._home(item).glob("*.jpg")) if self.folder and item.content else []
        return Kept(files) if files else None

    def keep(self, finds: Iterable[Item]) -> None:
        """Keep a reduced copy of each find's picture, and the find itself in more detail."""
        pictures = defaultdict(list)
        for item in finds:
            if item.content and item.path and not is_sound(item.path):
                pictures[item.content].append(item)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._keep_parts, pictures.values()))

    def keep_whole(self, item: Item, image: Image.Image) -> None:
        """Keep a picture at its full size, where its file may soon be written again."""
        self._save(item, clipped(None, image.size), image.size, image)

    def drop_all_but(self, contents: Iterable[str]) -> None:
        """Delete what was kept for an earlier run in the same folder."""
        assert self.folder
        wanted = set(contents)
        for home in (self.folder / KEPT_FOLDER).glob("[0-9a-f]" * 16):
            if home.name not in wanted:
                shutil.rmtree(home, ignore_errors=True)

    def _places(self, item: Item, path: Path) -> Iterator[Path]:
        """With no content to check, a file must still have its id and its source's name."""
        if path.is_absolute():
            yield path
        parts = path.parts[path.is_absolute() :]
        least = 1 if item.content else len(PurePath(item.id).parts) + 1
        for root in self._roots:
            for length in range(least, len(parts) + 1):
                yield root.joinpath(*parts[-length:])

    def _home(self, item: Item) -> Path:
        assert self.folder and item.content
        return self.folder / KEPT_FOLDER / item.content

    def _keep_parts(self, finds: Sequence[Item]) -> None:
        if (kept := self.kept(finds[0])) and not _parts(finds, kept.size).keys() - kept.parts:
            return
        parts = {}
        with suppress(InputError, OSError), open_picture(self.original(finds[0])) as picture:
            size = picture.size
            for window, side in _parts(finds, size).items():
                parts[window] = frame_of(picture, window, side).copy()
        for window, image in parts.items():
            if not (kept and window in kept.parts):
                self._save(finds[0], window, size, image)

    def _save(self, item: Item, window: Window, size: tuple[int, int], image: Image.Image) -> None:
        path = self._home(item) / f"{'_'.join(map(str, (*size, *window)))}.jpg"
        with writing(path):
            mark_as_copies(path.parents[1])
            path.parent.mkdir(exist_ok=True)
            image.save(scratch := path.with_suffix(".part"), "JPEG", quality=88)
            scratch.replace(path)


class Kept:
    """A `Picture` of which some windows were kept. It is measured as the original was."""

    def __init__(self, files: Sequence[Path]) -> None:
        numbers = {file: [*map(int, file.stem.split("_"))] for file in files}
        self.size = numbers[files[0]][0], numbers[files[0]][1]
        self.parts = {tuple(each[2:]): file for file, each in numbers.items()}
        self.facts: dict[str, Any] = {}

    @property
    def is_full_size(self) -> bool:
        if (file := self.parts.get((0, 0, *self.size))) is None:
            return False
        with Image.open(file) as image:
            return image.size == self.size

    def read(self, box: Box | None = None, at_least: int | None = None) -> Image.Image:
        """As much detail as was kept, which may be less than was asked for."""
        left, top, right, bottom = clipped(box, self.size)
        holding = [
            w
            for w in self.parts
            if w[0] <= left and w[1] <= top and w[2] >= right and w[3] >= bottom
        ]
        if not holding:
            raise InputError("The run has not kept that part of the picture.")
        x, y, far, _ = window = min(holding, key=lambda w: w[2] - w[0])
        with Image.open(self.parts[window]) as image:
            scale = image.width / (far - x)
            part = scale * (left - x), scale * (top - y), scale * (right - x), scale * (bottom - y)
            return image.convert("RGB").crop(clipped(part, image.size))


def _parts(finds: Sequence[Item], size: tuple[int, int]) -> dict[Window, int]:
    """The windows to keep, each with its longest side. A small find gets one of its own."""
    parts = {}
    for box in (item.box for item in finds):
        left, _, right, _ = window = window_of(box, size)
        parts[window] = _KEPT_SIDE
        if box and (shrunk := _KEPT_SIDE / max(right - left, window[3] - window[1])) < 1:
            close = clipped(square_round(box, size, 1.2, 64), size)
            if shrunk * (close[2] - close[0]) < 2 * SIZE:
                parts[close] = 2 * SIZE
    return parts


def _content(path: Path, seconds: float | None) -> str:
    status = path.stat()
    stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return content_of(_digest(path, stamp), seconds)


@lru_cache(1 << 14)
def _digest(path: Path, _stamp: tuple[int, ...]) -> bytes:
    return content_digest(str(path))
