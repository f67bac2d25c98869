"""Each Python call and argument that the release documented still runs."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import relevance_gpu
from relevance_gpu import InputError, RelevanceDetector, cluster_distances, protection_metrics
from relevance_gpu.distance import nearest_point_distances, point_distances

from .support import seeded

KINDS = seeded("kinds", 30, 128)
KINDS[1] += 2 * KINDS[0]
KNOWN = KINDS[[0, 2]].repeat_interleave(20, 0) + 0.5 * seeded("known", 40, 128)
LABELS = ["car"] * 20 + ["bird"] * 20
BATCH = KINDS.repeat(10, 1) + 0.5 * seeded("batch", 300, 128)
USUAL = KINDS[3:].repeat(4, 1) + 0.5 * seeded("usual", 108, 128)
METRICS = ["euclidean", "mahalanobis", "kl", "hellinger", "total_variation", "wasserstein"]
NOVELTY = "contrast gem mahalanobis normalised_mahalanobis relative_mahalanobis knn"
SETTINGS = [
    {"scorer": "scene", "keep": 0.9, "threshold": 0.4, "clusters": None},
    *({"novelty": name} for name in [*NOVELTY.split(), "max_softmax", "energy"]),
    *({"clusterer": name, "clusters": 30} for name in ("kmeans", "hdbscan", "dbscan", "gmm")),
    *({"distance": name, "clusters": 30} for name in METRICS),
    *(
        {"distance": "euclidean", "clusters": 30} | more
        for more in (
            {"reduce": "none", "dimensions": 5, "sample": 10, "unit": "cluster", "combine": "mean"},
            {"split": True, "novelty": "gem"},
            {"unit": "point"},
            {"combine": "nearest_cluster"},
            {"combine": "nearest_point"},
        )
    ),
]


@pytest.fixture
def detector():
    return RelevanceDetector(seed=0).fit(KNOWN, LABELS, relevant=["car"])


def test_the_public_names_and_the_entry_point_remain():
    from relevance_gpu.cli.main import main

    names = {"InputError", "RelevanceDetector", "cluster_distances", "protection_metrics"}
    assert names <= set(relevance_gpu.__all__)
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])


def test_triage_gives_each_documented_field(detector):
    result = detector.triage(BATCH)
    assert list(result.bucket[:4]) == ["ID_R", "OOD_R", "ID_I", "OOD_I"]
    assert list(result.nearest_class[:3]) == ["car", "car", "bird"]
    for name in ("relevance", "novelty", "cluster", "relevant", "unknown"):
        assert getattr(result, name).shape == (300,)
    assert result.relevant.dtype == result.unknown.dtype == torch.bool
    assert 0 <= result.relevance.min() < result.relevance.max() <= 1
    assert result.novelty[3] > result.novelty[0]
    assert result.threshold == detector.threshold == 0.5
    assert detector.triage(BATCH.numpy()).relevance.equal(result.relevance)
    assert detector.triage(detector.prepare(batch=BATCH)).relevance.equal(result.relevance)


def test_fit_and_triage_take_their_arguments_by_place_and_by_name():
    given = {"embeddings": KNOWN, "labels": LABELS, "relevant": ["car"], "background": USUAL[:54]}
    given |= {"negatives": USUAL[54:], "prompts": KINDS[:1]}
    named = RelevanceDetector(seed=2).fit(**given)
    placed = RelevanceDetector(2).fit(*given.values())
    unset = {"independent": False, "threshold": None, "top": None, "false_alarm_rate": None}
    found = {}
    for name, value in zip(unset, (True, 0.25, 4, 0.1), strict=True):
        found[name] = named.triage(batch=BATCH, **{name: value})
        same = placed.triage(BATCH, *(unset | {name: value}).values())
        assert same.relevant.equal(found[name].relevant)
    assert found["independent"].cluster.unique().tolist() == [-1]
    alone = named.triage(BATCH[:2], independent=True).relevance
    torch.testing.assert_close(alone, found["independent"].relevance[:2], atol=1e-4, rtol=0)
    assert found["threshold"].relevant.equal(found["threshold"].relevance >= 0.25)
    assert list(found["top"].bucket).count("OOD_R") == 4
    assert found["false_alarm_rate"].relevant[:2].all()


def test_examples_alone_or_prompts_alone_are_enough():
    relevance = RelevanceDetector().fit(KNOWN[:20]).triage(BATCH).relevance
    assert relevance[0] > relevance[3]
    result = RelevanceDetector().fit(None, prompts=KINDS[5:6]).triage(BATCH)
    assert result.unknown.all()
    assert result.relevance.argmax() % 30 == 5


def test_teaching_and_undoing(detector):
    before, rows = detector.triage(BATCH).relevance, detector.suggest(batch=BATCH, count=5)
    assert (rows.dtype, rows.shape) == (torch.int64, (5,))
    answers = torch.tensor([True, False, True, False, False])
    detector.add_feedback(embeddings=BATCH[rows], is_relevant=answers)
    assert detector.triage(BATCH).relevance[rows].equal(answers.float())
    assert not torch.isin(detector.suggest(BATCH, 5), rows).any()
    detector.add_class(name="fox", embeddings=USUAL[::27], relevant=False)
    detector.add_class("deer", USUAL[1::27])
    result = detector.triage(BATCH)
    assert list(result.nearest_class[3:5]) == ["fox", "deer"]
    assert result.relevance[4] > result.relevance[3]
    for _ in range(3):
        detector.undo()
    assert detector.triage(BATCH).relevance.equal(before)


def test_a_model_travels_as_a_file_and_as_a_state_dict(detector, tmp_path):
    detector.threshold = 0.3
    detector.save(path=str(tmp_path / "m"))
    loaded, copy = RelevanceDetector.load(path=tmp_path / "m", device="cpu"), RelevanceDetector()
    copy.load_state_dict(detector.state_dict())
    for other in (loaded, copy.to("cpu")):
        assert isinstance(other, torch.nn.Module)
        assert other.threshold == 0.3
        assert other.triage(BATCH).relevance.equal(detector.triage(BATCH).relevance)


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda s: "-".join(map(str, s.values())))
def test_each_setting_is_taken(settings):
    detector = RelevanceDetector.preset(name="default", seed=1, **settings)
    relevance = detector.fit(KNOWN, LABELS, ["car"]).triage(BATCH).relevance
    assert relevance[0] > relevance[3]


def test_a_mistake_is_an_input_error_and_a_value_error(detector):
    with pytest.raises(InputError) as mistake:
        detector.triage(BATCH[:, :5])
    assert isinstance(mistake.value, ValueError)


@pytest.mark.parametrize("metric", METRICS)
def test_each_distance_between_clusters_and_from_points(metric):
    cloud = seeded("cloud", 20, 3)
    found = cluster_distances(
        queries=[cloud.numpy(), cloud + 1], references=[cloud, cloud + 3, cloud[:1]], metric=metric
    )
    assert (found.shape, found.dtype) == ((2, 3), torch.float32)
    assert found[0, 0] == 0 < found[1, 0] < found[0, 1]
    points = point_distances(points=cloud[:2] + 1, references=[cloud], metric=metric)
    singles = cluster_distances(list(cloud[:2, None] + 1), [cloud], metric)
    torch.testing.assert_close(points, singles, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("backend", ["auto", "numba", "torch", "geomloss"])
def test_a_shifted_copy_lies_at_its_shift_with_each_back_end(backend):
    cloud, options = seeded("cloud", 20, 3), {"blur": 0.1, "scaling": 0.9, "diameter": 10.0}
    shifted = cloud + torch.tensor([3, 0, 0])
    found = cluster_distances([cloud], [shifted], **options, backend=backend)
    assert found.item() == pytest.approx(3, abs=0.02)


def test_distances_to_the_nearest_point():
    points, reference = seeded("points", 5, 3), seeded("cloud", 20, 3)
    nearest = cdist(points, reference).min(1)
    rows = nearest_point_distances(queries=points, references=[reference])
    np.testing.assert_allclose(rows[:, 0], nearest, rtol=1e-5)
    assert nearest_point_distances([points], [reference]).item() == pytest.approx(nearest.mean())


@pytest.mark.parametrize("predictions", [[0, 1], ["car", "bird"], [[2.0, 0.0], [0.0, 2.0]]])
def test_protection_metrics(predictions):
    found = protection_metrics(
        known_features=np.array([[0.0], [1.0], [10.0], [20.0]]),
        outlier_features=np.array([[-1.0], [13.0]]),
        outlier_predictions=predictions,
        k=1,
    )
    assert [found.se.item(), found.cr.item(), found.cd.item()] == pytest.approx([np.log(2), 0.5, 2])
