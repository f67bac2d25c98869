"""What has changed between two pictures from a camera that keeps still."""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from relevance_gpu.finders.shots.base import evened

CHANGED = 0.55
"""The least `difference` that is no noise: about 11 grey levels at mid-grey, and 5 in the dark."""

_DETAILED, _AGREED = 1 / 3, 0.3  # of the most detailed pixels, so many are the same in one view
_GAINS = (0.6, 1.7)  # of `evened` pixels; any more is another light, and no mere exposure


def exposed_as(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """An `evened` sketch, at the exposure and white balance of a second."""
    ratios = (second[::4, ::4] / first[::4, ::4]).reshape(-1, 3)
    return first * np.median(ratios, 0).clip(*_GAINS)


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A map [SIDE, SIDE] from two `evened` sketches, whatever the exposure of each."""
    red, green, blue = np.moveaxis(abs(exposed_as(first, second) - second), 2, 0)
    return ndimage.uniform_filter(np.maximum(np.maximum(red, green), blue), 3)


def keeps_still(first: np.ndarray, second: np.ndarray, apart: np.ndarray) -> bool:
    """Whether two sketches with that `difference` show one view. A sky would agree in any two."""
    detail = np.minimum(*(np.hypot(*np.gradient(evened(each[..., 1]))) for each in (first, second)))
    telling = detail >= np.quantile(detail, 1 - _DETAILED)
    return (apart[telling] < CHANGED / 2).mean() >= _AGREED


class StillShot:
    """Args:
    sketches: uint8 [N, SIDE, SIDE, 3].
    watched: The pixels [SIDE, SIDE] in which a change counts.
    span: The most pictures, repeats aside, that one key frame stands for.
    """

    def __init__(self, sketches: np.ndarray, watched: np.ndarray, span: int) -> None:
        self.sketches, self.watched, self.span = sketches, watched, span
        self.changed = lru_cache(4)(self._changed)

    def repeats(self, key: int, other: int) -> bool:
        return not self.changed(key, other).any()

    def passages(self, places: list[int], gap: int) -> list[list[int]]:
        """`places` in runs that one key frame can stand for, parted where they are `gap` apart."""
        passages: list[list[int]] = []
        news, last = 0, 0
        for place in places:
            follows = bool(passages) and place - passages[-1][-1] < gap
            if not (follows and self.repeats(last, place)):
                news, last = news + 1, place
            if not follows or news > self.span:
                passages.append([])
                news = 1
            passages[-1].append(place)
        return passages

    def _changed(self, first: int, second: int) -> np.ndarray:
        apart = difference(evened(self.sketches[first]), evened(self.sketches[second]))
        return (apart > CHANGED) & self.watched
