"""A user's own scoring function, with novelty, clusters, a threshold and answers put round it."""

from dataclasses import replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from relevance_gpu.ops.tensors import place_in_group
from relevance_gpu.scorers.knowledge import Knowledge, Scores
from relevance_gpu.scorers.relevance.answers import Correction, Described, Reach
from relevance_gpu.scorers.relevance.by_scene import SceneScorer
from relevance_gpu.scorers.relevance.calibration import (
    ENOUGH,
    Calibration,
    reconciled,
    stored_usual,
)
from relevance_gpu.scorers.settings import Settings
from relevance_gpu.stages.own import own_scores

_FOLDS = 5


class FunctionScorer:
    """Ranks `batch` by `function(batch, known, relevant)`. All else is the scene scorer's."""

    scores_alone: ClassVar[bool] = True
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
        scene: SceneScorer | None = None,
    ) -> None:
        self.batch, self.settings, self.seed, self._fitted = batch, settings, seed, knowledge
        self._scene = scene or SceneScorer(batch, knowledge, settings, seed, independent)
        self._company = None if independent else self
        self._read: tuple[Knowledge, Calibration, Tensor] | None = None

    @staticmethod
    def precompute(knowledge: Knowledge, settings: Settings, seed: int) -> None:
        _scores_at_fit(knowledge, settings, seed)

    def beside(self, batch: Tensor) -> Self:
        scene = self._scene.beside(batch)
        other = type(self)(batch, self._fitted, self.settings, self.seed, True, scene)
        other._company = self
        return other

    def scores(self, knowledge: Knowledge) -> Scores:
        scene, (calibration, scores) = self._scene.scores(knowledge), self._reading(knowledge)
        scene = replace(scene, relevance=calibration(scores).sigmoid())
        scene = reconciled(scene, knowledge, self.settings)
        relevance = scene.relevance
        if len(knowledge.answers):
            asked = calibration(_scored(knowledge.answered, knowledge, self.settings))
            scorer = self._scene.beside(knowledge.answered)
            told = replace(scorer.described(), prior=asked).without_cues()
            reach = Reach.of(told.features, knowledge.answers)
            images = replace(self.described(), prior=relevance.logit(1e-6))
            relevance = Correction(told, knowledge.answers, reach)(images).prior.sigmoid()
        return replace(scene, relevance=relevance)

    def clusters(self) -> Tensor:
        return self._scene.clusters()

    def described(self) -> Described:
        return self._scene.described().without_cues()

    def _reading(self, knowledge: Knowledge) -> tuple[Calibration, Tensor]:
        """The function is called again only when the classes change, and never for an answer."""
        if self._read is None or not knowledge.same_classes(self._read[0]):
            scores = _scored(self.batch, knowledge, self.settings)
            self._read = knowledge, self._calibration(knowledge, scores), scores
        return self._read[1:]

    def _calibration(self, knowledge: Knowledge, scores: Tensor) -> Calibration:
        if self._company not in (None, self):
            return self._company._reading(knowledge)[0]
        relevant, irrelevant, usual = _scores_at_fit(knowledge, self.settings, self.seed)
        if len(usual) < ENOUGH:
            new = scores[self._scene.scores(knowledge).unknown] if self._company else scores[:0]
            usual = torch.cat([usual, irrelevant, new])
        if len(usual) == 0:  # with its columns reversed, an example is like nothing that is known
            usual = _scored(knowledge.known.flip(1), knowledge, self.settings)
        return Calibration.of(relevant, usual)


def _scored(rows: Tensor, knowledge: Knowledge, settings: Settings) -> Tensor:
    """The function sees each object's own embedding, without its picture's."""
    batch, known = (part.chunk(settings.views, 1)[0] for part in (rows, knowledge.known))
    return own_scores(settings.part("scorer"), batch, known, knowledge.relevant[knowledge.labels])


def _scores_at_fit(knowledge: Knowledge, settings: Settings, seed: int) -> tuple[Tensor, ...]:
    """Those of held-out relevant examples, of irrelevant ones, and of the stored usual rows."""
    if (key := (FunctionScorer, seed)) not in knowledge.derived:
        known, labels = knowledge.known, knowledge.labels
        folds, alone = place_in_group(labels, seed) % _FOLDS, labels.bincount()[labels] == 1
        held_out = known.new_zeros(len(known))
        for fold in folds.unique():
            kept = (folds != fold) | alone  # a class's only example cannot be held out
            rest = replace(knowledge, known=known[kept], labels=labels[kept])
            held_out[folds == fold] = _scored(known[folds == fold], rest, settings)
        rows, matters = stored_usual(knowledge, seed), knowledge.relevant[labels]
        usual = _scored(rows, knowledge, settings) if len(rows) else held_out[:0]
        knowledge.derived[key] = held_out[matters], held_out[~matters], usual
    return knowledge.derived[key]
