"""Finding the people in a picture that is about to be passed on, and blurring them.

The run's own boxes are not enough: a passer-by need not have been boxed. So the pictures that go
out are searched by DETR, which unlike the open-vocabulary finder also works on a small thumbnail.
"""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from relevance_gpu.data.geometry import clipped
from relevance_gpu.data.records import Box, why
from relevance_gpu.encoders.hub import load_checkpoint
from relevance_gpu.pipeline.hardware import Hardware
from relevance_gpu.sharing.detr import STRIDE, Detr
from relevance_gpu.sharing.keep import UnsafeCopyError
from relevance_gpu.store.cache import Cache

REPOSITORY = "facebook/detr-resnet-50"
EVERYTHING: Box = (0, 0, 1, 1)
TINY = 64
"""A whole picture with no side longer than this is not searched."""

_LEAST_SCORE = 0.3
_PIXELS_AT_ONCE = (2**21, 2**24)  # on a CPU, and on a GPU
_MARGIN = 0.1  # of a box's shorter side
_CELLS = 5  # of colour that are left across a blurred box

log = logging.getLogger(__name__)


class PeopleFinder:
    """Gives boxes as shares of a picture's sides. It loads its network only if it has to."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware

    def find(self, images: Sequence[Image.Image], side: int) -> list[list[Box]]:
        """The people in each image, which is searched with its longer side at `side` pixels."""
        if not images:
            return []
        inputs = [np.asarray(_resized(image, side)) for image in images]
        keys = [hashlib.sha256(b"%d" % len(each) + each.tobytes()).digest()[:16] for each in inputs]
        found = {key: json.loads(value) for key, value in self._cache.get(keys).items()}
        by_shape: dict[tuple[int, ...], dict[bytes, np.ndarray]] = defaultdict(dict)
        for key, pixels in zip(keys, inputs, strict=True):
            if key not in found:
                by_shape[pixels.shape][key] = pixels
        at_once = _PIXELS_AT_ONCE[self._hardware.device.type == "cuda"]
        for (height, width, _), waiting in by_shape.items():
            step, listed = max(1, at_once // (height * width)), list(waiting)
            for part in (listed[start : start + step] for start in range(0, len(listed), step)):
                boxes = self._search(torch.from_numpy(np.stack([waiting[key] for key in part])))
                found |= zip(part, boxes, strict=True)
                self._cache.put({key: json.dumps(found[key]).encode() for key in part})
        return [[tuple(box) for box in found[key]] for key in keys]

    def _search(self, pixels: Tensor) -> list[list[list[float]]]:
        guesses = self._hardware.infer(self._network, pixels.to(self._hardware.device)).cpu()
        return [each[each[:, 4] >= _LEAST_SCORE, :4].tolist() for each in guesses]

    @cached_property
    def _network(self) -> nn.Module:
        network = load_network().to(device := self._hardware.network_device)
        log.info("Looking for people to blur, with %s on %s.", REPOSITORY, device)
        return network

    @cached_property
    def _cache(self) -> Cache:
        return Cache({"people": REPOSITORY, "from": _LEAST_SCORE, "in": self._hardware.precision})


def load_network() -> nn.Module:
    try:
        return Detr(load_checkpoint(REPOSITORY, "model.safetensors"))
    except OSError as error:
        cause = why(error).split(". ")[0].rstrip(".")
        raise UnsafeCopyError(
            f"Cannot load {REPOSITORY}, which finds the people to blur: {cause}.\n"
            "Run this once with a network, or give --keep people."
        ) from error


def as_shares(
    box: Box | None, size: tuple[float, float], corner: tuple[float, float] = (0, 0)
) -> Box:
    """A box in pixels, as shares of a picture of that `size` whose top left is at `corner`."""
    if box is None:
        return EVERYTHING
    left, top, right, bottom = ((edge - corner[i % 2]) / size[i % 2] for i, edge in enumerate(box))
    return left, top, right, bottom


def blurred(image: Image.Image, boxes: Iterable[Box]) -> Image.Image:
    """A copy in which only a few cells of colour are left of each box, so it cannot be undone."""
    result = image.copy()
    for box in boxes:
        left, top, right, bottom = (edge * image.size[i % 2] for i, edge in enumerate(box))
        shorter = max(min(right - left, bottom - top), 1)
        pad = _MARGIN * shorter + 2
        window = clipped((left - pad, top - pad, right + pad, bottom + pad), image.size)
        part = result.crop(window)
        cell = max(shorter / _CELLS, 4)
        cells = [max(1, round(side / cell)) for side in part.size]
        small = part.resize((cells[0], cells[1]), Image.Resampling.BOX)
        result.paste(small.resize(part.size, Image.Resampling.BICUBIC), window[:2])
    return result


def _resized(image: Image.Image, side: int) -> Image.Image:
    """The sides are rounded to the network's stride, so that more pictures share a batch."""
    width, height = (max(1, round(side * s / max(image.size) / STRIDE)) for s in image.size)
    return image.convert("RGB").resize((STRIDE * width, STRIDE * height), reducing_gap=2)
