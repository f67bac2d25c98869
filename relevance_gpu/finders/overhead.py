"""Overhead and thermal views: an object is a box of the detector's that stands out.

From above the detector still draws good boxes, but no longer knows what they hold. So they are
ranked by its chance of being an object at all, and by their salience. The word "object" alone
covers more things than the whole list of words does. Asking for what the examples show would cover
a few more, but a picture's boxes would then depend on the model. The whole picture gets no row
beside its objects, since that multiplies the false alerts and ranks no better.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from relevance_gpu.data.geometry import clipped
from relevance_gpu.data.records import Box
from relevance_gpu.finders.base import Finder, Found, Frames
from relevance_gpu.finders.boxes import inside, placed
from relevance_gpu.finders.candidates import Candidates, Detectors
from relevance_gpu.finders.networks import owl, patches
from relevance_gpu.finders.networks.salience import Glance
from relevance_gpu.ops.overlaps import areas, distinct

_SALIENCE = 0.2  # its weight beside the detector's log-odds
_LARGEST = 0.4  # of a window; a larger box is on the ground itself
_SAME_THING = 0.3  # IoU
_RECOGNISED = 0.2  # a box with this chance of being a named thing goes before all others
_CLEAR = -1.5  # the strength from which no box is doubted
_OBJECTS, _MORE_EACH_WINDOW = 8, 3
_FINE_ENOUGH = 1600  # a window's side in pixels, about twice what the detector reads
_CLOSE = (0.1, 0.5)  # a visitor of this chance and side is too close to know, not too far
_STRIP = 2.5  # a window so many times longer than it is wide is halved, and not quartered
_HALVES, _UNCUT = [(0.0, 0.55), (0.45, 1.0)], [(0.0, 1.0)]


@dataclass(frozen=True)
class Overhead(Finder):
    detectors: Detectors

    def find(self, frames: Frames) -> list[Found]:
        return self.among(frames, self.detectors.candidates(frames, frames.items))

    def among(self, frames: Frames, seen: list[Candidates | None]) -> list[Found]:
        """Choose among each picture's candidates, and search the parts of a large one closer."""
        ranked: dict[int, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        rows, windows = list(range(len(seen))), frames.items
        while windows:
            glances, closer = self.detectors.glances(frames, windows), []
            for row, window, candidates, glance in zip(rows, windows, seen, glances, strict=True):
                if candidates and glance:
                    boxes, strengths = standing_out(candidates, glance)
                    ranked[row].append((boxes[:_OBJECTS], strengths[:_OBJECTS]))
                    if ((candidates.visitor >= _CLOSE[0]) & (candidates.sides >= _CLOSE[1])).any():
                        continue
                    parts = closer_looks(clipped(window.box, frames.size(window)), boxes[:_OBJECTS])
                    closer += [(row, replace(window, box=part)) for part in parts]
            rows, windows = [row for row, _ in closer], [window for _, window in closer]
            seen = self.detectors.candidates(frames, windows)
        return [_merged(ranked[row]) for row in range(len(frames.items))]


def standing_out(seen: Candidates, glance: Glance) -> tuple[Tensor, Tensor]:
    """One box for each thing [N, 4], strongest first, and their strengths."""
    seen = seen[areas(seen.shares) <= _LARGEST]
    strengths = seen.anything.logit(1e-9) + _SALIENCE * glance.within(seen.shares)
    strengths = strengths.where(seen.named < _RECOGNISED, strengths.clamp_min(0) + seen.named)
    rows = distinct(seen.boxes, strengths, _SAME_THING)
    return seen.boxes[rows], strengths[rows]


def closer_looks(window: Box, boxes: Tensor) -> list[Box]:
    """The parts to search next: none once the window is small, and never one without a box."""
    width, height = window[2] - window[0], window[3] - window[1]
    wide, tall = width > _STRIP * height, height > _STRIP * width
    if (max(width, height) if wide or tall else (width * height) ** 0.5) <= _FINE_ENOUGH:
        return []
    columns, rows = _UNCUT if tall else _HALVES, _UNCUT if wide else _HALVES
    shares = [(left, top, right, bottom) for top, bottom in rows for left, right in columns]
    return [part for part in placed(shares, window) if inside(boxes, [part]).any()]


def _merged(windows: list[tuple[Tensor, Tensor]]) -> Found:
    how = f"searched as seen from above by {owl.REPOSITORY} and {patches.REPOSITORY}"
    if not any(len(boxes) for boxes, _ in windows):
        return Found(how)
    boxes, strengths = map(torch.cat, zip(*windows, strict=True))
    most = _OBJECTS + _MORE_EACH_WINDOW * (len(windows) - 1)
    rows = distinct(boxes, strengths, _SAME_THING)[:most]
    return replace(Found.ranked(how, boxes[rows], strengths[rows], _CLEAR), fine=True)
