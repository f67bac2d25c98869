"""How much evidence raises an alert before any answer. Each test also switches its rule off."""

import numpy as np
import pytest
import torch

from relevance_gpu import RelevanceDetector
from relevance_gpu.scorers.relevance import tuned


@pytest.fixture
def alerts(make_world):
    """Knowing `a0`, the share of the first kind named that is `OOD_R` in a batch of them all.

    A class lies all on one side of the bar or the other, so this is a mean over several worlds.
    """

    def in_world(world, kinds):
        usual = world.draw(world.names(without="a"), 15)[0]
        known, own = world.centres["a0"], world.random(1)
        own -= known * (own * known).sum() / known.square().sum()
        world.centres["z0"] = 0.16 * known + 1.2 * own
        images = {"usual": usual, "far kin": world.draw(["z0"], 15)[0]}
        images |= {"known": world.draw(["a0"], 40)[0], "near kin": world.draw(["a1"], 40)[0]}
        detector = RelevanceDetector(scorer="scene").fit(*world.draw(["a0"], 10))
        buckets = detector.triage(torch.cat([images[kind] for kind in kinds])).bucket
        return np.mean(np.array(buckets[: len(images[kinds[0]])]) == "OOD_R")

    def share(*kinds, dimension=384):
        worlds = (make_world(families=20, dimension=dimension, seed=seed) for seed in range(6))
        return np.mean([in_world(world, kinds) for world in worlds])

    return share


def test_far_kin_are_alerts_only_where_the_known_class_is_about(alerts, monkeypatch):
    monkeypatch.setattr(tuned, "NEAR", 0.0)  # the next test's rule
    assert alerts("far kin", "usual") < 0.1
    assert alerts("far kin", "usual", "known") > 0.8
    monkeypatch.setattr(tuned, "LENIENCE", 1e4)
    assert alerts("far kin", "usual", "known") < 0.1


def test_far_kin_give_way_to_near_ones(alerts, monkeypatch):
    assert alerts("near kin", "far kin", "usual", "known") > 0.9
    assert alerts("far kin", "near kin", "usual", "known") < 0.4
    monkeypatch.setattr(tuned, "NEAR", 0.0)
    assert alerts("far kin", "near kin", "usual", "known") > 0.8


def test_the_bar_rises_where_chance_likenesses_are_strong(alerts, monkeypatch):
    false = alerts("usual", "known", dimension=32)
    monkeypatch.setattr(tuned, "SPREAD", 0.0)
    assert false < 0.7 * alerts("usual", "known", dimension=32)
