"""Events, each of which should raise one alert: an object's track, or a run of like pictures."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.objects.tracks import BURST_SECONDS, Tracker
from relevance_gpu.pipeline.sequences import sequences

PASSAGE_SECONDS = 20.0
"""After this long, an event goes on only while nothing changes."""

# How far a picture may be from its event's first, as a share of unrelated pictures' distance.
# The less that the clock says about two pictures, the more alike they must look.
_IN_BURST, _IN_VIDEO, _UNCHANGED = 0.5, 0.35, 0.05


def find_events(batch: Objects, known: Tensor | None = None) -> Tensor | None:
    """Each row's event, int64 [N]; None if no row has a file behind it.

    Args:
        batch: The footage. Rows with the same id are tiles or boxes of one picture.
        known: Other embeddings [K, D], which tell how far apart unrelated pictures are even when
            the whole batch shows one scene.
    """
    if all(item.path is None for item in batch.items):
        return None
    points = functional.normalize(batch.embeddings.unflatten(1, (batch.views, -1)), dim=2)
    unrelated = unrelated_distance(points[:, 0], known)
    on_host = points.cpu().numpy()  # the walks below are sequential
    events = np.empty(len(points), np.int64)
    whole = [row for row, item in enumerate(batch.items) if batch.views == 1 or item.box is None]
    events[whole] = _runs([batch.items[row] for row in whole], on_host[whole, 0], unrelated)
    if batch.views > 1:
        _follow(batch.items, on_host, unrelated, events, count(events[whole].max(initial=-1) + 1))
    return torch.from_numpy(events).to(points.device)


def _follow(
    items: list[Item], points: np.ndarray, unrelated: float, events: np.ndarray, numbers: count
) -> None:
    """Give each object with a box its track as its event. `points` is [N, 2, D]."""
    for shots in sequences(items):
        tracker = Tracker(unrelated, numbers)
        for shot in shots:
            boxes = {row: box for row in shot.rows if (box := items[row].box)}
            rows, first = list(boxes), shot.rows[0]
            continuous = shot.in_video or items[first].sequence is not None
            looks, scene = points[rows, 0], points[first, 1]
            events[rows] = tracker.link(list(boxes.values()), looks, scene, shot.clock, continuous)


def _runs(items: list[Item], points: np.ndarray, unrelated: float) -> np.ndarray:
    """The events of whole pictures and their tiles, within each video or camera's folder."""
    events, numbers = np.empty(len(items), np.int64), count()
    for shots in sequences(items):
        passage = None
        for shot in shots:
            shown = points[shot.rows]
            if not (passage and passage.takes(shown, shot.clock, shot.in_video, unrelated)):
                passage = Passage(next(numbers), shown, shot.clock, shot.clock)
            events[shot.rows] = passage.number
    return events


@dataclass
class Passage:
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


def unrelated_distance(points: Tensor, known: Tensor | None) -> float:
    """The mean cosine distance of two pictures: about 0.9 under DINOv2, far less under CLIP."""
    centres = points.mean(0, keepdim=True)
    if known is not None and len(known):
        known = functional.normalize(known[:, : points.shape[1]])  # the objects' own embeddings
        centres = torch.cat([centres, known.mean(0, keepdim=True)])
    return max(1 - float((centres @ centres.T).min()), 1e-4)  # exact copies differ by rounding
