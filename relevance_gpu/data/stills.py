"""Ordinary photographs, which Pillow decodes whole."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pillow_heif
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base

from relevance_gpu.data.colour import to_rgb
from relevance_gpu.data.exif import time_and_place
from relevance_gpu.data.geometry import Size, Window, clipped, turned_size, upright
from relevance_gpu.data.jpeg import is_whole, mended
from relevance_gpu.data.limits import MAX_PIXELS, check_pixels
from relevance_gpu.data.records import Box, why
from relevance_gpu.errors import InputError

CUT_NOTE = "The file lacks its last bytes, and was read without them."

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below a 200-megapixel phone's


class PlainJpeg(NamedTuple):
    """A whole, baseline JPEG in grey or ordinary colour, which any decoder reads alike."""

    data: bytearray
    size: Size
    """Upright."""
    facts: dict[str, Any]


class Still:
    """An open photograph. Its pixels are decoded when they are first asked for."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._note: dict[str, str] = {}
        self._opened = ExitStack()
        self._image, self._decoded = self._open(), False
        self._stored_size = self._image.size
        self._scales: dict[int, Image.Image] = {}

    def close(self) -> None:
        self._opened.close()

    @cached_property
    def orientation(self) -> Any:
        """The EXIF orientation that is left to apply. Pillow turns a TIFF itself."""
        with decoding():
            is_tiff = self._image.format == "TIFF"
            return None if is_tiff else self._image.getexif().get(Base.Orientation)

    @property
    def size(self) -> tuple[int, int]:
        return turned_size(self._stored_size, self.orientation)

    @property
    def facts(self) -> dict[str, Any]:
        return self._tags | self._note

    def read(self, box: Box | None = None, at_least: int | None = None) -> Image.Image:
        """See `Picture.read`. A JPEG is decoded at ½, ¼ or ⅛ scale where that is enough."""
        window = clipped(box, self.size)
        shrink = shrink_for(window, at_least) if at_least and self._is_jpeg else 1
        if shrink not in self._scales:
            self._scales[shrink] = self._decode(shrink)
        image = self._scales[shrink]
        if box is None:
            return image
        scale = image.width / self.size[0]
        left, top, right, bottom = (round(scale * edge) for edge in window)
        return image.crop((left, top, min(right, image.width), min(bottom, image.height)))

    def plain_jpeg(self) -> PlainJpeg | None:
        """The file undecoded, if it is one."""
        info = self._image.info
        if not self._is_jpeg or self._image.mode not in ("RGB", "L") or info.get("progressive"):
            return None
        in_rgb = info.get("adobe_transform") == 0 or self._image.layer[0][0] == ord("R")  # type: ignore[attr-defined]
        if in_rgb or not is_whole(data := bytearray(Path(self._path).read_bytes())):
            return None
        return PlainJpeg(data, self.size, self.facts)

    @cached_property
    def _tags(self) -> dict[str, Any]:
        with decoding():
            return time_and_place(self._image)

    @property
    def _is_jpeg(self) -> bool:
        return self._image.format in ("JPEG", "MPO")

    def _open(self) -> Image.Image:
        with decoding():
            image = self._opened.enter_context(Image.open(self._path, formats=_FORMATS))
            check_pixels(*image.size)
            return image

    def _decode(self, shrink: int) -> Image.Image:
        if not self._is_jpeg:
            _ = self._tags  # a TIFF's can be read only while its file is open
        if self._decoded:  # at another scale
            self._image = self._open()
        self._decoded = True
        with decoding():
            try:
                image = _loaded(self._image, shrink)
            except OSError as error:
                if not (self._is_jpeg and "truncated" in str(error)):
                    raise
                image, self._note = _loaded(mended(self._path), shrink), {"note": CUT_NOTE}
            # Pillow's exif_transpose also writes the tags back, and fails on any malformed one.
            return to_rgb(upright(image, self.orientation))


def shrink_for(window: Window, at_least: int) -> int:
    """The most, of 1, 2, 4 and 8, that leaves both sides of a window that long."""
    spare = min(window[2] - window[0], window[3] - window[1]) // at_least
    return next((each for each in (8, 4, 2) if each <= spare), 1)


def _loaded(image: Image.Image, shrink: int) -> Image.Image:
    if shrink > 1:
        image.draft(None, (image.width // shrink, image.height // shrink))
    image.load()
    return image


@contextmanager
def decoding() -> Iterator[None]:
    """Turns a fault in a picture's file into an InputError."""
    try:
        yield
    except UnidentifiedImageError as error:
        raise InputError("Not an image, or its header is damaged.") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"The picture is over the limit of {MAX_PIXELS:,} pixels.") from error
    except Exception as error:  # decoders raise all kinds on damage; one file must not end a run
        raise InputError(why(error)) from error
