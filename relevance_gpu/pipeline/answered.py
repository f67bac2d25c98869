"""Keeping what a person has said attached to the things that it was said of.

An answer knows its picture by content, and its box. The same picture may be boxed differently the
next time, and a watch adds frames to an event that was answered already.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.origins import Rows
from relevance_gpu.ops.neighbours import nearest
from relevance_gpu.ops.overlaps import iou
from relevance_gpu.pipeline.naming import with_names
from relevance_gpu.store.results import NO, UNANSWERED, YES
from relevance_gpu.store.run import StoredRun

_MOVED_BOX = 0.3
"""From this IoU up, a box that nobody has answered is taken for an answered one that has moved."""
_ROUNDING = 1e-5
"""The share of its length by which another processor's float32 may move an embedding."""


def with_answered(run: StoredRun, detector: RelevanceDetector) -> StoredRun:
    """`run`, with a row for every object in its pictures that was answered or named.

    Where the finder now draws the box elsewhere, the row gets the box that the person saw. Where
    it finds nothing there, a row is added.
    """
    added = detector.known[len(detector.known) - len(detector.added_origins) :]
    points = torch.cat([detector.answered, added]).to(run.embeddings)
    origins = torch.cat([detector.answered_origins, detector.added_origins]).cpu()
    run = _with_same_bits(run, points[(origins[:, 0] == 0).to(points.device)])
    here = torch.isin(origins[:, 0], run.origins[:, 0]) & (origins[:, 0] != 0)
    if not here.any():
        return run
    told = Rows(points[here].cpu(), origins[here])
    near = torch.isin(run.origins[:, 0], told.origins[:, 0]).nonzero().ravel()
    rows = Rows(run.embeddings[near].cpu(), run.origins[near])
    latest = told.last_in(told) == torch.arange(len(told.points))
    lost = (latest & (told.last_in(rows) < 0)).nonzero().ravel().tolist()
    free = rows.last_in(told) < 0
    moved, new = {}, {}
    for place in lost:
        origin = told.origins[place]
        same = (rows.origins[:, 0] == origin[0]).nonzero().ravel()
        overlap = iou(origin[1:], rows.origins[same, 1:])[0].nan_to_num()
        overlap = (overlap + torch.tensor(run.empty[near[same].numpy()])) * free[same]
        row = int(near[best := same[overlap.argmax()]])
        box = tuple(origin[1:].double().tolist()) if origin[1:].any() else None
        item = replace(run.item(row), box=box, empty=False, objectness=None)
        if overlap.max() >= _MOVED_BOX:
            free[best], moved[place] = False, (row, item)
        else:
            new[place] = int(run.picture[row]), replace(item, label=None)
    if moved:
        places, items = map(list, zip(*moved.values(), strict=True))
        items = with_names(items, told.points[list(moved)], detector.vocabulary)
        run = run.with_replaced(dict(zip(places, items, strict=True)), told.points[list(moved)])
    if new:
        pictures, items = map(list, zip(*new.values(), strict=True))
        items = with_names(items, told.points[list(new)], detector.vocabulary)
        run = run.with_rows(items, told.points[list(new)], pictures)
    return run


def _with_same_bits(run: StoredRun, told: Tensor) -> StoredRun:
    """Rows that are `told` but for rounding become so exactly. With no origin, only bits tell."""
    if not len(told) or not run.origins[:, 0].any():
        return run
    distances, places = (each[:, 0] for each in nearest(run.embeddings, told, 1))
    same = distances <= _ROUNDING * run.embeddings.norm(dim=1)
    return replace(run, embeddings=told[places].where(same[:, None], run.embeddings))


def through_events(run: StoredRun, answers: np.ndarray, named: np.ndarray) -> np.ndarray:
    """The `answers` of the rows, and a no for the other pictures of an event that has only noes."""
    event, sighting = run.numbered.event, run.numbered.sighting
    refused = any_in(event, answers == NO) & ~any_in(event, (answers == YES) | (named >= 0))
    seen = any_in(sighting, answers != UNANSWERED)
    return np.where(refused & ~seen, NO, answers).astype(answers.dtype)


def classes_of_events(run: StoredRun, named: np.ndarray) -> np.ndarray:
    """The class that each row was `named` as, or else another frame of the same thing; or −1."""
    if not (has_name := named >= 0).any():
        return named
    event, sighting = run.numbered.event, run.numbered.sighting
    classes = np.full_like(named, -1)
    classes[event[has_name]] = named[has_name]
    classes[event[np.bincount(sighting)[sighting] > 1]] = -1  # a picture's tiles are not one thing
    return np.where(has_name, named, classes[event])


def any_in(groups: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """For each row, whether any row of its group is flagged. `groups` are as in `Numbered`."""
    flagged = np.zeros(len(groups), bool)
    flagged[groups[flags]] = True
    return flagged[groups]
