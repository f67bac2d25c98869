"""Cutting a camera's pictures into shots."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np
import torch
from torch.nn.functional import normalize

from relevance_gpu.data.records import Item
from relevance_gpu.data.sequences import clock_of, place_of
from relevance_gpu.finders.base import Frames
from relevance_gpu.finders.shots.base import SIDE, Shot, Sketches
from relevance_gpu.finders.shots.moving import MovingShot, moves_little
from relevance_gpu.finders.shots.steady import CHANGED, SteadyShot, keeps_still

GLIMPSE = 16
"""The side at which neighbours are first compared. Only those that are alike get a sketch."""

_ALIKE = 0.3  # a correlation
_BURST, _PASSAGE_SECONDS = 5, 3.0  # what a steady key frame stands for, in stills and in video
_NEAR, _NEAR_SECONDS = 2, 0.5  # how far from a moving key frame a picture may be followed
_BANNER = 4  # rows at the top and bottom of a sketch, in which trail cameras print the time
_FLICKER, _TO_TELL = 4, 16  # a pixel's bar over its usual change, and the pictures to know that


def shots_in(frames: Frames) -> Iterator[tuple[list[Item], Shot]]:
    """Each shot, with its pictures. A picture that is like neither neighbour is in none."""
    for _, own in groupby(_like_runs(frames), lambda run: place_of(run[0])):
        steady: list[tuple[list[Item], SteadyShot]] = []
        for run, sketches in _sketched(frames, list(own)):
            still = [keeps_still(*pair) for pair in pairwise(sketches)]
            taken = np.r_[still, False] | np.r_[False, still]
            for part in _linked(still):
                is_video = frames.is_video(run[0])
                span = max(_BURST, round(_PASSAGE_SECONDS / _step(run))) if is_video else _BURST
                steady.append((run[part], SteadyShot(sketches[part], span, is_video)))
            if near := min(_NEAR, int(_NEAR_SECONDS / _step(run))):
                links = [
                    not taken[n : n + 2].any() and moves_little(*pair)
                    for n, pair in enumerate(pairwise(sketches))
                ]
                for part in _linked(links):
                    yield run[part], MovingShot(sketches[part], 2 * near + 1)
        _set_bars(frames, steady)
        yield from steady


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
    rows = iter(frames.run(Sketches(SIDE), [item for run in runs for item in run]))
    for run in runs:
        own = [row for row in [next(rows) for _ in run] if row is not None]
        if len(own) == len(run):
            yield run, torch.stack(own).view(-1, SIDE, SIDE, 3).cpu().numpy()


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


def _set_bars(frames: Frames, shots: list[tuple[list[Item], SteadyShot]]) -> None:
    """Where one camera's view always stirs, as a clock or a branch does, a change must be large."""
    bars = np.full((SIDE, SIDE), CHANGED)
    if sum(len(items) for items, _ in shots) >= _TO_TELL:
        usual = np.median(np.concatenate([shot.moved for _, shot in shots]), 0)
        bars = np.maximum(bars, _FLICKER * usual)
    bars[:_BANNER] = bars[-_BANNER:] = np.inf
    for items, shot in shots:
        shot.bars = np.where(frames.zone(items[0]).open_share(SIDE).numpy() > 0, bars, np.inf)
