"""How much each image has to do with the relevant classes, as seen from the scene."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.relevance.scene import Placed, Scene

SMOOTHING = 0.85
_SOFTNESS = 0.2
_KIN = (0.0, 0.15)
_QE = 1.0
_QEP = 4
_QER = 0.003
_TILE_ROWS = 32_768


class Affinity:
    """Two cues for each image, both smoothed over its neighbours.

    *Order* says whether the relevant classes are among the things that the image is most like: it
    passes ½ where its cosine to them passes its horizon. That ranks well, but something always
    comes first. *Level* is the cosine itself, which stays low when nothing is relevant.

    Related prototypes are averaged as a family, and an image takes its best family, so birds
    do not dilute vehicles.
    """

    def __init__(self, scene: Scene, prototypes: Tensor, unknown: Tensor) -> None:
        self.directions = scene.project(prototypes - scene.centre)  # [P, M]
        low, high = _KIN
        kinship = ((self.directions @ self.directions.T - low) / (high - low)).clamp(0, 1)
        self.families = normalize(kinship, p=1, dim=0)  # [P, P], a column each
        nodes = scene.nodes
        found = scene.diffuse(self._closeness(nodes.features, nodes.horizon), SMOOTHING)
        self.expanded = _expand(nodes.features, found**_QEP * unknown[:, None])
        self.nodes = scene.diffuse(self._own(nodes), SMOOTHING)  # [S, 2]

    def cues(self, placed: Placed) -> tuple[Tensor, ...]:
        """Order and level [N]."""
        return placed.blend(self._own(placed), self.nodes, SMOOTHING).unbind(1)

    def _own(self, placed: Placed) -> Tensor:
        tiles = zip(
            placed.features.split(_TILE_ROWS), placed.horizon.split(_TILE_ROWS), strict=True
        )
        return torch.cat([self._tile(features, horizon) for features, horizon in tiles])

    def _tile(self, features: Tensor, horizon: Tensor) -> Tensor:
        order = self._closeness(features, horizon) + _QE * features @ self.expanded.T
        level = features @ (self.directions.T @ self.families)
        return torch.stack([order.amax(1), level.amax(1)], dim=1)

    def _closeness(self, features: Tensor, horizon: Tensor) -> Tensor:
        relative = features @ self.directions.T / horizon[:, None]  # [N, P]
        return ((relative - 1) / _SOFTNESS).sigmoid() @ self.families


def _expand(features: Tensor, weights: Tensor) -> Tensor:
    """Query expansion: the ridge direction [P, M] from all nodes to each family's best finds."""
    moments = features.T @ features / len(features)
    moments.diagonal().add_(_QER)
    return normalize(torch.linalg.solve_ex(moments, features.T @ weights)[0].T, dim=1)
