"""One review: the operator's changes, each saved before it is acknowledged."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from relevance_gpu.data.records import Box
from relevance_gpu.errors import InputError
from relevance_gpu.names import counted
from relevance_gpu.ops.files import atomic_write, file_stamp, replacing
from relevance_gpu.ops.outputs import require_own_files
from relevance_gpu.pages.map import Map
from relevance_gpu.pages.places import Places
from relevance_gpu.pages.report import is_stale, mark_stale, write_report
from relevance_gpu.pages.view import Viewer
from relevance_gpu.pipeline.drawing import draw_missed, redraw_example, with_drawn
from relevance_gpu.pipeline.examples import example_places
from relevance_gpu.pipeline.naming import likely_names
from relevance_gpu.pipeline.run import ScoredRun
from relevance_gpu.pipeline.saving import keep_finds
from relevance_gpu.review.audit import Audit
from relevance_gpu.review.changes import Change, last_change
from relevance_gpu.review.filters import Filter
from relevance_gpu.review.model import LockedModel
from relevance_gpu.store.decision import DECISION_FILE, decision_of, write_decision
from relevance_gpu.store.notes import NOTES_FILE, Notes
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import REPORT_FILE, RUN_FILE, StoredRun, run_name
from relevance_gpu.store.tables import RESULTS_FILE, SIGNATURES, Tables

_RANKINGS_KEPT = 8

log = logging.getLogger(__name__)


class Session:
    """A run with its model. Each change returns a sentence for the operator. Not thread-safe."""

    def __init__(
        self, folder: Path, model: Path | None = None, seed: int = 0, gpus: int | None = None
    ) -> None:
        self.folder, self.seed, self.gpus = folder, seed, gpus
        self._authors: dict[int, str | None] = {}  # by a change's place in the model's history
        self._read()
        require_own_files(folder, SIGNATURES, "triage")
        self._notes = self._saved_notes = Notes.read(folder, self.saved)
        self.model = LockedModel(self.saved, folder, model, gpus)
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
    def stored(self) -> StoredRun:
        """The rows of run.arrow, which are `saved`, and then the boxes that a person has drawn."""
        return self.run.stored

    @property
    def behind(self) -> bool:
        """Whether a watch has written to the run since it was read."""
        changed = file_stamp(self.folder / RUN_FILE) != self._run_stamp
        return changed and run_name(self.folder) == self.saved.name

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

    def set_relevant(self, name: str, relevant: bool) -> str:
        with self._changing():
            self.run.detector.set_relevant(name, relevant)
        return f"Saved: {name} {'matters' if relevant else 'does not matter'}."

    def undo(self) -> str:
        change = self.last_change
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
        self._require_same_run()
        before = int(self.saved.picture.max())
        if self.behind:
            self._read()
            self._adopt()
            self._publish()
            self._mend_tables()
        return f"{counted(int(self.saved.picture.max()) - before, 'new picture')} in the run."

    def close(self) -> None:
        """Bring report.html up to date, and let go of the model."""
        try:
            if self.behind:
                self.catch_up()
            if file_stamp(self.folder / RUN_FILE) == self._run_stamp and is_stale(self.folder):
                log.info("Writing %s again.", self.folder / REPORT_FILE)
                keep_finds(self.folder, self.stored, self.results)
                with atomic_write(self.folder / REPORT_FILE) as path:
                    write_report(path, self.viewer, self.map)
        finally:
            self.model.close()

    def _read(self) -> None:
        stamp = file_stamp(self.folder / RUN_FILE)
        self.saved, self._run_stamp = StoredRun.read(self.folder), stamp

    def _adopt(self, stored: StoredRun | None = None) -> None:
        """Rank another set of rows. Its clusters are new, so no earlier ranking still counts."""
        stored = stored or with_drawn(self.saved, self.model.pipeline.detector)
        self.run = ScoredRun(stored, self.model.pipeline.model, threshold=self._notes.threshold)
        self.run.originals = Pictures(self.folder)
        self.places, self._tables = Places(stored), Tables(stored, for_spreadsheets=True)
        self.map = Map(stored, self.run.detector, self.results)
        self._shown.clear()
        self.likely = {}

    def _follow_drawn(self) -> None:
        stored = with_drawn(self.saved, self.run.detector)
        if len(stored.rows) != len(self.stored.rows):
            self._adopt(stored)

    def _mend_tables(self) -> None:
        """The last review may have been killed, or the model have learnt from another run."""
        table = self.folder / RESULTS_FILE
        before = table.is_file() and table.read_bytes()
        self._write()
        if (table.is_file() and table.read_bytes()) != before:
            mark_stale(self.folder)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Save all that the block changes. If any of it cannot be saved, none of it is kept."""
        self._require_same_run()
        self.model.require_untouched()
        detector, notes = self.run.detector, self._notes
        state, revision = detector.get_extra_state(), detector.revision

        def changed() -> bool:
            return (detector.revision, self._notes) != (revision, notes)

        try:
            yield
            if changed():
                self._follow_drawn()
                mark_stale(self.folder)
                self._write()
        except BaseException:
            if changed():
                if detector.revision != revision:
                    detector.set_extra_state(state)
                self._notes, self.run.threshold = notes, notes.threshold
                self._follow_drawn()
                for put_back in (self.model.save, self._write):  # some files may have been written
                    with suppress(OSError, InputError):
                        put_back()
            raise
        finally:
            if changed():
                self._publish()

    def _write(self) -> None:
        """The model holds the answers, so it is saved first. But the rest is made ready before."""
        self._require_same_run()
        with replacing(self.folder) as new:
            if self._notes != self._saved_notes:
                self._notes.write(new(NOTES_FILE), self.stored)
            if not self.behind:  # or the rows that the watch has added would be lost
                self._tables.write(new, self.results)
            write_decision(new(DECISION_FILE), self.stored, decision_of(self.stored, self.results))
            self.model.save()
        self._saved_notes = self._notes

    def _publish(self) -> None:
        self.revision += 1
        self.viewer = Viewer(self.folder, self.stored, self.run.detector, self.results)
        self.last_change: Change | None = last_change(self.run, self.viewer)

    def _require_same_run(self) -> None:
        if file_stamp(self.folder / RUN_FILE) != self._run_stamp and not self.behind:
            raise InputError(f"{self.folder} was triaged again or moved. Start the review again.")
