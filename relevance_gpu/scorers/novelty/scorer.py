"""The interface of a novelty scorer, and its threshold."""

import math
from abc import ABC, abstractmethod
from typing import Self

import torch
from scipy.special import stdtrit
from torch import Tensor

from relevance_gpu.ops.tensors import place_in_group

_FOLDS = 5
_TILE_ROWS = 16_384


class Scorer(ABC):
    """`fit` on known points, then call on others for their novelty [N]."""

    def fit(self, points: Tensor, labels: Tensor) -> Self:
        classes, labels = labels.unique(return_inverse=True)
        self._fit(points, labels, len(classes))
        return self

    def __call__(self, points: Tensor) -> Tensor:
        return torch.cat([self._score(tile).float() for tile in points.split(_TILE_ROWS)])

    @abstractmethod
    def _fit(self, points: Tensor, labels: Tensor, classes: int) -> None: ...

    @abstractmethod
    def _score(self, points: Tensor) -> Tensor: ...


def detect(
    kind: type[Scorer], known: Tensor, labels: Tensor, batch: Tensor, keep: float, seed: int
) -> tuple[Tensor, Tensor]:
    """The batch's novelty, and where it exceeds that of a share `keep` of held-out known points."""
    novelty = kind().fit(known, labels)(batch)
    return novelty, novelty > keep_threshold(held_out_scores(kind, known, labels, seed), keep)


def held_out_scores(kind: type[Scorer], points: Tensor, labels: Tensor, seed: int) -> Tensor:
    """Novelty of known points under scorers that were fitted without them, in five folds.

    A class's only point cannot be held out. If no point can be, these are the fitted scores.
    """
    folds = place_in_group(labels, seed) % _FOLDS
    folds = folds.masked_fill(labels.bincount()[labels] == 1, -1)
    scores = [
        kind().fit(points[folds != fold], labels[folds != fold])(points[folds == fold])
        for fold in folds[folds >= 0].unique()
    ]
    return torch.cat(scores) if scores else kind().fit(points, labels)(points)


def keep_threshold(held_out: Tensor, keep: float) -> Tensor:
    """The novelty that a share `keep` of new known images stays within.

    It is the ⌈(n + 1)·keep⌉-th smallest held-out score. With too few scores for that rank, it is
    Student's prediction bound.
    """
    n = len(held_out)
    rank = math.ceil((n + 1) * keep)
    if rank <= n or n == 1:
        return held_out.sort().values[min(rank, n) - 1]
    return torch.maximum(held_out.max(), prediction_bounds(held_out, keep)[0])


def prediction_bounds(held_out: Tensor, *shares: float) -> list[Tensor]:
    """What each share of new scores stays within, if they are normal like two or more others."""
    n, (deviation, mean) = len(held_out), torch.std_mean(held_out)
    margins = stdtrit(n - 1, shares) * math.sqrt(1 + 1 / n)
    return [mean.add(deviation, alpha=margin) for margin in margins.tolist()]
