"""`--keep`: what may stay in a report, a data set or a video."""

from typing import NamedTuple, Self

from relevance_gpu.errors import InputError, require_among
from relevance_gpu.names import Names, names


class UnsafeCopyError(InputError):
    """What has to be taken out of a picture cannot be."""


class Keep(NamedTuple):
    people: bool = False
    positions: bool = False

    @classmethod
    def of(cls, given: Names | None) -> Self:
        require_among(listed := names(given) or [], cls._fields, "thing to keep")
        return cls(*(name in listed for name in cls._fields))

    @property
    def names(self) -> list[str]:
        return [name for name, kept in zip(self._fields, self, strict=True) if kept]
