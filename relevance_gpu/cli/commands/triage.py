"""`relevance-gpu triage`."""

import logging
from collections import Counter
from collections.abc import Sequence

from relevance_gpu.cli.arguments import output_folder
from relevance_gpu.cli.command import Command
from relevance_gpu.names import Names, in_a_sentence
from relevance_gpu.sharing.keep import Keep

log = logging.getLogger(__name__)


def triage(
    command: Command,
    detector: str,
    source: str,
    out: str,
    independent: bool = False,
    threshold: float | None = None,
    top: int | None = None,
    false_alarm_rate: float | None = None,
    names: Names | None = None,
    keep: Names | None = None,
) -> None:
    """Sort new images into known or unknown, and relevant or irrelevant.

    Args:
        detector: A model that `fit` wrote.
        source: A folder, a video, a CSV manifest, a file of boxes, or a file of embeddings.
        out: The folder for results.csv, objects.csv, clusters.csv and report.html.
        independent: Score each image alone, so that no row depends on another.
        threshold: Call an image relevant from this relevance up, between 0 and 1.
        top: Raise this many alerts.
        false_alarm_rate: Set the threshold to flag this share of the irrelevant images.
        names: The only names to give, such as fox,lynx,dog, or a file with one on each line.
        keep: What report.html may show: people, positions, or people,positions.
    """
    from relevance_gpu.pipeline.saving import require_room

    require_room(folder := output_folder(out))
    Keep.of(keep)  # a mistake is named before the work
    pipeline = command.pipeline(detector)
    run = pipeline.triage(
        source,
        independent=independent,
        threshold=threshold,
        top=top,
        false_alarm_rate=false_alarm_rate,
        names=names,
    )
    if command.writes:
        run.save(folder, keep)
        for bucket, count in run.results.counts.items():
            log.info("%-6s %9d pictures", bucket, count)
        if empty := run.stored.surely_empty.sum():
            log.info("%-6s %9d (of those in ID_I)", "empty", empty)
        log.info(
            "%-6s %9d events, each counted once however many pictures show it",
            "alerts",
            run.results.alert.sum(),
        )
        log.info("Wrote results.csv, objects.csv, clusters.csv and report.html to %s", out)
        alerts = run.stored.rows["name"].take(run.results.row[run.results.alert]).drop_null()
        if seen := Counter(alerts.to_pylist()).most_common():
            log.info("The alerts are: %s.", in_a_sentence([f"{name} ({n})" for name, n in seen]))
        if names is not None and not independent:
            offered = pipeline.likely_names(run, names)
            for cluster in dict.fromkeys(run.results.cluster[run.results.alert].tolist()):
                if cluster in offered:
                    log.info("Cluster %d may be: %s", cluster, ", ".join(offered[cluster]))


def main(args: Sequence[str]) -> None:
    Command("triage", triage, args).run()
