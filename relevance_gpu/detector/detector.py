"""The relevance detector."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from relevance_gpu.data.records import split_row
from relevance_gpu.detector.closeness import class_distances
from relevance_gpu.detector.memory import Memory
from relevance_gpu.detector.origins import Rows
from relevance_gpu.detector.results import Prepared, Triage
from relevance_gpu.detector.thresholds import conformal_threshold, require_negatives, within_budget
from relevance_gpu.errors import InputError
from relevance_gpu.ops.backends import Backends
from relevance_gpu.ops.tensors import full_precision
from relevance_gpu.scorers.knowledge import BatchScorer, Scores
from relevance_gpu.scorers.registry import scorer_for
from relevance_gpu.scorers.relevance.answers import most_informative
from relevance_gpu.scorers.relevance.by_kin import judge_of
from relevance_gpu.scorers.settings import require_count, require_share
from relevance_gpu.vocabulary.tree import plural

_DISOWNED = 0.1  # the relevance below which nothing passes for a member of a relevant class


class RelevanceDetector(Memory):
    """Sorts embeddings into known/unknown × relevant/irrelevant.

    It computes on the device of what it was fitted on, or where `.to` has moved it. Fitting,
    teaching and saving are inherited, and this class scores batches.

    Args:
        seed: Fixes every random choice.
        settings: The fields of `Settings`.
    """

    @property
    def known_looks(self) -> Tensor:
        """The examples' own embeddings, without their pictures'."""
        return split_row(self.known, self.settings.views, self.settings.meaning)[0]

    def describe(self, backends: Backends | None = None) -> str:
        """The device and the methods, and the `backends` that ran."""
        settings = self.settings
        parts = [
            f"device {self.known.device}",
            f"novelty {settings.novelty}",
            f"scorer {settings.name}",
        ]
        return ", ".join(parts + (backends.phrases() if backends else []))

    def looking_for(self) -> list[str]:
        """What the model takes to matter, such as `carnivores`. Only one with names can say."""
        if self.vocabulary is None:
            return []
        tree, knowledge = self.vocabulary.tree, self.knowledge()
        names = judge_of(knowledge, self.knowledge(at_fit=True), self.settings, self.seed).names
        assert names is not None
        groups = names.width.groups
        widest = [g for g in groups if not any(up in groups for up in [*tree.above(g)][1:])]
        said = [plural(tree.names[p.place].word) if p.exact else repr(p.text) for p in self.phrases]
        unnamed = [
            f"whatever looks like {name!r}"
            for name, placing in zip(self.classes, names.classes, strict=True)
            if name in self.relevant and not placing.kin
        ]
        return [*(plural(tree.names[group].word) for group in widest), *said, *unnamed]

    def prepare(
        self,
        batch: Any,
        origins: Tensor | None = None,
        scene: Prepared | None = None,
        objectness: Tensor | None = None,
    ) -> Prepared:
        """Wrap a batch so that its scene and clusters are found once, on first use.

        The result stands in for the batch in `triage`, `suggest` and `answers`, until `fit`.

        Args:
            batch: Embeddings [N, D].
            origins: With these, a row is also recognised by its picture and box.
            scene: Another prepared batch. Each row is then scored alone, as if it had been a row
                of that batch, and nothing is learnt again.
            objectness: For each row, from 0 to 1, how sure a finder is that it shows a whole thing.
        """
        if not isinstance(batch, Prepared):
            device = batch.device if isinstance(batch, Tensor) else torch.device("cpu")
            rows = self._rows(batch, origins, "batch")
        elif batch.fit is self._fit and batch.points.device == self.known.device:
            return batch
        else:
            rows, device = self._rows(batch.points, batch.origins, "batch"), batch.device
            scene, objectness = batch.scene, batch.objectness
        if scene is not None:
            self.check_options(independent=True)
            scene = self.prepare(scene)
        objectness = None if objectness is None else objectness.to(rows.points.device)
        return Prepared(rows.points, rows.origins, device, self._fit, scene, objectness)

    @full_precision
    def triage(
        self,
        batch: Any,
        independent: bool = False,
        threshold: float | None = None,
        top: int | None = None,
        false_alarm_rate: float | None = None,
    ) -> Triage:
        """Score a batch [N, D]. Give at most one of the last three arguments.

        Whatever they are, an image that was answered yes is relevant, and one answered no is not.
        Under the default scorer, nothing else makes a member of a relevant class `ID_I`, but what
        only passes for one is `OOD_I` once the answers or its objectness speak clearly against it.

        Args:
            batch: Embeddings, or what `prepare` made of them.
            independent: Score each image alone; otherwise the images inform each other.
            threshold: Use this in place of the stored threshold.
            top: An alert budget: the most relevant `top` unknown images are `OOD_R`.
            false_alarm_rate: An irrelevant image that is drawn like the `negatives` is called
                relevant with at most this probability.
        """
        prepared = self.prepare(batch)
        self.check_options(independent, threshold, top, false_alarm_rate)
        count, mode = len(prepared.points), (bool(independent), false_alarm_rate is not None)
        knowledge = self.knowledge(pooled=mode[1])
        with prepared.backends.recording():
            scorer = self.scorer(prepared, *mode)
            scores, clusters = scorer.scores(knowledge), scorer.clusters()
        answers = self._answers(prepared)
        relevance, unknown = self._weighed(scores, prepared, answers)
        relevance = torch.where(answers < 0, relevance, answers)
        if false_alarm_rate is not None:
            threshold = conformal_threshold(scores.relevance[count:], false_alarm_rate)
        if top is not None:
            relevant, threshold = within_budget(relevance, unknown & (answers != 0), top)
        else:
            threshold = self.threshold if threshold is None else float(threshold)
            relevant = relevance >= threshold
        if self.classes and self.settings.keeps_recognised:
            recognised = knowledge.relevant[scores.nearest_class[:count]] & ~unknown
            if false_alarm_rate is None:
                relevant = relevant | recognised
            else:  # a promised rate allows no exception, so the doubt falls on the class
                unknown = unknown | (recognised & ~relevant)
        device = prepared.device
        return Triage(
            relevance=relevance.to(device),
            novelty=scores.novelty[:count].to(device, copy=True),
            cluster=clusters[:count].to(device, copy=True),
            relevant=torch.where(answers < 0, relevant, answers > 0).to(device),
            unknown=unknown.to(device, copy=True),
            threshold=threshold,
            class_index=scores.nearest_class[:count].to(device),
            classes=list(self.classes),
            namesake=None if scores.namesake is None else scores.namesake[:count].to(device),
        )

    def check_options(
        self,
        independent: bool = False,
        threshold: float | None = None,
        top: int | None = None,
        false_alarm_rate: float | None = None,
    ) -> None:
        """Refuse what `triage` would refuse, before any time is spent on embedding."""
        self.settings.require_parts()
        if independent and not scorer_for(self.settings).scores_alone:
            raise InputError(
                "Cluster distances need the whole batch, so this detector cannot score "
                "independently. Use the default preset."
            )
        if sum(option is not None for option in (threshold, top, false_alarm_rate)) > 1:
            raise InputError("Give only one of threshold, top and false_alarm_rate.")
        if threshold is not None:
            require_share(threshold, "threshold", ends=True)
        if top is not None:
            require_count(top, "top", least=0)
        if false_alarm_rate is not None:
            require_share(false_alarm_rate, "false_alarm_rate", ends=False)
            require_negatives(len(self.negatives), false_alarm_rate)

    @full_precision
    def suggest(self, batch: Any, count: int) -> Tensor:
        """The rows to ask a person about next: at most `count`, none of them answered yet."""
        require_count(count, "count", least=0)
        prepared = self.prepare(batch)
        scorer = self.scorer(prepared, independent=False, pooled=False)
        answers = self._answers(prepared)
        relevance = self._weighed(scorer.scores(self.knowledge()), prepared, answers)[0]
        rows = most_informative(scorer.described(), relevance, answers >= 0, count, self.seed)
        return rows.to(prepared.device)

    def answers(self, batch: Any) -> Tensor:
        """For each row, 1 or 0 where its latest answer was yes or no, and otherwise −1."""
        prepared = self.prepare(batch)
        return self._answers(prepared).to(prepared.device)

    def last_answer(self, prepared: Prepared) -> Tensor:
        """For each row, the place in `answered` of its latest answer, or else −1."""
        if prepared.told is None or prepared.told[0] is not self.answered:
            told = Rows(self.answered, self.answered_origins)
            prepared.told = self.answered, prepared.last_in(told)
        return prepared.told[1]

    def named_classes(self, prepared: Prepared) -> Tensor:
        """For each row, the class that `add_class` last put it in, or else −1."""
        start = len(self.known) - len(self.added_origins)
        last = prepared.last_in(Rows(self.known[start:], self.added_origins))
        return pad(self.known_labels[start:], (0, 1), value=-1)[last]

    @full_precision
    def class_distances(self, prepared: Prepared, clusters: Tensor) -> Tensor:
        """Wasserstein distances [clusters, classes] from a triage's clusters to the classes."""
        settings, clusters = self.settings, clusters.to(self.known.device)
        layout = settings.views, settings.meaning
        points, known = (split_row(rows, *layout)[0] for rows in (prepared.points, self.known))
        with prepared.backends.recording():
            return class_distances(points, clusters, known, self.known_labels, settings, self.seed)

    def scorer(
        self, prepared: Prepared, independent: bool = False, pooled: bool = False
    ) -> BatchScorer:
        """The costly work on a batch, done on first use."""
        if (independent, pooled) not in prepared.scorers:
            points = torch.cat([prepared.points, self.negatives]) if pooled else prepared.points
            if prepared.scene is not None:
                scorer = self.scorer(prepared.scene, False, pooled).beside(points)
            else:
                kind, knowledge = scorer_for(self.settings), self.knowledge(pooled, at_fit=True)
                scorer = kind(points, knowledge, self.settings, self.seed, independent)
            prepared.scorers[independent, pooled] = scorer
        return prepared.scorers[independent, pooled]

    def _answers(self, prepared: Prepared) -> Tensor:
        answers = pad(self.answered_yes.to(torch.int8), (1, 0), value=-1)
        return answers.index_select(0, self.last_answer(prepared) + 1)

    def _weighed(self, scores: Scores, batch: Prepared, answers: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's relevance, and whether it is new. A doubtful box must say more for itself."""
        count = len(batch.points)
        plain, unknown = scores.relevance[:count], scores.unknown[:count]
        weighed = plain
        if (sure := batch.objectness) is not None:
            odds = plain * sure
            weighed = torch.where(sure < 1, odds / (odds + (1 - plain)).clamp_min(1e-30), plain)
        if self.classes and scorer_for(self.settings).gives_probability:
            matters = self.knowledge().relevant[scores.nearest_class[:count]]
            unknown = unknown | (matters & (weighed < _DISOWNED) & (answers < 0))
        return plain if sure is None else torch.where(unknown, weighed, plain), unknown
