"""The batches of a user's own loader, gathered into the one source that they were cut from."""

import os
from functools import cached_property
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter, ProgressBar
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor

from relevance_gpu.api.pipeline import RelevancePipeline
from relevance_gpu.api.run import Run
from relevance_gpu.errors import InputError
from relevance_gpu.lightning.datamodule import Part
from relevance_gpu.ops.tensors import as_points
from relevance_gpu.pipeline.in_memory import is_picture
from relevance_gpu.pipeline.sources import Entries


class Batches:
    """Nothing in the source shows where one batch ended, so their size changes no score."""

    def __init__(self) -> None:
        self._points: list[Tensor] = []
        self._labels: list[Any] = []
        self._numbers: dict[str, int] = {}  # by an entry's file, or an embedding's place
        self._whole: Part | None = None
        self.count = 0

    @cached_property
    def _pictures(self) -> Entries:
        return Entries()

    def add(self, batch: Any, labelled: bool) -> None:
        """Take x, (x,) or (x, y), where x holds pictures, their paths or embeddings.

        The data module's one batch is a whole source already.
        """
        self.count += 1
        if isinstance(batch, Part):
            self._whole = batch
            return
        inputs, labels = _unpacked(batch)
        if labelled and labels is None:
            raise InputError("To fit, validate or test, the loader must give (inputs, labels).")
        if is_picture(inputs):
            inputs = [inputs]
        if isinstance(inputs, np.ndarray | Tensor) and inputs.ndim == 2:
            self._points.append(as_points(inputs, "embeddings"))
            keys = [str(len(self._numbers) + row) for row in range(len(inputs))]
        else:
            keys = [str(item.path) for item in self._pictures.extend(inputs)]
        for key in keys:
            self._numbers.setdefault(key, self.count - 1)
        if labelled:
            self._labels += labels.tolist() if hasattr(labels, "tolist") else labels

    def part(self, pipeline: RelevancePipeline) -> Part:
        if self._whole:
            return self._whole
        given, labels = torch.cat(self._points) if self._points else self._pictures, self._labels
        return Part(pipeline.open(given, labelled=bool(labels), labels=labels or None))

    def split(self, run: Run, entries: np.ndarray) -> list[np.ndarray]:
        """`entries` of a run's results, in the source's order, by the batch that they came in."""
        if self.count == 1:
            return [entries]
        keys = run.stored.rows["id" if self._points else "path"].take(run.results.row[entries])
        numbers = [self._numbers[os.fsdecode(key)] for key in keys.to_pylist()]
        return np.split(entries, np.bincount(numbers, minlength=self.count).cumsum()[:-1])


def each_batch_is_read(trainer: Trainer) -> bool:
    """Whether a callback takes each batch's predictions before the next batch has been seen."""
    return any(
        callback.interval.on_batch
        if isinstance(callback, BasePredictionWriter)
        else is_overridden("on_predict_batch_end", callback, Callback)
        for callback in trainer.callbacks  # type: ignore[attr-defined]
        if not isinstance(callback, ProgressBar)
    )


def _unpacked(batch: Any) -> tuple[Any, Any]:
    if isinstance(batch, list | tuple) and len(batch) in (1, 2):
        inputs = batch[0]
        if isinstance(inputs, list | tuple) or getattr(inputs, "ndim", 0) in (2, 4):
            return inputs, batch[1] if len(batch) == 2 else None
    return batch, None
