"""Sources for `Trainer.fit`, `Trainer.test` and `Trainer.predict`."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from lightning import LightningDataModule

from relevance_gpu.data.records import Item
from relevance_gpu.data.sources import sample_rows
from relevance_gpu.errors import InputError
from relevance_gpu.names import Names
from relevance_gpu.pipeline.options import SourceOptions
from relevance_gpu.pipeline.sources import Source, class_names, open_source


class Part:
    """The one batch of an epoch: a whole source, since its pictures are judged together.

    The pipeline decodes and embeds it a little at a time, and shares that among the processes.
    It is no dataclass, because Lightning would go through one to move and round its tensors.

    Args:
        source: The pictures.
        relevant: The classes that matter.
        evidence: More arguments for `RelevancePipeline.fit`.
    """

    def __init__(self, source: Source, relevant: list[str] | None = None, **evidence: Any) -> None:
        self.source, self.relevant, self.evidence = source, relevant, evidence


class _Loader:
    """Yields one part. It is no DataLoader, so that DDP gives every process that part."""

    def __init__(self, part: Part) -> None:
        self.part = part

    def __iter__(self) -> Iterator[Part]:
        yield self.part

    def __len__(self) -> int:
        return 1


class RelevanceDataModule(LightningDataModule):
    """A source, and which of its classes are known and which matter.

    With `known`, the source is split: `fit` gets the training pictures of those classes, and `test`
    and `predict` get the test pictures of every class. Validation gets the training pictures of the
    other classes or, if there are none, the test pictures. Without `known`, each gets the whole
    source, and there is no validation.

    Args:
        source: A folder, a video, a manifest, a file of embeddings, or a list of pictures.
        known: The classes that `fit` may learn from.
        relevant: The classes that matter, known or not. Left out: every known class.
        background: Unlabelled imagery of the usual kind, for `fit`.
        negatives: Pictures that are known to be irrelevant, for `fit`.
        prompts: What matters, in words, for `fit`.
        seed: Fixes the split of a source that has no train and test parts.
        options: How the source is read, such as `fps` or `boxes`.
    """

    def __init__(
        self,
        source: Any,
        known: Names | None = None,
        relevant: Names | None = None,
        background: str | None = None,
        negatives: str | None = None,
        prompts: str | list[str] | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__()
        self.source, self.known, self.relevant = source, class_names(known), class_names(relevant)
        self.seed, self.options = seed, SourceOptions().updated(options)
        self.evidence = {"background": background, "negatives": negatives, "prompts": prompts}
        self.evidence |= options
        self._ready: dict[str, Part] = {}

    def setup(self, stage: str) -> None:
        # A mistake in the source is raised here. Lightning patches DataLoader while it asks for
        # loaders, and an error there would leave the patch in place for the whole process.
        self._ready = {stage: self._part(stage)}

    def train_dataloader(self) -> _Loader:
        return self._loader("fit")

    def val_dataloader(self) -> _Loader | list[_Loader]:
        return [_Loader(part)] if (part := self._validation) else []

    def test_dataloader(self) -> _Loader:
        return self._loader("test")

    def predict_dataloader(self) -> _Loader:
        return self._loader("predict")

    def _loader(self, stage: str) -> _Loader:
        return _Loader(self._ready.get(stage) or self._part(stage))

    def _part(self, stage: str) -> Part:
        if stage == "predict" and self.known is None:
            return Part(self._open(labelled=False))
        examples, _, tested = self._parts
        if stage != "fit":
            return Part(tested, self.relevant)
        taught = self.relevant
        if self.known is not None and taught is not None:
            taught = [name for name in self.known if name in taught]
            if not taught:
                raise InputError(
                    "No --known class is --relevant. The detector needs one to learn from."
                )
        return Part(examples, taught, **self.evidence)

    @cached_property
    def _validation(self) -> Part | None:
        """Pictures of both relevant and irrelevant unknown classes, if there are any."""
        if not (self.known and self.relevant):
            return None
        for source in filter(None, self._parts[1:]):
            unknown = {item.label for item in source.items} - {*self.known}
            if {name in self.relevant for name in unknown} == {True, False}:
                return Part(source, self.relevant)
        return None

    @cached_property
    def _parts(self) -> tuple[Source, Source | None, Source]:
        """What to learn from, the training pictures of the other classes, and what to test on."""
        source = self._open(labelled=True)
        if self.known is None:
            return source, None, source
        known = self.known
        source.require_classes([*known, *(self.relevant or [])])
        others = [
            n for n, i in enumerate(source.items) if i.split == "train" and i.label not in known
        ]
        spare = replace(source.take(others), skipped=[]) if others else None
        source = source.where(lambda item: item.split != "train" or item.label in known)
        if (count := self.options.sample) is not None:  # of the whole, and not of each part
            source = source.take(sample_rows(source.items, count, self.seed))
            source = replace(source, options=replace(source.options, sample=None))
        train, test = split_rows(source.items, known, self.seed)
        return source.take(train), spare, replace(source.take(test), skipped=[])

    def _open(self, labelled: bool) -> Source:
        sound = self.trainer is not None and self.trainer.lightning_module.takes_sound()  # type: ignore[operator]
        return open_source(self.source, self.options, labelled=labelled, sound=sound)


def split_rows(items: list[Item], known: list[str], seed: int) -> tuple[list[int], list[int]]:
    """The training rows of the `known` classes, and the test rows of all.

    Where the source has no train and test parts, half of each known class is drawn for training.
    """
    parted, rng = {"train", "test"} <= {item.split for item in items}, random.Random(seed)
    rows_of: dict[str | None, list[int]] = {name: [] for name in known}
    for row, item in enumerate(items):
        if item.label in rows_of and not (parted and item.split == "test"):
            rows_of[item.label].append(row)
    train: set[int] = set()
    for name, rows in rows_of.items():
        if not rows:
            raise InputError(f"The known class {name!r} has no training image. Leave it out.")
        train.update(rows if parted else rng.sample(rows, math.ceil(len(rows) / 2)))
    if parted:
        return sorted(train), [row for row, item in enumerate(items) if item.split == "test"]
    return sorted(train), [row for row in range(len(items)) if row not in train]
