"""From whole pictures to the boxes of the things in them, by the way that suits the footage."""

import logging
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from statistics import median, median_low
from typing import Literal

import numpy as np
import torch

from relevance_gpu.data.records import Box, Item, Objects
from relevance_gpu.encoders import Encoder
from relevance_gpu.errors import InputError
from relevance_gpu.names import counted
from relevance_gpu.objects.boxes import placed
from relevance_gpu.objects.fixed import MEMORY, MIN_PICTURES, Surveyor, UsualView
from relevance_gpu.objects.layouts import Layouts, recurring
from relevance_gpu.objects.moving import Proposer, Sighting, merged
from relevance_gpu.objects.patches import REPOSITORY, NoFinderError, PatchNetwork, load_network
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.loading import WindowReader
from relevance_gpu.pipeline.options import SourceOptions
from relevance_gpu.pipeline.sequences import by_number, place_of

log = logging.getLogger(__name__)

Boxes = dict[str, list[Box]]
"""By a picture's id, its objects. An empty picture has none, and one left whole is not listed."""

TINY, SMALL = 160, 384
"""Longer sides in pixels. `auto` never searches tiny pictures, and small ones only with cause."""

_LAYOUTS = (256, 4096)  # the least and the most pictures that say whether cameras are fixed
_GLANCES = 24  # the pictures that say whether the rest are photographs of one subject
_SPARSE = 0.15  # of the scenes recur on a card that has few pictures for each season and light
_CLOSE_UP = 0.3  # the share of a picture that a subject fills when there is nothing to crop


class Finder:
    """Finds the objects in one source's pictures.

    Args:
        embedder: Runs the networks, through the cache.
        options: How the source is read. `objects` must be auto, fixed or moving.
        name: The source's, for messages.
    """

    def __init__(self, embedder: Embedder, options: SourceOptions, name: str) -> None:
        self.embedder, self.options, self.name = embedder, options, name

    def in_examples(self, pictures: list[Item]) -> Boxes:
        """The subject of each example or, where the examples are crowded, its candidates."""
        way = self.options.objects
        if way != "auto":
            return self._moving(pictures) if way == "moving" else self._subjects(pictures)
        try:
            kind = self._kind_of(pictures)
            if kind in ("small", "close-ups"):
                return self._whole(pictures, f"are {kind}")
            return self._moving(pictures) if kind == "crowded" else self._subjects(pictures)
        except NoFinderError as error:
            return self._without_finder(error)

    def are_crowded(self, examples: list[Item]) -> bool:
        """Whether a typical example shows many things, so that a crop would be a guess."""
        try:
            return self._kind_of(examples) == "crowded"
        except NoFinderError:  # `in_examples` says so
            return False

    def in_batch(self, pictures: list[Item], cropped: bool, independent: bool) -> Boxes:
        """The objects of unlabelled pictures.

        Args:
            pictures: One item for each.
            cropped: Whether the model's examples were cut out of their pictures.
            independent: Let no picture's objects depend on another picture.
        """
        way = self.options.objects
        pictures = sorted(pictures, key=lambda item: (place_of(item), by_number(item.id)))
        if way == "fixed" and independent:
            raise InputError("--objects fixed compares pictures. Leave out --independent.")
        if way == "fixed":
            return self._fixed(pictures, _side(self._run(_spread(pictures, _GLANCES), Layouts())))
        if way == "moving":
            return self._moving(pictures)
        try:
            return self._alone(pictures, cropped) if independent else self._auto(pictures, cropped)
        except NoFinderError as error:
            return self._without_finder(error)

    def _kind_of(self, examples: list[Item]) -> Literal["small", "close-ups", "crowded", "frames"]:
        layouts = self._run(_spread(examples, _GLANCES), Layouts())
        fixed = recurring(layouts.embeddings).any()
        if _side(layouts) < (TINY if fixed else SMALL):
            return "small"
        if fixed or 0 < (filled := self._filled(examples)) < _CLOSE_UP:
            return "frames"
        return "close-ups" if filled else "crowded"

    def _auto(self, pictures: list[Item], cropped: bool) -> Boxes:
        if _side(self._run(_spread(pictures, _GLANCES), Layouts())) < TINY:
            return self._whole(pictures, "are small")
        shares, side = self._recurrence(pictures)
        fixed = [item for item, share in zip(pictures, shares, strict=True) if share > 0.5]
        boxes, ids = self._fixed(fixed, side) if fixed else {}, {item.id for item in fixed}
        if not (rest := [item for item in pictures if item.id not in ids]):
            return boxes
        if side < SMALL and not cropped:
            return boxes | self._whole(rest, "are small")
        if not self._filled(rest):
            return boxes | self._moving(rest)
        if not cropped:
            return boxes | self._whole(rest, "show one subject")
        if min(self._recurrence(rest)[0] if fixed else shares) > _SPARSE:
            return boxes | self._fixed(rest, side)
        return boxes | self._subjects(rest)

    def _alone(self, pictures: list[Item], cropped: bool) -> Boxes:
        """As `_auto` would choose for each picture, if it were the only one."""
        large = [
            replace(item, box=None)
            for start in range(0, len(pictures), MEMORY)
            for item in self._run(pictures[start : start + MEMORY], Layouts()).items
            if max(_window(item)) >= (TINY if cropped else SMALL)
        ]
        sightings = self._sight(large) if large else []
        crowded = [item for item, seen in sightings if not seen.filled]
        subjects = {item.id: [seen.subject] for item, seen in sightings if seen.filled and cropped}
        return (self._moving(crowded) if crowded else {}) | subjects

    def _recurrence(self, pictures: list[Item]) -> tuple[list[float], float]:
        """For each picture, the share of its place's scenes that recur; and a typical side."""
        layouts = self._run(_spread(pictures, np.clip(len(pictures) // 8, *_LAYOUTS)), Layouts())
        if len(layouts.items) < MIN_PICTURES:
            return [0.0] * len(pictures), _side(layouts)
        numbers = {item.id: number for number, item in enumerate(pictures)}
        places = [numbers[item.id] for item in layouts.items]
        votes = recurring(layouts.embeddings, torch.tensor(places).to(layouts.embeddings.device))
        by_place = defaultdict(list)
        for item, vote in zip(layouts.items, votes.tolist(), strict=True):
            by_place[place_of(item)].append(vote)
        shares = {place: np.mean(v) for place, v in by_place.items() if len(v) >= MIN_PICTURES}
        overall = float(votes.float().mean())
        return [float(shares.get(place_of(item), overall)) for item in pictures], _side(layouts)

    def _fixed(self, pictures: list[Item], side: float) -> Boxes:
        """Each stretch of pictures is its own usual view, which bounds the memory."""
        if len(pictures) < MIN_PICTURES:
            message = "%s: a usual view needs %d pictures, so none of these counts as empty."
            log.warning(message, self.name, MIN_PICTURES)
        surveyor, boxes = Surveyor(self._network, side), {}
        for rows in np.array_split(range(len(pictures)), -(-len(pictures) // MEMORY)):
            surveys = self._run([pictures[row] for row in rows], surveyor)
            usual = UsualView(len(surveys.items))
            for survey in surveys.embeddings:
                usual.remember(survey)
            for number, item in enumerate(surveys.items):
                things = usual.things_in(surveys.embeddings[number], number)
                boxes[item.id] = placed([thing.box for thing in things], _window(item))
        return self._said(boxes, "from fixed cameras")

    def _moving(self, pictures: list[Item]) -> Boxes:
        """Look at each picture whole, and then closer at its lively parts until they are small."""
        sightings, windows = defaultdict(list), pictures
        while windows:
            seen = self._sight(windows)
            for item, sighting in seen:
                sightings[item.id].append(sighting)
            windows = [replace(item, box=box) for item, one in seen for box in one.closer_looks()]
        boxes = {id_: merged(found) for id_, found in sightings.items()}
        return self._said(boxes, "from a moving camera")

    def _subjects(self, pictures: list[Item]) -> Boxes:
        boxes = {item.id: [sighting.subject] for item, sighting in self._sight(pictures)}
        return self._said(boxes, "with one subject each")

    def _filled(self, pictures: list[Item]) -> float:
        """How much of a typical picture its subject fills; 0 if it has no one subject."""
        seen = self._sight(_spread(pictures, _GLANCES))
        return median_low([sighting.filled for _, sighting in seen] or [0])

    def _sight(self, windows: list[Item]) -> list[tuple[Item, Sighting]]:
        found = self._run(windows, self._proposer)
        rows = zip(found.items, found.embeddings.cpu().numpy(), strict=True)
        return [(replace(item, box=None), Sighting.of(row, _window(item))) for item, row in rows]

    def _run(self, items: list[Item], network: Encoder) -> Objects:
        reader = WindowReader(network.size or 0)
        return self.embedder.encode(items, network, self.options, reader, "Finding objects")

    @cached_property
    def _network(self) -> PatchNetwork:
        return load_network()

    @cached_property
    def _proposer(self) -> Proposer:
        return Proposer(self._network)

    def _said(self, boxes: Boxes, kind: str) -> Boxes:
        counts = [len(found) for found in boxes.values()]
        empty = f", and {counted(counts.count(0), 'empty picture')}" if 0 in counts else ""
        pictures, objects = counted(len(boxes), "picture"), counted(sum(counts), "object")
        log.info("%s: %s %s. %s found %s%s.", self.name, pictures, kind, REPOSITORY, objects, empty)
        return boxes

    def _whole(self, pictures: list[Item], reason: str) -> Boxes:
        log.info("%s: %d pictures %s, so each is one object.", self.name, len(pictures), reason)
        return {}

    def _without_finder(self, error: NoFinderError) -> Boxes:
        cause = str(error).splitlines()[0]
        log.warning("%s\nThe pictures of %s are taken whole, which finds less.", cause, self.name)
        return {}


def _spread(pictures: list[Item], count: int) -> list[Item]:
    rows = np.linspace(0, len(pictures) - 1, min(count, len(pictures))).round()
    return [pictures[int(row)] for row in rows]


def _window(item: Item) -> Box:
    """What `WindowReader` read of the item."""
    assert item.box is not None
    return item.box


def _side(read: Objects) -> float:
    return median([max(_window(item)) for item in read.items] or [0])
