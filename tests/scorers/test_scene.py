"""What each step of the `scene` scorer is for. Each test also switches its step off."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from relevance_gpu import InputError, RelevanceDetector
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.stages.metrics import average_precision


def test_a_needle_in_a_crowd_of_its_look_alikes_comes_first(make_world, monkeypatch):
    world = make_world(dimension=384)
    hay, needle = world.draw(world.names(without="a"), 40)[0], world.draw(["a1"], 1)[0]
    batch = torch.cat([needle + 1.2 * world.centres["b0"], hay])  # it stands in b0's setting
    detector = RelevanceDetector(scorer="scene").fit(*world.draw(["a0"], 30))
    found = detector.triage(batch)
    assert found.relevance.argmax() == 0 and found.bucket[0] == "OOD_R"
    monkeypatch.setattr(tuned, "NEEDLE_GAIN", 0.0)
    assert detector.triage(batch).bucket[0] == "OOD_I"


def test_rows_in_another_batchs_scene_score_as_they_do_in_it(world):
    detector, batch = (
        RelevanceDetector(scorer="scene").fit(*world.draw(["a0"], 10)),
        world.draw(world.names(), 9)[0],
    )
    scene = detector.prepare(batch)
    detector.add_feedback(batch[[10, 20]], [True, False])
    whole, few = detector.triage(scene), detector.triage(detector.prepare(batch[5:35], scene=scene))
    torch.testing.assert_close(few.relevance, whole.relevance[5:35])
    assert few.bucket == whole.bucket[5:35] and (few.cluster == -1).all()
    assert not torch.allclose(detector.triage(batch[5:35]).relevance, few.relevance, atol=0.05)


def test_an_objects_frame_counts_too(world):
    def rows(things, places, count):
        return torch.cat([world.draw(things, count)[0], world.draw(places, count)[0]], 1)

    detector = RelevanceDetector(scorer="scene", views=2).fit(rows(["a0"], ["b0"], 20))
    usual = world.names(without="ab")
    cases = rows(["a1", "a1", "c0", "c0"], ["b1", "d0", "b1", "d0"], 20)
    relevance = detector.triage(torch.cat([cases, rows(usual, usual[::-1], 20)])).relevance
    both, thing, place, neither = relevance[:80].view(4, 20).mean(1)
    assert both - 0.2 > max(thing, place) and min(thing, place) > neither + 0.2
    whole = cases[:, : world.dimension]
    assert detector.triage(whole).relevance.equal(detector.triage(whole.repeat(1, 2)).relevance)


def test_words_for_the_same_thing_add_to_weak_examples(make_world):
    gains = []
    for seed in range(6):
        world = make_world(dimension=256, noise=3, seed=seed)
        known, (batch, names) = world.draw(["a0"], 1)[0], world.draw(world.names(), 8)
        word = world.centres["a0"] + 2 * world.random(1)
        kin = torch.from_numpy(names < "b")
        examples, words, both = (
            float(
                average_precision(
                    RelevanceDetector(scorer="scene").fit(k, prompts=p).triage(batch).relevance, kin
                )
            )
            for k, p in ((known, None), (None, word), (known, word))
        )
        gains.append((both - examples, both - words))
    assert (np.mean(gains, 0) > 0).all()


def test_words_for_what_does_not_matter_take_it_out(make_world):
    world = make_world(dimension=512, offset=2)
    gap, (batch, names) = 12 * world.random(1), world.draw(world.names(), 20)
    wanted, unwanted = (
        (world.centres["a0"] + world.centres["b0"]) / 2 + gap,
        world.centres["b0"] + gap,
    )
    vague = RelevanceDetector(scorer="scene").fit(None, prompts=wanted).triage(batch).relevant
    exact = (
        RelevanceDetector(scorer="scene")
        .fit(None, prompts=wanted, negative_prompts=unwanted)
        .triage(batch)
    )
    assert vague[names == "b0"].all()
    assert exact.relevant[names == "a0"].all() and not exact.relevant[names == "b0"].any()


def test_answers_move_the_threshold_for_kinds_that_were_never_asked_about(make_world):
    world = make_world(families=20, classes=8, dimension=384)
    detector = RelevanceDetector(scorer="scene").fit(*world.draw(["a0"], 10))
    points, names = world.draw(world.names(), 6)
    batch, unasked = detector.prepare(points), np.isin(names, ["a5", "a6", "a7"])
    assert detector.triage(batch).relevant[unasked].all()
    detector.add_feedback(points[6:30:3], [False] * 8)  # a1 to a4
    result = detector.triage(batch)
    assert not result.relevant[unasked].any() and "ID_I" not in result.bucket[:6]


def test_the_first_questions_ask_how_wide_kin_is(world):
    detector = RelevanceDetector(scorer="scene").fit(*world.draw(["a0"], 20))
    batch, names = world.draw(world.names(), 20)
    assert {"a1", "a2"} & set(names[detector.suggest(batch, 5)])


def test_a_row_of_zeros_is_refused(world):
    known = world.draw(["a0"], 5)[0]
    blank = known.index_fill(0, torch.tensor(2), 0)
    for mistake in (
        RelevanceDetector(scorer="scene").fit,
        RelevanceDetector(scorer="scene").fit(known).triage,
    ):
        with pytest.raises(InputError, match=r"Row 2 .* all zeros"):
            mistake(blank)


class Operations(TorchDispatchMode):
    """Counts what would be a kernel launch on a GPU."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.counts[function.overloadpacket.__name__] += not function.is_view
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(("answers", "operations", "waits"), [(0, 530, 3), (1, 430, 7)])
def test_a_triage_is_few_operations_and_seldom_waits(
    world, monkeypatch, answers, operations, waits
):
    """After an answer it must not learn the scene again, which `_linalg_eigh` would show."""
    detector = RelevanceDetector(scorer="scene").fit(*world.draw(["a0", "a1", "b0"], 30))
    batch = world.draw(world.names(), 100)[0]
    if answers:
        detector.triage(batch := detector.prepare(batch))
        detector.add_feedback(batch.points[:1], [True]).triage(batch)
        detector.add_feedback(batch.points[99:100], [False])
    mode, tolist = Operations(), torch.Tensor.tolist
    monkeypatch.setattr(
        torch.Tensor, "tolist", lambda t: mode.counts.update(["tolist"]) or tolist(t)
    )
    with mode:
        detector.triage(batch)
    waiting = ("tolist", "_local_scalar_dense", "nonzero", "_unique2", "equal", "_linalg_eigh")
    assert mode.counts.total() <= operations
    assert sum(mode.counts[name] for name in waiting) <= waits
    assert mode.counts["_linalg_eigh"] == (0 if answers else 2) and not mode.counts["median"]
