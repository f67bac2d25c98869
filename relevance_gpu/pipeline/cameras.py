"""Taking each fixed camera's usual view out of its pictures' embeddings."""

import logging
from collections import defaultdict
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.data.records import Objects

log = logging.getLogger(__name__)

MIN_PICTURES = 8
"""With fewer, a camera's usual view cannot be told from what passes through it."""

_MAX_QUIET = 256
_SHRINKAGE = 0.05
_EMPTY = 0.1


def without_backgrounds(batch: Objects) -> Objects:
    """`batch`, with `_foreground` applied to each view: a camera, or one tile of a camera."""
    views = defaultdict(list)
    for row, item in enumerate(batch.items):
        views[item.group, item.box].append(row)
    points, unchanged = normalize(batch.looks), 0
    for (camera, _), rows in views.items():
        if camera is None or len(rows) < MIN_PICTURES:
            unchanged += len(rows)
        else:
            index = torch.tensor(rows, device=points.device)
            points[index] = _foreground(points[index])
    if unchanged:
        message = "%d of %d rows keep their background: their view has under %d pictures."
        log.info(message, unchanged, len(points), MIN_PICTURES)
    return replace(batch, looks=points)


def _foreground(points: Tensor) -> Tensor:
    """What sets each of one view's unit-length rows [N, D] apart from the usual picture.

    With u the direction of the median row, x = a u + r becomes

        r (I + C / (0.05 tr C))⁻¹ + 0.1 a e.

    C is the second moment of r over the half of the rows nearest to u, so the product damps what
    light, weather and shake do to an empty view. e is one fixed direction. It gathers the empty
    frames of all cameras, which would otherwise be scattered by their noise and raise alerts.
    """
    usual = normalize(points.median(0).values, dim=0)  # [D]
    along = points @ usual  # [N]
    rest = points - along[:, None] * usual  # [N, D]

    quiet = rest[along >= along.median()]
    quiet = quiet[:: -(-len(quiet) // _MAX_QUIET)]
    _, singular, axes = torch.linalg.svd(quiet, full_matrices=False)  # [K], [K, D]
    power = singular.square()
    damping = power / (power + _SHRINKAGE * power.sum() + 1e-8)  # none if the rows are copies
    rest -= (rest @ axes.T * damping) @ axes

    signs = 1.0 - 2 * (torch.arange(len(usual), device=usual.device) % 2)
    return rest + _EMPTY * along[:, None] * normalize(signs, dim=0)
