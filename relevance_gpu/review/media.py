"""Serving pictures and sounds. A request gives a row's number, and so never names a path."""

import io
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from flask import Blueprint, Response, abort, request, send_file
from PIL import Image, ImageDraw

from relevance_gpu.data.geometry import Size, Window
from relevance_gpu.data.images import open_picture
from relevance_gpu.data.records import Box, Item
from relevance_gpu.data.thumbnails import SIZE, crop_of, frame_of, is_sound, webp, window_of
from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import file_stamp
from relevance_gpu.store.pictures import Pictures

_ENLARGED = 1600
# The token is new with each review, and the page adds a box to the address where one can change.
_CACHED = {"Cache-Control": "private, max-age=86400, immutable"}


def media_routes(item_at: Callable[[int], Item], pictures: Callable[[], Pictures]) -> Blueprint:
    """`item_at` gives the object that a request is about, and `pictures` those of its run."""
    routes = Blueprint("media", __name__)
    small = lru_cache(4096)(lambda item: webp(crop_of(item, 2 * SIZE, pictures().open)))

    def with_file(row: int) -> Item:
        if (item := item_at(row)).path is None:
            abort(404)
        return item

    @routes.get("/thumbnail/<int:row>")
    def thumbnail(row: int) -> Response:
        return Response(small(with_file(row)), mimetype="image/webp", headers=_CACHED)

    @routes.get("/frame/<int:row>")
    def frame(row: int) -> Response:
        """The picture round the object, or the `window` of it that a person has zoomed in on."""
        with pictures().open(item := with_file(row)) as picture:
            window = request.args.get("window", None, _box) or window_of(item.box, picture.size)
            return _jpeg(frame_of(picture, window, _ENLARGED))

    @routes.get("/picture/<int:row>")
    def boxed(row: int) -> Response:
        """The picture round the object, with its box drawn in."""
        with pictures().open(item := with_file(row)) as picture:
            left, top, right, _ = window = window_of(item.box, picture.size)
            image = frame_of(picture, window, _ENLARGED).copy()
        if item.box:
            scale, corner = image.width / (right - left), (left, top, left, top)
            box = [scale * (side - start) for side, start in zip(item.box, corner, strict=True)]
            ImageDraw.Draw(image).rectangle(box, None, "#e2560d", max(image.size) // 400 + 1)
        return Response(webp(image, quality=90), mimetype="image/webp", headers=_CACHED)

    @routes.get("/sound/<int:row>")
    def sound(row: int) -> Response:
        if not is_sound(path := str(pictures().original(with_file(row)).path)):
            abort(404)
        # The file's own name may be one that no header can carry.
        return send_file(path, download_name=f"sound{Path(path).suffix}", etag=False)

    return routes


def shown_window(item: Item, pictures: Pictures) -> Window:
    """The pixels that an item's `frame` shows. A video's frames are all of one size."""
    try:
        path = pictures.original(item).path
    except InputError:
        with pictures.open(item) as kept:
            return window_of(item.box, kept.size)
    seconds = None if item.seconds is None else 0.0
    return window_of(
        item.box, _size(Item("", path=path, seconds=seconds), file_stamp(Path(str(path))))
    )


@lru_cache(1024)
def _size(item: Item, _stamp: object) -> Size:
    with open_picture(item) as picture:
        return picture.size


def _box(text: str) -> Box:
    left, top, right, bottom = map(int, text.split(","))
    if right <= left or bottom <= top:
        abort(400, "That window is empty.")
    return left, top, right, bottom


def _jpeg(image: Image.Image) -> Response:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=90)
    return Response(encoded.getvalue(), mimetype="image/jpeg", headers=_CACHED)
