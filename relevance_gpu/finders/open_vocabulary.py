"""Ground and oblique views: an object is what the detector has a word for, or what stands out."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relevance_gpu.finders.base import Finder, Found, Frames
from relevance_gpu.finders.boxes import as_boxes, distinct, share_a_thing, wholes
from relevance_gpu.finders.candidates import Candidates, Detectors
from relevance_gpu.finders.networks import owl
from relevance_gpu.finders.networks.salience import Glance
from relevance_gpu.finders.overhead import Overhead, standing_out

SURE = 0.2
"""The chance from which the detector has recognised a thing, and so understands the view."""

_NAMED, _MOST_NAMED, _SAME_THING = 0.1, 12, 0.5
_WORDLESS, _MOST_WORDLESS = -2.0, 2  # the strength that a thing needs if no word fits it
_NEAR = 1 / 16  # of the picture's side; if nothing recognised is as large, the view is from afar


@dataclass(frozen=True)
class OpenVocabulary(Finder):
    """Pictures in which the detector recognises nothing near are searched as `Overhead` ones."""

    detectors: Detectors

    def find(self, frames: Frames) -> list[Found]:
        seen = self.detectors.candidates(frames, frames.items)
        near = [each is not None and understood(each) for each in seen]
        ground, above = (
            [item for item, is_near in zip(frames.items, near, strict=True) if is_near == wanted]
            for wanted in (True, False)
        )
        glances = iter(self.detectors.glances(frames, ground))
        afar = [each for each, is_near in zip(seen, near, strict=True) if not is_near]
        from_above = iter(Overhead(self.detectors).among(frames.only(above), afar))
        how = f"searched by {owl.REPOSITORY}"
        return [
            Found(how, as_boxes(_things(each, next(glances))))
            if each and is_near
            else next(from_above)
            for each, is_near in zip(seen, near, strict=True)
        ]


def understood(seen: Candidates) -> bool:
    sides = (seen.shares[:, 2:] - seen.shares[:, :2]).amax(1)
    return bool(((seen.named >= SURE) & (sides >= _NEAR)).any())


def likely(boxes: Tensor, chances: Tensor, least: float = _NAMED) -> Tensor:
    """The boxes that reach a chance of `least`, best first: one for each thing, and no parts."""
    rows = (chances >= least).nonzero()[:, 0]
    rows = rows[distinct(boxes[rows], chances[rows], _SAME_THING)]
    return boxes[rows[wholes(boxes[rows], chances[rows])]][:_MOST_NAMED]


def _things(seen: Candidates, glance: Glance | None) -> Tensor:
    named = likely(seen.boxes, seen.named)
    if glance is None:
        return named
    boxes, strengths = standing_out(seen, glance)
    apart = ~share_a_thing(boxes, named).any(1)
    return torch.cat([named, boxes[apart & (strengths >= _WORDLESS)][:_MOST_WORDLESS]])
