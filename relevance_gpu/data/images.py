"""Opening pictures: upright, in RGB, and no larger than the caller needs."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pillow_heif
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base

from relevance_gpu.data.colour import to_rgb
from relevance_gpu.data.limits import MAX_PIXELS, check_pixels
from relevance_gpu.data.records import Box, Item, why
from relevance_gpu.data.sound import SOUND_SUFFIXES, log_mel
from relevance_gpu.data.video import Video
from relevance_gpu.errors import InputError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
    | {".heic", ".heif", ".avif"}
)
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")
_UPRIGHT = {  # what undoes each EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below a 200-megapixel phone's


@contextmanager
def open_image(path: str) -> Iterator[Image.Image]:
    """An image with only its header read. A fault in the file, now or later, is an InputError."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            check_pixels(*image.size)
            yield image
    except UnidentifiedImageError as error:
        raise InputError("Not an image, or its header is damaged.") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"The picture is over the limit of {MAX_PIXELS:,} pixels.") from error
    except Exception as error:  # decoders raise all kinds on damage; one file must not end a run
        raise InputError(why(error)) from error


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Width and height of an opened image, once turned as its EXIF tag says."""
    # Pillow reports a TIFF's size as already turned.
    on_its_side = image.format != "TIFF" and image.getexif().get(Base.Orientation) in (5, 6, 7, 8)
    return (image.height, image.width) if on_its_side else image.size


def decode(image: Image.Image, at_least: int | None = None) -> Image.Image:
    """An opened image's pixels, upright and in RGB.

    Given `at_least`, a JPEG is decoded at ½, ¼ or ⅛ scale if both sides stay that long.
    """
    if at_least is not None:
        image.draft(None, (at_least, at_least))
    image.load()  # turns a TIFF, and drops its tag
    # Pillow's exif_transpose also writes all the tags back, and fails on any that is malformed.
    turn = _UPRIGHT.get(image.getexif().get(Base.Orientation, 1))
    return to_rgb(image if turn is None else image.transpose(turn))


def crop(picture: Image.Image, box: Box | None) -> Image.Image:
    """The part of `box` that lies inside the picture; all of the picture for None."""
    if box is None:
        return picture
    left, top = (max(0, math.floor(edge)) for edge in box[:2])
    right, bottom = min(picture.width, math.ceil(box[2])), min(picture.height, math.ceil(box[3]))
    if right <= left or bottom <= top:
        raise InputError(f"The box {box} is outside the {picture.width}×{picture.height} picture.")
    return picture.crop((left, top, right, bottom))


def load_picture(item: Item, at_least: int | None = None) -> Image.Image:
    """The whole picture behind `item`: an image, a video frame, or a sound's spectrogram."""
    if item.path is None:
        raise InputError(f"{item.id} was embedded elsewhere, so there is no picture of it.")
    if Path(item.path).suffix.lower() in SOUND_SUFFIXES:
        return Image.fromarray((255 * log_mel(item.path).flip(0)).byte().numpy()).convert("RGB")
    if item.seconds is not None:
        with Video(item.path) as video:
            return video.frame_at(item.seconds)
    with open_image(item.path) as image:
        return decode(image, at_least)


def thumbnail(item: Item, size: int) -> Image.Image:
    """The picture, cropped to the item's box, with no side longer than `size`."""
    picture = crop(load_picture(item, size if item.box is None else None), item.box)
    if Path(item.path or "").suffix.lower() in SOUND_SUFFIXES:
        return picture.resize((size, size))
    picture.thumbnail((size, size))
    return picture
