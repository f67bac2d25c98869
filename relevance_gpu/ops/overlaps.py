"""How boxes overlap. torchvision has the same, but takes two seconds of every start to import."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

Boxes = Tensor | np.ndarray | Sequence[Sequence[float]]
"""Rows of left, top, right and bottom, on the host."""


def areas(boxes: Boxes) -> Tensor:
    return torch.from_numpy(_areas(_table(boxes)))


def iou(first: Boxes, second: Boxes) -> Tensor:
    """Intersection over union [N, M]."""
    return torch.from_numpy(_iou(_table(first), _table(second)))


def distinct(boxes: Tensor, strengths: Tensor, overlap: float) -> Tensor:
    """The rows, strongest first, less each whose IoU with a stronger one is above `overlap`."""
    order = strengths.argsort(descending=True, stable=True)
    table = _table(boxes[order])
    kept = np.ones(len(table), bool)
    for row, hidden in enumerate(np.triu(_iou(table, table) > overlap, 1)):
        if kept[row]:
            kept &= ~hidden
    return order[kept]


def _iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    width, height = (
        np.minimum.outer(first[:, i + 2], second[:, i + 2])
        - np.maximum.outer(first[:, i], second[:, i])
        for i in (0, 1)
    )
    shared = width.clip(0) * height.clip(0)
    with np.errstate(invalid="ignore"):  # two boxes with no area
        return shared / (_areas(first)[:, None] + _areas(second) - shared)


def _areas(table: np.ndarray) -> np.ndarray:
    return (table[:, 2] - table[:, 0]) * (table[:, 3] - table[:, 1])


def _table(boxes: Boxes) -> np.ndarray:
    return np.reshape(boxes.numpy() if isinstance(boxes, Tensor) else boxes, (-1, 4)).astype(float)
