"""The default: look at the footage, and give each picture to the finder that suits it."""

import logging
from collections import defaultdict
from statistics import fmean

import torch

from relevance_gpu.data.records import Item
from relevance_gpu.data.sequences import place_of
from relevance_gpu.finders.base import Finder, Found, Frames, NoFinderError, shared_out, spread
from relevance_gpu.finders.candidates import Detectors
from relevance_gpu.finders.fixed import FixedCamera
from relevance_gpu.finders.memory import Memory
from relevance_gpu.finders.networks.layouts import Layouts, recurring
from relevance_gpu.finders.open_vocabulary import OpenVocabulary
from relevance_gpu.finders.usual_view import MIN_PICTURES
from relevance_gpu.finders.whole import WholePicture

log = logging.getLogger(__name__)

TINY, SMALL = 160, 384
"""Longer sides in pixels. Tiny pictures are never searched, and small ones only with cause."""
TOO_SMALL = WholePicture("taken whole for being small")
ONE_SUBJECT = WholePicture("taken whole for showing one subject close up")

_LARGE_SUBJECT = 0.15  # of a picture; examples that were taken whole show theirs no smaller
_VOTERS = 256  # the most pictures that say whether cameras are fixed


class Auto(Finder):
    """Args:
    memory: What is known of the cameras; None to let no picture depend on another.
    detectors: The networks that search single pictures.
    cropped: Whether the model's examples were cut out of their pictures.
    shortcuts: Whether a search may be coarse where that is enough.
    """

    def __init__(
        self, memory: Memory | None, detectors: Detectors, cropped: bool, shortcuts: bool
    ) -> None:
        self.memory, self.detectors, self.cropped = memory, detectors, cropped
        self._fixed = memory and FixedCamera(memory, detectors, shortcuts)
        self._moving = OpenVocabulary(detectors)
        self._is_fixed: dict[str, bool] = {}  # by id, for the pictures of the warm-up
        self._has_weights = True

    def warm_up(self, frames: Frames) -> None:
        if not (self.memory and self._fixed):
            return
        items = [item for item in frames.items if _side(frames, item) >= TINY]
        shares = self._recurrence(frames.only(items), self.memory)
        self._is_fixed = {item.id: share > 0.5 for item, share in zip(items, shares, strict=True)}
        if fixed := [item for item in items if self._is_fixed[item.id]]:
            try:
                self._fixed.warm_up(frames.only(fixed))
            except NoFinderError as error:
                self._give_up(error)

    def find(self, frames: Frames) -> list[Found]:
        if self._has_weights:
            try:
                return shared_out(frames, self._finders(frames))
            except NoFinderError as error:
                self._give_up(error)
        return WholePicture().find(frames)

    def _finders(self, frames: Frames) -> list[Finder]:
        finders = [self._by_footage(frames, item) for item in frames.items]
        if not self.cropped:  # the examples are whole, so a close-up is best compared as it is
            rows = [row for row, finder in enumerate(finders) if finder is self._moving]
            glances = self.detectors.glances(frames, [frames.items[row] for row in rows])
            for row, glance in zip(rows, glances, strict=True):
                if glance and glance.filled >= _LARGE_SUBJECT:
                    finders[row] = ONE_SUBJECT
        return finders

    def _by_footage(self, frames: Frames, item: Item) -> Finder:
        if (side := _side(frames, item)) < TINY:
            return TOO_SMALL
        if self.memory and self._fixed:
            if (fixed := self._is_fixed.get(item.id)) is None:  # a live frame
                fixed = self._recurrence(frames.only([item]), self.memory)[0] > 0.5
                if len(self.memory.layouts) < MIN_PICTURES:
                    self._fixed.note(frames.only([item]))
            if fixed:
                return self._fixed
        return TOO_SMALL if side < SMALL and not self.cropped else self._moving

    def _recurrence(self, frames: Frames, memory: Memory) -> list[float]:
        """Remember these pictures, and give the share of each one's place's scenes that recur."""
        rows = spread(range(len(frames.items)), _VOTERS)
        layouts = frames.run(Layouts(), [frames.items[row] for row in rows]) if rows else []
        voters = {row: one for row, one in zip(rows, layouts, strict=True) if one is not None}
        for layout in voters.values():
            memory.add_layout(layout)
        if len(memory.layouts) < MIN_PICTURES:
            return [0.0] * len(frames.items)
        earlier = len(memory.layouts) - len(voters)
        known = torch.stack(list(memory.layouts))
        order = torch.tensor([*range(earlier), *(earlier + row for row in voters)])
        votes = recurring(known, order.to(known.device)).tolist()
        by_place = defaultdict(list)
        for row, vote in zip(voters, votes[earlier:], strict=True):
            by_place[place_of(frames.items[row])].append(vote)
        shares = {place: fmean(v) for place, v in by_place.items() if len(v) >= MIN_PICTURES}
        overall = fmean(votes)
        return [shares.get(place_of(item), overall) for item in frames.items]

    def _give_up(self, error: NoFinderError) -> None:
        self._has_weights = False
        warn_of_whole_pictures(error)


def warn_of_whole_pictures(error: NoFinderError) -> None:
    log.warning("%s\nThe pictures are taken whole, which finds less.", str(error).splitlines()[0])


def _side(frames: Frames, item: Item) -> int:
    return max(frames.size(item))
