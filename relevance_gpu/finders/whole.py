"""Each picture is its own one object."""

from dataclasses import dataclass

from relevance_gpu.finders.base import Finder, Found, Frames


@dataclass(frozen=True)
class WholePicture(Finder):
    why: str = "taken whole"

    def find(self, frames: Frames) -> list[Found]:
        return [Found(self.why)] * len(frames.items)
