"""Telling whether pictures come from fixed cameras, from their pixels alone."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize

from relevance_gpu.encoders.base import Encoder

_SIDE, _BANNER = 56, 5  # trail cameras stamp the same text along every picture's top or bottom
_SAME_SCENE = 0.15  # a correlation; unrelated pictures stay under about 0.1
_BURST = 15


class Layouts(Encoder):
    """Gives each picture's *layout*: its light and dark spots, whatever the lighting."""

    dtype = torch.float16
    batch_sizes = (4, 256)
    dimension = _SIDE * (_SIDE - 2 * _BANNER)

    def __init__(self) -> None:
        super().__init__("layout-1", nn.Identity(), _SIDE)

    def forward(self, inputs: Tensor) -> Tensor:
        grey = (inputs.float().mean(3)[:, _BANNER:-_BANNER] + 8).log()
        detail = grey - _blurred(grey)
        detail = detail / (_blurred(detail.square()).sqrt() + 0.01)
        return normalize(detail.flatten(1), eps=1.0).to(self.dtype)  # a blank picture has none


def _blurred(maps: Tensor) -> Tensor:
    return avg_pool2d(maps, 5, 1, 2, count_include_pad=False)


def recurring(layouts: Tensor, places: Tensor | None = None) -> Tensor:
    """Whether each picture's scene is shown again by two pictures that are not its neighbours.

    Args:
        layouts: [N, D], of a sample of the pictures.
        places: [N], where each is among all of the pictures, in the order that they were taken.
            Left out: they were picked one by one, and none is another's neighbour.
    """
    correlations = layouts.float() @ layouts.float().T
    apart = ~torch.eye(len(layouts), dtype=torch.bool, device=layouts.device)
    if places is not None:
        apart = (places[:, None] - places).abs() > min(_BURST, int(places.max()) // 4)
    return ((correlations > _SAME_SCENE) & apart).sum(1) >= 2
