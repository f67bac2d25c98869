"""From a file to a network's input. What is decoded for one network is held for the next."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from PIL import Image
from torch import Tensor

from relevance_gpu.data.images import InMemory, Picture, open_picture
from relevance_gpu.data.records import Box, Item, why
from relevance_gpu.data.video import Video
from relevance_gpu.errors import InputError
from relevance_gpu.finders.boxes import surroundings
from relevance_gpu.store.contents import Content
from relevance_gpu.store.entries import Details

Reading = tuple[Details, np.ndarray] | Exception

# Every network reads a picture, or a box, by way of one copy whose sides are at most so long.
# These are the inputs of the usual view and of the namer. A larger input is read by itself.
_WHOLE, _BOXED = 336, 224
_MOST_BYTES = 600 << 20  # enough for the pictures that are searched together, and a box in each


@dataclass(frozen=True)
class PictureReader:
    """Reads images and video frames as uint8 [size, size, 3]: squeezed, never centre-cropped."""

    size: int
    variant: ClassVar[str | None] = None
    """What sets this reader's rows apart in the cache."""

    def __call__(self, items: list[Item]) -> list[Reading]:
        """The details and pixels of some items of one file, which is opened once."""
        return [*map(self.fitted, self.copies(items))]

    def pixels(self, picture: Picture, item: Item) -> np.ndarray:
        return self._resized(self._copy(picture, item)[1])

    def window(self, picture: Picture, item: Item) -> Box | None:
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
        side = self.side(item)
        part = picture.read(self.window(picture, item), side)  # it may add a note to the facts
        part = _squeezed(part, (min(part.width, side), min(part.height, side)))
        return picture.facts | {"size": picture.size}, np.asarray(part)

    def _resized(self, copy: np.ndarray) -> np.ndarray:
        if copy.shape[:2] == (shape := (self.size, self.size)):
            return copy
        return np.asarray(_squeezed(Image.fromarray(copy), shape))


class ObjectReader(PictureReader):
    """Reads each item's box with its `surroundings`, which keeps the object's shape."""

    variant = "surroundings-1"

    def window(self, picture: Picture, item: Item) -> Box | None:
        return item.box and surroundings(item.box, picture.size)


@dataclass(frozen=True)
class SoundReader:
    """Reads a sound file as its encoder's `preprocess` does."""

    preprocess: Callable[[str], Tensor]
    variant: ClassVar[None] = None

    def __call__(self, items: list[Item]) -> list[Reading]:
        return [({}, self.preprocess(str(item.path)).numpy()) for item in items]


class Held:
    """The copies of some pictures and of their boxes, until they fill their share of the memory."""

    def __init__(self) -> None:
        self.contents: dict[str, Content | InputError] = {}
        """Each file as it was first read. One that changes is skipped from then on."""
        self._copies: dict[tuple[Any, ...], Reading] = {}
        self._bytes = 0

    def read(self, reader: PictureReader, items: list[Item]) -> list[Reading]:
        """As `reader(items)`, to the last bit."""
        keys = [(i.path, i.seconds, i.box, i.box and reader.variant, reader.side(i)) for i in items]
        missing = {key: i for key, i in zip(keys, items, strict=True) if key not in self._copies}
        fresh = dict(
            zip(missing, reader.copies([*missing.values()]) if missing else (), strict=True)
        )
        for key, copy in fresh.items():
            shared = reader.side(missing[key]) in (_WHOLE, _BOXED)
            if shared and self._bytes < _MOST_BYTES and not isinstance(copy, Exception):
                self._copies[key] = copy
                self._bytes += copy[1].nbytes
        return [reader.fitted(fresh.get(key) or self._copies[key]) for key in keys]


def attempt(function: Callable[..., Any], *args: Any) -> Any:
    """What `function` returns, or the reason why the file defeated it."""
    try:
        return function(*args)
    except (InputError, OSError) as error:
        return InputError(why(error))  # a new one: the old traceback would hold on to the pixels


def _squeezed(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
