"""Pictures and paths that a Python program hands over.

A picture is written to a scratch file without loss. From there it is cached, shared among processes
and shown in the pages exactly as any other file is.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base
from torch import Tensor

from relevance_gpu.data.colour import to_rgb
from relevance_gpu.data.exif import time_and_place
from relevance_gpu.data.geometry import upright
from relevance_gpu.data.limits import check_count
from relevance_gpu.data.records import Item, path_id
from relevance_gpu.errors import InputError


def is_picture(given: Any) -> bool:
    """Whether `given` is one picture. A matrix of floats is not: it holds embeddings."""
    if isinstance(given, np.ndarray | Tensor):
        return given.ndim == 3 or (given.ndim == 2 and "uint" in str(given.dtype))
    return isinstance(given, Image.Image)


def list_given(entries: Iterable[Any], scratch: Path, first: int = 0) -> list[Item]:
    """An item for each entry. A path is its own id, and a picture's is its place, from `first`."""
    items = []
    for place, entry in enumerate(entries, first):
        check_count(place + 1, "The list")
        if isinstance(entry, str | os.PathLike):
            path = Path(entry).expanduser().absolute()
            items.append(Item(path_id(Path(entry).as_posix()), path=str(path)))
        else:
            (image, facts), path = upright_rgb(entry, place), scratch / f"{place}.png"
            image.save(path, compress_level=0)
            items.append(Item(str(place), path=str(path), **facts))
    return items


def upright_rgb(entry: Any, place: int) -> tuple[Image.Image, dict[str, Any]]:
    """The pixels of a list's entry, and its time and place as fields of an `Item`."""
    if not is_picture(entry):
        raise InputError(
            f"Entry {place} of the list is no picture. Give paths, PIL images, or arrays "
            "[height, width, 3] of uint8. Give embeddings as one array [N, D]."
        )
    image = entry if isinstance(entry, Image.Image) else _as_image(entry, place)
    facts = time_and_place(image)
    image.load()  # turns a TIFF, and drops its tag
    pixels = np.asarray(to_rgb(upright(image, image.getexif().get(Base.Orientation))))
    return Image.fromarray(pixels), facts


def _as_image(array: np.ndarray | Tensor, place: int) -> Image.Image:
    """Channels may come last, as in NumPy, or first, as in PyTorch. Floats lie in [0, 1]."""
    if isinstance(array, Tensor):
        array = (array.float() if array.is_floating_point() else array).numpy(force=True)
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4):
        array = np.moveaxis(array, 0, 2)
    if array.size == 0 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"Picture {place} is empty, or does not have 1, 3 or 4 channels.")
    array = array[:, :, 0] if array.shape[2:] == (1,) else array
    if array.dtype == np.uint8 or (array.dtype == np.uint16 and array.ndim == 2):
        return Image.fromarray(array)
    top = 1 if array.dtype.kind == "f" else 255
    if not 0 <= array.min() <= array.max() <= top:
        raise InputError(
            f"Picture {place} has values outside 0 to {top}. Give uint8, or floats from 0 to 1, "
            "and do not normalise them: the encoder does that."
        )
    return Image.fromarray((array * (255 / top)).round().astype(np.uint8))
