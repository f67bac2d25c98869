"""`relevance-gpu review`: answer a triage run's alerts in a browser."""

import logging
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from relevance_gpu.cli.arguments import run_plain
from relevance_gpu.cli.class_paths import built
from relevance_gpu.errors import InputError
from relevance_gpu.names import Names, names

log = logging.getLogger(__name__)


def review(
    runs: list[str],
    detector: str | None = None,
    port: int = 0,
    export: str | None = None,
    seed: int = 0,
    earlier: Names | None = None,
    gpus: int | None = None,
    model: dict[str, Any] | None = None,
) -> None:
    """Answer the alerts of RUNS, and name their events. The model keeps the answers.

    RUNS is a folder that `triage` wrote, several of those, or a folder of them.

    Args:
        detector: Where the run's model is, if it has moved.
        port: The port on 127.0.0.1. 0 picks a free one.
        export: Serve nothing, and copy the alerts to this new folder.
        earlier: Other runs for "More like this" to search. Left out: it offers those beside RUNS.
        gpus: 0 is the CPU and 1 a GPU. Left out: a GPU if there is one.
        model: Your own parts, as in the config that fit was given.
    """
    from relevance_gpu.exports.finds import Findings
    from relevance_gpu.exports.folders import export_alerts
    from relevance_gpu.review.server import serve
    from relevance_gpu.review.session import Session

    if export is not None:
        log.info(export_alerts(Findings.read(runs), Path(export).expanduser()))
        return
    if not 0 <= port < 1 << 16:
        raise InputError(f"--port must lie between 0 and 65535, not {port}.")
    with closing(
        Session(runs, Path(detector).expanduser() if detector else None, seed, gpus, built(model))
    ) as session:
        others = names(earlier)
        serve(session, port, None if others is None else [Path(o).expanduser() for o in others])


def main(args: Sequence[str]) -> None:
    run_plain("review", review, args, positional="runs", nargs="+")
