"""The two kinds of `Frames`: a batch's files, which go through the cache, and one live frame."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from relevance_gpu.data.images import InMemory, open_picture
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.encoders import Encoder
from relevance_gpu.finders.base import Frames, R, T
from relevance_gpu.finders.zones import Zone, Zones
from relevance_gpu.pipeline.distributed import in_shares
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.options import SourceOptions
from relevance_gpu.pipeline.readers import Held, PictureReader


@dataclass
class EmbeddableFrames(Frames):
    items: list[Item]
    embedder: Embedder
    zones: Zones
    followed: Mapping[str, Item | None] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def encode(
        self, network: Encoder, items: list[Item], reader: PictureReader, doing: str
    ) -> Objects:
        """A row for each of `items` that can be read: one of the pictures, or a box in one."""

    def only(self, items: list[Item]) -> Self:
        return replace(self, items=items)

    def following(self, followed: Mapping[str, Item | None]) -> Self:
        return replace(self, followed=followed)

    def zone(self, item: Item) -> Zone:
        return Zone(self.zones.shapes_for(item), self.size(item))

    def run(self, network: Encoder, windows: list[Item] | None = None) -> list[Tensor | None]:
        windows = self.items if windows is None else windows
        if not windows:
            return []
        reader = PictureReader(network.size or 0, by_copy=True)
        read = self.encode(network, windows, reader, "Finding objects")
        rows = {(item.id, item.box): row for item, row in zip(read.items, read.looks, strict=True)}
        return [rows.get((window.id, window.box)) for window in windows]


@dataclass
class FileFrames(EmbeddableFrames):
    options: SourceOptions
    held: Held = field(default_factory=Held)

    def image(self, item: Item) -> Image.Image:
        with open_picture(item) as picture:
            return picture.read().copy()

    def encode(
        self, network: Encoder, items: list[Item], reader: PictureReader, doing: str
    ) -> Objects:
        return self.embedder.encode(items, network, self.options, reader, doing, self.held)

    def shared(self, work: Callable[[Sequence[T]], list[R]], things: Sequence[T]) -> list[R]:
        return in_shares(work, things) if self.embedder.hardware.processes > 1 else work(things)


@dataclass
class LiveFrame(EmbeddableFrames):
    """Nothing is cached, since a live frame never comes again."""

    pixels: Image.Image
    streamed: bool

    def is_video(self, item: Item) -> bool:
        return self.streamed or super().is_video(item)

    def image(self, item: Item) -> Image.Image:
        return self.pixels.copy()

    def encode(
        self, network: Encoder, items: list[Item], reader: PictureReader, doing: str
    ) -> Objects:
        picture, device = InMemory(self.pixels), self.embedder.hardware.device
        inputs = torch.from_numpy(np.stack([reader.pixels(picture, item) for item in items]))
        batches = inputs.to(device).split(network.batch_sizes[device.type == "cuda"])
        network.to(self.embedder.hardware.network_device)
        rows = [self.embedder.forward(network, batch) for batch in batches]
        return Objects(torch.cat(rows), items)
