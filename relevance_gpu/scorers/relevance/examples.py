"""A bounded sample of the known images, laid out so that scoring needs no search through it."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from relevance_gpu.ops.tensors import group_means, place_in_group, unit
from relevance_gpu.scorers.relevance import tuned

# These sizes bound the cost.
_IMAGES = 4096
_PER_CLASS = (16, 256)
_HELD_OUT = 512
_FAMILIES = 32
_HALVINGS, _ROUNDS, _SMALLEST_KIND = 2, 3, 8


@dataclass(frozen=True)
class Examples:
    """The classes take turns, so the first rows of any part are spread over its classes."""

    rows: Tensor  # [E], places among the known rows
    points: Tensor  # [E, views, D], of length 1; the images of one-image classes come last
    kinds: Tensor  # [E]; a class that mixes unlike things is several kinds
    owners: Tensor  # the class of each kind
    held_out: int
    """How many of the first rows can be held out from their class, and are."""
    relevant: Tensor  # rows of `points`
    irrelevant: Tensor
    weights: Tensor  # for each of `relevant`, 1 / the size of its class
    families: int
    """How many of the first `relevant` rows start a family."""
    means: Tensor  # [relevant classes, views, D]
    errors: Tensor  # [relevant classes, views], the expected squared error of `means`
    irrelevant_means: Tensor

    @classmethod
    def of(cls, known: Tensor, labels: Tensor, matters: Tensor, views: int, seed: int) -> Self:
        """`matters` [C] says which of the classes that `labels` number are relevant."""
        limit = min(max(_IMAGES // max(len(matters), 1), _PER_CLASS[0]), _PER_CLASS[1])
        turns, sizes = place_in_group(labels, seed), labels.bincount(minlength=len(matters))
        order = (turns + limit * (sizes[labels] == 1)).argsort(stable=True)
        rows, sizes = order[turns[order] < limit], sizes.clamp_max(limit)
        points, labels = unit(known[rows].unflatten(1, (views, -1))), labels[rows]
        means = group_means(points.flatten(1), labels, len(matters)).unflatten(1, (views, -1))
        errors = (1 - means.square().sum(2)) / (sizes - 1).clamp_min(1)[:, None]
        relevant = matters[labels].nonzero()[:, 0]
        relevant = relevant[turns[rows][relevant].argsort(stable=True)]
        kinds, owners = _kinds(points[:, 0], labels, len(matters))
        return cls(
            rows=rows,
            points=points,
            kinds=kinds,
            owners=owners,
            held_out=min(int((sizes[labels] > 1).sum()), _HELD_OUT),
            relevant=relevant,
            irrelevant=(~matters[labels]).nonzero()[:, 0],
            weights=1 / sizes[labels[relevant]].to(torch.float32),
            families=min(max(_FAMILIES, int(matters.sum())), len(relevant)),
            means=means[matters],
            errors=errors[matters],
            irrelevant_means=means[~matters],
        )


def _kinds(points: Tensor, labels: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Halve each class along its widest direction, for as long as that makes it much tighter."""
    for _ in range(_HALVINGS):
        rest = points - group_means(points, labels, count)[labels]
        side = rest[:, :1].sign()
        for _ in range(_ROUNDS):
            axes = group_means(rest * side, labels, count)
            side = (rest * axes[labels]).sum(1, keepdim=True)
        halves = 2 * labels + (side[:, 0] > 0)
        within = rest - group_means(rest, halves, 2 * count)[halves]
        squares = torch.stack([within, rest], 1).square().sum(2)
        after, before = group_means(squares, labels, count).unbind(1)
        sizes = halves.new_zeros(2 * count).index_add_(0, halves, torch.ones_like(halves))
        split = (after < tuned.MIXED * before) & (sizes.view(-1, 2).amin(1) >= _SMALLEST_KIND)
        labels, count = torch.where(split[labels], halves, 2 * labels), 2 * count
    present, kinds = labels.unique(return_inverse=True)
    return kinds, present >> _HALVINGS
