"""One thread's share of the CPU kernel: whole Sinkhorn iterations, pair after pair.

Everything is in the units of the clusters' shapes, and exponentials are in base 2.
"""

import math

import numpy as np
from numpy.typing import NDArray

from relevance_gpu.ops.kernels.annealing import EPSILON_RANGE, MIN_RUNGS, WEAK_COUPLING
from relevance_gpu.ops.kernels.clusters import Indices
from relevance_gpu.ops.kernels.panels_numba import Doubles, Panels
from relevance_gpu.ops.kernels.simd import (
    EXP2_MIN,
    LANES,
    Floats,
    entry,
    inner,
    lane_max,
    lane_sum,
    load,
    log2,
    maximum,
    multiply_add,
    pasted,
    splat,
    store,
)
from relevance_gpu.ops.kernels.sweep_numba import (
    ABSENT,
    AFRESH,
    RAISED,
    RESCALED,
    SMALLEST_SUM,
    Gram,
    Side,
    factors,
    multiply_strip,
    repair_columns,
    sweep,
)

VECTORS = 5
"""The scratch vectors of each side."""

# A plan's rounding acts as an error in G of about 1e-7 of the ε that it was made at. Made at an ε
# below G's largest entry, it is as good as G. From higher up it is raised only so many times, and
# from so many times higher it is not kept at all.
_MOST_POWERS, _HIGHEST = 2, 256
# The furthest that a potential may move from the plan's, in powers of 2. Within it, an entry that
# has underflowed would do so again in its fourth power.
_FURTHEST = 45

# The first ε, the last, a step's ratio, the passes before the first step, and all the passes.
_Schedule = tuple[float, float, float, int, int]


@entry
def solve_pairs(
    panels: Panels,
    left: Indices,
    right: Indices,
    stored: NDArray[np.bool_],
    planned: NDArray[np.bool_],
    ladder: tuple[float, float, float],
    fixed_passes: int,
    entries: Floats,
    plan: Floats,
    vectors: Floats,
    costs: Doubles,
) -> None:
    """Write each pair's T to `costs`.

    `stored` and `planned` say whose Gram matrix fits `entries`, and whose plan fits `plan`. Those
    two and `vectors` [2, VECTORS, longest] are scratch.
    """
    for pair in range(len(left)):
        a, b = left[pair], right[pair]
        x, y = _side(panels, a, vectors[0]), _side(panels, b, vectors[1])
        gram = Gram(panels.points, panels.steps, entries, -(-y.size // LANES) * LANES, stored[pair])
        unit = panels.scales[a] * panels.scales[b]
        weak = WEAK_COUPLING * ladder[1] / unit
        square, cube, largest = _build(gram, x, y, weak if fixed_passes else math.inf)
        if largest <= weak:
            costs[pair] = -(square / 2 + cube * unit / ladder[1] / 6) * unit * unit / ladder[1]
            continue

        _start_potential(panels, a, b, x, fixed_passes > 0)
        _start_potential(panels, b, a, y, fixed_passes > 0)
        start, final, step = ladder[0] / unit, ladder[1] / unit, ladder[2]
        final = max(final, 1 / EPSILON_RANGE)
        hold, passes = 2, fixed_passes
        if not fixed_passes:
            start = max(ladder[0] * math.sqrt(square), final)
            rungs = max(math.ceil(math.log(final / start) / math.log(step)), MIN_RUNGS)
            step, hold, passes = (final / start) ** (1 / rungs), 0, rungs + 2
        schedule = start, final, step, hold, passes
        _iterate(gram, largest, plan[: len(plan) * planned[pair]], x, y, schedule)
        costs[pair] = unit * (_mean_potential(x) + _mean_potential(y))


@inner
def _side(panels: Panels, cluster: int, vectors: Floats) -> Side:
    first, size = panels.first[cluster], panels.sizes[cluster]
    return Side(first, size, vectors[0], vectors[1], vectors[2], vectors[3], vectors[4])


@inner
def _rate(schedule: _Schedule, t: int) -> np.float32:
    """1 / ε in pass t, for exponentials in base 2."""
    start, final, step, hold, passes = schedule
    epsilon = start * step ** float(max(t - hold, 0)) if t < passes - 2 else final
    return np.float32(1 / (min(max(epsilon, 1 / EPSILON_RANGE), EPSILON_RANGE) * math.log(2)))


@pasted
def _iterate(
    gram: Gram, largest: float, plan: Floats, x: Side, y: Side, schedule: _Schedule
) -> None:
    """Run all the passes. With an empty `plan`, each takes its own exponentials."""
    passes, powers_left, plan_rate = schedule[4], 0, np.float32(0)
    for t in range(passes):
        rate, way, smallest = _rate(schedule, t), AFRESH, SMALLEST_SUM
        if rate == plan_rate or (rate == 4 * plan_rate and powers_left > 0):
            (x_move, x_total), (y_move, y_total) = factors(x, plan_rate), factors(y, plan_rate)
            if max(x_move, y_move) < _FURTHEST:
                way = RESCALED if rate == plan_rate else RAISED
            if way == RESCALED:  # what underflowed is multiplied too
                smallest = max(smallest, 2.0 ** (EXP2_MIN + 20) * max(x_total, y_total))
        following, height = _rate(schedule, t + 1), 1 / (rate * math.log(2) * largest)
        keep = len(plan) > 0 and height < _HIGHEST and (following == rate or following == 4 * rate)
        sound = sweep(gram, plan, x, y, rate, way, keep, smallest)
        repair_columns(gram, x, y, rate, smallest)
        if way != RESCALED:
            plan_rate = rate if keep and sound else np.float32(0)
            fresh = passes if height <= 1 else _MOST_POWERS
            powers_left = powers_left - 1 if way == RAISED else fresh
        weight = 1.0 if t == 0 or t == passes - 1 else 0.5
        _update(x, y.size, rate, weight)
        _update(y, x.size, rate, weight)


@inner
def _build(gram: Gram, x: Side, y: Side, enough: float) -> tuple[float, float, float]:
    """Compute the Gram matrix. Return its mean square, its mean cube and its largest magnitude.

    These are left unfinished once a magnitude is above `enough`.
    """
    square, cube, largest = 0.0, 0.0, 0.0
    for row in range(0, x.size, LANES):
        at = multiply_strip(gram, x, y, row)
        if largest > enough:
            continue
        squares = cubes = top = splat(0.0)
        for k in range(at, at + LANES * gram.stride, 2 * LANES):  # padding adds zeros
            even, odd = load(gram.entries, k), load(gram.entries, k + LANES)
            even2, odd2 = even * even, odd * odd
            squares, cubes = squares + (even2 + odd2), cubes + multiply_add(even2, even, odd2 * odd)
            top = maximum(top, maximum(even2, odd2))
        square, cube = square + lane_sum(squares), cube + lane_sum(cubes)
        largest = max(largest, math.sqrt(lane_max(top)))
    return square / (x.size * y.size), cube / (x.size * y.size), largest


@inner
def _start_potential(panels: Panels, own: int, other: int, side: Side, uncentred: bool) -> None:
    """Start at 0, or at −½‖x̃‖² − x̃·(μ − ν), for which the points must not be rounded."""
    depth, points = panels.points.shape[1], panels.points
    inverse = min(1 / panels.scales[other], EPSILON_RANGE / panels.scales[own])
    curvature = splat(panels.scales[own] * inverse / 2)
    for i in range(0, side.size, LANES):
        value = splat(0.0)
        for axis in range(depth if uncentred else 0):
            gap = (panels.centres[own, axis] - panels.centres[other, axis]) * inverse
            line = load(points, ((side.first + i // LANES) * depth + axis) * LANES)
            value = value - line * multiply_add(line, curvature, splat(gap))
        store(side.potential, i, value)
    _hide_padding(side)


@inner
def _hide_padding(side: Side) -> None:
    for i in range(side.size, -(-side.size // LANES) * LANES):
        side.potential[i] = ABSENT


@inner
def _update(side: Side, others: int, rate: np.float32, weight: float) -> None:
    """Move the potential by `weight` towards its soft minimum."""
    share, temperature = splat(1 / others), splat(1 / rate)
    for i in range(0, side.size, LANES):
        softmin = load(side.anchor, i) - temperature * log2(load(side.sum, i) * share)
        kept = load(side.potential, i) * splat(1 - weight)
        store(side.potential, i, multiply_add(softmin, splat(weight), kept))
    _hide_padding(side)


@inner
def _mean_potential(side: Side) -> float:
    total = 0.0
    for i in range(side.size):
        total += side.potential[i]
    return total / side.size
