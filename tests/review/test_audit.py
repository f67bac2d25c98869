import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import betabinom

from relevance_gpu.review.audit import ROUND, Audit, interval


@given(st.integers(1, 300), st.data())
def test_the_interval_is_where_the_posterior_is_not_twenty_times_below_the_prior(size, data):
    seen = data.draw(st.integers(0, size))
    found = data.draw(st.integers(0, seen))
    counts = np.arange(size + 1)
    prior = betabinom.pmf(counts, size, 0.5, 10)
    posterior = betabinom.pmf(counts - found, size - seen, 0.5 + found, 10 + seen - found)
    kept = counts[prior < 20 * posterior]
    assert interval(size, seen, found) == (kept[0], kept[-1])


@pytest.mark.parametrize("relevant", [0, 3, 20, 100, 600])
def test_the_interval_covers_whenever_the_operator_stops(relevant):
    population, audits = 2000, 1000
    generator = np.random.default_rng(relevant)
    truth = np.arange(population) < relevant
    covered = 0
    for _ in range(audits):
        found = generator.permutation(truth).cumsum()
        looks = [interval(population, n, int(found[n - 1])) for n in range(ROUND, 481, ROUND)]
        covered += all(low <= relevant <= high for low, high in looks)
    assert covered / audits >= 0.95


def test_no_answers_say_nothing_and_all_say_everything():
    assert interval(500, 0, 0) == (0, 500)
    assert interval(500, 500, 7) == (7, 7)
    assert interval(0, 0, 0) == (0, 0)


def test_answers_past_a_gap_do_not_count():
    estimate = Audit(1000, list(range(6))).estimate(np.array([0, 1, 0, 0, -1, 1]))
    assert (estimate.seen, estimate.found, estimate.missed) == (4, 1, 250)
