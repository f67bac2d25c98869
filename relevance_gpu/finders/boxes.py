"""Arithmetic on boxes: left, top, right and bottom."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from relevance_gpu.data.geometry import Size, clipped
from relevance_gpu.data.records import Box
from relevance_gpu.ops.overlaps import Boxes, areas, iou

_INSIDE, _PART = 0.8, 0.75
_MARGIN, _FILLED = 1.25, 0.15
_LEAST_SIDE = 32


def surroundings(box: Box, size: Size) -> Box:
    """The square that is embedded for a box: a little larger, and moved to fit in the picture."""
    left, top, right, bottom = clipped(box, size)
    side = max(_LEAST_SIDE, round(_MARGIN * max(right - left, bottom - top)))
    width, height = min(side, size[0]), min(side, size[1])
    left = min(max((left + right - width) // 2, 0), size[0] - width)
    top = min(max((top + bottom - height) // 2, 0), size[1] - height)
    return left, top, left + width, top + height


def placed(shares: ArrayLike, window: Box) -> list[Box]:
    """Boxes [N, 4] that are given as shares of a window's sides, in whole pixels of its picture."""
    corner, sides = np.array(window[:2]), np.subtract(window[2:], window[:2])
    corners = np.reshape(shares, (-1, 2, 2)) * sides + corner
    starts = np.minimum(corners[:, 0].round(), corner + sides - 1)
    ends = np.maximum(corners[:, 1].round(), starts + 1)
    return [tuple(box) for box in np.hstack([starts, ends]).astype(int).tolist()]


def as_boxes(boxes: Tensor) -> list[Box]:
    return [tuple(box) for box in boxes.tolist()]


def inside(first: Boxes, second: Boxes) -> Tensor:
    """The share [N, M] of each of N boxes that lies within each of M."""
    ratio, own = iou(first, second), areas(first)[:, None]
    return ratio / (1 + ratio) * (own + areas(second)) / own


def share_a_thing(first: Boxes, second: Boxes) -> Tensor:
    """Whether [N, M] either of two boxes lies mostly within the other."""
    return inside(first, second).maximum(inside(second, first).T) > 0.5


def crowded_out(boxes: Tensor, strengths: Tensor) -> Tensor:
    """Whether a stronger box fills much of what is embedded for each, and so lends it its looks."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    reach = _MARGIN * halves.amax(1, keepdim=True)
    filled = inside(torch.cat([centres - reach, centres + reach], 1), boxes)
    return ((filled > _FILLED) & (strengths > strengths[:, None])).any(1)


def wholes(boxes: Tensor, chances: Tensor) -> Tensor:
    """Whether each box is no part of a larger and much likelier one, as a wheel is of a car."""
    sizes = areas(boxes)
    weaker = (sizes[:, None] < sizes) & (chances[:, None] < _PART * chances)
    return ~((inside(boxes, boxes) > _INSIDE) & weaker).any(1)
