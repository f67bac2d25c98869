"""What a classifier takes in, held in memory: pixels, spectrograms or embeddings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, Self

import torch
from torch import Tensor
from tqdm import tqdm

from relevance_gpu.data.records import Item, why
from relevance_gpu.data.sound import MELS
from relevance_gpu.encoders.sound import FRAMES, LogMelEncoder
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline.readers import PictureReader, SoundReader

MAX_BYTES = 8 << 30
"""The most memory that one source's inputs may take."""

_HELD_OUT = 0.2


@dataclass(frozen=True)
class InputFormat:
    """How files become a classifier's inputs. It is saved with the classifier."""

    medium: Literal["pixels", "sound", "embeddings"]
    size: int = 0
    """The side of a picture, or the dimension of an embedding."""
    encoder: dict[str, Any] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        shapes = {"pixels": (3, self.size, self.size), "sound": (1, MELS, FRAMES)}
        return shapes.get(self.medium, (self.size,))

    def __str__(self) -> str:
        if self.medium == "embeddings":
            return f"{self.size}-D embeddings" + (
                f" of {self.encoder['name']}" if self.encoder else ""
            )
        return f"{self.size} px pictures" if self.medium == "pixels" else "log-mel spectrograms"


@dataclass(frozen=True)
class Examples:
    """The inputs that some items gave, and (id, reason) for those that gave none."""

    inputs: Tensor  # [N, *InputFormat.shape]; pixels are uint8
    items: list[Item]
    skipped: list[tuple[str, str]]


@dataclass(frozen=True)
class Labelled:
    inputs: Tensor  # [N, ...]
    labels: Tensor  # [N], indices into the classes

    def accuracy(self, predictions: Tensor) -> float:
        return float((predictions.cpu() == self.labels).double().mean())


@dataclass(frozen=True)
class Known:
    """The known data. `held_out` is never trained on: it sets thresholds and measures accuracy."""

    classes: list[str]
    train: Labelled
    held_out: Labelled

    @classmethod
    def split(cls, examples: Examples, seed: int) -> Self:
        """Hold out the source's own test or validation split, or else a fifth of each class."""
        classes = sorted({str(item.label) for item in examples.items})
        if len(classes) < 2:
            raise InputError("--known needs two classes or more, each in a subfolder or labelled.")
        numbers = {name: number for number, name in enumerate(classes)}
        labels = torch.tensor([numbers[str(item.label)] for item in examples.items])
        held = torch.tensor([not is_training(item) for item in examples.items])
        if held.all() or not held.any():
            held = _share_of_each_class(labels, seed)
        if missing := set(classes) - {classes[label] for label in labels[~held].unique()}:
            raise InputError(
                f"The known class {min(missing)!r} has no training examples. Add some."
            )
        if not held.any():
            raise InputError("--known is too small to hold any out. Give five or more of a class.")
        return cls(
            classes, *(Labelled(examples.inputs[rows], labels[rows]) for rows in (~held, held))
        )


def is_training(item: Item) -> bool:
    return item.split in (None, "train")


def as_float(inputs: Tensor) -> Tensor:
    """Pixels in [0, 1], as spectrograms already are; anything else unchanged."""
    return inputs / 255 if inputs.dtype == torch.uint8 else inputs


def decode(items: list[Item], form: InputFormat, source: str) -> Examples:
    """Read pictures, squeezed to a square, or sounds."""
    pixels = form.medium == "pixels"
    dtype = torch.uint8 if pixels else torch.float32
    if len(items) * math.prod(form.shape) * dtype.itemsize > MAX_BYTES:
        raise InputError(
            f"{len(items):,} {form} from {source} would take more than {MAX_BYTES >> 30} GiB. "
            "Give fewer files, or use --encoder."
        )
    read = PictureReader(form.size) if pixels else SoundReader(LogMelEncoder.preprocess)
    channels, *sides = form.shape
    inputs = torch.empty(len(items), *sides, channels, dtype=dtype)  # channels last, for speed
    rows, skipped = inputs.numpy(), []
    kept: list[Item] = []
    for _, run in groupby(tqdm(items, "Reading", disable=None, leave=False), lambda i: i.path):
        parts = list(run)
        results: Sequence[Any]
        try:
            results = read(parts)
        except (InputError, OSError) as error:
            results = [error] * len(parts)
        for item, result in zip(parts, results, strict=True):
            if isinstance(result, Exception):
                skipped.append((item.id, why(result)))
            else:
                rows[len(kept)] = result[1].reshape(rows.shape[1:])
                kept.append(item)
    return Examples(inputs[: len(kept)].permute(0, 3, 1, 2), kept, skipped)


def _share_of_each_class(labels: Tensor, seed: int) -> Tensor:
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed))
    held = torch.zeros(len(labels), dtype=torch.bool)
    for label in labels.unique():
        rows = order[labels[order] == label]
        held[rows[: int(_HELD_OUT * len(rows))]] = True
    return held
