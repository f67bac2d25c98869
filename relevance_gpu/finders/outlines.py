"""From a map of what stands out in a picture to boxes round whole things."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from relevance_gpu.finders.boxes import areas, inside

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
    """How far each cell [h * w] of a map lies above its median, after smoothing."""
    smooth = functional.avg_pool2d(salience[None], 3, 1, 1, count_include_pad=False).flatten()
    return smooth - smooth.median()


def outlined(tokens: Tensor, salience: Tensor, least: float = 0.0) -> list[Thing]:
    """The things under a map's peaks, strongest first.

    A peak tends to lie on a head or a wheel. The rest of the thing is the patches that look more
    like those under the peak than like the quieter half of the picture.

    Args:
        tokens: Unit vectors [h * w, D].
        salience: The map [h, w].
        least: How far above the map's median a peak must rise, after smoothing.
    """
    (height, width), raw = salience.shape, salience.flatten()
    rise = risen(salience)
    if not (top := float(rise.max())) > least:
        return []
    quiet = raw <= raw.median()
    to_thing = tokens @ functional.normalize((raw * (rise > _CORE * top)) @ tokens, dim=0)
    to_rest = (tokens @ tokens[quiet].T).topk(_NEIGHBOURS).values.mean(1)
    members = ((to_thing > to_rest) & ~quiet) | (rise > _SURE * top)
    region, rises = torch.stack([members, rise]).view(2, height, width).cpu().numpy()

    labels, count = ndimage.label(region, np.ones((3, 3)))
    peaks = ndimage.maximum(rises, labels, range(1, count + 1))
    things = [
        Thing(float(peak), (x.start / width, y.start / height, x.stop / width, y.stop / height))
        for peak, (y, x) in zip(peaks, ndimage.find_objects(labels), strict=True)
        if peak > max(least, _LESSER * top)
    ]
    return sorted(_without_parts(things), reverse=True)


def _without_parts(things: list[Thing]) -> list[Thing]:
    """Drop each thing that lies mostly within a larger one's box."""
    boxes = [thing.box for thing in things]
    sizes = areas(boxes)
    within = (inside(boxes, boxes) > 0.5) & (sizes > sizes[:, None])
    return [thing for thing, is_part in zip(things, within.any(1), strict=True) if not is_part]
