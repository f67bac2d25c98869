"""Turning items into an encoder's input, a chunk at a time, unless the cache has them."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from relevance_gpu.data.geometry import clipped
from relevance_gpu.data.images import InMemory, Picture, open_picture
from relevance_gpu.data.records import Item, why
from relevance_gpu.data.tiles import MOST_AT_ONCE, Tiles, tile_boxes, view
from relevance_gpu.data.video import Video
from relevance_gpu.encoders import Encoder
from relevance_gpu.errors import InputError
from relevance_gpu.objects.boxes import surroundings
from relevance_gpu.store.cache import Cache, digest_of
from relevance_gpu.store.contents import Content, Contents
from relevance_gpu.store.entries import Details, unpack

_CHUNK, _TILED_CHUNK = 32, 2  # items; tiles multiply the pixels that each item holds
_SOUND_SIDE = 256  # a picture of this side is larger than any spectrogram


class Decoded(NamedTuple):
    """What one item gave: a row, or a row for each tile."""

    position: int
    key: bytes
    details: Details
    content: str | None = None
    """See `Item.content`."""


class Chunk:
    """Some items after reading. Each is fresh, cached or skipped."""

    def __init__(self) -> None:
        self.fresh: list[Decoded] = []
        self.inputs = torch.empty(0)  # the rows of `fresh`, ready for the encoder
        self.streamed: list[tuple[Decoded, Tiles, Content]] = []  # fresh, and too large for that
        self.cached: list[Decoded] = []
        self.embeddings = torch.empty(0)  # the rows of `cached`
        self.skipped: list[tuple[int, str]] = []  # (position, reason)
        self.entries: dict[bytes, bytes] = {}  # for the cache: hashes of files

    def __len__(self) -> int:
        return len(self.fresh) + len(self.streamed) + len(self.cached) + len(self.skipped)

    def pin_memory(self) -> Self:
        self.inputs, self.embeddings = self.inputs.pin_memory(), self.embeddings.pin_memory()
        return self

    def to(self, device: torch.device, **_: Any) -> Self:
        self.inputs = self.inputs.to(device, non_blocking=True)
        self.embeddings = self.embeddings.to(device, non_blocking=True)
        return self


@dataclass(frozen=True)
class PictureReader:
    """Reads images and video frames as uint8 [size, size, 3]: squeezed, never centre-cropped."""

    size: int
    tile: int | None = None

    def __call__(self, items: list[Item]) -> list[tuple[Details, Any] | Exception]:
        """The rows of some items of one file, which is opened once: an array, or `Tiles`."""
        if items[0].seconds is not None:
            with Video(str(items[0].path)) as video:
                return [_attempt(self._frame, video, item) for item in items]
        with open_picture(items[0]) as picture:
            return [_attempt(self._rows, picture, item) for item in items]

    def _frame(self, video: Video, item: Item) -> tuple[Details, Any]:
        return self._rows(InMemory(video.frame_at(item.seconds or 0)), item)

    def _rows(self, picture: Picture, item: Item) -> tuple[Details, Any]:
        tiles = tile_boxes(*picture.size, self.tile) if self.tile and item.box is None else []
        whole = view(picture, item.box, self.size, bool(self.tile))
        details = [picture.facts, *(picture.facts | {"box": box} for box in tiles)]
        if len(tiles) > MOST_AT_ONCE:
            return details, Tiles(item, whole, tiles)
        return details, np.stack([whole, *(view(picture, box, self.size) for box in tiles)])

    @property
    def variant(self) -> Any:
        """What sets this reader's rows apart in the cache."""
        return self.tile


class ObjectReader(PictureReader):
    """Reads each item's box with its `surroundings`, which keeps the object's shape."""

    variant = "surroundings-1"

    def _rows(self, picture: Picture, item: Item) -> tuple[Details, np.ndarray]:
        square = item.box and surroundings(item.box, picture.size)
        return [{}], view(picture, square, self.size)[None]


class WindowReader(PictureReader):
    """Reads each item's box or whole picture, and gives the pixels that it covers as its box."""

    def _rows(self, picture: Picture, item: Item) -> tuple[Details, np.ndarray]:
        return [{"box": clipped(item.box, picture.size)}], view(picture, item.box, self.size)[None]


@dataclass(frozen=True)
class SoundReader:
    """Reads a sound file as its encoder's `preprocess` does."""

    preprocess: Callable[[str], Tensor]
    tile: None = None
    variant: None = None

    def __call__(self, items: list[Item]) -> list[tuple[Details, np.ndarray] | Exception]:
        return [([{}], self.preprocess(str(item.path))[None].numpy()) for item in items]


class Chunks(Dataset[Chunk]):
    """`items` in chunks."""

    def __init__(
        self, items: list[Item], read: PictureReader | SoundReader, cache: Cache, encoder: Encoder
    ) -> None:
        self.items, self.read, self.cache = items, read, cache
        self.dtype = torch.empty(0, dtype=encoder.dtype).numpy().dtype
        self.step = _TILED_CHUNK if read.tile else _CHUNK
        self.length = -(-len(items) // self.step)
        rows = self.step * (MOST_AT_ONCE if read.tile else 1)
        self.most_bytes = rows * 3 * (encoder.size or _SOUND_SIDE) ** 2
        self._contents = Contents(cache)
        self._files: dict[str, Any] = {}  # the `Content` of this chunk's files, or their fault

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Chunk:
        chunk = Chunk()
        positions = range(len(self.items))[index * self.step : (index + 1) * self.step]
        # Hashing and decoding release the GIL. In a DataLoader's worker, torch has one thread.
        with ExitStack() as stack:
            threads = torch.get_num_threads()
            each = stack.enter_context(ThreadPoolExecutor(threads)).map if threads > 1 else map
            keys = self._keys(positions, chunk, each)
            missing = self._take_cached(keys, chunk)
            self._take_fresh(missing, chunk, each)
        return chunk

    def _keys(self, positions: range, chunk: Chunk, each: Callable[..., Any]) -> dict[int, bytes]:
        """The cache key of each readable item: its file's content and the part that is wanted."""
        paths = {str(self.items[position].path) for position in positions}
        self._files, chunk.entries = self._contents.of(paths, each)
        keys = {}
        for position in positions:
            item = self.items[position]
            if isinstance(found := self._files[str(item.path)], Exception):
                chunk.skipped.append((position, why(found)))
            else:
                part = [item.seconds, item.box, self.read.variant]
                keys[position] = digest_of([found.digest.hex(), *part])
        return keys

    def _decoded(self, position: int, key: bytes, details: Details) -> Decoded:
        item = self.items[position]
        content = digest_of([self._files[str(item.path)].digest.hex(), item.seconds])[:8].hex()
        return Decoded(position, key, details, content)

    def _take_cached(self, keys: dict[int, bytes], chunk: Chunk) -> dict[int, bytes]:
        """Put what the cache has in `chunk`, and return the keys that it lacks."""
        entries, rows = self.cache.get(list(keys.values())), []
        for position, key in keys.items():
            if key in entries:
                details, embeddings = unpack(entries[key], self.dtype)
                chunk.cached.append(self._decoded(position, key, details))
                rows.append(embeddings)
        chunk.embeddings = _joined(rows)
        return {position: key for position, key in keys.items() if key not in entries}

    def _take_fresh(self, keys: dict[int, bytes], chunk: Chunk, each: Callable[..., Any]) -> None:
        def read(positions: list[int]) -> Iterable[tuple[int, Any]]:
            results = _attempt(self.read, [self.items[position] for position in positions])
            results = _attempt(self._files[str(file(positions[0])[0])].confirm) or results
            failed = isinstance(results, Exception)
            return zip(positions, [results] * len(positions) if failed else results, strict=True)

        def file(position: int) -> tuple[str | None, bool]:
            return self.items[position].path, self.items[position].box is None

        rows = []
        for results in each(read, [list(run) for _, run in groupby(keys, file)]):
            for position, result in results:
                if isinstance(result, Exception):
                    chunk.skipped.append((position, why(result)))
                elif isinstance(result[1], Tiles):
                    reading = self._decoded(position, keys[position], result[0])
                    chunk.streamed.append((reading, result[1], self._files[str(file(position)[0])]))
                else:
                    chunk.fresh.append(self._decoded(position, keys[position], result[0]))
                    rows.append(result[1])
        chunk.inputs = _joined(rows)


def _attempt(function: Callable[..., Any], *args: Any) -> Any:
    """What `function` returns, or the reason why the file defeated it."""
    try:
        return function(*args)
    except (InputError, OSError) as error:
        return InputError(why(error))  # a new one: the old traceback would hold on to the pixels


def _joined(rows: list[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate(rows)) if rows else torch.empty(0)
