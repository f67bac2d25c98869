"""A tree of names as one encoder reads it, and so the probability of each name for an object."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.ops.tensors import unit
from relevance_gpu.vocabulary.tree import Tree, with_article

SHARPNESS = 100.0
"""Log-odds for a unit of cosine. CLIP was trained with this scale, and SigLIP with one near it."""
COMMON = 2.0
"""The log-odds that a common name starts with. Without it, any blur is an animal of some kind."""
_TEMPLATES = ("a photo of {}.", "a blurry photo of {}.", "a trail camera photo of {} at night.")

TextEncoder = Callable[[Sequence[str]], Tensor]


def embed_phrases(phrases: Sequence[str], encode: TextEncoder) -> Tensor:
    """A direction [len(phrases), M] for each phrase, such as `a fox`: the mean of its captions."""
    captions = [template.format(phrase) for phrase in phrases for template in _TEMPLATES]
    return normalize(unit(encode(captions)).unflatten(0, (len(phrases), -1)).mean(1))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """An object's *meaning* is its embedding by the encoder that made `texts`."""

    tree: Tree
    texts: Tensor
    """A direction [leaves, M] for each of the tree's leaves."""
    encoder: dict[str, Any] | None = None
    """The settings that rebuild that encoder."""

    @classmethod
    def of(cls, tree: Tree, encode: TextEncoder, encoder: dict[str, Any] | None = None) -> Self:
        phrases = [with_article(tree.names[leaf].phrase) for leaf in tree.leaves]
        return cls(tree, embed_phrases(phrases, encode), encoder)

    def to_json(self) -> dict[str, Any]:
        """All but the `texts`."""
        return {"tree": self.tree.to_json(), "encoder": self.encoder}

    @classmethod
    def from_json(cls, stored: dict[str, Any], texts: Tensor) -> Self:
        return cls(Tree.from_json(stored["tree"]), texts, stored["encoder"])

    def to(self, device: torch.device) -> Self:
        return self if self.texts.device == device else replace(self, texts=self.texts.to(device))

    @property
    def width(self) -> int:
        return self.texts.shape[1]

    @cached_property
    def members(self) -> Tensor:
        """[leaves, names]: 1 where the leaf is that name or lies under it.

        So the leaves' probabilities times this are those of every name.
        """
        return self.tree.under[self.tree.leaves].to(self.texts)

    def logits(self, meaning: Tensor) -> Tensor:
        """[N, leaves], whose softmax is the probability of each leaf."""
        return torch.addmm(self._prior, unit(meaning), self.texts.T, alpha=SHARPNESS)

    @cached_property
    def _prior(self) -> Tensor:
        common = torch.tensor([name.common for name in self.tree.names]).to(self.texts)
        return COMMON * self.members @ common
