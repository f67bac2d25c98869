"""Events, each of which should raise one alert: an object's track, or a run of like pictures."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from relevance_gpu.data.records import EncoderSettings, Objects
from relevance_gpu.data.sequences import BURST_SECONDS, clock_of, sequences
from relevance_gpu.finders.tracks import Tracker

PASSAGE_SECONDS = 20.0
"""After this long, an event goes on only while nothing changes."""

# How far a picture may be from its event's first, as a share of unrelated pictures' distance.
# The less that the clock says about two pictures, the more alike they must look.
_IN_BURST, _IN_VIDEO, _UNCHANGED = 0.5, 0.35, 0.05
_SPREADS = {"dinov2": 0.85, "^clip$": 0.35}  # measured between the pictures of unlike classes
_ROUNDING = 1e-4  # exact copies differ by this much


def find_events(batch: Objects, known: Tensor | None = None) -> Tensor | None:
    """Each row's event, int64 [N]; None if no row has a file behind it.

    Args:
        batch: The footage. Rows with the same id are tiles or boxes of one picture.
        known: The looks [K, D] of other things, for `Spread`.
    """
    if all(item.path is None for item in batch.items):
        return None
    on_host, spread = batch.to(torch.device("cpu")), Spread(known, batch.encoder)
    spread.add(on_host.looks)
    spread.settled = True
    events, numbers = np.empty(len(batch.items), np.int64), count()
    for shots in sequences(batch.items):
        follower = Follower(numbers, spread)
        for shot in shots:
            events[shot.rows] = follower.follow(on_host.take(shot.rows))
    return torch.from_numpy(events).to(batch.looks.device)


def least_spread(encoder: EncoderSettings) -> float:
    """The cosine distance between unrelated pictures, if it is known; else that between copies."""
    name = (encoder or {}).get("name", "")
    return next((spread for key, spread in _SPREADS.items() if re.search(key, name)), _ROUNDING)


class Spread:
    """The mean cosine distance between unrelated pictures, by which all likeness is measured.

    Footage of one place understates it, so it is never taken for less than an encoder's known one.
    """

    def __init__(self, known: Tensor | None, encoder: EncoderSettings) -> None:
        self.least = least_spread(encoder)
        self.known = [] if known is None or not len(known) else [_unit(known).mean(0)]
        self.total: np.ndarray | float = 0.0
        self.count, self.settled = 0, False

    def add(self, looks: Tensor) -> None:
        if not self.settled:
            self.total, self.count = self.total + _unit(looks).sum(0), self.count + len(looks)

    def __float__(self) -> float:
        centres = np.array([self.total / self.count, *self.known])
        return max(1 - float((centres @ centres.T).min()), self.least)


class Follower:
    """Gives each object of one camera its event, a picture at a time."""

    def __init__(self, numbers: Iterator[int], spread: Spread) -> None:
        self.numbers, self.spread = numbers, spread
        self._tracker = Tracker(numbers)
        self._run: _LikePictures | None = None
        self._video: str | None = None

    def follow(self, picture: Objects, clock: float | None = None) -> list[int]:
        """The event of each row of the next picture.

        Args:
            picture: Its objects or tiles, or itself alone.
            clock: In seconds, for a frame that follows on from the last but is in no video file.
        """
        item = picture.items[0]
        if (video := None if item.seconds is None else item.path) != self._video:
            self._video, self._tracker, self._run = video, Tracker(self.numbers), None
        in_video = clock is not None or item.seconds is not None
        clock = clock_of(item) if clock is None else clock
        self.spread.add(picture.looks)
        looks, unrelated, events = _unit(picture.looks), float(self.spread), {}
        if picture.setting is not None:
            boxes = {row: each.box for row, each in enumerate(picture.items) if each.box}
            scene, continuous = _unit(picture.setting[:1])[0], in_video or item.sequence is not None
            tracks = self._tracker.link(
                [*boxes.values()], looks[[*boxes]], scene, clock, continuous, unrelated
            )
            events = dict(zip(boxes, tracks, strict=True))
        if whole := [row for row in range(len(looks)) if row not in events]:
            if not (self._run and self._run.takes(looks[whole], clock, in_video, unrelated)):
                self._run = _LikePictures(next(self.numbers), looks[whole], clock, clock)
            events |= dict.fromkeys(whole, self._run.number)
        return [events[row] for row in range(len(looks))]

    def state(self) -> dict[str, Any]:
        """What `restore` needs to carry on: arrays and plain values."""
        return {
            "tracker": self._tracker.state(),
            "run": self._run and vars(self._run),
            "video": self._video,
            "spread": [self.spread.total, self.spread.count],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._tracker.restore(state["tracker"])
        self._run, self._video = state["run"] and _LikePictures(**state["run"]), state["video"]
        self.spread.total, self.spread.count = state["spread"]


@dataclass
class _LikePictures:
    """An event of whole pictures.

    A picture joins it if it looks like the event's *first* picture, so a drone's slowly changing
    view cannot chain into one event. In a fixed view the scene outweighs what passes through it, so
    looks alone cannot part two passages: `BURST_SECONDS` and `PASSAGE_SECONDS` do.
    """

    number: int
    first: np.ndarray
    """The first picture's rows [N, D], of length 1."""
    began: float | None
    latest: float | None

    def takes(
        self, points: np.ndarray, clock: float | None, in_video: bool, unrelated: float
    ) -> bool:
        """Whether the next picture, with these rows, belongs to it."""
        reach = unrelated * self._tolerance(clock, in_video)
        self.latest = clock
        return reach >= 0 and _distance(self.first, points) <= reach

    def _tolerance(self, clock: float | None, in_video: bool) -> float:
        """How far a picture may be from the first to stay; negative if it may not stay."""
        if self.began is None or self.latest is None or clock is None:
            return _UNCHANGED
        if not in_video and abs(clock - self.latest) > BURST_SECONDS:
            return -1
        if clock - self.began > PASSAGE_SECONDS:
            return _UNCHANGED
        return _IN_VIDEO if in_video else _IN_BURST


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    """The Hausdorff cosine distance of two pictures' rows: that of the tile least like any other.

    An object that moves to another tile changes it little, and one that appears changes it much.
    """
    cosines = first @ second.T
    return 1 - min(cosines.max(0).min(), cosines.max(1).min())


def _unit(points: Tensor) -> np.ndarray:
    return functional.normalize(points).cpu().numpy()
