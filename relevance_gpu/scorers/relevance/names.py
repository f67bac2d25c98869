"""What an object's names say of it, given the known classes and the prompts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relevance_gpu.ops.tensors import group_means
from relevance_gpu.scorers.knowledge import Knowledge
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.scorers.relevance.width import Placing, Width
from relevance_gpu.vocabulary.phrases import matches
from relevance_gpu.vocabulary.tree import NONE
from relevance_gpu.vocabulary.vocabulary import Vocabulary

_NEVER_ANIMALS = ("person", "vehicle")


@dataclass(frozen=True)
class Said:
    """For each of N objects. All of it is blank for an object that has no meaning."""

    heard: Tensor  # [N], whether it has a meaning
    odds: Tensor  # [N], the log-odds that it matters
    unwanted: Tensor  # [N], the probability that a negative prompt is true of it
    groups: Tensor  # [N, groups], the probability of each
    roots: Tensor  # [N, leaves], of length 1: the square roots of softened probabilities
    credit: Tensor  # [N, classes], as in `Traits`
    namesake: Tensor  # [N, classes], where the class's name is likelier than all its kin's
    barred: Tensor
    """[N, classes]: a person or vehicle is no animal class, and the unwanted no relevant one."""


class NameReader:
    """`meaning` [E, M] and `labels` [E] are those of a sample of the examples."""

    def __init__(
        self, words: Vocabulary, knowledge: Knowledge, meaning: Tensor, labels: Tensor
    ) -> None:
        self.words, self.knowledge, tree = words, knowledge, words.tree
        heard, count = meaning.any(1), len(knowledge.classes)
        chances = words.logits(meaning[heard]).softmax(1)
        means = (group_means(chances, labels[heard], count) @ words.members).cpu()
        self.classes = [
            Placing.of(label, mean if mean.any() else None, tree)
            for label, mean in zip(knowledge.classes, means, strict=True)
        ]
        matters = knowledge.relevant.tolist()
        self.width = Width.of(self.classes, matters, [*knowledge.phrases], words)

        def members(places: list[int]) -> Tensor:
            columns = torch.tensor(places, dtype=torch.int64, device=meaning.device)
            return words.members[:, columns] * (columns != NONE)

        places = [each.place for each in self.classes]
        self._own = members(places)
        self._kin = members([each.kin[0] if each.place != NONE else NONE for each in self.classes])
        self._narrow = (self._kin - self._own).any(0)
        self._groups = members(tree.groups)
        self._never = members([tree.find(word) for word in _NEVER_ANIMALS]).sum(1)
        animal = tree.find("animal")
        animals = [any(tree.holds(animal, kin) for kin in each.kin) for each in self.classes]
        self._animals = torch.tensor(animals, dtype=torch.bool, device=meaning.device)

    def __call__(self, meaning: Tensor) -> Said:
        told, words, heard = self.knowledge, self.words, meaning.any(1, keepdim=True)
        logits = words.logits(meaning)
        chances = logits.softmax(1) * heard
        worth, unwanted = chances @ self.width.worth, torch.zeros_like(logits[:, 0])
        if told.phrases:
            asked = matches(told.phrases, told.prompts, meaning, logits, words).sum(1)
            asked = (asked - chances @ self.width.dismissed).clamp(0, 1)
            worth = worth.lerp(worth.new_tensor(tuned.CLOSE), asked)
        if told.negative_phrases:
            found = matches(told.negative_phrases, told.negative_prompts, meaning, logits, words)
            unwanted = found.sum(1).clamp_max(1) * heard[:, 0]
        own = chances @ self._own
        others = chances @ self._kin - own
        credit = ((own + tuned.DOUBT) / (others.relu() + tuned.DOUBT)).log()
        return Said(
            heard=heard[:, 0],
            odds=worth.logit(1e-6),
            unwanted=unwanted,
            groups=chances @ self._groups,
            roots=(logits / 2).softmax(1).sqrt() * heard,
            credit=tuned.NAME_CREDIT * credit,
            namesake=(own > others) & self._narrow,
            barred=((chances @ self._never > 0.5)[:, None] & self._animals)
            | ((unwanted[:, None] - own > 0.5) & told.relevant),
        )
