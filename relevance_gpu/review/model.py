"""The model that the runs record, held by one review at a time and saved after every change."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from relevance_gpu.api.pipeline import RelevancePipeline
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.history import fingerprint
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline.refitting import models_set_aside
from relevance_gpu.review.files import RunFiles
from relevance_gpu.store.decision import read_decision
from relevance_gpu.store.run import StoredRun

Loader = Callable[[Path], RelevanceDetector]

log = logging.getLogger(__name__)


class LockedModel:
    """Finds, locks and loads the model of the runs, or the one at `moved_to`."""

    def __init__(
        self,
        runs: Sequence[RunFiles],
        moved_to: Path | None,
        gpus: int | None = None,
        parts: dict[str, Any] | None = None,
    ) -> None:
        """`parts` are the keywords of `RelevancePipeline.load` that give the user's own."""

        def opened(path: Path) -> RelevancePipeline:
            return RelevancePipeline.load(path, gpus=gpus, **parts or {})

        loaded = cache(opened)

        def load(path: Path) -> RelevanceDetector:
            return loaded(path).detector

        own = [
            _with_the_answers(_place(run, moved_to), run.saved, run.folder, load) for run in runs
        ]
        self.path = _shared(own, runs, load)
        # The system lets go of this lock when the process ends, however it ends.
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another review is using {self.path}. Finish that one first."
            ) from None
        try:
            self.pipeline = loaded(self.path)
            if not self.pipeline.model.is_untouched(self.path):  # another review has just ended
                self.pipeline = opened(self.path)
        except BaseException:
            self.close()
            raise

    def save(self) -> None:
        """Write the model, unless the file already holds it as it is."""
        if self.pipeline.model.current() is None:
            self.require_untouched()
            self.pipeline.save(self.path)

    def require_untouched(self) -> None:
        if not self.pipeline.model.is_untouched(self.path):
            raise InputError(
                f"{self.path} was replaced or moved during this review, so that answer was not "
                "saved. Start the review again."
            )

    def close(self) -> None:
        self._lock.release()


def _place(run: RunFiles, moved_to: Path | None) -> Path:
    places = [moved_to] if moved_to else [run.folder / path for path in run.saved.model_paths]
    if not (found := [place.resolve() for place in places if place.is_file()]):
        raise InputError(f"The model {places[-1]} is not there. Give its place with --detector.")
    return found[0]


def _shared(paths: Sequence[Path], runs: Sequence[RunFiles], load: Loader) -> Path:
    """The one of the runs' models that serves them all, and has been told all that any has."""
    distinct = list(dict.fromkeys(reversed(paths)))
    for path in distinct:
        others = [(other, run) for other, run in zip(paths, runs, strict=True) if other != path]
        model = load(path)
        if all(_serves(model, run.saved) and _knows_all(model, load(p)) for p, run in others):
            return path
    raise InputError(
        f"These runs are from different models, such as {distinct[0]} and {distinct[1]}. Triage "
        "them with one, or review them one at a time."
    )


def _knows_all(model: RelevanceDetector, other: RelevanceDetector) -> bool:
    return other.additions <= model.additions and all(
        torch.equal(getattr(other, name), getattr(model, name)[: len(getattr(other, name))])
        for name in ("answered_origins", "answered_yes", "added_origins")
    )


def _with_the_answers(path: Path, run: StoredRun, folder: Path, load: Loader) -> Path:
    """`path`, unless a later fit has set the run's model aside and lacks its answers."""
    model = load(path)
    serves, asides = _serves(model, run), models_set_aside(path)
    if serves and (model.additions or not asides or not _was_answered(run, folder)):
        return path
    for aside in asides:
        if _serves(load(aside), run):
            log.warning("%s was fitted again, so this run's answers are in %s.", path, aside)
            return aside
    if serves:
        return path
    raise InputError(
        f"{path} is not the model that made this run; it may have been fitted again. "
        "Run `triage` again, or give the earlier model with --detector."
    )


def _serves(model: RelevanceDetector, run: StoredRun) -> bool:
    return run.fingerprint in (fingerprint(model), *model.info.earlier_fits)


def _was_answered(run: StoredRun, folder: Path) -> bool:
    try:
        decision = read_decision(folder, run)
    except InputError:
        return True
    return any(decision[name].null_count < len(decision) for name in ("answer", "answer_class"))
