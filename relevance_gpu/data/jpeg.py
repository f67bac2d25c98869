"""JPEG files that end early. Some trail cameras never write the last few bytes."""

import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

from relevance_gpu.errors import InputError

MOST_MISSING = 0.02
"""The share of a picture's rows that may be missing."""

_SCAN, _END = b"\xff\xda", b"\xff\xd9"
_MISSING_GREY = 128  # what the decoder draws for a block that it has no data for
# The header of a progressive file's last pass: the last bit of the finest detail in brightness.
_LAST_PASS = re.compile(rb"\xff\xda\x00\x08\x01\x01..\x3f[\x00\x10]", re.DOTALL)


def is_whole(data: bytearray) -> bool:
    """Whether a JPEG's last scan has its end. An earlier end is that of a thumbnail."""
    return (end := data.rfind(_END)) > 0 and data.find(_SCAN, end) < 0


def mended(path: str) -> Image.Image:
    """The cut JPEG at `path`, opened with an end put to it. One that lacks much is refused."""
    data = Path(path).read_bytes() + _END
    with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
        if image.info.get("progressive") and not _LAST_PASS.search(data):
            raise InputError("The file is truncated: the picture's finer detail is missing.")
        image.draft("L", (1, 1))  # a pixel for each block of 8×8
        drawn = np.flatnonzero((np.asarray(image.convert("L")) != _MISSING_GREY).any(1))
        missing = 1 - (drawn.max(initial=-1) + 1) / image.height
    if missing > MOST_MISSING:
        raise InputError(
            f"The file is truncated: the last {missing:.0%} of the picture is missing."
        )
    return Image.open(io.BytesIO(data), formats=["JPEG"])
