"""The settings that only some formats use."""

from dataclasses import dataclass

from relevance_gpu.exports.private import Privacy


@dataclass(frozen=True)
class Options:
    gap: float
    """Minutes between two independent events."""
    crops: bool
    occasion: int
    """Days in a column of the detection history."""
    privacy: Privacy
