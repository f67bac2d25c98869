"""The parts of each camera's picture that the user has said to ignore."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import yaml
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from relevance_gpu.data.geometry import Size
from relevance_gpu.data.records import Box, Item, as_label
from relevance_gpu.data.text import read_lines
from relevance_gpu.errors import InputError

Shape = tuple[tuple[float, float], ...]
"""A polygon's corners: in pixels or, if none is above 1, as shares of the picture's sides."""

_GRID = 512
_FORM = 'Give each camera a list of zones, such as  north: [[0, 1400, 2048, 1536]]  or  "*": […].'


@dataclass(frozen=True)
class Zone:
    """What is ignored in one picture."""

    shapes: tuple[Shape, ...] = ()
    size: Size = (1, 1)

    def hides(self, boxes: Sequence[Box] | Tensor) -> Tensor:
        """Whether at least half of each box is ignored."""
        if not (self.shapes and len(boxes)):
            return torch.zeros(len(boxes), dtype=torch.bool)
        cells = torch.as_tensor(boxes).cpu() * _GRID / torch.tensor(self.size).repeat(2)
        starts = cells[:, :2].floor().clamp(0, _GRID - 1).int().tolist()
        ends, mask = cells[:, 2:].ceil().int().tolist(), _mask(self)
        parts = (
            mask[y:bottom, x:right] for (x, y), (right, bottom) in zip(starts, ends, strict=True)
        )
        return torch.stack([part.mean() >= 0.5 for part in parts])

    def open_share(self, side: int) -> Tensor:
        """How much of each cell of a square grid is not ignored."""
        if not self.shapes:
            return torch.ones(side, side)
        return 1 - adaptive_avg_pool2d(_mask(self)[None], side)[0]


@lru_cache(32)
def _mask(zone: Zone) -> Tensor:
    mask = Image.new("1", (_GRID, _GRID))
    for corners in map(np.array, zone.shapes):
        shares = corners if corners.max() <= 1 else corners / zone.size
        ImageDraw.Draw(mask).polygon((shares * _GRID).ravel().tolist(), fill=1)
    return torch.from_numpy(np.array(mask)).float()


@dataclass(frozen=True)
class Zones:
    """The file of `--ignore`."""

    cameras: Mapping[str, tuple[Shape, ...]] = field(default_factory=dict)
    path: str = ""

    @classmethod
    def read(cls, path: str | Path | None) -> Self:
        if path is None:
            return cls()
        if not (file := Path(path).expanduser()).is_file():
            raise InputError(f"There is no file {path}. Give --ignore a YAML or JSON file.")
        try:  # as text throughout, or a camera called 01 would become 1
            listed = yaml.load("".join(read_lines(file)).expandtabs(), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise InputError(
                f"{path} is not YAML: {' '.join(str(error).split())}\n{_FORM}"
            ) from error
        listed = {"*": listed} if isinstance(listed, list) else listed
        if not isinstance(listed, dict):
            raise InputError(f"{path} lists no zones.\n{_FORM}")
        cameras = {
            _spelt(name): _shapes(zones, f"{name} in {path}") for name, zones in listed.items()
        }
        return cls(cameras, str(path))

    def shapes_for(self, item: Item) -> tuple[Shape, ...]:
        return tuple(
            shape for name, shapes in self.cameras.items() if _names(name, item) for shape in shapes
        )

    def unused(self, items: Iterable[Item]) -> list[str]:
        """The cameras in the file that took none of these pictures."""
        left = list(self.cameras)
        for item in items:
            if not (left := [name for name in left if not _names(name, item)]):
                break
        return left


def _spelt(name: str) -> str:
    return as_label(name.replace("\\", "/").removeprefix("./").rstrip("/")) or ""


def _names(name: str, item: Item) -> bool:
    """Whether `name` is the item's camera, its file, or a folder that it lies in."""
    path = _spelt(Path(item.path).as_posix() if item.path else item.id.partition("#")[0])
    if name == _spelt(item.group or "") or f"/{name}/" in f"/{path}/":
        return True
    return fnmatchcase(f"/{path}/", f"*/{name}/*")


def _shapes(zones: Any, whose: str) -> tuple[Shape, ...]:
    if not isinstance(zones, list):
        raise InputError(f"The zones of {whose} are no list.\n{_FORM}")
    is_one_box = bool(zones) and all(isinstance(part, str) for part in zones)
    return tuple(_shape(zone, whose) for zone in ([zones] if is_one_box else zones))


def _shape(zone: Any, whose: str) -> Shape:
    try:
        numbers = np.array(zone, float)
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if numbers.shape == (4,) and (numbers[2:] > numbers[:2]).all():
        numbers = numbers[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    if numbers.shape[1:] != (2,) or len(numbers) < 3 or not (abs(numbers) < 1e7).all():
        raise InputError(
            f"A zone of {whose} cannot be read. Give [left, top, right, bottom], or three or more "
            "corners as [[x, y], …]."
        )
    return tuple(map(tuple, numbers.tolist()))
