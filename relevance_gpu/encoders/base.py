"""What every encoder offers, whichever library its network comes from."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from relevance_gpu.errors import InputError


class Encoder(nn.Module):
    """A network with fixed weights. Calling it gives embeddings [B, D].

    Attributes:
        name: What `load_encoder` takes to build it again.
        size: The side of its square input, in pixels; None for sound.
        dimension: D.
        dtype: Of the embeddings, also in the cache.
        batch_sizes: How many inputs to give it at once, on a CPU and on a GPU.
        rounds_well: Whether it was measured to find as much in 8-bit integers.
        reads_text: Whether `embed_text` works.
    """

    dimension: int
    dtype = torch.float32
    batch_sizes = (16, 256)
    rounds_well = False
    reads_text = False

    def __init__(self, name: str, network: Any, size: int | None = None) -> None:
        super().__init__()
        self.name, self.network, self.size = name, network, size

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):  # only large networks gain by it
            return self.network(inputs)

    def embed_text(self, prompts: Sequence[str]) -> Tensor:
        """Embeddings [len(prompts), D] in the same space as the images'."""
        raise InputError(
            f"The encoder {self.name} cannot read text. Fit without --encoder, or add --namer clip."
        )

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that decides the embeddings, as JSON. `weights` is a checksum."""
        tensors = [*self.network.state_dict().values(), *self.buffers(recurse=False)]
        return {"name": self.name, "size": self.size, "weights": checksum(tensors)}


def checksum(tensors: Iterable[Tensor]) -> str:
    """Of some weights, sorted and unnamed, since libraries rename and reorder their layers."""
    digests = sorted(
        hashlib.sha256(tensor.float().cpu().contiguous().numpy().data).digest()
        for tensor in tensors
        if tensor.is_floating_point()
    )
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


class ImageEncoder(Encoder):
    """Takes uint8 pixels [B, size, size, 3], and normalises them on its own device."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, network: Any, size: int, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        super().__init__(name, network, size)
        self.register_buffer("mean", 255 * torch.tensor(mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        pixels = ((inputs - self.mean) / self.std).permute(0, 3, 1, 2)  # [B, 3, size, size]
        # A copy, or one token's embedding would keep all the tokens' in memory.
        return self.features(pixels).to(torch.float32, copy=True)

    def features(self, pixels: Tensor) -> Tensor:
        return self.network(pixels)
