import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn.functional import normalize

from relevance_gpu.ops.tensors import group_means
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.scorers.relevance.answers import Correction, Described, Reach, covariance
from relevance_gpu.scorers.relevance.scene import discriminant


def test_correction_is_the_mode_of_a_gaussian_process_classifier(make_world):
    """The covariance is the one that the questions are chosen by, so the two must agree."""
    world = make_world(dimension=6)
    images = Described(world.random(40)[:, 0], normalize(world.random(40)), world.random(40)[:, :2])
    answers, prior = torch.arange(12) % 2, images.prior.double().numpy()
    between = covariance(images, images[:12]).double().numpy()

    def loss(alpha):
        change = between[:12] @ alpha
        return (
            alpha @ change / 2 - log_expit(np.where(answers, 1, -1) * (prior[:12] + change)).sum()
        )

    expected = prior + between @ minimize(loss, np.zeros(12), tol=1e-10).x
    found = Correction(images[:12], answers, Reach(tuned.WIDTH))(images).prior
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_the_discriminant_is_fishers_when_neighbourhoods_are_classes(make_world):
    world = make_world(dimension=4)
    labels = torch.arange(2).repeat(2000)
    points = world.random(4000) * torch.tensor([1, 1.5, 0.8, 1.2]) + labels[:, None]
    points -= points.mean(0)
    ours = discriminant(points, group_means(points, labels, 2)[labels], torch.tensor(0))[:, -1]
    theirs = torch.tensor(LinearDiscriminantAnalysis().fit(points, labels).coef_[0]).float()
    assert torch.cosine_similarity(ours, theirs, dim=0).abs() > 0.999
