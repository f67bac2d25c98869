"""What every experiment starts from: labelled embeddings, split, and the classes that matter."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.errors import InputError, require_among
from relevance_gpu.ops.tensors import place_in_group
from relevance_gpu.scorers.settings import Settings
from relevance_gpu.stages.cluster import Method, cluster, members
from relevance_gpu.stages.distance import cluster_distances
from relevance_gpu.studies.experiments.spaces import Reducer, reduced


@dataclass(frozen=True)
class Study:
    """Classes are numbers: places in `classes`. The test images are the batch."""

    data: Objects
    classes: list[str]
    labels: Tensor  # [N]
    is_test: Tensor  # [N]
    relevant: list[int]
    reducer: Reducer
    seed: int
    detector: RelevanceDetector
    """The one to compare with. Each use fits it anew."""
    detector_name: str
    _spaces: dict[int, Tensor] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        data: Objects,
        relevant: list[str],
        reducer: Reducer,
        detector: RelevanceDetector,
        detector_name: str,
    ) -> Self:
        """Use the source's train and test parts or, without them, halve each class at random."""
        classes = sorted({str(item.label) for item in data.items})
        require_among(relevant, classes, "class")
        numbers, seed = {name: number for number, name in enumerate(classes)}, detector.seed
        labels = torch.tensor([numbers[str(item.label)] for item in data.items])
        if {"train", "test"} <= {item.split for item in data.items}:
            is_test = torch.tensor([item.split == "test" for item in data.items])
        else:
            is_test = place_in_group(labels, seed) % 2 == 0
        labels, is_test = labels.to(data.embeddings.device), is_test.to(data.embeddings.device)
        matter = sorted(numbers[name] for name in relevant)
        return cls(data, classes, labels, is_test, matter, reducer, seed, detector, detector_name)

    def __post_init__(self) -> None:
        if untested := [number for number in self.relevant if number not in self.tested]:
            name = self.classes[untested[0]]
            raise InputError(f"The class {name!r} has no test image. Leave it out of --relevant.")
        if not self.teachable:
            raise InputError("No relevant class has a training image. Name one that has.")
        if not self.irrelevant:
            raise InputError("Every test image is relevant. Leave some classes out of --relevant.")

    @cached_property
    def test_labels(self) -> Tensor:
        return self.labels[self.is_test]

    @cached_property
    def test_items(self) -> list[Item]:
        return [self.data.items[row] for row in self.is_test.nonzero()[:, 0].tolist()]

    @cached_property
    def tested(self) -> list[int]:
        """The classes with test images."""
        return self.test_labels.unique().tolist()

    @cached_property
    def trained(self) -> list[int]:
        """The classes with training images."""
        return self.labels[~self.is_test].unique().tolist()

    @cached_property
    def teachable(self) -> list[int]:
        """The relevant classes that can be known. A subset is a row of bools [T], one for each."""
        return sorted(set(self.relevant) & set(self.trained))

    @cached_property
    def irrelevant(self) -> list[int]:
        return sorted(set(self.tested) - set(self.relevant))

    def mask(self, classes: Iterable[int]) -> Tensor:
        """Which of all the classes [C] are among `classes`."""
        mask = self.is_test.new_zeros(len(self.classes))
        mask[list(classes)] = True
        return mask

    def chosen(self, subset: Tensor) -> list[int]:
        """The classes of a subset."""
        return [number for number, on in zip(self.teachable, subset.tolist(), strict=True) if on]

    def possible(self, dimensions: Iterable[int]) -> list[int]:
        """`dimensions`, ascending, with none above the encoder's own."""
        return sorted({min(count, self.data.embeddings.shape[1]) for count in dimensions})

    def space(self, dimensions: int) -> Tensor:
        """Every image [N, dimensions]. As in the thesis, all are reduced together, unlabelled."""
        if dimensions not in self._spaces:
            points = reduced(self.data.embeddings, self.reducer, dimensions, self.seed)
            self._spaces[dimensions] = points
        return self._spaces[dimensions]

    def training(self, points: Tensor, classes: Iterable[int]) -> tuple[Tensor, Tensor]:
        """The training rows of `points` [N, D] that are of `classes`, and their labels."""
        rows = ~self.is_test & self.mask(classes)[self.labels]
        return points[rows], self.labels[rows]

    def clusters(
        self, points: Tensor, k: int, method: Method = "kmeans", repeat: int = 0
    ) -> Tensor:
        """A cluster for each test row of `points` [N, D]. Each `repeat` has its own seed."""
        return cluster(points[self.is_test], method, k, self.seed + repeat)

    def references(self, points: Tensor) -> list[Tensor]:
        """A sample of each teachable class's training rows."""
        return members(*self.training(points, self.teachable), Settings.sample, self.seed)

    def distances(self, points: Tensor, clusters: Tensor, metric: str) -> Tensor:
        """From each cluster of test rows to each teachable class: [Q, T]."""
        queries = members(points[self.is_test], clusters, Settings.sample, self.seed)
        return cluster_distances(queries, self.references(points), metric)

    def fitted(self, known: list[int]) -> RelevanceDetector:
        """The detector, taught the `known` classes and which of them matter."""
        points, labels = self.training(self.data.embeddings, known)
        relevant = [self.classes[number] for number in known if number in self.relevant]
        return self.detector.fit(points, [self.classes[n] for n in labels.tolist()], relevant)

    def detector_scores(self, known: list[int]) -> Tensor:
        """The detector's relevance of each test image."""
        return self.fitted(known).triage(self.data.embeddings[self.is_test]).relevance
