"""A run's ranking, as the tables, the pages and the exports read it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from relevance_gpu.buckets import BUCKETS, ID_R, OOD_I, OOD_R

YES, NO, UNANSWERED = 1, 0, -1


@dataclass(frozen=True)
class Results:
    """An entry for each object: alerts first, then bucket by bucket, the most relevant first."""

    row: np.ndarray
    """The object's row in the stored run."""
    bucket: np.ndarray
    """Index into `BUCKETS`."""
    relevance: np.ndarray
    novelty: np.ndarray
    cluster: np.ndarray
    nearest_class: np.ndarray
    """Index into `classes`."""
    answer: np.ndarray
    """`YES`, `NO` or `UNANSWERED`."""
    answer_class: np.ndarray
    """Index into `classes` of the name that a person gave it."""
    best: np.ndarray
    """Whether it stands for its picture in results.csv."""
    leads: np.ndarray
    """Whether it is the best unknown object of its event, or the best known one."""
    alert: np.ndarray
    """Whether it leads, and is either new and relevant or answered yes."""
    standing: np.ndarray
    """What another threshold would be compared with: the relevance, or 1 or −1 if none matters."""
    classes: list[str]
    """The model's classes, then the empty name for none."""
    threshold: float
    distances: dict[int, list[float]] = field(default_factory=dict)
    """By cluster, its Wasserstein distance to each of the model's classes."""

    @cached_property
    def entry_of(self) -> np.ndarray:
        """For each stored row, its place in this order."""
        places = np.empty_like(self.row)
        places[self.row] = np.arange(len(self.row))
        return places

    @property
    def relevant(self) -> np.ndarray:
        return (self.bucket == OOD_R) | (self.bucket == ID_R)

    @cached_property
    def unknown(self) -> np.ndarray:
        return (self.bucket == OOD_R) | (self.bucket == OOD_I)

    @cached_property
    def group(self) -> np.ndarray:
        """What it is shown with: its cluster if unknown and in one, else −1 − its nearest class."""
        return np.where(self.unknown & (self.cluster >= 0), self.cluster, -1 - self.nearest_class)

    @cached_property
    def named(self) -> np.ndarray:
        return self.answer_class < len(self.classes) - 1

    @cached_property
    def settled(self) -> np.ndarray:
        """Whether a person has answered or named it. No threshold then moves it."""
        return (self.answer != UNANSWERED) | self.named

    @cached_property
    def closest_class(self) -> np.ndarray:
        """The class that a person named, or else the nearest."""
        return np.where(self.named, self.answer_class, self.nearest_class)

    @property
    def counts(self) -> dict[str, int]:
        """The pictures in each bucket."""
        counts = np.bincount(self.bucket[self.best], minlength=len(BUCKETS))
        return dict(zip(BUCKETS, counts.tolist(), strict=True))
