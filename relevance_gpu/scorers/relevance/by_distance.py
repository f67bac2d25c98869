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
from relevance_gpu.scorers.relevance.answers import Correction, Described, Reach
from relevance_gpu.scorers.relevance.by_scene import SceneScorer
from relevance_gpu.scorers.settings import Settings
from relevance_gpu.stages.cluster import cluster, members
from relevance_gpu.stages.distance import (
    cluster_distances,
    nearest_point_distances,
    point_distances,
)
from relevance_gpu.stages.distance.gaussian import UNBOUNDED
from relevance_gpu.stages.reduce import umap_backend, umap_embed

_NEAR = 0.5  # of the batch's median distance


class DistanceScorer:
    """Relevance is d₀ / (d₀ + d) for an image at distance d from the relevant classes.

    d₀, where relevance passes ½, needs no labels: it is half the median d of the batch, or the
    largest d of a relevant class itself if that is more.
    """

    scores_alone: ClassVar[bool] = False
    reads_prompts: ClassVar[bool] = False
    reads_names: ClassVar[bool] = False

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

    @staticmethod
    def backends(settings: Settings, device: torch.device) -> list[str]:
        parts = [f"distance {settings.distance}"]
        if settings.reduce == "umap":
            parts.append(f"UMAP to {settings.dimensions}-D by {umap_backend(device)}")
        return parts

    def beside(self, batch: Tensor) -> NoReturn:
        raise InputError("Cluster distances need the whole batch. Use the default preset.")

    def scores(self, knowledge: Knowledge) -> Scores:
        relevance = self.relevance(knowledge, self.settings)
        if len(knowledge.answered):  # an answer counts where its nearest image of the batch lies
            rows = nearest(knowledge.answered, self.batch, 1)[1][:, 0]
            images = replace(self.described(), prior=relevance.logit(1e-6))
            correction = Correction(
                images[rows], knowledge.answers, Reach.of(images.features[rows], knowledge.answers)
            )
            relevance = correction(images).prior.sigmoid()
        nearest_class = knowledge.labels[nearest(self.points, self.known, 1)[1][:, 0]]
        return Scores(relevance, self.novelty, self.unknown, nearest_class)

    def relevance(self, knowledge: Knowledge, settings: Settings) -> Tensor:
        """Relevance [N] under the distance that `settings` names, on these clusters."""
        if self._arranged is None or not knowledge.same_classes(self._arranged):
            self._arrange(knowledge)  # on first use, and when a class was added or undone
        matters = knowledge.relevant[knowledge.labels]
        known, labels = self.known[matters], knowledge.labels[matters]
        references = members(known, labels, settings.sample, self.seed)
        if settings.unit == "point":
            distances = combined_distances(self.points, references, settings)
            own = combined_distances(sample(known, 4096, self.seed), references, settings).median()
        else:
            clusters = members(self.points, self.cluster, settings.sample, self.seed)
            both = combined_distances([*clusters, *references], references, settings)
            distances, own = both[self.cluster], both[len(clusters) :].max()
        near = torch.maximum(_NEAR * distances.median(), own).clamp_min(1e-30)
        return near / (near + distances)

    def clusters(self) -> Tensor:
        return self.cluster

    def described(self) -> Described:
        points = unit(self.batch)
        nothing = points.new_zeros(len(points), 1)
        return Described(nothing[:, 0], normalize(points - points.mean(0), dim=1), nothing)

    def _arrange(self, knowledge: Knowledge) -> None:
        settings, count = self.settings, len(knowledge.known)
        self._arranged = knowledge
        points = torch.cat([knowledge.known, self.batch])
        if settings.reduce == "umap":
            points = umap_embed(points, settings.dimensions, self.seed)
        self.known, self.points = points[:count], points[count:]
        self.novelty, self.unknown = self._novelty(knowledge)
        parts = [torch.ones_like(self.unknown)]
        if settings.split:
            parts = [part for part in (self.unknown, ~self.unknown) if part.any()]
        self.cluster = torch.full_like(self.unknown, -1, dtype=torch.int64)
        for part in parts:
            found = cluster(self.points[part], settings.clusterer, settings.clusters, self.seed)
            self.cluster[part] = found + self.cluster.max() + 1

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
    if isinstance(queries, Tensor):
        matrix = point_distances(queries, references, metric)
    else:
        matrix = cluster_distances(queries, references, metric, backend=settings.backend)
    return matrix.mean(1) if settings.combine == "mean" else matrix.amin(1)
