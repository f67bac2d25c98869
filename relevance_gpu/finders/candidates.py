"""All that the detector sees in a picture, before a finder chooses among it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from relevance_gpu.data.geometry import clipped
from relevance_gpu.data.records import Item
from relevance_gpu.finders import words
from relevance_gpu.finders.base import Frames, on_host
from relevance_gpu.finders.networks import owl, salience
from relevance_gpu.ops.overlaps import areas

_COARSE = 480  # pixels
_LEAST_SIDE = 2  # pixels
_FRAME = 0.7  # only a visitor fills more of a picture; any other such box is round the view itself
_STAMPED = 0.1  # the chance from which a box is on a stamp, unless a thing's word fits it better


@dataclass(frozen=True)
class Candidates:
    """Boxes in one window of a picture. Every score is a chance, from 0 to 1."""

    boxes: Tensor  # [N, 4], in the picture's pixels
    shares: Tensor  # [N, 4], as shares of the window's sides
    visitor: Tensor
    named: Tensor
    """That it is a visitor, or any other thing that has a word."""
    anything: Tensor

    @property
    def sides(self) -> Tensor:
        """Each box's longer side, as a share of the window's."""
        return (self.shares[:, 2:] - self.shares[:, :2]).amax(1)

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(*(part[rows] for part in vars(self).values()))


class Detectors:
    """Runs the networks that search a single picture. Each is loaded when it is first needed."""

    def candidates(
        self, frames: Frames, windows: list[Item], coarse: bool = False
    ) -> list[Candidates | None]:
        """For each window, all but what is ignored or stamped on. None if it cannot be read.

        A `coarse` search takes a third of the time, and misses small things.
        """
        rows = frames.run(self._coarse if coarse else self._words, windows) if windows else []
        return [
            None if row is None else self._read(row, window, frames)
            for row, window in zip(on_host(rows), windows, strict=True)
        ]

    def glances(self, frames: Frames, windows: list[Item]) -> list[salience.Glance | None]:
        rows = frames.run(self._salience, windows) if windows else []
        return [None if row is None else salience.Glance.of(row) for row in on_host(rows)]

    def _read(self, row: Tensor, window: Item, frames: Frames) -> Candidates:
        shares, odds = self._words.split(row)
        visitor, other, anything, stamp = odds.sigmoid()
        other, anything = (chance * (areas(shares) < _FRAME) for chance in (other, anything))
        corners = torch.tensor(clipped(window.box, frames.size(window))).view(2, 2)
        boxes = (shares * (corners[1] - corners[0]).repeat(2) + corners[0].repeat(2)).round()
        found = Candidates(boxes, shares, visitor, visitor.maximum(other), anything)
        sound = (boxes[:, 2:] - boxes[:, :2]).amin(1) >= _LEAST_SIDE
        stamped = stamp > found.named.clamp_min(_STAMPED)
        return found[sound & ~stamped & ~frames.zone(window).hides(boxes)]

    @cached_property
    def _words(self) -> owl.WordBoxes:
        return owl.WordBoxes([words.VISITORS, words.OTHER_THINGS, words.ANYTHING, words.STAMPS])

    @cached_property
    def _coarse(self) -> owl.WordBoxes:
        return self._words.at(_COARSE)

    @cached_property
    def _salience(self) -> salience.Salience:
        return salience.Salience()
