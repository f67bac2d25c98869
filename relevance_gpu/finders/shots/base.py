"""What both kinds of shot offer, and the small pictures that they work on."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from relevance_gpu.encoders.base import Encoder

SIDE = 96
"""Of a sketch. The smallest thing that the usual view finds covers about 4 × 4 of its pixels."""

_DARK = 4  # grey levels that are added before the root, or black would be all noise


class Sketches(Encoder):
    """Gives each picture's own pixels, at a small size, so that the cache keeps them."""

    dtype = torch.uint8
    batch_sizes = (32, 32)

    def __init__(self, side: int) -> None:
        super().__init__("sketch-1", nn.Identity(), side)
        self.dimension = 3 * side**2

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.flatten(1)


def evened(pixels: np.ndarray) -> np.ndarray:
    """Square roots, in which a sensor's noise is about the same by day and by night."""
    return np.sqrt(pixels + np.float32(_DARK))


class Group(NamedTuple):
    """Places in a shot: a picture to search, and those that may then be followed from it."""

    key: int
    others: list[int]


class Move(NamedTuple):
    """Where one of a key frame's boxes is in another picture."""

    box: np.ndarray
    """In the pixels of a sketch."""
    alike: bool
    """Whether it holds the same pixels there, and so needs no embedding of its own."""


class Shot(Protocol):
    def groups(self, places: list[int]) -> list[Group]:
        """Part these pictures, which are in order, among key frames."""

    def repeats(self, key: int, other: int) -> bool:
        """Whether nothing at all has changed between two pictures."""

    def follow(self, key: int, other: int, boxes: np.ndarray) -> dict[int, Move] | None:
        """Those of the key's `boxes` [N, 4] that are in `other`; None if it must be searched."""


def cells(box: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of a sketch that a box touches: at least one of each."""
    left, top = np.floor(box[:2]).clip(0, SIDE - 1).astype(int)
    right, bottom = np.ceil(box[2:]).astype(int)
    return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))


def samples(sketch: np.ndarray, box: np.ndarray, count: int = 12) -> np.ndarray:
    """The pixels [count, count, 3] at an even grid of points in a box."""
    steps = (np.arange(count) + 0.5) / count
    x, y = ((box[i] + steps * (box[i + 2] - box[i])).clip(0, SIDE - 1).astype(int) for i in (0, 1))
    return sketch[y[:, None], x]


def unlikeness(first: np.ndarray, second: np.ndarray) -> float:
    """How far apart two sets of `samples` are, where unrelated ones are at about 1."""
    contrast = sum(abs(each - each.mean((0, 1))).mean() for each in (first, second)) / np.sqrt(2)
    return float(abs(first - second).mean() / (contrast + 1e-3))
