"""The relevance scorers by name. A new one is a file in `relevance/` and a line here."""

from relevance_gpu.scorers.knowledge import BatchScorer
from relevance_gpu.scorers.relevance.by_distance import DistanceScorer
from relevance_gpu.scorers.relevance.by_kin import KinScorer
from relevance_gpu.scorers.relevance.by_scene import SceneScorer

SCORERS: dict[str, type[BatchScorer]] = {
    "kin": KinScorer,
    "scene": SceneScorer,
    "clusters": DistanceScorer,
}
