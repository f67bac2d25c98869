"""Telling what a model was fitted with from what it was told afterwards."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Literal

import torch

from relevance_gpu.detector.detector import RelevanceDetector
from relevance_gpu.detector.origins import Rows

# Stored runs hold the digest, so these lists are part of their format and must not grow.
_SETTINGS = ("novelty", "keep", "clusterer", "clusters", "reduce", "dimensions", "split", "unit")
_SETTINGS_OF_DISTANCES = ("combine", "sample", "backend")
_TENSORS = ("known", "known_labels", "background", "negatives", "prompts")


@dataclass(frozen=True)
class Change:
    """One step of `undo`."""

    kind: Literal["answers", "named", "relevance", "corrected", "amended"]
    name: str | None = None
    """The class that it was about; None for answers, and for several classes."""
    row: int | None = None
    """The row of `known` that was corrected."""
    named: tuple[int, ...] = field(default=(), compare=False)
    """The rows of `known` that were added, or were there already and were named again."""


def as_fitted(detector: RelevanceDetector) -> RelevanceDetector:
    """A copy with every change undone."""
    copy = copy_of(detector)
    while copy.undo():
        pass
    return copy


def fingerprint(detector: RelevanceDetector) -> str:
    """A digest of the fit, which a new threshold and all that can be undone leave as it is."""
    fitted = as_fitted(detector)
    identity = [fitted.info.encoder, fitted.classes, fitted.relevant, fitted.seed]
    settings = {name: getattr(fitted.settings, name) for name in _SETTINGS + _SETTINGS_OF_DISTANCES}
    settings |= {"distance": fitted.settings.name, "threshold": 0.0}
    digest = hashlib.sha256(json.dumps([identity, settings], sort_keys=True).encode())
    for name in _TENSORS:
        digest.update(getattr(fitted, name).numpy().tobytes())
    digest.update(fitted.negative_prompts.numpy().tobytes())  # none in the first release
    digest.update(fitted.texts.numpy().tobytes())  # nor these in the first two
    return digest.hexdigest()


def last_change(detector: RelevanceDetector) -> Change | None:
    """What `undo` would take back, if anything."""
    if not detector.additions:
        return None
    before = detector.history[-1]
    if "name" in before:
        return Change("relevance", before["name"])
    if (row := before.get("row")) is not None:
        return Change("corrected", detector.classes[int(detector.known_labels[row])], row)
    if "amendment" in before:
        return Change("amended")
    named = (*before.get("moved", {}).get("rows", ()), *range(before["known"], len(detector.known)))
    if named:
        first, *others = detector.known_labels[[*named]].unique().tolist()
        return Change("named", None if others else detector.classes[first], named=named)
    return Change("answers")


def last_added(detector: RelevanceDetector) -> Rows:
    """The answers or examples that `undo` would take back. There may be none."""
    before = detector.copy()
    before.undo()
    answers, change = len(before.answered), last_change(detector)
    named = [*change.named] if change else []
    added = [row - len(detector.known) for row in named]
    return Rows(
        torch.cat([detector.answered[answers:], detector.known[named]]),
        torch.cat([detector.answered_origins[answers:], detector.added_origins[added]]),
    )


def copy_of(detector: RelevanceDetector) -> RelevanceDetector:
    """A detector on the CPU with a history of its own. It shares any tensors already there."""
    return detector.copy().cpu()
