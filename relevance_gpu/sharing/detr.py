"""DETR (Carion and others, 2020), run straight from its checkpoint, for people alone."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from relevance_gpu.encoders.resnet import ResNet
from relevance_gpu.encoders.transformer import Checkpoint, Dense, Norm

STRIDE = 32
"""The pixels that one token stands for, each way."""

_PERSON = 1  # among COCO's classes
_HEADS, _LAYERS = 8, 6
_LONGEST_WAVE = 10_000


class _Attention(nn.Module):
    """Attention that is added to the tokens. Places go into the queries and keys alone."""

    def __init__(self, checkpoint: Checkpoint, at: str) -> None:
        super().__init__()
        self.query, self.key, self.value, self.merge = (
            Dense.of(checkpoint, f"{at}.{part}_proj") for part in ("q", "k", "v", "out")
        )
        self.norm = Norm(checkpoint, f"{at}_layer_norm")

    def forward(self, tokens: Tensor, places: Tensor, seen: Tensor, seen_places: Tensor) -> Tensor:
        parts = self.query(tokens + places), self.key(seen + seen_places), self.value(seen)
        query, key, value = (part.unflatten(2, (_HEADS, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.norm(self.merge(attended.transpose(1, 2).flatten(2), tokens))


class _Layer(nn.Module):
    """The tokens see each other and, in the decoder, the picture. A hidden layer follows."""

    def __init__(self, checkpoint: Checkpoint, at: str, decodes: bool) -> None:
        super().__init__()
        self.within = _Attention(checkpoint, f"{at}.self_attn")
        self.across = _Attention(checkpoint, f"{at}.encoder_attn") if decodes else None
        self.widen, self.narrow = (Dense.of(checkpoint, f"{at}.fc{n}") for n in (1, 2))
        self.norm = Norm(checkpoint, f"{at}.final_layer_norm")

    def forward(self, tokens: Tensor, places: Tensor, *picture: Tensor) -> Tensor:
        tokens = self.within(tokens, places, tokens, places)
        if self.across:
            tokens = self.across(tokens, places, *picture)
        return self.norm(self.narrow(self.widen(tokens).relu_(), tokens))


class Detr(nn.Module):
    """From uint8 pixels [B, H, W, 3] to guesses [B, 100, 5].

    A guess is a box's left, top, right and bottom as shares, and then its score as a person.
    """

    queries: Tensor

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.backbone = ResNet(checkpoint, "model.backbone.conv_encoder.model")
        weight, bias = (checkpoint[f"model.input_projection.{n}"] for n in ("weight", "bias"))
        self.project = Dense(weight.flatten(1), bias)
        self.encoder, self.decoder = (
            nn.ModuleList(
                _Layer(checkpoint, f"model.{half}.layers.{n}", half == "decoder")
                for n in range(_LAYERS)
            )
            for half in ("encoder", "decoder")
        )
        self.register_buffer("queries", checkpoint["model.query_position_embeddings.weight"])
        self.norm = Norm(checkpoint, "model.decoder.layernorm")
        self.classes = Dense.of(checkpoint, "class_labels_classifier")
        first, second, last = (Dense.of(checkpoint, f"bbox_predictor.layers.{n}") for n in range(3))
        self.boxes = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last)

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.backbone(pixels)
        places = _places(features.shape[1], features.shape[2], self.queries.shape[1], pixels.device)
        picture = self.project(features.flatten(1, 2))
        for layer in self.encoder:
            picture = layer(picture, places)
        guesses = self.queries.new_zeros(len(pixels), *self.queries.shape)
        for layer in self.decoder:
            guesses = layer(guesses, self.queries, picture, places)
        return self._read(guesses)

    def _read(self, guesses: Tensor) -> Tensor:
        guesses = self.norm(guesses)
        centres, sides = self.boxes(guesses).float().sigmoid().chunk(2, 2)
        scores = self.classes(guesses).float().softmax(2)[..., _PERSON, None]
        return torch.cat([centres - sides / 2, centres + sides / 2, scores], 2)


def _places(rows: int, columns: int, width: int, device: torch.device) -> Tensor:
    """Sines and cosines [rows · columns, width] of each token's row, and then of its column."""
    rates = _LONGEST_WAVE ** -(torch.arange(width // 4, device=device) / (width // 4))
    turns = (torch.arange(1, count + 1, device=device) / count for count in (rows, columns))
    angles = 2 * math.pi * torch.cartesian_prod(*turns)[..., None] * rates
    return torch.stack([angles.sin(), angles.cos()], 3).flatten(1)
