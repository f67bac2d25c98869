"""Fixed cameras: an object is what differs from the camera's usual view."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from relevance_gpu.data.geometry import Size
from relevance_gpu.data.records import Box, Item
from relevance_gpu.data.sequences import in_one_burst
from relevance_gpu.finders.base import Finder, Found, Frames, NoFinderError, spread
from relevance_gpu.finders.boxes import as_boxes, iou, placed, share_a_thing
from relevance_gpu.finders.candidates import Candidates, Detectors
from relevance_gpu.finders.memory import Memory
from relevance_gpu.finders.networks import patches
from relevance_gpu.finders.open_vocabulary import SURE, likely
from relevance_gpu.finders.usual_view import Change, Surveyor, is_unchanged

log = logging.getLogger(__name__)

_HOW = f"from fixed cameras, searched by {patches.REPOSITORY}"
_STAYING = 0.3  # the chance from which a thing in a clip's usual view is a visitor that stays
_STAYS = 0.25  # the share of a clip through which a thing must keep still to fade into that view
_CHANGED = 0.1  # the IoU with a change from which a recognised thing is what changed
_STRONG = 0.7  # the surprise that a change needs, if the detector was asked and sees nothing there
_NOTICED = 0.3  # the IoU with a box of the usual view's from which it has not faded into that


class _Surveyed(NamedTuple):
    item: Item
    survey: Tensor


class _Stayer(NamedTuple):
    box: Box
    survey: Tensor
    """Of the frame in which the detector saw it."""

    def is_in(self, survey: Tensor, size: Size) -> bool:
        shares = torch.tensor(self.box) / torch.tensor(size).repeat(2)
        return is_unchanged(survey, self.survey, shares)


class FixedCamera(Finder):
    """The detector helps where the usual view cannot.

    After a knock or on a short card no other picture shows the same view, so what the detector
    recognises goes first. In a video it boxes each change again, since a track needs one tight box
    for each thing. And a visitor that keeps still for most of a clip is part of the usual view, so
    two frames of each clip are searched for one.
    """

    def __init__(self, memory: Memory, detectors: Detectors) -> None:
        self.memory, self.detectors = memory, detectors
        self._numbers: dict[str, int] = {}  # of the pictures that were remembered ahead
        self._stayers: dict[str | None, list[_Stayer]] = {}  # by clip
        self._previous: tuple[Item, Found] | None = None
        self._has_detector = True

    def warm_up(self, frames: Frames) -> None:
        surveyed = self._surveyed(frames)
        self._numbers = {item.id: self.memory.add_survey(survey) for item, survey in surveyed}
        self._look_for_stayers(frames, surveyed)

    def note(self, frames: Frames) -> None:
        """Learn from live frames that another finder searches, in case the camera is fixed."""
        for _, survey in self._surveyed(frames):
            self.memory.add_survey(survey)

    def find(self, frames: Frames) -> list[Found]:
        surveyed = self._surveyed(frames)
        self._look_for_stayers(frames, surveyed)
        changes = [self._change(frames, *each) for each in surveyed]
        for item, survey in surveyed:
            if self._numbers.pop(item.id, None) is None:
                self.memory.add_survey(survey)
        doubted = [
            item
            for (item, _), change in zip(surveyed, changes, strict=True)
            if change.faint and (frames.is_video(item) or not change.trusted)
        ]
        detected, found = dict(zip(doubted, self._candidates(frames, doubted), strict=True)), {}
        for (item, survey), change in zip(surveyed, changes, strict=True):
            size = frames.size(item)
            boxes = _boxes(change, size, detected.get(item))
            for stayer in self._stayers.get(item.path, ()):
                if stayer.is_in(survey, size):
                    box = stayer.box  # the detector's is the better one
                    boxes = [box, *(b for b in boxes if not share_a_thing([b], [box]).any())]
            found[item.id] = Found(_HOW, boxes, unsure=change.faint)
        unread = Found("that could not be read again")
        return list(self._with_bursts([(i, found.get(i.id, unread)) for i in frames.items]))

    def _surveyed(self, frames: Frames) -> list[_Surveyed]:
        surveys = frames.run(Surveyor(self.memory.usual_view.side or Surveyor.side_for(frames)))
        pairs = zip(frames.items, surveys, strict=True)
        return [_Surveyed(item, survey) for item, survey in pairs if survey is not None]

    def _change(self, frames: Frames, item: Item, survey: Tensor) -> Change:
        usual = self.memory.usual_view
        return usual.change_in(survey, self._numbers.get(item.id, usual.seen), frames.zone(item))

    def _look_for_stayers(self, frames: Frames, surveyed: list[_Surveyed]) -> None:
        """In the clips that are new. Those that are over are forgotten."""
        clips = defaultdict(list)
        for each in surveyed:
            if each.item.seconds is not None:
                clips[each.item.path].append(each)
        new = [clip for path, clip in clips.items() if path not in self._stayers]
        self._stayers = {path: self._stayers.get(path, []) for path in clips}
        keys = [key for clip in new for key in spread(clip, 4)[1:3] or clip]  # at ⅓ and ⅔
        seen = self._candidates(frames, [key.item for key in keys])
        for (item, survey), candidates in zip(keys, seen, strict=True):
            if candidates:
                boxes = likely(candidates.boxes, candidates.visitor, _STAYING)
                moved = _boxes(self._change(frames, item, survey), frames.size(item), None)
                clip, size = clips[item.path], frames.size(item)
                for box in as_boxes(boxes[~(iou(boxes, moved) > _NOTICED).any(1)]):
                    stayer = _Stayer(box, survey)
                    if fmean(stayer.is_in(each.survey, size) for each in clip) >= _STAYS:
                        self._stayers[item.path].append(stayer)

    def _candidates(self, frames: Frames, items: list[Item]) -> list[Candidates | None]:
        if self._has_detector:
            try:
                return self.detectors.candidates(frames, items)
            except NoFinderError as error:
                self._has_detector, cause = False, str(error).splitlines()[0]
                log.warning("%s\nOnly the usual view is used, which finds less.", cause)
        return [None] * len(items)

    def _with_bursts(self, pairs: list[tuple[Item, Found]]) -> Iterator[Found]:
        """A still beside one with an object may show the same visit, faintly or half hidden."""
        befores, afters = [self._previous, *pairs[:-1]], [*pairs[1:], None]
        for (item, own), *beside in zip(pairs, befores, afters, strict=True):
            others = [other for other, found in filter(None, beside) if found.boxes]
            yield replace(own, unsure=own.unsure or any(in_one_burst(item, o) for o in others))
        self._previous = pairs[-1]


def _boxes(change: Change, size: Size, seen: Candidates | None) -> list[Box]:
    """The changes in a picture, as the detector would box them if it has `seen` the picture."""
    changed = placed([thing.box for thing in change.things], (0, 0, *size))
    if seen is None:
        return changed
    known = likely(seen.boxes, seen.named, SURE)
    if change.trusted:  # whatever else it knows is part of the view
        known = known[(iou(known, changed) > _CHANGED).any(1)]
    elif len(known):
        return as_boxes(known)
    rest = zip(changed, change.things, share_a_thing(changed, known).any(1), strict=True)
    unknown = [box for box, thing, taken in rest if thing.strength >= _STRONG and not taken]
    return [*as_boxes(known), *unknown[: None if change.trusted else 1]]
