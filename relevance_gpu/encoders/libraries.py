"""Networks from open_clip, timm and transformers. None ever runs on random weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.func import functional_call
from torch.overrides import TorchFunctionMode

from relevance_gpu.encoders.base import ImageEncoder
from relevance_gpu.encoders.hub import cache_first
from relevance_gpu.errors import InputError

_USUAL_SIZE = 224


class OpenClipEncoder(ImageEncoder):
    """`model` is an architecture with a `tag`, or an `hf-hub:` or `local-dir:` address."""

    reads_text = True

    def __init__(self, name: str, model: str, size: int | None, tag: str | None = None) -> None:
        import open_clip

        # OpenAI's weights were trained with QuickGELU; open_clip only warns if it is missing.
        quick_gelu = bool(tag and open_clip.get_pretrained_cfg(model, tag).get("quick_gelu"))
        options = {"force_quick_gelu": quick_gelu, "force_image_size": size}
        with _Undrawn():  # open_clip refuses a checkpoint that lacks any weight
            network = open_clip.create_model_from_pretrained(
                model, tag, **options, return_transform=False
            )
        config = open_clip.get_model_preprocess_cfg(network)
        super().__init__(name, network, _side(config["size"]), config["mean"], config["std"])
        self.model = model

    def features(self, pixels: Tensor) -> Tensor:
        return self.network.encode_image(pixels)

    def embed_text(self, prompts: Sequence[str]) -> Tensor:
        tokens, network = self._tokenizer(list(prompts)).to(self.mean.device), self.network
        causal = getattr(network, "attn_mask", None) is not None
        if not (causal and getattr(network, "text_pool_type", None) == "argmax"):
            return network.encode_text(tokens).float()
        # No token sees a later one, so the padding, which is most of the 77, can be left out.
        length = int(tokens.argmax(1).max()) + 1
        shorter = {
            "network.positional_embedding": network.positional_embedding[:length],
            "network.attn_mask": network.attn_mask[:length, :length],
        }
        return functional_call(_TextTower(network), shorter, tokens[:, :length]).float()

    @cached_property
    def _tokenizer(self) -> Any:
        import open_clip

        if self.model.startswith("hf-hub:"):
            repository = self.model.removeprefix("hf-hub:")
        elif self.model.startswith("local-dir:"):
            repository = None
        else:  # most architectures use the tokenizer that comes with open_clip
            repository = open_clip.get_model_config(self.model)["text_cfg"].get("hf_tokenizer_name")
        return _load_tokenizer(self.name, repository, lambda: open_clip.get_tokenizer(self.model))


class _TextTower(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: Tensor) -> Tensor:
        return self.network.encode_text(tokens)


class TimmEncoder(ImageEncoder):
    """`model` is a timm name, or an `hf-hub:` or `local-dir:` address."""

    def __init__(self, name: str, model: str, size: int | None) -> None:
        import timm

        network: Any = timm.create_model(model, pretrained=True, num_classes=0)
        config = timm.data.resolve_model_data_config(network)
        native = _side(config["input_size"][1:])
        if size not in (None, native) and network.pretrained_cfg.get("fixed_input_size"):
            network = timm.create_model(model, pretrained=True, num_classes=0, img_size=size)
        super().__init__(name, network, size or native, config["mean"], config["std"])


class TransformersEncoder(ImageEncoder):
    """`model` is a Hugging Face repository or folder. Code that comes with it is never run."""

    def __init__(self, name: str, model: str, size: int | None) -> None:
        import transformers

        with quiet():
            network, report = transformers.AutoModel.from_pretrained(
                model, dtype="float32", trust_remote_code=False, output_loading_info=True
            )
            config, _ = transformers.ImageProcessingMixin.get_image_processor_dict(model)
        missing = sorted(report["missing_keys"])
        if missing and all(key.startswith("pooler.") for key in missing):
            network.pooler = None  # a classifier's checkpoint has none, so it would be random
        elif missing:
            raise ValueError(f"its checkpoint lacks {missing[0]}")
        cropped = config.get("do_center_crop") and config.get("crop_size")
        size = size or _side(cropped or config.get("size") or _USUAL_SIZE)
        normalised = config.get("do_normalize", True) and "image_mean" in config
        mean, std = (config["image_mean"], config["image_std"]) if normalised else ([0.0], [1.0])
        super().__init__(name, network, size, mean, std)
        self.model, self.reads_text = model, hasattr(network, "get_text_features")

    def features(self, pixels: Tensor) -> Tensor:
        if hasattr(self.network, "get_image_features"):
            # Its position embeddings are made for one size, and must be told to stretch.
            native = getattr(self.network.config.vision_config, "image_size", self.size)
            resized = {} if native == self.size else {"interpolate_pos_encoding": True}
            return self.network.get_image_features(pixel_values=pixels, **resized).pooler_output
        output = self.network(pixel_values=pixels)
        if (pooled := output.get("pooler_output")) is not None:
            return pooled.flatten(1)
        hidden = output.last_hidden_state  # tokens [B, T, D] or a map [B, D, H, W]
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))

    def embed_text(self, prompts: Sequence[str]) -> Tensor:
        if not self.reads_text:
            return super().embed_text(prompts)
        length = self.network.config.text_config.max_position_embeddings
        tokens = self._tokenizer(
            [prompt.lower() for prompt in prompts],  # SigLIP 2 was trained so, but keeps case
            padding="max_length",
            max_length=length,
            truncation=True,
            return_tensors="pt",
        )
        return self.network.get_text_features(**tokens.to(self.mean.device)).pooler_output.float()

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return _load_tokenizer(
            self.name,
            None if Path(self.model).is_dir() else self.model,
            lambda: AutoTokenizer.from_pretrained(self.model, trust_remote_code=False),
        )


def _load_tokenizer(encoder: str, repository: str | None, load: Callable[[], Any]) -> Any:
    def whole() -> Any:
        tokenizer = load()
        inner = getattr(tokenizer, "tokenizer", tokenizer)  # open_clip wraps those of transformers
        # Without its files, transformers makes a tokenizer to which every word is unknown.
        if hasattr(inner, "get_added_vocab") and len(inner) <= len(inner.get_added_vocab()):
            raise FileNotFoundError("its vocabulary is missing")
        return tokenizer

    try:
        return cache_first(repository, whole)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the tokenizer of {encoder}: {str(error).splitlines()[0]}.\n"
            "Use a prompt once with a network, or add the tokenizer's files to the model's folder."
        ) from error


class _Undrawn(TorchFunctionMode):
    """Skips drawing the random weights that a checkpoint then replaces, which takes seconds."""

    def __torch_function__(
        self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        draws = function in (nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_)
        if draws and kwargs and isinstance(kwargs.get("tensor"), nn.Parameter):
            return kwargs["tensor"]
        return function(*args, **kwargs or {})


def _side(size: Any) -> int:
    """The shorter side, from any of the ways that the libraries write an input size."""
    if isinstance(size, dict):
        size = [side for side in size.values() if side]
    return size if isinstance(size, int) else min(size)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the loading bar and the report on unused heads. Missing weights are checked apart."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
