"""Checking the arrays that users pass in."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from relevance_gpu.errors import InputError


def as_points(values: Any, name: str, dimension: int | None = None) -> Tensor:
    """Return `values` as a finite, non-empty float32 tensor [N, D], on the device it came on."""
    try:
        if not isinstance(values, Tensor):
            values = torch.from_numpy(np.require(values, np.float32, ["C", "W"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an [N, D] array of numbers: {error}") from error
    points: Tensor = values.detach().float()
    if points.ndim != 2 or points.numel() == 0:
        raise InputError(f"{name} must be a non-empty [N, D] array, not {list(points.shape)}.")
    if dimension is not None and points.shape[1] != dimension:
        raise InputError(
            f"{name} has dimension {points.shape[1]}, but {dimension} is expected. "
            "Embed everything with the same encoder."
        )
    if not torch.stack(points.aminmax()).isfinite().all():
        row = int((~points.isfinite().all(1)).nonzero()[0])
        raise InputError(f"{name} holds NaN or infinity, first in row {row}. Remove such rows.")
    return points
