"""Fitting again without losing a model's answers: by adding to it, or by retelling them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from relevance_gpu.data.records import Objects
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.history import as_fitted, fingerprint
from relevance_gpu.detector.info import key_of
from relevance_gpu.encoders import identity
from relevance_gpu.errors import InputError, require_among
from relevance_gpu.names import counted
from relevance_gpu.ops.tensors import fingerprints
from relevance_gpu.pipeline.examples import add_examples, row_showing
from relevance_gpu.pipeline.retelling import retell
from relevance_gpu.store.run import StoredRun

log = logging.getLogger(__name__)


def extend(detector: RelevanceDetector, examples: Objects, relevant: list[str] | None) -> None:
    """Add labelled examples, as if a person had named them in a review.

    `relevant` lists classes that matter from now on. Left out, every new class does.
    """
    run, known = StoredRun.of(examples, None, {}), list(detector.classes)
    spelt = {name.casefold(): name for name in known} | {name: name for name in known}

    def spelling(name: str) -> str:
        return spelt.get(name) or spelt.get(name.casefold(), name)

    labels = np.array([spelling(str(item.label)) for item in examples.items])
    listed = [*map(spelling, relevant or [])]
    require_among(listed, sorted({*known, *labels.tolist()}), "class")
    for name in sorted((set(listed) & set(known)) - set(detector.relevant)):
        detector.set_relevant(name, True)
    fitted = as_fitted(detector)
    again = torch.isin(fingerprints(run.embeddings.cpu()), fingerprints(fitted.known)).numpy()
    shown = {(each.content, each.box) for each in fitted.info.examples if each.content}
    again |= [(item.content, item.box) in shown for item in examples.items]
    if names := labels[~again].tolist():
        matters = {name: relevant is None or name in listed for name in names if name not in known}
        add_examples(detector, names, matters, run, np.flatnonzero(~again))
    if again.any():
        log.info("Left out: %s that it was fitted with.", counted(int(again.sum()), "example"))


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
    if told.settings.meaning == detector.settings.meaning:  # or its runs' rows would not fit
        detector.info.earlier_fits = [*told.info.earlier_fits, fingerprint(told)]
    _widen(told, detector)
    retell(told, detector, rows)
    log.info("The new model keeps the earlier one's %s.", counted(len(told.answered), "answer"))


def _asks_the_same(earlier: RelevanceDetector, new: RelevanceDetector) -> bool:
    one, other = (
        (
            identity(d.info.encoder),
            d.known_looks.shape[1],
            d.settings.views,
            d.relevant,
            len(d.prompts),
        )
        for d in (earlier, new)
    )
    if one != other or not len(new.prompts):
        return one == other
    if new.phrases or earlier.phrases:
        return [p.text for p in earlier.phrases] == [p.text for p in new.phrases]
    return torch.allclose(earlier.prompts, new.prompts.cpu(), atol=0.05)


def _widened(rows: Tensor, earlier: RelevanceDetector, new: RelevanceDetector) -> Tensor:
    """The earlier model's rows as the new one takes them. A meaning that is not known is zero."""
    before, words = earlier.vocabulary, new.vocabulary
    if before and words and identity(before.encoder) == identity(words.encoder):
        return rows
    seen = rows[:, : rows.shape[1] - earlier.settings.meaning]
    if words and words.encoder == new.info.encoder:
        return torch.cat([seen, seen[:, : words.width]], 1)
    return pad(seen, (0, new.settings.meaning))


def _widen(told: RelevanceDetector, new: RelevanceDetector) -> None:
    """Make the rows of `told` as wide as the new model's. It is then good only for retelling."""
    keys = [*map(key_of, told.known)]
    for name in ("known", "answered", "replaced"):
        setattr(told, name, _widened(getattr(told, name), told, new))
    told.info.examples = [
        replace(each, key=key_of(told.known[each.row])) if each.key == keys[each.row] else each
        for each in told.info.examples
    ]


def _answered_model(path: Path) -> RelevanceDetector | None:
    try:
        model = RelevanceDetector.load(path)
    except InputError:
        return None
    return model if model.additions else None


def _names_aside(path: Path) -> Iterator[Path]:
    return (path.with_name(f"{path.name}.answered-{number}") for number in count(1))
