"""The scene: a bounded sample of images, and the geometry learnt from it without labels.

Every image, sampled or not, is then placed in the scene on its own. That keeps the cost linear in
the batch, and makes images independent of each other when the scene holds none of the batch.
"""

import math
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, pad

from relevance_gpu.neighbours import most_similar, top_k
from relevance_gpu.tensors import sample, unit

NEIGHBOURS = 20
_TEMPERATURE = 0.1  # of a link's weight, in cosine
_WEAK_LINK = 0.2  # an image whose links add up to one of this cosine leans on them by half
_DIMENSIONS = 48
_SHRINKAGE = 0.1
_EMPHASIS = 0.2
_ANCHORS = 1024
_HORIZON_SHARE = 0.05
_STEPS = 12
_TILE_ROWS = {"cpu": 4096, "cuda": 65_536}


@dataclass(frozen=True)
class Links:
    """Each image's nearest scene images, itself left out."""

    nodes: Tensor  # [N, k]
    weights: Tensor  # [N, k], summing to 1, or to less for an image that is like none of them
    to_known: Tensor  # [N, k], cosines to the nearest known images, descending; 0 where none
    to_others: Tensor  # [N, k], the same for the unlabelled images
    nearest_known: Tensor  # [N], a node

    def average(self, values: Tensor) -> Tensor:
        """The weighted sum [N, V] of the scene's `values` [S, V] over each image's links."""
        return embedding_bag(self.nodes, values, per_sample_weights=self.weights, mode="sum")

    def blend(self, own: Tensor, values: Tensor, strength: float) -> Tensor:
        """Move `own` [N, V] a share `strength` of the way to the neighbours' `values`."""
        kept = 1 - strength * self.weights.sum(1, keepdim=True)
        return kept * own + strength * self.average(values)


@dataclass(frozen=True)
class Placed(Links):
    """Images as the scene sees them."""

    features: Tensor  # [N, M], unit length
    horizon: Tensor  # [N], the cosine that an image has with only 5% of the usual images

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(cls)))


class Scene:
    """Nodes are the `known` rows, then the `others`. `usual` [S] marks the ordinary ones."""

    def __init__(
        self, known: Tensor, others: Tensor, centre: Tensor, usual: Tensor, seed: int
    ) -> None:
        self.centre, self.usual, self.known_count = centre, usual, len(known)
        self.points = self.centred(torch.cat([known, others]))  # [S, D]
        links = self._link(self.points)
        self.projection = _discriminant(self.points, links.average(self.points))  # [D, M]
        self.anchors = sample(self.project(self.points[usual]), _ANCHORS, seed)
        self.nodes = self._place(self.points, links)

    def centred(self, embeddings: Tensor) -> Tensor:
        """Unit-length directions away from the usual image."""
        return normalize(unit(embeddings) - self.centre, dim=1)

    def project(self, centred: Tensor) -> Tensor:
        return normalize(centred @ self.projection, dim=1)

    def place(self, embeddings: Tensor) -> Placed:
        tiles = map(self.centred, embeddings.split(_TILE_ROWS.get(embeddings.device.type, 4096)))
        return Placed.join([self._place(tile, self._link(tile)) for tile in tiles])

    def diffuse(self, values: Tensor, strength: float) -> Tensor:
        """Spread the nodes' `values` [S, V] along the links."""
        spread = values = values.contiguous()
        for _ in range(_STEPS):
            spread = self.nodes.blend(values, spread, strength)
        return spread

    def horizon(self, features: Tensor) -> Tensor:
        cosines = pad(features @ self.anchors.T, (0, 1))  # a zero column, in case there are none
        rank = math.ceil(_HORIZON_SHARE * cosines.shape[1])
        return top_k(cosines, rank)[0][:, -1].clamp_min(0.1)

    def _place(self, centred: Tensor, links: Links) -> Placed:
        features = self.project(centred)
        return Placed(**vars(links), features=features, horizon=self.horizon(features))

    def _link(self, centred: Tensor) -> Links:
        to_known, known = others_like(centred, self.points[: self.known_count])
        to_others, others = others_like(centred, self.points[self.known_count :])
        cosines, places = torch.cat([to_known, to_others], 1).topk(NEIGHBOURS + 1)
        nodes = torch.cat([known, others + self.known_count], 1).gather(1, places[:, :-1])
        # A weight falls to zero as its node leaves the list, so scores are continuous in the image.
        strength = (cosines / _TEMPERATURE).exp()
        weights = strength[:, :-1] - strength[:, -1:]
        weights /= weights.sum(1, keepdim=True) + math.exp(_WEAK_LINK / _TEMPERATURE)
        nodes = nodes.clamp_max(len(self.points) - 1)  # padding, of weight zero
        return Links(
            nodes, weights, to_known[:, :10].clone(), to_others[:, :10].clone(), known[:, 0].clone()
        )


def others_like(queries: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Cosines and rows [Q, NEIGHBOURS + 1] of the nearest points, less a query's own copy.

    Negative and missing cosines are zero.
    """
    width = NEIGHBOURS + 2
    if len(points) == 0:
        nothing = queries.new_zeros(len(queries), width - 1)
        return nothing, nothing.long()
    cosines, rows = (pad(t, (0, width - t.shape[1])) for t in most_similar(queries, points, width))
    copy = (points[rows[:, 0]] - queries).norm(dim=1, keepdim=True) < 1e-5
    cosines, rows = (torch.where(copy, t[:, 1:], t[:, :-1]) for t in (cosines, rows))
    return cosines.clamp_min(0), rows


def _discriminant(points: Tensor, local_means: Tensor) -> Tensor:
    """Fisher's discriminant with neighbourhoods for classes: a projection [D, M].

    It shrinks the directions in which neighbours differ (pose, light, blur) and keeps those in
    which neighbourhoods differ, the widest a little more.
    """
    residuals = points - local_means
    variances, axes = torch.linalg.eigh((residuals.T @ residuals).double())
    whitening = axes / (variances + _SHRINKAGE * variances.mean() + 1e-6).sqrt()
    between = whitening.T @ (local_means.T @ local_means).double() @ whitening
    spread, directions = torch.linalg.eigh(between)
    projection = whitening @ directions * (spread.clamp_min(0) + 1e-3) ** _EMPHASIS
    return projection[:, -_DIMENSIONS:].float()
