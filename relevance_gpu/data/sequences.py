"""The order in which pictures were taken."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from relevance_gpu.data.records import Item

BURST_SECONDS = 10.0
"""Stills taken further apart than this are never one event."""


class Shot(NamedTuple):
    """A picture, with its place in the footage."""

    clock: float | None
    in_video: bool
    name: list[str]
    rows: list[int]


def sequences(items: list[Item]) -> list[list[Shot]]:
    """The pictures of each video and of each camera's folder, in the order that they were taken."""
    pictures = defaultdict(list)
    for row, item in enumerate(items):
        pictures[item.id].append(row)
    found = defaultdict(list)
    for rows in pictures.values():
        item, clock = items[rows[0]], clock_of(items[rows[0]])
        shot = Shot(clock, item.seconds is not None, by_number(item.id), rows)
        found[place_of(item), item.sequence, clock is None].append(shot)
    return [sorted(shots, key=lambda s: (s.clock or 0, s.name)) for shots in found.values()]


def place_of(item: Item) -> tuple[str, str]:
    """The camera, if the source names it, and the video or folder."""
    path = item.path or item.id
    return item.group or "", path if item.seconds is not None else path.rpartition("/")[0]


def clock_of(item: Item) -> float | None:
    """Seconds into a video, or else since 1970."""
    if item.seconds is not None or item.time is None:
        return item.seconds
    time = datetime.fromisoformat(item.time)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def in_one_burst(still: Item, other: Item) -> bool:
    """Whether two neighbouring stills may show one visit. With no clock, they may."""
    if still.seconds is not None or place_of(still) != place_of(other):
        return False
    first, second = clock_of(still), clock_of(other)
    return first is None or second is None or abs(first - second) <= BURST_SECONDS


def by_number(name: str) -> list[str]:
    """A key that sorts 9.jpg before 10.jpg."""
    return [part.zfill(20) for part in re.split(r"(\d+)", name)]
