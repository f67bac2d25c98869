"""The `scene` scorer: learn a scene, build a model in it, and read each image with that model."""

import math
from copy import copy
from dataclasses import replace
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from relevance_gpu.ops.backends import note_backend
from relevance_gpu.ops.tensors import row_argmax, sample, unit
from relevance_gpu.scorers.knowledge import Knowledge, Scores
from relevance_gpu.scorers.novelty import SCORERS, detect
from relevance_gpu.scorers.relevance.answers import Described
from relevance_gpu.scorers.relevance.examples import Examples
from relevance_gpu.scorers.relevance.model import Model, Reading
from relevance_gpu.scorers.relevance.scene import Scene, spherical_means
from relevance_gpu.scorers.relevance.usual import usual_image
from relevance_gpu.scorers.settings import Settings
from relevance_gpu.stages.cluster import cluster

STORED_IMAGES = 8192
"""The most that a scene takes from the background and the negatives, and from a batch."""
_MOST_CLUSTERS = 500


class SceneScorer:
    """Scores `batch`. When `independent`, the scene holds none of it, and is learnt only once."""

    scores_alone: ClassVar[bool] = True
    reads_prompts: ClassVar[bool] = True
    reads_names: ClassVar[bool] = False
    gives_probability: ClassVar[bool] = False
    exports: ClassVar[bool] = True
    learns_from_batch: ClassVar[bool] = True

    def __init__(
        self,
        batch: Tensor,
        knowledge: Knowledge,
        settings: Settings,
        seed: int,
        independent: bool,
    ) -> None:
        self.batch, self.settings, self.seed = batch, settings, seed
        self.independent = independent
        fitted = knowledge, settings, seed
        self._models = _without_batch(*fitted) if independent else _Models(batch, *fitted)
        self._read: tuple[Model, Reading] | None = None
        self._clusters: Tensor | None = None
        self._fitted = knowledge

    @staticmethod
    def precompute(knowledge: Knowledge, settings: Settings, seed: int) -> None:
        examples_of(knowledge, settings, seed)

    def beside(self, batch: Tensor) -> Self:
        other = copy(self)
        other.batch, other.independent = batch, True
        other._read = other._clusters = None
        return other

    def scores(self, knowledge: Knowledge) -> Scores:
        model, reading = self._reading(knowledge)
        relevance = model.answered(reading.described, knowledge).prior.sigmoid() * reading.ceiling
        return Scores(relevance, reading.novelty, reading.unknown, reading.nearest_class)

    def described(self) -> Described:
        return (self._read or self._reading(self._fitted))[1].described

    def clusters(self) -> Tensor:
        if self.independent:
            return torch.full((len(self.batch),), -1, device=self.batch.device)
        if self._clusters is None:
            self._clusters = find_clusters(self.described().features, self.settings, self.seed)
        return self._clusters

    def _reading(self, knowledge: Knowledge) -> tuple[Model, Reading]:
        """The batch is read again only when the classes change, and never for an answer."""
        model, settings = self._models.of(knowledge), self.settings
        if self._read is None or self._read[0] is not model:
            if self.independent or len(self.batch) > STORED_IMAGES:
                reading = model.read(self.batch)
            else:
                reading = model.read_scene(len(self.batch))
            if settings.novelty != "contrast" and model.contrast:
                known, batch = (
                    x.chunk(settings.views, 1)[0] for x in (knowledge.known, self.batch)
                )
                kind, keep = SCORERS[settings.novelty], settings.share_kept
                novelty, unknown = detect(kind, known, knowledge.labels, batch, keep, self.seed)
                reading = replace(reading, novelty=novelty, unknown=unknown)
            self._read = model, reading
        return self._read


class _Models:
    """A scene for each view, and the model of the classes that were last asked for."""

    def __init__(self, batch: Tensor, knowledge: Knowledge, settings: Settings, seed: int) -> None:
        self.settings, self.seed = settings, seed
        examples = examples_of(knowledge, settings, seed)
        stored = torch.cat([knowledge.background, knowledge.negatives])
        drawn = [sample(rows, STORED_IMAGES, seed) for rows in (stored, batch)]
        points = unit(torch.cat(drawn).unflatten(1, (settings.views, -1)))
        holds = len(drawn[1]) / max(len(batch), 1)
        self.scenes = [
            _scene(points[:, view], len(drawn[0]), holds, examples, view, seed)
            for view in range(settings.views)
        ]
        self._model: Model | None = None

    def of(self, knowledge: Knowledge) -> Model:
        if self._model is None or not knowledge.same_classes(self._model.knowledge):
            examples, keep = (
                examples_of(knowledge, self.settings, self.seed),
                self.settings.share_kept,
            )
            self._model = Model(self.scenes, knowledge, examples, keep, self.seed)
        return self._model


def _without_batch(knowledge: Knowledge, settings: Settings, seed: int) -> _Models:
    if (key := (_Models, settings, seed)) not in knowledge.derived:
        knowledge.derived[key] = _Models(knowledge.known[:0], knowledge, settings, seed)
    return knowledge.derived[key]


def scenes_of(knowledge: Knowledge, settings: Settings, seed: int) -> list[Scene]:
    """For each view, the scene of the background and the negatives alone."""
    return _without_batch(knowledge, settings, seed).scenes


def _scene(
    points: Tensor, stored: int, holds: float, examples: Examples, view: int, seed: int
) -> Scene:
    """The first `stored` of the `points` came with the fit, and the rest are the batch's."""
    outside = torch.cat([examples.irrelevant_means[:, view], points[:stored]])
    relevant = examples.means[:, view], examples.errors[:, view]
    centre, say = usual_image(outside, points[stored:], *relevant)
    weights = pad(say.expand(len(points) - stored), (stored, 0), value=1)
    return Scene(points, weights, centre, holds, seed)


def examples_of(knowledge: Knowledge, settings: Settings, seed: int) -> Examples:
    if (key := (Examples, settings.views, seed)) not in knowledge.derived:
        known = knowledge.known, knowledge.labels, knowledge.relevant
        knowledge.derived[key] = Examples.of(*known, settings.views, seed)
    return knowledge.derived[key]


def find_clusters(features: Tensor, settings: Settings, seed: int) -> Tensor:
    if settings.clusterer == "kmeans" and settings.clusters is None:
        return _quick_clusters(features, seed)
    rounded = features.round(decimals=3)  # so that copies stay together
    return cluster(rounded, settings.part("clusterer"), settings.clusters, seed)


def _quick_clusters(features: Tensor, seed: int) -> Tensor:
    """K-means with K = √N, or fewer where the rows are copies."""
    note_backend("kmeans", "torch")
    count = min(math.isqrt(len(features)), _MOST_CLUSTERS)
    means = spherical_means(sample(features, STORED_IMAGES, seed), count, seed)[1]
    means = normalize(means).T
    labels = torch.cat([row_argmax(tile @ means) for tile in features.split(65_536)])
    return (labels.new_zeros(count).index_fill(0, labels, 1).cumsum(0) - 1)[labels]
