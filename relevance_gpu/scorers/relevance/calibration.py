"""Turning scores of any scale into relevance, so that the default threshold suits every scorer."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from relevance_gpu.ops.tensors import sample
from relevance_gpu.scorers.knowledge import Knowledge, Scores
from relevance_gpu.scorers.settings import Settings

ENOUGH = 20
"""From this many rows of background and negatives, the batch has no say in the bar."""
_MOST = 1024  # of those rows, which bounds the cost
_SHARE = 0.3  # of the way from the usual to the relevant examples, where kin begin
_SPREADS = 2.0  # by how much a score must stand out from chance
_SLOPE = 3.4  # gives the usual a relevance of 0.05
_DISMISSED = 0.49  # the most relevance of a recognised member of an irrelevant class


@dataclass(frozen=True)
class Calibration:
    """Relevance is ½ at the score `bar`, and the `usual` score lies below that."""

    usual: Tensor
    bar: Tensor

    @classmethod
    def of(cls, relevant: Tensor, usual: Tensor, highest: Tensor | None = None) -> Self:
        """From the scores of held-out `relevant` examples, and of what is `usual`.

        The spread of the usual is measured below its median, where no relevant thing widens it.
        It raises the bar to the score `highest` at most.
        """
        middle = usual.median()
        chance = middle + _SPREADS * (middle - usual.quantile(0.25))
        kin = middle.lerp(relevant.mean(), _SHARE)
        bar = kin.maximum(chance if highest is None else chance.minimum(highest))
        return cls(middle, bar.maximum(middle + 1e-6 * middle.abs() + 1e-30))

    def __call__(self, scores: Tensor) -> Tensor:
        """Log-odds. They grow slowly far from the bar, so that rounding ties no scores."""
        return _SLOPE * ((scores - self.bar) / (self.bar - self.usual)).clamp(-1e9, 1e9).asinh()


def stored_usual(knowledge: Knowledge, seed: int) -> Tensor:
    """A sample of the background and the negatives."""
    return sample(torch.cat([knowledge.background, knowledge.negatives]), _MOST, seed)


def reconciled(scores: Scores, knowledge: Knowledge, settings: Settings) -> Scores:
    """`scores` in which relevance and recognition agree, so that the buckets mean what they say.

    A recognised member of an irrelevant class stays under ½. Only `contrast` recognises a class:
    the other novelties pass much that is like none, so there relevance must agree or a row is new.
    """
    relevance, unknown = scores.relevance, scores.unknown
    matters = knowledge.relevant[scores.nearest_class]
    if settings.novelty != "contrast":
        unknown = unknown | (matters & (relevance < 0.5))
    relevance = torch.where(unknown | matters, relevance, relevance.clamp_max(_DISMISSED))
    return replace(scores, relevance=relevance, unknown=unknown)
