"""Pixels, sound or text to embeddings."""

from relevance_gpu.encoders.base import Encoder
from relevance_gpu.encoders.registry import (
    DEFAULT,
    NAMER,
    SOUND,
    canonical,
    identity,
    load_encoder,
    require_same,
)

__all__ = [
    "DEFAULT",
    "NAMER",
    "SOUND",
    "Encoder",
    "canonical",
    "identity",
    "load_encoder",
    "require_same",
]
