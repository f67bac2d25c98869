"""`relevance-gpu watch`."""

import json
import logging
import sys
from collections.abc import Sequence
from contextlib import closing, redirect_stdout

from relevance_gpu.cli.arguments import output_folder
from relevance_gpu.cli.command import Command
from relevance_gpu.errors import InputError
from relevance_gpu.names import Names


def watch(
    command: Command,
    detector: str,
    source: str,
    out: str,
    threshold: float | None = None,
    idle: float | None = None,
    keep: Names | None = None,
    names: Names | None = None,
) -> None:
    """Follow a camera, and print a line of JSON for each alert as it happens.

    Args:
        detector: A model that `fit` wrote.
        source: A folder that is filling, a video, or a stream's address, such as an RTSP camera's.
        out: The folder for the run, which `review` can open meanwhile. Give it again to carry on.
        threshold: Call an object relevant from this relevance up, between 0 and 1.
        idle: Stop once nothing new has come for this many seconds. Left out: wait until Ctrl-C.
        keep: What report.html may show: people, positions, or people,positions.
        names: The only names to give, such as fox,lynx,dog, or a file with one on each line.
    """
    if (command.config.gpus or 0) > 1:
        raise InputError("A watch uses one GPU. Give --gpus 1, and start a watch for each camera.")
    folder, lines = output_folder(out), sys.stdout
    for handler in logging.getLogger("relevance_gpu").handlers:  # only alerts go to standard output
        if isinstance(handler, logging.StreamHandler) and handler.stream is lines:
            handler.setStream(sys.stderr)
    with redirect_stdout(sys.stderr):
        pipeline = command.pipeline(detector)
        frames = pipeline.watch(
            source, folder, threshold=threshold, idle=idle, keep=keep, names=names
        )
        with closing(frames):
            for alerts in frames:
                try:
                    lines.write("".join(f"{json.dumps(alert)}\n" for alert in alerts))
                    lines.flush()
                except OSError as error:
                    frames.throw(error)


def main(args: Sequence[str]) -> None:
    Command("watch", watch, args).run()
