"""Labelled examples: the object is the one thing that the picture is an example of."""

import logging
from collections.abc import Sequence
from statistics import median, median_low

import torch

from relevance_gpu.data.records import Item
from relevance_gpu.finders.auto import (
    ONE_SUBJECT,
    SMALL,
    TINY,
    TOO_SMALL,
    warn_of_whole_pictures,
)
from relevance_gpu.finders.base import Finder, Found, Frames, NoFinderError, on_host, spread
from relevance_gpu.finders.boxes import as_boxes, placed
from relevance_gpu.finders.candidates import Detectors
from relevance_gpu.finders.networks import owl, patches
from relevance_gpu.finders.networks.layouts import Layouts, recurring
from relevance_gpu.finders.open_vocabulary import OpenVocabulary, likely, understood
from relevance_gpu.finders.whole import WholePicture

log = logging.getLogger(__name__)

CROWDED = "taken whole for showing many things from afar"

_GLANCES = 24  # the examples that say what kind of picture they all are
_CLOSE_UP = 0.3  # the share of a picture that a subject fills when there is nothing to crop
_NAMED, _RIVAL = 0.15, 0.6  # the chance that a class's name needs, and a rival's share of the best


class Subjects(Finder):
    """The one thing in each picture that draws most attention."""

    def __init__(self, detectors: Detectors) -> None:
        self.detectors = detectors

    def find(self, frames: Frames) -> list[Found]:
        how = f"with one subject each, searched by {patches.REPOSITORY}"
        glances = self.detectors.glances(frames, frames.items)
        return [
            Found(how, placed(glance.subject, (0, 0, *frames.size(item))) if glance else None)
            for item, glance in zip(frames.items, glances, strict=True)
        ]


class ByName(Finder):
    """The things that an example's class is the word for, or else what `otherwise` finds."""

    def __init__(self, otherwise: Finder) -> None:
        self.otherwise = otherwise

    def find(self, frames: Frames) -> list[Found]:
        names = list(dict.fromkeys(map(_name, frames.items)))
        network, named = owl.WordBoxes([[name] for name in names]), []
        for item, row in zip(frames.items, on_host(frames.run(network)), strict=True):
            boxes = []
            if row is not None and item.label:
                shares, odds = network.split(row)
                chances = odds[names.index(_name(item))].sigmoid()
                best = likely(shares, chances, max(_NAMED, _RIVAL * float(chances.max())))
                boxes = placed(as_boxes(best), (0, 0, *frames.size(item)))
            named.append(boxes)
        rest = [item for item, boxes in zip(frames.items, named, strict=True) if not boxes]
        searched = iter(self.otherwise.find(frames.only(rest)) if rest else ())
        how = f"searched for the class by {owl.REPOSITORY}"
        return [Found(how, boxes) if boxes else next(searched) for boxes in named]


class AutoForExamples(Finder):
    """Examples are few and chosen one by one, so they have no usual view, and are all alike."""

    def __init__(self, detectors: Detectors) -> None:
        self.detectors = detectors

    def find(self, frames: Frames) -> list[Found]:
        try:
            finder = self._finder(frames, spread(frames.items, _GLANCES))
            return finder.find(frames) if finder else [Found(CROWDED)] * len(frames.items)
        except NoFinderError as error:
            warn_of_whole_pictures(error)
            return WholePicture().find(frames)

    def _finder(self, frames: Frames, some: list[Item]) -> Finder | None:
        if (side := median(max(frames.size(item)) for item in some)) < TINY:
            return TOO_SMALL
        layouts = [row for row in frames.run(Layouts(), some) if row is not None]
        fixed = bool(layouts) and bool(recurring(torch.stack(layouts)).any())
        if side < SMALL:
            return Subjects(self.detectors) if fixed else TOO_SMALL
        glances = self.detectors.glances(frames, some)
        if filled := median_low([glance.filled for glance in glances if glance] or [0]):
            if fixed:
                return Subjects(self.detectors)
            return ONE_SUBJECT if filled >= _CLOSE_UP else ByName(Subjects(self.detectors))
        seen = self.detectors.candidates(frames, some)
        if _most([understood(each) for each in seen if each]):
            return ByName(OpenVocabulary(self.detectors))
        return Subjects(self.detectors) if fixed else None


def _name(item: Item) -> str:
    return (item.label or "").replace("_", " ").lower()


def _most(votes: Sequence[bool]) -> bool:
    return 2 * sum(votes) >= len(votes) > 0
