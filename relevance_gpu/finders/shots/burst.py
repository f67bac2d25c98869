"""Stills from a camera that keeps still: whatever differs from their median picture has moved.

Between two stills an animal goes its own length and takes another pose, so it is followed by its
outline. Its looks are then its own, and no key frame's.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import ndimage

from relevance_gpu.finders.base import spread
from relevance_gpu.finders.shots.base import Group, Move, cells, evened
from relevance_gpu.finders.shots.still import CHANGED, StillShot, difference, exposed_as

_FOR_MEDIAN = 31
_JOINED = 5  # parts that are so few pixels apart are one blob
_GROWN, _FADED = 1.6, 0.15  # how far a followed thing's area may grow, and its contrast shrink
_IN_MOTION = 0.4  # the share of its box that the blobs of a thing span, if all of it moves
_OUTLINED = 3  # blobs that span more times the area of their box are no outline of it


class BurstShot(StillShot):
    @cached_property
    def _usual(self) -> np.ndarray:
        some = [*map(evened, spread(list(self.sketches), _FOR_MEDIAN))]
        return np.median([exposed_as(each, some[len(some) // 2]) for each in some], 0)

    @cached_property
    def _moved(self) -> list[np.ndarray]:
        apart = (difference(evened(each), self._usual) for each in self.sketches)
        return [(each > CHANGED) & self.watched for each in apart]

    def groups(self, places: list[int]) -> list[Group]:
        """A passage's key frame is the one that shows most of it. Quiet pictures share another."""
        areas = {place: int(self._moved[place].sum()) for place in places}
        passages = self.passages([place for place in places if areas[place]], gap=3)
        keys = [(max(passage, key=areas.__getitem__), passage) for passage in passages]
        if quiet := [place for place in places if not areas[place]]:
            keys.append((quiet[len(quiet) // 2], quiet))
        return [Group(key, [p for p in members if p != key]) for key, members in keys]

    def follow(self, key: int, other: int, boxes: np.ndarray) -> dict[int, Move] | None:
        """Each blob of `other` must be one of the key's: a thing, or a stir that held none."""
        changed = self.changed(key, other)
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
            if rows:
                box = boxes[row := min(rows)]
                if len(rows) > 1 or _area(was) > _OUTLINED * _area(box):
                    return None
                if not _one_thing(self._tints(key, was), self._tints(other, now)):
                    return None
                moves[row] = Move(_carried(box, was, now), alike=False)
        return moves

    def _blobs(self, place: int, changed: np.ndarray) -> list[np.ndarray]:
        """The boxes round what has moved in a picture, less those in which nothing `changed`."""
        moved = self._moved[place]
        labels = ndimage.label(ndimage.maximum_filter(moved, _JOINED))[0] * moved
        found = ndimage.find_objects(labels)
        active = (found[label - 1] for label in np.unique(labels[changed & moved]))
        return [np.array([x.start, y.start, x.stop, y.stop], float) for y, x in active]

    def _tints(self, place: int, extent: np.ndarray) -> np.ndarray:
        """How each pixel [N, 3] that has moved there differs from the median picture's."""
        tints = exposed_as(evened(self.sketches[place]), self._usual) - self._usual
        return tints[cells(extent)][self._moved[place][cells(extent)]]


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
