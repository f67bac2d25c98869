"""Grouping points into clusters."""

from relevance_gpu.stages.cluster.lloyd import elbow, kmeans
from relevance_gpu.stages.cluster.methods import Method, cluster, members, purity

__all__ = ["Method", "cluster", "elbow", "kmeans", "members", "purity"]
