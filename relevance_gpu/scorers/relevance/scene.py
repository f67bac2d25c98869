"""The scene: a bounded sample of unlabelled images, and the geometry that is learnt from it.

Every image, sampled or not, is then placed in the scene on its own. That keeps the cost linear in
the batch, and makes images independent of each other when the scene holds none of the batch.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.ops.tensors import group_sums, row_argmax, shuffled
from relevance_gpu.scorers.relevance import tuned

# These sizes bound the cost.
_COMPONENTS = 192
_ANCHORS = 256
_FEATURES = 64
_PER_ANCHOR = 8
_ROUNDS = 3


@dataclass(frozen=True)
class Placed:
    """Images as the scene sees them."""

    directions: Tensor  # [N, D], of length 1, away from the usual image
    components: Tensor  # [N, C], the directions along the scene's principal axes
    features: Tensor  # [N, M], in which like images lie close
    scale: Tensor  # [N, 1], what turns a product with a target into evidence
    links: Tensor  # [N, A], weights on the anchors, whose sum is 1

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(*(part[rows] for part in vars(self).values()))


class Scene:
    """Principal axes, anchors and a discriminant, learnt without labels.

    An anchor is the mean of some like images. Scores are smoothed through the anchors, and the
    discriminant damps what varies round one anchor, such as pose, light and blur.

    Args:
        points: The sample [S, D], of length 1.
        weights: How far [S] each of them shows what is usual, from 0 to 1.
        centre: The usual image [D].
        holds: The share of the batch that is in the sample.
    """

    def __init__(
        self, points: Tensor, weights: Tensor, centre: Tensor, holds: float, seed: int
    ) -> None:
        if len(points) == 0:  # one image that has no direction changes nothing
            points, weights = centre[None], centre.new_ones(1)
        self.centre, self.weights, self.holds = centre, weights, holds
        directions = normalize(points - centre)
        count, dimension = directions.shape
        say = weights[:, None] + 1 / _COMPONENTS  # enough for a convoy alone to have a geometry
        total = say.sum()
        doubt = dimension / total  # above 1, there are too few images to trust their covariance
        variances, axes = torch.linalg.eigh((directions.T @ (directions * say) / total).double())
        variances, self.axes = variances[-_COMPONENTS:], axes[:, -_COMPONENTS:].float()
        variances, floor = variances.float().clamp_min(0), (tuned.SHRINKAGE + doubt) / dimension
        self.damping = variances / (variances + floor)
        """The share [C] of the square of each component that `damped` takes away."""
        self._shrinking = (1 - self.damping).sqrt() - 1
        components = directions @ self.axes

        groups, means = spherical_means(components, min(_ANCHORS, -(-count // _PER_ANCHOR)), seed)
        self.anchors, root = means, say.sqrt()
        self.sizes = group_sums(say, groups, len(means))
        """How many images [A, 1] each anchor stands for."""
        self.plain = _FEATURES / (_FEATURES + total)
        """The weight of the direction beside the features, which need many images to learn from."""
        projection = discriminant(components * root, means[groups] * root, doubt.sqrt())
        length = (variances @ projection.square()).sum() + 1e-24
        self.projection = projection * ((1 - self.plain) / length).sqrt()
        self._projected_anchors = normalize(means @ self.projection).T
        features = components @ self.projection
        scatter = features.T @ (features * say / (features.square().sum(1, True) + self.plain))
        self.trust = trust = 1 / (1 + doubt**2)
        """From 0 to 1, how far the scene is large enough to say what is common."""
        self._floor = (1 - trust) * self.plain + 1e-12
        # fᵀ L f + floor is an image's squared length times its likeness to the scene.
        self._likeness = scatter * (trust * total / (scatter.square().sum() + 1e-9))
        self._likeness.diagonal().add_(1 - trust)
        self.sample = self._place(directions, components)

        links, self._smoothing = self.sample.links, tuned.SMOOTHING * (1 - self.plain)
        together = links.T @ links * -self._smoothing
        together.diagonal().add_(links.sum(0) + 1e-6)
        self._diffusion = torch.linalg.inv_ex(together)[0] * (1 - self._smoothing)

    def place(self, points: Tensor) -> Placed:
        """`points` [N, D] have length 1."""
        directions = normalize(points - self.centre)
        return self._place(directions, directions @ self.axes)

    def features(self, directions: Tensor) -> Tensor:
        return directions @ self.axes @ self.projection

    def damped(self, directions: Tensor) -> Tensor:
        """`directions` [N, D] shrunk where the scene varies most, leaving what is distinctive."""
        shrunk = directions @ self.axes * self._shrinking
        return torch.addmm(directions, shrunk, self.axes.T)

    def at_anchors(self, values: Tensor) -> Tensor:
        """The sample's `values` [S, V] at the anchors, once smoothing has changed them no more."""
        return self._diffusion @ (self.sample.links.T @ values)

    def smoothed(self, own: Tensor, placed: Placed, at_anchors: Tensor) -> Tensor:
        """Move the images' `own` values [N, V] towards those of their anchors."""
        return own.lerp(placed.links @ at_anchors, self._smoothing)

    def _place(self, directions: Tensor, components: Tensor) -> Placed:
        features = components @ self.projection
        likeness = (features @ self._projected_anchors).clamp_min_(1e-3)  # underflow is slow
        links = likeness.log_().mul_(tuned.SHARPNESS).softmax(1)
        scale = (features @ self._likeness).mul_(features).sum(1, True).add_(self._floor).rsqrt_()
        return Placed(directions, components, features, scale, links)


def spherical_means(points: Tensor, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """A few rounds of K-means by cosine: groups [N], and their means [count, D].

    It starts from the sampled points that are least like any earlier one, so no kind is left out.
    """
    starts = points[shuffled(len(points), seed, points.device)[: 4 * count]]
    unit = normalize(starts)
    means = starts[(unit @ unit.T + 1).tril(-1).amax(1).topk(count, largest=False).indices]
    for _ in range(_ROUNDS):
        groups = row_argmax(points @ normalize(means).T)
        means = group_sums(points, groups, count)
    return groups, means / group_sums(torch.ones_like(points[:, :1]), groups, count).clamp_min(1)


def discriminant(points: Tensor, means: Tensor, doubt: Tensor) -> Tensor:
    """Fisher's directions [C, M], the best last, given each point's group mean [N, C].

    The more `doubt`, the more the spread within groups is shrunk, and weak directions are damped.
    """
    residuals = points - means
    within, between = (residuals.T @ residuals).double(), (means.T @ means).double()
    within = within + (doubt * within.diagonal().mean() + 1e-4) * _identity(within)
    whitening = torch.linalg.inv_ex(torch.linalg.cholesky_ex(within)[0])[0].T
    separation, directions = torch.linalg.eigh(whitening.T @ between @ whitening)
    weights = separation.clamp_min(0) ** (tuned.EMPHASIS * doubt.clamp_max(1))
    return (whitening @ directions * weights)[:, -_FEATURES:].float()


def _identity(like: Tensor) -> Tensor:
    return torch.eye(len(like), dtype=like.dtype, device=like.device)
