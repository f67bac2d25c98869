"""Reading known data and candidates as one classifier's inputs."""

import logging
import random
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from relevance_gpu.api.pipeline import RelevancePipeline
from relevance_gpu.data.embeddings import holds_embeddings
from relevance_gpu.data.records import Item, Listing, as_label
from relevance_gpu.data.sources import locate
from relevance_gpu.encoders import SOUND
from relevance_gpu.errors import InputError, require_among
from relevance_gpu.ops.tensors import as_points
from relevance_gpu.pipeline.sources import Source, open_source
from relevance_gpu.studies.protect.inputs import Examples, InputFormat, decode
from relevance_gpu.studies.protect.noise import NOISES, write_noise

log = logging.getLogger(__name__)

DEFAULT_SIDE = 32


class _OtherMedium(InputError):
    """Sound where pictures are wanted, or the reverse."""


class Sources:
    """Reads every source of a run in one format. Noise is written under `scratch`."""

    def __init__(self, pipeline: RelevancePipeline, form: InputFormat, scratch: Path) -> None:
        self.pipeline, self.form, self.scratch = pipeline, form, scratch
        self._opened: dict[tuple[str, bool], Source] = {}

    @classmethod
    def suiting(
        cls, pipeline: RelevancePipeline, known: str, scratch: Path
    ) -> tuple[Self, Listing]:
        """A reader for a new classifier of `known`, and that source's listing.

        It reads embeddings if there is an encoder or a file of them, else pictures or sound.
        """
        form = InputFormat("pixels", pipeline.settings.image_size or DEFAULT_SIDE)
        if pipeline.settings.encoder or holds_embeddings(locate(known)):
            form = InputFormat("embeddings")
        sources = cls(pipeline, form, scratch)
        try:
            return sources, sources.listing(known, labelled=True)
        except _OtherMedium:
            sources.form = InputFormat("sound")
            return sources, sources.listing(known, labelled=True)

    @classmethod
    def taking(cls, pipeline: RelevancePipeline, form: InputFormat, scratch: Path) -> Self:
        """A reader of the inputs that a saved classifier takes."""
        encoder, side = pipeline.settings.encoder, pipeline.settings.image_size
        if form.medium != "embeddings" and (encoder or side not in (None, form.size)):
            raise InputError(
                f"The classifier takes {form}. Leave out --encoder and --model.image_size."
            )
        return cls(pipeline, form, scratch)

    def listing(self, source: str, labelled: bool = False) -> Listing:
        """What `source` holds. No picture or sound is decoded yet."""
        form = self.form
        if holds_embeddings(locate(source)):
            if form.medium != "embeddings":
                raise InputError(f"{source} holds embeddings, but the classifier takes {form}.")
            return self._open(source, labelled)
        if form.medium == "embeddings" and self._encoder_name() is None:
            raise InputError(
                f"{source} has to be embedded like the known data, whose file does not say how. "
                "Add --encoder."
            )
        sound = self._is_sound()
        try:
            return self._open(source, labelled)
        except InputError:
            if form.medium != "embeddings" and _holds(self.pipeline, source, not sound):
                other = "pictures" if sound else "sound"
                raise _OtherMedium(
                    f"{source} holds {other}, but the classifier takes {form}."
                ) from None
            raise

    def read(self, source: str, listing: Listing, labelled: bool = False) -> Examples:
        """The inputs of the listed items. Those that cannot be read are reported and left out."""
        if self.form.medium == "embeddings":
            return self._embed(source, listing.items, labelled)
        examples = decode(listing.items, self.form, source)
        if skipped := listing.skipped + examples.skipped:
            first = ": ".join(skipped[0])
            if not examples.items:
                raise InputError(f"Nothing in {source} can be read. The first is {first}")
            log.info("Skipped %d in %s. The first is %s", len(skipped), source, first)
        return replace(examples, skipped=skipped)

    def sample(self, source: str, listing: Listing, limit: int | None) -> Examples:
        """The inputs of at most `limit` of the listed items, drawn at random."""
        items = listing.items
        if limit is not None and limit < len(items):
            rows = random.Random(self.pipeline.seed).sample(range(len(items)), limit)
            items = [items[row] for row in sorted(rows)]
        return self.read(source, Listing(items, listing.skipped))

    def noise(self, name: str, count: int) -> Examples:
        """`count` inputs of a built-in noise, at the size that the network or encoder takes."""
        folder, encoder = self.scratch / name, self.form.encoder
        side = self.form.size if encoder is None else encoder.get("size") or DEFAULT_SIDE
        write_noise(name, folder, count, None if self._is_sound() else side, self.pipeline.seed)
        return self.read(str(folder), self.listing(str(folder)))

    def predictions(self, source: str, items: list[Item]) -> np.ndarray | None:
        """The `predictions` array's rows for these items, if the source is an .npz that has one."""
        if source in NOISES or (path := locate(source)).suffix.lower() != ".npz" or path.is_dir():
            return None
        with np.load(path, allow_pickle=False) as arrays:
            values = arrays.get("predictions")
        if values is None:
            return None
        everything = self.listing(source).items
        if values.shape[:1] != (len(everything),):
            raise InputError(f"'predictions' in {source} needs a row for each embedding.")
        rows = {item: row for row, item in enumerate(everything)}
        return values[[rows[item] for item in items]]

    def candidates(self, sources: list[str], exclude: list[str]) -> dict[str, Listing | None]:
        """Each source's items, less the excluded classes. Built-in noise has no listing."""
        listings = {s: None if s in NOISES else self.listing(s) for s in sources}
        if None in listings.values() and self.form.medium == "embeddings" and not self.form.encoder:
            raise InputError(
                "Noise has to be embedded like the known data, whose file does not say how. "
                "Make that file with `relevance-gpu embed`, or leave the noise out."
            )
        excluded = {str(as_label(name)) for name in exclude}
        present = {i.label for found in listings.values() if found for i in found.items if i.label}
        require_among(sorted(excluded), present, "class in --exclude:")
        for source, listing in listings.items():
            if listing is not None and excluded:
                listing.items = [item for item in listing.items if item.label not in excluded]
                if not listing.items:
                    raise InputError(f"--exclude leaves nothing of {source}.")
        return listings

    def _open(self, source: str, labelled: bool) -> Listing:
        if (source, labelled) not in self._opened:
            options, sound = self.pipeline.options, self._is_sound()
            opened = open_source(source, options, labelled=labelled, sound=sound)
            self._opened[source, labelled] = opened
        return Listing(self._opened[source, labelled].items, self._opened[source, labelled].skipped)

    def _embed(self, source: str, items: list[Item], labelled: bool) -> Examples:
        chosen, form = self._opened[source, labelled].where(set(items).__contains__), self.form
        embedded = self.pipeline.embedder.embed(chosen, form.encoder)
        inputs = as_points(embedded.embeddings, source, form.size or None).cpu()
        if not form.size:  # the known data, read first, fixes the format
            self.form = InputFormat("embeddings", inputs.shape[1], embedded.encoder)
        return Examples(inputs, embedded.items, embedded.skipped)

    def _encoder_name(self) -> str | None:
        return self.form.encoder["name"] if self.form.encoder else self.pipeline.settings.encoder

    def _is_sound(self) -> bool:
        return self.form.medium == "sound" or self._encoder_name() == SOUND


def _holds(pipeline: RelevancePipeline, source: str, sound: bool) -> bool:
    try:
        open_source(source, pipeline.options, sound=sound)
    except InputError:
        return False
    return True


def short_names(sources: list[str]) -> list[str]:
    """The last part of each path, or the paths as typed if those would be mistaken."""
    stems = [Path(s).stem if Path(s).is_file() else Path(s).name for s in sources]
    clear = len(set(stems) - {"", "train", "test"}) == len(sources)
    return stems if clear else sources
