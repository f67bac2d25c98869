"""Pictures for the pages: an object's crop, and the frame that it is in."""

import base64
import io
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any

from PIL import Image

from relevance_gpu.data.geometry import Size, Window, clipped
from relevance_gpu.data.images import Picture, open_picture
from relevance_gpu.data.records import Box, Item
from relevance_gpu.data.resizing import resized
from relevance_gpu.data.sound import SOUND_SUFFIXES
from relevance_gpu.errors import InputError

SIZE = 160
_FRAME = 640
_MARGIN = 1.1
_LEAST_SIDE = 48  # pixels: a speck is recognised by what is round it
_MOSAIC = 120_000_000  # pixels: more than any camera's frame
_LEAST_WINDOW = 2048

Opener = Callable[[Item], AbstractContextManager[Picture]]


def is_sound(path: str) -> bool:
    return path.lower().endswith(tuple(SOUND_SUFFIXES))


def is_mosaic(size: Size) -> bool:
    return size[0] * size[1] > _MOSAIC


def window_of(box: Box | None, size: Size) -> Window:
    """The part of a picture that is shown round an object: all of it, unless it is a mosaic."""
    if box is None or not is_mosaic(size):
        return clipped(None, size)
    return clipped(square_round(box, size, 3, _LEAST_WINDOW), size)


def frame_of(picture: Picture, window: Box, size: int) -> Image.Image:
    """A window of a picture. A JPEG is decoded more quickly when it is asked for as a whole."""
    return _shrunk(picture, None if window == (0, 0, *picture.size) else window, size)


def webp(picture: Image.Image, quality: int = 70) -> bytes:
    encoded = io.BytesIO()
    picture.save(encoded, "WEBP", quality=quality, method=2)
    return encoded.getvalue()


def crop_of(item: Item, size: int, opened: Opener = open_picture) -> Image.Image:
    """The thumbnail of an object, with no side longer than `size`."""
    with opened(item) as picture:
        return _crop(picture, item, size)


def data_urls(
    items: list[Item], size: int = SIZE, opened: Opener = open_picture
) -> list[str | None]:
    """Each item's thumbnail as a `data:` URL; None where it has no file, or no longer has one."""
    return [each.get("src") for each in inlined(items, size, opened=opened)]


def inlined(
    items: list[Item], size: int = SIZE, framed: int = 0, opened: Opener = open_picture
) -> list[dict[str, Any]]:
    """Each item's thumbnail, `src`. The first `framed` also get a `frame` and its `window`.

    A picture is decoded once, however many of the items are in it.
    """
    found: list[dict[str, Any]] = [{} for _ in items]
    pictures = defaultdict(list)
    for place, item in enumerate(items):
        if item.path is not None:
            pictures[item.id, item.path, item.seconds, item.content].append(place)

    def draw(places: list[int]) -> None:
        boxed = [(place, box) for place in places if (box := items[place].box)]
        with opened(replace(items[places[0]], box=None)) as picture:
            for place in places:
                found[place]["src"] = data_url(_crop(picture, items[place], size))
            firsts = {window_of(box, picture.size): p for p, box in boxed[::-1] if p < framed}
            for window, place in firsts.items():
                frame = data_url(frame_of(picture, window, _FRAME))
                found[place] |= {"frame": frame, "window": window}

    def attempt(places: list[int]) -> None:
        with suppress(InputError, OSError):
            draw(places)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(attempt, pictures.values()))
    return found


def _crop(picture: Picture, item: Item, size: int) -> Image.Image:
    if is_sound(item.path or ""):
        return picture.read().resize((size, size))
    box = item.box and cropped_round(item.box, picture.size)
    return _shrunk(picture, box, size)


def _shrunk(picture: Picture, box: Box | None, size: int) -> Image.Image:
    """A part of a picture, with no side longer than `size`. It may be the picture's own image."""
    left, top, right, bottom = box or (0, 0, *picture.size)
    short, long = sorted((right - left, bottom - top))
    part = picture.read(box, max(1, int(size * short / long)))
    if (scale := size / max(part.size)) >= 1:
        return part
    width, height = (max(1, round(scale * side)) for side in part.size)
    return Image.fromarray(resized(part, (width, height)))


def cropped_round(box: Box, size: Size) -> Box:
    """The part of a picture that an object's thumbnail shows."""
    return square_round(box, size, _MARGIN, _LEAST_SIDE)


def square_round(box: Box, size: Size, margin: float, least: int) -> Box:
    """A square `margin` times as large as `box`, moved and cut to lie inside the picture."""
    side = max(margin * max(box[2] - box[0], box[3] - box[1]), least)
    width, height = min(side, size[0]), min(side, size[1])
    left = min(max((box[0] + box[2] - width) / 2, 0), size[0] - width)
    top = min(max((box[1] + box[3] - height) / 2, 0), size[1] - height)
    return left, top, left + width, top + height


def data_url(picture: Image.Image) -> str:
    return f"data:image/webp;base64,{base64.b64encode(webp(picture)).decode()}"
