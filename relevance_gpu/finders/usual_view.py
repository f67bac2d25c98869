"""What fixed cameras usually show, and how one picture differs from that."""

import math
import random
from collections.abc import Sequence
from itertools import product
from statistics import median
from typing import NamedTuple

import numpy as np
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
_AT_ONCE = (1, 128)  # pictures that are compared together, on a CPU and on a GPU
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
        self.memory, self.seen, self.passed = memory, 0, 0
        self._tokens = torch.empty(0)  # int8 [memory, P, 64]
        self._samples = torch.empty(0)  # [P / _STRIDE, memory, 64]
        self._numbers = np.zeros(memory, int)  # each one's place among the pictures that passed
        self._random = random.Random(0)

    @property
    def side(self) -> int | None:
        """That of the `Surveyor` whose surveys it holds."""
        return PATCH * math.isqrt(self._tokens.shape[1]) if self.seen else None

    def remember(self, surveys: Sequence[Tensor | None]) -> range:
        """Give the next pictures their numbers. One with no survey is only counted.

        Once the memory is full, a new picture takes the place of a random old one.
        """
        numbers, slots = range(self.passed, self.passed + len(surveys)), {}
        for number, survey in zip(numbers, surveys, strict=True):
            if survey is not None:
                slot = self.seen if self.seen < self.memory else self._random.randrange(self.memory)
                slots[slot], self._numbers[slot], self.seen = survey, number, self.seen + 1
        self.passed = numbers.stop
        if slots:
            cells = torch.stack([*slots.values()]).view(len(slots), -1, 65)
            samples = _tokens(cells[:, ::_STRIDE]).transpose(0, 1)
            if not len(self._tokens):
                self._tokens = cells.new_empty(self.memory, cells.shape[1], 64)
                self._samples = samples.new_empty(len(samples), self.memory, 64)
            self._tokens[[*slots]], self._samples[:, [*slots]] = cells[..., :64], samples
        return numbers

    def changes_in(
        self, surveys: Sequence[Tensor], numbers: Sequence[int], zones: Sequence[Zone]
    ) -> list[Change]:
        """How the pictures with those numbers differ from the rest.

        Until there are `MIN_PICTURES`, it is what draws most attention.
        """
        if not surveys:
            return []
        count, changes = min(self.seen, self.memory), dict[int, Change]()
        gap = min(_BURST, min(self.passed, self.memory) // 4)
        apart = abs(self._numbers[:count] - np.array(numbers)[:, None]) > gap
        # One peer from each stretch of pictures, or a long visit would supply them all.
        stretch = -(-count // _STRETCHES) or 1
        choices = np.logical_or.reduceat(apart, range(0, count, stretch), 1).sum(1)
        peers = choices.clip(max=_PEERS) * (self.seen >= MIN_PICTURES)
        for wanted in np.unique(peers).tolist():
            rows = np.flatnonzero(peers == wanted)
            at_once = _AT_ONCE[not surveys[0].is_cpu]
            for some in np.split(rows, range(at_once, len(rows), at_once)):
                cells = torch.stack([surveys[row] for row in some]).view(len(some), -1, 65)
                tokens, salience = _tokens(cells), _salience(cells, [zones[row] for row in some])
                if wanted < 2:
                    found = [_guess(things) for things in outlined(tokens, salience)]
                else:
                    slots = self._peers(tokens, apart[some], stretch, wanted)
                    found = _compared(tokens, salience, self._tokens[slots])
                changes |= zip(some.tolist(), found, strict=True)
        return [changes[row] for row in range(len(surveys))]

    def _peers(self, tokens: Tensor, apart: np.ndarray, stretch: int, count: int) -> Tensor:
        """The slots [B, count] of pictures of the same scene in the same light, at other times."""
        cosines = tokens[:, ::_STRIDE].transpose(0, 1) @ self._samples[:, : apart.shape[1]].mT
        likeness = cosines.quantile(0.75, dim=0)  # an animal may hide most of the scene
        likeness = likeness.where(torch.from_numpy(apart).to(tokens.device), -torch.inf)
        best, slots = max_pool1d(likeness, stretch, ceil_mode=True, return_indices=True)
        return slots.gather(1, best.topk(count).indices)


def _salience(cells: Tensor, zones: list[Zone]) -> Tensor:
    """The attention's square root [B, side, side], outside the zones."""
    side = math.isqrt(cells.shape[1])
    salience = (cells[..., 64] / _ATTENTION_SCALE / 2).exp2().view(-1, side, side)
    if not any(zone.shapes for zone in zones):
        return salience
    return salience * torch.stack([zone.open_share(side) for zone in zones]).to(cells.device)


def _guess(things: list[Thing]) -> Change:
    return Change([t._replace(strength=math.inf) for t in things[:1]], faint=True, trusted=False)


def _compared(tokens: Tensor, salience: Tensor, peers: Tensor) -> list[Change]:
    """From each picture's tokens [B, P, 64], and its peers' [B, peers, P, 64], likest first."""
    shape, best = salience.shape[1:], max(2, round(_MATCHES * peers.shape[1]))
    peers, grids = peers.unflatten(2, shape).float(), tokens.unflatten(1, shape) / _TOKEN_SCALE
    cosines, shifts = _dot(peers, grids), _shifts(grids, peers[:, :best].mean(1))
    for row, (shift, _) in enumerate(shifts):
        if any(shift):  # a camera's own stamps stay where they were
            cosines[row] = cosines[row].maximum(_cosines_round(shift, grids[row], peers[row]))
    matches = cosines.topk(best, 1, sorted=False).values.mean(1)
    surprise = (1 - matches).clamp(min=0) * salience
    figures = torch.stack([risen(surprise).amax(1), matches.flatten(1).quantile(0.75, dim=1)], 1)
    each = zip(outlined(tokens, surprise, _CLEAR), figures.tolist(), shifts, strict=True)
    return [
        Change(things[:_MOST_OBJECTS], peak > _FAINT, is_steady and match >= _SAME_VIEW)
        for things, (peak, match), (_, is_steady) in each
    ]


def _dot(peers: Tensor, grids: Tensor) -> Tensor:
    return torch.einsum("...kyxd,...yxd->...kyx", peers, grids)


def _shifts(grids: Tensor, usual: Tensor) -> list[tuple[tuple[int, int], bool]]:
    """How many patches down and across each usual view lies, and whether it is just where it was.

    Both arguments are tokens [B, side, side, D].
    """
    overlap = grids.shape[1] - torch.arange(-_REACH, _REACH + 1, device=grids.device).abs()
    usual, grids = (tokens.permute(0, 3, 1, 2) for tokens in (usual, grids))
    fits = conv2d(usual.flatten(0, 1), grids, padding=_REACH, groups=len(grids))
    values, places = (fits / (overlap[:, None] * overlap)).flatten(1).topk(2)
    found = torch.stack([places[:, 0], values[:, 0] - values[:, 1] > _STEADY], 1).tolist()
    steps = [(p // len(overlap) - _REACH, p % len(overlap) - _REACH) for p, _ in found]
    return [(s, not any(s) and bool(clear)) for s, (_, clear) in zip(steps, found, strict=True)]


def _cosines_round(shift: tuple[int, int], grid: Tensor, peers: Tensor) -> Tensor:
    """Each patch's best cosine [peers, side, side] within a patch of where `shift` puts it.

    What the camera never saw before it moved gets 1, since nothing can be said of it.
    """
    side, margin = len(grid), _REACH + 1
    padded = pad(grid, (0, 0, *[margin] * 4), value=torch.nan)
    steps = [(shift[0] + y, shift[1] + x) for y, x in product((-1, 0, 1), repeat=2)]
    moved = [padded[margin - y :, margin - x :][:side, :side] for y, x in steps]
    seen = pad(
        torch.einsum("kyxd,syxd->skyx", peers, torch.stack(moved)), [margin] * 4, value=torch.nan
    )
    near = torch.stack(
        [
            each[:, margin + y :, margin + x :][:, :side, :side]
            for each, (y, x) in zip(seen, steps, strict=True)
        ]
    )
    return near.nan_to_num(-1).amax(0).where(near[len(steps) // 2].isfinite(), 1)


def is_unchanged(survey: Tensor, other: Tensor, shares: Tensor) -> bool:
    """Whether two pictures show the same within a box, given as shares of their sides."""
    cosines = (_tokens(survey.view(-1, 65)) * _tokens(other.view(-1, 65))).sum(1)
    side = math.isqrt(len(cosines))
    left, top, right, bottom = map(int, placed(shares.tolist(), (0, 0, side, side))[0])
    return bool(cosines.view(side, side)[top:bottom, left:right].mean() >= _UNCHANGED)


def _tokens(cells: Tensor) -> Tensor:
    return normalize(cells[..., :64].float(), dim=-1)
