"""A linear layer in 8-bit integers, on one thread of a CPU.

Each output's weights are rounded to 255 levels about zero, once. Each row of the input is rounded
to 256 levels between its own least and greatest value, so no row depends on another. Their
products are summed exactly, and scaled back to float32. A layer normalisation before, and an
activation and a residual after, are done while the numbers are in the cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from relevance_gpu.ops.kernels.simd import (
    BYTE_PRODUCTS,
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    Floats,
    aligned,
    entry,
    exp2,
    inner,
    lane_max,
    lane_sum,
    load,
    maximum,
    multiply_add,
    multiply_tile,
    splat,
    store,
)

# Without instructions for bytes, the same integers are held in 16 bits.
_WEIGHT, _INPUT = (np.int8, np.uint8) if BYTE_PRODUCTS else (np.int16, np.int16)
_BLOCK_ROWS = 40 * TILE_ROWS  # their rounded inputs stay in cache while every panel passes
_DEEPEST = 2**31 // (255 * 127)  # a longer sum could overflow

_ACTIVATIONS = (None, "gelu", "quick_gelu")
# Both are x / (1 + 2^(x · slope)). GELU's slope is a minimax fit in powers of −x², which leaves it
# within 3e-5. Beyond |x| = 6, the slope is held where it is.
_GELU, _FURTHEST = (-2.3011213, 0.10677572, 0.001014263), -36.0
_QUICK_GELU = -1.702 / math.log(2)
_NOTHING = np.empty(0, np.float32)


class Rounded(NamedTuple):
    """A layer's weights, [N, K], in panels of TILE_COLUMNS outputs."""

    panels: NDArray[np.int32]  # see `multiply_tile`
    steps: Floats  # [N], the weight that the integer 1 stands for
    sums: Floats  # [N], of each output's rounded weights


def can_round(weight: Tensor) -> bool:
    """Whether the kernel takes this shape. Both sides must be multiples of 16."""
    return (
        weight.ndim == 2 and weight.shape[1] <= _DEEPEST and not any(n % 16 for n in weight.shape)
    )


def round_weights(weight: Tensor) -> Rounded:
    """Prepare float32 weights [N, K] for `linear`."""
    (width, depth), each = weight.shape, 4 // np.dtype(_WEIGHT).itemsize
    words = aligned(-(-width // TILE_COLUMNS), depth // each, TILE_COLUMNS).view(np.int32)
    words[-1] = 0
    rounded = Rounded(words, aligned(width), aligned(width))
    _round_weights(_floats(weight).reshape(width, depth), *rounded)
    return rounded


def rounding_error(weight: Tensor) -> Tensor:
    """What `round_weights` leaves out."""
    steps = weight.abs().amax(1, keepdim=True).div(127).clamp(min=1e-30)
    return weight - (weight / steps).round() * steps


def linear(
    inputs: Tensor,
    weights: Rounded,
    bias: Tensor | None,
    norm: tuple[Tensor, Tensor, float] | None = None,
    activation: str | None = None,
    residual: Tensor | None = None,
    finest: float = 0.0,
) -> Tensor:
    """`residual + activation(linear(layer_norm(inputs)))`, for float32 inputs [..., K].

    `norm` is the normalisation's weight, bias and epsilon. Inputs are rounded no more finely than
    `finest`, so those that lie on 256 levels of that step are not changed.
    """
    gain, shift, epsilon = norm or (None, None, 0.0)
    outputs = inputs.new_empty(*inputs.shape[:-1], len(weights.steps))
    _linear(
        _floats(inputs).reshape(-1, inputs.shape[-1]),
        (_floats(gain), _floats(shift), epsilon),
        max(finest, 1e-30),
        *weights,
        np.zeros_like(weights.steps) if bias is None else _floats(bias),
        _ACTIVATIONS.index(activation),
        _floats(residual),
        _floats(outputs),
    )
    return outputs


def _floats(tensor: Tensor | None) -> Floats:
    return _NOTHING if tensor is None else tensor.detach().numpy().ravel()


@inner
def _range(values: Floats, start: int, count: int) -> tuple[Any, Any]:
    tops = bottoms = splat(-np.inf)
    for k in range(start, start + count, LANES):
        part = load(values, k)
        tops, bottoms = maximum(tops, part), maximum(bottoms, splat(0.0) - part)
    return -lane_max(bottoms), lane_max(tops)


@entry
def _round_weights(weight: Floats, panels: NDArray[np.int32], steps: Floats, sums: Floats) -> None:
    width, depth = weight.shape
    whole = np.empty(depth, _WEIGHT)
    words = whole.view(np.int32)
    for row in range(width):
        least, greatest = _range(weight, row * depth, depth)
        step = max(max(greatest, -least) / np.float32(127), np.float32(1e-30))
        total = 0
        for k in range(depth):
            whole[k] = np.int32(np.rint(weight[row, k] / step))
            total += whole[k]
        steps[row], sums[row] = step, total * step
        for k in range(len(words)):
            panels[row // TILE_COLUMNS, k, row % TILE_COLUMNS] = words[k]


@inner
def _normalise(rows: Floats, row: int, norm: tuple[Floats, Floats, float], out: Floats) -> None:
    (gain, shift, epsilon), depth = norm, rows.shape[1]
    total = squares = splat(0.0)
    for k in range(0, depth, LANES):
        total = total + load(rows, row * depth + k)
    mean = splat(lane_sum(total) / depth)
    for k in range(0, depth, LANES):
        centred = load(rows, row * depth + k) - mean
        squares = multiply_add(centred, centred, squares)
    rate = splat(1 / math.sqrt(lane_sum(squares) / depth + epsilon))
    for k in range(0, depth, LANES):
        scaled = (load(rows, row * depth + k) - mean) * rate
        store(out, k, multiply_add(scaled, load(gain, k), load(shift, k)))


@inner
def _round_row(
    rows: Floats, row: int, finest: float, whole: NDArray[np.integer], to: int
) -> tuple[Any, Any]:
    """Round rows[row] into whole[to]. Return the value that 0 stands for, and the step."""
    depth = rows.shape[1]
    least, greatest = _range(rows, row * depth, depth)
    step = max((greatest - least) / np.float32(255), np.float32(finest))
    rate = np.float32(1) / step
    if least < 0 < greatest:  # most of an activation's outputs are near 0, so 0 must be a level
        least = np.rint(least * rate) * step
    for k in range(depth):
        level = (rows[row, k] - least) * rate + np.float32(0.5)
        whole[to, k] = np.int32(min(level, np.float32(255)))
    return least, step


@inner
def _activate(x: Any, activation: int) -> Any:
    slope = splat(_QUICK_GELU)
    if activation == 1:
        square = maximum(splat(0.0) - x * x, splat(_FURTHEST))
        slope = multiply_add(square, splat(_GELU[2]), splat(_GELU[1]))
        slope = multiply_add(square, slope, splat(_GELU[0]))
    return x / (splat(1.0) + exp2(x * slope))


@entry
def _linear(
    rows: Floats,
    norm: tuple[Floats, Floats, float],
    finest: float,
    panels: NDArray[np.int32],
    steps: Floats,
    sums: Floats,
    bias: Floats,
    activation: int,
    residual: Floats,
    outputs: Floats,
) -> None:
    """An empty array stands for no `norm`, and for no `residual`."""
    width, words = len(steps), panels.shape[1]
    whole, normal = np.empty((_BLOCK_ROWS, rows.shape[1]), _INPUT), np.empty_like(rows[:1])
    leasts, row_steps = np.empty(_BLOCK_ROWS, np.float32), np.empty(_BLOCK_ROWS, np.float32)
    tile = np.empty((TILE_ROWS, TILE_COLUMNS), np.float32)
    for first in range(0, len(rows), _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, len(rows) - first)
        for i in range(count):
            if len(norm[0]):
                _normalise(rows, first + i, norm, normal)
                leasts[i], row_steps[i] = _round_row(normal, 0, finest, whole, i)
            else:
                leasts[i], row_steps[i] = _round_row(rows, first + i, finest, whole, i)
        pace = -(-TILE_COLUMNS * TILE_ROWS // count)  # the next panel arrives during this one
        for panel in range(len(panels)):
            left, ahead = panel * TILE_COLUMNS, (panel + 1) * words * TILE_COLUMNS
            for top in range(0, count, TILE_ROWS):
                multiply_tile(whole, top, panels, panel, tile, 0, (ahead, pace))
                ahead += words * pace
                for i in range(top, min(top + TILE_ROWS, count)):
                    least, step, at = splat(leasts[i]), splat(row_steps[i]), (first + i) * width
                    for j in range(left, min(left + TILE_COLUMNS, width), LANES):
                        total = load(tile, (i - top) * TILE_COLUMNS + j - left) * step
                        offset = multiply_add(load(sums, j), least, load(bias, j))
                        value = multiply_add(total, load(steps, j), offset)
                        if activation:
                            value = _activate(value, activation)
                        if len(residual):
                            value = value + load(residual, at + j)
                        store(outputs, at + j, value)
