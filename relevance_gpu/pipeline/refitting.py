"""What becomes of a model's answers when another fit takes its file."""

import logging
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

import torch

from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.history import fingerprint
from relevance_gpu.errors import InputError
from relevance_gpu.names import counted
from relevance_gpu.pipeline.examples import row_showing
from relevance_gpu.pipeline.retelling import as_fitted, retell

log = logging.getLogger(__name__)


def set_aside(path: Path) -> None:
    """A model can be fitted again, but what a person has answered in it cannot."""
    if earlier := _answered_model(path):
        earlier.save(aside := next(name for name in _names_aside(path) if not name.exists()))
        log.warning("The earlier model had answers of its own. It is kept as %s", aside)


def models_set_aside(path: Path) -> list[Path]:
    """The answered models that `path` held before, the latest first."""
    return list(takewhile(Path.exists, _names_aside(path)))[::-1]


def inherit_answers(detector: RelevanceDetector, path: Path) -> None:
    """Tell a new fit all that the model in `path` was told, if it still asks the same question.

    A no to a deer would be wrong in a model that now looks for deer.
    """
    if (told := _answered_model(path)) is None:
        return
    earlier = as_fitted(told)
    if not _asks_the_same(earlier, detector):
        log.warning("What matters, or the encoder, has changed, so the new model has no answers.")
        return
    rows = {e.row: row_showing(e, detector.info.examples) for e in earlier.info.examples}
    retell(told, detector, rows)
    detector.info.earlier_fits = [*told.info.earlier_fits, fingerprint(told)]
    log.info("The new model keeps the earlier one's %s.", counted(len(told.answered), "answer"))


def _asks_the_same(earlier: RelevanceDetector, new: RelevanceDetector) -> bool:
    one, other = ((d.info.encoder, d.known.shape[1], d.relevant) for d in (earlier, new))
    words = earlier.prompts, new.prompts.cpu()
    return one == other and len(words[0]) == len(words[1]) and torch.allclose(*words, atol=0.05)


def _answered_model(path: Path) -> RelevanceDetector | None:
    try:
        model = RelevanceDetector.load(path)
    except InputError:
        return None
    return model if model.additions else None


def _names_aside(path: Path) -> Iterator[Path]:
    return (path.with_name(f"{path.name}.answered-{number}") for number in count(1))
