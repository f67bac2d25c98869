"""The layers that DINOv2, CLIP and OWL-ViT share, run straight from their checkpoints.

Their libraries take seconds to import, and compute much that is never read. Here `dense` and
`attend` are the only two steps, so `int8.py` can give each to one kernel.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import handle_torch_function, has_torch_function_unary

Checkpoint = Mapping[str, Tensor]

_HEAD = 64  # the width of an attention head
_ALIGNMENT = 16  # fast products need a multiple of this many inputs
_GREY, _CONTRAST = 128, 64  # pixels less the one and over the other are exact in 16 bits
_ACTIVATIONS = {
    None: lambda x: x,
    "gelu": lambda x: functional.gelu(x),
    "quick_gelu": lambda x: x * (1.702 * x).sigmoid(),
}


class Norm(nn.Module):
    """The layer normalisation called `name` in a checkpoint."""

    weight: Tensor
    bias: Tensor

    def __init__(self, checkpoint: Checkpoint, name: str, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.register_buffer("weight", checkpoint[f"{name}.weight"])
        self.register_buffer("bias", checkpoint[f"{name}.bias"])
        self.epsilon = epsilon

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.layer_norm(tokens, self.bias.shape, self.weight, self.bias, self.epsilon)


class Dense(nn.Module):
    """A linear layer, with the `norm` before it and the `activation` after it."""

    weight: Tensor
    bias: Tensor
    pixel_step = 0.0
    """If the inputs are pixels, one level of them. Such a layer must be all but exact."""

    def __init__(
        self, weight: Tensor, bias: Tensor, norm: Norm | None = None, activation: str | None = None
    ) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)
        self.norm, self.activation = norm, activation

    @classmethod
    def of(
        cls,
        checkpoint: Checkpoint,
        *names: str,
        norm: Norm | None = None,
        activation: str | None = None,
    ) -> Self:
        """The layers of these `names`, side by side. A single one is not copied."""
        parts = ([checkpoint[f"{name}.{kind}"] for name in names] for kind in ("weight", "bias"))
        weight, bias = (torch.cat(part) if len(part) > 1 else part[0] for part in parts)
        return cls(weight, bias, norm, activation)

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        return dense(inputs, self, residual)


def dense(inputs: Tensor, layer: Dense, residual: Tensor | None) -> Tensor:
    """`inputs` [..., K] through `layer`, plus `residual`."""
    if has_torch_function_unary(inputs):
        return handle_torch_function(dense, (inputs,), inputs, layer, residual)
    outputs = functional.linear(
        layer.norm(inputs) if layer.norm else inputs, layer.weight, layer.bias
    )
    outputs = _ACTIVATIONS[layer.activation](outputs)
    return outputs if residual is None else residual + outputs


def attend(parts: Tensor) -> Tensor:
    """Attention [B, T, heads, 64], from the queries, keys and values [B, T, 3, heads, 64]."""
    if has_torch_function_unary(parts):
        return handle_torch_function(attend, (parts,), parts)
    return functional.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4)).transpose(1, 2)


class Layer(nn.Module):
    """Attention and then a hidden layer, each added to the tokens [B, T, D]."""

    def __init__(self, project: Dense, merge: Dense, widen: Dense, narrow: Dense) -> None:
        super().__init__()
        self.project, self.merge, self.widen, self.narrow = project, merge, widen, narrow

    def forward(self, tokens: Tensor) -> Tensor:
        return self.finish(tokens, attend(self.parts(tokens)))

    def parts(self, tokens: Tensor) -> Tensor:
        """What `attend` takes."""
        return self.project(tokens).unflatten(-1, (3, -1, _HEAD))

    def finish(self, tokens: Tensor, attended: Tensor) -> Tensor:
        """The rest of the layer, in which no token sees another."""
        tokens = self.merge(attended.flatten(-2), tokens)
        return self.narrow(self.widen(tokens), tokens)

    def first_only(self, tokens: Tensor) -> Tensor:
        """The first token's output [B, D], for a quarter of the work."""
        query, key, value = self.parts(tokens).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query[:, :, :1], key, value)
        return self.finish(tokens[:, 0], attended[:, :, 0])


def class_token(layers: Iterable[nn.Module], tokens: Tensor) -> Tensor:
    """The first of `tokens` [B, T, D] after all the `layers`."""
    *earlier, last = layers
    for layer in earlier:
        tokens = layer(tokens)
    assert isinstance(last, Layer)
    return last.first_only(tokens)


class Colours(NamedTuple):
    """What a network's training took from each channel, and divided it by, on a scale to 1."""

    mean: Sequence[float]
    std: Sequence[float]

    def levels(self) -> tuple[Tensor, Tensor]:
        """The same on a scale to 255."""
        return 255 * torch.tensor(self.mean), 255 * torch.tensor(self.std)


class PatchTokens(nn.Module):
    """From pixels [B, H, W, 3] of 0 to 255 to a class token and one for each patch, row by row.

    Args:
        kernel, bias: Of the convolution that embeds a patch, [D, 3, side, side] and [D].
        first: The class token, [D].
        places: The position embeddings of that and of a square grid, which is stretched to fit.
        colours: They are folded into the weights.
    """

    first: Tensor
    places: Tensor

    def __init__(
        self, kernel: Tensor, bias: Tensor | None, first: Tensor, places: Tensor, colours: Colours
    ) -> None:
        super().__init__()
        (mean, std), self.side = colours.levels(), kernel.shape[3]
        offset = kernel.sum((2, 3)) @ ((_GREY - mean) / std)
        weight = (kernel * (_CONTRAST / std)[:, None, None]).permute(0, 2, 3, 1).flatten(1)
        self.embed = Dense(_aligned(weight), offset if bias is None else offset + bias)
        self.embed.pixel_step = 1 / _CONTRAST
        self.register_buffer("first", first + places[0])
        self.register_buffer("places", places[1:])

    def forward(self, pixels: Tensor) -> Tensor:
        side, count = self.side, len(pixels)
        rows, columns = pixels.shape[1] // side, pixels.shape[2] // side
        grid = pixels[:, : rows * side, : columns * side].reshape(count, rows, side, columns, -1)
        patches = _aligned(grid.transpose(2, 3).reshape(count, rows * columns, -1))
        tokens = self.embed((patches.float() - _GREY) / _CONTRAST)
        tokens = tokens + _stretched(self.places, rows, columns)
        return torch.cat([self.first.expand(count, 1, -1), tokens], 1)


def _aligned(rows: Tensor) -> Tensor:
    lacking = -rows.shape[-1] % _ALIGNMENT
    return functional.pad(rows, (0, lacking)) if lacking else rows


@lru_cache(16)
def _stretched(places: Tensor, rows: int, columns: int) -> Tensor:
    side = round(len(places) ** 0.5)
    if (rows, columns) == (side, side):
        return places
    grid = places.view(1, side, side, -1).permute(0, 3, 1, 2)
    return (
        functional.interpolate(grid, (rows, columns), mode="bicubic")[0].flatten(1).T.contiguous()
    )


class TextTower(nn.Module):
    """CLIP's kind of text encoder, in which no token sees a later one.

    Phrases that begin alike therefore share the work on their beginning, and padding takes none.
    """

    words: Tensor
    places: Tensor
    projection: Tensor

    def __init__(
        self, words: Tensor, places: Tensor, layers: list[Layer], norm: Norm, projection: Tensor
    ) -> None:
        super().__init__()
        self.register_buffer("words", words)
        self.register_buffer("places", places)
        self.register_buffer("projection", projection)
        self.layers, self.norm = nn.ModuleList(layers), norm

    def forward(self, ids: Tensor) -> Tensor:
        """Embeddings [N, D] of token numbers [N, T]. A phrase ends at its highest number."""
        device, ends = self.words.device, ids.argmax(1)
        ids = ids[:, : int(ends.max()) + 1]
        nodes, firsts = (part.to(device) for part in _beginnings(ids.tolist(), ends.tolist()))
        tokens = self.words[ids.to(device).flatten()[firsts]] + self.places[firsts % ids.shape[1]]
        for layer in self.layers:
            assert isinstance(layer, Layer)
            query, key, value = layer.parts(tokens)[nodes].permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
            tokens = layer.finish(tokens, attended.transpose(1, 2).flatten(0, 1)[firsts])
        return self.norm(tokens[nodes[:, -1]]) @ self.projection


def _beginnings(phrases: list[list[int]], ends: list[int]) -> tuple[Tensor, Tensor]:
    """Number the distinct beginnings of the phrases. Padding gets the number of its whole phrase.

    Returns:
        The number [N, T] of what ends at each token, and where among those each first occurs.
    """
    numbers: dict[tuple[int, int], int] = {}
    nodes: list[int] = []
    firsts: list[int] = []
    for phrase, end in zip(phrases, ends, strict=True):
        node = -1
        for place, word in enumerate(phrase):
            if place <= end:
                node = numbers.setdefault((node, word), len(numbers))
            if node == len(firsts):
                firsts.append(len(nodes))
            nodes.append(node)
    return torch.tensor(nodes).view(len(phrases), -1), torch.tensor(firsts)
