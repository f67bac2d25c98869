"""Contrast, the default novelty: how far an image is from each known class, in what is distinctive.

A fox and a lynx share most of what sets them apart from an empty frame. So the directions in which
the whole scene varies most are damped, and the cosine to a class's mean is taken in what is left.
An image of a new class has its like only in the scene, so the anchors are rivals to the classes.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.ops.tensors import group_sums
from relevance_gpu.scorers.novelty import prediction_bounds
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.scorers.relevance.examples import Examples
from relevance_gpu.scorers.relevance.scene import Placed, Scene

_SURE = 0.95  # of the images of known classes are less novel than one that is surely new
_LONE_BAR = 0.6  # with no class of two images, nothing can be held out


@dataclass(frozen=True)
class Standard:
    """How like its class a known image usually is, and how far short of that others fall."""

    usual: Tensor  # [kinds]
    middle: Tensor | float
    """Half of the images of known classes fall less short than this."""
    bar: Tensor | float
    """A share `keep` of them do."""
    sure: Tensor | float
    """Past this an image is surely new."""

    @classmethod
    def of(cls, held_out: Tensor, kinds: Tensor, count: int, keep: float, most: float = 1) -> Self:
        """From the likeness of the first examples to the rest of their `kinds`, up to `most`."""
        if len(held_out) == 0:
            bar = _LONE_BAR * most
            return cls(held_out.new_full((count,), most), bar / 2, bar, bar)
        classes = torch.arange(count, device=kinds.device)
        member, pooled = (classes[:, None] == kinds[: len(held_out)]).float(), held_out.mean()
        own = (member @ held_out + pooled) / (member.sum(1) + 1)
        # By its own standard a loose class takes in whatever is near it. So the more classes
        # there are beyond two, the more each is held to the standard of them all.
        usual = own.lerp(pooled, max(1 - 2 / count, 0))
        return cls(usual, *prediction_bounds(usual @ member - held_out, 0.5, keep, _SURE))


class Contrast:
    """Novelty is how far that cosine, for the nearest class, falls short of a held-out example's.

    The bar is the novelty that a share `keep` of the examples stay within when each is held out.

    Args:
        placed: The examples.
        damped: Their damped directions [E, D] in each view, of length 1.
    """

    def __init__(
        self, scene: Scene, placed: Placed, damped: list[Tensor], examples: Examples, keep: float
    ) -> None:
        self.damping, self.rivals, self.owners = scene.damping, _Rivals(scene), examples.owners
        means = normalize(group_sums(damped[0], examples.kinds, len(examples.owners)))
        self.means = scene.damped(means).T  # damping them again spares damping every image
        cosines = held_out_cosines(damped[0], damped[-1], examples.kinds, examples.held_out)
        cosines = cosines - self.rivals(placed.components[: len(cosines)])
        self.standard = Standard.of(cosines, examples.kinds, len(means), keep)

    def __call__(self, placed: Placed) -> tuple[Tensor, Tensor]:
        """Novelty [N], and the nearest class."""
        squares = placed.components.square()
        lengths = (1 - squares @ self.damping).clamp_min(1e-12).sqrt()
        best, nearest = (placed.directions @ self.means).max(1)
        claims = self.rivals(placed.components, squares.sum(1, True))
        return self.standard.usual[nearest] - best / lengths + claims, self.owners[nearest]


class _Rivals:
    """An image's cosine to its nearest anchor, which counts less if that or the scene is small."""

    def __init__(self, scene: Scene) -> None:
        lengths = scene.anchors.norm(dim=1, keepdim=True) + 1e-12
        each = tuned.RIVAL * scene.trust / ((scene.sizes + tuned.FEW) * lengths)
        self.anchors = (each * scene.sizes * scene.anchors).T
        self.own_part = scene.holds * (each * (1 - lengths.square())).T

    def __call__(self, components: Tensor, squares: Tensor | None = None) -> Tensor:
        """An image of the batch is part of its anchor, and would seem newer than any example.

        Give the `squares` [N, 1] of such images' lengths, and that part is taken off.
        """
        claims = components @ self.anchors
        if squares is not None:
            claims.addcmul_(squares, self.own_part, value=-1)
        return claims.amax(1)


def held_out_cosines(points: Tensor, frames: Tensor, labels: Tensor, count: int) -> Tensor:
    """For the first `count` points, the cosine to the mean of the rest of their class.

    Copies, and the things in one picture, would vouch for each other. So points with equal `frames`
    are held out together, unless the class holds nothing else.
    """
    others = (labels[:count, None] == labels).fill_diagonal_(False)
    distinct = others & (frames[:count] @ frames.T < 1 - 1e-3)
    rest = torch.where(distinct.any(1, keepdim=True), distinct, others)
    return (normalize(rest.float() @ points) * points[:count]).sum(1)
