"""One entry point to every clustering method, and what is done with its labels."""

import math
import warnings
from typing import Any, Literal

import torch
from torch import Tensor

from relevance_gpu.ops.backends import note_backend
from relevance_gpu.ops.neighbours import nearest
from relevance_gpu.ops.tensors import place_in_group, sample
from relevance_gpu.stages.cluster.lloyd import kmeans
from relevance_gpu.stages.own import own_labels

Method = Literal["kmeans", "hdbscan", "dbscan", "gmm"]

_MAX_CHOSEN_CLUSTERS = 500
_MAX_HOST_POINTS = 20_000
_DENSE_NEIGHBOURS = 5


def cluster(points: Tensor, method: Method | Any, k: int | None, seed: int) -> Tensor:
    """A label [N] in 0, 1, 2, … for every point, with no number unused.

    `k` is for K-means and the mixture; None takes √N, at most 500. The scikit-learn methods, and
    a user's own, see at most 20,000 points. Noise, and any point left out, joins its nearest
    clustered point.
    """
    k = min(k or min(math.isqrt(len(points)), _MAX_CHOSEN_CLUSTERS), len(points))
    if method == "kmeans" or len(points) <= _DENSE_NEIGHBOURS:
        note_backend("kmeans", "torch")
        labels = kmeans(points, k, seed)[0]
    else:
        seen = sample(points, _MAX_HOST_POINTS, seed)
        ours = isinstance(method, str)
        labels = _scikit_learn(seen, method, k, seed) if ours else own_labels(method, seen, seed)
        kept = labels >= 0 if labels.max() >= 0 else labels < 0
        labels = labels[kept][nearest(points, seen[kept], 1)[1][:, 0]]
    return labels.unique(return_inverse=True)[1]


def members(points: Tensor, clusters: Tensor, limit: int, seed: int) -> list[Tensor]:
    """Up to `limit` random points of each cluster, in the order of the cluster numbers."""
    kept = place_in_group(clusters, seed) < limit
    numbers, order = clusters[kept].sort(stable=True)
    return list(points[kept][order].split(numbers.unique(return_counts=True)[1].tolist()))


def purity(clusters: Tensor, labels: Tensor) -> float:
    """The share of points that have their cluster's commonest label."""
    pairs, counts = torch.stack([clusters, labels]).unique(dim=1, return_counts=True)
    largest = counts.new_zeros(int(clusters.max()) + 1).scatter_reduce(0, pairs[0], counts, "amax")
    return float(largest.sum() / len(labels))


def _scikit_learn(points: Tensor, method: Method, k: int, seed: int) -> Tensor:
    from sklearn.cluster import DBSCAN, HDBSCAN
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    note_backend(method, "scikit-learn (on the host)")
    points = points - points.mean(0)
    points = points / points.square().mean().sqrt().clamp_min(1e-30)  # their floors are absolute
    if method == "hdbscan":
        model = HDBSCAN(min_cluster_size=max(_DENSE_NEIGHBOURS, len(points) // 400), copy=True)
    elif method == "dbscan":  # the radius that makes three points in four core points
        radius = nearest(points, points, _DENSE_NEIGHBOURS)[0][:, -1].quantile(0.75)
        model = DBSCAN(eps=max(float(radius), 1e-6), min_samples=_DENSE_NEIGHBOURS)
    else:
        shape = "full" if len(points) > 2 * k * points.shape[1] else "diag"
        model = GaussianMixture(k, covariance_type=shape, reg_covar=1e-4, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than k
        labels = model.fit_predict(points.cpu().double().numpy())
    return torch.from_numpy(labels).to(points.device, torch.int64)
