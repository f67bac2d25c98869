"""What fixed cameras usually show, and how one picture differs from that."""

import math
import random
from itertools import product
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import conv2d, max_pool1d, normalize, pad

from relevance_gpu.encoders.base import Encoder
from relevance_gpu.finders.base import Frames
from relevance_gpu.finders.boxes import placed
from relevance_gpu.finders.networks import patches
from relevance_gpu.finders.networks.patches import PATCH
from relevance_gpu.finders.outlines import Thing, folded, outlined, risen
from relevance_gpu.finders.zones import Zone

MIN_PICTURES = 8
"""With fewer, a camera's usual view cannot be told from what passes through it."""

_SIDES = (252, 336)  # the network's input, for pictures under 336 px and for the rest
_BURST = 15  # so many pictures before and after may show the same visit
_STRETCHES, _PEERS, _MATCHES = 256, 96, 0.25
_STRIDE = 11  # every so many patches say how alike two pictures are
_CLEAR, _FAINT = 0.25, 0.17  # the peak of surprise that is an object, and one that might be
_SAME_VIEW = 0.72  # the cosine to its peers that a quarter of a picture reaches, if it has peers
_REACH = 4  # patches by which a camera may have been knocked
_STEADY = 0.03  # how much better than any shift the unshifted view must fit
_UNCHANGED = 0.7  # the mean cosine within a box, between two pictures of a thing that stays
_MOST_OBJECTS = 8
_TOKEN_SCALE, _ATTENTION_SCALE = 200, 10


class Surveyor(Encoder):
    """Gives each picture's *survey*: int8 [P * 65], a folded token and the attention by patch."""

    dtype = torch.int8
    batch_sizes = (4, 64)
    rounds_well = True

    def __init__(self, side: int) -> None:
        super().__init__("survey-1", patches.load_network(), side)
        self.dimension = (side // PATCH) ** 2 * 65

    @staticmethod
    def side_for(frames: Frames) -> int:
        return _SIDES[median(max(frames.size(item)) for item in frames.items) >= _SIDES[1]]

    def forward(self, inputs: Tensor) -> Tensor:
        seen = self.network(inputs)
        attention = seen.attention.mean(1).log2()[..., None]
        parts = [_TOKEN_SCALE * folded(seen.last), _ATTENTION_SCALE * attention]
        return torch.cat(parts, 2).round().clamp(-127, 127).flatten(1).to(self.dtype)


class Change(NamedTuple):
    things: list[Thing]
    faint: bool
    """Whether anything differs at all, if too little to be boxed."""
    trusted: bool
    """False if no other pictures show just this view, as after a knock or on a short card."""


class UsualView:
    """What fixed cameras usually show, as surveys of at most `memory` of their pictures.

    It needs no camera's name, and no flag for day or night: each picture is compared with the
    remembered pictures that are most like it.
    """

    def __init__(self, memory: int) -> None:
        self.memory, self.seen = memory, 0
        self._surveys = torch.empty(0)  # int8 [memory, P, 65]
        self._samples = torch.empty(0)  # [P / _STRIDE, memory, 64]
        self._numbers = torch.empty(0)  # [memory]: each one's place among the pictures seen
        self._random = random.Random(0)

    @property
    def side(self) -> int | None:
        """That of the `Surveyor` whose surveys it holds."""
        return PATCH * math.isqrt(self._surveys.shape[1]) if self.seen else None

    def remember(self, survey: Tensor) -> None:
        """Once the memory is full, a new picture takes the place of a random old one."""
        cells = survey.view(-1, 65)
        sample = _tokens(cells[::_STRIDE])
        if not self.seen:
            self._surveys = cells.new_empty(self.memory, *cells.shape)
            self._samples = sample.new_empty(len(sample), self.memory, 64)
            self._numbers = cells.new_empty(self.memory, dtype=torch.int64)
        slot = self.seen if self.seen < self.memory else self._random.randrange(self.memory)
        self._surveys[slot], self._samples[:, slot] = cells, sample
        self._numbers[slot], self.seen = self.seen, self.seen + 1

    def change_in(self, survey: Tensor, number: int, zone: Zone) -> Change:
        """How the picture that was seen in that place, counting from 0, differs from the rest.

        Until there are `MIN_PICTURES`, it is what draws most attention.
        """
        cells = survey.view(-1, 65)
        tokens, side = _tokens(cells), math.isqrt(len(cells))
        salience = (cells[:, 64] / _ATTENTION_SCALE / 2).exp2()  # the attention's square root
        salience = salience.view(side, side) * zone.open_share(side).to(survey.device)
        if self.seen < MIN_PICTURES:
            things = [thing._replace(strength=math.inf) for thing in outlined(tokens, salience)]
            return Change(things[:1], faint=True, trusted=False)
        peers = self._surveys[self._peers(tokens, number), :, :64] / _TOKEN_SCALE
        peers, grid = peers.unflatten(1, (side, side)), tokens.view(side, side, -1)
        best = max(2, round(_MATCHES * len(peers)))
        cosines, (shift, is_steady) = (peers * grid).sum(3), _shift(grid, peers[:best].mean(0))
        if any(shift):  # a camera's own stamps stay where they were
            cosines = cosines.maximum(_cosines_round(shift, grid, peers))
        matches = cosines.topk(best, 0, sorted=False).values.mean(0)
        surprise = (1 - matches).clamp(min=0) * salience
        peak, match = torch.stack([risen(surprise).max(), matches.quantile(0.75)]).tolist()
        things = outlined(tokens, surprise, _CLEAR)[:_MOST_OBJECTS]
        return Change(things, faint=peak > _FAINT, trusted=is_steady and match >= _SAME_VIEW)

    def _peers(self, tokens: Tensor, number: int) -> Tensor:
        """The slots of the pictures that show the same scene in the same light, at other times."""
        count = min(self.seen, self.memory)
        cosines = (self._samples[:, :count] @ tokens[::_STRIDE, :, None])[..., 0]
        likeness = cosines.quantile(0.75, dim=0)  # an animal may hide most of the scene
        apart = (self._numbers[:count] - number).abs() > min(_BURST, count // 4)
        likeness = likeness.where(apart, -torch.inf)
        # One peer from each stretch of pictures, or a long visit would supply them all.
        best, slots = max_pool1d(
            likeness[None], -(-count // _STRETCHES), ceil_mode=True, return_indices=True
        )
        return slots[0, best[0].topk(min(_PEERS, int(best.isfinite().sum()))).indices]


def _shift(grid: Tensor, usual: Tensor) -> tuple[tuple[int, int], bool]:
    """How many patches down and across the usual view lies, and whether it is just where it was.

    Both arguments are tokens [side, side, D].
    """
    overlap = len(grid) - torch.arange(-_REACH, _REACH + 1, device=grid.device).abs()
    usual, grid = (tokens.permute(2, 0, 1)[None] for tokens in (usual, grid))
    fits = conv2d(usual, grid, padding=_REACH)[0, 0] / (overlap[:, None] * overlap)
    values, places = fits.flatten().topk(2)
    down, across = (place - _REACH for place in divmod(int(places[0]), len(overlap)))
    return (down, across), not (down or across) and bool(values[0] - values[1] > _STEADY)


def _cosines_round(shift: tuple[int, int], grid: Tensor, peers: Tensor) -> Tensor:
    """Each patch's best cosine [peers, side, side] within a patch of where `shift` puts it.

    What the camera never saw before it moved gets 1, since nothing can be said of it.
    """
    side, margin = len(grid), _REACH + 1
    padded = pad(peers, (0, 0, *[margin] * 4), value=torch.nan)

    def cosines(down: int, across: int) -> Tensor:
        top, left = margin + shift[0] + down, margin + shift[1] + across
        return (padded[:, top : top + side, left : left + side] * grid).sum(3)

    near = torch.stack([cosines(*step).nan_to_num(-1) for step in product((-1, 0, 1), repeat=2)])
    return near.amax(0).where(cosines(0, 0).isfinite(), 1)


def is_unchanged(survey: Tensor, other: Tensor, shares: Tensor) -> bool:
    """Whether two pictures show the same within a box, given as shares of their sides."""
    cosines = (_tokens(survey.view(-1, 65)) * _tokens(other.view(-1, 65))).sum(1)
    side = math.isqrt(len(cosines))
    left, top, right, bottom = map(int, placed(shares.tolist(), (0, 0, side, side))[0])
    return bool(cosines.view(side, side)[top:bottom, left:right].mean() >= _UNCHANGED)


def _tokens(cells: Tensor) -> Tensor:
    return normalize(cells[:, :64].float())
