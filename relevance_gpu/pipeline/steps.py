"""From pictures to embedded objects. A batch and a live frame both take these steps."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch.nn.functional import cosine_similarity

from relevance_gpu.data.records import Item, Objects, concatenated
from relevance_gpu.encoders import Encoder
from relevance_gpu.finders.base import Finder, Found
from relevance_gpu.finders.events import least_spread
from relevance_gpu.names import counted
from relevance_gpu.pipeline.frames import EmbeddableFrames
from relevance_gpu.pipeline.meaning import with_meaning
from relevance_gpu.pipeline.readers import ObjectReader, PictureReader
from relevance_gpu.vocabulary.vocabulary import Vocabulary

_UNSURE = "No object was found, but the picture may not be empty."
_SAME_THING = 0.3  # of unrelated things' distance; a followed thing so near its key keeps the name


@dataclass
class Searches:
    """How many pictures were searched in each way, and what that gave."""

    ways: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    followed: int = 0

    def add(self, found: Found) -> None:
        self.followed += found.key is not None
        counts = self.ways[found.how]
        counts["picture"] += 1
        if found.boxes is not None:
            counts["object"] += len(found.boxes)
            counts["empty picture"] += not (found.boxes or found.unsure or found.tiles)

    def update(self, other: "Searches") -> None:
        self.followed += other.followed
        for how, counts in other.ways.items():
            self.ways[how].update(counts)

    def lines(self) -> list[str]:
        lines = []
        for how, counts in self.ways.items():
            gave = " and ".join(
                counted(n, name) for name, n in counts.items() if n and name != "picture"
            )
            lines.append(f"{counted(counts['picture'], 'picture')} {how}{gave and f': {gave}'}.")
        if self.followed:
            lines.append(f"{counted(self.followed, 'picture')} could be followed from a key frame.")
        return lines


class _Row(NamedTuple):
    """An object, and what is embedded for it: itself and its picture, or those of a key frame."""

    item: Item
    looks: Item
    setting: Item
    origin: Item
    """The same object in the key frame, or else itself."""


def objects_in(
    frames: EmbeddableFrames,
    finder: Finder,
    encoder: Encoder,
    words: Vocabulary | None,
    searches: Searches,
) -> Objects:
    """A row for each object, and one for each picture that has none.

    Args:
        frames: The pictures.
        finder: Draws the boxes.
        encoder: Embeds what is in them.
        words: If given, each object also gets a meaning.
        searches: Is told how each picture was searched.
    """
    pairs = zip(frames.items, finder.find(frames), strict=True)
    found = [(picture, _outside_zones(frames, picture, each)) for picture, each in pairs]
    for _, each in found:
        searches.add(each)
    if words is None:  # the scorer then learns how much things vary, which copies would hide
        found = [(picture, replace(each, key=None, origins={})) for picture, each in found]
    rows = [row for pair in found for row in _rows(*pair)]
    tiled = any(each.tiles for _, each in found)
    cropped = not tiled and any(each.boxes is not None for _, each in found)
    embedded = _embedded(frames, rows, encoder, ObjectReader if cropped else PictureReader)

    places = {(item.id, item.box): place for place, item in enumerate(embedded.items)}
    table = [[places.get((part.id, part.box)) for part in row[1:]] for row in rows]
    read = [(row, at) for row, at in zip(rows, table, strict=True) if None not in at]
    rows, at = [row for row, _ in read], torch.tensor([at for _, at in read], dtype=torch.int64)
    looks, setting, origin = embedded.looks[at.view(-1, 3).T]
    objects = Objects(looks, [row.item for row in rows], encoder.settings, embedded.skipped)
    objects = replace(objects, setting=setting if cropped else None)
    apart = (1 - cosine_similarity(looks, origin)).tolist()
    reach = _SAME_THING * least_spread(encoder.settings)
    shown = [
        row.origin if far <= reach else row.looks for row, far in zip(rows, apart, strict=True)
    ]
    return with_meaning(objects, words, frames.embedder, frames.encode, shown)


def _outside_zones(frames: EmbeddableFrames, picture: Item, found: Found) -> Found:
    if not (found.boxes and (zone := frames.zone(picture)).shapes):
        return found
    return found.only((~zone.hides(found.boxes)).nonzero()[:, 0].tolist())


def _rows(picture: Item, found: Found) -> list[_Row]:
    """A row for each object, with all that was learnt by reading its picture."""
    key = found.key or picture
    if found.boxes is None:
        return [_Row(picture, key, key, key)]
    labels = found.labels or [picture.label] * len(found.boxes)
    sure: Sequence[float | None] = found.objectness or [None] * len(found.boxes)
    rows = [_Row(picture, key, key, key)] if found.tiles else []
    for box, label, objectness in zip(found.boxes, labels, sure, strict=True):
        item = replace(picture, box=box, label=label, objectness=objectness)
        earlier = found.origins.get(box)
        origin = replace(key, box=earlier.box) if earlier else item
        rows.append(_Row(item, origin if earlier and earlier.alike else item, key, origin))
    note = picture.note or (_UNSURE if found.unsure else None)
    return rows or [_Row(replace(picture, empty=True, note=note), key, key, key)]


def _embedded(
    frames: EmbeddableFrames, rows: list[_Row], encoder: Encoder, cutting: type[PictureReader]
) -> Objects:
    """Each picture and each box that `rows` need, once, and in the order of the pictures."""
    order = {item.id: place for place, item in enumerate(frames.items)}
    whole = {(row.setting.id, row.setting.box): row.setting for row in rows}
    parts = {(part.id, part.box): part for row in rows for part in (row.looks, row.origin)}
    boxes = [part for key, part in parts.items() if key not in whole]
    # A picture that is its own object is read as it would be with no search.
    own = {row.setting.id for row in rows if not (row.item.box or row.item.empty)}
    side, pictures = encoder.size or 0, whole.values()
    return concatenated(
        [
            frames.encode(encoder, sorted(items, key=lambda i: order[i.id]), reader, doing)
            for items, reader, doing in (
                ([i for i in pictures if i.id in own], PictureReader(side), "Embedding"),
                ([i for i in pictures if i.id not in own], PictureReader(side, True), "Embedding"),
                (boxes, cutting(side), "Embedding objects"),
            )
            if items
        ]
    )
