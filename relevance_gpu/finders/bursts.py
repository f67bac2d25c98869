"""A still beside one with an object may show the same visit, faintly or half hidden."""

from dataclasses import replace

from relevance_gpu.data.records import Item
from relevance_gpu.data.sequences import in_one_burst
from relevance_gpu.finders.base import Finder, Found, Frames


class DoubtInBursts(Finder):
    """What `finder` finds, but no such still is called surely empty."""

    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        self._previous: tuple[Item, Found] | None = None

    def warm_up(self, frames: Frames) -> None:
        self.finder.warm_up(frames)

    def find(self, frames: Frames) -> list[Found]:
        pairs, found = list(zip(frames.items, self.finder.find(frames), strict=True)), []
        befores, afters = [self._previous, *pairs[:-1]], [*pairs[1:], None]
        for (item, own), *beside in zip(pairs, befores, afters, strict=True):
            others = [other for other, theirs in filter(None, beside) if theirs.boxes]
            found.append(
                replace(own, unsure=own.unsure or any(in_one_burst(item, o) for o in others))
            )
        self._previous = pairs[-1]
        return found
