"""Searching a few pictures of each shot, and following their objects through the others."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from relevance_gpu.data.records import Item
from relevance_gpu.finders.auto import TINY
from relevance_gpu.finders.base import Finder, Found, Frames, Origin
from relevance_gpu.finders.boxes import placed
from relevance_gpu.finders.shots.base import SIDE, Group, Shot
from relevance_gpu.finders.shots.cutting import shots_in
from relevance_gpu.finders.shots.moving import MovingShot

_ROUNDS = 4  # of new key frames, after which whatever is left is searched


class _Following(NamedTuple):
    """A key frame and the pictures that wait for its objects."""

    items: list[Item]
    shot: Shot
    group: Group

    @property
    def key(self) -> Item:
        return self.items[self.group.key]

    @property
    def others(self) -> list[Item]:
        return [self.items[place] for place in self.group.others]


class KeyFrames(Finder):
    """Gives `finder` only the pictures in which pixels alone cannot tell what is where."""

    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        self._shots: list[tuple[list[Item], Shot]] = []
        self._first: list[_Following] = []

    def warm_up(self, frames: Frames) -> None:
        sizeable = {item.id: item for item in frames.items if max(frames.size(item)) >= TINY}
        self._shots = list(shots_in(frames.only([*sizeable.values()])))
        self._first = self._plan({})
        followed = {
            items[place].id: items[key] if shot.repeats(key, place) else None
            for items, shot, (key, others) in self._first
            for place in others
        }
        self.finder.warm_up(frames.following(followed))

    def find(self, frames: Frames) -> list[Found]:
        found: dict[str, Found] = {}
        for turn in range(_ROUNDS + 1):
            plan = [] if turn == _ROUNDS else self._plan(found) if turn else self._first
            waiting = {item.id for each in plan for item in each.others}
            if keys := [i for i in frames.items if i.id not in found and i.id not in waiting]:
                searched = self.finder.find(frames.only(keys))
                found |= zip([key.id for key in keys], searched, strict=True)
            for each in plan:
                found |= _followed(each, found[each.key.id], frames)
        return [found[item.id] for item in frames.items]

    def _plan(self, found: dict[str, Found]) -> list[_Following]:
        return [
            _Following(items, shot, group)
            for items, shot in self._shots
            for group in shot.groups([n for n, item in enumerate(items) if item.id not in found])
        ]


def _followed(following: _Following, seen: Found, frames: Frames) -> Iterator[tuple[str, Found]]:
    """The objects of those other pictures that need no search, from those `seen` in the key."""
    if seen.boxes is None or seen.fine:
        return
    (_, shot, (key, places)), picture = following, following.key
    width, height = frames.size(picture)
    given = list(seen.boxes)
    boxes = np.reshape(given, (-1, 4)) * SIDE / (width, height, width, height)
    # A shifted view is compared more loosely than a fixed camera's finder would compare it.
    may_follow = given and (seen.objectness or not isinstance(shot, MovingShot))
    for place, item in zip(places, following.others, strict=True):
        if shot.repeats(key, place):
            origins = {box: Origin(box, alike=True) for box in given}
            yield item.id, replace(seen, key=picture, origins=origins)
        elif may_follow and (moves := shot.follow(key, place, boxes)) is not None:
            shares = [move.box.clip(0, SIDE) / SIDE for move in moves.values()]
            moved = placed(shares, (0, 0, width, height))
            origins = {
                box: Origin(given[row], move.alike)
                for box, (row, move) in zip(moved, moves.items(), strict=True)
            }
            if len(origins) == len(moved):
                kept = replace(seen.only([*moves]), unsure=True)
                yield item.id, replace(kept, boxes=moved, key=picture, origins=origins)
