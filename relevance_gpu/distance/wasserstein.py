"""√(2S), where S is the debiased Sinkhorn divergence (Feydy et al., 2019) of cost ½‖x − y‖²."""

import math
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from relevance_gpu.distance.centroid import euclidean
from relevance_gpu.errors import InputError, require_among
from relevance_gpu.kernels.clusters import Clusters, Indices
from relevance_gpu.kernels.problems import geomloss_schedule, pair_products, short_schedule

BACKENDS = ("auto", "numba", "triton", "torch", "geomloss")

# |T| is at most (r r')² / 2ε for clusters of radii r and r'. Where r r' / ε is below this, T is
# smaller than the rounding error of computing it, and is taken as 0.
NEGLIGIBLE = 1e-4


def sinkhorn_backend(device: torch.device | str, backend: str = "auto") -> str:
    """Return the name of the back end that computes Wasserstein distances on `device`."""
    require_among([backend], BACKENDS, "Sinkhorn back end")
    kind = torch.device(device).type
    native = "torch" if kind == "cpu" else "triton" if find_spec("triton") else "torch"
    if backend in ("numba", "triton") and backend != native:
        raise InputError(f"The {backend} back end cannot run on {kind} here. Use {native!r}.")
    return native if backend == "auto" else backend


@dataclass(frozen=True)
class Sinkhorn:
    """The Wasserstein distance with given settings, on a back end other than "auto"."""

    blur: float
    scaling: float
    diameter: float | None
    backend: str

    def __post_init__(self) -> None:
        _require_between("blur", self.blur, math.inf)
        _require_between("scaling", self.scaling, 1)
        if self.diameter is not None:
            _require_between("diameter", self.diameter, math.inf)

    def __call__(self, clusters: Clusters, queries: int) -> Tensor:
        """Return the distances [Q, R] from the first `queries` clusters to the rest."""
        if self.backend == "geomloss":
            from relevance_gpu.distance.reference import geomloss_divergences

            divergences = geomloss_divergences(
                clusters, queries, self.blur, self.scaling, self.diameter
            )
            return (2 * divergences).clamp(min=0).sqrt()

        count = len(clusters.sizes)
        each = np.arange(count)
        left = np.append(each, each[:queries].repeat(count - queries))
        right = np.append(each, np.tile(each[queries:], queries))
        costs = self.transport(clusters, left, right)
        own, cross = costs[:count], costs[count:].view(queries, -1)
        shapes = 2 * cross - (own[:queries, None] + own[queries:])
        centres = euclidean(clusters.centres[:queries], clusters.centres[queries:])
        return (centres.square() + shapes).clamp(min=0).sqrt()

    def transport(self, clusters: Clusters, left: Indices, right: Indices) -> Tensor:
        """Return T [P] of `kernels.problems` for the given pairs, in the data's units."""
        blur, scaling = float(self.blur), float(self.scaling)
        if self.diameter is None:
            problems = short_schedule(clusters, left, right, blur, scaling)
        else:
            problems = geomloss_schedule(clusters, left, right, blur, scaling, float(self.diameter))
        kernel = import_module(f"relevance_gpu.kernels.sinkhorn_{self.backend}")
        costs = kernel.transport(clusters, problems) * pair_products(clusters.scales, left, right)
        radii = clusters.variances().sum(1).sqrt()
        return costs.where(pair_products(radii, left, right) > NEGLIGIBLE * blur**2, 0)


def _require_between(name: str, value: object, upper: float) -> None:
    if not (isinstance(value, Real | Tensor) and 0 < float(value) < upper):
        wanted = "a positive number" if upper == math.inf else f"above 0 and below {upper}"
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
