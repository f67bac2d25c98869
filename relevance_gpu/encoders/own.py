"""A user's own network as an encoder."""

import hashlib
from copy import deepcopy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from relevance_gpu.encoders.base import ImageEncoder
from relevance_gpu.errors import InputError

PREFIX = "own:"


class OwnEncoder(ImageEncoder):
    """`network` takes pictures [N, 3, size, size] from 0 to 1. It is copied, and never trained."""

    def __init__(self, network: nn.Module, size: int | None) -> None:
        if size is None:
            raise InputError("Give image_size with your own encoder: the side of its input.")
        frozen = deepcopy(network).cpu().eval().requires_grad_(False)
        super().__init__(PREFIX + type(network).__name__, frozen, size, [0.0], [1.0])
        pixels = torch.rand(2, 3, size, size, generator=torch.Generator().manual_seed(0))
        probe = frozen(pixels)
        if not (isinstance(probe, Tensor) and probe.ndim == 2 and len(probe) == 2):
            raise InputError("Your encoder must turn pictures [N, 3, H, W] into embeddings [N, D].")
        self.dimension = probe.shape[1]
        self._probe = hashlib.sha256(probe.float().numpy().tobytes()).hexdigest()[:16]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The same weights may run other code, so the cache also goes by what they compute."""
        return super().settings | {"probe": self._probe}
