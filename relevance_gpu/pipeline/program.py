"""A fitted model as one `torch.export` program, from crops to verdicts."""

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.nn.functional import interpolate

from relevance_gpu.buckets import bucket_of
from relevance_gpu.detector import Prepared, RelevanceDetector
from relevance_gpu.detector.origins import Rows, unknown_origins
from relevance_gpu.encoders import Encoder
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.scorers.registry import scorer_for
from relevance_gpu.scorers.settings import require_count


def export_program(
    embedder: Embedder, detector: RelevanceDetector, batch_size: int, side: int | None
) -> ExportedProgram:
    """A program for crops [batch_size, 3, side, side], on the detector's device."""
    require_count(batch_size, "batch_size", least=1)
    settings, words, device = detector.settings, detector.vocabulary, detector.known.device
    if not scorer_for(settings).exports or settings.novelty != "contrast":
        raise InputError("Only the scorers kin and scene export, and with the default novelty.")
    if embedder.takes_sound(detector.info.encoder):
        raise InputError("A model of sound does not export.")
    networks = [embedder.encoder_for(detector.info.encoder)]
    networks += [embedder.namer_for(words.encoder)] if words else []
    side = max(network.size or 0 for network in networks) if side is None else side
    require_count(side, "side", least=1)
    module = _Verdicts([network.to(device) for network in networks], detector)
    crops = torch.rand(batch_size, 3, side, side, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        module(crops := crops.to(device))  # what is worked out once is then a constant of the trace
        program = torch.export.export(module, (crops,), strict=False)
    for name, constant in program.constants.items():  # a view would be saved with its whole base
        if isinstance(constant, Tensor):
            program.constants[name] = constant.clone()
    return program


class _Verdicts(nn.Module):
    """The networks are no submodules, so that only the weights that run are exported."""

    def __init__(self, networks: list[Encoder], detector: RelevanceDetector) -> None:
        super().__init__()
        fit = detector.prepare(torch.ones(1, detector.known.shape[1])).fit
        self._score = lambda crops: _verdicts(crops, networks, detector, fit)

    def forward(self, crops: Tensor) -> dict[str, Tensor]:
        return self._score(crops)


def _verdicts(
    crops: Tensor, networks: list[Encoder], detector: RelevanceDetector, fit: object
) -> dict[str, Tensor]:
    found = {n: n(_pixels(crops, n.size or 0)).float() for n in dict.fromkeys(networks)}
    looks, *meaning = (found[network] for network in networks)
    rows = torch.cat([*[looks] * detector.settings.views, *meaning], 1)  # it is its own frame
    batch = _NeverAnswered(rows, unknown_origins(rows), rows.device, fit)
    result = detector.triage(batch, independent=True)
    return {
        "relevance": result.relevance,
        "novelty": result.novelty,
        "bucket": bucket_of(result.unknown, result.relevant),
        "nearest_class": result.class_index,
    }


def _pixels(crops: Tensor, side: int) -> Tensor:
    """Levels [N, side, side, 3]. As in Pillow, it resizes across and then down, and rounds each."""
    pixels = (255 * crops).round()
    if pixels.shape[2] != side:
        for size in ((pixels.shape[2], side), (side, side)):
            pixels = interpolate(pixels, size, mode="bicubic", antialias=True).round().clamp(0, 255)
    return pixels.permute(0, 2, 3, 1)


class _NeverAnswered(Prepared):
    """The answers have taught the model, but none is about these very rows."""

    def last_in(self, other: Rows) -> Tensor:
        return torch.full_like(self.origins[:, 0], -1)
