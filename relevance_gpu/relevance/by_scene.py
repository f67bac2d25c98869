"""The default method: build a scene, place the batch in it, and read both scores from there."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.cluster import cluster
from relevance_gpu.novelty import SCORERS, held_out_scores, keep_threshold
from relevance_gpu.relevance.affinity import Affinity
from relevance_gpu.relevance.calibration import Calibration
from relevance_gpu.relevance.contrast import contrast
from relevance_gpu.relevance.feedback import correction
from relevance_gpu.relevance.knowledge import Knowledge, Scores
from relevance_gpu.relevance.prompts import prompt_logits
from relevance_gpu.relevance.prototypes import class_means, relevant_prototypes
from relevance_gpu.relevance.scene import Placed, Scene, others_like
from relevance_gpu.relevance.settings import Settings
from relevance_gpu.relevance.usual import usual_view
from relevance_gpu.tensors import distinct, place_in_group, sample, unit

SCENE_IMAGES = 4096
"""The most that the scene takes from each of: the known images, the stored ones, the batch."""
_MIN_PER_CLASS = 16
_MAX_PER_ADDED_CLASS = 256
_MAX_TAUGHT = 1024
_FEATURE_SMOOTHING = 0.7


class SceneScorer:
    """Scores `batch`. When `independent`, the scene holds none of it."""

    def __init__(
        self, batch: Tensor, knowledge: Knowledge, settings: Settings, seed: int, independent: bool
    ) -> None:
        self.batch, self.settings, self.seed, self.independent = batch, settings, seed, independent
        known, labels = knowledge.known[: knowledge.fitted], knowledge.labels[: knowledge.fitted]
        classes = len(labels.unique())
        limit = max(_MIN_PER_CLASS, SCENE_IMAGES // max(classes, 1))
        rows = place_in_group(labels, seed) < limit
        known, self.labels = known[rows], labels[rows]
        self.scene = self._build(known, knowledge)
        self.placed = self.scene.place(batch)

    def scores(self, knowledge: Knowledge) -> Scores:
        novelty, unknown, unknown_nodes, nearest_class = self._novelty(knowledge)
        taught, answers = self._taught(knowledge)
        everyone = [(self.batch, self.placed)]
        if len(taught):
            everyone.append((taught, self.scene.place(taught)))
        logits = self._prior(knowledge, unknown_nodes, everyone)
        if len(taught):
            features = self._features(everyone[1][1])
            logits[0] += correction(self.features(), features, logits[1], answers, self.seed)
        return Scores(logits[0].sigmoid(), novelty, unknown, nearest_class)

    def clusters(self) -> Tensor:
        return self._clusters

    @cached_property
    def _clusters(self) -> Tensor:
        if self.independent:
            return torch.full((len(self.batch),), -1, device=self.batch.device)
        return cluster(self.features(), self.settings.clusterer, self.settings.clusters, self.seed)

    def features(self) -> Tensor:
        return self._batch_features

    @cached_property
    def _batch_features(self) -> Tensor:
        return self._features(self.placed)

    @cached_property
    def _node_features(self) -> Tensor:
        return self.scene.diffuse(self.scene.nodes.features, _FEATURE_SMOOTHING)

    def _features(self, placed: Placed) -> Tensor:
        return placed.blend(placed.features, self._node_features, _FEATURE_SMOOTHING)

    def _build(self, known: Tensor, knowledge: Knowledge) -> Scene:
        matters = knowledge.relevant[self.labels]
        stored = torch.cat([knowledge.background, knowledge.negatives])
        stored = sample(stored, SCENE_IMAGES, self.seed)
        batch = self.batch[:0] if self.independent else sample(self.batch, SCENE_IMAGES, self.seed)
        others = torch.cat([stored, batch])
        rows = distinct(others)
        stored, batch = others[rows[rows < len(stored)]], others[rows[rows >= len(stored)]]
        prototypes = class_means(known[matters], self.labels[matters])
        typical = _typical(unit(known[matters]), prototypes)
        outside = torch.cat([known[~matters], stored])
        centre, usual = usual_view(unit(outside), unit(batch), prototypes, typical)
        usual = torch.cat([~matters, usual[len(outside) - len(stored) :]])
        return Scene(known, torch.cat([stored, batch]), centre, usual, self.seed)

    def _prior(
        self, knowledge: Knowledge, unknown_nodes: Tensor, everyone: list[tuple[Tensor, Placed]]
    ) -> list[Tensor]:
        """Log-odds for each set of images, from the examples and the prompts."""
        scene = self.scene
        logits = [points.new_full((len(points),), -20.0) for points, _ in everyone]
        prototypes = relevant_prototypes(knowledge, scene.centre, self.seed)
        if len(prototypes):
            affinity = Affinity(scene, prototypes, unknown_nodes)
            cues = [affinity.cues(placed) for _, placed in everyone]
            order, level = affinity.nodes.unbind(1) if self.independent else cues[0]
            calibration = Calibration(order, level, scene.usual.sum())
            logits = [calibration.logits(*cue) for cue in cues]
        if len(knowledge.prompts):
            words = (prompt_logits(scene, knowledge.prompts, *images) for images in everyone)
            logits = list(map(torch.maximum, logits, words))
        return logits

    def _taught(self, knowledge: Knowledge) -> tuple[Tensor, Tensor]:
        """Images with a yes or no: feedback and, once anything is a no, the known ones too."""
        matters = knowledge.relevant[knowledge.labels]
        no = torch.cat([knowledge.known[~matters], knowledge.negatives])
        if len(no) + len(knowledge.feedback) == 0:
            return no, knowledge.answers
        yes, no = (sample(p, _MAX_TAUGHT, self.seed) for p in (knowledge.known[matters], no))
        answers = torch.arange(len(yes) + len(no), device=no.device) < len(yes)
        return torch.cat([yes, no, knowledge.feedback]), torch.cat([answers, knowledge.answers])

    def _novelty(self, knowledge: Knowledge) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Novelty, which images and which nodes are unknown, and each image's nearest class."""
        scene, placed, count = self.scene, self.placed, self.scene.known_count
        if len(knowledge.known) == 0:
            ones = self.batch.new_ones(len(self.batch))
            return ones, ones.bool(), torch.ones_like(scene.usual), -ones.long()
        labels = torch.cat([self.labels, self.labels.new_zeros(1)])
        to_known, nearest_class = placed.to_known, labels[placed.nearest_known]
        nodes_to_known = scene.nodes.to_known
        added_labels = knowledge.labels[knowledge.fitted :]
        if len(added_labels):
            rows = place_in_group(added_labels, self.seed) < _MAX_PER_ADDED_CLASS
            added = scene.centred(knowledge.known[knowledge.fitted :][rows])
            found = [others_like(scene.centred(t), added) for t in self.batch.split(16_384)]
            cosines = torch.cat([c for c, _ in found])
            classes = added_labels[rows][torch.cat([r[:, 0] for _, r in found])]
            nearest_class = torch.where(cosines[:, 0] >= to_known[:, 0], classes, nearest_class)
            to_known = torch.cat([to_known, cosines], 1).topk(10).values
            nodes_to_known = (
                torch.cat([nodes_to_known, others_like(scene.points, added)[0]], 1).topk(10).values
            )
        sizes = knowledge.labels.bincount()
        k = int((sizes.median() - 1).clamp(1, 10))
        novelty, nodes = contrast(scene, placed, to_known, nodes_to_known, k)
        held_out = nodes[:count]
        threshold = keep_threshold(held_out, self.settings.keep) if count else 0.0
        unknown_nodes = nodes > held_out.quantile(_QEK) if count else nodes > 0
        if self.settings.novelty != "contrast":
            kind, known = SCORERS[self.settings.novelty], (knowledge.known, knowledge.labels)
            novelty = kind().fit(*known)(self.batch)
            threshold = keep_threshold(held_out_scores(kind, *known, self.seed), self.settings.keep)
        return novelty, novelty > threshold, unknown_nodes, nearest_class


_QEK = 0.9


def _typical(examples: Tensor, prototypes: Tensor) -> Tensor:
    """The median cosine of an example to its nearest prototype."""
    if len(examples) == 0:
        return examples.new_ones(())
    return (examples @ normalize(prototypes, dim=1).T).amax(1).median()
