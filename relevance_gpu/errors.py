"""The one exception for a user's mistake, and the checks that every layer needs."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the remedy."""


def is_out_of_memory(error: BaseException) -> bool:
    """Only for a GPU's allocator does torch have a type; the others are told by their words."""
    words = r"out of memory|can't allocate memory|not enough memory|_ALLOC_FAILED|bad_alloc"
    is_torchs = isinstance(error, RuntimeError) and re.search(words, str(error))
    return isinstance(error, MemoryError) or bool(is_torchs)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}, which is not installed. In the project's folder, run: "
            f"pip install '.[{extra}]'"
        ) from error


def require_among(names: Iterable[str], choices: Collection[str], kind: str) -> None:
    """Refuse the first of `names` that is not in `choices`, and suggest the nearest."""
    for name in names:
        if name in choices:
            continue
        folded = {choice.casefold(): choice for choice in choices}
        if close := get_close_matches(str(name).casefold(), folded, n=1):
            raise InputError(f"Unknown {kind} {name!r}. Did you mean {folded[close[0]]!r}?")
        listed = ", ".join(sorted(choices)[:12]) + (", …" if len(choices) > 12 else "")
        raise InputError(f"Unknown {kind} {name!r}. Choose from: {listed}.")
