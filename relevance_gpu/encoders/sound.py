"""An encoder for short sounds that needs no weights."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from relevance_gpu.data.sound import MELS, log_mel

FRAMES = 32
_CEPSTRA, _SEGMENTS = 16, 8
_AUDIBLE = 0.5  # within 30 dB of the loudest cell


def fixed_length(spectrogram: Tensor) -> Tensor:
    """Drop the quiet start and end of [mels, frames], and stretch the rest to [mels, FRAMES]."""
    loudness = spectrogram.amax(0)
    audible = (loudness >= _AUDIBLE * loudness.max()).nonzero()[:, 0]
    return functional.adaptive_avg_pool1d(spectrogram[:, audible[0] : audible[-1] + 1], FRAMES)


class LogMelEncoder(nn.Module):
    """Describes a sound by the outline of its spectrum in each eighth of its length.

    The outline is the first 16 cosine coefficients of a log-mel frame (the cepstrum), which
    leave out pitch. The k-th is weighted by √(k + 1), or loudness and tilt would drown the rest.
    """

    name = "log-mel"
    dimension = _CEPSTRA * _SEGMENTS
    cosines: Tensor

    def __init__(self) -> None:
        super().__init__()
        order = torch.arange(_CEPSTRA)[:, None]
        cosines = torch.cos(torch.pi * order * (torch.arange(MELS) + 0.5) / MELS)
        self.register_buffer("cosines", cosines * ((order + 1) / MELS).sqrt(), persistent=False)

    @staticmethod
    def preprocess(path: str | Path) -> Tensor:
        """A sound file as one row [mels, FRAMES] of the input to `forward`."""
        return fixed_length(log_mel(path))

    def forward(self, spectrograms: Tensor) -> Tensor:
        """Embeddings [B, dimension] of spectrograms [B, mels, FRAMES]."""
        segments = functional.adaptive_avg_pool1d(spectrograms, _SEGMENTS)  # [B, mels, segments]
        return (self.cosines @ segments).flatten(1)
