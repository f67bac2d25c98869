"""`relevance-gpu fit`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from relevance_gpu.cli.command import Command
from relevance_gpu.errors import InputError
from relevance_gpu.names import Names
from relevance_gpu.ops.files import atomic_write

log = logging.getLogger(__name__)


def fit(
    command: Command,
    out: str,
    source: str | None = None,
    relevant: Names | None = None,
    background: str | None = None,
    negatives: str | None = None,
    prompt: str | list[str] | None = None,
    negative_prompt: str | list[str] | None = None,
    detector: str | None = None,
) -> None:
    """Learn the known classes and which of them matter, and save a model for `triage`.

    Args:
        out: The model file to write.
        source: Known images, in a folder for each class. A flat folder is one class.
        relevant: The classes that matter, such as car,bus. Left out: all of them.
        background: Unlabelled imagery of the usual kind. It may hold some relevant images.
        negatives: Images from the same place that are known to be irrelevant.
        prompt: What matters, in words, such as 'a wild cat', or a list of such phrases.
        negative_prompt: What does not matter, in words, or a list of such phrases.
        detector: A model to add the source's examples and classes to. It keeps its answers.
    """
    from relevance_gpu.pipeline.model_files import require_room_for_model
    from relevance_gpu.pipeline.refitting import inherit_answers

    require_room_for_model(Path(out).expanduser())
    others = background, negatives, prompt, negative_prompt
    if detector is None:
        pipeline = command.pipeline().fit(
            source,
            relevant,
            prompt,
            background=background,
            negatives=negatives,
            negative_prompts=negative_prompt,
        )
    elif source is None or any(other is not None for other in others):
        raise InputError(
            "--detector adds the examples in --source, and nothing else. For prompts, a background "
            "or negatives, fit again without it."
        )
    else:
        pipeline = command.pipeline(detector).add(source, relevant)
    if command.writes:
        if detector is None:
            inherit_answers(pipeline.detector, Path(out).expanduser())
        pipeline.save(out)
        log.info("Wrote %s", out)
        sheet = Path(f"{Path(out).expanduser()}.examples.jpg")
        if not pipeline.cropped_examples:
            sheet.unlink(missing_ok=True)  # an earlier model's
            return
        from relevance_gpu.pages.sheet import contact_sheet

        with atomic_write(sheet) as scratch:
            contact_sheet(pipeline.cropped_examples).save(scratch, "JPEG", quality=85)
        log.info("Check that each box in %s is on the right thing.", sheet)


def main(args: Sequence[str]) -> None:
    Command("fit", fit, args).run()
