"""What a scorer is given, and what it gives back."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from relevance_gpu.scorers.relevance.answers import Described
from relevance_gpu.scorers.settings import Settings
from relevance_gpu.vocabulary.phrases import Phrase
from relevance_gpu.vocabulary.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Everything that the user has told a detector. Any part may have no rows."""

    known: Tensor  # [K, D]
    labels: Tensor  # [K], class numbers
    relevant: Tensor  # [C], bool
    background: Tensor  # [B, D]
    negatives: Tensor  # [M, D]
    prompts: Tensor  # [T, D], text embeddings
    negative_prompts: Tensor
    answered: Tensor  # [A, D]
    answers: Tensor  # [A], bool
    classes: tuple[str, ...] = ()
    vocabulary: Vocabulary | None = None
    phrases: tuple[Phrase, ...] = ()
    """With a vocabulary, what each of `prompts` says."""
    negative_phrases: tuple[Phrase, ...] = ()
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)
    """Where a scorer keeps what it has worked out from this, for the next batch."""

    def of_looks(self, settings: Settings) -> "Knowledge":
        """The same without the meanings, the vocabulary and its prompts."""
        if self.vocabulary is None:
            return self
        if "looks" not in self.derived:
            names = ("known", "background", "negatives", "answered")
            rows: dict[str, Any] = {n: getattr(self, n)[:, : -settings.meaning] for n in names}
            rows |= dict.fromkeys(("prompts", "negative_prompts"), self.prompts[:0])
            self.derived["looks"] = replace(self, vocabulary=None, **rows)
        return self.derived["looks"]

    def same_classes(self, other: "Knowledge") -> bool:
        """The answer is kept, since finding it waits for the device and cannot be traced."""
        found = self.derived.setdefault("same classes", WeakKeyDictionary({self: True}))
        if other not in found:
            mine, theirs = ((k.relevant, k.labels, k.known) for k in (self, other))
            found[other] = self.classes == other.classes and all(map(_equal, mine, theirs))
        return found[other]


def _equal(a: Tensor, b: Tensor) -> bool:
    """Two views of the same memory are not read."""
    layouts = [(each.data_ptr(), each.shape, each.stride()) for each in (a, b)]
    return layouts[0] == layouts[1] or torch.equal(a, b)


@dataclass(frozen=True)
class Scores:
    """A value for each image of a batch."""

    relevance: Tensor
    novelty: Tensor
    unknown: Tensor
    nearest_class: Tensor
    """A class number, or −1 when there are no classes."""
    namesake: Tensor | None = None
    """Whether its likeliest name among that class's kin is the class's own, if there are names."""


class BatchScorer(Protocol):
    """Holds the costly work on one batch, and scores it again as the knowledge grows."""

    scores_alone: ClassVar[bool]
    """Whether it can score an image without the rest of its batch."""
    reads_prompts: ClassVar[bool]
    reads_names: ClassVar[bool]
    gives_probability: ClassVar[bool]
    """Whether a relevance of 0.1 means one chance in ten, and not only a place in the ranking."""
    exports: ClassVar[bool]
    """Whether `torch.export` can trace it: when it scores alone, no branch depends on a row."""
    learns_from_batch: ClassVar[bool]
    """Whether it takes what is usual from the batch, and not only from the fit."""

    def __init__(
        self,
        batch: Tensor,
        knowledge: Knowledge,
        settings: Settings,
        seed: int,
        independent: bool,
    ) -> None:
        """`knowledge` is that of the fit, so a score never depends on when the batch came."""

    @staticmethod
    def precompute(knowledge: Knowledge, settings: Settings, seed: int) -> None:
        """Do at the fit what no batch should have to wait for."""

    def beside(self, batch: Tensor) -> "BatchScorer":
        """A scorer of other rows, each alone, in this one's scene. It needs `scores_alone`."""
        ...

    def scores(self, knowledge: Knowledge) -> Scores: ...

    def clusters(self) -> Tensor: ...

    def described(self) -> Described:
        """The batch as the model of answers sees it, for choosing what to ask."""
        ...
