"""From a source to its embeddings, through the cache and across the processes."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from relevance_gpu.data.records import EncoderSettings, Item, Objects
from relevance_gpu.data.sources import sample_rows
from relevance_gpu.encoders import DEFAULT, SOUND, Encoder, canonical, load_encoder, require_same
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline.collecting import Collector, assemble
from relevance_gpu.pipeline.distributed import from_each, gather
from relevance_gpu.pipeline.hardware import Hardware
from relevance_gpu.pipeline.loading import Chunks
from relevance_gpu.pipeline.options import NO_NAMER, SourceOptions
from relevance_gpu.pipeline.readers import Held, PictureReader, SoundReader
from relevance_gpu.pipeline.sources import Source
from relevance_gpu.store.cache import Cache

log = logging.getLogger(__name__)


_CACHE_OVERHEAD = 1.2  # keys, details and part-filled pages, over the embeddings themselves


@dataclass
class _Spent:
    """What embedding a source has taken so far."""

    started: float = 0.0
    read: int = 0
    rows: int = 0
    """The encoder's, for the pictures that were `read` and for their objects."""
    fresh: int = 0
    """Those of the `rows` that the cache lacked."""
    padding_seconds: float = 0.0
    size: int = 0


class Embedder:
    """Loads the encoder when it is first needed, and embeds sources with it.

    Args:
        name: The encoder that the user named, if any.
        image_size: The side of its input, if not its own.
        hardware: Where to compute.
        seed: Fixes what `sample` draws.
        namer: The model for names that the user named, if any.
    """

    def __init__(
        self,
        name: str | None,
        image_size: int | None,
        hardware: Hardware,
        seed: int,
        namer: str | None = None,
    ) -> None:
        self.name, self.image_size, self.hardware, self.seed = name, image_size, hardware, seed
        self.encoder: Encoder | None = None
        self._loaded: tuple[str, int | None] | None = None
        self.namer_name = namer
        self._namer: Encoder | None = None
        self._spent = _Spent()

    def takes_sound(self, wanted: EncoderSettings = None) -> bool:
        """Whether the encoder takes sound, and not pictures."""
        return self._name_for(wanted) == SOUND

    def encoder_for(self, wanted: EncoderSettings = None) -> Encoder:
        """The encoder that the user named, or else the wanted one, or else the default."""
        name, stored = self._name_for(wanted), wanted or {}
        # Only a folder can hold the same weights under a new name: refuse others before loading.
        if stored and not any(n[0] == "~" or Path(n).is_absolute() for n in (name, stored["name"])):
            require_same(stored, {"name": name}, "This run")
        asked, held = (name, self.image_size or stored.get("size")), self.encoder
        if held is None or asked not in (self._loaded, (held.name, held.size)):
            self.encoder = held = load_encoder(*asked)
            self._loaded = asked
        if stored:
            require_same(stored, held.settings, "This run")
        return held.to(self.hardware.network_device)

    def namer_for(self, wanted: EncoderSettings) -> Encoder:
        """The model that reads names and prompts. It may be the encoder itself."""
        stored = wanted or {}
        if self.namer_name == NO_NAMER:
            raise InputError("The model has names. Give --namer off to fit, and not afterwards.")
        name, size = canonical(self.namer_name or stored["name"]), stored.get("size")
        held = (e for e in (self.encoder, self._namer) if e and e.name == name)
        if (namer := next((e for e in held if size in (None, e.size)), None)) is None:
            self._namer = namer = load_encoder(name, size)
            precision = self.hardware.for_network(namer).precision
            where = self.hardware.network_device.type
            log.info("Names by %s on %s, precision %s.", name, where, precision)
        if "weights" in stored:
            require_same(stored, namer.settings, "This run")
        return namer.to(self.hardware.network_device)

    @contextmanager
    def sampled(self, source: Source) -> Iterator[Source]:
        """What `--sample` takes of `source`. The work on it gives an estimate for the whole."""
        total, count = len(source.items), source.options.sample
        if count is None or not total:
            yield source
            return
        source = source.take(sample_rows(source.items, count, self.seed))
        self._spent = spent = _Spent()
        yield replace(source, options=replace(source.options, sample=None))
        if spent.read:
            seconds = time.monotonic() - spent.started - spent.padding_seconds
            fresh = spent.read * spent.fresh / spent.rows
            _estimate(total, seconds / fresh if fresh else None, spent.size / spent.read)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Meanwhile each process does its own work, and shares no network's rows."""
        shared, before = self.hardware, self._spent
        self.hardware, self._spent = replace(shared, processes=1), _Spent()
        try:
            yield
        finally:
            self.hardware, self._spent, own = shared, before, self._spent
        for spent in from_each(own):
            before.rows, before.fresh = before.rows + spent.rows, before.fresh + spent.fresh
            before.size += spent.size
        before.padding_seconds += own.padding_seconds

    def embed(
        self,
        source: Source,
        wanted: EncoderSettings = None,
        search: Callable[[Encoder], Objects] | None = None,
    ) -> Objects:
        """A row for each item of `source`, on the device, in every process.

        Given a `search` of its files, the rows are those that it makes with the encoder.
        """
        if source.options.sample is not None and source.items:
            with self.sampled(source) as sample:
                return self.embed(sample, wanted)
        if source.embedded:
            embedded = self._from_embeddings(source, source.embedded, wanted)
        elif source.items:
            embedded = self._from_files(source, self.encoder_for(wanted), search)
        else:
            embedded = Objects(torch.empty(0), [], skipped=source.skipped)
        embedded = embedded.without_blanks()
        if noted := {item.id: item.note for item in embedded.items if item.note and not item.empty}:
            first = ": ".join(next(iter(noted.items())))
            log.info(
                "Read %d in %s despite a fault. The first is %s", len(noted), source.name, first
            )
        if embedded.skipped:
            first = ": ".join(embedded.skipped[0])
            if not embedded.items:
                raise InputError(f"Nothing in {source.name} can be read. The first is {first}")
            log.warning(
                "Skipped %d in %s. The first is %s", len(embedded.skipped), source.name, first
            )
        return embedded

    def embed_text(self, prompts: list[str], wanted: EncoderSettings = None) -> Objects:
        """A row for each prompt, which is also its id and its label."""
        encoder = self.encoder_for(wanted)
        items = [Item(prompt, label=prompt) for prompt in prompts]
        return Objects(
            encoder.embed_text(prompts).to(self.hardware.device), items, encoder.settings
        )

    def encode(
        self,
        items: list[Item],
        encoder: Encoder,
        options: SourceOptions,
        reader: PictureReader | SoundReader | None = None,
        doing: str = "Embedding",
        held: Held | None = None,
    ) -> Objects:
        """Put `items` through any network, by way of the cache and shared among the processes."""
        hardware, device = self.hardware.for_network(encoder), self.hardware.device
        if reader is None and encoder.size is None:
            reader = SoundReader(encoder.network.preprocess)
        reader = reader or PictureReader(encoder.size or 0)
        asked = options.batch_size
        batch_size = hardware.batch_size(encoder, asked)
        cache = Cache(encoder.settings | hardware.arithmetic(encoder, asked))

        placed = encoder.to(hardware.network_device)
        collector = Collector(partial(self.forward, placed), batch_size, cache)
        workers = options.workers or 0 if held else options.workers  # theirs would not be held
        share, hidden = -(-len(items) // hardware.processes), hardware.rank > 0 or None
        chunks = _loader(Chunks(items, reader, cache, encoder, held, share), hardware, workers)
        try:
            with tqdm(total=share, desc=doing, disable=hidden, leave=False) as progress:
                for chunk in chunks:
                    collector.add(chunk.to(device))
                    progress.update(len(chunk))
        except (KeyboardInterrupt, SystemExit):
            collector.save()
            raise
        collector.finish()
        none = torch.empty(0, encoder.dimension, dtype=encoder.dtype, device=device)
        tallies, rows = [collector.tally], collector.rows(none)
        if hardware.processes > 1:
            tallies, rows = gather(items, tallies[0], rows)
        if encoder is self.encoder:
            self._spent.rows += len(rows)
            self._spent.fresh += sum(tally.fresh for tally in tallies)
        self._spent.padding_seconds += tallies[0].padding_seconds
        self._spent.size += rows.nbytes
        return assemble(items, tallies, rows)

    def forward(self, encoder: Encoder, inputs: Tensor) -> Tensor:
        """One batch through a network that is on the device, at this run's precision."""
        return self.hardware.for_network(encoder).infer(encoder, inputs).to(encoder.dtype)

    def _name_for(self, wanted: EncoderSettings) -> str:
        return canonical(self.name or (wanted or {}).get("name") or DEFAULT)

    def _from_embeddings(self, source: Source, stored: Objects, wanted: EncoderSettings) -> Objects:
        settings, device = stored.encoder, self.hardware.device
        for other in (wanted, {"name": canonical(self.name)} if self.name else None):
            if other:
                settings = settings or other
                require_same(other, settings, source.name)
        log.info("Read %d embeddings from %s onto %s.", len(source.items), source.name, device)
        return replace(
            stored.to(device), items=source.items, encoder=settings, skipped=source.skipped
        )

    def _from_files(
        self, source: Source, encoder: Encoder, search: Callable[[Encoder], Objects] | None
    ) -> Objects:
        spent = self._spent
        spent.started = time.monotonic()  # now that the encoder has loaded
        spent.rows = spent.fresh = 0
        precision = self.hardware.for_network(encoder).precision
        where = f"{self.hardware.processes} × {self.hardware.network_device.type}"
        log.info("Encoder %s on %s, precision %s.", encoder.name, where, precision)
        embedded = search(encoder) if search else self.encode(source.items, encoder, source.options)
        spent.read = len({item.id for item in embedded.items} if search else embedded.items)
        cached = spent.rows - spent.fresh
        log.info("%s: %d embedded, %d from the cache.", source.name, spent.fresh, cached)
        return replace(
            embedded, encoder=encoder.settings, skipped=source.skipped + embedded.skipped
        )


def _loader(chunks: Chunks, hardware: Hardware, workers: int | None) -> DataLoader:
    """This process's share of the chunks. Shares may be unequal, and nothing is repeated."""
    share = range(hardware.rank % hardware.processes, len(chunks), hardware.processes)
    if workers is None:
        workers = hardware.workers(len(share), chunks.most_bytes)
    return DataLoader(
        chunks,
        batch_size=None,
        sampler=share,
        num_workers=workers,
        pin_memory=hardware.device.type == "cuda",
        generator=torch.Generator(),  # or it would draw from the caller's
    )


def _estimate(total: int, seconds_each: float | None, bytes_each: float) -> None:
    duration = "an unknown time (the sample was cached; try another --seed)"
    if seconds_each is not None:
        duration = f"about {timedelta(seconds=round(total * seconds_each))} (h:mm:ss)"
    disk = f"{total * bytes_each * _CACHE_OVERHEAD / 1e6:,.1f} MB"
    log.info("Estimate for all %s: %s to embed, and %s of disk.", f"{total:,}", duration, disk)
