"""A record of which back end ran each stage. It is written where the choice is made."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Self

_open: ContextVar[tuple["Backends", ...]] = ContextVar("backends", default=())


@dataclass
class Backends:
    stages: dict[str, set[str]] = field(default_factory=dict)

    @contextmanager
    def recording(self) -> Iterator[Self]:
        token = _open.set((*_open.get(), self))
        try:
            yield self
        finally:
            _open.reset(token)

    def phrases(self) -> list[str]:
        """Such as `kmeans by torch`, in the order in which the stages first ran."""
        return [f"{stage} by {' and '.join(sorted(ran))}" for stage, ran in self.stages.items()]


def note_backend(stage: str, backend: str) -> None:
    for record in _open.get():
        record.stages.setdefault(stage, set()).add(backend)
