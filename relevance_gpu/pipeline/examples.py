"""Choosing the known pictures that a model carries."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.data.images import open_picture
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.data.thumbnails import Opener, data_urls
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.info import Example
from relevance_gpu.detector.origins import Rows
from relevance_gpu.ops.files import atomic_write, cache_folder
from relevance_gpu.store.run import StoredRun

_IN_ALL = 480
_PER_CLASS = (2, 16)
_CANDIDATES = 256
_SIZE = 112
_PLACES_FILE, _PLACES = "example-places.json", 200


def choose_examples(known: Objects, opened: Opener = open_picture) -> list[Example]:
    """A few images that cover each class."""
    classes: dict[str | None, list[int]] = defaultdict(list)
    for row, item in enumerate(known.items):
        classes[item.label].append(row)
    count = min(max(_IN_ALL // max(len(classes), 1), _PER_CLASS[0]), _PER_CLASS[1])

    rows = []
    for members in classes.values():
        candidates = members[:: -(-len(members) // _CANDIDATES)]
        rows += [candidates[i] for i in _cover(known.looks[candidates], count)]
    return described(rows, [known.items[row] for row in rows], opened)


def add_examples(
    detector: RelevanceDetector,
    names: Sequence[str],
    matters: Mapping[str, bool],
    run: StoredRun,
    rows: np.ndarray,
    opened: Opener = open_picture,
) -> None:
    """Make these rows examples of the classes `names`, with thumbnails until a class has enough."""
    first, info = len(detector.known), detector.info
    named = Rows(run.embeddings[rows].cpu(), run.origins[rows])
    detector.add_named(named, names, matters)
    info.examples = [each for each in info.examples if each.row < first]
    labels = detector.known_labels.cpu().numpy()
    shown = np.bincount(labels[[each.row for each in info.examples]], minlength=labels.max() + 1)
    fitted = len(detector.known) - len(detector.added_origins)
    added = Rows(detector.known[fitted:].cpu(), detector.added_origins.cpu())
    places = fitted + named.last_in(added).numpy()
    for label in np.unique(labels[first:]).tolist():
        new = np.flatnonzero((places >= first) & (labels[places] == label))[:_CANDIDATES]
        if len(chosen := new[_cover(run.looks[rows[new]], _PER_CLASS[1] - shown[label])]):
            info.examples += described(places[chosen].tolist(), [*run.items(rows[chosen])], opened)


def described(rows: list[int], items: list[Item], opened: Opener = open_picture) -> list[Example]:
    """The examples in these rows of the known, with their thumbnails."""
    return [
        Example(row, src, item.id, item.path, item.seconds, item.box, content=item.content)
        for row, item, src in zip(rows, items, data_urls(items, _SIZE, opened), strict=True)
    ]


def row_showing(example: Example, others: list[Example]) -> int | None:
    """The row of the one of `others` that was cut from the same picture as `example`."""
    same = [e.row for e in others if (e.id, e.seconds) == (example.id, example.seconds)]
    return same[0] if len(same) == 1 else None


def remember_places(examples: list[Example]) -> None:
    """Note on this machine where the examples are, since the model itself does not say."""
    new = {each.place for each in examples if each.place}
    if new - set(places := example_places()):
        with suppress(OSError), atomic_write(cache_folder() / _PLACES_FILE) as scratch:
            listed = [*new, *(place for place in places if place not in new)]
            scratch.write_text(json.dumps([str(place) for place in listed[:_PLACES]]))


def example_places() -> list[Path]:
    """The folders that held the examples of this machine's latest models."""
    try:
        return [*map(Path, json.loads((cache_folder() / _PLACES_FILE).read_text()))]
    except (OSError, ValueError):
        return []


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
