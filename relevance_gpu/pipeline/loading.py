"""Turning items into an encoder's input, a chunk at a time, unless the cache has them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from relevance_gpu.data.records import Item, why
from relevance_gpu.encoders import Encoder
from relevance_gpu.pipeline.device_copies import HeldOnDevice
from relevance_gpu.pipeline.readers import (
    Held,
    PictureReader,
    Readings,
    SoundReader,
    attempt,
    read_files,
)
from relevance_gpu.store.cache import Cache, content_of, digest_of
from relevance_gpu.store.contents import Contents
from relevance_gpu.store.entries import Details, unpack

MOST_AT_ONCE = 128
"""The most boxes of one picture that are held together. Each takes about 150 kB."""
_CHUNK = 32
_SOUND_SIDE = 256  # a picture of this side is larger than any spectrogram


class Decoded(NamedTuple):
    """What was learnt by reading one item."""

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
        self.cached: list[Decoded] = []
        self.embeddings = torch.empty(0)  # the rows of `cached`
        self.skipped: list[tuple[int, str]] = []  # (position, reason)
        self.entries: dict[bytes, bytes] = {}  # for the cache: hashes of files

    def __len__(self) -> int:
        return len(self.fresh) + len(self.cached) + len(self.skipped)

    def pin_memory(self) -> Self:
        self.inputs = self.inputs.pin_memory() if self.inputs.is_cpu else self.inputs
        self.embeddings = self.embeddings.pin_memory()
        return self

    def to(self, device: torch.device, **_: Any) -> Self:
        self.inputs = self.inputs.to(device, non_blocking=True)
        self.embeddings = self.embeddings.to(device, non_blocking=True)
        return self


class Chunks(Dataset[Chunk]):
    """`items` in chunks. The boxes of one still stay together, so that it is decoded seldom."""

    def __init__(
        self,
        items: list[Item],
        reader: PictureReader | SoundReader,
        cache: Cache,
        encoder: Encoder,
        held: Held | None = None,
        share: int = MOST_AT_ONCE,
    ) -> None:
        """No chunk exceeds one process's `share`, so that several can work on one mosaic."""
        self.items, self.variant, self.cache = items, reader.variant, cache
        self.read: Callable[..., list[Readings]] = partial(read_files, reader)
        if held and isinstance(reader, PictureReader):
            self.read = partial(held.read, reader)
        usual = MOST_AT_ONCE if isinstance(held, HeldOnDevice) else _CHUNK
        self.dtype = torch.empty(0, dtype=encoder.dtype).numpy().dtype
        self.starts = [0]
        for place, (before, item) in enumerate(pairwise([*items, None]), 1):
            together = before and item and item.box and item.id == before.id
            most = min(MOST_AT_ONCE if together else usual, share)
            if not item or place - self.starts[-1] >= most:
                self.starts.append(place)
        longest = max((stop - start for start, stop in pairwise(self.starts)), default=0)
        self.most_bytes = max(longest, _CHUNK) * 3 * (encoder.size or _SOUND_SIDE) ** 2
        self._contents = Contents(cache, held.contents if held else None)
        self._files: dict[str, Any] = {}  # the `Content` of this chunk's files, or their fault

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> Chunk:
        chunk = Chunk()
        positions = range(self.starts[index], self.starts[index + 1])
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
                part = [item.seconds, item.box, self.variant]
                keys[position] = digest_of([found.digest.hex(), *part])
        return keys

    def _decoded(self, position: int, key: bytes, details: Details) -> Decoded:
        item = self.items[position]
        content = content_of(self._files[str(item.path)].digest, item.seconds)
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
        def file(position: int) -> tuple[str | None, bool]:
            return self.items[position].path, self.items[position].box is None

        runs, rows = [list(run) for _, run in groupby(keys, file)], []
        files = [[self.items[position] for position in run] for run in runs]
        for run, items, read in zip(runs, files, self.read(files, each), strict=True):
            read = attempt(self._files[str(items[0].path)].confirm) or read
            for place, position in enumerate(run):
                result = read if isinstance(read, Exception) else read[place]
                if isinstance(result, Exception):
                    chunk.skipped.append((position, why(result)))
                else:
                    chunk.fresh.append(self._decoded(position, keys[position], result[0]))
                    rows.append(result[1])
        chunk.inputs = _joined(rows)


def _joined(rows: list[Any]) -> Tensor:
    if not rows:
        return torch.empty(0)
    return torch.stack(rows) if isinstance(rows[0], Tensor) else torch.from_numpy(np.stack(rows))
