"""Cutting a camera's pictures into shots."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np
import torch
from torch.nn.functional import normalize

from relevance_gpu.data.records import Item
from relevance_gpu.data.sequences import clock_of, place_of
from relevance_gpu.finders.base import Frames, on_host
from relevance_gpu.finders.shots.base import SIDE, Shot, Sketches, evened
from relevance_gpu.finders.shots.burst import BurstShot
from relevance_gpu.finders.shots.clip import ClipShot
from relevance_gpu.finders.shots.moving import MovingShot, moves_little
from relevance_gpu.finders.shots.still import CHANGED, difference, keeps_still

GLIMPSE = 16
"""The side at which neighbours are first compared. Only those that are alike get a sketch."""

_ALIKE = 0.3  # a correlation
_BURST, _SECONDS = 5, 4.0  # what a steady key frame stands for, in stills and in video
_NEAR, _NEAR_SECONDS = 2, 0.5  # how far from a moving key frame a picture may be followed
_BANNER = SIDE // 10  # rows at the top and the bottom, in which cameras print the time
_TICKING, _TO_TELL = 0.1, 16  # the share of pictures in which a clock changes, and how many tell


def shots_in(frames: Frames) -> Iterator[tuple[list[Item], Shot]]:
    """Each shot, with its pictures. A picture that is like neither neighbour is in none."""
    sketched = _sketched(frames, _like_runs(frames))
    for _, runs in groupby(sketched, lambda pair: place_of(pair[0][0])):
        steady, changes = [], []
        for run, sketches in runs:
            still = []
            for first, second in pairwise(sketches):
                apart = difference(evened(first), evened(second))
                still.append(keeps_still(first, second, apart))
                changes += [apart > CHANGED] * int(still[-1])
            steady += [(run[part], sketches[part]) for part in _linked(still)]
            yield from _moving(run, sketches, np.r_[still, False] | np.r_[False, still])
        no_clock = ~_clock_rows(changes)[:, None]
        for run, sketches in steady:
            watched = no_clock & (frames.zone(run[0]).open_share(SIDE).numpy() > 0)
            if frames.is_video(run[0]):
                yield run, ClipShot(sketches, watched, max(_BURST, int(_SECONDS / _step(run))))
            else:
                yield run, BurstShot(sketches, watched, _BURST)


def _moving(
    run: list[Item], sketches: np.ndarray, steady: np.ndarray
) -> Iterator[tuple[list[Item], Shot]]:
    if near := min(_NEAR, int(_NEAR_SECONDS / _step(run))):
        pairs = enumerate(pairwise(sketches))
        for part in _linked([not steady[n : n + 2].any() and moves_little(*p) for n, p in pairs]):
            yield run[part], MovingShot(sketches[part], 2 * near + 1)


def _clock_rows(changes: list[np.ndarray]) -> np.ndarray:
    """Whether a clock ticks in each row, given what changes from one picture to the next."""
    if len(changes) < _TO_TELL:
        return np.zeros(SIDE, bool)
    top, bottom = np.split(np.array(changes), 2, 1)
    for half in (top, bottom[:, ::-1]):  # what reaches further in is a thing that comes or goes
        half[half[:, _BANNER].any(1)] = half[:, _BANNER:] = False
    return np.hstack([top, bottom]).mean(0).max(1) > _TICKING


def _like_runs(frames: Frames) -> list[list[Item]]:
    """The runs of one camera's pictures in which each resembles the one before."""
    rows = zip(frames.items, frames.run(Sketches(GLIMPSE)), strict=True)
    if len(read := [(item, row) for item, row in rows if row is not None]) < 2:
        return []
    items, grey = [item for item, _ in read], torch.stack([row for _, row in read]).cpu().float()
    grey = grey.view(len(read), -1, 3).mean(2)
    grey = normalize(grey - grey.mean(1, keepdim=True))
    alike = ((grey[1:] * grey[:-1]).sum(1) > _ALIKE).tolist()
    links = [
        like and (place_of(one), one.size) == (place_of(two), two.size)
        for like, (one, two) in zip(alike, pairwise(items), strict=True)
    ]
    return [items[part] for part in _linked(links)]


def _sketched(frames: Frames, runs: list[list[Item]]) -> Iterator[tuple[list[Item], np.ndarray]]:
    rows = iter(on_host(frames.run(Sketches(SIDE), [item for run in runs for item in run])))
    for run in runs:
        own = [row for row in [next(rows) for _ in run] if row is not None]
        if len(own) == len(run):
            yield run, torch.stack(own).view(-1, SIDE, SIDE, 3).numpy()


def _linked(links: list[bool]) -> Iterator[slice]:
    """The runs of two or more things, given whether each is linked to the next."""
    start = 0
    for linked, run in groupby(links):
        stop = start + len(list(run))
        if linked:
            yield slice(start, stop + 1)
        start = stop


def _step(run: list[Item]) -> float:
    """The usual seconds between two pictures. With no clock, their likeness must tell."""
    clocks = [clock for item in run if (clock := clock_of(item)) is not None]
    return max(float(np.median(abs(np.diff(clocks)))) if len(clocks) > 1 else 0, 1e-3)
