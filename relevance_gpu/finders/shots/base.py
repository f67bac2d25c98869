"""What all kinds of shot offer, and the small pictures that they work on."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from relevance_gpu.encoders.base import Encoder

SIDE = 96
"""Of a sketch. The smallest thing that the usual view finds covers about 4 × 4 of its pixels."""

_DARK = 4  # grey levels that are added before the root, or black would be all noise
_POINTS = 12  # on each side of a box, at which it is compared
_SMALLEST = 6  # a smaller thing is looked for together with what is round it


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


class Match(NamedTuple):
    """Where a box's pixels fit best in another picture."""

    step: np.ndarray
    """Across and down."""
    apart: np.ndarray
    """How far each of the box's points is from its own there."""
    unlikeness: float
    """About 1 for unrelated pixels, whatever their contrast."""


def cells(box: np.ndarray, margin: int = 0) -> tuple[slice, slice]:
    """The rows and columns of a sketch that a box touches: at least one of each."""
    left, top = np.floor(box[:2] - margin).clip(0, SIDE - 1).astype(int)
    right, bottom = np.ceil(box[2:] + margin).astype(int)
    return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))


def sought(before: np.ndarray, box: np.ndarray, after: np.ndarray, reach: int) -> Match:
    """Try a box of one `evened` sketch at every step up to `reach` in another."""
    grid, steps = (np.arange(_POINTS) + 0.5) / _POINTS, np.arange(-reach, reach + 1)[:, None]
    middle, sides = (box[:2] + box[2:]) / 2, np.maximum(box[2:] - box[:2], _SMALLEST)
    x, y = (middle[:, None] + sides[:, None] * (grid - 0.5)).clip(0, SIDE - 1).astype(int)
    wanted = before[y[:, None], x]
    tried = after[(y + steps).clip(0, SIDE - 1)][:, :, (x + steps).clip(0, SIDE - 1)]
    costs = abs(tried - wanted[:, None]).reshape(*tried.shape[:3], -1).sum(3).sum(1)
    costs += 1e-3 * (abs(steps) + abs(steps.T))  # where all fit alike, it has stayed
    down, across = np.unravel_index(costs.argmin(), costs.shape)
    apart = abs(wanted - (found := tried[down, :, across]))
    contrast = sum(abs(each - each.mean((0, 1))).mean() for each in (wanted, found)) / np.sqrt(2)
    return Match(np.array([across, down]) - reach, apart.max(2), apart.mean() / (contrast + 1e-3))
