"""The network that finds things, whichever encoder then embeds them.

It is DINOv2-S. Finding needs every patch of a middle layer and of the last, and the class token's
attention.
"""

from typing import NamedTuple

from torch import Tensor, nn

from relevance_gpu.encoders import dinov2
from relevance_gpu.encoders.transformer import Layer, attend
from relevance_gpu.finders.base import NoFinderError

REPOSITORY = dinov2.REPOSITORY
PATCH = 14
"""The side of a patch, in pixels of the network's input."""

_MIDDLE = 8


class Patches(NamedTuple):
    """What the network makes of the P patches of each of B pictures, row by row."""

    middle: Tensor  # [B, P, 384]: shape and texture
    last: Tensor  # [B, P, 384]: what kind of thing it is
    attention: Tensor  # [B, heads, P]: where the class token looks; each head's mean is 1


class PatchNetwork(nn.Module):
    """Takes uint8 pixels [B, H, W, 3], whose sides are any multiples of `PATCH`."""

    def __init__(self, network: dinov2.Dinov2) -> None:
        super().__init__()
        self.tokens, self.norm = network.tokens, network.norm
        *layers, last = network.layers
        assert isinstance(last, Layer)
        self.last = last
        self.lower, self.upper = nn.Sequential(*layers[:_MIDDLE]), nn.Sequential(*layers[_MIDDLE:])

    def forward(self, inputs: Tensor) -> Patches:
        middle = self.lower(self.tokens(inputs))
        tokens = self.upper(middle)
        parts = self.last.parts(tokens)
        tokens = self.last.finish(tokens, attend(parts))
        query, keys = parts[:, :1, 0].float(), parts[:, 1:, 1]
        logits = (query * keys).sum(3).mT / keys.shape[3] ** 0.5
        middle, last = (self.norm(part[:, 1:]).float() for part in (middle, tokens))
        return Patches(middle, last, logits.softmax(2) * logits.shape[2])


def load_network() -> PatchNetwork:
    """The network with its trained weights, on the CPU."""
    try:
        return PatchNetwork(dinov2.load_network(REPOSITORY))
    except Exception as error:  # each kind of network fault has its own type
        raise NoFinderError.of(REPOSITORY, error) from error
