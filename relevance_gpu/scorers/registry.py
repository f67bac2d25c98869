"""The relevance scorers by name. A new one is a file in `relevance/` and a line here."""

from relevance_gpu.errors import require_among
from relevance_gpu.scorers.knowledge import BatchScorer
from relevance_gpu.scorers.parts import is_own
from relevance_gpu.scorers.relevance.by_distance import DistanceScorer
from relevance_gpu.scorers.relevance.by_function import FunctionScorer
from relevance_gpu.scorers.relevance.by_kin import KinScorer
from relevance_gpu.scorers.relevance.by_scene import SceneScorer
from relevance_gpu.scorers.settings import Settings

SCORERS: dict[str, type[BatchScorer]] = {
    "kin": KinScorer,
    "scene": SceneScorer,
    "clusters": DistanceScorer,
}


def scorer_for(settings: Settings) -> type[BatchScorer]:
    if is_own(settings.scorer):
        return FunctionScorer
    require_among([settings.scorer], SCORERS, "scorer")
    return SCORERS[settings.scorer]
