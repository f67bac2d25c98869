import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from relevance_gpu import InputError, RelevanceDetector
from relevance_gpu.stages.metrics import auroc


def share(result, bucket, rows=slice(None)):
    return np.mean(np.array(result.bucket)[rows] == bucket)


@pytest.mark.parametrize("per_class", [3, 25, 150])
@pytest.mark.parametrize("offset", [0, 2], ids=["round", "in a narrow cone, as CLIP's are"])
def test_the_four_buckets(make_world, make_task, per_class, offset):
    task = make_task(make_world(offset=offset), per_class)
    result, names = task.detector.triage(task.batch), task.names
    assert share(result, "OOD_R", np.isin(names, ["a1", "a2"])) > 0.95
    assert share(result, "OOD_I", ~task.relevant.numpy() & (names != "b0")) > 0.97
    assert share(result, "ID_R", names == "a0") > 0.6
    assert share(result, "ID_I", names == "b0") > 0.6
    assert set(np.array(result.nearest_class)[task.relevant]) == {"a0"}
    assert result.relevant.equal(result.relevance >= task.detector.threshold)


@pytest.mark.parametrize("dimension", [16, 64, 512])
@pytest.mark.parametrize("noise", [0.05, 0.8])
def test_a_world_of_few_kinds(make_world, make_task, dimension, noise):
    task = make_task(make_world(4, 2, dimension, noise), per_class=100)
    result = task.detector.triage(task.batch)
    assert (result.relevant == task.relevant).float().mean() > 0.9


@pytest.mark.parametrize(("keep", "expected"), [(None, 0.8), (0.95, 0.95)])
def test_the_share_of_new_known_images_that_count_as_known(make_world, keep, expected):
    kept = []
    for seed in range(8):
        world = make_world(seed=seed)
        detector = RelevanceDetector(keep=keep).fit(*world.draw(["a0", "b0"], 60))
        kept.append(~detector.triage(world.draw(world.names(), 30)[0]).unknown[np.r_[0:30, 90:120]])
    assert torch.cat(kept).float().mean() == pytest.approx(expected, abs=0.03)


def test_a_quiet_day_raises_few_alerts_and_is_not_stretched(task):
    result = task.detector.triage(task.batch[~task.relevant])
    assert share(result, "OOD_R") <= 0.02
    assert result.relevance.max() < 0.7


@pytest.mark.parametrize("offset", [0, 2])
@pytest.mark.parametrize("help_from", ["background", "negatives", "classes"])
def test_a_convoy_is_not_talked_down(make_world, help_from, offset):
    world = make_world(offset=offset)
    if help_from == "classes":
        detector = RelevanceDetector().fit(*world.draw(["a0", "b0", "c0"], 30), ["a0"])
    else:
        usual = world.draw(world.names(without="a"), 15)[0]
        detector = RelevanceDetector().fit(*world.draw(["a0"], 30), **{help_from: usual})
    assert share(detector.triage(world.draw(["a1", "a2"], 500)[0]), "OOD_R") > 0.95


def test_a_batch_of_nothing_but_the_known_class_is_relevant(world):
    detector = RelevanceDetector().fit(*world.draw(["a0"], 30))
    assert detector.triage(world.draw(["a0"], 500)[0]).relevant.all()


@pytest.mark.parametrize("count", [6, 30])
def test_a_small_batch_of_a_few_tight_kinds_most_of_them_relevant(make_world, count):
    world = make_world(noise=0.05)
    detector = RelevanceDetector().fit(*world.draw(["a0"], 30))
    result = detector.triage(world.draw(["a0", "a1", "b0"], count)[0])
    assert result.relevant.tolist() == [True] * 2 * count + [False] * count


@pytest.mark.parametrize("views", [1, 3])
def test_in_a_few_fixed_views_not_every_object_is_relevant(make_world, views):
    world = make_world(dimension=512)
    things, names = world.draw(world.names(), 2)
    light = 0.2 * world.random(600)[:, :4] @ world.random(4)
    frames = world.random(views).repeat(600 // views, 1) + light
    frames[: len(things)] += things
    result = RelevanceDetector().fit(*world.draw(["a0"], 30)).triage(frames)
    assert result.relevant.nonzero()[:, 0].tolist() == np.flatnonzero(names < "b").tolist()


def test_a_known_irrelevant_class_beside_a_relevant_one(world):
    detector = RelevanceDetector().fit(*world.draw(["a0", "a1"], 30), ["a0"])
    batch, names = world.draw(world.names(), 25)
    relevant = detector.triage(batch).relevant
    assert relevant[names == "a0"].all()
    assert not relevant[names == "a1"].any()


@pytest.mark.parametrize("one_folder", [False, True])
def test_unlike_relevant_classes_are_all_found(make_world, one_folder):
    world = make_world(families=20)
    known, labels = world.draw(["a0", "a1", "b0"], 20)
    batch, names = world.draw(world.names(), 15)
    result = RelevanceDetector().fit(known, None if one_folder else labels).triage(batch)
    assert share(result, "OOD_R", np.isin(names, ["a2", "b1", "b2"])) > 0.95
    assert result.relevant[90:].float().mean() < 0.02


@pytest.mark.parametrize("background", [False, True])
def test_independent_rows_score_the_same_alone(world, task, background):
    usual = world.draw(world.names(), 20)[0] if background else None
    detector = RelevanceDetector().fit(task.known, task.labels, ["a0"], background=usual)
    detector.add_feedback(world.draw(["a1", "c0"], 1)[0], [True, False])
    together = detector.triage(task.batch, independent=True)
    assert auroc(together.relevance, task.relevant) > 0.99
    assert (together.cluster == -1).all()
    for row in (0, 30, 80, 700):
        alone = detector.triage(task.batch[row : row + 1], independent=True)
        torch.testing.assert_close(alone.relevance[0], together.relevance[row])
        torch.testing.assert_close(alone.novelty[0], together.novelty[row])
        assert alone.bucket == [together.bucket[row]]


@pytest.mark.parametrize("scale", [1e-25, 1e-3, 1e25])
def test_scale_does_not_matter(task, scale):
    scaled = RelevanceDetector().fit(task.known * scale, task.labels, ["a0"])
    expected, found = task.detector.triage(task.batch), scaled.triage(task.batch * scale)
    torch.testing.assert_close(found.relevance, expected.relevance, atol=1e-4, rtol=0)
    assert found.bucket == expected.bucket


@pytest.mark.parametrize("count", [1, 2, 5])
def test_tiny_batches(task, count):
    assert task.detector.triage(task.batch[task.names == "a1"][:count]).bucket == ["OOD_R"] * count
    assert task.detector.triage(task.batch[-count:]).bucket == ["OOD_I"] * count


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    known=st.integers(1, 6),
    batch=st.integers(1, 30),
    dimension=st.sampled_from([1, 2, 3, 70]),
    scorer=st.sampled_from([{}, {}, {"distance": "euclidean"}, {"distance": "kl"}]),
    flat=st.booleans(),
)
def test_any_small_input_gives_sound_scores(make_world, known, batch, dimension, scorer, flat):
    points = make_world(dimension=dimension).random(known + batch) * (not flat) + flat
    detector = RelevanceDetector(**scorer, clusters=34).fit(points[:known], np.arange(known) % 2)
    result = detector.triage(points[known:].repeat(2, 1))
    assert ((result.relevance >= 0) & (result.relevance <= 1)).all()
    assert result.novelty.isfinite().all()
    for values in (result.relevance, result.novelty, result.cluster):  # copies score alike
        torch.testing.assert_close(values[:batch], values[batch:])


def test_the_same_seed_gives_the_same_result_and_the_global_generator_is_untouched(task):
    state, before = torch.get_rng_state(), task.batch.clone()
    first, second = task.detector.triage(task.batch), task.detector.triage(task.batch.numpy())
    assert first.relevance.equal(second.relevance) and first.cluster.equal(second.cluster)
    assert torch.get_rng_state().equal(state) and task.batch.equal(before)


def test_autocast_does_not_change_the_result(task):
    with torch.autocast("cpu", torch.bfloat16):
        found = task.detector.triage(task.batch)
    assert found.relevance.equal(task.detector.triage(task.batch).relevance)


def test_labels_are_compared_as_text(task):
    detector = RelevanceDetector().fit(task.known, torch.tensor([7] * 30 + [8] * 30), ["7"])
    assert detector.triage(task.batch).relevant.equal(task.detector.triage(task.batch).relevant)


def test_prompts_find_their_family_across_a_gap_between_text_and_images(make_world):
    world = make_world(dimension=512, offset=2)
    texts = world.centres["a0"] + 3 * world.random(1)
    batch, names = world.draw(world.names(), 20)
    result = RelevanceDetector().fit(None, prompts=texts).triage(batch)
    assert auroc(result.relevance, torch.from_numpy(np.char.startswith(names, "a"))) > 0.97
    assert set(result.bucket) == {"OOD_R", "OOD_I"}
    both = RelevanceDetector().fit(*world.draw(["b0"], 20), prompts=texts).triage(batch)
    assert both.relevant[np.isin(names, ["a0", "b1"])].float().mean() > 0.9


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: t.detector.fit(t.known, t.labels, ["a00"]), "Did you mean 'a0'"),
        (lambda t: t.detector.fit(t.known, t.labels[1:]), "60 embeddings but 59 labels"),
        (lambda t: t.detector.fit(t.known, t.labels, []), "No class is relevant"),
        (lambda t: t.detector.fit(t.known, t.labels, background=t.batch[:, :5]), "dimension 5"),
        (lambda t: t.detector.triage(t.batch[:0]), "non-empty"),
        (lambda t: t.detector.triage(t.batch[0]), r"\[N, D\]"),
        (lambda t: t.detector.triage(t.batch.index_fill(0, torch.tensor(3), torch.nan)), "row 3"),
        (lambda t: t.detector.triage(t.batch, top=3, threshold=0.2), "only one"),
        (lambda t: t.detector.triage(t.batch, threshold=2), "between 0 and 1"),
        (lambda t: t.detector.triage(t.batch, false_alarm_rate=0.01), "at least 99 negatives"),
        (lambda t: t.detector.add_feedback(t.batch[:2], ["yes", "no"]), "true or false"),
        (lambda t: t.detector.add_class("a0", t.batch[:2], False), "only relevant class"),
        (lambda t: RelevanceDetector().triage(t.batch), "not fitted"),
        (lambda t: RelevanceDetector(novelty="GEM"), "Did you mean 'gem'"),
        (lambda t: RelevanceDetector(cluster=3), "Did you mean 'clusters'"),
        (lambda t: RelevanceDetector(clusters=0), "at least 1"),
        (lambda t: RelevanceDetector(reduce="umap"), "needs a cluster distance"),
    ],
)
def test_a_mistake_is_named_and_harms_nothing(task, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(task)
    assert task.detector.known.equal(task.known) and task.detector.relevant == ["a0"]
    assert not task.detector.undo()


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu_and_keeps_results_on_the_device(task):
    expected = task.detector.triage(task.batch)
    found = task.detector.cuda().triage(task.batch.cuda())
    assert found.relevance.is_cuda and found.novelty.is_cuda and found.cluster.is_cuda
    torch.testing.assert_close(found.relevance.cpu(), expected.relevance, atol=1e-3, rtol=0)
    assert task.detector.triage(task.batch.cuda()).relevance.equal(found.relevance)


def test_a_very_doubtful_box_does_not_pass_for_a_relevant_class(task):
    detector, sure = task.detector, task.detector.triage(task.batch)
    members = np.array(sure.bucket) == "ID_R"

    def weighed(objectness):
        each = torch.full((len(task.batch),), objectness)
        return detector.triage(detector.prepare(task.batch, objectness=each))

    assert share(weighed(0.25), "ID_R", members) == share(weighed(1e-9), "OOD_I", members) == 1
    assert share(weighed(1e-9), "ID_I") == share(sure, "ID_I") > 0


def test_what_passed_for_a_relevant_class_leaves_it_when_its_like_is_refused(world):
    known, labels = world.draw(["a0"], 30)
    members, posers = world.draw(["a0"], 30)[0], world.draw(["a1"], 30)[0]
    detector = RelevanceDetector(keep=1 - 1e-12).fit(known, labels)
    batch = torch.cat([members, 0.6 * posers + 0.4 * members])
    assert share(detector.triage(batch), "ID_R", slice(30, None)) > 0.9
    detector.add_feedback(batch[-10:], [False] * 10)
    result = detector.triage(batch)
    assert share(result, "OOD_I", slice(30, 50)) > 0.5 and share(result, "ID_R", slice(30)) > 0.9
