"""From a map of what stands out in a picture to boxes round whole things."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from relevance_gpu.finders.boxes import inside
from relevance_gpu.ops.overlaps import areas

_CORE, _SURE = 0.6, 0.75  # shares of the way from the map's median to its peak
_LESSER = 0.5  # the least peak of a further thing, on the same scale
_NEIGHBOURS = 8
_FOLDED = 64


class Thing(NamedTuple):
    strength: float
    box: tuple[float, float, float, float]
    """As shares of the picture's width and height."""


def folded(tokens: Tensor) -> Tensor:
    """Tokens [..., 384] as unit vectors of 64 sums. That keeps their cosines well enough."""
    return functional.normalize(tokens.unflatten(-1, (-1, _FOLDED)).sum(-2), dim=-1)


def risen(salience: Tensor) -> Tensor:
    """How far each cell [B, h * w] of some maps lies above its map's median, after smoothing."""
    smooth = functional.avg_pool2d(salience, 3, 1, 1, count_include_pad=False).flatten(1)
    return smooth - smooth.median(1, keepdim=True).values


def outlined(tokens: Tensor, salience: Tensor, least: float = 0.0) -> list[list[Thing]]:
    """The things under each map's peaks, strongest first.

    A peak tends to lie on a head or a wheel. The rest of the thing is the patches that look more
    like those under the peak than like the quieter half of the picture.

    Args:
        tokens: Unit vectors [B, h * w, D].
        salience: The maps [B, h, w].
        least: How far above its map's median a peak must rise, after smoothing.
    """
    raw, rise = salience.flatten(1), risen(salience)
    top, quiet = rise.amax(1, keepdim=True), raw <= raw.median(1, keepdim=True).values
    core = functional.normalize((raw * (rise > _CORE * top))[:, None] @ tokens, dim=2)
    to_quiet = (tokens @ tokens.mT).masked_fill_(~quiet[:, None], -torch.inf)
    to_rest = to_quiet.topk(_NEIGHBOURS, sorted=False).values.mean(2)
    members = (((core @ tokens.mT)[:, 0] > to_rest) & ~quiet) | (rise > _SURE * top)
    maps = torch.stack([members, rise], 1).unflatten(2, salience.shape[1:]).cpu().numpy()
    return [_things(region, rises, least) for region, rises in maps]


def _things(region: np.ndarray, rises: np.ndarray, least: float) -> list[Thing]:
    (height, width), top = region.shape, rises.max()
    if not top > least:
        return []
    labels = ndimage.label(region, np.ones((3, 3)))[0]
    things = [
        Thing(float(peak), (x.start / width, y.start / height, x.stop / width, y.stop / height))
        for label, (y, x) in enumerate(ndimage.find_objects(labels), 1)
        if (peak := rises[labels == label].max()) > max(least, _LESSER * top)
    ]
    return sorted(_without_parts(things), reverse=True) if len(things) > 1 else things


def _without_parts(things: list[Thing]) -> list[Thing]:
    """Drop each thing that lies mostly within a larger one's box."""
    boxes = [thing.box for thing in things]
    sizes = areas(boxes)
    within = (inside(boxes, boxes) > 0.5) & (sizes > sizes[:, None])
    return [thing for thing, is_part in zip(things, within.any(1), strict=True) if not is_part]
