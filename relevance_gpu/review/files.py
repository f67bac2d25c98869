"""The runs' folders during a review: reading them, and keeping their files up to date."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import atomic_write, file_stamp, replacing
from relevance_gpu.ops.outputs import require_own_files
from relevance_gpu.pages.report import is_stale, mark_stale, write_report_of
from relevance_gpu.pipeline.amending import with_amendments, zones_of
from relevance_gpu.pipeline.drawing import with_drawn
from relevance_gpu.pipeline.run import ScoredRun
from relevance_gpu.pipeline.saving import keep_finds
from relevance_gpu.store.decision import DECISION_FILE, decision_of, read_decision, write_decision
from relevance_gpu.store.notes import NOTES_FILE, SEASON_NOTES_FILE, Notes
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.run import REPORT_FILE, RUN_FILE, StoredRun, run_name
from relevance_gpu.store.runs import Runs
from relevance_gpu.store.season import Part, Season, SeasonPictures
from relevance_gpu.store.tables import RESULTS_FILE, SIGNATURES, Tables

log = logging.getLogger(__name__)


class RunFiles:
    """The run in `folder`. Its files hold the ranking of `run`, which it is given to follow."""

    run: ScoredRun

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.read()
        require_own_files(folder, SIGNATURES, "triage")

    @property
    def behind(self) -> bool:
        """Whether a watch has written to the run since it was read."""
        return self._changed and run_name(self.folder) == self.saved.name

    @property
    def table(self) -> bytes | None:
        path = self.folder / RESULTS_FILE
        return path.read_bytes() if path.is_file() else None

    def read(self) -> None:
        stamp = file_stamp(self.folder / RUN_FILE)
        self.saved, self._stamp = StoredRun.read(self.folder), stamp

    def follow(self, run: ScoredRun) -> None:
        self.run, self._tables = run, Tables(run.stored, for_spreadsheets=True)

    def require_same_run(self) -> None:
        if self._changed and not self.behind:
            raise InputError(f"{self.folder} was triaged again or moved. Start the review again.")

    def write(self, new: Callable[[str], Path]) -> None:
        """Write each file to the path that `new` gives for its name."""
        stored, results = self.run.stored, self.run.results
        if not self.behind:  # or the rows that the watch has added would be lost
            self._tables.write(new, results)
        write_decision(new(DECISION_FILE), stored, decision_of(stored, results))

    def renew_report(self) -> None:
        if not self._changed and is_stale(self.folder):
            log.info("Writing %s again.", self.folder / REPORT_FILE)
            run = self.run
            keep_finds(self.folder, run.stored, run.results)
            with atomic_write(self.folder / REPORT_FILE) as path:
                write_report_of(path, self.folder, run.stored, run.detector, run.results)

    @property
    def _changed(self) -> bool:
        return file_stamp(self.folder / RUN_FILE) != self._stamp


class Files:
    """The runs of a review. Of several, each one's files say what its own review would.

    Attributes:
        home: The only run's folder, or the one round them all.
        season: The runs as one, if there are several.
        saved: The rows of that season, or of the only run.
    """

    def __init__(self, runs: Runs) -> None:
        self.runs = [RunFiles(folder) for folder in runs.folders]
        self.season: Season | None = None
        self._waiting: list[RunFiles] = []  # those that the last change has not reached
        self.home, self.saved = self.runs[0].folder, self.runs[0].saved
        self.notes, self.pictures = self.home / NOTES_FILE, Pictures(self.home)
        if len(self.runs) > 1:
            _require_alike(self.runs)
            parts = [Part(r.folder, r.saved, read_decision(r.folder, r.saved)) for r in self.runs]
            self.season, self.home = Season(parts), runs.home
            self.saved = replace(self.season.run, options=_shared_options(self.runs))
            self.notes, self.pictures = self.home / SEASON_NOTES_FILE, SeasonPictures(self.season)

    @property
    def behind(self) -> bool:
        """Only a single run follows its watch, since a season's rows would change their numbers."""
        return self.season is None and self.runs[0].behind

    def read(self) -> None:
        """Take in what a watch has added to the only run."""
        self.runs[0].read()
        self.saved = self.runs[0].saved

    def follow(self, run: ScoredRun) -> None:
        """From now on, the files are to say what `run` does, which is made of `saved`."""
        self._run = run
        self._written: tuple[Any, np.ndarray] | None = None
        if self.season is None:
            self.runs[0].follow(run)
            return
        zones = zones_of(run.stored, run.detector)
        for each in self.runs:
            own = with_amendments(with_drawn(each.saved, run.detector), run.detector, zones)
            each.follow(ScoredRun(own, run.model, run.threshold))

    def require_same_runs(self) -> None:
        for run in self.runs:
            run.require_same_run()

    def touched(self) -> list[RunFiles]:
        """The runs in which a person's word has changed. The others can wait until the end."""
        if self.season is None or self._written is None:
            return self.runs
        (overall, before), (now, told) = self._written, self._told()
        if overall != now:
            return self.runs
        changed = self._run.stored.picture[(before != told).any(0)]
        return [self.runs[number] for number in self.season.holding(changed)]

    @contextmanager
    def writing(self, runs: Sequence[RunFiles], notes: Notes | None = None) -> Iterator[None]:
        """Make the files of `runs` ready, and put them in place once the block has succeeded."""
        self.require_same_runs()
        with ExitStack() as stack:
            if notes:
                new = stack.enter_context(replacing(self.home))
                notes.write(new(self.notes.name), self.saved)
            # A shared picture is taken from the run that saved it last, which stays the first.
            for each in reversed(runs):
                each.run.threshold = self._run.threshold
                each.write(stack.enter_context(replacing(each.folder)))
            yield
        self._written = self._told() if self.season else None
        self._waiting = [run for run in self.runs if run not in runs]

    @contextmanager
    def mending(self) -> Iterator[list[RunFiles]]:
        """Mark the report of each run whose table the block changes."""
        tables = [run.table for run in self.runs]
        yield self.runs
        for run, before in zip(self.runs, tables, strict=True):
            if run.table != before:
                mark_stale(run.folder)

    def close(self) -> None:
        """Bring up to date the runs that have waited, and then each report."""
        if self._waiting:
            with self.mending() as runs, self.writing(runs):
                pass
        for run in self.runs:
            run.renew_report()

    def _told(self) -> tuple[Any, np.ndarray]:
        """What holds for all the rows, and then each row's answer and name."""
        run, results = self._run, self._run.results
        names = np.array([*map(hash, results.classes)])[results.answer_class]
        said = np.stack([results.answer, names])[:, results.entry_of]
        return (run.threshold, run.detector.relevant), said


def _require_alike(runs: Sequence[RunFiles]) -> None:
    for run in runs:
        if run.saved.embeddings.shape[1] != runs[0].saved.embeddings.shape[1]:
            raise InputError(
                f"{runs[0].folder} and {run.folder} are from different models. Triage them with "
                "one, or review them one at a time."
            )


def _shared_options(runs: Sequence[RunFiles]) -> dict[str, Any]:
    """The cut that every run was triaged with. Their budgets of alerts add up."""
    options = [{k: v for k, v in run.saved.options.items() if v is not None} for run in runs]
    if all(each.get("top") for each in options):
        return options[0] | {"top": sum(each["top"] for each in options)}
    if all(each == options[0] for each in options):
        return options[0]
    log.warning("The runs were triaged with different cuts, so the page shows the model's own.")
    return {}
