"""Choosing the known pictures that a model carries."""

from collections import defaultdict

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.data.thumbnails import data_urls
from relevance_gpu.detector.info import Example

_IN_ALL = 480
_PER_CLASS = (2, 16)
_CANDIDATES = 256
_SIZE = 112


def choose_examples(known: Objects) -> list[Example]:
    """A few images that cover each class."""
    classes: dict[str | None, list[int]] = defaultdict(list)
    for row, item in enumerate(known.items):
        classes[item.label].append(row)
    count = min(max(_IN_ALL // max(len(classes), 1), _PER_CLASS[0]), _PER_CLASS[1])

    rows = []
    for members in classes.values():
        candidates = members[:: -(-len(members) // _CANDIDATES)]
        rows += [candidates[i] for i in _cover(known.looks[candidates], count)]
    return described(rows, [known.items[row] for row in rows])


def described(rows: list[int], items: list[Item]) -> list[Example]:
    """The examples in these rows of the known, with their thumbnails."""
    return [
        Example(row, src, item.id, item.path, item.seconds, item.box)
        for row, item, src in zip(rows, items, data_urls(items, _SIZE), strict=True)
    ]


def _cover(points: Tensor, count: int) -> list[int]:
    """Greedy facility location: each pick adds most to Σ_i max_picked cos(x_i, x_picked)."""
    unit = normalize(points.float().cpu())
    similarity = unit @ unit.T  # [n, n]
    covered = torch.full((len(points),), -1.0)
    picked: list[int] = []
    for _ in range(min(count, len(points))):
        gain = torch.maximum(similarity, covered).sum(1)
        gain[picked] = -torch.inf
        picked.append(int(gain.argmax()))
        covered = torch.maximum(covered, similarity[picked[-1]])
    return picked
