"""How much evidence is enough."""

import torch
from torch import Tensor

from relevance_gpu.scorers.relevance import tuned


class Bar:
    """For each target, the evidence at which an image is as likely relevant as not.

    Something always comes first, even on a quiet day, so the bar starts high. It falls where the
    known relevant classes or a convoy are about, since kin then are too. An image must also stand
    out from chance, whose spread is measured below zero, where relevant images do not widen it.
    And where some new images are very like the target, the others must come near them.

    Args:
        evidence: Of the scene's images [S, T].
        likeliest: Weights [S, T] on the best new ones.
        usual: How far [S] each image shows what is usual, and so is no part of a convoy.
        typical: Which images [S] are in the more typical half of a known relevant class. Few
            look-alikes are, so twice their number is a better count than of all the known.
    """

    def __init__(self, evidence: Tensor, likeliest: Tensor, usual: Tensor, typical: Tensor) -> None:
        common = torch.where(typical, 1 + usual, 1 - usual).sum() / (len(usual) + tuned.FEW)
        self.strictness = tuned.LENIENCE / (tuned.LENIENCE + common)
        squares = usual @ evidence.clamp_max(0).square() / (usual.sum() + tuned.FEW)
        chance = tuned.SPREAD * 2**0.5 * squares.sqrt()
        near = tuned.NEAR * (evidence * likeliest).sum(0).clamp(0, 1).square().mean()
        self.highest = chance + tuned.BAR
        self.height = chance.add(self.strictness, alpha=tuned.BAR).maximum(near)

    def __call__(self, evidence: Tensor, alone: Tensor) -> Tensor:
        """How far [N, T] images pass the bar, among their like or as needles."""
        return (evidence - self.height).maximum(alone * self.strictness - self.highest)
