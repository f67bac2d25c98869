"""From the name that a user types to a loaded encoder."""

import json
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from relevance_gpu.encoders import clip, dinov2, own
from relevance_gpu.encoders.base import Encoder
from relevance_gpu.encoders.hub import cache_first
from relevance_gpu.encoders.libraries import OpenClipEncoder, TimmEncoder, TransformersEncoder
from relevance_gpu.encoders.sound import FRAMES, MELS, LogMelEncoder
from relevance_gpu.errors import InputError

DEFAULT = "dinov2-small"
NAMER = "clip"
"""It names what the default encoder sees."""
SOUND = LogMelEncoder.name

_SHORT_NAMES = {"clip": "ViT-B-32:openai", "dinov2-small": dinov2.REPOSITORY}
_DINOV2_SIZE = 168  # as accurate as 224 px; at 112 px it loses a third of its accuracy


def canonical(name: str) -> str:
    """One spelling for each encoder: its short name if it has one, and a folder's full path.

    A model stores this and is passed on, so the user's home is written as `~`.
    """
    if name not in (*_SHORT_NAMES, SOUND) and Path(name).expanduser().is_dir():
        folder, home = Path(name).expanduser().resolve(), Path.home().resolve()
        at_home = home != home.parent and home in folder.parents
        return f"~/{folder.relative_to(home).as_posix()}" if at_home else str(folder)
    return next((short for short, long in _SHORT_NAMES.items() if name == long), name)


def load_encoder(name: str, size: int | None = None) -> Encoder:
    """The encoder called `name`, with trained weights, on the CPU.

    Args:
        name: `clip`, `dinov2-small`, `log-mel`, an open_clip `ARCHITECTURE:TAG`, a timm name,
            a Hugging Face repository, or a folder that holds such a repository's files.
        size: The input's side in pixels, if not the model's own.
    """
    if name.startswith(own.PREFIX):
        raise InputError(
            f"The model was fitted with your own network, {name.removeprefix(own.PREFIX)}. "
            "Give that again as encoder=, with its image_size."
        )
    name = canonical(name)
    if name.startswith(("/", ".", "~")) and not Path(name).expanduser().is_dir():
        raise InputError(
            f"Cannot load the encoder {name}: there is no such folder.\n"
            "Give its new place with --encoder or --namer, or fit with one such as dinov2-small."
        )
    if size is not None and size < _DINOV2_SIZE and "dinov2" in Path(name).name.lower():
        raise InputError(f"DINOv2 needs at least {_DINOV2_SIZE} px. Raise --model.image_size.")
    try:
        with torch.random.fork_rng([]):  # layers draw random numbers before their weights load
            encoder = _build(name, size).eval().requires_grad_(False)
        if not hasattr(encoder, "dimension"):
            encoder.dimension = _dimension(encoder)
        encoder.rounds_well |= name in _SHORT_NAMES
    except Exception as error:  # each library and each kind of network fault has its own types
        cause = textwrap.shorten(str(error).split(". ")[0], 200, placeholder=" …").rstrip(".")
        others = " or ".join(f"--encoder {short}" for short in _SHORT_NAMES if short != name)
        raise InputError(
            f"Cannot load the weights of the encoder {name}: {cause}.\nTry {others}, another "
            "open_clip, timm or Hugging Face model, a local folder, or an .npz as the source."
        ) from error
    return encoder


def identity(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """An encoder's `settings` less its name, if a checksum says which it is wherever it lies."""
    given = settings or {}
    return {key: value for key, value in given.items() if key != "name" or "weights" not in given}


def require_same(stored: Mapping[str, Any], found: Mapping[str, Any], what: str) -> None:
    """Refuse to mix two encoders' embeddings. The same weights may have moved to a new name."""
    by_weights = "weights" in stored and "weights" in found
    if by_weights and all(stored[key] == found[key] for key in ("weights", "size")):
        return
    if not by_weights and canonical(stored["name"]) == canonical(found["name"]):
        return
    raise InputError(
        f"{what} uses the encoder {_described(found)}, but {_described(stored)} is needed. "
        "Embed everything with the same encoder."
    )


def _described(settings: Mapping[str, Any]) -> str:
    if not settings.get("size"):
        return settings["name"]
    return f"{settings['name']} ({settings['size']} px, weights {settings['weights'][:8]})"


def _build(name: str, size: int | None) -> Encoder:
    if name == SOUND:
        return Encoder(name, LogMelEncoder())
    if name == "dinov2-small":
        return dinov2.Dinov2Encoder(name, size or _DINOV2_SIZE)
    if name == "clip" and size in (None, clip.SIZE):  # at another size, its weights change
        return clip.ClipEncoder(name)
    model = _SHORT_NAMES.get(name, name).removeprefix("hf-hub:")
    if (folder := Path(model).expanduser()).is_dir():
        return _from_repository(name, str(folder), size)
    if "/" in model:
        return cache_first(model, lambda: _from_repository(name, model, size))

    import open_clip
    import timm

    architecture, _, tag = model.partition(":")
    if tags := open_clip.list_pretrained_tags_by_model(architecture):
        tag = tag or tags[0]
        hub_path = open_clip.get_pretrained_cfg(architecture, tag).get("hf_hub", "")
        repository = hub_path.rpartition("/")[0]
        return cache_first(repository, lambda: OpenClipEncoder(name, architecture, size, tag))
    if timm.is_model(model):
        repository = timm.models.get_pretrained_cfg_value(model, "hf_hub_id")
        return cache_first(repository, lambda: TimmEncoder(name, model, size))
    raise ValueError("no model or folder has that name")


def _from_repository(name: str, model: str, size: int | None) -> Encoder:
    """Tell the library from the configuration files, which each names or fills in its own way."""
    from transformers.utils import cached_file

    address = f"{'local-dir' if Path(model).is_dir() else 'hf-hub'}:{model}"
    optional: dict[str, Any] = {"_raise_exceptions_for_missing_entries": False}
    if cached_file(model, "open_clip_config.json", **optional):
        return OpenClipEncoder(name, address, size)
    if "architecture" in json.loads(Path(str(cached_file(model, "config.json"))).read_bytes()):
        return TimmEncoder(name, address, size)
    return TransformersEncoder(name, model, size)


def _dimension(encoder: Encoder) -> int:
    """Embed one blank input, which also shows at once if the network cannot take it."""
    shape = (MELS, FRAMES) if encoder.size is None else (encoder.size, encoder.size, 3)
    return encoder(torch.zeros(1, *shape)).shape[1]
