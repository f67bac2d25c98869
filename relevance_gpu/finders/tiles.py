"""Overlapping squares that cover each picture, so that a small object fills much of one."""

import math
from dataclasses import dataclass

from relevance_gpu.data.limits import MAX_TILES
from relevance_gpu.data.records import Box
from relevance_gpu.errors import InputError
from relevance_gpu.finders.base import Finder, Found, Frames


@dataclass(frozen=True)
class Tiles(Finder):
    side: int

    def find(self, frames: Frames) -> list[Found]:
        return [
            Found(
                "cut into tiles",
                [] if i.box else tile_boxes(*frames.size(i), self.side),
                tiles=True,
            )
            for i in frames.items
        ]


def tile_boxes(width: int, height: int, tile: int) -> list[Box]:
    """Squares of `tile` pixels that cover the picture; none if one would be all of it.

    Neighbours overlap by at least half, so an object half a tile wide lies whole in some tile, and
    one of two thirds loses at most an eighth of its width and of its height.
    """
    lefts, tops = _starts(width, tile), _starts(height, tile)
    count = len(lefts) * len(tops)
    if count > MAX_TILES:
        raise InputError(
            f"{width}×{height} makes {count:,} tiles, over the limit of {MAX_TILES:,}. "
            "Use a larger --tile."
        )
    if count == 1:
        return []
    return [(x, y, min(x + tile, width), min(y + tile, height)) for y in tops for x in lefts]


def _starts(length: int, tile: int) -> list[int]:
    if length <= tile:
        return [0]
    steps = math.ceil((length - tile) / (tile // 2))
    return [(length - tile) * step // steps for step in range(steps + 1)]
