"""A transformer's attention with its two products in 16-bit integers, on one thread of a CPU.

A few queries at a time meet all the keys, and then all the values, so their scores never leave
the cache. Each head of each picture is rounded on its own scale. The softmax is in float32,
with an exponential that is good to 1e-4.

The processor multiplies pairs of integers. Throughout, entry i is paired with entry i + LANES.
"""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor

from relevance_gpu.ops.kernels.simd import (
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    Floats,
    aligned,
    entry,
    inner,
    lane_max,
    lane_sum,
    load,
    maximum,
    multiply_tile,
    rough_exp2,
    splat,
    store,
    store_pairs,
)

_PAIR = 2 * LANES
# The integer that stands for the largest value, and for the sum of a query's weights.
_FULL = 2**15 - 1
_MOST_TOKENS = 2**15  # rounding may add a half to each weight, and the sums must fit 31 bits


class _Scratch(NamedTuple):
    """One head's. All but the last two hold a pair of integers in each 32 bits."""

    queries: Floats  # [TILE_ROWS, D / 2]
    keys: Floats  # [panels, D / 2, TILE_COLUMNS]
    weights: Floats  # [TILE_ROWS, T / 2]
    values: Floats  # [panels, T / 2, TILE_COLUMNS]
    scores: Floats  # [TILE_ROWS, T]
    mixed: Floats  # [TILE_ROWS, D]


def can_attend(query: Tensor, key: Tensor, value: Tensor) -> bool:
    """Whether the kernel takes these shapes: each [B, heads, T, D], with D a multiple of 32."""
    alike = query.ndim == 4 and query.shape == key.shape == value.shape
    return alike and query.shape[3] % 32 == 0 and query.shape[2] <= _MOST_TOKENS


def attention(parts: Tensor, scale: float | None = None) -> Tensor:
    """Attention [B, T, heads, D], from float32 queries, keys and values [B, T, 3, heads, D]."""
    batch, tokens, _, heads, depth = parts.shape
    key_panels, value_panels = -(-tokens // TILE_COLUMNS), -(-depth // TILE_COLUMNS)
    pairs = -(-tokens // _PAIR) * LANES
    scratch = _Scratch(
        aligned(TILE_ROWS, depth // 2),
        aligned(key_panels, depth // 2, TILE_COLUMNS),
        aligned(TILE_ROWS, pairs),
        aligned(value_panels, pairs, TILE_COLUMNS),
        aligned(TILE_ROWS, key_panels * TILE_COLUMNS),
        aligned(TILE_ROWS, value_panels * TILE_COLUMNS),
    )
    scratch.values.fill(0)
    outputs = parts.new_empty(batch, tokens, heads, depth)
    rate = (depth**-0.5 if scale is None else scale) / math.log(2)
    _attend(parts.contiguous().numpy(), rate, scratch, outputs.numpy())
    return outputs


@entry
def _attend(parts: Floats, rate: float, space: _Scratch, outputs: Floats) -> None:
    """`rate` turns a product into a power of 2."""
    batch, tokens, _, heads, depth = parts.shape
    width, levels = heads * depth, int(math.sqrt(2**31 / depth)) - 1
    for picture in range(batch):
        for head in range(heads):
            query = 3 * picture * tokens * width + head * depth
            key, value = query + width, query + 2 * width
            query_step, key_step = _largest(parts, query) / levels, _largest(parts, key) / levels
            value_step = _largest(parts, value) / _FULL
            _round_keys(parts, key, key_step, space)
            _round_values(parts, value, value_step, space.values)
            for top in range(0, tokens, TILE_ROWS):
                rows = min(TILE_ROWS, tokens - top)
                for i in range(rows):
                    _round_token(parts, query + 3 * (top + i) * width, query_step, space.queries, i)
                _multiply(space.queries, space.keys, space.scores)
                for i in range(rows):
                    _softmax(space, i, tokens, rate * query_step * key_step)
                _multiply(space.weights, space.values, space.mixed)
                for i in range(rows):
                    start = (picture * tokens + top + i) * width + head * depth
                    for k in range(0, depth, LANES):
                        total = load(space.mixed, i * space.mixed.shape[1] + k)
                        store(outputs, start + k, total * splat(value_step / _FULL))


@inner
def _head(parts: Floats) -> tuple[int, int, int]:
    """A head's number of tokens, the numbers in each, and the distance from one to the next."""
    _, tokens, _, heads, depth = parts.shape
    return tokens, depth, 3 * heads * depth


@inner
def _largest(parts: Floats, first: int) -> float:
    """The largest magnitude in the head that starts at `first`."""
    (tokens, depth, stride), tops = _head(parts), splat(1e-20)
    for start in range(first, first + tokens * stride, stride):
        for k in range(start, start + depth, _PAIR):
            a, b = load(parts, k), load(parts, k + LANES)
            tops = maximum(tops, maximum(maximum(a, b), maximum(splat(0.0) - a, splat(0.0) - b)))
    return lane_max(tops)


@inner
def _round_token(array: Floats, start: int, step: float, words: Floats, row: int) -> None:
    rate, width = splat(1 / step), words.shape[1]
    for k in range(0, width, LANES):
        a, b = load(array, start + 2 * k), load(array, start + 2 * k + LANES)
        store_pairs(words, row * width + k, a * rate, b * rate)


@inner
def _round_keys(key: Floats, first: int, step: float, space: _Scratch) -> None:
    tokens, depth, stride = _head(key)
    keys, passing = space.keys, space.queries
    for j in range(tokens):
        _round_token(key, first + j * stride, step, passing, 0)
        for k in range(depth // 2):
            keys[j // TILE_COLUMNS, k, j % TILE_COLUMNS] = passing[0, k]


@inner
def _round_values(value: Floats, first: int, step: float, panels: Floats) -> None:
    (tokens, depth, stride), rate = _head(value), splat(1 / step)
    for pair in range(panels.shape[1]):
        j = pair + pair // LANES * LANES
        for k in range(0, depth if j < tokens else 0, LANES):
            a = load(value, first + j * stride + k)
            b = load(value, first + (j + LANES) * stride + k) if j + LANES < tokens else splat(0.0)
            at = (k // TILE_COLUMNS * panels.shape[1] + pair) * TILE_COLUMNS + k % TILE_COLUMNS
            store_pairs(panels, at, a * rate, b * rate)


@inner
def _multiply(rows: Floats, panels: Floats, out: Floats) -> None:
    for panel in range(len(panels)):
        multiply_tile(rows, 0, panels, panel, out, panel * TILE_COLUMNS, None)


@inner
def _softmax(space: _Scratch, row: int, count: int, rate: float) -> None:
    """Turn the first `count` scores of a row into its weights."""
    scores, pairs = space.scores, space.weights.shape[1]
    start, tops, total = row * scores.shape[1], splat(-np.inf), splat(0.0)
    scores[row, count : 2 * pairs] = -np.inf
    for j in range(start, start + 2 * pairs, _PAIR):
        tops = maximum(tops, maximum(load(scores, j), load(scores, j + LANES)))
    top, rates = splat(lane_max(tops)), splat(rate)
    for j in range(start, start + 2 * pairs, LANES):
        powers = rough_exp2((load(scores, j) - top) * rates)
        store(scores, j, powers)
        total = total + powers
    share = splat(_FULL / lane_sum(total))
    for j in range(0, pairs, LANES):
        a, b = load(scores, start + 2 * j), load(scores, start + 2 * j + LANES)
        store_pairs(space.weights, row * pairs + j, a * share, b * share)
