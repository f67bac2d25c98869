"""A shot from a camera that moves a little between pictures: each box is looked for again."""

from functools import lru_cache
from itertools import product

import numpy as np

from relevance_gpu.finders.shots.base import SIDE, Group, Move, cells, evened, sought

_REACH = 12  # pixels of a sketch by which the view, or a thing, may have moved
_SAME_VIEW, _LOST, _ALIKE = 0.6, 0.8, 0.45  # each a `Match.unlikeness`
_BLOCK, _PARALLAX = 6, 3
_NEW = 2.0  # the mean difference of `evened` pixels from which a block shows something new

_WHOLE = np.array([_REACH, _REACH, SIDE - _REACH, SIDE - _REACH], float)


def moves_little(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the second sketch is the first, a little shifted."""
    return sought(evened(first), _WHOLE, evened(second), _REACH).unlikeness <= _SAME_VIEW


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
        view = sought(before, _WHOLE, after, _REACH)
        if view.unlikeness > _LOST:
            return None
        new, moves = _unmatched(before, after, view.step), {}
        for row, box in enumerate(boxes):
            match = sought(before, box, after, _REACH)
            if (lost := match.unlikeness > _LOST) and not row:
                return None
            moved = box + np.tile(view.step if lost else match.step, 2)
            if (moved[:2] + moved[2:] > 0).all() and (moved[:2] + moved[2:] < 2 * SIDE).all():
                moves[row] = Move(moved, match.unlikeness <= _ALIKE)
            for each in (box + np.tile(view.step, 2), moved):
                new[cells(each, _BLOCK)] = False
        return None if new.any() or not moves else moves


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
