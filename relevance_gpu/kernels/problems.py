"""The problems that a Sinkhorn kernel solves, and their annealing schedules.

Write the points of two clusters as x = μ + x̃ and y = ν + ỹ, about their centres. The cost
½‖x − y‖² is −x̃·ỹ plus terms in x alone and in y alone, which the potentials absorb. So

    2 S(a, b) = ‖μ − ν‖² + 2 T(a, b) − T(a, a) − T(b, b),

exactly, where T is the entropic transport cost of −x̃·ỹ. The kernels compute T on the clusters'
shapes, that is, in units of the product of the two scales.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from relevance_gpu.kernels.clusters import Clusters, Indices, to_device

# In a pair's own units. Past these, float32 sees a hard maximum or a plain mean anyway.
EPSILON_RANGE = (1e-20, 1e20)


@dataclass(frozen=True)
class Problems:
    """Pairs of clusters, each with its own schedule.

    Pass t of `passes` runs at ε = start · ratio^max(t − hold, 0), and the last two at `final`.
    The first and last passes replace the potentials; the others move them by `relaxation`.
    """

    left: Indices  # [P]
    right: Indices  # [P]
    start: Tensor  # [P] float64
    final: Tensor  # [P] float64
    ratio: Tensor  # [P] float64
    passes: Tensor  # [P] int64
    hold: int
    relaxation: float
    uncentred: bool  # start from what zero potentials are to the cost ½‖x − y‖², as GeomLoss does


def geomloss_schedule(
    clusters: Clusters, left: Indices, right: Indices, blur: float, scaling: float, diameter: float
) -> Problems:
    """GeomLoss's iteration, pass for pass."""
    rungs = len(np.arange(2 * math.log(diameter), 2 * math.log(blur), 2 * math.log(scaling)))
    unit = pair_products(clusters.scales, left, right)
    return Problems(
        left,
        right,
        start=(diameter**2 / unit).clamp(*EPSILON_RANGE),
        final=(blur**2 / unit).clamp(*EPSILON_RANGE),
        ratio=torch.full_like(unit, scaling**2),
        passes=torch.full_like(unit, rungs + 4, dtype=torch.int64),
        hold=2,
        relaxation=0.5,
        uncentred=True,
    )


def short_schedule(
    clusters: Clusters, left: Indices, right: Indices, blur: float, scaling: float
) -> Problems:
    """A schedule that depends on the pair alone."""
    radii = clusters.mean(clusters.shapes.square().sum(1, keepdim=True))[:, 0].double().sqrt()
    final = (blur**2 / pair_products(clusters.scales, left, right)).clamp(*EPSILON_RANGE)
    start = pair_products(radii, left, right).maximum(final)
    rungs = ((final / start).log() / (2 * math.log(scaling))).ceil()
    return Problems(
        left,
        right,
        start=start,
        final=final,
        ratio=torch.full_like(final, scaling**2),
        passes=rungs.long() + 3,
        hold=1,
        relaxation=0.5,
        uncentred=False,
    )


def pair_products(values: Tensor, left: Indices, right: Indices) -> Tensor:
    """Return values[left] · values[right]."""
    return values[to_device(left, values.device)] * values[to_device(right, values.device)]
