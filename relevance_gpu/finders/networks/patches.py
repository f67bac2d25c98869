"""The network that finds things, whichever encoder then embeds them.

It is DINOv2-S, run straight from its checkpoint. Finding needs a middle layer and the class token's
attention, and a library gives those only by keeping every layer's attention matrix.
"""

from functools import cache
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from relevance_gpu.encoders.hub import local_folder
from relevance_gpu.finders.base import NoFinderError

REPOSITORY = "facebook/dinov2-small"
PATCH = 14
"""The side of a patch, in pixels of the network's input."""

_LAYERS, _MIDDLE, _HEADS, _WIDTH, _TRAINED_GRID = 12, 8, 6, 384, 37
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Patches(NamedTuple):
    """What the network makes of the P patches of each of B pictures, row by row."""

    middle: Tensor  # [B, P, 384]: shape and texture
    last: Tensor  # [B, P, 384]: what kind of thing it is
    attention: Tensor  # [B, heads, P]: where the class token looks; each head's mean is 1


class PatchNetwork(nn.Module):
    """Takes uint8 pixels [B, H, W, 3], whose sides are multiples of `PATCH`."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        for name, tensor in weights.items():
            self.register_buffer(name.replace(".", "/"), tensor)

    def forward(self, inputs: Tensor) -> Patches:
        tokens = middle = self._embedded(inputs)
        for number in range(_LAYERS):
            layer = f"encoder/layer/{number}"
            normed = self._norm(f"{layer}/norm1", tokens)
            query, key, value = (  # each [B, heads, 1 + P, 64]
                self._linear(f"{layer}/attention/attention/{part}", normed)
                .unflatten(2, (_HEADS, -1))
                .transpose(1, 2)
                for part in ("query", "key", "value")
            )
            mixed = functional.scaled_dot_product_attention(query, key, value)
            mixed = self._linear(
                f"{layer}/attention/output/dense", mixed.transpose(1, 2).flatten(2)
            )
            tokens = tokens.addcmul(mixed, self.get_buffer(f"{layer}/layer_scale1/lambda1"))
            hidden = self._linear(f"{layer}/mlp/fc1", self._norm(f"{layer}/norm2", tokens))
            hidden = self._linear(f"{layer}/mlp/fc2", functional.gelu(hidden))
            tokens = tokens.addcmul(hidden, self.get_buffer(f"{layer}/layer_scale2/lambda1"))
            if number + 1 == _MIDDLE:
                middle = tokens
        logits = (query[:, :, :1].float() * key[:, :, 1:]).sum(3) / key.shape[3] ** 0.5
        middle, last = (self._norm("layernorm", part[:, 1:]).float() for part in (middle, tokens))
        return Patches(middle, last, logits.softmax(2) * logits.shape[2])

    def _embedded(self, inputs: Tensor) -> Tensor:
        mean, std = (torch.tensor(values, device=inputs.device) for values in (_MEAN, _STD))
        pixels = ((inputs / 255 - mean) / std).permute(0, 3, 1, 2)
        weights = self._weights("embeddings/patch_embeddings/projection")
        patches = functional.conv2d(pixels, *weights, stride=PATCH)  # [B, 384, h, w]
        places = self.get_buffer("embeddings/position_embeddings")
        grid = places[:, 1:].mT.unflatten(2, (_TRAINED_GRID, _TRAINED_GRID))
        patches = patches + functional.interpolate(grid, patches.shape[2:], mode="bicubic")
        first = self.get_buffer("embeddings/cls_token") + places[:, :1]
        return torch.cat([first.expand(len(inputs), 1, -1), patches.flatten(2).mT], 1)

    def _linear(self, name: str, tokens: Tensor) -> Tensor:
        return functional.linear(tokens, *self._weights(name))

    def _norm(self, name: str, tokens: Tensor) -> Tensor:
        return functional.layer_norm(tokens, (_WIDTH,), *self._weights(name), eps=1e-6)

    def _weights(self, name: str) -> tuple[Tensor, Tensor]:
        return self.get_buffer(f"{name}/weight"), self.get_buffer(f"{name}/bias")


def load_network() -> PatchNetwork:
    """The network with its trained weights, on the CPU."""
    return PatchNetwork(_weights())


@cache
def _weights() -> dict[str, Tensor]:
    try:
        return load_file(local_folder(REPOSITORY, "model.safetensors") / "model.safetensors")
    except Exception as error:  # each kind of network fault has its own type
        raise NoFinderError.of(REPOSITORY, error) from error
