"""Ground and oblique views: an object is what the detector has a word for, or takes for one."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from relevance_gpu.finders.base import Finder, Found, Frames
from relevance_gpu.finders.boxes import share_a_thing, wholes
from relevance_gpu.finders.candidates import Candidates, Detectors
from relevance_gpu.finders.networks import owl
from relevance_gpu.finders.overhead import Overhead
from relevance_gpu.ops.overlaps import distinct

SURE = 0.2
"""The chance from which the detector has recognised a thing, and so understands the view."""

_NAMED, _MOST_NAMED, _SAME_THING = 0.1, 12, 0.5
_WORDLESS, _MOST_WORDLESS = 0.045, 2  # the chance of being an object, for a thing that no word fits
_CLEAR = 0.4  # the chance from which no box is doubted
# Cameras print a logo along the top or bottom, which the detector seldom knows for one.
_BANNER, _IN_BANNER = 0.1, 0.3  # its share of the height, and the chance that a box in it needs
_NEAR = 1 / 16  # of the picture's side; if nothing recognised is as large, the view is from afar


@dataclass(frozen=True)
class OpenVocabulary(Finder):
    """Pictures in which the detector recognises nothing near are searched as `Overhead` ones."""

    detectors: Detectors

    def find(self, frames: Frames) -> list[Found]:
        seen = self.detectors.candidates(frames, frames.items)
        afar = {row: each for row, each in enumerate(seen) if not (each and understood(each))}
        above = frames.only([frames.items[row] for row in afar])
        found = dict(
            zip(afar, Overhead(self.detectors).among(above, [*afar.values()]), strict=True)
        )
        for row, each in enumerate(seen):
            if each and row not in afar:
                found[row] = things_among(each)
        return [found[row] for row in range(len(seen))]


def understood(seen: Candidates) -> bool:
    return bool(((seen.named >= SURE) & (seen.sides >= _NEAR) & ~is_stamp(seen)).any())


def is_stamp(seen: Candidates) -> Tensor:
    """Whether each box is too faint to be believed in the camera's banner."""
    in_banner = (seen.shares[:, 3] < _BANNER) | (seen.shares[:, 1] > 1 - _BANNER)
    return in_banner & (seen.named < _IN_BANNER)


def likeliest(boxes: Tensor, chances: Tensor, least: float = _NAMED) -> Tensor:
    """The rows that reach a chance of `least`, best first: one for each thing, and no parts."""
    rows = (chances >= least).nonzero()[:, 0]
    rows = rows[distinct(boxes[rows], chances[rows], _SAME_THING)]
    return rows[wholes(boxes[rows], chances[rows])][:_MOST_NAMED]


def likely(boxes: Tensor, chances: Tensor, least: float = _NAMED) -> Tensor:
    return boxes[likeliest(boxes, chances, least)]


def things_among(seen: Candidates) -> Found:
    """The things that have a word, and then a few that have none."""
    seen = seen[~is_stamp(seen)]
    named = likeliest(seen.boxes, seen.named)
    apart = seen.anything * ~share_a_thing(seen.boxes, seen.boxes[named]).any(1)
    wordless = likeliest(seen.boxes, apart, _WORDLESS)[:_MOST_WORDLESS]
    chances = torch.cat([seen.named[named], seen.anything[wordless] * SURE / _WORDLESS])
    boxes = seen.boxes[torch.cat([named, wordless])]
    return Found.ranked(f"searched by {owl.REPOSITORY}", boxes, chances.log(), math.log(_CLEAR))
