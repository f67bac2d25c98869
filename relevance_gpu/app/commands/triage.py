"""`relevance-gpu triage`."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from relevance_gpu.app.embedding import EmbeddingCommand
from relevance_gpu.data.embeddings import EMBEDDING_SUFFIXES
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.errors import InputError
from relevance_gpu.footage.events import find_events

log = logging.getLogger(__name__)


def triage(
    command: EmbeddingCommand,
    detector: str,
    source: str,
    out: str,
    independent: bool = False,
    threshold: float | None = None,
    top: int | None = None,
    false_alarm_rate: float | None = None,
) -> None:
    """Sort new images into known or unknown, and relevant or irrelevant.

    Args:
        detector: A model that `fit` wrote.
        source: A folder, a video, a CSV manifest, a file of boxes, or a file of embeddings.
        out: The folder for results.csv, skipped.csv and report.html.
        independent: Score each image alone, so that no row depends on another.
        threshold: Call an image relevant from this relevance up, between 0 and 1.
        top: Raise this many alerts.
        false_alarm_rate: Set the threshold to flag this share of the irrelevant images.
    """
    from relevance_gpu.report.run import write_run

    cut = {"threshold": threshold, "top": top, "false_alarm_rate": false_alarm_rate}
    folder, model_path = Path(out).expanduser(), Path(detector).expanduser()
    model = RelevanceDetector.load(model_path)
    _check_cut(cut)
    _check_run(command, model, source, folder, independent)

    batch = command.embed(source, encoder=model.metadata.get("encoder"))
    if not command.trainer.is_global_zero:
        return
    command.model.detector = model.to(command.device)
    log.info("%s", model.describe())
    write_run(
        folder,
        detector=model,
        detector_path=model_path,
        batch=batch,
        events=None if independent else find_events(batch, model.known),
        options=cut | {"independent": independent},
    )
    log.info("Wrote results.csv, skipped.csv and report.html to %s", out)


def _check_cut(cut: dict[str, Any]) -> None:
    """The detector refuses these too, but only after hours of embedding."""
    given = {f"--{name.replace('_', '-')}": v for name, v in cut.items() if v is not None}
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each set the threshold. Give one of them.")
    for flag, value in given.items():
        low, high = (1, math.inf) if flag == "--top" else (0, 1)
        if not low <= value <= high:
            allowed = "1 or more" if flag == "--top" else "a number between 0 and 1"
            raise InputError(f"{flag} is {value}. Give {allowed}.")


def _check_run(
    command: EmbeddingCommand, model: RelevanceDetector, source: str, out: Path, independent: bool
) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. Give a folder.")
    if command.model.preset != "default" or command.model.overrides:
        raise InputError("A model keeps the settings that it was fitted with. Give them to fit.")
    if independent and command.datamodule.group_by is not None:
        raise InputError("--group-by compares a camera's pictures. Leave out --independent.")
    embeds = Path(source).suffix.lower() not in EMBEDDING_SUFFIXES and Path(source).exists()
    if embeds and not (model.metadata.get("encoder") or command.model.encoder_name):
        raise InputError(
            "The model was fitted on embeddings that do not name their encoder. "
            "Name it with --encoder."
        )


def main(args: Sequence[str]) -> None:
    EmbeddingCommand("triage", triage, args).run()
