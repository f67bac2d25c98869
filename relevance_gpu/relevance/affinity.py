"""How much each image has to do with the relevant classes, as seen from the scene."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.relevance.scene import Placed, Scene, at_scales

_SMOOTHING = 0.9
_SOFTNESS = 0.2  # of the step at the horizon
_KIN = (0.0, 0.15)  # over these cosines, two prototypes come to count as one family
_SUPPORT = 3.0  # a level counts up to this multiple of the plain cosine
_PLAIN_GAIN = 1.6  # how much larger a cosine typically is in the scene's features
_USUAL_REACH = 0.6
_PLAIN_BAR = 0.25
_BAR = (0.43, 0.4)  # the level at which an image is relevant, and its slope in the reach


class Affinity:
    """Three cues for each image.

    - *Order* passes ½ where the image's cosine to the relevant classes passes its horizon: they
      are among the things that it is most like. That ranks well, but something always comes first.
    - *Level* is that cosine less a bar, and stays negative when nothing is relevant.
    - *Plain* is the level without the scene's features or neighbours, for a scene too small to
      trust.

    Related prototypes are averaged into a family, and an image takes its best family, so that
    birds do not dilute vehicles. The bar is lower for a family whose own examples are scattered.

    Args:
        examples: The relevant images, [n, D] for each prototype.
    """

    def __init__(self, scene: Scene, examples: list[Tensor]) -> None:
        self.scene = scene
        centred = [scene.centred(points) for points in examples]
        means = torch.stack([points.mean(0) for points in centred])  # [P, D]
        plain, projected = normalize(means, dim=1), scene.project(means)
        low, high = _KIN
        kinship = (torch.minimum(projected @ projected.T, _SUPPORT * plain @ plain.T) - low) / (
            high - low
        )
        families = normalize(kinship.clamp(0, 1).fill_diagonal_(1), p=1, dim=1)  # [P, P]
        self.plain = families @ plain
        self.directions = [families @ at_scale for at_scale in at_scales(projected)]
        reach = torch.stack([_reach(scene.project(points)) for points in centred])
        reach = families @ (reach * (projected * self.directions[-1]).sum(1))
        self.bar = _BAR[0] + _BAR[1] * (reach - _USUAL_REACH)  # [P]
        own = self._own(scene.points, scene.nodes.features, scene.nodes.horizon)
        self.nodes = scene.diffuse(own[:, :2], _SMOOTHING)  # [S, 2]

    def cues(self, embeddings: Tensor, placed: Placed) -> tuple[Tensor, Tensor, Tensor]:
        """Order, level and plain [N] for `embeddings`, which `placed` describes."""
        parts, start = [], 0
        for tile in self.scene.tiles(embeddings):
            rows = slice(start, start := start + len(tile))
            parts.append(self._own(tile, placed.features[rows], placed.horizon[rows]))
        own = torch.cat(parts)
        order, level = placed.blend(own[:, :2], self.nodes, _SMOOTHING).unbind(1)
        return order, level, own[:, 2]

    def _own(self, centred: Tensor, features: Tensor, horizon: Tensor) -> Tensor:
        pairs = zip(at_scales(features), self.directions, strict=True)
        cosines = torch.stack([images @ families.T for images, families in pairs], 1)  # [N, 2, P]
        order = ((cosines / horizon[:, :, None] - 1) / _SOFTNESS).sigmoid().mean(1)
        plain = centred @ self.plain.T
        # Something unlike the whole scene has features of little length and any direction.
        level = torch.minimum(cosines[:, -1], _SUPPORT * plain.clamp_min(0))
        cues = order, level - self.bar, _PLAIN_GAIN * (plain - _PLAIN_BAR)
        return torch.stack([cue.amax(1) for cue in cues], dim=1)


def _reach(features: Tensor) -> Tensor:
    """The mean cosine of an example to the mean of the others."""
    if len(features) == 1:
        return features.new_tensor(_USUAL_REACH)
    return (features * normalize(features.sum(0) - features, dim=1)).sum(1).mean()
