"""How far each cluster of a batch lies from each known class, in one call of the kernel."""

import math

from torch import Tensor

from relevance_gpu.ops.tensors import unit
from relevance_gpu.scorers.settings import Settings
from relevance_gpu.stages.cluster import members
from relevance_gpu.stages.distance import cluster_distances

_PAIRS_OF_POINTS = 1 << 24  # in the whole matrix, which bounds its cost
_SMALL = 1 << 16  # pairs of points that plain torch is through with before a kernel has loaded
_SAMPLE = (4, 64)  # the fewest and the most points that stand for a cluster or class


def class_distances(
    points: Tensor, clusters: Tensor, known: Tensor, labels: Tensor, settings: Settings, seed: int
) -> Tensor:
    """Distances [clusters, classes] between samples of the embeddings, scaled to length 1."""
    rows, columns = int(clusters.max()) + 1, len(labels.unique())
    if rows == 0 or columns == 0:
        return points.new_empty(rows, columns)
    affordable = math.isqrt(_PAIRS_OF_POINTS // (rows * columns))
    limit = min(max(affordable, _SAMPLE[0]), _SAMPLE[1], settings.sample)
    queries, references = (
        [unit(part) for part in members(*side, limit, seed)]
        for side in ((points, clusters), (known, labels))
    )
    own = sum(len(part) ** 2 for part in queries + references)
    small = own + sum(map(len, queries)) * sum(map(len, references)) <= _SMALL
    backend = "torch" if small and settings.backend == "auto" else settings.backend
    return cluster_distances(queries, references, "wasserstein", backend=backend)
