"""Ground and oblique views: an object is what the detector has a word for, or takes for one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relevance_gpu.finders.base import Finder, Found, Frames
from relevance_gpu.finders.boxes import as_boxes, distinct, share_a_thing, wholes
from relevance_gpu.finders.candidates import Candidates, Detectors
from relevance_gpu.finders.networks import owl
from relevance_gpu.finders.overhead import Overhead

SURE = 0.2
"""The chance from which the detector has recognised a thing, and so understands the view."""

_NAMED, _MOST_NAMED, _SAME_THING = 0.1, 12, 0.5
_WORDLESS, _MOST_WORDLESS = 0.045, 2  # the chance of being an object, for a thing that no word fits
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
                found[row] = Found(f"searched by {owl.REPOSITORY}", as_boxes(things_among(each)))
        return [found[row] for row in range(len(seen))]


def understood(seen: Candidates) -> bool:
    sides = (seen.shares[:, 2:] - seen.shares[:, :2]).amax(1)
    return bool(((seen.named >= SURE) & (sides >= _NEAR)).any())


def likely(boxes: Tensor, chances: Tensor, least: float = _NAMED) -> Tensor:
    """The boxes that reach a chance of `least`, best first: one for each thing, and no parts."""
    rows = (chances >= least).nonzero()[:, 0]
    rows = rows[distinct(boxes[rows], chances[rows], _SAME_THING)]
    return boxes[rows[wholes(boxes[rows], chances[rows])]][:_MOST_NAMED]


def things_among(seen: Candidates) -> Tensor:
    """The boxes of the things that have a word, and then of a few that have none."""
    named = likely(seen.boxes, seen.named)
    wordless = likely(
        seen.boxes, seen.anything * ~share_a_thing(seen.boxes, named).any(1), _WORDLESS
    )
    return torch.cat([named, wordless[:_MOST_WORDLESS]])
