"""Scoring a frame against what the cameras have shown so far."""

import math
import random

from torch import Tensor

from relevance_gpu.detector import Prepared, RelevanceDetector
from relevance_gpu.pipeline.ranking import rank
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import StoredRun

ROWS = 2048
"""The size of the sample that stands for all that was seen."""

_HORIZON = 16 * ROWS  # rows; beyond it the sample forgets, and so follows the seasons
_GROWTH, _MOST_BETWEEN = 0.05, 256  # the scene is learnt again after this much, or this many rows


class LiveScene:
    """A sample of the rows seen plays the part that the whole batch plays in `triage`.

    The same rows in the same order give the same scores, so replaying a run restores it.
    """

    def __init__(self, detector: RelevanceDetector) -> None:
        self.detector, self._random = detector, random.Random(detector.seed)
        self._sample = detector.known.new_empty(ROWS, detector.known.shape[1])
        self._seen, self._due = 0, 1
        self._scene: Prepared | None = None

    def learn(self, rows: Tensor) -> None:
        """Reservoir sampling: each of the rows so far is in the sample with the same chance."""
        for row in rows:
            self._seen += 1
            slot = self._seen - 1
            if slot >= ROWS:
                slot = self._random.randrange(min(self._seen, _HORIZON))
            if slot < ROWS:
                self._sample[slot] = row
            if self._seen == self._due:
                self._scene = self.detector.prepare(self._sample[: self._seen].clone())
                self._due += min(math.ceil(_GROWTH * self._seen), _MOST_BETWEEN)

    def judge(self, frame: StoredRun, threshold: float | None = None) -> Results:
        """Learn from one frame's rows, and rank them. A `threshold` replaces the run's own."""
        detector = self.detector
        self.learn(frame.embeddings)
        self._scene = detector.prepare(self._scene)  # the same, unless the model was read again
        batch = detector.prepare(frame.embeddings, frame.origins, self._scene, frame.objectness)
        return rank(frame, detector, batch, detector.triage(batch, **frame.options), threshold)
