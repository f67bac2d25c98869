"""Encoding chunks as they arrive, and putting the rows back in the source's order."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import torch
from torch import Tensor

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.pipeline.loading import Chunk, Decoded
from relevance_gpu.store.cache import Cache
from relevance_gpu.store.entries import pack

_SAVE_SECONDS = 2.0  # the most work that a killed run loses, beyond the batch in hand


@dataclass
class Tally:
    """What one process did with its share of the items."""

    readings: list[Decoded] = field(default_factory=list)
    skipped: list[tuple[int, str]] = field(default_factory=list)
    fresh: int = 0
    """Items that the cache lacked."""
    padding_seconds: float = 0.0
    """Time spent on the blank rows of the last batch."""


class Collector:
    """Feeds `encode` whole batches, keeps the rows on their device, and gives the cache a copy.

    The last batch is padded. Matrix libraries choose their order of summation by shape, so only
    a fixed shape gives a file the same embedding whatever else is in the run.
    """

    def __init__(self, encode: Callable[[Tensor], Tensor], batch_size: int, cache: Cache) -> None:
        self.encode, self.batch_size, self.cache = encode, batch_size, cache
        self.tally = Tally()
        self._blocks: list[Tensor] = []  # the rows of `tally.readings`
        self._inputs = torch.empty(0)  # fewer than a batch, not yet encoded
        self._unsaved: list[Decoded] = []
        self._outputs: list[Tensor] = []  # the first rows of `_unsaved`
        self._entries: dict[bytes, bytes] = {}
        self._saved_at = time.monotonic()

    def add(self, chunk: Chunk) -> None:
        self.tally.skipped += chunk.skipped
        self._entries |= chunk.entries
        if chunk.cached:
            self.tally.readings += chunk.cached
            # A worker's tensor holds a file descriptor open, and there are thousands of chunks.
            self._blocks.append(chunk.embeddings.clone())
        if chunk.fresh:
            self._unsaved += chunk.fresh
            inputs = torch.cat([self._inputs, chunk.inputs]) if len(self._inputs) else chunk.inputs
            whole = len(inputs) - len(inputs) % self.batch_size
            for start in range(0, whole, self.batch_size):
                self._outputs.append(self.encode(inputs[start : start + self.batch_size]))
            self._inputs = inputs[whole:]
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def _encode_padded(self, inputs: Tensor) -> Tensor:
        padding = inputs.new_zeros(self.batch_size - len(inputs), *inputs.shape[1:])
        # A copy: the encoder's output can be a view that keeps all its tokens alive.
        return self.encode(torch.cat([inputs, padding]))[: len(inputs)].clone()

    def finish(self) -> None:
        """Encode what is left, and save it."""
        if count := len(self._inputs):
            started, blanks = time.monotonic(), self.batch_size - count
            self._outputs.append(self._encode_padded(self._inputs))
            self._inputs = torch.empty(0)
            self.tally.padding_seconds = (time.monotonic() - started) * blanks / self.batch_size
        self.save()

    def save(self) -> None:
        """Write the items that are encoded to the cache."""
        entries, self._entries = self._entries, {}
        if self._outputs:
            outputs = torch.cat(self._outputs)
            done, self._unsaved = self._unsaved[: len(outputs)], self._unsaved[len(outputs) :]
            rows = zip(done, outputs.cpu().numpy(), strict=True)
            entries |= {reading.key: pack(reading.details, row) for reading, row in rows}
            self.tally.readings += done
            self.tally.fresh += len(done)
            self._blocks.append(outputs)
            self._outputs = []
        if entries:
            self.cache.put(entries)
        self._saved_at = time.monotonic()

    def rows(self, none: Tensor) -> Tensor:
        """The embeddings of `tally.readings`, after `none` [0, D]. The collector gives them up."""
        blocks, self._blocks = self._blocks, []
        return torch.cat([none, *blocks])


def assemble(items: list[Item], tallies: Sequence[Tally], rows: Tensor) -> Objects:
    """Join the processes' shares in the order of `items`. `rows` follows the order of `tallies`."""
    readings = [reading for tally in tallies for reading in tally.readings]
    positions = [reading.position for reading in readings]
    order = torch.tensor(positions, dtype=torch.int64).argsort(stable=True)
    found = [
        _completed(items[reading.position], reading.details | {"content": reading.content})
        for reading in sorted(readings, key=lambda reading: reading.position)
    ]
    skipped = sorted(pair for tally in tallies for pair in tally.skipped)
    reasons = [(items[position].id, reason) for position, reason in skipped]
    return Objects(rows[order.to(rows.device)], found, skipped=reasons)


def _completed(item: Item, details: dict) -> Item:
    if "size" in details:  # JSON has no tuples
        details = details | {"size": tuple(details["size"])}
    if item.time and datetime.fromisoformat(item.time).tzinfo:  # a survey's table corrects clocks
        details = details | {"time": item.time}
    return replace(item, **details)
