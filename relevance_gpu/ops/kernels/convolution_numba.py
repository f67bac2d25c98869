"""A convolution in 8-bit integers, on one thread of a CPU, for inputs that are never negative.

Each picture is rounded once, to 256 levels from 0 to its own greatest value. The window round each
output is then a row of bytes, which meets the weights as in `linear_numba.py`.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from relevance_gpu.ops.kernels.linear_numba import Rounded
from relevance_gpu.ops.kernels.simd import (
    BYTE_PRODUCTS,
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    Floats,
    entry,
    inner,
    lane_max,
    load,
    maximum,
    multiply_add,
    multiply_tile,
    splat,
    store,
)

_INPUT = np.uint8 if BYTE_PRODUCTS else np.int16
_BLOCK_ROWS = 20 * TILE_ROWS  # their windows stay in cache while every panel passes


def convolution(
    inputs: Tensor,
    weights: Rounded,
    bias: Tensor,
    side: int,
    stride: int,
    residual: Tensor | None,
    relu: bool,
) -> Tensor:
    """`relu(convolution(inputs) + residual)`, for float32 inputs [B, H, W, C] padded with zeros.

    `weights` are those of a kernel [N, side, side, C] with an odd `side`, flattened to [N, K].
    The result is written over `residual`, since fresh memory is slow.
    """
    count, height, width, _ = inputs.shape
    shape = count, -(-height // stride), -(-width // stride), len(bias)
    outputs = inputs.new_empty(shape) if residual is None else residual.view(shape)
    _convolution(
        inputs.contiguous().numpy(),
        (side, stride),
        weights.panels,
        weights.steps,
        bias.numpy(),
        residual is not None,
        0.0 if relu else -np.inf,
        outputs.numpy(),
    )
    return outputs


@inner
def _round_picture(picture: Floats, whole: NDArray[np.integer], border: int) -> float:
    """Round picture [H, W, C] into the middle of whole [H + 2 · border, …]. Return the step."""
    tops = splat(1e-30)
    for k in range(0, picture.size, LANES):
        tops = maximum(tops, load(picture, k))
    rate, lines = np.float32(255) / lane_max(tops), picture.reshape(len(picture), -1)
    for y in range(len(lines)):
        line, target = lines[y], whole[y + border, border * picture.shape[2] :]
        for k in range(len(line)):
            target[k] = np.int32(line[k] * rate + np.float32(0.5))
    return 1 / rate


@inner
def _copy_window(whole: NDArray[np.integer], top: int, left: int, out: NDArray[np.integer]) -> None:
    """Fill out [side, side · C] from whole [H, W · C]."""
    for y in range(len(out)):
        line, target = whole[top + y, left:], out[y]
        for k in range(len(target)):
            target[k] = line[k]


@entry
def _convolution(
    pictures: Floats,
    window: tuple[int, int],
    panels: NDArray[np.int32],
    steps: Floats,
    bias: Floats,
    adds: bool,
    floor: float,
    outputs: Floats,
) -> None:
    """If it `adds`, that is to what `outputs` hold. No output is less than `floor`."""
    (side, stride), (batch, height, width, channels) = window, pictures.shape
    (_, down, across, filters), words = outputs.shape, panels.shape[1]
    whole = np.zeros((batch, height + side - 1, (width + side - 1) * channels), _INPUT)
    picture_steps = np.empty(batch, np.float32)
    for number in range(batch):
        picture_steps[number] = _round_picture(pictures[number], whole[number], side // 2)
    windows = np.empty((_BLOCK_ROWS, side, side * channels), _INPUT)
    row_steps = np.empty(_BLOCK_ROWS, np.float32)
    tile = np.empty((TILE_ROWS, TILE_COLUMNS), np.float32)
    for first in range(0, batch * down * across, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, batch * down * across - first)
        for i in range(count):
            number, place = divmod(first + i, down * across)
            y, x = divmod(place, across)
            _copy_window(whole[number], y * stride, x * stride * channels, windows[i])
            row_steps[i] = picture_steps[number]
        pace = -(-TILE_COLUMNS * TILE_ROWS // count)  # the next panel arrives during this one
        for panel in range(len(panels)):
            left, ahead = panel * TILE_COLUMNS, (panel + 1) * words * TILE_COLUMNS
            for top in range(0, count, TILE_ROWS):
                multiply_tile(windows, top, panels, panel, tile, 0, (ahead, pace))
                ahead += words * pace
                for i in range(top, min(top + TILE_ROWS, count)):
                    step, at = splat(row_steps[i]), (first + i) * filters
                    for j in range(left, min(left + TILE_COLUMNS, filters), LANES):
                        total = load(tile, (i - top) * TILE_COLUMNS + j - left) * step
                        value = multiply_add(total, load(steps, j), load(bias, j))
                        if adds:
                            value = value + load(outputs, at + j)
                        store(outputs, at + j, maximum(value, splat(floor)))
