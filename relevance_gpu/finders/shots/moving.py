"""A shot from a camera that moves a little between pictures: each box is looked for again."""

from functools import lru_cache
from itertools import product

import numpy as np

from relevance_gpu.finders.shots.base import SIDE, Group, Move, cells, evened, samples, unlikeness

_REACH = 12  # pixels of a sketch by which the view, or a thing, may have moved
_POINTS = 12
_SAME_VIEW, _LOST, _ALIKE = 0.6, 0.8, 0.45  # each an `unlikeness`
_SMALLEST = 6  # a smaller thing is looked for together with what is round it
_BLOCK, _PARALLAX = 6, 3
_NEW = 2.0  # the mean difference of `evened` pixels from which a block shows something new

_WHOLE = np.array([_REACH, _REACH, SIDE - _REACH, SIDE - _REACH], float)


def moves_little(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the second sketch is the first, a little shifted."""
    return _sought(evened(first), _WHOLE, evened(second))[1] <= _SAME_VIEW


class MovingShot:
    """Args:
    sketches: uint8 [N, SIDE, SIDE, 3].
    span: The most pictures that one key frame stands for.
    """

    def __init__(self, sketches: np.ndarray, span: int) -> None:
        self.span = span
        self._evened = lru_cache(2)(lambda place: evened(sketches[place]))

    def groups(self, places: list[int]) -> list[Group]:
        runs: list[list[int]] = []
        for place in places:
            if not runs or place - runs[-1][0] >= self.span:
                runs.append([])
            runs[-1].append(place)
        return [Group(run.pop(len(run) // 2), run) for run in runs]

    def repeats(self, key: int, other: int) -> bool:
        return False

    def follow(self, key: int, other: int, boxes: np.ndarray) -> dict[int, Move] | None:
        """The strongest box, which is the first, must be found again, and nothing new be seen."""
        before, after = self._evened(key), self._evened(other)
        shift, unlike = _sought(before, _WHOLE, after)
        if unlike > _LOST:
            return None
        new, moves = _unmatched(before, after, shift.round().astype(int)), {}
        for row, box in enumerate(boxes):
            margin = np.maximum(_SMALLEST - (box[2:] - box[:2]), 0) / 2
            step, unlike = _sought(before, box + np.r_[-margin, margin], after)
            if unlike > _LOST and not row:
                return None
            moved = box + np.tile(step if unlike <= _LOST else shift, 2)
            if (moved[:2] + moved[2:] > 0).all() and (moved[:2] + moved[2:] < 2 * SIDE).all():
                moves[row] = Move(moved, unlike <= _ALIKE)
            for each in (box + np.tile(shift, 2), moved):
                new[cells(each + _BLOCK * np.array([-1, -1, 1, 1]))] = False
        return None if new.any() or not moves else moves


def _sought(before: np.ndarray, box: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, float]:
    """How far across and down a box's pixels have gone, and how unlike they are there."""
    steps, shifts = (np.arange(_POINTS) + 0.5) / _POINTS, np.arange(-_REACH, _REACH + 1)[:, None]
    x, y = ((box[i] + steps * (box[i + 2] - box[i])).clip(0, SIDE - 1).astype(int) for i in (0, 1))
    rows, columns = (y + shifts).clip(0, SIDE - 1), (x + shifts).clip(0, SIDE - 1)
    wanted, tried = samples(before, box, _POINTS), after[rows][:, :, columns]  # [dy, y, dx, x, 3]
    costs = abs(tried - wanted[:, None]).reshape(*tried.shape[:3], -1).sum(3).sum(1)
    costs += 1e-3 * (abs(shifts) + abs(shifts.T))  # where all fit alike, it has stayed
    down, across = np.unravel_index(costs.argmin(), costs.shape)
    step = np.array([across, down], float) - _REACH
    return step, unlikeness(wanted, tried[down, :, across])


def _unmatched(before: np.ndarray, after: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Where [SIDE, SIDE] `after` is like nothing near that place in `before`."""
    pad, count = _REACH + _PARALLAX, SIDE // _BLOCK
    padded = np.pad(before, ((pad, pad), (pad, pad), (0, 0)), constant_values=np.nan)

    def costs(across: int, down: int) -> np.ndarray:
        left, top = pad - shift - (across, down)
        apart = abs(after - padded[top : top + SIDE, left : left + SIDE])
        return apart.reshape(count, _BLOCK, -1).sum(1).reshape(count, count, -1).sum(2)

    steps = product(range(-_PARALLAX, _PARALLAX + 1), repeat=2)
    # What has come into view at the edge has no match, and waits for the next key frame.
    least = np.min([costs(*step) for step in steps], 0) / (3 * _BLOCK**2)
    return (least > _NEW).repeat(_BLOCK, 0).repeat(_BLOCK, 1)
