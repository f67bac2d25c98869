"""DINOv2-S (Oquab and others, 2023). One copy of its weights serves the encoder and the finders."""

from copy import deepcopy
from functools import cache, cached_property
from typing import Any

from torch import Tensor, nn

from relevance_gpu.encoders.base import Encoder, checksum
from relevance_gpu.encoders.hub import load_checkpoint
from relevance_gpu.encoders.transformer import (
    Checkpoint,
    Colours,
    Dense,
    Layer,
    Norm,
    PatchTokens,
    class_token,
)

REPOSITORY = "facebook/dinov2-small"

_COLOURS = Colours((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_LAYERS, _EPSILON = 12, 1e-6


class Dinov2(nn.Module):
    """From pixels [B, H, W, 3] to the class token."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.tokens = PatchTokens(
            checkpoint["embeddings.patch_embeddings.projection.weight"],
            checkpoint["embeddings.patch_embeddings.projection.bias"],
            checkpoint["embeddings.cls_token"][0, 0],
            checkpoint["embeddings.position_embeddings"][0],
            _COLOURS,
        )
        self.layers = nn.ModuleList(_layer(checkpoint, number) for number in range(_LAYERS))
        self.norm = Norm(checkpoint, "layernorm", _EPSILON)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.norm(class_token(self.layers, self.tokens(pixels)))


def _layer(checkpoint: Checkpoint, number: int) -> Layer:
    at = f"encoder.layer.{number}"

    def scaled(name: str, scale: str) -> Dense:
        layer, gain = Dense.of(checkpoint, f"{at}.{name}"), checkpoint[f"{at}.{scale}.lambda1"]
        return Dense(layer.weight * gain[:, None], layer.bias * gain)

    first, second = (Norm(checkpoint, f"{at}.norm{n}", _EPSILON) for n in (1, 2))
    parts = (f"{at}.attention.attention.{part}" for part in ("query", "key", "value"))
    return Layer(
        Dense.of(checkpoint, *parts, norm=first),
        scaled("attention.output.dense", "layer_scale1"),
        Dense.of(checkpoint, f"{at}.mlp.fc1", norm=second, activation="gelu"),
        scaled("mlp.fc2", "layer_scale2"),
    )


class Dinov2Encoder(Encoder):
    dimension = 384
    rounds_well = True

    def __init__(self, name: str, size: int) -> None:
        super().__init__(name, load_network(), size)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs).float()

    @cached_property
    def settings(self) -> dict[str, Any]:
        weights = checksum([*_trained(REPOSITORY)[0].values(), *_COLOURS.levels()])
        return {"name": self.name, "size": self.size, "weights": weights}


def load_network(repository: str = REPOSITORY) -> Dinov2:
    """The trained network. It shares its tensors with the others until it leaves the CPU."""
    network = _trained(repository)[1]
    return deepcopy(network, {id(tensor): tensor for tensor in network.buffers()})


@cache
def _trained(repository: str) -> tuple[Checkpoint, Dinov2]:
    checkpoint = load_checkpoint(repository, "model.safetensors")
    return checkpoint, Dinov2(checkpoint)
