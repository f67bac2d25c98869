"""A shot from a camera that keeps still: whatever differs from its median picture has moved."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from relevance_gpu.finders.base import spread
from relevance_gpu.finders.shots.base import SIDE, Group, Move, cells, evened, samples, unlikeness

CHANGED = 0.55
"""The least `difference` that is no noise: about 11 grey levels at mid-grey, and 5 in the dark."""

_DETAILED, _AGREED = 1 / 3, 0.3  # of the most detailed pixels, so many are the same in one view
_GAINS = (0.8, 1.25)  # of `evened` pixels; any more is another light, and no mere exposure
_FOR_MEDIAN = 31
_JOINED = 5  # parts that are so few pixels apart are one blob
_GROWN, _FADED = 1.6, 0.15  # how far a followed thing's area may grow, and its contrast shrink
_IN_MOTION = 0.4  # the share of its box that the blobs of a thing span, if all of it moves
_ALIKE = 0.3


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A map [SIDE, SIDE] from two `evened` sketches, whatever the exposure of each."""
    apart = abs(first * _gain(first, second) - second)
    return ndimage.uniform_filter(np.maximum(np.maximum(*apart.T[:2]), apart.T[2]).T, 3)


def _gain(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.median((second[::4, ::4] / first[::4, ::4]).reshape(-1, 3), 0).clip(*_GAINS)


def _detail(sketch: np.ndarray) -> np.ndarray:
    return np.hypot(*np.gradient(sketch[..., 1]))


def keeps_still(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sketches show just the same view. A blank sky would agree in any two."""
    first, second = evened(first), evened(second)
    detail = np.minimum(_detail(first), _detail(second))
    telling = detail >= np.quantile(detail, 1 - _DETAILED)
    return (difference(first, second)[telling] < CHANGED / 2).mean() >= _AGREED


class SteadyShot:
    """Args:
    sketches: uint8 [N, SIDE, SIDE, 3].
    span: The most pictures, repeats aside, that one key frame stands for.
    is_video: Whether they follow each other so closely that a thing cannot turn into another.
    """

    def __init__(self, sketches: np.ndarray, span: int, is_video: bool) -> None:
        self.sketches, self.span, self.is_video = sketches, span, is_video
        self.bars = np.full((SIDE, SIDE), CHANGED)
        """The `difference` from which each pixel has changed."""
        self._changed = lru_cache(4)(self._changed_between)

    @cached_property
    def moved(self) -> np.ndarray:
        """How each picture differs from the median one [N, SIDE, SIDE]."""
        return np.stack([difference(evened(each), self._usual) for each in self.sketches])

    @cached_property
    def _usual(self) -> np.ndarray:
        some = [*map(evened, spread(list(self.sketches), _FOR_MEDIAN))]
        return np.median([each * _gain(each, some[len(some) // 2]) for each in some], 0)

    def groups(self, places: list[int]) -> list[Group]:
        """A passage's key frame is the one that shows most of it. Quiet pictures share another."""
        areas = {place: int((self.moved[place] > self.bars).sum()) for place in places}
        quiet = [place for place in places if not areas[place]]
        passages: list[list[int]] = []
        news, last = 0, 0
        for place in filter(areas.get, places):
            follows = bool(passages) and place - passages[-1][-1] <= 2
            if not (follows and self.repeats(last, place)):
                news, last = news + 1, place
            if not follows or news > self.span:
                passages.append([])
                news = 1
            passages[-1].append(place)
        keys = [(max(passage, key=areas.__getitem__), passage) for passage in passages]
        keys += [(quiet[len(quiet) // 2], quiet)] if quiet else []
        return [Group(key, [p for p in members if p != key]) for key, members in keys]

    def repeats(self, key: int, other: int) -> bool:
        return not self._changed(key, other).any()

    def follow(self, key: int, other: int, boxes: np.ndarray) -> dict[int, Move] | None:
        """Each blob of `other` must be one of the key's: a thing, or a stir that held none."""
        changed = self._changed(key, other)
        before, after = (self._blobs(place, changed) for place in (key, other))
        moves = {row: Move(box, not changed[cells(box)].any()) for row, box in enumerate(boxes)}
        owners = [[r for r, box in enumerate(boxes) if _meet(box, blob)] for blob in before]
        if any(not move.alike and not any(row in o for o in owners) for row, move in moves.items()):
            return None  # something happened to a thing that had kept still
        things = _merged(before, owners)
        if not (things and after):
            return None if before or after else moves
        nearest = [min(range(len(things)), key=lambda n: _gap(things[n][0], b)) for b in after]
        for number, (was, rows) in enumerate(things):
            blobs = [blob for blob, near in zip(after, nearest, strict=True) if near == number]
            if not blobs:
                if rows:
                    return None
                continue
            now = _hull(blobs)
            if _area(now) > _GROWN * _area(was):
                return None
            if not rows and not all(_meet(was, blob) for blob in blobs):
                return None
            if rows and not _one_thing(self._tints(key, was), self._tints(other, now)):
                return None
            for row in rows:
                box = _carried(boxes[row], was, now)
                moves[row] = Move(box, self.is_video and self._alike(key, boxes[row], other, box))
        return moves

    def _changed_between(self, first: int, second: int) -> np.ndarray:
        return difference(evened(self.sketches[first]), evened(self.sketches[second])) > self.bars

    def _blobs(self, place: int, changed: np.ndarray) -> list[np.ndarray]:
        """The boxes round what has moved in a picture, less those in which nothing `changed`."""
        moved = self.moved[place] > self.bars
        labels = ndimage.label(ndimage.maximum_filter(moved, _JOINED))[0] * moved
        found = ndimage.find_objects(labels)
        active = (found[label - 1] for label in np.unique(labels[changed & moved]))
        return [np.array([x.start, y.start, x.stop, y.stop], float) for y, x in active]

    def _tints(self, place: int, extent: np.ndarray) -> np.ndarray:
        """How each pixel [N, 3] that has moved there differs from the median picture's."""
        sketch, part = evened(self.sketches[place]), cells(extent)
        tints = sketch[part] * _gain(sketch, self._usual) - self._usual[part]
        return tints[(self.moved[place] > self.bars)[part]]

    def _alike(self, key: int, was: np.ndarray, other: int, now: np.ndarray) -> bool:
        parts = samples(self.sketches[key], was), samples(self.sketches[other], now)
        return unlikeness(*map(evened, parts)) <= _ALIKE


def _one_thing(before: np.ndarray, after: np.ndarray) -> bool:
    """By their `_tints`. A thing that lingered is in the median, so its gap has the other sign."""
    return abs(after).sum() >= _FADED * abs(before).sum() and before.sum(0) @ after.sum(0) > 0


def _merged(blobs: list[np.ndarray], owners: list[list[int]]) -> list[tuple[np.ndarray, set[int]]]:
    """The blobs that share a box are one thing. Each thing's extent, and its boxes' rows."""
    things: list[tuple[np.ndarray, set[int]]] = []
    for extent, rows in zip(blobs, map(set, owners), strict=True):
        same = [(extent, rows), *(thing for thing in things if thing[1] & rows)]
        things = [thing for thing in things if not thing[1] & rows]
        things.append((_hull([e for e, _ in same]), {row for _, some in same for row in some}))
    return things


def _carried(box: np.ndarray, was: np.ndarray, now: np.ndarray) -> np.ndarray:
    """A box, after the blobs in it have gone from one extent to another."""
    if _area(np.r_[np.maximum(box, was)[:2], np.minimum(box, was)[2:]]) >= _IN_MOTION * _area(box):
        scale = (now[2:] - now[:2]) / (was[2:] - was[:2])
        return ((box.reshape(2, 2) - was[:2]) * scale + now[:2]).ravel()
    if _meet(box, now):  # only a head or a leg has moved
        return _hull([box, now])
    return box + np.tile(now[:2] + now[2:] - was[:2] - was[2:], 2) / 2


def _hull(boxes: Sequence[np.ndarray]) -> np.ndarray:
    return np.r_[np.min(boxes, 0)[:2], np.max(boxes, 0)[2:]]


def _area(box: np.ndarray) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _meet(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first[:2] < second[2:]).all() and (second[:2] < first[2:]).all())


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    """How far the middle of the second box lies outside the first."""
    middle = (second[:2] + second[2:]) / 2
    return float(np.linalg.norm(middle - middle.clip(first[:2], first[2:])))
