"""Video from a camera that keeps still: a thing moves little, and is looked for again."""

import numpy as np

from relevance_gpu.finders.shots.base import Group, Move, cells, evened, sought
from relevance_gpu.finders.shots.still import CHANGED, StillShot, exposed_as

_STIR, _REACH = 4, 20  # pixels of a sketch by which a thing has likely moved, and may have
_MARGIN = 5  # round a box, for its shadow and for what the box cuts off
_LOST, _ALIKE = 0.5, 0.3  # each a `Match.unlikeness`
_OFF, _MOST_OFF = 2 * CHANGED, 0.2  # a pixel that is off, and their share in a thing that is alike


class ClipShot(StillShot):
    def groups(self, places: list[int]) -> list[Group]:
        return [Group(run.pop(len(run) // 2), run) for run in self.passages(places, gap=2)]

    def follow(self, key: int, other: int, boxes: np.ndarray) -> dict[int, Move] | None:
        """Every box must be found again, and nothing else may have changed."""
        changed, after = self.changed(key, other), evened(self.sketches[other])
        before, moves = exposed_as(evened(self.sketches[key]), after), {}
        unexplained = changed.copy()
        for row, box in enumerate(boxes):
            moves[row] = Move(box, alike=True)
            if changed[cells(box)].any():
                if (match := sought(before, box, after, _STIR)).unlikeness > _ALIKE:
                    match = sought(before, box, after, _REACH)
                if match.unlikeness > _LOST:
                    return None
                alike = match.unlikeness <= _ALIKE and (match.apart > _OFF).mean() <= _MOST_OFF
                moves[row] = Move(box + np.tile(match.step, 2), alike)
                unexplained[cells(box, _MARGIN)] = False
                unexplained[cells(moves[row].box, _MARGIN)] = False
        return None if unexplained.any() else moves
