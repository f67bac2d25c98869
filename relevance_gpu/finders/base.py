"""What every finder is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from relevance_gpu.data.geometry import Size
from relevance_gpu.data.records import Box, Item
from relevance_gpu.encoders import Encoder
from relevance_gpu.errors import InputError
from relevance_gpu.finders.boxes import as_boxes, crowded_out
from relevance_gpu.finders.zones import Zone

T = TypeVar("T")
R = TypeVar("R")

_DOUBT, _LEAST = 2, 0.01  # a box half as strong as a sure one has a quarter of its odds


class Origin(NamedTuple):
    """A followed object as it was in its key frame."""

    box: Box
    alike: bool
    """Whether its pixels are still the same, so that the key frame's embedding serves."""


@dataclass(frozen=True)
class Found:
    """The objects in one picture."""

    how: str
    """How the picture was searched. It follows "12 pictures" in the log."""
    boxes: Sequence[Box] | None = None
    """Strongest first. With None the picture is its own one object, and with none it is empty."""
    labels: Sequence[str | None] | None = None
    """A class for each box, if the picture's own does not hold."""
    objectness: Sequence[float] | None = None
    """For each box, as in `Item`. Left out: every box is sure."""
    unsure: bool = False
    """Whether a picture with no boxes may hold something all the same."""
    tiles: bool = False
    """Whether the boxes are plain windows, which are scored beside the whole picture."""
    fine: bool = False
    """Whether the search can find things that are too small to be followed."""
    key: Item | None = None
    """The picture that was searched in this one's place, if it was followed from another."""
    origins: Mapping[Box, Origin] = field(default_factory=dict)

    @classmethod
    def ranked(cls, how: str, boxes: Tensor, strengths: Tensor, sure: float) -> Self:
        """From `strengths` in logarithms. The strongest box is sure, and so is any at `sure`."""
        doubt = (strengths.max().clamp_max(sure) - strengths).clamp_min(0)
        doubt = doubt * (1 + crowded_out(boxes, strengths))
        objectness = (-_DOUBT * doubt).exp().clamp_min(_LEAST).tolist()
        return cls(how, as_boxes(boxes), objectness=[round(each, 4) for each in objectness])

    def only(self, rows: list[int]) -> Self:
        """Some of the boxes."""

        def some(values: Sequence[T] | None) -> list[T] | None:
            return None if values is None else [values[row] for row in rows]

        boxes, labels, objectness = some(self.boxes), some(self.labels), some(self.objectness)
        return replace(self, boxes=boxes, labels=labels, objectness=objectness)


class Frames(ABC):
    """Some pictures, in the order that they were taken: a batch's files, or one live frame."""

    items: list[Item]
    followed: Mapping[str, Item | None]
    """By id, those that will likely not be searched, each with any key frame that it repeats."""

    @abstractmethod
    def only(self, items: list[Item]) -> Self:
        """Some of these pictures."""

    @abstractmethod
    def following(self, followed: Mapping[str, Item | None]) -> Self:
        """These pictures, of which those are `followed`."""

    def size(self, item: Item) -> Size:
        """A picture's width and height, upright."""
        assert item.size is not None
        return item.size

    def is_video(self, item: Item) -> bool:
        """Whether a picture is a frame of a video or a stream, and not a still."""
        return item.seconds is not None

    @abstractmethod
    def image(self, item: Item) -> Image.Image:
        """A picture's pixels, upright and in RGB."""

    @abstractmethod
    def zone(self, item: Item) -> Zone:
        """The part of a picture that the user has said to ignore."""

    @abstractmethod
    def run(self, network: Encoder, windows: list[Item] | None = None) -> list[Tensor | None]:
        """A network's row for each picture, or for each window; None where one cannot be read."""

    def shared(self, work: Callable[[Sequence[T]], list[R]], things: Sequence[T]) -> list[R]:
        """`work(things)`, of which each DDP process does a part. It may not call `run`."""
        return work(things)


class Finder(Protocol):
    def warm_up(self, frames: Frames) -> None:
        """See the pictures before any is searched. A stream, which has no future, skips this."""
        return

    def find(self, frames: Frames) -> list[Found]:
        """The objects in each of `frames.items`."""


class NoFinderError(InputError):
    """A finder's weights are not on this machine, and cannot be downloaded."""

    @classmethod
    def of(cls, repository: str, error: Exception) -> Self:
        cause = str(error).split(". ")[0].splitlines()[0].rstrip(".")
        return cls(
            f"Cannot load {repository}, which finds the objects: {cause}.\n"
            "Download it once with a network, or use --objects off."
        )


def shared_out(frames: Frames, finders: Sequence[Finder]) -> list[Found]:
    """Search each picture with the finder in its place. Each gets its pictures in one call."""
    found: dict[int, Found] = {}
    for finder in {id(each): each for each in finders}.values():
        rows = [row for row, each in enumerate(finders) if each is finder]
        some = frames.only([frames.items[row] for row in rows])
        found |= zip(rows, finder.find(some), strict=True)
    return [found[row] for row in range(len(finders))]


def on_host(rows: Sequence[Tensor | None]) -> list[Tensor | None]:
    """What `Frames.run` gave, after one wait for the device and not one for each row."""
    read = [row for row in rows if row is not None]
    copies = iter(torch.stack(read).cpu() if read else ())
    return [None if row is None else next(copies) for row in rows]


def spread(things: Sequence[T], count: int) -> list[T]:
    """At most `count` of `things`, evenly spaced."""
    rows = np.linspace(0, len(things) - 1, min(count, len(things))).round()
    return [things[int(row)] for row in rows]
