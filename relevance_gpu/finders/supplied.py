"""Boxes that came with the source, from a manifest or another program."""

from collections.abc import Mapping
from dataclasses import dataclass

from relevance_gpu.data.records import Item
from relevance_gpu.finders.base import Finder, Found, Frames


@dataclass(frozen=True)
class SuppliedBoxes(Finder):
    given: Mapping[str, list[Item]]
    """By a picture's id, an item for each of its boxes."""
    otherwise: Finder
    """Searches the pictures that have none."""

    def warm_up(self, frames: Frames) -> None:
        if (rest := self._rest(frames)).items:
            self.otherwise.warm_up(rest)

    def find(self, frames: Frames) -> list[Found]:
        rest = self._rest(frames)
        searched = iter(self.otherwise.find(rest) if rest.items else ())
        return [self._of(i) if i.id in self.given else next(searched) for i in frames.items]

    def _of(self, picture: Item) -> Found:
        boxed = self.given[picture.id]
        return Found(
            "with supplied boxes", [i.box for i in boxed if i.box], [i.label for i in boxed]
        )

    def _rest(self, frames: Frames) -> Frames:
        return frames.only([item for item in frames.items if item.id not in self.given])
