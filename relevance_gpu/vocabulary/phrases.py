"""What a prompt asks for: a name in the tree, a name with a condition, or something else."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from relevance_gpu.ops.tensors import unit
from relevance_gpu.vocabulary.tree import NONE, Tree, with_article
from relevance_gpu.vocabulary.vocabulary import SHARPNESS, TextEncoder, Vocabulary, embed_phrases

_LIST = re.compile(r",|\b(?:and|or)\b")
_CLAUSE = re.compile(
    r"\s(?:with|without|in|on|at|by|from|near|under|that|which|who|\w{2,}ing)\b", re.IGNORECASE
)
_HEAD_START = 3.0  # log-odds: one phrase stands against hundreds of names


@dataclass(frozen=True)
class Phrase:
    text: str
    place: int = NONE
    """The name that it is a kind of, if the tree has one."""
    exact: bool = False
    """Whether it says no more than that name."""


@dataclass(frozen=True)
class Words:
    """A vocabulary, and in its terms what matters and then what does not."""

    vocabulary: Vocabulary
    phrases: tuple[tuple[Phrase, ...], ...] = ((), ())
    aims: tuple[Tensor | None, ...] = (None, None)
    """The `direction` of each phrase."""

    @classmethod
    def of(
        cls,
        vocabulary: Vocabulary,
        encode: TextEncoder,
        prompts: Sequence[str] = (),
        negative_prompts: Sequence[str] = (),
    ) -> Self:
        """`encode` is called only for a prompt that is more than a name."""
        phrases = tuple(
            tuple(phrase for prompt in said for phrase in understood(prompt, vocabulary.tree))
            for said in (prompts, negative_prompts)
        )
        aims = ([direction(phrase, vocabulary, encode) for phrase in said] for said in phrases)
        return cls(vocabulary, phrases, tuple(torch.cat(rows) if rows else None for rows in aims))


def understood(prompt: str, tree: Tree) -> list[Phrase]:
    """`cats and dogs` is two names, `a man with a gun` a kind of person, and `a cairn` neither."""
    for parts in ([prompt], [part.strip() for part in _LIST.split(prompt) if part.strip()]):
        if parts and NONE not in (places := [tree.find(part) for part in parts]):
            return [Phrase(part, place, True) for part, place in zip(parts, places, strict=True)]
    ends = [match.start() for match in _CLAUSE.finditer(prompt)]
    heads = (tree.find_kind(prompt[:end]) for end in [*ends, len(prompt)])
    return [Phrase(prompt, next((head for head in heads if head != NONE), NONE))]


def direction(phrase: Phrase, words: Vocabulary, encode: TextEncoder) -> Tensor:
    """The phrase's embedding [1, M]. That of a condition is less that of its name."""
    if phrase.exact:
        return unit(words.members[None, :, phrase.place] @ words.texts)
    if phrase.place == NONE:
        return embed_phrases([phrase.text], encode).to(words.texts)
    name = with_article(words.tree.names[phrase.place].word)
    return embed_phrases([name, phrase.text], encode).diff(dim=0).to(words.texts)


def matches(
    phrases: Sequence[Phrase], aims: Tensor, meaning: Tensor, logits: Tensor, words: Vocabulary
) -> Tensor:
    """The probability [N, len(phrases)] that each phrase is true of each object.

    Args:
        phrases: What was asked for.
        aims: The `direction` of each.
        meaning: The objects' [N, M].
        logits: The objects' `Vocabulary.logits`.
        words: The vocabulary.
    """
    places, exact = (
        torch.tensor(column, device=aims.device)
        for column in ([p.place for p in phrases], [p.exact for p in phrases])
    )
    own = SHARPNESS * unit(meaning) @ aims.T
    named = logits.softmax(1) @ words.members[:, places]
    unnamed = (own + _HEAD_START - logits.logsumexp(1, keepdim=True)).sigmoid()
    return torch.where(places == NONE, unnamed, named * torch.where(exact, 1, own.sigmoid()))
