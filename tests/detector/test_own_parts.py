"""A user's own reducer, clusterer, distance and scorer, in Python, configs and checkpoints."""

import csv
import json
import sys

import numpy as np
import pytest
import torch
import yaml
from lightning import Trainer
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from relevance_gpu import (
    InputError,
    RelevanceDataModule,
    RelevanceDetector,
    RelevanceModule,
    RelevancePipeline,
)
from relevance_gpu.cli.main import main
from relevance_gpu.review import server
from relevance_gpu.stages.metrics import auroc

MODULE = """
import torch

def gap(one, other, power=2):
    return (one.mean(0) - other.mean(0)).norm(p=power)

class Likeness:
    def __init__(self, sign=1):
        self.sign = sign

    def __call__(self, batch, known, relevant):
        return self.sign * torch.cosine_similarity(batch, known[relevant].mean(0))
"""


def gap(one, other):
    return (one.mean(0) - other.mean(0)).norm()


def likeness(batch, known, relevant):
    return torch.cosine_similarity(batch, known[relevant].mean(0))


@pytest.fixture
def folder(world, tmp_path, monkeypatch):
    """Holds the module `mine`, and labelled embeddings."""
    (tmp_path / "mine.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    for name, classes in (("known", ["a0", "b0"]), ("all", world.names())):
        points, labels = world.draw(classes, 12)
        np.savez(f"{name}.npz", embeddings=points.numpy(), labels=labels)
    yield tmp_path
    sys.modules.pop("mine", None)


@pytest.mark.parametrize("unit", ["cluster", "point"])
def test_an_own_distance_scores_as_ours_of_the_same_formula(make_world, make_task, unit):
    tasks = [make_task(make_world(), 5, distance=d, unit=unit) for d in (gap, "euclidean")]
    own, ours = (task.detector.triage(task.batch) for task in tasks)
    torch.testing.assert_close(own.relevance, ours.relevance, atol=1e-4, rtol=0)
    assert own.bucket == ours.bucket


@pytest.mark.parametrize("settings", [{}, {"scorer": "scene"}, {"distance": "euclidean"}])
def test_an_own_clusterer_makes_the_clusters(world, make_task, settings):
    task = make_task(world, 5, clusterer=lambda points: torch.arange(len(points)) % 3, **settings)
    assert task.detector.triage(task.batch).cluster.tolist() == [0, 1, 2] * 60


def test_estimators_are_seeded_and_left_unfitted(world, make_task):
    parts = {"reduce": PCA(12), "clusterer": KMeans(20, n_init=1)}
    task = make_task(world, 8, distance="euclidean", **parts)
    first, again = (task.detector.triage(task.batch) for _ in range(2))
    assert first.cluster.max() == 19 and first.cluster.equal(again.cluster)
    assert auroc(first.relevance, task.relevant) > 0.95
    assert not hasattr(parts["reduce"], "components_") and parts["clusterer"].random_state is None


def test_distances_are_measured_in_the_reduced_space(world, make_task):
    seen = set()
    task = make_task(
        world, 3, reduce=lambda x: x[:, :7], distance=lambda a, b: seen.add(a.shape[1]) or gap(a, b)
    )
    task.detector.triage(task.batch)
    assert seen == {7}


def test_an_own_scorer_ranks_and_learns_from_answers(world, make_task):
    task = make_task(world, 10, scorer=likeness)
    detector, relevant = task.detector, torch.from_numpy(task.labels == "a0")
    prepared = detector.prepare(task.batch)
    result = detector.triage(prepared)
    expected = likeness(task.batch, task.known, relevant)[result.unknown]
    assert result.relevance[result.unknown][expected.argsort()].diff().min() > -1e-6
    beside = detector.triage(detector.prepare(task.batch[:40], scene=prepared))
    torch.testing.assert_close(beside.relevance, result.relevance[:40], atol=1e-4, rtol=0)
    alone = [detector.triage(task.batch[:n], independent=True).relevance[:5] for n in (5, 50)]
    torch.testing.assert_close(*alone, atol=1e-4, rtol=0)
    rows = np.flatnonzero(task.names == "d0")
    assert len(detector.suggest(prepared, 3)) == 3 and not result.relevant[rows].all()
    detector.add_feedback(task.batch[rows[:4]], [True] * 4)
    assert detector.triage(prepared).relevant[rows].all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"distance": 3}, "takes a name, a function"),
        ({"clusterer": KMeans}, "fit_predict"),
        ({"scorer": {"class_path": "os.system"}}, "takes a name"),
        ({"clusterer": KMeans(500)}, "KMeans refused 72 points"),
        ({"clusterer": lambda points: [0]}, "a number for each point"),
        ({"distance": lambda a, b: a}, "one number"),
        ({"distance": lambda a, b: -1.0}, "gave -1"),
        ({"distance": "kl", "reduce": lambda points: points / 0}, "NaN"),
        ({"scorer": lambda *_: None}, "gave NoneType"),
    ],
)
def test_a_part_that_cannot_work_is_named(world, make_task, settings, message):
    with pytest.raises(InputError, match=message):
        task = make_task(world, 2, **settings)
        task.detector.triage(task.batch)


def test_a_model_needs_its_parts_again(world, make_task, tmp_path):
    task, path = make_task(world, 5, distance=gap, reduce=PCA(8)), tmp_path / "model"
    task.detector.save(path)
    loaded = RelevanceDetector.load(path, distance=gap, reduce=PCA(8))
    loaded.load_state_dict(loaded.state_dict())
    assert loaded.triage(task.batch).relevance.equal(task.detector.triage(task.batch).relevance)
    with pytest.raises(InputError, match="your own PCA"):
        RelevanceDetector.load(path, distance=gap).triage(task.batch)
    with pytest.raises(InputError, match="own:gap, not own:likeness"):
        RelevancePipeline.load(path, detector={"distance": likeness})


@pytest.mark.parametrize(
    "parts",
    [
        {"scorer": {"class_path": "mine.Likeness", "init_args": {"sign": 2}}},
        {
            "distance": {"class_path": "mine.gap", "init_args": {"power": 1}},
            "reduce": {"class_path": "sklearn.decomposition.PCA", "init_args": {"n_components": 9}},
        },
    ],
)
def test_one_config_serves_fit_and_triage(folder, parts, refused, monkeypatch):
    (folder / "own.yaml").write_text(yaml.safe_dump({"model": {"detector": parts}}))
    main(["fit", "-c", "own.yaml", "--source", "known.npz", "--relevant", "a0", "--out", "model"])
    triage = ["triage", "--detector", "model", "--source", "all.npz", "--out", "run"]
    del sys.modules["mine"]
    assert "fitted with your own" in refused(main, triage)
    assert "mine" not in sys.modules
    main([*triage, "-c", "own.yaml"])
    with (folder / "run/results.csv").open() as file:
        alerts = [int(row["id"]) for row in csv.DictReader(file) if row["bucket"] == "OOD_R"]
    assert set(range(12, 36)) <= set(alerts) and len(alerts) < 80
    served = []
    monkeypatch.setattr(
        server, "serve", lambda session, *_: served.append(len(session.run.objects))
    )
    assert "fitted with your own" in refused(main, ["review", "run"])
    main(["review", "run", "-c", "own.yaml"])
    assert served == [432]


@pytest.mark.filterwarnings("ignore")
def test_evaluate_takes_a_class_path_and_is_repeated_from_its_config(folder, refused):
    task = ["evaluate", "--source", "all.npz", "--known", "a0,b0", "--relevant", "a0,a1,a2"]
    flag = "--model.detector.scorer={class_path: mine.Likeness, init_args: {sign: -1}}"
    main([*task, flag, "--out", "first"])
    main(["evaluate", "--config", "first/config.yaml", "--out", "again"])
    first, again = (
        json.loads((folder / n / "metrics.json").read_text()) for n in ("first", "again")
    )
    assert first == again and first["scorer"] == "own:Likeness" and first["auroc"] < 0.05
    assert "PYTHONPATH" in refused(main, [*task, "--model.detector.scorer={class_path: no.such}"])


@pytest.mark.filterwarnings("ignore")
def test_a_checkpoint_holds_no_code_and_imports_none(folder):
    module, trainer = RelevanceModule(detector={"scorer": likeness}), Trainer(accelerator="cpu")
    trainer.fit(module, RelevanceDataModule("known.npz", relevant="a0"))
    trainer.save_checkpoint("last.ckpt")
    batch = np.load("all.npz")["embeddings"]
    for load in (RelevanceModule.load, RelevanceModule.load_from_checkpoint):
        assert load("last.ckpt", detector={"scorer": likeness})(batch).equal(module(batch))
        with pytest.raises(InputError, match="your own likeness"):
            load("last.ckpt")(batch)

    checkpoint = torch.load("last.ckpt", weights_only=True)
    checkpoint["hyper_parameters"] |= {  # as a stock LightningCLI writes them
        "_instantiator": "lightning.pytorch.cli.instantiate_module",
        "detector": {"scorer": {"class_path": "mine.Likeness"}},
    }
    torch.save(checkpoint, "named.ckpt")
    with pytest.raises(InputError, match="takes a name"):
        RelevanceModule.load_from_checkpoint("named.ckpt")
    assert "mine" not in sys.modules
