from importlib.resources import files

import numpy as np
import pytest
import yaml
from scipy.spatial.distance import cdist

from relevance_gpu import InputError, RelevanceDetector
from relevance_gpu.detector import PRESETS
from relevance_gpu.stages.distance import METRICS
from relevance_gpu.stages.metrics import auroc


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_has_the_same_config_file(name):
    config = yaml.safe_load((files("relevance_gpu.configs") / f"{name}.yaml").read_text())
    assert (
        RelevanceDetector(**config["model"]["detector"]).settings
        == RelevanceDetector.preset(name).settings
    )


@pytest.mark.parametrize("name", ["thesis", "thesis-full"])
def test_the_thesis_presets(make_world, make_task, name):
    task = make_task(make_world(noise=1.2), per_class=8, **PRESETS[name])
    result = task.detector.triage(prepared := task.detector.prepare(task.batch))
    assert auroc(result.relevance, task.relevant) > 0.95
    assert (result.relevant == task.relevant).float().mean() > 0.85
    assert task.detector.triage(task.batch).relevance.equal(result.relevance)
    assert "umap-learn" in task.detector.describe(prepared.backends)
    if name == "thesis-full":
        assert not np.isin(result.cluster[result.unknown], result.cluster[~result.unknown]).any()
    for count in (1, 2, 5):
        assert task.detector.triage(task.batch[:count]).relevance.isfinite().all()
    with pytest.raises(InputError, match="independently"):
        task.detector.triage(task.batch, independent=True)


def test_relevance_follows_the_mean_distance_between_centroids(world):
    known, labels = world.draw(["a0", "a1"], 20)
    batch = world.draw(world.names(), 5)[0]
    result = RelevanceDetector(distance="euclidean", clusters=9).fit(known, labels).triage(batch)
    centres = np.stack([batch[result.cluster == c].mean(0) for c in result.cluster])
    distances = cdist(centres, known.view(2, 20, -1).mean(1)).mean(1)
    standing = (result.relevance.double().logit() / 3.4).sinh()  # 0 at the bar, −1 for the usual
    assert np.corrcoef(standing, distances)[0, 1] == pytest.approx(-1, abs=1e-5)


@pytest.mark.parametrize("unit", ["cluster", "point"])
@pytest.mark.parametrize(
    ("distance", "combine"),
    [
        *((m, c) for m in METRICS for c in ("mean", "nearest_cluster")),
        ("euclidean", "nearest_point"),
    ],
)
def test_every_distance_ranks_kin_first(make_world, make_task, distance, combine, unit):
    options = {"distance": distance, "combine": combine, "unit": unit, "clusters": 36}
    task = make_task(make_world(dimension=20), per_class=12, **options)
    assert auroc(task.detector.triage(task.batch).relevance, task.relevant) > 0.9


def test_cluster_distances_learn_from_answers_and_classes(make_world, make_task):
    world = make_world()
    task = make_task(world, distance="euclidean", clusters=36)
    prepared, rows = task.detector.prepare(task.batch), np.flatnonzero(task.names == "d0")
    task.detector.add_feedback(task.batch[rows[:3]], [True] * 3)
    assert task.detector.triage(prepared).relevant[rows].all()
    task.detector.add_class("new", world.draw(["e0"], 30)[0])
    assert task.detector.triage(prepared).unknown[task.names == "e0"].float().mean() < 0.3
