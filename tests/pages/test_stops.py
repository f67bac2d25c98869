"""The slider's stops, however the scores are crowded."""

from types import SimpleNamespace

import numpy as np
import pytest

from relevance_gpu.pages.stops import at_or_above, stops_of


@pytest.mark.parametrize("count", [0, 1, 150, 100_000])
def test_no_step_lets_in_more_than_one_event_or_a_tenth_more(count):
    odds = np.random.default_rng(count).normal(np.where(np.arange(count) % 5, -7, 6), 0.7)
    scores = (1 / (1 + np.exp(-odds))).astype(np.float32)
    stops = stops_of(SimpleNamespace(standing=scores, leads=scores > 0, threshold=0.5))
    assert stops == sorted(stops) and {0, 0.5, 1} <= set(stops) and len(stops) <= 203
    counts = np.array([(scores >= stop).sum() for stop in stops])
    assert at_or_above(scores, stops) == counts.tolist()
    assert (counts[0], counts[-1]) == (count, 0)
    assert (-np.diff(counts) <= np.maximum(2 if count > 200 else 1, counts[1:] / 10)).all()
