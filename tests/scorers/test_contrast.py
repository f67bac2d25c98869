"""Known or new, as the default scorer decides it."""

import numpy as np
import pytest
import torch

from relevance_gpu import RelevanceDetector
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.stages.metrics import auroc


def test_among_many_classes_a_loose_one_does_not_take_in_its_kin(make_world):
    world = make_world(noise=0.5)
    tight = [f"{family}0" for family in "bcdefghi"]
    known, labels = world.draw(["a0", *tight], 40)
    known[:40] += 2.5 * world.random(40)
    batch, names = world.draw(world.names(), 20)
    result = RelevanceDetector(scorer="scene").fit(known, labels).triage(batch)
    assert result.unknown[np.isin(names, ["a1", "a2"])].float().mean() > 0.9
    assert result.unknown[np.isin(names, tight)].float().mean() < 0.3


@pytest.mark.parametrize("examples", [5, 20])
@pytest.mark.parametrize("keep", [0.8, 0.95])
def test_the_share_called_known_is_the_one_asked_for(make_world, examples, keep):
    kept = []
    for seed in range(40):
        world = make_world(families=4, seed=seed)
        detector = RelevanceDetector(keep=keep).fit(*world.draw(["a0"], examples))
        kept.append(1 - detector.triage(world.draw(world.names(), 20)[0]).unknown[:20].float())
    assert torch.cat(kept).mean() == pytest.approx(keep, abs=0.05)


def test_things_in_one_picture_do_not_vouch_for_each_other(world):
    things, frames = (world.draw([name], 8)[0].repeat_interleave(4, 0) for name in ("a0", "b0"))
    things = things + 0.2 * world.random(32)
    batch = torch.cat([world.draw(names, 40)[0] for names in (world.names(), ["b0"] * 36)], 1)

    def called_new(frames):
        detector = RelevanceDetector(scorer="scene", views=2).fit(torch.cat([things, frames], 1))
        return detector.triage(batch).unknown[:40].float().mean()

    assert called_new(frames) < 0.2 and called_new(world.draw(["b0"], 32)[0]) > 0.6


def test_kin_that_have_their_like_in_the_scene_look_newer(make_world, monkeypatch):
    """The known class is rare, and its close kin come in crowds."""
    world = make_world(noise=1.5)
    for name in ("a1", "a2"):
        world.centres[name] = world.centres[name].lerp(world.centres["a0"], 0.4)
    detector = RelevanceDetector(scorer="scene").fit(*world.draw(["a0"], 10))
    batch = torch.cat([world.draw(["a0"], 15)[0], world.draw(world.names()[1:], 100)[0]])

    def separation():
        return auroc(detector.triage(batch).novelty[:215], torch.arange(215) >= 15)

    with_rivals = separation()
    monkeypatch.setattr(tuned, "RIVAL", 0.0)
    assert with_rivals > separation() + 0.02
