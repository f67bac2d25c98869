"""OpenAI's CLIP ViT-B/32 (Radford and others, 2021), from open_clip's checkpoint."""

from collections.abc import Sequence
from functools import cached_property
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
    TextTower,
    class_token,
)

REPOSITORY = "timm/vit_base_patch32_clip_224.openai"
SIZE = 224
COLOURS = Colours((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))

_LAYERS = 12


class Clip(nn.Module):
    """From pixels [B, H, W, 3] to embeddings. `text` gives those of token numbers."""

    projection: Tensor

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.tokens = PatchTokens(
            checkpoint["visual.conv1.weight"],
            None,
            checkpoint["visual.class_embedding"],
            checkpoint["visual.positional_embedding"],
            COLOURS,
        )
        self.before, self.after = (Norm(checkpoint, f"visual.ln_{n}") for n in ("pre", "post"))
        self.layers = nn.ModuleList(_layers(checkpoint, "visual.transformer"))
        self.register_buffer("projection", checkpoint["visual.proj"])
        self.text = TextTower(
            checkpoint["token_embedding.weight"],
            checkpoint["positional_embedding"],
            _layers(checkpoint, "transformer"),
            Norm(checkpoint, "ln_final"),
            checkpoint["text_projection"],
        )

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.before(self.tokens(pixels))
        return self.after(class_token(self.layers, tokens)) @ self.projection


def _layers(checkpoint: Checkpoint, tower: str) -> list[Layer]:
    def layer(at: str) -> Layer:
        first, second = (Norm(checkpoint, f"{at}.ln_{n}") for n in (1, 2))
        weight, bias = (checkpoint[f"{at}.attn.in_proj_{kind}"] for kind in ("weight", "bias"))
        return Layer(
            Dense(weight, bias, first),
            Dense.of(checkpoint, f"{at}.attn.out_proj"),
            Dense.of(checkpoint, f"{at}.mlp.c_fc", norm=second, activation="quick_gelu"),
            Dense.of(checkpoint, f"{at}.mlp.c_proj"),
        )

    return [layer(f"{tower}.resblocks.{number}") for number in range(_LAYERS)]


class ClipEncoder(Encoder):
    dimension = 512
    rounds_well = True
    reads_text = True

    def __init__(self, name: str) -> None:
        checkpoint = load_checkpoint(REPOSITORY, "open_clip_model.safetensors")
        super().__init__(name, Clip(checkpoint), SIZE)
        self._checkpoint = checkpoint

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs).float()

    def embed_text(self, prompts: Sequence[str]) -> Tensor:
        from open_clip import tokenize  # it takes seconds, which a run without new words is spared

        return self.network.text(tokenize(list(prompts))).float()

    @cached_property
    def settings(self) -> dict[str, Any]:
        weights = checksum([*self._checkpoint.values(), *COLOURS.levels()])
        return {"name": self.name, "size": self.size, "weights": weights}
