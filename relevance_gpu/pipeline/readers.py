"""From a file to a network's input. What is decoded for one network is held for the next."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np
from PIL import Image
from torch import Tensor

from relevance_gpu.data.geometry import Size
from relevance_gpu.data.images import InMemory, Picture, open_picture
from relevance_gpu.data.records import Box, Item, why
from relevance_gpu.data.resizing import resized
from relevance_gpu.data.video import Video
from relevance_gpu.errors import InputError
from relevance_gpu.finders.boxes import surroundings
from relevance_gpu.store.contents import Content
from relevance_gpu.store.entries import Details

Reading = tuple[Details, Any] | Exception
"""What was learnt of an item and its pixels, as an array or a tensor, or else its fault."""
Readings = list[Reading] | Exception
"""Those of one file's items, or the fault of the whole file."""

# In a search, every network reads a picture, or a box, from one copy with sides at most so long.
# These are the inputs of the usual view and of the namer. A larger input is read by itself.
_WHOLE, _BOXED = 336, 224
_MOST_BYTES = 600 << 20  # enough for the pictures that are searched together, and a box in each


@dataclass(frozen=True)
class PictureReader:
    """Reads images and video frames as uint8 [size, size, 3]: squeezed, never centre-cropped."""

    size: int
    by_copy: bool = False
    """Whether to go by way of a copy that several networks can share. Otherwise the pixels must
    stay what they are to the last bit, since an answer with no origin is known by its embedding."""

    @property
    def variant(self) -> str | None:
        """What sets this reader's rows apart in the cache."""
        return None if self.by_copy else "direct"

    def __call__(self, items: list[Item]) -> list[Reading]:
        """The details and pixels of some items of one file, which is opened once."""
        return [*map(self.fitted, self.copies(items))]

    def pixels(self, picture: Picture, item: Item) -> np.ndarray:
        return self._resized(self._copy(picture, item)[1])

    def window(self, size: Size, item: Item) -> Box | None:
        """The part to read of a picture of that `size`."""
        return item.box

    def side(self, item: Item) -> int:
        """The longest that a side of an item's copy may be."""
        return max(self.size, _BOXED if item.box else _WHOLE)

    def copies(self, items: list[Item]) -> list[Reading]:
        if items[0].seconds is None:
            with open_picture(items[0]) as picture:
                return [attempt(self._copy, picture, item) for item in items]
        with Video(str(items[0].path)) as video:
            frame_at = lru_cache(1)(lambda seconds: InMemory(video.frame_at(seconds)))
            return [attempt(lambda i: self._copy(frame_at(i.seconds), i), item) for item in items]

    def fitted(self, copy: Reading) -> Reading:
        return copy if isinstance(copy, Exception) else (copy[0], self._resized(copy[1]))

    def _copy(self, picture: Picture, item: Item) -> tuple[Details, np.ndarray]:
        window, side = self.window(picture.size, item), self.side(item)
        if self.by_copy:
            part = picture.read(window, side)
            pixels = resized(part, (min(part.width, side), min(part.height, side)))
        else:
            part = picture.read(window, None if window else self.size)
            part = part.resize((self.size, self.size), Image.Resampling.BICUBIC, reducing_gap=2)
            pixels = np.asarray(part)
        return picture.facts | {"size": picture.size}, pixels  # reading may add a note

    def _resized(self, copy: np.ndarray) -> np.ndarray:
        if copy.shape[:2] == (shape := (self.size, self.size)):
            return copy
        return resized(Image.fromarray(copy), shape)


@dataclass(frozen=True)
class ObjectReader(PictureReader):
    """Reads each item's box with its `surroundings`, which keeps the object's shape."""

    by_copy: bool = True

    @property
    def variant(self) -> str | None:
        return "surroundings-1"

    def window(self, size: Size, item: Item) -> Box | None:
        return item.box and surroundings(item.box, size)


@dataclass(frozen=True)
class SoundReader:
    """Reads a sound file as its encoder's `preprocess` does."""

    preprocess: Callable[[str], Tensor]
    variant: ClassVar[None] = None

    def __call__(self, items: list[Item]) -> list[Reading]:
        return [({}, self.preprocess(str(item.path)).numpy()) for item in items]


def read_files(
    read: Callable[[list[Item]], list[Reading]], files: list[list[Item]], each: Callable[..., Any]
) -> list[Readings]:
    """`read` the items of each file. `each` is `map`, or that of some threads."""
    return [*each(partial(attempt, read), files)]


class Held:
    """The copies of some pictures and of their boxes, until they fill their share of the memory."""

    def __init__(self, most_bytes: int | None = None) -> None:
        self.contents: dict[str, Content | InputError] = {}
        """Each file as it was first read. One that changes is skipped from then on."""
        self._copies: dict[tuple[Any, ...], Reading] = {}
        self._room = most_bytes or _MOST_BYTES

    def read(
        self, reader: PictureReader, files: list[list[Item]], each: Callable[..., Any]
    ) -> list[Readings]:
        """As `read_files(reader, files, each)`."""
        if not reader.by_copy:
            return read_files(reader, files, each)

        def key(i: Item) -> tuple[Any, ...]:
            return i.path, i.seconds, i.box, i.box and reader.variant, reader.side(i)

        missing = [[item for item in items if key(item) not in self._copies] for items in files]
        missing, fresh = [items for items in missing if items], {}
        for items, read in zip(missing, self.copies(reader, missing, each), strict=True):
            for place, item in enumerate(items):
                fresh[key(item)] = copy = read if isinstance(read, Exception) else read[place]
                shared = reader.side(item) in (_WHOLE, _BOXED)
                if shared and self._room > 0 and not isinstance(copy, Exception):
                    self._copies[key(item)] = copy
                    self._room -= copy[1].nbytes
        copies = [fresh.get(key(i)) or self._copies[key(i)] for items in files for i in items]
        fitted = iter(self.fitted(reader, copies, each))
        return [[next(fitted) for _ in items] for items in files]

    def copies(
        self, reader: PictureReader, files: list[list[Item]], each: Callable[..., Any]
    ) -> list[Readings]:
        return read_files(reader.copies, files, each)

    def fitted(
        self, reader: PictureReader, copies: list[Reading], each: Callable[..., Any]
    ) -> list[Reading]:
        return [*each(reader.fitted, copies)]


def attempt(function: Callable[..., Any], *args: Any) -> Any:
    """What `function` returns, or the reason why the file defeated it."""
    try:
        return function(*args)
    except (InputError, OSError) as error:
        return InputError(why(error))  # a new one: the old traceback would hold on to the pixels
