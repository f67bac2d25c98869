"""What a model knows beside its embeddings: how they were made, and where some came from."""

import zlib
from dataclasses import asdict, dataclass, field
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

    @property
    def item(self) -> Item:
        """The picture and box that it was cut from."""
        return Item(self.id, path=self.path, seconds=self.seconds, box=self.box)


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

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        examples = [
            Example(**each | {"box": each.get("box") and tuple(each["box"])})
            for each in stored.get("examples") or []
        ]
        drawn = [DrawnBox(**each) for each in stored.get("drawn", [])]
        return cls(stored.get("encoder"), stored.get("objects", "off"), examples, drawn)

    def examples_among(self, known: Tensor) -> dict[int, Example]:
        """By row, the examples that still hold. Undoing a class or a correction takes some away."""
        return {
            each.row: each
            for each in self.examples
            if each.row < len(known) and each.key in (None, key_of(known[each.row]))
        }


def key_of(embedding: Tensor) -> int:
    return zlib.crc32(embedding.cpu().numpy().tobytes())
