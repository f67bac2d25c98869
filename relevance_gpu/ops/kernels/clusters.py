"""Clusters of unequal sizes, packed into one tensor and split into centre, scale and shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

Indices = NDArray[np.int64]

_CACHED = 2**17  # numbers that fit a CPU's second-level cache, with a copy


@dataclass(frozen=True)
class Clusters:
    """Point i of cluster c is `centres[c] + scales[c] * shapes[offsets[c] + i]`.

    Position and size are kept in float64 and apart from the shape, so float32 arithmetic on
    shapes neither cancels nor overflows, whatever the data's offset and unit.
    """

    shapes: Tensor  # [T, D] float32; each cluster has mean 0 and coordinates within ±2
    centres: Tensor  # [C, D] float64
    scales: Tensor  # [C] float64; 0 if the cluster's points coincide
    offsets: Tensor  # [C + 1] int64
    sizes: Indices  # [C], on the host, so that work is planned without waiting for the device

    @classmethod
    def pack(cls, clusters: Sequence[Tensor]) -> "Clusters":
        """Pack non-empty [n, D] tensors. No cluster's values depend on another's."""
        sizes = np.array([cluster.shape[0] for cluster in clusters], dtype=np.int64)
        device, depth = clusters[0].device, clusters[0].shape[1]
        dtype = reduce(torch.promote_types, {cluster.dtype for cluster in clusters})
        starts = np.append(0, sizes.cumsum())
        offsets = to_device(starts, device)
        shapes = torch.empty(int(starts[-1]), depth, dtype=dtype, device=device)

        # A CPU takes a few clusters at a time, so that they stay in its cache through every step.
        groups = starts[:-1] * depth // _CACHED * (device.type == "cpu")
        parts = []
        for first, stop in pairwise([*np.unique(groups, return_index=True)[1], len(sizes)]):
            points = torch.cat(list(clusters[first:stop]), out=shapes[starts[first] : starts[stop]])
            parts.append(_standardise(points, offsets[first : stop + 1] - int(starts[first])))
        centres, scales = map(torch.cat, zip(*parts, strict=True))
        return cls(shapes.float(), centres, scales, offsets, sizes)

    @property
    def device(self) -> torch.device:
        return self.shapes.device

    def mean(self, values: Tensor) -> Tensor:
        """Average per-point values [T, K] over each cluster, giving [C, K]."""
        return _pool(values, self.offsets, "mean")

    def variances(self) -> Tensor:
        """Return each cluster's variance along each axis, [C, D], in the data's units."""
        return self.mean(self.shapes.square()) * self.scales[:, None].square()

    def padded(self, chosen: Indices) -> tuple[Tensor, Tensor, Tensor]:
        """Return centred points [B, n, D], weights [B, n] and centres [B, 1, D], in float64.

        A short cluster is padded with its own points at weight 0.
        """
        index = to_device(chosen, self.device)[:, None]  # [B, 1]
        first, sizes = self.offsets[index], self.offsets.diff()[index]
        rows = torch.arange(int(self.sizes[chosen].max()), device=self.device)
        points = self.shapes[first + rows % sizes] * self.scales[index, None]
        return points, (rows < sizes).double() / sizes, self.centres[index]


def to_device(values: NDArray, device: torch.device) -> Tensor:
    """Send a host array to `device` without waiting for the work queued there."""
    return torch.from_numpy(values).to(device, non_blocking=True)


def _standardise(points: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Turn the clusters' points [T, D] into their shapes, and return their centres and scales."""
    owners = torch.repeat_interleave(offsets.diff(), output_size=len(points))  # [T]
    # Measured from one of its own points, a far cluster loses no digits.
    origins = points[offsets[:-1]]  # [C, D]
    points -= origins.index_select(0, owners)
    scales = _pool(points.abs().amax(1, keepdim=True), offsets, "max")  # [C, 1]
    points /= scales.where(scales > 0, 1).index_select(0, owners)
    means = _pool(points, offsets, "mean")  # [C, D]
    points -= means.index_select(0, owners)
    return origins + scales.double() * means, scales[:, 0].double()


def _pool(values: Tensor, offsets: Tensor, mode: str) -> Tensor:
    # Unlike index_add_, this adds in a fixed order on CUDA too: equal clusters get equal results.
    rows = torch.arange(len(values), device=values.device)
    return embedding_bag(rows, values, offsets[:-1], mode=mode)
