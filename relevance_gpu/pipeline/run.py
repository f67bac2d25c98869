"""One batch under one model: its tables, the questions to ask about it, and the answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from relevance_gpu.data.records import as_label
from relevance_gpu.detector import Prepared, RelevanceDetector
from relevance_gpu.detector.history import last_added
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline.examples import add_examples
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.pipeline.ranking import rank
from relevance_gpu.scorers.settings import require_count
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.results import UNANSWERED, YES, Results
from relevance_gpu.store.run import StoredRun
from relevance_gpu.store.tables import Tables, clusters_table

ObjectRows: TypeAlias = Iterable[Mapping[str, Any]] | pa.Table
"""Rows of `Run.objects` or `Run.pictures`. Their `id` and `object` say which are meant."""


class ScoredRun:
    """A batch and a model. Its tables follow the model as that learns."""

    def __init__(
        self, stored: StoredRun, model: ModelFiles, threshold: float | None = None
    ) -> None:
        self.stored, self.model = stored, model
        self.originals = Pictures(None)
        self.threshold = threshold
        """If set, it replaces the cut that `triage` was given."""
        self._prepared = self.detector.prepare(
            stored.embeddings, stored.origins, objectness=stored.objectness
        )
        self._measured_to: Tensor | None = None  # the known rows that `_distances` was measured to
        self._rank()

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.results.counts.items())
        return f"<Run: {counts}; alerts {int(self.results.alert.sum()):,}; {self.backends}>"

    @property
    def detector(self) -> RelevanceDetector:
        return self.model.detector

    @property
    def skipped(self) -> list[tuple[str, str]]:
        """The id of each file that could not be read, and the reason."""
        return self.stored.skipped

    @property
    def backends(self) -> str:
        """The device, and what ran each stage."""
        return self.detector.describe(self._prepared.backends)

    @property
    def prepared(self) -> Prepared:
        self._prepared = self.detector.prepare(self._prepared)  # the same, unless the model moved
        return self._prepared

    @property
    def results(self) -> Results:
        if self._ranked != (self.model.state, self.threshold):
            self._rank()
        return self._results

    @property
    def pictures(self) -> pa.Table:
        """results.csv: a row for each picture, alerts first."""
        return self._tables.pictures(self.results)

    @property
    def objects(self) -> pa.Table:
        """objects.csv: a row for each object, alerts first."""
        return self._tables.objects(self.results)

    @property
    def clusters(self) -> pa.Table:
        """clusters.csv: the distance from each cluster to each known class."""
        return clusters_table(self.results)

    def suggest(self, count: int) -> list[dict[str, Any]]:
        """The objects to ask a person about next, as rows of `objects`."""
        entries = self.results.entry_of[self.suggest_rows(count)]
        return self._tables.objects(self.results, entries).to_pylist()

    def answer(self, objects: ObjectRows, relevant: Sequence[bool] | bool) -> None:
        """Teach the model a yes or no for each object, or one for them all."""
        self.answer_rows(self.stored.rows_of(objects), relevant)

    def name_class(self, name: str, objects: ObjectRows, relevant: bool | None = None) -> None:
        """Make these objects examples of a known class.

        Unless `relevant` says otherwise, a class keeps its relevance and a new one is relevant.
        """
        self.name_rows(name, self.stored.rows_of(objects), relevant)

    def undo(self) -> int:
        """Take back the last change to the model, and return how many objects it was about."""
        if not self.detector.additions:
            raise InputError("There is nothing to undo.")
        told = last_added(self.detector)
        if len(told.points) and not (self.prepared.last_in(told) >= 0).any():
            raise InputError("There is nothing to undo here: the last answer was in another run.")
        self.detector.undo()
        return len(told.points)

    def suggest_rows(self, count: int) -> np.ndarray:
        """The stored rows to ask about, each from a different unanswered event."""
        require_count(count, "count", least=0)
        results, event = self.results, self.stored.event
        settled = event[results.row[results.answer != UNANSWERED]]
        wanted = 8 * count  # objects of one event tend to be suggested together
        while True:
            offered = self.detector.suggest(self.prepared, wanted).cpu().numpy()
            rows = offered[~np.isin(event[offered], settled) & ~self.stored.empty[offered]]
            rows = rows[np.sort(np.unique(event[rows], return_index=True)[1])]
            if len(rows) >= count or len(offered) < wanted:
                return rows[:count]
            wanted *= 4

    def answer_rows(self, shown: np.ndarray, relevant: Sequence[bool] | bool) -> int:
        """A yes is about the row that was shown. A no is also about the rest of its event.

        Returns how many rows' answers changed.
        """
        given = np.asarray(relevant.cpu() if isinstance(relevant, Tensor) else relevant)
        if given.shape not in ((), shown.shape) or not set(given.ravel().tolist()) <= {False, True}:
            raise InputError(f"Give one true or false for each of the {len(shown)} objects.")
        yes, event, before = (
            np.broadcast_to(given.astype(bool), shown.shape),
            self.stored.event,
            self.answers,
        )
        rest = np.flatnonzero(np.isin(event, event[shown[~yes]]) & (before == UNANSWERED))
        rest = np.setdiff1d(rest, shown)
        changed = before[shown] != yes
        rows = np.concatenate([rest, shown[changed]])
        if len(rows):
            answers = np.concatenate([np.zeros(len(rest), bool), yes[changed]])
            points, origins = self.stored.embeddings[rows], self.stored.origins[rows]
            self.detector.add_feedback(points, answers, origins)
        return len(rows)

    def spelling(self, typed: str) -> str:
        """A class's name as the model has it, whatever the case that it was typed in."""
        name, classes = as_label(typed) or "", self.detector.classes
        if not name or not name.isprintable():
            raise InputError("A class needs a name of printable characters.")
        if name in classes:
            return name
        return next((each for each in classes if each.casefold() == name.casefold()), name)

    def name_rows(
        self, name: str, rows: np.ndarray, relevant: bool | None = None
    ) -> tuple[str, int]:
        """Returns the class as the model spells it, and how many of the rows it took.

        An object that had another name leaves that class.
        """
        detector, name = self.detector, self.spelling(name)
        if relevant is None:
            relevant = name in detector.relevant or name not in detector.classes
        rows = rows[self.answers[rows] != YES - relevant]
        if not len(rows):
            raise InputError("None of those can be named so: they have the opposite answer.")
        names = [name] * len(rows)
        add_examples(detector, names, {name: relevant}, self.stored, rows, self.originals.open)
        return name, len(rows)

    @property
    def answers(self) -> np.ndarray:
        """`YES`, `NO` or `UNANSWERED` for each stored row."""
        return self.results.answer[self.results.entry_of]

    @property
    def measured(self) -> np.ndarray:
        """The stored rows that a metric counts: of a picture's objects with one label, the best."""
        results, labels = self.results, self.stored.rows["label"].fill_null("").combine_chunks()
        codes = labels.dictionary_encode().indices.to_numpy()
        keys = self.stored.picture.astype(np.int64) << 32 | codes
        rows = results.row[np.argsort(-results.relevance, kind="stable")]
        return np.isin(np.arange(len(rows)), rows[np.unique(keys[rows], return_index=True)[1]])

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self.stored)

    def _rank(self) -> None:
        detector, batch = self.detector, self.prepared
        triage = detector.triage(batch, **self.stored.options)
        if self._measured_to is not detector.known:  # an answer moves no cluster and no class
            self._distances, self._measured_to = self._measure(triage.cluster), detector.known
        results = rank(self.stored, detector, batch, triage, self.threshold)
        self._results = replace(results, distances=self._distances)
        self._ranked = self.model.state, self.threshold

    def _measure(self, cluster: Tensor) -> dict[int, list[float]]:
        """By cluster, its distance to each known class."""
        numbers, places = torch.unique(cluster, return_inverse=True)
        if numbers[0] < 0:  # scored independently
            return {}
        matrix = self.detector.class_distances(self.prepared, places)
        return dict(zip(numbers.tolist(), matrix.tolist(), strict=True))
