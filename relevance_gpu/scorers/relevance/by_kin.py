"""The default scorer: the model alone gives each object its verdict, and the batch sharpens it."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

from relevance_gpu.data.records import split_row
from relevance_gpu.scorers.knowledge import Knowledge, Scores
from relevance_gpu.scorers.novelty import SCORERS, detect
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.scorers.relevance.answers import Described, Nearness
from relevance_gpu.scorers.relevance.by_scene import (
    SceneScorer,
    examples_of,
    find_clusters,
    scenes_of,
)
from relevance_gpu.scorers.relevance.judge import Judge, Verdict
from relevance_gpu.scorers.relevance.pooling import Pool
from relevance_gpu.scorers.settings import Settings

_SURELY_NEW = 0.95  # the scene calls an object new only if it is newer than this share of a class
_TIE_BREAK = 1e-3  # the scene gives many objects that it recognises exactly even odds
_SURE = 1e-7  # as near to 0 or 1 as a probability gets


class KinScorer:
    """Scores `batch`. When `independent`, nothing is sharpened."""

    scores_alone: ClassVar[bool] = True
    reads_prompts: ClassVar[bool] = True
    reads_names: ClassVar[bool] = True
    gives_probability: ClassVar[bool] = True
    exports: ClassVar[bool] = True
    learns_from_batch: ClassVar[bool] = False

    def __init__(
        self,
        batch: Tensor,
        knowledge: Knowledge,
        settings: Settings,
        seed: int,
        independent: bool,
    ) -> None:
        self.batch, self.settings, self.seed = batch, settings, seed
        self.independent, self._fitted = independent, knowledge
        self._company: KinScorer | None = None
        self._read: tuple[Judge, Verdict] | None = None
        self._near: Nearness | None = None
        self._odds: tuple[Knowledge, Tensor] | None = None

    @staticmethod
    def precompute(knowledge: Knowledge, settings: Settings, seed: int) -> None:
        judge_of(knowledge, knowledge, settings, seed)

    def beside(self, batch: Tensor) -> Self:
        other = type(self)(batch, self._fitted, self.settings, self.seed, independent=True)
        other._company = self
        return other

    def scores(self, knowledge: Knowledge) -> Scores:
        judge, verdict = self._verdict(knowledge)
        alone, novelty, unknown = self._alone(knowledge), verdict.novelty, verdict.unknown
        company, pooled = self._company or self, alone
        if not judge.by_names:
            scene = self._scene.scores(knowledge.of_looks(self.settings))
            pooled = scene.relevance.logit(_SURE) + tuned.BENEFIT + _TIE_BREAK * alone
            alone = alone.maximum(pooled)
            if self.settings.novelty == "contrast":
                novelty, unknown = scene.novelty, unknown | self._surely_new(scene)
        elif not company.independent:
            pooled = self._pool(alone, company._alone(knowledge))
        capped = ((odds.sigmoid() * verdict.ceiling).logit(_SURE) for odds in (alone, pooled))
        relevance = sharpened(*capped).sigmoid()
        return Scores(relevance, novelty, unknown, verdict.nearest_class, verdict.namesake)

    def described(self) -> Described:
        return (self._read or self._verdict(self._fitted))[1].described

    def clusters(self) -> Tensor:
        if self.independent:
            return torch.full((len(self.batch),), -1, device=self.batch.device)
        return self._clusters

    @cached_property
    def _clusters(self) -> Tensor:
        if not self._verdict(self._fitted)[0].by_names:
            return self._scene.clusters()
        return find_clusters(self.described().features, self.settings, self.seed)

    @cached_property
    def _scene(self) -> SceneScorer:
        rows = self.batch[:, : self.batch.shape[1] - self.settings.meaning]
        if self._company:
            return self._company._scene.beside(rows)
        told, keep = (
            self._fitted.of_looks(self.settings),
            max(self.settings.share_kept, _SURELY_NEW),
        )
        settings = replace(self.settings, meaning=0, novelty="contrast", keep=keep)
        return SceneScorer(rows, told, settings, self.seed, self.independent)

    @cached_property
    def _pool(self) -> Pool:
        return Pool(self._looks, (self._company or self)._looks, self.seed)

    @property
    def _looks(self) -> Tensor:
        return split_row(self.batch, self.settings.views, self.settings.meaning)[0]

    def _surely_new(self, scene: Scores) -> Tensor:
        leeway = tuned.SCENE_LEEWAY * self.settings.leeway * (self.settings.keep is None)
        return scene.unknown & (scene.novelty > leeway) if leeway else scene.unknown

    def _alone(self, knowledge: Knowledge) -> Tensor:
        """Each object's log-odds from the model alone, with the answers."""
        if self._odds is None or self._odds[0] is not knowledge:
            judge, verdict = self._verdict(knowledge)
            self._odds = knowledge, judge.answered(verdict.described, knowledge, self._near).prior
        return self._odds[1]

    def _verdict(self, knowledge: Knowledge) -> tuple[Judge, Verdict]:
        """The batch is read again only when the classes change, and never for an answer."""
        settings = self.settings
        judge = judge_of(knowledge, self._fitted, settings, self.seed)
        if self._read is None or self._read[0] is not judge:
            verdict = judge.read(self.batch)
            if settings.novelty != "contrast" and len(knowledge.known):
                known = split_row(knowledge.known, settings.views, settings.meaning)[0]
                kind, keep = SCORERS[settings.novelty], settings.share_kept
                found = detect(kind, known, knowledge.labels, self._looks, keep, self.seed)
                verdict = replace(verdict, novelty=found[0], unknown=found[1])
            self._read, self._near = (judge, verdict), Nearness(verdict.described.features)
        return self._read


def judge_of(knowledge: Knowledge, fitted: Knowledge, settings: Settings, seed: int) -> Judge:
    """The judge of `knowledge`'s classes. That of the fit is kept, and the latest other one."""
    key = Judge, replace(settings, threshold=0.5), seed, knowledge.same_classes(fitted)
    judge = fitted.derived.get(key)
    if judge is None or not knowledge.same_classes(judge.knowledge):
        plain = replace(settings, meaning=0)
        scene = scenes_of(fitted.of_looks(settings), plain, seed)[0]
        examples = examples_of(knowledge.of_looks(settings), plain, seed)
        judge = fitted.derived[key] = Judge(scene, knowledge, examples, settings, seed)
    return judge


def sharpened(verdict: Tensor, pooled: Tensor) -> Tensor:
    """Log-odds that are ordered as `pooled` are, on the side of even odds that `verdict` is on."""
    side = torch.where(verdict >= 0, 1.0, -1.0)
    return side * (softplus(side * pooled) + 1e-3)
