"""What stands out in one picture, from its patches alone."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from relevance_gpu.data.records import Box
from relevance_gpu.encoders.base import Encoder
from relevance_gpu.finders.boxes import placed
from relevance_gpu.finders.networks import patches
from relevance_gpu.finders.outlines import folded, outlined

_GRID = 28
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
        seen, rows = self.network(inputs), []
        with torch.autocast(inputs.device.type, enabled=False):
            for middle, last, attention in zip(*seen, strict=True):
                subject = _subject(last, attention.mean(0).view(_GRID, _GRID))
                rows.append(
                    torch.cat([last.new_tensor(subject), salience(middle, last, attention)])
                )
        return torch.stack(rows)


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
        from torchvision.ops import roi_align

        return roi_align(self.salience[None, None], [shares], 1, _GRID, 4, aligned=True).flatten()


def _subject(last: Tensor, attention: Tensor) -> list[float]:
    """The box of the thing that draws most attention, and its share of the attention."""
    things = outlined(folded(last), attention.sqrt())
    box = things[0].box if things else (0, 0, 1, 1)
    left, top, right, bottom = map(int, placed(box, (0, 0, _GRID, _GRID))[0])
    return [*box, float(attention[top:bottom, left:right].sum() / attention.sum())]


def salience(middle: Tensor, last: Tensor, attention: Tensor) -> Tensor:
    """In logarithms [P], with a median of 0, from one picture's `Patches`.

    A salient patch draws attention, and is unlike both the picture and its border. Patches of one
    kind share their salience, so that a wing counts with its fuselage.
    """
    looks, kinds = normalize(middle), normalize(last)
    border = pad(looks.new_zeros(_GRID - 2, _GRID - 2), (1, 1, 1, 1), value=1).flatten().bool()
    cues = [
        *attention,
        1 - looks @ looks.mean(0),
        1 - (looks @ looks[border].T).topk(_BORDER_MATCHES).values.mean(1),
    ]
    weights = looks.new_tensor([*_HEADS, _UNLIKE_PICTURE, _UNLIKE_BORDER])
    own, kinds = weights @ torch.stack(cues).clamp(min=1e-6).log(), normalize(kinds - kinds.mean(0))
    shared = (_SHARPNESS * kinds @ kinds.T).softmax(1) @ own
    return shared - shared.median()
