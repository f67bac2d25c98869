"""Known or new, for one object alone: by its looks, and by its names where there are any."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.ops.tensors import group_means, group_sums
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.scorers.relevance.contrast import Standard, held_out_cosines
from relevance_gpu.scorers.relevance.examples import Examples
from relevance_gpu.scorers.settings import Settings


@dataclass(frozen=True)
class Traits:
    """What objects are compared with the known classes by."""

    likeness: list[Tensor]
    """Vectors [N, ·] of length 1: the looks, and then the roots of the names' probabilities."""
    credit: Tensor
    """What [N, classes] bearing a class's name, and not that of its kin, adds to the likeness."""


class Recogniser:
    """Novelty is how far an object's likeness to the nearest class falls short of an example's.

    Args:
        known: The traits of the `examples`.
        examples: A sample of the known objects.
        settings: `keep` is the share of held-out examples that count as known. A few examples
            cannot show how much a class varies, so with those its default is nearer a half,
            and there is no `leeway`.
    """

    def __init__(self, known: Traits, examples: Examples, settings: Settings) -> None:
        self.owners, kinds, count = examples.owners, examples.kinds, examples.held_out
        self.means = [
            normalize(group_sums(part, kinds, len(self.owners))).T for part in known.likeness
        ]
        credit = known.credit.gather(1, self.owners[kinds, None])
        # Some classes are seldom called by their name, which makes them no looser than others.
        self.credit = group_means(credit, kinds, len(self.owners))[:, 0]
        own = (credit[:, 0] - self.credit[kinds])[:count]
        for part in known.likeness:
            own = own + held_out_cosines(part, examples.points[:, -1], kinds, count)
        keep = settings.keep or min(settings.share_kept, 0.5 + max(count - 1, 0) / tuned.ENOUGH)
        self.standard = Standard.of(own, kinds, len(self.owners), keep, len(self.means))
        if settings.leeway and settings.keep is None and keep == settings.share_kept:
            bar = max(float(self.standard.bar), settings.leeway)
            self.standard = replace(self.standard, bar=bar)

    def __call__(self, traits: Traits) -> tuple[Tensor, Tensor]:
        """Novelty [N], which is new above `standard.bar`, and the nearest class."""
        alike = [part @ means for part, means in zip(traits.likeness, self.means, strict=True)]
        best, nearest = (torch.stack(alike).sum(0) + traits.credit[:, self.owners]).max(1)
        return (self.standard.usual + self.credit)[nearest] - best, self.owners[nearest]
