"""Naming a run's events a screenful at a time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relevance_gpu.errors import InputError
from relevance_gpu.names import counted
from relevance_gpu.pages.view import Json, Mask
from relevance_gpu.pipeline.examples import add_examples
from relevance_gpu.pipeline.proposing import Proposal, propose
from relevance_gpu.pipeline.run import ScoredRun
from relevance_gpu.store.results import NO, YES
from relevance_gpu.vocabulary.tree import kind_of

SCREENFUL = 30
_EVENTS, _FRAMES = 1500, 20  # the most that are grouped at a time, and that describe one event


class Naming(NamedTuple):
    """What a person says of some events, each given by one row."""

    name: str | None
    rows: np.ndarray
    relevant: bool = True
    """Whether the class matters, if it is new."""


class Screens:
    """The screenfuls of one ranking. It remembers what was picked out, which then comes last."""

    def __init__(self, run: ScoredRun) -> None:
        self.run = run
        self._ruled_out: dict[int, set[str | None]] = defaultdict(set)
        self._picked_out = np.empty(0, np.int64)  # an event, each time that it was

    def waiting(self, among: Mask = True) -> np.ndarray:
        """The rows, in the order of rank, of the events that have neither a name nor a no."""
        results, stored = self.run.results, self.run.stored
        event = stored.event[results.row]
        is_open = ~np.isin(event, event[results.named]) & (results.answer != NO)
        return results.row[is_open & (~stored.empty[results.row] | results.relevant) & among]

    def next(self, among: Mask = True) -> list[Proposal]:
        """A screenful of the `waiting` events."""
        rows, event = self.waiting(among), self.run.stored.event
        if not len(rows):
            return []
        passes = np.bincount(self._picked_out, minlength=event.max() + 1)[event[rows]]
        rows = rows[passes == passes.min()]
        events = event[rows][np.sort(np.unique(event[rows], return_index=True)[1])[:_EVENTS]]
        rows = rows[np.isin(event[rows], events)]
        rows = rows[np.argsort(event[rows], kind="stable")]
        rows = rows[np.arange(len(rows)) - np.searchsorted(event[rows], event[rows]) < _FRAMES]
        screen, room = [], SCREENFUL
        unknown = self.run.results.unknown[self.run.results.entry_of[rows]]
        for each in propose(self.run.stored, self.run.detector, rows, unknown, self._ruled_out):
            if room > 0:
                screen.append(Proposal(each.name, each.rows[:room], each.recognised))
                room -= len(each.rows)
        return screen

    def matters(self, proposal: Proposal) -> bool:
        """Whether its class matters. A new one does if it is an animal, or was found relevant."""
        detector, results = self.run.detector, self.run.results
        if proposal.name in detector.classes:
            return proposal.name in detector.relevant
        found = results.relevant[results.entry_of[proposal.rows]].mean() > 0.5
        return {"animal": True, "scenery": False}.get(kind_of(proposal.name) or "", bool(found))

    def progress(self, among: Mask = True) -> Json:
        event, results = self.run.stored.event, self.run.results
        named, left = results.row[results.named & among], self.waiting(among)
        return {"named": len(np.unique(event[named])), "left": len(np.unique(event[left]))}

    def confirm(self, namings: Sequence[Naming]) -> str:
        """Give the events their names, as one change to the model."""
        run, spelt, matters = self.run, dict[str, str](), dict[str, bool]()
        names: dict[int, str] = {}
        for naming in namings:
            name = run.spelling(naming.name or "")
            name = name if name in run.detector.classes else spelt.setdefault(name.casefold(), name)
            known = name in run.detector.relevant if name in run.detector.classes else None
            matters.setdefault(name, naming.relevant if known is None else known)
            names |= dict.fromkeys(naming.rows.tolist(), name)
        answers = run.answers
        for row, name in names.items():
            if answers[row] == YES - matters[name]:
                answer, class_ = ("no", "matters") if matters[name] else ("yes", "does not matter")
                raise InputError(
                    f"{run.stored.item(row).id} was answered {answer}, but {name} {class_}. "
                    "Change one of those, or pick it out."
                )
        if names:
            labels, rows = [*names.values()], np.array([*names])
            add_examples(run.detector, labels, matters, run.stored, rows, run.originals.open)
        return f"Saved: {counted(len(names), 'name')}."

    def pick_out(self, namings: Sequence[Naming]) -> None:
        """These events do not have these names."""
        for naming in namings:
            events = self.run.stored.event[naming.rows]
            self._picked_out = np.concatenate([self._picked_out, events])
            for event in events.tolist():
                self._ruled_out[event].add(naming.name)
