"""One pass of Sinkhorn's iteration on a CPU.

A pass makes one sweep over the pair's Gram matrix G and takes one exponential an entry,
exp((fᵢ + gⱼ + Gᵢⱼ) / ε). Its row sums update f and its column sums update g. No maximum is
subtracted, since the potentials themselves keep the entries near the plan's. The few rows and
columns whose sums leave float32's range are done again, from their own maximum.

Most passes need no exponentials at all. The table of them, the *plan*, is kept. While ε stays as it
is, a move of the potentials only multiplies its rows and columns. When ε falls to a quarter, as it
does under GeomLoss's default scaling, each entry is then squared twice. The thread must flush
denormals to zero, since most entries soon underflow.
"""

from typing import Any, NamedTuple

import numpy as np

from relevance_gpu.ops.kernels.panels_numba import multiply
from relevance_gpu.ops.kernels.simd import (
    EXP2_MAX,
    EXP2_MIN,
    LANES,
    Floats,
    exp2,
    inner,
    lane_max,
    lane_sum,
    load,
    maximum,
    multiply_add,
    pasted,
    splat,
    store,
)

# A sum in this range owes nothing to the clamping in `exp2`.
SMALLEST_SUM, _LARGEST_SUM = 2.0 ** (EXP2_MIN + 35), 2.0 ** (EXP2_MAX - 1)
# The potential of a padding lane: its exponentials vanish.
ABSENT = -3e38
AFRESH, RESCALED, RAISED = range(3)
"""The ways to come by a pass's plan."""


class Side(NamedTuple):
    """One cluster of a pair. Its soft minimum is anchor − ε ln(sum / the other side's size)."""

    first: int
    size: int
    potential: Floats
    anchor: Floats
    sum: Floats
    planned: Floats  # the potential that the plan was made from
    factor: Floats  # what its move since then multiplies the plan by


class Gram(NamedTuple):
    """The Gram matrix, read in strips of LANES rows: stored whole, or made again at each read."""

    points: Floats
    steps: Floats
    entries: Floats
    stride: int
    stored: bool


@inner
def multiply_strip(gram: Gram, x: Side, y: Side, row: int) -> int:
    """Compute the strip that starts at `row`, and return its place in `gram.entries`."""
    at, panel = row * gram.stride * gram.stored, x.first + row // LANES
    for j in range(0, y.size, LANES):
        other = y.first + j // LANES
        multiply(gram.points, gram.steps, panel, other, gram.entries, at + j, gram.stride)
    return at


@inner
def factors(side: Side, rate: np.float32) -> tuple[float, float]:
    """Fill `side.factor`. Return the furthest move, in powers of 2, and the factors' sum."""
    furthest = total = splat(0.0)
    for i in range(0, side.size, LANES):
        move = (load(side.potential, i) - load(side.planned, i)) * splat(rate)
        store(side.factor, i, exp2(move))
        furthest = maximum(furthest, maximum(move, splat(0.0) - move))
        total = total + load(side.factor, i)
    return lane_max(furthest), lane_sum(total)


@pasted
def sweep(
    gram: Gram,
    plan: Floats,
    x: Side,
    y: Side,
    rate: np.float32,
    way: int,
    keep: bool,
    smallest: float,
) -> bool:
    """Sum 2^(rate · (fᵢ + gⱼ + Gᵢⱼ)) along rows and columns. Return whether none overflowed."""
    stride, sound = gram.stride, True
    for side in (x, y):
        for i in range(0, side.size, LANES):
            if way != RESCALED:
                store(side.planned, i, load(side.potential, i))
            store(side.anchor, i, load(side.planned, i))
            store(side.sum, i, splat(0.0))
    for row in range(0, x.size, LANES):
        at = row * stride if gram.stored else multiply_strip(gram, x, y, row)
        rows = min(LANES, x.size - row)
        for i in range(0, rows, 4):
            if way == RAISED:
                _raise_four_rows(plan, stride, x, row + i, y)
            elif way == RESCALED:
                _rescale_four_rows(plan, stride, x, row + i, y)
            elif keep:  # two calls, so that neither loop tests it
                _sweep_four_rows(gram, at + i * stride, plan, True, x, row + i, y, rate)
            else:
                _sweep_four_rows(gram, at + i * stride, plan, False, x, row + i, y, rate)
        for i in range(rows):
            if not smallest < x.sum[row + i] < _LARGEST_SUM:
                sound &= x.sum[row + i] < _LARGEST_SUM
                exact = _exact_row(gram.entries, at + i * stride, y, rate)
                x.anchor[row + i], x.sum[row + i] = exact
    return sound


@inner
def _sweep_four_rows(
    gram: Gram, at: int, plan: Floats, keep: bool, x: Side, i: int, y: Side, rate: np.float32
) -> None:
    """Take the exponentials. Four independent rows hide their latency."""
    entries, stride, f, rates = gram.entries, gram.stride, x.potential, splat(rate)
    f0, f1 = splat(f[i]) * rates, splat(f[i + 1]) * rates
    f2, f3 = splat(f[i + 2]) * rates, splat(f[i + 3]) * rates
    sum0 = sum1 = sum2 = sum3 = splat(0.0)
    for j in range(0, y.size, LANES):
        g = load(y.potential, j)
        plan0 = exp2(multiply_add(load(entries, at + j) + g, rates, f0))
        plan1 = exp2(multiply_add(load(entries, at + j + stride) + g, rates, f1))
        plan2 = exp2(multiply_add(load(entries, at + j + 2 * stride) + g, rates, f2))
        plan3 = exp2(multiply_add(load(entries, at + j + 3 * stride) + g, rates, f3))
        if keep:
            _store_four(plan, at + j, stride, plan0, plan1, plan2, plan3)
        sum0, sum1, sum2, sum3 = sum0 + plan0, sum1 + plan1, sum2 + plan2, sum3 + plan3
        store(y.sum, j, load(y.sum, j) + ((plan0 + plan1) + (plan2 + plan3)))
    _add_up_four(x.sum, i, sum0, sum1, sum2, sum3)


@inner
def _raise_four_rows(plan: Floats, stride: int, x: Side, i: int, y: Side) -> None:
    """Multiply by the factors, and take the fourth power."""
    a0, a1, a2, a3 = _splat_four(x.factor, i)
    sum0 = sum1 = sum2 = sum3 = splat(0.0)
    for j in range(0, y.size, LANES):
        at, b = i * stride + j, load(y.factor, j)
        plan0 = _fourth(load(plan, at) * (a0 * b))
        plan1 = _fourth(load(plan, at + stride) * (a1 * b))
        plan2 = _fourth(load(plan, at + 2 * stride) * (a2 * b))
        plan3 = _fourth(load(plan, at + 3 * stride) * (a3 * b))
        _store_four(plan, at, stride, plan0, plan1, plan2, plan3)
        sum0, sum1, sum2, sum3 = sum0 + plan0, sum1 + plan1, sum2 + plan2, sum3 + plan3
        store(y.sum, j, load(y.sum, j) + ((plan0 + plan1) + (plan2 + plan3)))
    _add_up_four(x.sum, i, sum0, sum1, sum2, sum3)


@inner
def _rescale_four_rows(plan: Floats, stride: int, x: Side, i: int, y: Side) -> None:
    """Sum with the other side's factors. A side's own are left out, as its anchor is the plan's."""
    a0, a1, a2, a3 = _splat_four(x.factor, i)
    sum0 = sum1 = sum2 = sum3 = splat(0.0)
    for j in range(0, y.size, LANES):
        at, b = i * stride + j, load(y.factor, j)
        plan0, plan1 = load(plan, at), load(plan, at + stride)
        plan2, plan3 = load(plan, at + 2 * stride), load(plan, at + 3 * stride)
        sum0, sum1 = multiply_add(plan0, b, sum0), multiply_add(plan1, b, sum1)
        sum2, sum3 = multiply_add(plan2, b, sum2), multiply_add(plan3, b, sum3)
        column = multiply_add(plan1, a1, multiply_add(plan0, a0, load(y.sum, j)))
        store(y.sum, j, multiply_add(plan3, a3, multiply_add(plan2, a2, column)))
    _add_up_four(x.sum, i, sum0, sum1, sum2, sum3)


@inner
def _fourth(vector: Any) -> Any:
    return (vector * vector) * (vector * vector)


@inner
def _splat_four(values: Floats, i: int) -> tuple[Any, Any, Any, Any]:
    return splat(values[i]), splat(values[i + 1]), splat(values[i + 2]), splat(values[i + 3])


@inner
def _store_four(table: Floats, at: int, stride: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(table, at, a)
    store(table, at + stride, b)
    store(table, at + 2 * stride, c)
    store(table, at + 3 * stride, d)


@inner
def _add_up_four(sums: Floats, i: int, a: Any, b: Any, c: Any, d: Any) -> None:
    sums[i], sums[i + 1] = lane_sum(a), lane_sum(b)
    sums[i + 2], sums[i + 3] = lane_sum(c), lane_sum(d)


@inner
def _exact_row(entries: Floats, at: int, y: Side, rate: np.float32) -> tuple[float, float]:
    """Return the anchor and sum of one row, measured from its maximum."""
    tops, total = splat(ABSENT), splat(0.0)
    for j in range(0, y.size, LANES):
        tops = maximum(tops, load(entries, at + j) + load(y.potential, j))
    top = lane_max(tops)
    for j in range(0, y.size, LANES):
        below = load(entries, at + j) + load(y.potential, j) - splat(top)
        total = total + exp2(below * splat(rate))
    return -top, lane_sum(total)


@inner
def repair_columns(gram: Gram, x: Side, y: Side, rate: np.float32, smallest: float) -> None:
    """Sum again, from a running maximum, each panel of columns in which a sum is out of range."""
    entries, rates = gram.entries, splat(rate)
    for j in range(0, y.size, LANES):
        sound = True
        for column in range(j, min(j + LANES, y.size)):
            sound &= smallest < y.sum[column] < _LARGEST_SUM
        if sound:
            continue
        top, total = splat(ABSENT), splat(0.0)
        for row in range(0, x.size, LANES):
            at, rows = row * gram.stride * gram.stored + j, min(LANES, x.size - row)
            if not gram.stored:
                left, right = x.first + row // LANES, y.first + j // LANES
                multiply(gram.points, gram.steps, left, right, entries, at, gram.stride)
            previous = top
            for i in range(rows):
                top = maximum(
                    top, load(entries, at + i * gram.stride) + splat(x.potential[row + i])
                )
            total = total * exp2((previous - top) * rates)
            for i in range(rows):
                below = load(entries, at + i * gram.stride) + splat(x.potential[row + i]) - top
                total = total + exp2(below * rates)
        store(y.anchor, j, splat(0.0) - top)
        store(y.sum, j, total)
