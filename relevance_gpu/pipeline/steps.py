"""From pictures to embedded objects. A batch and a live frame both take these steps."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.encoders import Encoder
from relevance_gpu.finders.base import Finder, Found
from relevance_gpu.names import counted
from relevance_gpu.pipeline.frames import EmbeddableFrames
from relevance_gpu.pipeline.loading import ObjectReader, PictureReader

_UNSURE = "No object was found, but the picture may not be empty."


@dataclass
class Searches:
    """How many pictures were searched in each way, and what that gave."""

    ways: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, found: Found) -> None:
        counts = self.ways[found.how]
        counts["picture"] += 1
        if found.boxes is not None:
            counts["object"] += len(found.boxes)
            counts["empty picture"] += not (found.boxes or found.unsure or found.tiles)

    def lines(self) -> list[str]:
        lines = []
        for how, counts in self.ways.items():
            gave = " and ".join(
                counted(n, name) for name, n in counts.items() if n and name != "picture"
            )
            lines.append(f"{counted(counts['picture'], 'picture')} {how}{gave and f': {gave}'}.")
        return lines


def objects_in(
    frames: EmbeddableFrames,
    pictures: Objects,
    finder: Finder,
    encoder: Encoder,
    searches: Searches,
) -> Objects:
    """A row for each object, and one for each picture that has none.

    Args:
        frames: The pictures.
        pictures: Their own embeddings, in the same order.
        finder: Draws the boxes.
        encoder: Embeds what is in them.
        searches: Is told how each picture was searched.
    """
    found = [
        _outside_zones(frames, *pair)
        for pair in zip(frames.items, finder.find(frames), strict=True)
    ]
    for each in found:
        searches.add(each)
    if all(each.boxes is None for each in found):
        return pictures
    rows = [
        (row, item) for row, each in enumerate(found) for item in _rows(frames.items[row], each)
    ]
    tiled = any(each.tiles for each in found)
    reader = (PictureReader if tiled else ObjectReader)(encoder.size or 0)
    return _embedded(frames, pictures, rows, encoder, reader).with_setting(not tiled)


def _outside_zones(frames: EmbeddableFrames, picture: Item, found: Found) -> Found:
    if not found.boxes:
        return found
    return found.only((~frames.zone(picture).hides(found.boxes)).nonzero()[:, 0].tolist())


def _rows(picture: Item, found: Found) -> list[Item]:
    """An item for each object, with all that was learnt by reading its picture."""
    if found.boxes is None:
        return [picture]
    labels = found.labels or [picture.label] * len(found.boxes)
    sure: Sequence[float | None] = found.objectness or [None] * len(found.boxes)
    boxed = [
        replace(picture, box=box, label=label, objectness=objectness)
        for box, label, objectness in zip(found.boxes, labels, sure, strict=True)
    ]
    if found.tiles:
        return [picture, *boxed]
    return boxed or [
        replace(picture, empty=True, note=picture.note or (_UNSURE if found.unsure else None))
    ]


def _embedded(
    frames: EmbeddableFrames,
    pictures: Objects,
    rows: list[tuple[int, Item]],
    encoder: Encoder,
    reader: PictureReader,
) -> Objects:
    """`rows` pair each object with the place of its picture. One that cannot be read is skipped."""
    cut = [item for row, item in rows if item.box != pictures.items[row].box]
    crops = frames.encode(encoder, cut, reader, "Embedding objects") if cut else pictures.take([])
    places = {(item.id, item.box): n for n, item in enumerate(pictures.items + crops.items)}
    rows = [(row, item) for row, item in rows if (item.id, item.box) in places]
    own = [places[item.id, item.box] for _, item in rows]
    return Objects(
        torch.cat([pictures.looks, crops.looks])[own],
        [item for _, item in rows],
        pictures.encoder,
        pictures.skipped + (crops.skipped if cut else []),
        setting=pictures.looks[[row for row, _ in rows]],
    )
