import numpy as np
import pytest
import torch

from relevance_gpu import RelevanceDetector
from relevance_gpu.detector.thresholds import conformal_threshold


def test_a_threshold_by_hand_changes_the_buckets_only(task):
    result = task.detector.triage(task.batch, threshold=0.01)
    assert result.relevant.equal(result.relevance >= 0.01)
    assert result.relevance.equal(task.detector.triage(task.batch).relevance)


@pytest.mark.parametrize("top", [0, 1, 7])
def test_an_alert_budget_is_met_exactly_despite_ties(task, top):
    result = task.detector.triage(task.batch.repeat(2, 1), top=top)
    alerts = result.relevant & result.unknown
    assert alerts.sum() == top
    assert (result.relevance[alerts, None] >= result.relevance[result.unknown & ~alerts]).all()


@pytest.mark.parametrize(("count", "rate"), [(9, 0.1), (39, 0.05), (30, 0.1)])
def test_the_conformal_threshold_is_passed_at_the_promised_rate(count, rate):
    scores = torch.arange(count + 1.0)  # a new score takes each place equally often
    passed = [s >= conformal_threshold(scores[scores != s], rate) for s in scores]
    assert np.mean(passed) == pytest.approx(np.floor((count + 1) * rate) / (count + 1))


@pytest.mark.parametrize("independent", [False, True])
def test_the_false_alarm_rate_holds_in_simulation(make_world, independent):
    rates, rng = [], np.random.default_rng(0)
    for seed in range(60):
        world = make_world(dimension=24, noise=1.5, seed=seed)
        usual = world.draw(world.names(without="a"), 10)[0][rng.permutation(330)]
        detector = RelevanceDetector().fit(*world.draw(["a0"], 10), negatives=usual[:99])
        batch = torch.cat([usual[99:], world.draw(["a1"], 20)[0]])
        result = detector.triage(batch, independent, false_alarm_rate=0.05)
        rates.append(float(result.relevant[:231].float().mean()))
    assert np.mean(rates) == pytest.approx(0.05, abs=3 * np.std(rates) / np.sqrt(len(rates)))
