"""What stands out in one picture, from its patches alone."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from relevance_gpu.data.records import Box
from relevance_gpu.encoders.base import Encoder
from relevance_gpu.finders.boxes import placed
from relevance_gpu.finders.networks import patches
from relevance_gpu.finders.outlines import folded, outlined

_GRID = 28
_POINTS = 4  # on each side of a box, at which its salience is read
_HEADS = (0, 0, 1, -0.5, 0, 0.5)  # in the last layer, two attend to things and one to the ground
_UNLIKE_PICTURE, _UNLIKE_BORDER, _BORDER_MATCHES = 7, 2, 20
_SHARPNESS = 10  # how quickly a less similar patch loses its say in another's salience
_DOMINANT = 0.35  # the share of the attention that makes one thing the picture's subject


class Salience(Encoder):
    """Gives each picture the numbers that `Glance.of` reads."""

    batch_sizes = (2, 32)
    rounds_well = True
    dimension = 5 + _GRID**2

    def __init__(self) -> None:
        super().__init__("salience-1", patches.load_network(), patches.PATCH * _GRID)

    def forward(self, inputs: Tensor) -> Tensor:
        seen = self.network(inputs)
        with torch.autocast(inputs.device.type, enabled=False):
            subjects = _subjects(seen.last, seen.attention.mean(1).unflatten(1, (_GRID, _GRID)))
            return torch.cat([subjects, salience(*seen)], 1)


@dataclass(frozen=True)
class Glance:
    subject: Box
    """The thing that draws most attention, as shares of the picture's sides."""
    attention: float
    """The subject's share of it."""
    salience: Tensor  # [_GRID, _GRID]

    @classmethod
    def of(cls, row: Tensor) -> Self:
        left, top, right, bottom, attention = row[:5].tolist()
        return cls((left, top, right, bottom), attention, row[5:].view(_GRID, _GRID))

    @property
    def filled(self) -> float:
        """The share of the picture that a dominant subject covers; 0 if there is none."""
        left, top, right, bottom = self.subject
        return (right - left) * (bottom - top) * (self.attention > _DOMINANT)

    def within(self, shares: Tensor) -> Tensor:
        """The mean salience in each box [N, 4]."""
        steps = (torch.arange(_POINTS) + 0.5) / _POINTS
        starts, ends = 2 * shares.view(-1, 2, 1, 2).transpose(0, 1) - 1
        points = starts.lerp(ends, torch.cartesian_prod(steps, steps))[None]
        sampled = grid_sample(self.salience[None, None], points, "bilinear", "border", False)
        return sampled[0, 0].mean(1)


def _subjects(last: Tensor, attention: Tensor) -> Tensor:
    """The box of the thing that draws most attention, and its share of the attention [B, 5]."""
    rows = []
    for things, own in zip(outlined(folded(last), attention.sqrt()), attention.cpu(), strict=True):
        box = things[0].box if things else (0, 0, 1, 1)
        left, top, right, bottom = map(int, placed(box, (0, 0, _GRID, _GRID))[0])
        rows.append([*box, float(own[top:bottom, left:right].sum() / own.sum())])
    return last.new_tensor(rows)


def salience(middle: Tensor, last: Tensor, attention: Tensor) -> Tensor:
    """In logarithms [B, P], with a median of 0 in each picture, from their `Patches`.

    A salient patch draws attention, and is unlike both the picture and its border. Patches of one
    kind share their salience, so that a wing counts with its fuselage.
    """
    looks, kinds = normalize(middle, dim=2), normalize(last, dim=2)
    grid = looks.unflatten(1, (_GRID, _GRID))
    border = torch.cat([grid[:, 0], grid[:, -1], grid[:, 1:-1, 0], grid[:, 1:-1, -1]], 1)
    unlike_picture = 1 - looks.mean(1, keepdim=True) @ looks.mT
    unlike_border = 1 - (border @ looks.mT).topk(_BORDER_MATCHES, 1).values.mean(1, keepdim=True)
    cues = torch.cat([attention, unlike_picture, unlike_border], 1).clamp(min=1e-6).log()
    own = looks.new_tensor([*_HEADS, _UNLIKE_PICTURE, _UNLIKE_BORDER]) @ cues
    kinds = normalize(kinds - kinds.mean(1, keepdim=True), dim=2)
    shared = ((_SHARPNESS * kinds @ kinds.mT).softmax(2) @ own[..., None])[..., 0]
    return shared - shared.median(1, keepdim=True).values
