"""A user's own finder, as a function from a picture to its boxes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from relevance_gpu.data.records import Box, Item
from relevance_gpu.errors import InputError
from relevance_gpu.finders.base import Finder, Found, Frames


@dataclass(frozen=True)
class ByFunction(Finder):
    """`function` gives boxes [N, 4] in pixels, or None to take the picture whole."""

    function: Callable[[Image.Image], Any]

    def find(self, frames: Frames) -> list[Found]:
        def searched(items: Sequence[Item]) -> list[Found]:
            how = "searched by your finder"
            return [Found(how, self._boxes(item, frames.image(item))) for item in items]

        return frames.shared(searched, frames.items)

    def _boxes(self, item: Item, image: Image.Image) -> list[Box] | None:
        if (given := self.function(image)) is None:
            return None
        try:
            boxes = np.array(given.tolist() if isinstance(given, Tensor) else given, float)
        except (TypeError, ValueError):
            boxes = np.full(1, np.nan)
        if boxes.size == 0:
            return []
        if boxes.shape[1:] == (4,):
            boxes = boxes.clip(0, [*image.size, *image.size])
            if (boxes[:, 2:] > boxes[:, :2]).all() and boxes.max() > 1:
                return [tuple(box) for box in boxes.tolist()]
        raise InputError(
            f"The finder's boxes for {item.id} cannot be used. Return a row for each object: "
            "left, top, right and bottom, in pixels and within the picture."
        )
