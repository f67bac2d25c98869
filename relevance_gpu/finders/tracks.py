"""Following objects from picture to picture, so that one animal or vehicle is one event."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from relevance_gpu.data.records import Box
from relevance_gpu.data.sequences import BURST_SECONDS
from relevance_gpu.ops.overlaps import iou

# A hidden object is waited for through so many pictures, or so many seconds if that is longer.
_MISSES, _GAP_SECONDS = 2, 3.0
_RESTING, _RESTING_SECONDS = 3, 30.0  # one seen so often in one spot is waited for there longer
# How much an object's look may change, as a share of unrelated objects' distance. The less that
# the clock says about two pictures, the more alike they must look.
_TIMED, _UNTIMED = 0.7, 0.45
_PARTLY_SEEN = 0.7  # it may change so much more, once its box has halved or doubled
# How far it may be from where it is expected, in lengths of its own box.
_FIRST_STEP, _STEP, _SAME_SPOT = 3.0, 1.5, 0.3
_LANDMARKS = 3  # so many objects that all moved alike show that the camera did
_MOST_SHIFTS = 64
_FAR = 0.2  # the share of a likeness that is lost at the furthest distance
# The more pairs there are, the better some fit by chance. A pair must beat this for each e-fold.
_CHANCE, _MOST_CHANCE = 0.2, 0.55


@dataclass
class _Track:
    number: int
    look: np.ndarray
    centre: np.ndarray
    sides: np.ndarray
    clock: float | None = None
    """When it was last seen."""
    velocity: np.ndarray | None = None
    """In pixels a picture, less the camera's, once it has been seen twice."""
    unseen: int = 0
    rested: int = 0
    """How many times in a row it was found where it had been."""

    @property
    def expected(self) -> np.ndarray:
        if self.velocity is None or self.rested >= _RESTING:
            return self.centre
        return self.centre + self.unseen * self.velocity


class Tracker:
    """Numbers the objects in one camera's or one video's pictures, which it takes in order.

    Args:
        numbers: Gives each new track its number. Trackers may share it.
    """

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self.numbers = numbers or count()
        self._tracks: list[_Track] = []
        self._clock: float | None = None
        self._scene: np.ndarray | None = None

    def link(
        self,
        boxes: Sequence[Box],
        looks: np.ndarray,
        scene: np.ndarray,
        clock: float | None,
        continuous: bool = False,
        unrelated: float = 1.0,
    ) -> list[int]:
        """The track of each of the next picture's objects.

        Args:
            boxes: Its N objects; none if it is empty.
            looks: Their embeddings [N, D], of length 1.
            scene: The whole picture's embedding [D], of length 1.
            clock: When it was taken, in seconds, if that is known.
            continuous: Whether it is known to follow on from the last, as a video's frames do.
            unrelated: The usual cosine distance between the embeddings of unrelated objects.
        """
        timed = continuous or (clock is not None and self._clock is not None)
        tolerance = unrelated * (_TIMED if timed else _UNTIMED)
        if not continuous and self._scene is not None:
            paused = timed and abs((clock or 0) - (self._clock or 0)) > BURST_SECONDS
            if paused or 1 - scene @ self._scene > tolerance:
                self._tracks = []
        self._clock, self._scene = clock, scene
        for track in self._tracks:
            track.unseen += 1
        self._tracks = [track for track in self._tracks if _awaited(track, clock, timed)]

        corners = np.reshape(boxes, (-1, 2, 2))
        new = [
            _Track(-1, look, box.mean(0), box[1] - box[0], clock)
            for look, box in zip(looks, corners, strict=True)
        ]
        earlier = self._matches(new, tolerance, timed) if new and self._tracks else {}
        seen = [
            _continued(earlier[row], track)
            if row in earlier
            else replace(track, number=next(self.numbers))
            for row, track in enumerate(new)
        ]
        numbers = [track.number for track in seen]
        self._tracks = seen + [track for track in self._tracks if track.number not in numbers]
        return numbers

    def _matches(self, new: list[_Track], tolerance: float, timed: bool) -> dict[int, _Track]:
        """By each new object's place, the track that it continues. Tracks move with the camera."""
        old = self._tracks
        was, now = (np.array([track.sides for track in side]) for side in (old, new))
        lengths = np.maximum(was.max(1)[:, None], now.max(1))  # [old, new]
        change = 1 - np.array([t.look for t in old]) @ np.array([t.look for t in new]).T
        resized = abs(np.log2(was.prod(1)[:, None] / now.prod(1))).clip(max=1)
        partly = tolerance * (1 + _PARTLY_SEEN * resized * timed)  # as at the picture's edge
        centres = np.array([track.centre for track in new])

        moves = centres - np.array([track.centre for track in old])[:, None]  # [old, new, 2]
        shift = _camera_shift(moves, lengths, (change <= tolerance) & (resized < 1), change)
        for track in old:
            track.centre = track.centre + shift
        expected = np.array([track.expected for track in old])
        overlap = iou(_boxes(expected, was), _boxes(centres, now)).numpy()
        reach = np.array([[_reach(track, self._clock)] for track in old]) * lengths
        way = np.linalg.norm(centres - expected[:, None], axis=2) / reach
        # The same place allows for a changed look, and the same look for a changed place.
        fit = overlap + (1 - change / partly) * (1 - _FAR * way)
        chance = min(_CHANCE * np.log(fit.size), _MOST_CHANCE)
        gains = np.where((change <= partly) & (way <= 1), fit - chance, 0).clip(0)
        pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
        return {int(row): old[track] for track, row in pairs if gains[track, row] > 0}

    def state(self) -> dict[str, Any]:
        """What `restore` needs to follow the same objects on: arrays and plain values."""
        tracks = [vars(track) for track in self._tracks]
        return {"tracks": tracks, "clock": self._clock, "scene": self._scene}

    def restore(self, state: dict[str, Any]) -> None:
        self._tracks = [_Track(**track) for track in state["tracks"]]
        self._clock, self._scene = state["clock"], state["scene"]


def _camera_shift(
    moves: np.ndarray, lengths: np.ndarray, alike: np.ndarray, change: np.ndarray
) -> np.ndarray:
    """The move [2] that most objects share, if enough do, and more than stayed in place."""
    rows, columns = alike.nonzero()
    pairs, margins = moves[rows, columns], _SAME_SPOT * 2 * lengths[rows, columns]
    best, most = np.zeros(2), _LANDMARKS - 1
    for shift in [np.zeros(2), *pairs[change[rows, columns].argsort()[:_MOST_SHIFTS]]]:
        agree = np.linalg.norm(pairs - shift, axis=1) <= margins
        if (votes := min(len(set(rows[agree])), len(set(columns[agree])))) > most:
            best, most = np.median(pairs[agree], 0), votes
    return best


def _boxes(centres: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return np.hstack([centres - sides / 2, centres + sides / 2])


def _is_brief(track: _Track, clock: float | None) -> bool:
    """Whether it has been hidden only for a moment."""
    return track.unseen <= 1 + _MISSES or _hidden_for(track, clock) <= _GAP_SECONDS


def _hidden_for(track: _Track, clock: float | None) -> float:
    return np.inf if clock is None or track.clock is None else abs(clock - track.clock)


def _awaited(track: _Track, clock: float | None, timed: bool) -> bool:
    if not timed:
        return track.unseen == 1
    resting = track.rested >= _RESTING and _hidden_for(track, clock) <= _RESTING_SECONDS
    return resting or _is_brief(track, clock)


def _reach(track: _Track, clock: float | None) -> float:
    if not _is_brief(track, clock):
        return _SAME_SPOT
    return _FIRST_STEP if track.velocity is None else _STEP


def _continued(old: _Track, new: _Track) -> _Track:
    move = new.centre - old.centre
    rests = np.linalg.norm(move) <= _SAME_SPOT * new.sides.max()
    return replace(
        new, number=old.number, velocity=move / old.unseen, rested=(old.rested + 1) * int(rests)
    )
