"""Fixed cameras: an object is what differs from the camera's usual view."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from relevance_gpu.data.geometry import Size
from relevance_gpu.data.records import Box, Item
from relevance_gpu.finders.base import Finder, Found, Frames, NoFinderError, spread
from relevance_gpu.finders.boxes import as_boxes, placed, share_a_thing
from relevance_gpu.finders.candidates import Candidates, Detectors
from relevance_gpu.finders.memory import Memory
from relevance_gpu.finders.networks import patches
from relevance_gpu.finders.open_vocabulary import SURE, is_stamp, likely
from relevance_gpu.finders.usual_view import Change, Surveyor, is_unchanged
from relevance_gpu.ops.overlaps import iou

log = logging.getLogger(__name__)

_HOW = f"from fixed cameras, searched by {patches.REPOSITORY}"
_ENOUGH = 32  # pictures for a usual view; if need be, followed ones make up the number
_STAYING = 0.3  # the chance from which a thing in a clip's usual view is a visitor that stays
_STAYS = 0.25  # the share of a clip through which a thing must keep still to fade into that view
_CHANGED = 0.1  # the IoU with a change from which a recognised thing is what changed
_STRONG = 0.7  # the surprise that a change needs, if the detector was asked and sees nothing there
_LARGE = 0.3  # of a picture's side; a coarse search by the detector boxes such a change as well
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

    def __init__(self, memory: Memory, detectors: Detectors, shortcuts: bool) -> None:
        self.memory, self.detectors, self.shortcuts = memory, detectors, shortcuts
        self._numbers: dict[str, int] = {}  # of the pictures that were remembered ahead
        self._stayers: dict[str | None, list[_Stayer]] = {}  # by clip
        self._has_detector = True

    def warm_up(self, frames: Frames) -> None:
        ids, followed = [item.id for item in frames.items], frames.followed
        stand_ins = {id_: key.id for id_, key in followed.items() if key}
        others = [id_ for id_ in followed if id_ not in stand_ins]
        spared = followed.keys() - spread(others, max(_ENOUGH - len(ids) + len(others), 0))
        surveyed = self._surveyed(frames.only([i for i in frames.items if i.id not in spared]))
        surveys = {item.id: survey for item, survey in surveyed}
        numbers = self.memory.add_surveys([surveys.get(stand_ins.get(id_, id_)) for id_ in ids])
        self._numbers = dict(zip(ids, numbers, strict=True))
        self._look_for_stayers(frames, surveyed)

    def note(self, frames: Frames) -> None:
        """Learn from live frames that another finder searches, in case the camera is fixed."""
        self.memory.add_surveys([survey for _, survey in self._surveyed(frames)])

    def find(self, frames: Frames) -> list[Found]:
        surveyed = self._surveyed(frames)
        self._look_for_stayers(frames, surveyed)
        changes = self._changes(frames, surveyed)
        self.memory.add_surveys([s for i, s in surveyed if self._numbers.pop(i.id, None) is None])
        doubted: dict[bool, list[Item]] = defaultdict(list)
        for (item, _), change in zip(surveyed, changes, strict=True):
            if change.faint and (frames.is_video(item) or not change.trusted):
                doubted[self.shortcuts and _is_large(change)].append(item)
        detected: dict[Item, Candidates | None] = {}
        for coarse, items in doubted.items():
            detected |= zip(items, self._candidates(frames, items, coarse), strict=True)
        found = {}
        for (item, survey), change in zip(surveyed, changes, strict=True):
            size = frames.size(item)
            boxes = _boxes(change, size, detected.get(item))
            for stayer in self._stayers.get(item.path, ()):
                if stayer.is_in(survey, size):
                    box = stayer.box  # the detector's is the better one
                    boxes = [box, *(b for b in boxes if not share_a_thing([b], [box]).any())]
            found[item.id] = Found(_HOW, boxes, unsure=change.faint)
        unread = Found("that could not be read again")
        return [found.get(item.id, unread) for item in frames.items]

    def _surveyed(self, frames: Frames) -> list[_Surveyed]:
        surveys = frames.run(Surveyor(self.memory.usual_view.side or Surveyor.side_for(frames)))
        pairs = zip(frames.items, surveys, strict=True)
        return [_Surveyed(item, survey) for item, survey in pairs if survey is not None]

    def _changes(self, frames: Frames, surveyed: list[_Surveyed]) -> list[Change]:
        usual = self.memory.usual_view

        def compared(some: Sequence[_Surveyed]) -> list[Change]:
            numbers = [self._numbers.get(item.id, usual.passed) for item, _ in some]
            zones = [frames.zone(item) for item, _ in some]
            return usual.changes_in([survey for _, survey in some], numbers, zones)

        return frames.shared(compared, surveyed)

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
        changes = self._changes(frames, keys)
        for (item, survey), candidates, change in zip(keys, seen, changes, strict=True):
            if candidates:
                boxes = likely(candidates.boxes, candidates.visitor, _STAYING)
                moved = _boxes(change, frames.size(item), None)
                clip, size = clips[item.path], frames.size(item)
                for box in as_boxes(boxes[~(iou(boxes, moved) > _NOTICED).any(1)]):
                    stayer = _Stayer(box, survey)
                    if fmean(stayer.is_in(each.survey, size) for each in clip) >= _STAYS:
                        self._stayers[item.path].append(stayer)

    def _candidates(
        self, frames: Frames, items: list[Item], coarse: bool = False
    ) -> list[Candidates | None]:
        if self._has_detector:
            try:
                return self.detectors.candidates(frames, items, coarse)
            except NoFinderError as error:
                self._has_detector, cause = False, str(error).splitlines()[0]
                log.warning("%s\nOnly the usual view is used, which finds less.", cause)
        return [None] * len(items)


def _is_large(change: Change) -> bool:
    sides = [max(x - left, y - top) for _, (left, top, x, y) in change.things]
    return min(sides, default=0) >= _LARGE


def _boxes(change: Change, size: Size, seen: Candidates | None) -> list[Box]:
    """The changes in a picture, as the detector would box them if it has `seen` the picture."""
    changed = placed([thing.box for thing in change.things], (0, 0, *size))
    if seen is None:
        return changed
    known = likely(seen.boxes, seen.named * ~is_stamp(seen), SURE)
    if change.trusted:  # whatever else it knows is part of the view
        known = known[(iou(known, changed) > _CHANGED).any(1)]
    elif len(known):
        return as_boxes(known)
    rest = zip(changed, change.things, share_a_thing(changed, known).any(1), strict=True)
    unknown = [box for box, thing, taken in rest if thing.strength >= _STRONG and not taken]
    return [*as_boxes(known), *unknown[: None if change.trusted else 1]]
