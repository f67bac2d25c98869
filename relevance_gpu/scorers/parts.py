"""A user's own reducer, clusterer, distance or scorer, among a detector's settings.

A model stores only a label for each, such as `own:PCA`. Nothing is ever imported by that label:
whoever opens the model gives the object again.
"""

from collections.abc import Mapping
from typing import Any

from relevance_gpu.errors import InputError
from relevance_gpu.stages.own import name_of

PREFIX = "own:"
METHODS = {"reduce": "fit_transform", "clusterer": "fit_predict", "distance": "", "scorer": ""}
"""The settings that take an object, and the method that it may have in place of being called."""


def is_own(setting: Any) -> bool:
    return isinstance(setting, str) and setting.startswith(PREFIX)


def own_parts(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Those of a detector's `options` that are objects, and not names."""
    parts = {k: v for k, v in (options or {}).items() if k in METHODS and not isinstance(v, str)}
    for name, part in parts.items():
        method = METHODS[name]
        if isinstance(part, type) or not (callable(part) or hasattr(part, method)):
            other = f"an object with {method}" if method else "an object that can be called"
            raise InputError(f"{name} takes a name, a function or {other}, not {part!r}.")
    return parts


def labelled(options: Mapping[str, Any]) -> dict[str, Any]:
    """The `options` with a label in the place of each object."""
    return {**options} | {name: PREFIX + name_of(part) for name, part in own_parts(options).items()}
