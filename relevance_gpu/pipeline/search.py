"""More like this: the objects of stored runs that are most like an object, a picture or words."""

import heapq
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from relevance_gpu.data.records import EncoderSettings, Item
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.history import fingerprint
from relevance_gpu.encoders import require_same
from relevance_gpu.errors import InputError
from relevance_gpu.ops.tensors import full_precision
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.finding import Finding, objects_of
from relevance_gpu.pipeline.hardware import Hardware, device_for
from relevance_gpu.pipeline.options import SourceOptions
from relevance_gpu.pipeline.sources import open_source
from relevance_gpu.store.index import Index
from relevance_gpu.store.runs import Given, Runs, owners, picture_keys

MAX_TOP = 100_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hit:
    """An object that a search found."""

    run: int
    """Index into `Search.folders`."""
    row: int
    """Its row in that stored run."""
    object: int
    """Its number within its picture, as in objects.csv."""
    similarity: float
    """The cosine between its embedding and the query's."""
    item: Item


class Search:
    """Searches the runs that `triage` or `watch` wrote. Hits come best first. Not thread-safe.

    Args:
        folders: Runs, or folders of runs. They must come from one encoder.
        embedder: Embeds a query. Left out: the runs' encoder, which is loaded when first needed.
        copies: Whether a picture that is in several runs is found in each, and not just the first.
    """

    def __init__(
        self, folders: Given, embedder: Embedder | None = None, copies: bool = False
    ) -> None:
        self.folders, self._copies = Runs.of(folders).folders, copies
        self._embedder = embedder or Embedder(None, None, Hardware.of(device_for(None), None), 0)
        self._adopt([Index(folder) for folder in self.folders])

    def __len__(self) -> int:
        return sum(int(listed.sum()) for listed in self._listed)

    def item(self, run: int, row: int) -> Item:
        """The picture and box of a hit."""
        return self._index_with(run, row).run.item(row)

    def event(self, run: int, row: int) -> int:
        """The number of a hit's event within its run."""
        return int(self._index_with(run, row).run.event[row])

    def embedding(self, run: int, row: int) -> np.ndarray:
        """A stored object's own embedding [D]."""
        return self._index_with(run, row).embeddings(np.array([row]))[0]

    def like_row(self, row: int, top: int = 100, run: int = 0) -> list[Hit]:
        """The objects most like a stored one, which is itself left out."""
        _require_top(top)
        self._refresh()
        hits = self._most_similar(self.embedding(run, row), top + 1)
        return [hit for hit in hits if (hit.run, hit.row) != (run, row)][:top]

    @full_precision
    def like_words(self, text: str, top: int = 100) -> list[Hit]:
        """The objects that `text` describes best. It needs an encoder that reads text."""
        _require_top(top)
        if not text.strip():
            raise InputError("The prompt is empty. Describe what to find, such as 'a lynx'.")
        self._refresh()
        namers = [index.run.namer for index in self._indexes]
        if namers[0] and all(namer and _same(namers[0], namer) for namer in namers):
            query = self._embedder.namer_for(namers[0]).embed_text([text])[0].cpu().numpy()
            return self._most_similar(query, top, Index.most_meant)
        embedded = self._embedder.embed_text([text], self._wanted())
        return self.like(embedded.embeddings[0].cpu().numpy(), top)

    def like_picture(self, picture: str | os.PathLike, top: int = 100) -> list[Hit]:
        """The objects most like the thing in an image file."""
        _require_top(top)
        return self.like(self.embed_picture(picture)[0], top)

    def like(self, embedding: np.ndarray, top: int = 100) -> list[Hit]:
        """The objects most like an embedding [D] from the runs' encoder."""
        _require_top(top)
        self._refresh()
        if embedding.shape != (dimension := self._indexes[0].dimension,):
            raise InputError(
                f"The query has dimension {embedding.shape[-1]}, but {self.folders[0]} has "
                f"{dimension}. Name the encoder that made the run with --encoder."
            )
        return self._most_similar(embedding, top)

    @full_precision
    def embed_picture(self, picture: str | os.PathLike) -> tuple[np.ndarray, Item]:
        """The embedding of the thing in an image file, and the box that was taken for it."""
        if not (path := Path(picture).expanduser()).is_file():
            raise InputError(f"There is no file {picture}. Give --like one image.")
        self._refresh()
        wanted = self._wanted()
        source = open_source([path], SourceOptions(), sound=self._embedder.takes_sound(wanted))
        if len(source.items) > 1:
            raise InputError(f"{picture} holds {len(source.items)} pictures. Give --like one.")
        # Runs of objects hold crops, so the subject is cut out as it is from an example.
        way = "auto" if any(index.run.views > 1 for index in self._indexes) else "off"
        found = objects_of(self._embedder, source, wanted, Finding(way, examples=True))
        return found.looks[0].cpu().numpy(), found.items[0]

    def _most_similar(
        self, query: np.ndarray, top: int, rank: Callable[..., Any] = Index.most_similar
    ) -> list[Hit]:
        found = (
            (-similarity, run, row)
            for run, index in enumerate(self._indexes)
            for row, similarity in zip(*rank(index, query, top), strict=True)
            if self._listed[run][row]
        )
        hits = []
        for negated, run, row in heapq.nsmallest(top, found):
            stored = self._indexes[run].run
            number = int(stored.number_in_picture[row])
            hits.append(Hit(run, int(row), number, -float(negated), stored.item(row)))
        return hits

    def _index_with(self, run: int, row: int) -> Index:
        if not (0 <= run < len(self._indexes) and 0 <= row < len(self._indexes[run].run.rows)):
            raise InputError(f"There is no row {row} in run {run}.")
        return self._indexes[run]

    def _refresh(self) -> None:
        """Follow a run that has grown, or has been made again."""
        if not all(index.current for index in self._indexes):
            self._adopt([old if old.current else Index(old.folder) for old in self._indexes])

    def _adopt(self, indexes: list[Index]) -> None:
        """Search these from now on, unless their embeddings cannot be compared."""
        encoders = [_encoder_of(index) for index in indexes]
        first = next((n for n, encoder in enumerate(encoders) if encoder), 0)
        for index, encoder in zip(indexes, encoders, strict=True):
            both = f"{indexes[first].folder} and {index.folder}"
            if encoder and not _same(encoders[first], encoder):
                names = " and ".join(map(_described, (encoders[first], encoder)))
                raise InputError(
                    f"{both} come from different encoders: {names}. Search them one at a time."
                )
            if index.dimension != indexes[first].dimension:
                raise InputError(
                    f"{both} come from different encoders, of {indexes[first].dimension} and "
                    f"{index.dimension} dimensions. Search them one at a time."
                )
            if not encoder and len(indexes) > 1:
                log.warning("%s names no encoder. It is taken to be the others'.", index.folder)
        self._indexes, self._encoder = indexes, encoders[first]
        self._listed = [np.ones(len(index.run.rows), bool) for index in indexes]
        if len(indexes) > 1 and not self._copies:
            found = owners([picture_keys(index.run, index.embeddings) for index in indexes])
            self._listed = [(found[n] == n)[index.run.picture] for n, index in enumerate(indexes)]

    def _wanted(self) -> EncoderSettings:
        if not (self._encoder or self._embedder.name):
            raise InputError(
                f"{self.folders[0]} does not name its encoder, and no model of it that does was "
                "found. Name the encoder with --encoder."
            )
        return self._encoder


def _require_top(top: int) -> None:
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"--top is {top}. Give 1 to {MAX_TOP:,}.")


def _encoder_of(index: Index) -> EncoderSettings:
    """A run of format 1 leaves this to its model, which may since have been fitted again."""
    if index.run.encoder:
        return index.run.encoder
    for path in index.run.model_paths:
        try:
            detector = RelevanceDetector.load(index.folder / path)
        except InputError:
            continue
        if fingerprint(detector) == index.run.fingerprint:
            return detector.info.encoder
    return None


def _same(one: Any, other: Any) -> bool:
    try:
        require_same(one, other, "")
    except InputError:
        return False
    return True


def _described(encoder: Any) -> str:
    details = [f"{key} {encoder[key]}" for key in ("size", "weights") if encoder.get(key)]
    return f"{encoder['name']} ({', '.join(details)})" if details else encoder["name"]
