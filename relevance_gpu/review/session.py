"""One review: the operator's changes, each saved before it is acknowledged."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from relevance_gpu.data.records import Box
from relevance_gpu.errors import InputError
from relevance_gpu.names import counted
from relevance_gpu.pages.map import Map
from relevance_gpu.pages.places import Places
from relevance_gpu.pages.report import mark_stale
from relevance_gpu.pages.view import Viewer
from relevance_gpu.pipeline.amending import Amendment, Zones, with_amendments, zones_of
from relevance_gpu.pipeline.drawing import draw_missed, drawn_boxes, redraw_example, with_drawn
from relevance_gpu.pipeline.examples import example_places
from relevance_gpu.pipeline.naming import likely_names
from relevance_gpu.pipeline.run import ScoredRun
from relevance_gpu.review.audit import Audit
from relevance_gpu.review.changes import Change, last_change
from relevance_gpu.review.files import Files, RunFiles
from relevance_gpu.review.filters import Filter
from relevance_gpu.review.model import LockedModel
from relevance_gpu.review.screens import Naming, Screens
from relevance_gpu.review.zones import update_zones, zone_at
from relevance_gpu.store.notes import Notes
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import StoredRun
from relevance_gpu.store.runs import Given, Runs

_RANKINGS_KEPT = 8

log = logging.getLogger(__name__)


class Session:
    """A run, or several as one, with its model.

    Each change returns a sentence for the operator. Not thread-safe.
    """

    def __init__(
        self,
        runs: Given,
        model: Path | None = None,
        seed: int = 0,
        gpus: int | None = None,
        parts: dict[str, Any] | None = None,
    ) -> None:
        self.seed, self.gpus = seed, gpus
        self._authors: dict[int, str | None] = {}  # by a change's place in the model's history
        self.zones: Zones = {}
        self._saves_later = False
        self.files = Files(Runs.of(runs))
        self.folder = self.files.home
        self._notes = self._saved_notes = Notes.read(self.files.notes, self.saved)
        self.model = LockedModel(self.files.runs, model, gpus, parts)
        try:
            self.revision = -1
            self._shown: dict[int, Results] = {}
            self._adopt()
            log.info("Ranking with %s: %s", self.model.path, self.run.backends)
            self._mend_tables()
            self._publish()
        except BaseException:
            self.model.close()
            raise

    @property
    def saved(self) -> StoredRun:
        return self.files.saved

    @property
    def stored(self) -> StoredRun:
        """The `saved` rows and then the boxes that a person has drawn, with their amendments."""
        return self.run.stored

    @property
    def behind(self) -> bool:
        """Whether a watch has written to the run since it was read."""
        return self.files.behind

    @property
    def results(self) -> Results:
        return self.run.results

    @property
    def audit(self) -> Audit | None:
        return Audit(**self._notes.audit) if self._notes.audit else None

    @cached_property
    def example_pictures(self) -> Pictures:
        return Pictures(self.folder, [self.model.path.parent, *example_places()])

    @contextmanager
    def changing_from(self, window: str | None) -> Iterator[None]:
        """Note the browser tab that makes the change inside, if there is one."""
        before = self.run.detector.additions
        yield
        if (after := self.run.detector.additions) > before:
            self._authors[after] = window

    @contextmanager
    def saving_afterwards(self) -> Iterator[None]:
        """The changes inside can be viewed at once. They are saved, or taken back, at its end."""
        with self._saving():
            self._saves_later = True
            try:
                yield
            finally:
                self._saves_later = False

    def change_for(self, window: str | None) -> Change | None:
        """What Undo would take back, as that browser tab is told of it."""
        if (change := self.last_change) is None:
            return None
        elsewhere = self._authors.get(self.run.detector.additions) not in (None, window)
        words = f"{change.words}, from another tab" if elsewhere else change.words
        return replace(change, words=words, number=self.revision, elsewhere=elsewhere)

    @property
    def reads_text(self) -> bool:
        """Whether words can be matched. Loading the encoder to ask would take seconds.

        A model whose encoder reads text has a namer, unless it is from before there were names.
        """
        name = (self.run.detector.info.encoder or {}).get("name", "")
        return bool(self.stored.namer or re.search("clip|siglip|^ViT-", Path(name).name, re.I))

    def keep_ranking(self) -> int:
        """Keep the present ranking, which a page is about to show, and return its revision."""
        self._shown[self.revision] = self.results
        if len(self._shown) > _RANKINGS_KEPT:
            del self._shown[min(self._shown)]
        return self.revision

    def members(self, revision: int, bucket: int, key: int, by: Filter | None = None) -> np.ndarray:
        """A group's rows as a page showed it; quick answers may have overtaken that ranking."""
        if revision not in self._shown:
            raise InputError("The ranking has changed since that was shown. Look again.")
        shown = self._shown[revision]
        among = by.mask(shown, self.places) if by else True
        return shown.row[shown.leads & (shown.bucket == bucket) & (shown.group == key) & among]

    def answer(self, rows: Sequence[int] | np.ndarray, relevant: bool) -> str:
        shown = np.asarray(rows, np.int64)
        with self._changing():
            changed = self.run.answer_rows(shown, relevant)
        if not changed:
            return "That was already the answer."
        return f"Saved: {self.viewer.name_of(shown)}, {'relevant' if relevant else 'irrelevant'}."

    def answer_rest(self, rows: np.ndarray, relevant: bool) -> str:
        """Answer those of `rows` that are still open, so that exceptions can be marked first."""
        results = self.results
        return self.answer(rows[~results.settled[results.entry_of[rows]]], relevant)

    def name_class(self, name: str, rows: np.ndarray, relevant: bool | None = None) -> str:
        """`relevant` is for a new class. One that exists keeps its relevance."""
        exists = self.run.spelling(name) in self.run.detector.classes
        with self._changing():
            name, count = self.run.name_rows(name, rows, None if exists else relevant)
        examples = counted(count, "more example" if exists else "example")
        return f"Saved: {name} is a known class, with {examples}."

    def draw(self, row: int, box: Box) -> str:
        """Add a relevant object that was missed in the picture of `row`."""
        picture, count = self.viewer.pictures.original(self.stored.item(row)), len(self.stored.rows)
        with self._changing():
            draw_missed(self.model.pipeline.embedder, self.run.detector, picture, box)
        what = "a new object" if len(self.stored.rows) > count else "the object at that box"
        return f"Saved: {what} in {picture.id}, relevant."

    def redraw(self, example: int, box: Box) -> str:
        """Correct the crop of the example in that row of the known."""
        with self._changing():
            redraw_example(
                self.model.pipeline.embedder, self.run.detector, self.example_pictures, example, box
            )
        return "Saved: the example has its new crop."

    def confirm(self, named: Sequence[Naming], picked_out: Sequence[Naming] = ()) -> str:
        """Name the events of a screenful, but for those that were picked out."""
        with self._changing():
            said = self.screens.confirm(named)
        self.screens.pick_out(picked_out)
        return said

    def ignore(self, row: int, box: Box) -> str:
        """Ignore the objects in `box`, in all the pictures of the camera of `row`."""
        before = self.stored.empty.sum()
        said = self.amend(zone_at(self.stored, self.files.season, row, box))
        said += f" It takes out {counted(int(self.stored.empty.sum() - before), 'object')}."
        later = f" For the next card, give triage --ignore {self._zones_file}"
        return said + later * bool(self._zones_file)

    def amend(self, amendment: Amendment) -> str:
        with self._changing():
            self.run.detector.amend(amendment)
        return f"Saved: {self.last_change.words if self.last_change else 'the correction'}."

    def set_relevant(self, name: str, relevant: bool) -> str:
        with self._changing():
            self.run.detector.set_relevant(name, relevant)
        return f"Saved: {name} {'matters' if relevant else 'does not matter'}."

    def undo(self) -> str:
        if (change := self.last_change) is None and self.run.detector.additions:
            raise InputError("There is nothing to undo here: the last answer was in another run.")
        with self._changing():
            self.run.undo()
        return f"Undone: {change.words if change else 'the last change'}."

    def set_threshold(self, threshold: float | None) -> str:
        """None goes back to what `triage` was given."""
        with self._changing():
            self._notes = replace(self._notes, threshold=threshold)
            self.run.threshold = threshold
        return f"The threshold is {np.float32(self.results.threshold)!s}."

    def begin_audit(self) -> str:
        audit = Audit.begin(self.results, self.stored.event, self.seed)
        with self._changing():
            self._notes = replace(self._notes, audit=asdict(audit))
        return "The audit has begun."

    def guess_names(self) -> str:
        """Only on request, since it loads the encoder."""
        embedder, encoder = self.model.pipeline.embedder, self.run.detector.info.encoder
        self.likely = likely_names(embedder, encoder, self.stored, self.results)
        return f"Guessed names for {counted(len(self.likely), 'cluster')}."

    def catch_up(self) -> str:
        """Take in what a watch has added to the run."""
        self.files.require_same_runs()
        before = int(self.saved.picture.max())
        if self.behind:
            self.files.read()
            self._adopt()
            self._publish()
            self._mend_tables()
        return f"{counted(int(self.saved.picture.max()) - before, 'new picture')} in the run."

    def close(self) -> None:
        """Bring report.html up to date, and let go of the model."""
        try:
            if self.behind:
                self.catch_up()
            self.files.close()
        finally:
            self.model.close()

    def _adopt(self, drawn: StoredRun | None = None) -> None:
        """Rank another set of rows. Its clusters are new, so no earlier ranking still counts."""
        detector = self.model.pipeline.detector
        stored = with_amendments(drawn or with_drawn(self.saved, detector), detector)
        self.run = ScoredRun(stored, self.model.pipeline.model, threshold=self._notes.threshold)
        self.run.originals, self._amendments = self.files.pictures, detector.amendments
        self._drawn = drawn_boxes(detector)
        self.files.follow(self.run)
        before, self.zones = self.zones, zones_of(stored, detector)
        self._zones_file = update_zones(self.folder, before, self.zones)
        self.places, self.screens = Places(stored), Screens(self.run)
        self.map = Map(stored, self.run.detector, self.results)
        self._shown.clear()
        self.likely = {}

    def _follow(self) -> None:
        """Rank and describe the run again, if the model or the notes have changed."""
        detector = self.run.detector
        if self._published == (detector.revision, self._notes):
            return
        amended, boxes = detector.amendments != self._amendments, drawn_boxes(detector)
        if amended or boxes != self._drawn:
            drawn, self._drawn = with_drawn(self.saved, detector), boxes
            if amended or len(drawn.rows) != len(self.stored.rows):
                self._adopt(drawn)
        self._publish()

    def _mend_tables(self) -> None:
        """The last review may have been killed, or the model have learnt from another run."""
        with self.files.mending() as runs:
            self._write(runs)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with nullcontext() if self._saves_later else self._saving():
            yield
            self._follow()

    @contextmanager
    def _saving(self) -> Iterator[None]:
        """Save all that the block changes. If any of it cannot be saved, none of it is kept."""
        self.files.require_same_runs()
        self.model.require_untouched()
        detector, notes = self.run.detector, self._notes
        state, revision = detector.get_extra_state(), detector.revision

        def changed() -> bool:
            return (detector.revision, self._notes) != (revision, notes)

        try:
            yield
            if changed():
                for run in (touched := self.files.touched()):
                    mark_stale(run.folder)
                self._write(touched)
        except BaseException:
            if changed():
                if detector.revision != revision:
                    detector.set_extra_state(state)
                self._notes, self.run.threshold = notes, notes.threshold
                self._follow()
                # Some files may have been written.
                for put_back in (self.model.save, lambda: self._write(self.files.runs)):
                    with suppress(OSError, InputError):
                        put_back()
            raise

    def _write(self, runs: Sequence[RunFiles]) -> None:
        """The model holds the answers, so it is saved first. But the rest is made ready before."""
        with self.files.writing(runs, self._notes if self._notes != self._saved_notes else None):
            self.model.save()
        self._saved_notes = self._notes

    def _publish(self) -> None:
        self.revision, self._published = (
            self.revision + 1,
            (self.run.detector.revision, self._notes),
        )
        self.viewer = Viewer(self.folder, self.stored, self.run.detector, self.results)
        self.viewer.pictures = self.files.pictures
        self.last_change: Change | None = last_change(self.run, self.viewer)
