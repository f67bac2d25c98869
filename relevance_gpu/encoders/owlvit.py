"""OWL-ViT B/32 (Minderer and others, 2022): CLIP, with a box and an embedding for each patch."""

from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor, nn
from torch.nn.functional import elu, normalize

from relevance_gpu.encoders.clip import COLOURS
from relevance_gpu.encoders.transformer import (
    Checkpoint,
    Dense,
    Layer,
    Norm,
    PatchTokens,
    TextTower,
)

SIZE, PATCH = 768, 32
"""The side in pixels of the pictures that it was trained on, and of a patch."""

_LAYERS, _MOST_TOKENS = 12, 16
_START, _END = "<|startoftext|>", "<|endoftext|>"
_PIECES = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


class OwlVit(nn.Module):
    """The half that looks at pictures."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        at = "owlvit.vision_model"
        self.tokens = PatchTokens(
            checkpoint[f"{at}.embeddings.patch_embedding.weight"],
            None,
            checkpoint[f"{at}.embeddings.class_embedding"],
            checkpoint[f"{at}.embeddings.position_embedding.weight"],
            COLOURS,
        )
        before, after = (Norm(checkpoint, f"{at}.{n}_layernorm") for n in ("pre", "post"))
        self.layers = nn.Sequential(before, *_layers(checkpoint, at), after)
        self.norm = Norm(checkpoint, "layer_norm")
        self.box = nn.Sequential(
            *(Dense.of(checkpoint, f"box_head.dense{n}", activation="gelu") for n in (0, 1)),
            Dense.of(checkpoint, "box_head.dense2"),
        )
        self.meaning = Dense.of(checkpoint, "class_head.dense0")
        self.calibration = Dense.of(checkpoint, "class_head.logit_shift", "class_head.logit_scale")

    def forward(self, pixels: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """For pixels [B, H, W, 3], each patch's box [B, P, 4] and log-odds [B, P, len(queries)].

        A box is its centre and its sides, as shares of the picture's. `queries` have length 1.
        """
        tokens = self.layers(self.tokens(pixels)).float()
        with torch.autocast(pixels.device.type, enabled=False):  # 16 bits would blur the boxes
            patches = self.norm(tokens[:, 1:] * tokens[:, :1])
            boxes = (self.box(patches) + _own_boxes(pixels)).sigmoid()
            shift, scale = self.calibration(patches).chunk(2, 2)
            cosines = normalize(self.meaning(patches), dim=2) @ queries.T
            return boxes, (cosines + shift) * (elu(scale) + 1)


def _own_boxes(pixels: Tensor) -> Tensor:
    """The logits [P, 4] that each patch's box starts from: its far corner, and its sides.

    In a smaller picture a patch's own share makes the boxes too large, and its trained share too
    small, so it starts from their geometric mean.
    """
    rows, columns = (side // PATCH for side in pixels.shape[1:3])
    share = (PATCH / SIZE / columns) ** 0.5
    across, down = ((torch.arange(n, device=pixels.device) + 0.5) / n for n in (columns, rows))
    corners = (torch.cartesian_prod(down, across).flip(1) + share / 2).clamp_max(1)
    boxes = torch.cat([corners, torch.full_like(corners, share)], 1)
    return (boxes + 1e-4).log() - (1e-4 - boxes).log1p()


class OwlWords:
    """The half that reads. `folder` holds the tokenizer's two files. It stays on the CPU."""

    def __init__(self, checkpoint: Checkpoint, folder: Path) -> None:
        at = "owlvit.text_model"
        self._tower = TextTower(
            checkpoint[f"{at}.embeddings.token_embedding.weight"],
            checkpoint[f"{at}.embeddings.position_embedding.weight"],
            _layers(checkpoint, at),
            Norm(checkpoint, f"{at}.final_layer_norm"),
            checkpoint["owlvit.text_projection.weight"].T,
        )
        self._tokenizer = _tokenizer(folder)

    def __call__(self, phrases: Sequence[str]) -> Tensor:
        """A direction [len(phrases), 512] for each."""
        ids = [self._tokenizer.encode(phrase).ids for phrase in phrases]
        return normalize(self._tower(torch.tensor(ids)))


def _layers(checkpoint: Checkpoint, tower: str) -> list[Layer]:
    def layer(at: str) -> Layer:
        first, second = (Norm(checkpoint, f"{at}.layer_norm{n}") for n in (1, 2))
        return Layer(
            Dense.of(checkpoint, *(f"{at}.self_attn.{part}_proj" for part in "qkv"), norm=first),
            Dense.of(checkpoint, f"{at}.self_attn.out_proj"),
            Dense.of(checkpoint, f"{at}.mlp.fc1", norm=second, activation="quick_gelu"),
            Dense.of(checkpoint, f"{at}.mlp.fc2"),
        )

    return [layer(f"{tower}.encoder.layers.{number}") for number in range(_LAYERS)]


def _tokenizer(folder: Path) -> Tokenizer:
    """CLIP's, which pads or cuts every phrase to the same length."""
    files = (str(folder / name) for name in ("vocab.json", "merges.txt"))
    tokenizer = Tokenizer(models.BPE.from_file(*files, end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    pieces = pre_tokenizers.Split(Regex(_PIECES), "removed", invert=True)
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pieces, as_bytes])
    marks = [(mark, tokenizer.token_to_id(mark)) for mark in (_START, _END)]
    template = f"{_START} $A {_END}"
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=marks)
    tokenizer.enable_truncation(_MOST_TOKENS)
    tokenizer.enable_padding(length=_MOST_TOKENS)
    return tokenizer
