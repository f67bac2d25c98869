"""What a model knows beside its embeddings: how they were made, and where some came from."""

import zlib
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, Self

from torch import Tensor

from relevance_gpu.data.records import Box, EncoderSettings, Item


@dataclass(frozen=True)
class Example:
    """A known picture that the model carries, so that a page can show why it flagged a thing."""

    row: int
    """Its place among the detector's known rows."""
    src: str | None
    """Its thumbnail, as a `data:` URL."""
    id: str
    path: str | None = None
    seconds: float | None = None
    box: Box | None = None
    key: int | None = None
    """For a corrected example, the `key_of` its embedding. It stops counting once it is undone."""
    content: str | None = None

    @cached_property
    def short_path(self) -> str | None:
        """The end of its path, from the source's own folder down. A model stores no more."""
        if self.path is None:
            return None
        path, id_ = PurePath(self.path), PurePath(_short(self.id))
        return PurePath(*path.parts[path.is_absolute() :][-len(id_.parts) - 1 :]).as_posix()

    @cached_property
    def place(self) -> Path | None:
        """The folder that `short_path` starts in, for as long as the whole path is known."""
        if self.path is None or not (short := self.short_path) or not Path(self.path).is_absolute():
            return None
        return Path(self.path).parents[short.count("/")]

    @cached_property
    def stored(self) -> dict[str, Any]:
        """Its fields as a model file holds them."""
        return asdict(replace(self, id=_short(self.id), path=self.short_path))

    @property
    def item(self) -> Item:
        """The picture and box that it was cut from."""
        return Item(
            self.id, path=self.path, seconds=self.seconds, box=self.box, content=self.content
        )


@dataclass(frozen=True)
class DrawnBox:
    """A box that a person drew round something that the finder missed."""

    id: str
    content: str | None
    origin: list[int]
    """As in `detector.origins`."""


@dataclass
class ModelInfo:
    encoder: EncoderSettings = None
    objects: str = "off"
    """The `--objects` that it was fitted with."""
    examples: list[Example] = field(default_factory=list)
    drawn: list[DrawnBox] = field(default_factory=list)
    earlier_fits: list[str] = field(default_factory=list)
    """The fingerprints of the models whose answers it took over. Their runs open with it."""

    def to_json(self, known: Tensor, replaced: Tensor, answered: Tensor) -> dict[str, Any]:
        """A model is passed on, so it holds no absolute path and nothing that was undone.

        `replaced` are the examples that an undo would bring back, and `answered` are origins.
        """
        earlier = {None, *map(key_of, replaced)}
        examples = [
            dict(each.stored)
            for each in self.examples
            if each.row < len(known)
            and (each.key in earlier or each.key == key_of(known[each.row]))
        ]
        drawn = [replace(box, id=_short(box.id)) for box in self.drawn_among(answered)]
        return asdict(replace(self, examples=[], drawn=drawn)) | {"examples": examples}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        examples = [
            Example(**each | {"box": each.get("box") and tuple(each["box"])})
            for each in stored.get("examples") or []
        ]
        drawn = [DrawnBox(**each) for each in stored.get("drawn", [])]
        way, earlier = stored.get("objects", "off"), stored.get("earlier_fits", [])
        return cls(stored.get("encoder"), way, examples, drawn, earlier)

    def drawn_among(self, answered: Tensor) -> list[DrawnBox]:
        """The drawn boxes that are still among the origins `answered`."""
        told = set(map(tuple, answered.tolist())) if self.drawn else set()
        return [box for box in self.drawn if tuple(box.origin) in told]

    def examples_among(self, known: Tensor) -> dict[int, Example]:
        """By row, the examples that still hold. Undoing a class or a correction takes some away."""
        return {
            each.row: each
            for each in self.examples
            if each.row < len(known) and (each.key is None or each.key == key_of(known[each.row]))
        }


def _short(id_: str) -> str:
    """An id, or the folder and name of one that is an absolute path."""
    path = PurePath(id_)
    return PurePath(*path.parts[1:][-2:]).as_posix() if path.is_absolute() else id_


def key_of(embedding: Tensor) -> int:
    return zlib.crc32(embedding.cpu().numpy().tobytes())
