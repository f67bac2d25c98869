"""The stops of the threshold's slider, which lie between a run's own scores.

Scores crowd near 0 and 1, so one even step would pass over most of a run's alerts.
"""

import math

import numpy as np

from relevance_gpu.store.results import Results

_MOST = 200
_DIGITS = 9  # enough to tell any two float32 scores near 1 apart


def stops_of(results: Results) -> list[float]:
    """Rising thresholds, with 0, 1 and the run's own.

    A step lets in one more of the best events, and further down a few in a hundred more.
    """
    scores = np.sort(results.standing[results.leads])[::-1]
    scores = np.append(scores[(scores > 0) & (scores < 1)], np.float32(0))
    own = float(str(np.float32(results.threshold)))  # as results.csv spells it
    stops = {0.0, 1.0, own}
    for score in np.unique(scores[_ranks(len(scores) - 1)]):
        stops.add(_shortest(scores[np.argmax(scores < score)], score))
    return sorted(stops)


def at_or_above(values: np.ndarray, stops: list[float]) -> list[int]:
    """How many of these reach each stop."""
    return (len(values) - np.searchsorted(np.sort(values), np.array(stops, np.float32))).tolist()


def _ranks(count: int) -> np.ndarray:
    """Places in a list of `count`, ever further apart, and all of them in a short list."""
    most = min(count, _MOST)
    spread = np.geomspace(1, max(count, 1), most).round().astype(int) - 1
    return np.maximum(spread, np.arange(most))


def _shortest(low: np.float32, high: np.float32) -> float:
    """A number of few digits that `high` reaches and `low` does not."""
    cut = (math.floor(float(high) * 10**digits) / 10**digits for digits in range(1, _DIGITS))
    return next((value for value in cut if np.float32(value) > low), float(str(high)))
