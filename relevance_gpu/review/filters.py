"""Narrowing a view to one camera, one day or one class."""

from dataclasses import dataclass

import numpy as np

from relevance_gpu.pages.places import Places
from relevance_gpu.pages.view import Mask
from relevance_gpu.store.results import Results


@dataclass(frozen=True)
class Filter:
    """A value that the run does not have matches nothing."""

    camera: str | None = None
    day: str | None = None
    label: str | None = None
    """The class that an object was named as, or else its nearest."""

    def mask(self, results: Results, places: Places) -> Mask:
        among: Mask = True
        if self.camera:
            among &= places.camera[results.row] == _place(self.camera, places.cameras)
        if self.day:
            day = np.datetime64(self.day if self.day in places.days else "NaT")
            among &= places.day[results.row] == day
        if self.label:
            among &= results.closest_class == _place(self.label, results.classes)
        return among


def _place(name: str, names: list[str]) -> int:
    return names.index(name) if name in names else -1
