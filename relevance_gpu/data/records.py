"""What is known about each row of a source, before and after embedding."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from relevance_gpu.ops.files import looks_like_formula
from relevance_gpu.vocabulary.vocabulary import Vocabulary

Box = tuple[float, float, float, float]
EncoderSettings = dict[str, Any] | None
"""What rebuilds an encoder, as JSON; None where a source does not say which made it."""

_SPACE = re.compile(r"[^\S\x00-\x7f]")  # no-break, thin and wide spaces
_UNSEEN = re.compile(r"[\u00ad\u200b\u200e\u200f\u2060\ufeff]")  # soft hyphen, zero-width marks


@dataclass(frozen=True, slots=True)
class Item:
    """One thing to embed: an image, a video frame, a box or tile of either, or a sound."""

    id: str
    """Names the picture in the results. The tiles of one picture share it."""
    label: str | None = None
    split: str | None = None
    """`train` or `test`, where the source says."""
    path: str | None = None
    """The file, as an absolute path; None for embeddings made elsewhere."""
    seconds: float | None = None
    """Position in a video."""
    box: Box | None = None
    """Left, top, right and bottom, in pixels of the upright picture."""
    group: str | None = None
    """The camera, from `--group-by`, or where the source names it."""
    time: str | None = None
    """When it was taken, in ISO 8601."""
    latitude: float | None = None
    longitude: float | None = None
    sequence: str | None = None
    """The burst that it belongs to, where the source says."""
    note: str | None = None
    """What was odd about a file that was read all the same, or why it is not called empty."""
    content: str | None = None
    """A digest of the picture's file and its position in a video, once it has been read."""
    empty: bool = False
    """Whether no object was found in this picture. With a `note`, it may hold one all the same."""
    objectness: float | None = None
    """From 0 to 1: the odds that a finder's box is on a whole thing, over those of a sure box."""
    size: tuple[int, int] | None = field(default=None, compare=False)
    """The picture's width and height, once it has been read. No file of ours keeps it."""
    name: str | None = None
    """What it is, in a plain word or phrase, where the model has names."""
    name_confidence: float | None = None


@dataclass
class Listing:
    """A source's rows before embedding, and the files that are already known to be unusable."""

    items: list[Item] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """(id, reason) for each."""


@dataclass(frozen=True)
class Objects:
    """A table with a row for each object: a box in a picture, or a picture that is taken whole."""

    looks: Tensor
    """Each object's own embedding [N, D]."""
    items: list[Item]
    encoder: EncoderSettings = None
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """(id, reason) for each unreadable file."""
    setting: Tensor | None = None
    """The embedding [N, D] of each object's picture; None if no object was cut out of one."""
    meaning: Tensor | None = None
    """Each object's embedding [N, M] by the `vocabulary`'s encoder; zero for an empty picture."""
    vocabulary: Vocabulary | None = None

    @classmethod
    def unpacked(cls, embeddings: Tensor, views: int, items: list[Item], **rest: Any) -> Self:
        """The inverse of `embeddings` and `views`."""
        looks, setting = split_row(embeddings, views)[:2]
        return cls(looks, items, setting=setting, **rest)

    @property
    def embeddings(self) -> Tensor:
        """Each object's looks and then its setting, as a file of embeddings keeps them."""
        return self.looks if self.setting is None else torch.cat([self.looks, self.setting], 1)

    @property
    def rows(self) -> Tensor:
        """`embeddings` and then the meaning, as a detector and a run keep them."""
        parts = [part for part in (self.looks, self.setting, self.meaning) if part is not None]
        return torch.cat(parts, 1) if len(parts) > 1 else self.looks

    @property
    def views(self) -> int:
        """How many embeddings a row of `embeddings` holds."""
        return 1 if self.setting is None else 2

    def take(self, rows: list[int]) -> Self:
        """The given rows, in that order."""
        return replace(self._each(lambda part: part[rows]), items=[self.items[r] for r in rows])

    def to(self, device: torch.device) -> Self:
        return self._each(lambda part: part.to(device))

    def _each(self, change: Callable[[Tensor], Tensor]) -> Self:
        setting, meaning = (None if p is None else change(p) for p in (self.setting, self.meaning))
        return replace(self, looks=change(self.looks), setting=setting, meaning=meaning)

    def with_setting(self, wanted: bool) -> Self:
        """These objects with a setting or without. A whole picture is the setting of its tiles."""
        if not wanted or self.setting is not None:
            return self if wanted else replace(self, setting=None)
        whole = {item.id: row for row, item in enumerate(self.items) if item.box is None}
        rows = [whole.get(item.id, row) for row, item in enumerate(self.items)]
        return replace(self, setting=self.looks[rows])

    def without_blanks(self) -> Self:
        """Skip the rows of zeros, which programs write for a picture that they could not read."""
        filled = self.looks.any(-1).tolist() if self.items else []
        if all(filled):
            return self
        reason = "Its embedding is all zeros, which says nothing about it."
        blanks = [
            (item.id, reason) for item, full in zip(self.items, filled, strict=True) if not full
        ]
        kept = self.take([row for row, full in enumerate(filled) if full])
        return replace(kept, skipped=self.skipped + blanks)


def concatenated(parts: Sequence[Objects]) -> Objects:
    """The rows of several tables, which come from one encoder."""
    items = [item for part in parts for item in part.items]
    skipped = [pair for part in parts for pair in part.skipped]
    first = parts[0]
    width = 0 if first.meaning is None else first.meaning.shape[1]
    looks, setting, meaning = split_row(torch.cat([p.rows for p in parts]), first.views, width)
    return Objects(looks, items, first.encoder, skipped, setting, meaning, first.vocabulary)


def split_row(
    rows: Tensor, views: int, meaning: int = 0
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The looks, setting and meaning in `Objects.rows`, the last `meaning` wide. It copies none."""
    seen, meant = rows.tensor_split([rows.shape[1] - meaning], 1)
    looks, *setting = seen.tensor_split(views, 1)
    return looks, setting[0] if setting else None, meant if meaning else None


def path_id(relative: str) -> str:
    """A relative path as an id, with `./` in front if a spreadsheet would evaluate it."""
    return f"./{relative}" if looks_like_formula(relative) else relative


def as_label(text: str) -> str | None:
    """A name as a keyboard types it, so that names that look the same are one class.

    macOS stores "é" as two characters, and text copied from a page brings no-break spaces.
    """
    return unicodedata.normalize("NFC", _SPACE.sub(" ", _UNSEEN.sub("", text)).strip()) or None


def why(error: Exception) -> str:
    """Why a file was skipped, in one line and without its path."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split())
