"""The published method (Sitaldin, 2022): reduce, cluster, and measure distances to the classes."""

from dataclasses import replace
from typing import ClassVar, NoReturn

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.errors import InputError
from relevance_gpu.ops.neighbours import nearest
from relevance_gpu.ops.tensors import sample, unit
from relevance_gpu.scorers.knowledge import Knowledge, Scores
from relevance_gpu.scorers.novelty import SCORERS, detect
from relevance_gpu.scorers.parts import is_own
from relevance_gpu.scorers.relevance.answers import Correction, Described, Reach
from relevance_gpu.scorers.relevance.by_scene import SceneScorer
from relevance_gpu.scorers.relevance.calibration import (
    ENOUGH,
    Calibration,
    reconciled,
    stored_usual,
)
from relevance_gpu.scorers.settings import Settings
from relevance_gpu.stages.cluster import cluster, members
from relevance_gpu.stages.distance import (
    cluster_distances,
    nearest_point_distances,
    point_distances,
)
from relevance_gpu.stages.distance.gaussian import UNBOUNDED
from relevance_gpu.stages.own import own_distances
from relevance_gpu.stages.reduce import reduced

_NEAR = 0.5  # of the usual distance: what is nearer than this always stands out from chance


class DistanceScorer:
    """Relevance falls with an image's distance from the relevant classes.

    It passes ½ between the distance of held-out relevant examples and that of the usual images.
    Those are the fit's background and negatives, or with few of them the batch's new images too.
    """

    scores_alone: ClassVar[bool] = False
    reads_prompts: ClassVar[bool] = False
    reads_names: ClassVar[bool] = False
    gives_probability: ClassVar[bool] = False
    exports: ClassVar[bool] = False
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
        self._arranged: Knowledge | None = None

    @staticmethod
    def precompute(knowledge: Knowledge, settings: Settings, seed: int) -> None:
        """Nothing can be known before the batch is."""

    def beside(self, batch: Tensor) -> NoReturn:
        raise InputError("Cluster distances need the whole batch. Use the default preset.")

    def scores(self, knowledge: Knowledge) -> Scores:
        relevance = self.relevance(knowledge, self.settings)
        nearest_class = knowledge.labels[nearest(self.points, self.known, 1)[1][:, 0]]
        scores = Scores(relevance, self.novelty, self.unknown, nearest_class)
        if self.settings.calibrated:
            scores = reconciled(scores, knowledge, self.settings)
        if len(knowledge.answered):  # an answer counts where its nearest image of the batch lies
            rows = nearest(knowledge.answered, self.batch, 1)[1][:, 0]
            images = replace(self.described(), prior=scores.relevance.logit(1e-6))
            correction = Correction(
                images[rows], knowledge.answers, Reach.of(images.features[rows], knowledge.answers)
            )
            scores = replace(scores, relevance=correction(images).prior.sigmoid())
        return scores

    def relevance(self, knowledge: Knowledge, settings: Settings) -> Tensor:
        """Relevance [N] under the distance that `settings` names, on these clusters."""
        if self._arranged is None or not knowledge.same_classes(self._arranged):
            self._arrange(knowledge)  # on first use, and when a class was added or undone
        matters = knowledge.relevant[knowledge.labels]
        references = self._members(self.known[matters], knowledge.labels[matters])
        distances = self._measured(self.points, self.cluster, references, settings)
        if not settings.calibrated:
            return self._uncalibrated(distances, self.known[matters], references, settings)

        halves = [[part[start % len(part) :: 2] for part in references] for start in (0, 1)]
        held_out = torch.cat(halves[0]) if settings.unit == "point" else halves[0]
        own = combined_distances(held_out, halves[1], settings)
        usual = self._measured(self.usual, self.usual_cluster, references, settings)
        if len(usual) < ENOUGH:
            irrelevant = self.known[~matters], knowledge.labels[~matters]
            others = self._measured(*irrelevant, references, settings), distances[self.unknown]
            usual = torch.cat([usual, *others])
        usual = (
            usual if len(usual) else own / _NEAR
        )  # then nothing is new, and no alert is at stake
        return Calibration.of(-own, -usual, -_NEAR * usual.median())(-distances).sigmoid()

    def clusters(self) -> Tensor:
        return self.cluster

    def described(self) -> Described:
        points = unit(self.batch)
        nothing = points.new_zeros(len(points), 1)
        return Described(nothing[:, 0], normalize(points - points.mean(0), dim=1), nothing)

    def _members(self, points: Tensor, groups: Tensor) -> list[Tensor]:
        return members(points, groups, self.settings.sample, self.seed)

    def _measured(
        self, points: Tensor, groups: Tensor, references: list[Tensor], settings: Settings
    ) -> Tensor:
        """Each point's distance to the `references`: its own, or that of its group."""
        if len(points) == 0:
            return points.new_empty(0)
        if settings.unit == "point":
            return combined_distances(points, references, settings)
        distances = combined_distances(self._members(points, groups), references, settings)
        return distances[groups.unique(return_inverse=True)[1]]

    def _uncalibrated(
        self, distances: Tensor, examples: Tensor, references: list[Tensor], settings: Settings
    ) -> Tensor:
        """A model of version 0.2 or before keeps its relevance, d₀ / (d₀ + d)."""
        if settings.unit == "point":
            own = combined_distances(
                sample(examples, 4096, self.seed), references, settings
            ).median()
        else:
            own = combined_distances(references, references, settings).max()
        near = torch.maximum(_NEAR * distances.median(), own).clamp_min(1e-30)
        return near / (near + distances)

    def _arrange(self, knowledge: Knowledge) -> None:
        settings, clusterer = self.settings, self.settings.part("clusterer")
        usual = stored_usual(knowledge, self.seed) if settings.calibrated else self.batch[:0]
        rows = [knowledge.known, self.batch, usual]
        points = reduced(torch.cat(rows), settings.part("reduce"), settings.dimensions, self.seed)
        self.known, self.points, self.usual = points.split([len(part) for part in rows])
        self.novelty, self.unknown = self._novelty(knowledge)
        parts = [torch.ones_like(self.unknown)]
        if settings.split:
            parts = [part for part in (self.unknown, ~self.unknown) if part.any()]
        self.cluster = torch.full_like(self.unknown, -1, dtype=torch.int64)
        for part in parts:
            found = cluster(self.points[part], clusterer, settings.clusters, self.seed)
            self.cluster[part] = found + self.cluster.max() + 1
        # A distance depends on a cluster's size, so the usual images' are as large as the batch's.
        count = max(round(len(usual) * (int(self.cluster.max()) + 1) / len(self.batch)), 1)
        self.usual_cluster = self.cluster[:0]
        if len(usual):
            self.usual_cluster = cluster(self.usual, "kmeans", count, self.seed)
        self._arranged = knowledge

    def _novelty(self, knowledge: Knowledge) -> tuple[Tensor, Tensor]:
        settings = self.settings
        if settings.novelty == "contrast":  # it always reads the encoder's own space
            scores = SceneScorer(self.batch, knowledge, settings, self.seed, False).scores(
                knowledge
            )
            return scores.novelty, scores.unknown
        known, batch = (
            (self.known, self.points) if settings.split else (knowledge.known, self.batch)
        )
        kind = SCORERS[settings.novelty]
        return detect(kind, known, knowledge.labels, batch, settings.share_kept, self.seed)


def combined_distances(
    queries: Tensor | list[Tensor], references: list[Tensor], settings: Settings
) -> Tensor:
    """One distance to the `references` for each cluster in a list, or each row of a tensor."""
    if settings.combine == "nearest_point":
        return nearest_point_distances(queries, [torch.cat(references)])[:, 0]
    metric = UNBOUNDED.get(settings.distance, settings.distance)
    if is_own(metric):
        clusters = list(queries.split(1)) if isinstance(queries, Tensor) else queries
        matrix = own_distances(settings.part("distance"), clusters, references)
    elif isinstance(queries, Tensor):
        matrix = point_distances(queries, references, metric)
    else:
        matrix = cluster_distances(queries, references, metric, backend=settings.backend)
    return matrix.mean(1) if settings.combine == "mean" else matrix.amin(1)
