"""The finders by name. A new way is one file here, and one row in this table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from relevance_gpu.errors import InputError
from relevance_gpu.finders.auto import Auto
from relevance_gpu.finders.base import Finder
from relevance_gpu.finders.candidates import Detectors
from relevance_gpu.finders.examples import AutoForExamples, ByName, Subjects
from relevance_gpu.finders.fixed import FixedCamera
from relevance_gpu.finders.memory import Memory
from relevance_gpu.finders.open_vocabulary import OpenVocabulary
from relevance_gpu.finders.overhead import Overhead
from relevance_gpu.finders.whole import WholePicture


@dataclass(frozen=True)
class Context:
    """What a finder may draw on."""

    detectors: Detectors
    memory: Memory | None
    """None if no picture's objects may depend on another picture."""
    cropped: bool = False
    """Whether the model's examples were cut out of their pictures."""
    shortcuts: bool = False


class Way(NamedTuple):
    for_batch: Callable[[Context], Finder]
    for_examples: Callable[[Context], Finder]


def _fixed(context: Context) -> Finder:
    if context.memory is None:
        raise InputError("--objects fixed compares pictures. Leave out --independent.")
    return FixedCamera(context.memory, context.detectors, context.shortcuts)


WAYS = {
    "auto": Way(
        lambda c: Auto(c.memory, c.detectors, c.cropped, c.shortcuts),
        lambda c: AutoForExamples(c.detectors),
    ),
    "fixed": Way(_fixed, lambda c: Subjects(c.detectors)),
    "moving": Way(
        lambda c: OpenVocabulary(c.detectors), lambda c: ByName(OpenVocabulary(c.detectors))
    ),
    "overhead": Way(lambda c: Overhead(c.detectors), lambda c: Overhead(c.detectors)),
    "off": Way(lambda _: WholePicture(), lambda _: WholePicture()),
}
"""By the value of `--objects`. `--boxes`, `--tile` and a user's own finder bring their own."""
