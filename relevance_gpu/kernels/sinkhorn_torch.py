"""The Sinkhorn iteration in plain float64 PyTorch: the specification of the two fast kernels."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from relevance_gpu.kernels.clusters import Clusters, Indices, to_device
from relevance_gpu.kernels.problems import Problems

BATCH_ENTRIES = 2**21


def transport(clusters: Clusters, problems: Problems) -> Tensor:
    """Return T [P], the entropic transport cost of −x·y between each pair's shapes."""
    values = torch.empty_like(problems.start)
    for batch in like_sized_batches(clusters, problems.left, problems.right):
        values[to_device(batch, clusters.device)] = _solve(clusters, problems, batch)
    return values


def like_sized_batches(clusters: Clusters, left: Indices, right: Indices) -> Iterator[Indices]:
    """Split pairs into batches within the budget, where padding at most doubles a cluster."""
    n, m = clusters.sizes[left], clusters.sizes[right]
    octaves = 64 * np.frexp(n)[1] + np.frexp(m)[1]
    for octave in np.unique(octaves):
        pairs = np.flatnonzero(octaves == octave)
        longest = max(n[pairs].max(), m[pairs].max())
        size = max(1, BATCH_ENTRIES // (longest * (longest + clusters.shapes.shape[1])))
        yield from np.split(pairs, range(size, len(pairs), size))


def _solve(clusters: Clusters, problems: Problems, batch: Indices) -> Tensor:
    left, right = problems.left[batch], problems.right[batch]
    (x, a), (y, b) = clusters.padded(left), clusters.padded(right)  # [B, n, D], [B, n]
    start, final, ratio, passes = (
        column[to_device(batch, clusters.device), None]  # [B, 1]
        for column in (problems.start, problems.final, problems.ratio, problems.passes)
    )
    gram = x @ y.mT  # [B, n, m]
    f, g = torch.zeros_like(a), torch.zeros_like(b)
    if problems.uncentred:
        f, g = _uncentred(clusters, x, left, right), _uncentred(clusters, y, right, left)

    for t in range(int(passes.max())):
        epsilon = torch.where(t < passes - 2, start * ratio ** max(t - problems.hold, 0), final)
        weight = torch.full_like(start, problems.relaxation if t else 1.0)
        weight = weight.where(t != passes - 1, 1).where(t < passes, 0)
        f, g = (
            f.lerp(_softmin(gram, g, b, epsilon), weight),
            g.lerp(_softmin(gram.mT, f, a, epsilon), weight),
        )
    return (a * f).sum(1) + (b * g).sum(1)


def _softmin(gram: Tensor, g: Tensor, b: Tensor, epsilon: Tensor) -> Tensor:
    """Return −ε ln Σⱼ bⱼ exp((gⱼ + xᵢ·yⱼ) / ε), [B, n]."""
    exponents = (gram + g[:, None]) / epsilon[:, None] + b.log()[:, None]
    return -epsilon * exponents.logsumexp(2)


def _uncentred(clusters: Clusters, x: Tensor, own: Indices, other: Indices) -> Tensor:
    """Return −½‖x̃‖² − x̃·(μ − ν) in the pair's units, [B, n]."""
    i, j = to_device(own, clusters.device), to_device(other, clusters.device)
    gap = (clusters.centres[i] - clusters.centres[j])[:, None]  # [B, 1, D]
    terms = x * (clusters.scales[i, None, None] * x / 2 + gap)
    return -terms.sum(2) / clusters.scales[j, None]
