"""Clusters laid out for the CPU kernel, and the products of their points.

Wide points may be rounded to 16-bit integers, each on its own scale, which halves the work. The
products of those are exact, so the kernel solves the rounded clusters as well as it would the real
ones. Rounding moves a point by about √D / 100,000 of its distance from the centre.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from relevance_gpu.ops.kernels.clusters import Clusters, Indices
from relevance_gpu.ops.kernels.simd import (
    LANES,
    Floats,
    aligned,
    entry,
    inner,
    lane_sum,
    load,
    multiply_add,
    multiply_pair_panels,
    multiply_panels,
    splat,
    store,
)

Doubles = NDArray[np.float64]

WIDE = range(128, 2049, 16)
"""The dimensions that are rounded. Below, products are cheap, and above, the error would show."""
_LENGTH = 2**15 - 2  # of every rounded point, so that no product can overflow


class Panels(NamedTuple):
    """LANES points to a panel, padded with zeros."""

    points: Floats  # [P, D, LANES], or [P, D / 2, LANES] with two integers in each
    steps: Floats  # [P · LANES], what each point's integer 1 stands for; empty if not rounded
    first: Indices  # [C], each cluster's first panel
    sizes: Indices  # [C]
    centres: Doubles  # [C, D]
    scales: Doubles  # [C]

    @classmethod
    def of(cls, clusters: Clusters, may_round: bool) -> Self:
        counts, depth = -(-clusters.sizes // LANES), clusters.shapes.shape[1]
        total, rounded = int(counts.sum()), may_round and depth in WIDE
        panels = cls(
            aligned(total, depth // 2 if rounded else depth, LANES),
            np.zeros(total * LANES * rounded, np.float32),
            counts.cumsum() - counts,
            clusters.sizes,
            clusters.centres.numpy(),
            clusters.scales.numpy(),
        )
        _fill(clusters.shapes.numpy(), clusters.offsets.numpy(), panels)
        return panels


@entry
def _fill(shapes: Floats, offsets: Indices, panels: Panels) -> None:
    """Transpose packed shapes [T, D] into the panels, bit for bit or rounded."""
    words, exact = panels.points.view(np.int32), shapes.view(np.int32)
    whole = np.empty(2 * words.shape[1], np.int16)
    for cluster, size in enumerate(panels.sizes):
        words[panels.first[cluster] + (size - 1) // LANES] = 0
        for i in range(size):
            row, panel = offsets[cluster] + i, panels.first[cluster] + i // LANES
            point = exact[row]
            if len(panels.steps):
                panels.steps[panel * LANES + i % LANES] = _round(shapes[row], whole)
                point = whole.view(np.int32)
            for k in range(len(point)):
                words[panel, k, i % LANES] = point[k]


@inner
def _round(point: Floats, whole: NDArray[np.int16]) -> float:
    """Round `point` into `whole`, and return the step that keeps its length."""
    squares = splat(0.0)
    for k in range(0, len(point), LANES):
        squares = multiply_add(load(point, k), load(point, k), squares)
    length = math.sqrt(lane_sum(squares))
    rate, total = np.float32(_LENGTH / max(length, 1e-15)), 0  # a shorter one's square underflows
    for k in range(len(point)):
        whole[k] = np.int32(np.rint(point[k] * rate))
        total += whole[k] * whole[k]
    return length / math.sqrt(max(total, 1))


@inner
def multiply(
    points: Floats, steps: Floats, x: int, y: int, out: Floats, at: int, stride: int
) -> None:
    """Write the products of the points of panels x and y to out[at + row · stride + column]."""
    if not len(steps):
        multiply_panels(points, x, y, out, at, stride)
        return
    multiply_pair_panels(points, x, y, out, at, stride)
    for i in range(LANES):
        both = load(steps, y * LANES) * splat(steps[x * LANES + i])
        store(out, at + i * stride, load(out, at + i * stride) * both)
