"""How much an image has to do with the relevant examples or words, and how much is enough."""

import math

import torch
from torch import Tensor
from torch.linalg import vecdot
from torch.nn.functional import normalize

from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.scorers.relevance.scene import Placed, Scene

_ROUNDS = 2


class Evidence:
    """An image's cosine to each of some target `directions` [T, D], smoothed over the scene.

    The cosine is taken over the direction and the features together. It is then divided by how
    alike the image is to the scene at large, since an image that resembles everything says little
    by resembling a target.
    """

    def __init__(self, scene: Scene, directions: Tensor) -> None:
        self.scene = scene
        self.targets, self.at_anchors, self.of_sample = self._aimed(directions)
        distinctive = normalize(scene.damped(scene.damped(directions))).T
        squares = scene.weights @ (scene.sample.directions @ distinctive).square()
        variance = (squares + tuned.FEW / len(distinctive)) / (scene.weights.sum() + tuned.FEW)
        self._needles = distinctive * (tuned.NEEDLE_GAIN * variance.rsqrt())

    def __call__(self, placed: Placed) -> Tensor:
        """Evidence [N, T]: about 0 for an unrelated image, and towards 1 for the target itself."""
        return self.scene.smoothed(_own(placed, self.targets), placed, self.at_anchors)

    def alone(self, placed: Placed) -> Tensor:
        """Evidence [N, T] for a needle, which has no relevant neighbours to be smoothed with."""
        return placed.directions @ self._needles

    def expand(self, weights: Tensor) -> None:
        """Let the scene's images join each target, with `weights` [S, T] that sum to 1 or 0.

        Kin are more like each other than like the examples. The mean evidence of those images stays
        as it was, so that a day with nothing relevant cannot talk itself into an alert.
        """
        sample, before = self.scene.sample, (self.targets, self.at_anchors, self.of_sample)
        added = self._aimed(_scaled(self.scene, (weights * sample.scale).T @ sample.directions, 0))
        pull, own = (vecdot(parts[2], weights, dim=0).relu() for parts in (before, added))
        total = 1 + own
        self.targets, self.at_anchors, self.of_sample = (
            old.addcmul(pull, new) / total for old, new in zip(before, added, strict=True)
        )

    def _aimed(self, directions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The targets [D + M, T], and their evidence at the anchors [A, T] and images [S, T]."""
        scene = self.scene
        targets = torch.cat([directions * scene.plain, scene.features(directions)], 1).T
        own = _own(scene.sample, targets)
        at_anchors = scene.at_anchors(own)
        return targets, at_anchors, scene.smoothed(own, scene.sample, at_anchors)


def _own(placed: Placed, targets: Tensor) -> Tensor:
    plain, projected = targets.tensor_split([placed.directions.shape[1]])
    return torch.addmm(placed.directions @ plain, placed.features, projected) * placed.scale


def likeliest(evidence: Tensor, new: Tensor) -> Tensor:
    """For each target, weights [S, T] on the best √S of the scene's `new` [S] images."""
    count = math.isqrt(len(evidence))
    best, rows = torch.where(new[:, None], evidence, -torch.inf).topk(count, dim=0)
    weights = (best * tuned.SLOPE).softmax(0).nan_to_num()  # NaN where nothing is new
    return torch.zeros_like(evidence).scatter_(0, rows, weights)


def families(scene: Scene, examples: Placed, damped: Tensor, weights: Tensor, count: int) -> Tensor:
    """Targets [count, D]: from each of the first examples, the mean of those akin to it.

    Related classes thus merge into what they share, while birds do not dilute vehicles, even when
    both are in one folder. Kinship is judged on the `damped` examples [E, D], in which a fox by
    day is still like a fox by night. `weights` [E] make every class count the same.
    """
    means = damped[:count]
    for _ in range(_ROUNDS):
        kinship = (means @ damped.T / tuned.KIN).clamp(0, 1) * weights
        means = normalize(kinship @ damped)
    # What is unlike the whole scene has short features. Stretching those would turn a chance
    # likeness into an alert on a quiet day.
    return _scaled(scene, normalize(kinship @ examples.directions), 1)


def phrases(scene: Scene, prompts: Tensor, negative_prompts: Tensor) -> Tensor:
    """Targets [T, D] for text embeddings, less the mean of what does not matter."""
    directions = normalize(prompts)
    if len(negative_prompts):
        directions = directions - normalize(negative_prompts).mean(0)
    return tuned.WORD_GAIN * _scaled(scene, directions, 0)


def merged(scene: Scene, families: Tensor, phrases: Tensor) -> Tensor:
    """Both kinds of target, each joined by those of the other kind that pick the same images.

    Two accounts of one thing then add up, while words for something else stay apart.
    """
    both = torch.cat([families, phrases])
    found = Evidence(scene, both).of_sample
    found = normalize(found - found.mean(0), dim=0)
    alike = (2 * found[:, : len(families)].T @ found[:, len(families) :]).clamp(0, 1)  # [F, T]
    others = [
        a @ b / a.sum(1, keepdim=True).clamp_min(1)
        for a, b in ((alike, phrases), (alike.T, families))
    ]
    shares = torch.cat([alike.sum(1), alike.sum(0)]).clamp_max(1)[:, None]
    return both.lerp(_scaled(scene, both + torch.cat(others), 1), shares)


def _scaled(scene: Scene, directions: Tensor, least: float) -> Tensor:
    """`directions` divided by their length in the scene, or by `least` if that is more."""
    squared = scene.features(directions).square().sum(1, True)
    squared = squared.addcmul(directions.square().sum(1, True), scene.plain)
    return directions * squared.clamp_min(least**2 + 1e-12).rsqrt()
