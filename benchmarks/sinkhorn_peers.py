"""The peers of `sinkhorn.py`, each set up to do its best.

Every peer solves each cluster's self term once, where its own debiasing would solve it for every
pair, and batches pairs of like size.
"""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

os.environ.setdefault("KEOPS_VERBOSE", "0")

BLUR, SCALING = 0.05, 0.5

# Takes weights [B, n] and points [B, n, D] of two sides; returns the entropic cost [B].
Solver = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


class Batcher:
    """Feeds a solver padded batches of pairs."""

    def __init__(self, clusters: list[Tensor]) -> None:
        self.sizes = np.array([len(cluster) for cluster in clusters])
        self.points = pad_sequence(clusters, batch_first=True)
        weights = [torch.full_like(cluster[:, 0], 1 / len(cluster)) for cluster in clusters]
        self.weights = pad_sequence(weights, batch_first=True)

    def costs(self, solver: Solver, pairs: NDArray, entries: int) -> Tensor:
        """Solve `pairs` [P, 2] in batches of about `entries` cost entries."""
        sizes = self.sizes[pairs]
        classes = np.round(2 * np.log2(sizes)) @ [64, 1]  # half-octaves
        costs = self.points.new_empty(len(pairs))
        for kind in np.unique(classes):
            members = np.flatnonzero(classes == kind)
            step = max(1, entries // sizes[members].max(0).prod())
            for batch in np.split(members, range(step, len(members), step)):
                (i, j), (n, m) = pairs[batch].T, sizes[batch].max(0)
                sides = self.weights[i, :n], self.points[i, :n]
                sides += self.weights[j, :m], self.points[j, :m]
                with torch.no_grad():
                    costs[batch] = solver(*(side.contiguous() for side in sides))
        return costs

    def divergences(self, solver: Solver, queries: int, entries: int) -> Tensor:
        """Return S [Q, R] from the first `queries` clusters to the rest."""
        count = len(self.sizes)
        costs = self.costs(solver, all_pairs(queries, count), entries)
        own, cross = costs[:count], costs[count:].view(queries, -1)
        return cross - own[:queries, None] / 2 - own[queries:] / 2


def all_pairs(queries: int, count: int) -> NDArray:
    """Each cluster with itself, then each query with each reference."""
    cross = np.mgrid[:queries, queries:count].reshape(2, -1).T
    return np.concatenate([np.arange(count).repeat(2).reshape(-1, 2), cross])


def annealing_solvers(device: torch.device, dimension: int, diameter: float) -> dict[str, Solver]:
    """The installed peers that follow GeomLoss's schedule."""
    from geomloss import SamplesLoss

    settings = {"blur": BLUR, "scaling": SCALING, "diameter": diameter, "debias": False}
    solvers: dict[str, Solver] = {"GeomLoss dense": SamplesLoss(backend="tensorized", **settings)}
    # On a CPU in hundreds of dimensions, KeOps takes minutes just to lose its trial.
    if find_spec("pykeops") and (device.type == "cuda" or dimension < 100):
        solvers["GeomLoss KeOps"] = SamplesLoss(backend="online", **settings)
    if device.type == "cuda" and find_spec("flash_sinkhorn"):
        from flash_sinkhorn import SamplesLoss as FlashLoss

        for name, tf32 in (("flash-sinkhorn", False), ("flash-sinkhorn TF32", True)):
            solvers[name] = FlashLoss(half_cost=True, allow_tf32=tf32, **settings)
    return solvers


def pot_solver(iterations: int) -> Solver:
    """POT's batch solver. It does not anneal, so the iterations set its accuracy."""
    return partial(_pot, iterations=iterations)


def _pot(a: Tensor, x: Tensor, b: Tensor, y: Tensor, iterations: int) -> Tensor:
    from ot.batch import solve_batch

    a, b = a.clamp(min=1e-20), b.clamp(min=1e-20)
    cost = torch.cdist(x, y).square() / 2
    result = solve_batch(cost, BLUR**2, a, b, max_iter=iterations, tol=0, grad="detach")
    # The dual value is much nearer the limit than that of the unfinished plan.
    u, v = result.potentials
    return BLUR**2 * ((a * (u - a.log())).sum(1) + (b * (v - b.log())).sum(1))
