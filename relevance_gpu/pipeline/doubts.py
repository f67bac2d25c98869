"""When a batch can be scored, but not well, and what the user can do about it."""

from collections.abc import Iterator

from relevance_gpu.data.records import Objects
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.pipeline.sources import Source
from relevance_gpu.scorers.registry import scorer_for

FEWEST_PICTURES = 20
"""Fewer than this, in the batch and the model's background together, cannot show what is usual."""


def doubts_about(
    batch: Objects, source: Source, detector: RelevanceDetector, independent: bool
) -> Iterator[str]:
    """A sentence or two for each reason to distrust the scores of `batch`."""
    if source.embedded and batch.views < detector.settings.views:
        yield (
            f"The model's examples were cropped, but {source.name} holds whole pictures, so it "
            "will miss much. Embed them with --objects auto, or fit with --objects off."
        )
    usual = len(detector.background) + len(detector.negatives)
    pictures = 0 if independent else len({item.id for item in batch.items})
    if not scorer_for(detector.settings).learns_from_batch:
        unscaled = usual == 0 and len(detector.classes) == len(detector.relevant)
        if unscaled and detector.vocabulary is None and not len(detector.answered):
            yield (
                "The model has no names, background or irrelevant class, so it raises an alert "
                "wherever it is in doubt. Give fit one of them, or answer some questions."
            )
    elif usual + pictures < FEWEST_PICTURES:
        alone = "Pictures that are scored alone" if independent else "So few pictures"
        yield (
            f"{alone} cannot show what is usual here, so the scores are unreliable. Give fit "
            "a few hundred earlier pictures from the place as --background."
        )
