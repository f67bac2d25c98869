"""What a caller hands to a detector, checked and brought to one form."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from relevance_gpu.ops.tensors import as_points


def as_rows(values: Any, name: str, empty: Tensor, views: int = 1, meaning: int = 0) -> Tensor:
    """Embeddings that are as wide as `empty`, and on its device.

    With two `views`, a row of one embedding is a whole picture, which is its own frame.
    """
    points = as_points(values, name, directions=True)
    looks = points.shape[1] - meaning
    if views > 1 and looks * views + meaning == empty.shape[1]:
        points = torch.cat([points[:, :looks], points], 1)
    if points.shape[1] == empty.shape[1]:
        return points.to(empty.device)
    return as_points(points, name, empty.shape[1]).to(empty.device)


def optional_rows(values: Any, name: str, empty: Tensor, *layout: int) -> Tensor:
    """A copy of what `as_rows` gives, or `empty` for None."""
    return empty if values is None else as_rows(values, name, empty, *layout).clone()


def as_text(values: Any) -> list[str]:
    """Class names from a comma string, a single name, or any sequence or array of them."""
    if isinstance(values, str):
        return [name.strip() for name in values.split(",") if name.strip()]
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    items = (v.tolist() if hasattr(v, "tolist") else v for v in values)
    return [item.decode() if isinstance(item, bytes) else str(item) for item in items]
