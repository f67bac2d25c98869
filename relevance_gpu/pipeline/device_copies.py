"""The copies of pictures on a GPU, which decodes JPEGs with nvJPEG and does all the resizing.

On the host, that work is over half of a triage with a GPU.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from relevance_gpu.data.geometry import clipped
from relevance_gpu.data.images import open_file
from relevance_gpu.data.records import Item
from relevance_gpu.data.stills import PlainJpeg, Still, shrink_for
from relevance_gpu.pipeline.readers import Held, PictureReader, Reading, Readings, attempt

_PIXELS_AT_ONCE = 2**28
_MOST_BYTES = 2 << 30


def decodes_jpegs(device: torch.device) -> bool:
    """Whether it can, which takes the extra `nvjpeg`."""
    return device.type == "cuda" and find_spec("torchcodec") is not None


class HeldOnDevice(Held):
    """Its pixels are tensors on `device`, and differ from the host's by a level or two."""

    def __init__(self, device: torch.device) -> None:
        share = torch.cuda.mem_get_info(device)[0] // 8 if device.type == "cuda" else _MOST_BYTES
        super().__init__(min(share, _MOST_BYTES))
        self.device, self._pixels_at_once = device, min(share // 3, _PIXELS_AT_ONCE)

    def copies(
        self, reader: PictureReader, files: list[list[Item]], each: Callable[..., Any]
    ) -> list[Readings]:
        jpegs = each(_plain_jpeg, files)
        found: dict[int, Readings] = {}
        for part in self._parts({n: jpeg for n, jpeg in enumerate(jpegs) if jpeg}):
            decoded = _decoded([jpeg.data for jpeg in part.values()], self.device)
            for (number, jpeg), pixels in zip(part.items(), decoded, strict=True):
                if pixels is not None and pixels.shape[1:] == jpeg.size[::-1]:
                    cut = partial(_copy, reader, jpeg, pixels)
                    found[number] = [attempt(cut, item) for item in files[number]]
        rest = [number for number in range(len(files)) if number not in found]
        for number, read in zip(
            rest, super().copies(reader, [files[n] for n in rest], each), strict=True
        ):
            found[number] = read if isinstance(read, Exception) else [*map(self._sent, read)]
        return [found[number] for number in range(len(files))]

    def fitted(
        self, reader: PictureReader, copies: list[Reading], each: Callable[..., Any]
    ) -> list[Reading]:
        fitted, by_shape = list(copies), defaultdict(list)
        for place, copy in enumerate(copies):
            if not isinstance(copy, Exception):
                by_shape[copy[1].shape].append((place, *copy))
        for alike in by_shape.values():
            pixels = torch.stack([each for _, _, each in alike]).permute(0, 3, 1, 2)
            resized = _resized(pixels, reader.size, reader.size)
            for (place, details, _), row in zip(alike, resized.unbind(), strict=True):
                fitted[place] = details, row
        return fitted

    def _sent(self, copy: Reading) -> Reading:
        if isinstance(copy, Exception):
            return copy
        return copy[0], torch.tensor(copy[1]).to(self.device, non_blocking=True)

    def _parts(self, jpegs: dict[int, PlainJpeg]) -> Iterator[dict[int, PlainJpeg]]:
        """As many as there is room to decode together. One that is too large is in none."""
        parts: dict[int, dict[int, PlainJpeg]] = defaultdict(dict)
        pixels = 0
        for number, jpeg in jpegs.items():
            if (area := jpeg.size[0] * jpeg.size[1]) <= self._pixels_at_once // 4:
                pixels += area
                parts[pixels // self._pixels_at_once][number] = jpeg
        yield from parts.values()


def _plain_jpeg(items: list[Item]) -> PlainJpeg | None:
    """None for any other file, and for a faulty one: the host will say what is wrong with it."""

    def read() -> PlainJpeg | None:
        with open_file(str(items[0].path)) as picture:
            return picture.plain_jpeg() if isinstance(picture, Still) else None

    found = attempt(read) if items[0].seconds is None else None
    return None if isinstance(found, Exception) else found


def _decoded(files: list[bytearray], device: torch.device) -> list[Tensor | None]:
    """Upright pixels [3, H, W], or None for a file that the decoder refuses."""
    from torchcodec.decoders import decode_jpeg

    encoded = [torch.frombuffer(file, dtype=torch.uint8) for file in files]
    try:
        return [*decode_jpeg(encoded, device=device)]
    except RuntimeError:
        return [None] if len(files) == 1 else [_decoded([file], device)[0] for file in files]


def _copy(reader: PictureReader, jpeg: PlainJpeg, pixels: Tensor, item: Item) -> Reading:
    """As the reader's own, from a whole picture's upright pixels [3, H, W]."""
    left, top, right, bottom = window = clipped(reader.window(jpeg.size, item), jpeg.size)
    part, side = pixels[None, :, top:bottom, left:right], reader.side(item)
    if (shrink := shrink_for(window, side)) > 1:
        part = avg_pool2d(part.float(), shrink, ceil_mode=True)
    copy = _resized(part, min(part.shape[2], side), min(part.shape[3], side))[0]
    return jpeg.facts | {"size": jpeg.size}, copy.clone()  # a view would keep the whole picture


def _resized(pixels: Tensor, height: int, width: int) -> Tensor:
    """From [B, 3, H, W] to uint8 [B, height, width, 3], with Pillow's bicubic filter."""
    if pixels.shape[2:] != (height, width):
        pixels = interpolate(pixels.float(), (height, width), mode="bicubic", antialias=True)
    if pixels.is_floating_point():
        pixels = pixels.round_().clamp_(0, 255).byte()
    return pixels.permute(0, 2, 3, 1)
