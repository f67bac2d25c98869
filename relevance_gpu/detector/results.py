"""What a detector hands back."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from relevance_gpu.buckets import BUCKETS, bucket_of
from relevance_gpu.detector.origins import Rows
from relevance_gpu.ops.backends import Backends
from relevance_gpu.scorers.knowledge import BatchScorer


@dataclass(frozen=True)
class Triage:
    """A verdict on each image of a batch, as tensors [N] on the batch's device."""

    relevance: Tensor
    """In [0, 1]; high matters."""
    novelty: Tensor
    """High was never seen. Its scale depends on the scorer."""
    cluster: Tensor
    """−1 when the images were scored independently."""
    relevant: Tensor
    unknown: Tensor
    threshold: float
    """The relevance from which an image counted as relevant."""
    class_index: Tensor = field(repr=False)
    classes: list[str] = field(repr=False)
    namesake: Tensor | None = field(default=None, repr=False)
    """Whether it bears the name of its nearest class, where the model has names."""

    @cached_property
    def bucket(self) -> list[str]:
        """`ID_R`, `ID_I`, `OOD_R` or `OOD_I`: known or unknown, relevant or irrelevant."""
        return [BUCKETS[code] for code in bucket_of(self.unknown, self.relevant).tolist()]

    @cached_property
    def nearest_class(self) -> list[str]:
        """The most similar known class; empty if no class is known."""
        names = [*self.classes, ""]
        return [names[index] for index in self.class_index.tolist()]


@dataclass(eq=False)
class Prepared(Rows):
    """A batch with its scene and clusters found, ready to be scored again and again."""

    device: torch.device
    """Where the batch came from, and results go."""
    fit: object
    """Identifies the fit that the scorers belong to."""
    scene: "Prepared | None" = None
    """The batch whose scene these rows are scored in, if not their own."""
    objectness: Tensor | None = None
    """For each row, what its odds of being relevant are multiplied by if it is new."""
    scorers: dict[tuple[bool, bool], BatchScorer] = field(default_factory=dict)
    """By (independent, pooled with the negatives)."""
    told: tuple[Tensor, Tensor] | None = None
    """A detector's `answered`, and the place there of each row's latest answer."""
    backends: Backends = field(default_factory=Backends)
    """What has run each stage on this batch."""
