"""The LightningModule: it holds the encoder and the detector, embeds, and delegates."""

import signal
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor
from tqdm import tqdm

from relevance_gpu.data.collecting import Collector
from relevance_gpu.data.loading import Chunk
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.encoders import Encoder, load_encoder
from relevance_gpu.errors import InputError


class RelevanceModule(LightningModule):
    """The encoder and the detector.

    Args:
        encoder: clip (the default), dinov2-small, log-mel for sound, any open_clip, timm or
            Hugging Face image model, or a local folder.
        image_size: The side of the encoder's input in pixels, if not the encoder's own.
        preset: The detector's settings: default, thesis or thesis-full.
        detector: Single settings that override the preset's, as --model.detector.NAME VALUE.
    """

    collector: Collector
    """Receives the chunks of the current `predict`."""
    progress: tqdm

    def __init__(
        self,
        encoder: str | None = None,
        image_size: int | None = None,
        preset: str = "default",
        detector: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if image_size is not None and not 16 <= image_size <= 2048:
            raise InputError(f"--model.image_size is {image_size}. Give 16 to 2048 pixels.")
        self.encoder_name, self.image_size = encoder, image_size
        self.preset, self.overrides = preset, detector or {}
        self.encoder: Encoder | None = None
        self.detector: RelevanceDetector | None = None
        self._loaded: tuple[str, int | None] | None = None

    def load_encoder(self, name: str, size: int | None) -> Encoder:
        """Hold the named encoder, loading it on first use."""
        if self.encoder is None or (name, size) not in (
            self._loaded,
            (self.encoder.name, self.encoder.size),
        ):
            self.encoder, self._loaded = load_encoder(name, size), (name, size)
        return self.encoder

    def new_detector(self, seed: int) -> RelevanceDetector:
        """Hold and return an unfitted detector with the configured settings."""
        self.detector = RelevanceDetector.preset(self.preset, seed=seed, **self.overrides)
        return self.detector

    def forward(self, inputs: Tensor) -> Tensor:
        """Embeddings [B, D], at the Trainer's precision."""
        assert self.encoder is not None
        with torch.inference_mode(), self.trainer.precision_plugin.forward_context():
            return self.encoder(inputs).float()

    def predict_step(self, chunk: Chunk) -> int:
        self.collector.add(chunk)
        self.progress.update(len(chunk))
        if self.trainer.received_sigterm:  # Lightning notes the signal, but only stops training
            self.collector.save()
            raise SystemExit(128 + signal.SIGTERM)
        return len(chunk)

    def on_predict_epoch_end(self) -> None:
        self.collector.finish()
