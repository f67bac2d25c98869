"""Recognising the objects that a person has already told the detector about.

An embedding's last bits change with the device, the batch size and the camera's usual view. So a
row also has an *origin*: int64 [5], a key to its picture's content and then its box in whole
pixels. The key is 0 where the picture is not known, and the box is all 0 for a whole picture.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from relevance_gpu.ops.tensors import fingerprints

SAME_BOX = 0.7
"""Two boxes in one picture show the same thing from this IoU up. Neighbouring tiles have ⅓."""
_ROWS_AT_ONCE = 8192


@dataclass(eq=False)
class Rows:
    """Embeddings [N, D] with their origins [N, 5]."""

    points: Tensor
    origins: Tensor

    @cached_property
    def keys(self) -> Tensor:
        return fingerprints(self.points)

    def last_in(self, told: "Rows") -> Tensor:
        """For each row, the last row of `told` that shows the same thing, or else −1."""
        if len(told.points) == 0 or len(self.points) == 0:
            return self.origins.new_full((len(self.points),), -1)
        last = _last_among(told.keys, *self._copies)
        near = (_last_among(told.origins[:, 0], *self._pictures) >= 0).nonzero()[:, 0]
        if not len(near):
            return last
        parts = self.origins[near].split(_ROWS_AT_ONCE)
        by_origin = torch.cat([_last_by_origin(part, told.origins) for part in parts])
        return last.scatter_reduce_(0, near, by_origin, "amax")

    @cached_property
    def _copies(self) -> tuple[Tensor, Tensor]:
        return self.keys.unique(return_inverse=True)

    @cached_property
    def _pictures(self) -> tuple[Tensor, Tensor]:
        """Each row of an unknown picture is given a place past the last."""
        keys, places = self.origins[:, 0].unique(return_inverse=True)
        return keys, places.masked_fill(self.origins[:, 0] == 0, len(keys))


def _last_among(told: Tensor, keys: Tensor, places: Tensor) -> Tensor:
    """For each of `places` in the sorted `keys`, where `told` last has that key, or else −1."""
    found = torch.searchsorted(keys, told.contiguous()).clamp_max(len(keys) - 1)
    rows = torch.arange(len(told), device=told.device).masked_fill(keys[found] != told, -1)
    last = rows.new_full((len(keys) + 1,), -1).scatter_reduce_(0, found, rows, "amax")
    return last.index_select(0, places)


def unknown_origins(points: Tensor) -> Tensor:
    return torch.zeros(len(points), 5, dtype=torch.int64, device=points.device)


def _last_by_origin(origins: Tensor, told: Tensor) -> Tensor:
    """Compare each row's box with those that were told of the same picture, and no others."""
    pictures, order = told[:, 0].sort()
    wanted = origins[:, 0].contiguous()
    first = torch.searchsorted(pictures, wanted)
    counts = torch.searchsorted(pictures, wanted, right=True) - first
    rows = torch.repeat_interleave(counts)
    within = torch.arange(len(rows), device=rows.device) - (counts.cumsum(0) - counts)[rows]
    others = order[first[rows] + within]
    others = others.masked_fill(~_same_box(origins[rows, 1:], told[others, 1:]), -1)
    return torch.full_like(wanted, -1).scatter_reduce(0, rows, others, "amax")


def _same_box(a: Tensor, b: Tensor) -> Tensor:
    """Two whole pictures pass, since both sides of the comparison are then 0."""
    sides = torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])
    shared = sides.clamp_min(0).prod(1)
    areas = (a[:, 2:] - a[:, :2]).prod(1) + (b[:, 2:] - b[:, :2]).prod(1)
    return shared >= SAME_BOX * (areas - shared)
