"""Whatever scores relevance, the default threshold raises the kin and the buckets mean the same."""

import numpy as np
import pytest
import torch

from relevance_gpu import RelevanceDetector
from relevance_gpu.stages.distance import METRICS


def likeness(scale, offset):
    def score(batch, known, relevant):
        return scale * torch.cosine_similarity(batch, known[relevant].mean(0)) + offset

    return score


SCORERS = [
    *({"distance": name, "clusters": 36} for name in METRICS),
    {"distance": "euclidean", "unit": "point"},
    {"scorer": likeness(1, 0)},
    {"scorer": likeness(1e4, -1e5)},
]


@pytest.mark.parametrize("settings", SCORERS)
def test_kin_are_alerts_and_known_classes_keep_their_side(world, make_task, settings):
    task = make_task(world, per_class=15, **settings)
    bucket = np.array(task.detector.triage(task.batch).bucket)
    assert (bucket[np.isin(task.names, ["a1", "a2"])] == "OOD_R").mean() > 0.8
    assert (bucket[~task.relevant] == "OOD_R").mean() < 0.1
    assert set(bucket[task.names == "a0"]) <= {"ID_R", "OOD_R"}


@pytest.mark.parametrize("settings", [SCORERS[0], SCORERS[5], SCORERS[-1]])
def test_a_background_fixes_the_bar_at_fit(world, settings):
    (known, labels), usual = world.draw(["a0"], 20), world.draw(world.names(without="a"), 10)[0]
    detector = RelevanceDetector(**settings | {"clusters": 2}).fit(known, labels, background=usual)
    assert detector.triage(world.draw(["a1", "a2"], 10)[0]).relevant.all()
    assert not detector.triage(world.draw(["c1", "d2"], 10)[0]).relevant.any()


@pytest.mark.parametrize("settings", [SCORERS[5], SCORERS[-1]])
def test_a_recognised_irrelevant_class_is_not_relevant_for_being_near(world, settings):
    known, labels = world.draw(["a0", "a1"], 30)
    batch, names = world.draw(world.names(), 15)
    bucket = np.array(RelevanceDetector(**settings).fit(known, labels, "a0").triage(batch).bucket)
    assert set(bucket[names == "a1"]) == {"ID_I", "OOD_R"}  # the unrecognised are a0's kin


@pytest.mark.parametrize("settings", [SCORERS[5], SCORERS[6], SCORERS[-1]])
def test_one_example_and_one_picture_are_enough_to_run(world, settings):
    known = world.draw(["a0"], 1)[0]
    detector = RelevanceDetector(**settings).fit(known)
    for batch in (known, world.draw(["b0"], 1)[0]):
        assert 0 <= detector.triage(batch).relevance.item() <= 1


def test_a_lenient_novelty_does_not_make_unrelated_things_relevant(world):
    known, (batch, names) = world.draw(["a0"], 20)[0], world.draw(world.names(), 10)
    detector = RelevanceDetector(distance="euclidean", novelty="max_softmax").fit(known)
    bucket = np.array(detector.triage(batch).bucket)  # with one class, it recognises everything
    assert set(bucket[names == "a0"]) == {"ID_R"}
    assert (bucket[~np.char.startswith(names, "a")] == "OOD_I").mean() > 0.9
