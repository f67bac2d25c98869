"""Of the things a model never saw, find the ones that matter to you."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from relevance_gpu.errors import InputError

if TYPE_CHECKING:
    from relevance_gpu.api.pipeline import RelevancePipeline
    from relevance_gpu.detector import RelevanceDetector
    from relevance_gpu.exports.formats import export_run
    from relevance_gpu.lightning.datamodule import RelevanceDataModule
    from relevance_gpu.lightning.module import RelevanceModule
    from relevance_gpu.stages.distance import cluster_distances
    from relevance_gpu.studies.protect.metrics import protection_metrics

__all__ = [
    "InputError",
    "RelevanceDataModule",
    "RelevanceDetector",
    "RelevanceModule",
    "RelevancePipeline",
    "cluster_distances",
    "export_run",
    "protection_metrics",
]

# Imported on first use, so that `relevance-gpu --help` does not wait for torch.
_HOMES = {
    "RelevanceDataModule": "lightning.datamodule",
    "RelevanceDetector": "detector",
    "RelevanceModule": "lightning.module",
    "RelevancePipeline": "api.pipeline",
    "cluster_distances": "stages.distance",
    "export_run": "exports.formats",
    "protection_metrics": "studies.protect.metrics",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
