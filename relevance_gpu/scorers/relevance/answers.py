"""Learning from yes and no, and choosing which images to ask about.

The log-odds that an image is relevant are its prior log-odds plus a Gaussian process. The process
has a local part, by which an answer moves the images that look like it, and a linear part, by which
the answers together move the threshold and reweigh each kind of evidence.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from relevance_gpu.ops.neighbours import tile_rows
from relevance_gpu.ops.tensors import shuffled
from relevance_gpu.scorers.relevance import tuned

# These sizes bound the cost.
_LANDMARKS = 256
_NEWTON_STEPS = 8
_CANDIDATES = 512
_COLUMNS = 64
_WORTH_KEEPING = 8192  # rows: a smaller batch is read again in no time
_ROUNDING = 1e-6  # how far a row's features may move with the rows that it is read with
PINS, IRRELEVANT = 16, 1024
"""The most relevant examples that answers are held by, and irrelevant ones that are learnt from."""


@dataclass(frozen=True)
class Described:
    """Images as the process sees them."""

    prior: Tensor  # [N], log-odds
    features: Tensor  # [N, M], of length 1 or 0
    cues: Tensor  # [N, K], what the linear part reads

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.prior[rows], self.features[rows], self.cues[rows])

    def without_cues(self) -> Self:
        """For images that were not drawn from a batch, and so say nothing of its threshold."""
        return replace(self, cues=torch.zeros_like(self.cues))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Reach:
    """How far an answer acts. A lone one stays near its object, and many reach as far as any."""

    width: Tensor | float
    """Over this much cosine, the local part falls to 1/e."""
    linear: Tensor | float = 1.0
    """What the cues are multiplied by."""

    @classmethod
    def of(cls, directions: Tensor, yes: Tensor) -> Self:
        """A no comes for every frame of its event, so noes that look alike count as about one."""
        features, no = directions[-_LANDMARKS:], (~yes[-_LANDMARKS:]).float()
        apart = yes.sum() + (no / (_local(features, features, tuned.SAME) @ no).clamp_min(1)).sum()
        agreed = ((apart - tuned.LONE) / tuned.AGREED).clamp(0, 1)
        return cls(tuned.LONE_WIDTH + agreed * (tuned.WIDTH - tuned.LONE_WIDTH), agreed)


def covariance(a: Described, b: Described) -> Tensor:
    """The process's prior covariance [A, B], at its widest reach."""
    return tuned.AMPLITUDE * torch.addmm(
        _local(a.features, b.features, tuned.WIDTH), a.cues, b.cues.T
    )


class Correction:
    """What `answers` [L] on the `told` images add to any image's log-odds: the posterior's mode.

    An answer that the prior already gives changes little. Past 256 answers the local part is
    spanned by the 256 that surprise the prior most (Nyström), so the cost stays linear.
    """

    def __init__(self, told: Described, answers: Tensor, reach: Reach) -> None:
        self.width = width = reach.width
        prior, answers = told.prior.double(), answers.double()
        self.landmarks = told.features
        if len(answers) > _LANDMARKS:
            surprise = (answers - prior.sigmoid()).abs()
            self.landmarks = told.features[surprise.topk(_LANDMARKS).indices]
        landmarks = self.landmarks.double()
        among = _local(landmarks, landmarks, width)
        among.diagonal().add_(1e-4)
        root = torch.linalg.inv_ex(torch.linalg.cholesky_ex(among)[0])[0].T
        local = _local(told.features.double(), landmarks, width) @ root
        design = torch.cat([local, reach.linear * told.cues], 1)
        deviation = tuned.AMPLITUDE**0.5
        weights = deviation * _ridge_logistic(deviation * design, prior, answers)
        self.local, self.linear = (
            (root @ weights[: len(root)]).float(),
            reach.linear * weights[len(root) :].float(),
        )

    @classmethod
    def of_answers(
        cls, pins: Described, asked: Described, directions: Tensor, answers: Tensor
    ) -> Self:
        """From a person's `answers` on the `asked` images, whose looks point in `directions`.

        The `pins` are a few relevant examples, which keep their class in place against a nearby no.
        """
        wanted = torch.cat([pins.prior.sigmoid(), answers])
        return cls(Described.joined([pins, asked]), wanted, Reach.of(directions, answers))

    @classmethod
    def of_irrelevant(cls, told: Described, pins: int) -> Self:
        """Irrelevant examples and negatives count as a no. The first `pins` rows stay in place."""
        wanted = pad(told.prior[:pins].sigmoid(), (0, len(told.prior) - pins))
        return cls(told.without_cues(), wanted, Reach(tuned.NARROW))

    def __call__(self, images: Described, kept: "Nearness | None" = None) -> Described:
        """`images` with the answers taken into their prior. `kept` is that of these images."""
        if kept is None or len(images.prior) < _WORTH_KEEPING:
            tiles = images.features.split(tile_rows(4 * len(self.local), self.local.device))
            local = torch.cat([_local(t, self.landmarks, self.width) @ self.local for t in tiles])
        else:
            local = kept.weighted(self.landmarks, float(self.width), self.local)
        prior = torch.addmv(images.prior + local, images.cues, self.linear)
        return Described(prior, images.features, images.cues)


class Nearness:
    """The local part between a batch's `features` [N, M] and each landmark that was last asked for.

    An answer changes every landmark's weight, but brings few new ones. So it reads the features
    for those alone, and the rest cost a pass over [N] each.
    """

    def __init__(self, features: Tensor) -> None:
        self.features, self._landmarks, self._width = features, features[:0], 0.0
        self._columns: list[Tensor] = []

    def weighted(self, landmarks: Tensor, width: float, weights: Tensor) -> Tensor:
        """`_local(features, landmarks, width) @ weights`, to within rounding."""
        places = [-1] * len(landmarks)
        if width == self._width:
            gaps, nearest = torch.cdist(landmarks.double(), self._landmarks.double()).min(1)
            places = nearest.masked_fill(gaps > _ROUNDING, -1).tolist()
        new = landmarks[[row for row, place in enumerate(places) if place < 0]]
        fresh = (column for part in new.split(_COLUMNS) for column in self._columns_of(part, width))
        self._columns = [next(fresh) if place < 0 else self._columns[place] for place in places]
        self._landmarks, self._width = landmarks, width
        total = torch.zeros_like(self._columns[0])
        for column, weight in zip(self._columns, weights.tolist(), strict=True):
            total.add_(column, alpha=weight)
        return total

    def _columns_of(self, landmarks: Tensor, width: float) -> list[Tensor]:
        """Copies, so that one which stays does not hold the others' memory."""
        return [column.clone() for column in _local(self.features, landmarks, width).T]


def most_informative(
    images: Described, relevance: Tensor, answered: Tensor, count: int, seed: int
) -> Tensor:
    """Up to `count` unanswered rows whose answers would settle most doubt about the others.

    Greedily: the row that removes most posterior variance, summed over the rows by their doubt.
    All rows share the threshold, so the first questions go to where it may lie. A priority sample
    (Duffield et al., 2007) stands in for the batch.
    """
    open_rows, asked = (~answered).nonzero()[:, 0], answered.nonzero()[:, 0]
    doubt = (relevance * (1 - relevance).sqrt())[open_rows] + 1e-6  # a likely yes matters more
    draws = 1 - torch.rand(len(doubt), generator=torch.Generator().manual_seed(seed))
    wanted = min(max(count, _CANDIDATES + 1), len(doubt))
    priority, order = (doubt / draws.to(doubt.device)).topk(wanted)
    rows, spare = open_rows[order[:_CANDIDATES]], open_rows[order[_CANDIDATES:count]]
    share = doubt[order[:_CANDIDATES]].clamp_min(priority[_CANDIDATES : _CANDIDATES + 1].sum())

    candidates = images[rows]
    told = images[asked[shuffled(len(asked), seed, asked.device)[:_LANDMARKS]]]
    between, among = covariance(candidates, told), covariance(told, told)
    among.diagonal().add_(4)  # a logistic answer measures log-odds with at least this variance
    left = covariance(candidates, candidates) - between @ torch.linalg.solve(among, between.T)
    noise = 1 / (relevance[rows] * (1 - relevance[rows]) + 1 / tuned.AMPLITUDE)
    taken, chosen = torch.zeros_like(rows, dtype=torch.bool), []
    for _ in range(min(count, len(rows))):
        variance = left.diagonal() + noise
        best = (left.square() @ share / variance).masked_fill(taken, -1).argmax(0, True)
        left = left - left[best].T @ left[best] / variance[best]
        taken[best] = True
        chosen.append(rows[best])
    return torch.cat([*chosen, spare])


def _local(a: Tensor, b: Tensor, width: Tensor | float) -> Tensor:
    return (a @ (b.T / width)).sub_(1 / width).exp_()


def _ridge_logistic(design: Tensor, offset: Tensor, answers: Tensor) -> Tensor:
    """argmin of log-loss + ½‖w‖², by Newton's method with the best of a few step lengths."""
    weights = design.new_zeros(design.shape[1])
    identity, across = torch.diag(weights + 1), design.T
    lengths = torch.logspace(0, -9, 10, 2, dtype=design.dtype, device=design.device)[:, None]
    for _ in range(_NEWTON_STEPS):
        chance = torch.addmv(offset, design, weights).sigmoid()
        hessian = torch.addmm(identity, across * (chance * (1 - chance)), design)
        slope = torch.addmv(weights, across, chance - answers)
        tries = torch.addcmul(weights, lengths, torch.linalg.solve_ex(hessian, slope)[0], value=-1)
        logits = torch.addmm(offset, tries, across)
        losses = softplus(logits).sum(1) - logits @ answers + tries.square().sum(1) / 2
        weights = tries[losses.argmin(0, keepdim=True)][0]
    return weights
