"""√(2S), where S is the debiased Sinkhorn divergence (Feydy et al., 2019) of cost ½‖x − y‖²."""

import logging
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from relevance_gpu.errors import InputError, require_among
from relevance_gpu.ops.backends import note_backend
from relevance_gpu.ops.compiling import triton_lacks
from relevance_gpu.ops.kernels.annealing import Annealing
from relevance_gpu.ops.kernels.clusters import Clusters, Indices
from relevance_gpu.stages.distance.centroid import euclidean
from relevance_gpu.stages.distance.reference import geomloss_divergences

log = logging.getLogger(__name__)

BACKENDS = ("auto", "numba", "triton", "torch", "geomloss")


def sinkhorn_backend(device: torch.device | str, backend: str = "auto") -> str:
    """Return the name of the back end that computes Wasserstein distances on `device`."""
    require_among([backend], BACKENDS, "Sinkhorn back end")
    kind = torch.device(device).type
    has_triton = kind == "cuda" and find_spec("triton")
    native = "numba" if kind == "cpu" else "triton" if has_triton else "torch"
    if backend in ("numba", "triton") and backend != native:
        raise InputError(f"The {backend} back end cannot run on {kind} here. Use {native!r}.")
    chosen = native if backend == "auto" else backend
    if chosen == "triton" and (lack := triton_lacks()):
        if backend == "triton":
            raise InputError(f"The triton back end needs {lack}.")
        _warn_once(f"Distances use the slower torch back end, since Triton needs {lack}.")
        return "torch"
    return chosen


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def wasserstein(clusters: Clusters, queries: int, annealing: Annealing, backend: str) -> Tensor:
    """Return the distances [Q, R] from the first `queries` clusters to the rest."""
    if backend == "geomloss":
        note_backend("Sinkhorn kernel", backend)
        return (2 * geomloss_divergences(clusters, queries, annealing)).clamp(min=0).sqrt()

    # Each cluster against itself, once, and then every query against every reference.
    count = len(clusters.sizes)
    each = np.arange(count)
    left = np.append(each, each[:queries].repeat(count - queries))
    right = np.append(each, np.tile(each[queries:], queries))
    costs = _transport(backend)(clusters, left, right, annealing)

    own, cross = costs[:count], costs[count:].view(queries, -1)
    shapes = 2 * cross - (own[:queries, None] + own[queries:])
    centres = euclidean(clusters.centres[:queries], clusters.centres[queries:])
    return (centres.square() + shapes).clamp(min=0).sqrt()


def self_transport(clusters: Clusters, annealing: Annealing) -> Tensor:
    """Return T(a, a) of each cluster, [C]."""
    each = np.arange(len(clusters.sizes))
    return _transport(sinkhorn_backend(clusters.device))(clusters, each, each, annealing)


def _transport(backend: str) -> Callable[[Clusters, Indices, Indices, Annealing], Tensor]:
    note_backend("Sinkhorn kernel", backend)
    return import_module(f"relevance_gpu.ops.kernels.sinkhorn_{backend}").transport
