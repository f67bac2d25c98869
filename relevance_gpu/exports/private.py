"""Taking the people and the positions out of a data set or a video."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import torch
from PIL import ExifTags, Image

from relevance_gpu.data.geometry import Size
from relevance_gpu.data.records import Box, Item
from relevance_gpu.exports.finds import Record
from relevance_gpu.exports.output import remark
from relevance_gpu.pipeline.hardware import Hardware
from relevance_gpu.sharing.keep import Keep
from relevance_gpu.sharing.people import TINY, PeopleFinder, as_shares, blurred

Frames = Iterable[tuple[float, Image.Image]]

_STILL_SIDE, _CLIP_SIDE = 800, 512
_EVERY = 0.5  # seconds between the frames of a clip that are searched
_LEAST_SIDE, _MUCH_LARGER = 224, 1.5


def people_in(finder: PeopleFinder, images: Sequence[Image.Image], side: int) -> list[list[Box]]:
    """A small picture is also searched at its own size, since enlarging it hides who is near."""
    found = finder.find(images, side)
    sides = [max(*image.size, _LEAST_SIDE) for image in images]
    for own in {each for each in sides if _MUCH_LARGER * each <= side}:
        places = [place for place, each in enumerate(sides) if each == own]
        for place, boxes in zip(places, finder.find([images[p] for p in places], own), strict=True):
            found[place] += boxes
    return found


class Privacy:
    """What one export hides, and how much it has hidden."""

    def __init__(self, keep: Keep, device: torch.device) -> None:
        self.keep, self._count = keep, 0
        # Pictures come one at a time, and in integers each would get a single thread.
        self._finder = PeopleFinder(Hardware.of(device, 32))

    @property
    def remark(self) -> str:
        sentence = "People are blurred in {}, which --keep people prevents."
        return remark(self._count, "file", sentence)

    def still(self, image: Image.Image, record: Record, size: Size) -> Image.Image:
        """A copy of the pixels alone, since a file's other parts hold positions and previews.

        `image` may be smaller than the `size` that the record's boxes were measured at.
        """
        boxes = [] if self.keep.people else [as_shares(box, size) for box in record.people]
        boxes += [] if self._leaves(image) else people_in(self._finder, [image], _STILL_SIDE)[0]
        self._count += bool(boxes)
        (copy := blurred(image, boxes)).info = {}
        return copy

    def exif(self, item: Item) -> Image.Exif:
        """The picture's position, if that is to be kept."""
        exif = Image.Exif()
        if self.keep.positions and item.latitude is not None and item.longitude is not None:
            exif[ExifTags.IFD.GPSInfo] = {
                **{1: "NS"[item.latitude < 0], 2: _sexagesimal(item.latitude)},
                **{3: "EW"[item.longitude < 0], 4: _sexagesimal(item.longitude)},
            }
        return exif

    def clip(self, frames: Frames) -> Iterator[tuple[float, Image.Image]]:
        """A person is blurred all the way between two searches, and for one interval more."""
        held: list[tuple[float, Image.Image]] = []  # since the last search
        earlier: list[Box] = []
        last: list[Box] = []
        searched, anyone = -_EVERY, False

        def released() -> Iterator[tuple[float, Image.Image]]:
            nonlocal earlier, last, anyone
            now = people_in(self._finder, [held[-1][1]], _CLIP_SIDE)[0]
            boxes = _swept(last or earlier, now)
            yield from ((seconds, blurred(image, boxes)) for seconds, image in held)
            held.clear()
            earlier, last, anyone = last, now, anyone or bool(now)

        for seconds, image in frames:
            if self._leaves(image):
                yield seconds, image
                continue
            held.append((seconds, image))
            if seconds - searched >= _EVERY:
                searched = seconds
                yield from released()
        if held:
            yield from released()
        self._count += anyone

    def _leaves(self, image: Image.Image) -> bool:
        return self.keep.people or max(image.size) <= TINY


def _swept(before: list[Box], after: list[Box]) -> list[Box]:
    """Where these people may have been in between.

    Two boxes within a body's length of each other are joined. One who is seen on one side alone is
    coming or going, and so gets room on both sides.
    """
    boxes, joined = [], set()
    for one, other in product(before, after):
        reach = max(one[3] - one[1], other[3] - other[1])
        if max(abs(a - b) for a, b in zip(one, other, strict=True)) <= reach:
            corners = *map(min, one[:2], other[:2]), *map(max, one[2:], other[2:])
            boxes.append((corners[0], corners[1], corners[2], corners[3]))
            joined |= {one, other}
    for left, top, right, bottom in {*before, *after} - joined:
        room = max(right - left, (bottom - top) / 2)
        boxes.append((left - room, top, right + room, bottom))
    return boxes


def _sexagesimal(degrees: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(3600 * abs(degrees), 60)
    return *divmod(minutes, 60), seconds
