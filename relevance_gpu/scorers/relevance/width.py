"""How wide "kin" is: from the classes' names and examples, and from the prompts."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.vocabulary.phrases import Phrase
from relevance_gpu.vocabulary.tree import NONE, Tree
from relevance_gpu.vocabulary.vocabulary import Vocabulary


@dataclass(frozen=True)
class Placing:
    """Where one known class lies in the tree. With no `kin`, only its looks say what is like it."""

    place: int = NONE
    """Its own name, if the tree has it."""
    kin: tuple[int, ...] = ()
    """The groups whose members are its kin."""

    @classmethod
    def of(cls, label: str, chances: Tensor | None, tree: Tree) -> Self:
        """`chances` [names] is the mean over its examples, or None if they have no meaning.

        The label is believed if the examples bear it out at all. If they do not, names fail on
        such pictures, or the label means something else. A label that is no name is replaced by
        the groups that the examples clearly fall in.
        """
        if (place := tree.find_kind(label)) != NONE:
            kin = tree.kin_of(place)
            return cls(place, (kin,)) if chances is None or chances[kin] > tuned.BORNE else cls()
        clear = [] if chances is None else (chances > tuned.CLEAR).nonzero()[:, 0].tolist()
        return cls(NONE, tuple(group for group in clear if tree.names[group].kin))


@dataclass(frozen=True)
class Width:
    """What the model looks for."""

    groups: tuple[int, ...]
    """The kin of the relevant classes, as far as no prompt has said otherwise."""
    worth: Tensor
    """For each leaf, the probability that a thing of that name matters, before any prompt."""
    dismissed: Tensor
    """1 for each leaf of an irrelevant class, which a wider prompt leaves irrelevant."""

    @classmethod
    def of(
        cls, classes: list[Placing], matters: list[bool], wanted: list[Phrase], words: Vocabulary
    ) -> Self:
        tree, groups = words.tree, []
        worth = torch.full((len(tree),), tuned.UNRELATED)

        def lift(place: int, least: float) -> None:
            worth[tree.under[:, place]] = worth[tree.under[:, place]].clamp_min(least)

        relevant = [each for each, flag in zip(classes, matters, strict=True) if flag]
        said = [phrase.place for phrase in wanted if phrase.place != NONE]
        for each in relevant:
            for kin in each.kin:
                if any(tree.holds(kin, place) or tree.holds(place, kin) for place in said):
                    lift(kin, tuned.COUSIN)
                    continue
                groups.append(kin)
                for steps, group in enumerate(tree.above(kin)):
                    lift(group, tuned.COUSIN / steps**2 if steps else tuned.KINDRED)
                if each.place not in (NONE, kin):
                    lift(tree.names[each.place].parent, tuned.CLOSE)
        dismissed = torch.zeros_like(worth)
        # A class's own name outweighs the groups above it, so the narrowest is written last.
        for place, flag in sorted(zip((each.place for each in classes), matters, strict=True)):
            if place != NONE:
                worth[tree.under[:, place]] = tuned.CLOSE if flag else tuned.UNRELATED
                asked = any(tree.holds(place, other) for other in said)
                dismissed[tree.under[:, place]] = float(not (flag or asked))
        leaves = (values[tree.leaves].to(words.texts) for values in (worth, dismissed))
        return cls(tuple(dict.fromkeys(groups)), *leaves)
