"""Saving a detector without losing what a person has answered in the file that it replaces."""

from pathlib import Path
from typing import Any, Self

from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.history import fingerprint
from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import file_stamp
from relevance_gpu.ops.outputs import require_own
from relevance_gpu.pipeline.examples import remember_places
from relevance_gpu.pipeline.refitting import set_aside
from relevance_gpu.store.checkpoint import is_checkpoint, read_checkpoint
from relevance_gpu.store.model import State


class ModelFiles:
    """A detector, and the files that it was read from or written to."""

    def __init__(self, detector: RelevanceDetector) -> None:
        self.detector = detector
        self._files: dict[Path, tuple[Any, Any]] = {}  # the file's stamp, and the detector's state

    @classmethod
    def load(cls, path: Path) -> Self:
        if is_checkpoint(path):  # it is never written to, so a run gets a model of its own
            return cls.of_state(read_checkpoint(path))
        stamp, model = file_stamp(path), cls(RelevanceDetector.load(path))
        model._files[path.resolve()] = stamp, model.state
        return model

    @classmethod
    def of_state(cls, state: State) -> Self:
        detector = RelevanceDetector()
        detector.set_extra_state(state)
        return cls(detector)

    @property
    def state(self) -> Any:
        """Differs after anything that can change a score."""
        return self.detector.revision, self.detector.settings

    def current(self) -> Path | None:
        """A file that holds the detector exactly as it is now."""
        files = self._files.items()
        return next((path for path, then in files if then == (file_stamp(path), self.state)), None)

    def home(self) -> Path | None:
        """A file that held the detector as it is now. A review may have added to it since."""
        files = self._files.items()
        return next(
            (path for path, then in files if then[1] == self.state and path.is_file()), None
        )

    def reread(self, path: Path) -> None:
        """Take in the answers that another process has saved in `path`, to the same fit."""
        stamp, saved = file_stamp(path), RelevanceDetector.load(path)
        if fingerprint(saved) != fingerprint(self.detector):
            raise InputError(f"{path} was fitted again.")
        is_home = path.resolve() == self.home()
        self.detector.set_extra_state(saved.get_extra_state())
        self._files[path.resolve()] = stamp, self.state if is_home else None

    def is_untouched(self, path: Path) -> bool:
        """Whether the file is still as this detector last read or wrote it."""
        path = path.resolve()
        return path in self._files and self._files[path][0] == file_stamp(path)

    def save(self, path: Path, own_copy: bool = False) -> None:
        """A run's `own_copy` is never `current`, so that no other run comes to depend on it."""
        require_room_for_model(path)
        remember_places(self.detector.info.examples)
        if not self.is_untouched(path):
            set_aside(path)
        self.detector.save(path)
        self._files[path.resolve()] = file_stamp(path), None if own_copy else self.state


def require_room_for_model(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file name, such as vehicles.model.")
    require_own(path, "relevance-gpu model", "a model")
