"""Novelty scorers that judge one image at a time. High means never seen."""

from relevance_gpu.scorers.novelty.gaussian import (
    GEM,
    Mahalanobis,
    NormalisedMahalanobis,
    RelativeMahalanobis,
)
from relevance_gpu.scorers.novelty.knn import KNN
from relevance_gpu.scorers.novelty.linear import Energy, MaxSoftmax
from relevance_gpu.scorers.novelty.scorer import (
    Scorer,
    detect,
    held_out_scores,
    keep_threshold,
    prediction_bounds,
)

SCORERS: dict[str, type[Scorer]] = {
    "gem": GEM,
    "mahalanobis": Mahalanobis,
    "normalised_mahalanobis": NormalisedMahalanobis,
    "relative_mahalanobis": RelativeMahalanobis,
    "knn": KNN,
    "max_softmax": MaxSoftmax,
    "energy": Energy,
}

__all__ = ["SCORERS", "Scorer", "detect", "held_out_scores", "keep_threshold", "prediction_bounds"]
