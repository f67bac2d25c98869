"""Contrast, the default novelty: are an image's look-alikes known, or only in the batch?

An image of a known class is as close to the known images as to the unlabelled ones. An image of a
new class has its nearest neighbours among the unlabelled ones alone.
"""

from torch import Tensor

from relevance_gpu.relevance.scene import Placed, Scene

_CROWD = 1.0
_SMOOTHING = 0.5


def contrast(
    scene: Scene, placed: Placed, to_known: Tensor, nodes_to_known: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """Novelty of the `placed` images and of the scene's nodes, from cosines to known images.

    It is the mean cosine to the k nearest unlabelled images less that to the k nearest known
    ones, smoothed over the scene. A known node leaves itself out, so its novelty is a held-out one.
    """
    own = _CROWD * placed.to_others.mean(1) - to_known[:, :k].mean(1)
    nodes = _CROWD * scene.nodes.to_others.mean(1) - nodes_to_known[:, :k].mean(1)
    nodes = scene.diffuse(nodes[:, None], _SMOOTHING)
    return placed.blend(own[:, None], nodes, _SMOOTHING)[:, 0], nodes[:, 0]
