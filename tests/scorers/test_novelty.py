import numpy as np
import pytest
import torch
from pytorch_ood import detector as peer
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import normalize

from relevance_gpu.scorers import novelty
from relevance_gpu.scorers.novelty import SCORERS, detect, keep_threshold, prediction_bounds


@pytest.fixture
def data(make_world):
    world = make_world(dimension=8)
    known = world.draw(["a0", "b0", "c0"], 60)[0]
    return known, torch.arange(3).repeat_interleave(60), world.draw(world.names(), 2)[0]


def test_gem_is_the_log_of_a_sum_of_gaussians(data):
    known, labels, batch = data
    means = np.stack([known[labels == j].double().mean(0) for j in range(3)])
    covariance = np.cov((known.numpy() - means[labels]).T, bias=True)
    gaussians = [multivariate_normal(mean, covariance) for mean in means]
    expected = -logsumexp([g.logpdf(batch) - g.logpdf(g.mean) for g in gaussians], axis=0)
    found = novelty.GEM(shrinkage=0).fit(known, labels)(batch)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "prepare"),
    [(novelty.Mahalanobis, lambda x: x), (novelty.NormalisedMahalanobis, normalize)],
)
def test_mahalanobis_matches_pytorch_ood(data, kind, prepare):
    known, labels, batch = data
    theirs = peer.Mahalanobis(None).fit_features(prepare(known), labels)
    expected = 2 * len(known) * theirs.predict_features(prepare(batch))  # theirs: ½, and no 1/N
    found = kind(shrinkage=0).fit(known, labels)(batch)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=0)


def test_relative_mahalanobis_matches_pytorch_ood(data):
    known, labels, batch = data
    expected = len(known) * peer.RMD(None).fit_features(known, labels).predict_features(batch)
    found = novelty.RelativeMahalanobis(shrinkage=0).fit(known, labels)(batch)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


def test_knn_matches_pytorch_ood(data):
    known, labels, batch = data
    theirs = peer.KNN(None, k=3).fit_features(normalize(known), labels)
    expected = theirs.predict_features(normalize(batch)).flatten().float()
    torch.testing.assert_close(novelty.KNN(3).fit(known, labels)(batch), expected)


@pytest.mark.parametrize(
    ("kind", "theirs"), [(novelty.MaxSoftmax, peer.MaxSoftmax), (novelty.Energy, peer.EnergyBased)]
)
def test_logit_scores_match_pytorch_ood(data, kind, theirs):
    known, labels, batch = data
    scorer = kind().fit(known, labels)
    torch.testing.assert_close(scorer(batch), theirs(None).predict_logits(scorer.logits(batch)))


def test_the_linear_head_is_logistic_regression(data):
    known, labels, batch = data
    centre = normalize(known).mean(0)
    theirs = LogisticRegression(C=1 / (1e-4 * len(known)), fit_intercept=False, tol=1e-8)
    theirs.fit((normalize(known) - centre).double(), labels)
    expected = theirs.predict_proba(normalize(batch) - centre)
    found = novelty.Energy().fit(known, labels).logits(batch).softmax(1)
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("name", ["gem", "mahalanobis", "normalised_mahalanobis", "knn"])
def test_threshold_keeps_new_known_images_with_fewer_images_than_dimensions(make_world, name):
    world = make_world(dimension=256)
    known = world.draw(["a0", "b0"], 50)[0]
    batch = world.draw(["a0", "b0", "c0"], 500)[0]
    labels = torch.arange(2).repeat_interleave(50)
    unknown = detect(SCORERS[name], known, labels, batch, 0.95, seed=0)[1].float()
    assert 0 < unknown[:1000].mean() < 0.1
    assert unknown[1000:].mean() == 1


@pytest.mark.parametrize("name", SCORERS)
@pytest.mark.parametrize("count", [1, 2, 5])
def test_one_class_of_a_few_images_gives_finite_scores(world, name, count):
    known, batch = world.draw(["a0"], count)[0], world.draw(["a0", "b0"], 3)[0]
    scores, _ = detect(SCORERS[name], known, torch.zeros(count).long(), batch, 0.95, seed=0)
    assert scores.isfinite().all()


def test_gem_works_with_one_class_and_five_images(world):
    known, batch = world.draw(["a0"], 5)[0], world.draw(["a0", "b0"], 100)[0]
    unknown = detect(novelty.GEM, known, torch.zeros(5).long(), batch, 0.95, seed=0)[1].float()
    assert unknown[:100].mean() < 0.1
    assert unknown[100:].mean() == 1


@pytest.mark.parametrize("count", [5, 19, 100])
def test_keep_threshold_covers_a_new_score(count):
    draws = torch.randn(3000, count + 1, generator=torch.Generator().manual_seed(0))
    covered = np.mean([bool(row[0] <= keep_threshold(row[1:], 0.95)) for row in draws])
    assert covered == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("count", [2, 10])
def test_prediction_bounds_cover_their_shares_of_new_normal_scores(count):
    draws = 3 + 2 * torch.randn(3000, count + 1, generator=torch.Generator().manual_seed(0))
    shares = 0.5, 0.8, 0.95
    bounds = torch.tensor([prediction_bounds(row[1:], *shares) for row in draws])
    np.testing.assert_allclose((draws[:, :1] <= bounds).float().mean(0), shares, atol=0.02)
