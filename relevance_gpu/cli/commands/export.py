"""`relevance-gpu export`."""

import logging
from collections.abc import Sequence

from relevance_gpu.cli.arguments import run_plain
from relevance_gpu.names import Names

log = logging.getLogger(__name__)


def export(
    runs: list[str],
    format: str,
    out: str,
    only: str = "relevant",
    gap: float = 30,
    crops: bool = False,
    occasion: int = 7,
    group_by: int | None = None,
    survey: str | None = None,
    keep: Names | None = None,
    gpus: int | None = None,
) -> None:
    """Write the finds of RUNS in another program's format.

    RUNS is a folder that `triage` wrote, several of those, or a folder of them.

    Args:
        format: counts, sites, history, geojson, megadetector, camtrap-dp, coco, yolo, xmp, video
            or folders.
        out: The file to write, or a new folder.
        only: Which finds: relevant, new, confirmed, or alerts (with the confirmed ones).
        gap: Minutes between independent events, for the tables and camtrap-dp.
        crops: With folders, save a crop of each find and not the whole picture.
        occasion: With history, the days in each column.
        group_by: The folder level that names each picture's camera.
        survey: A YAML file of the cameras' places and dates. Left out: survey.yaml in RUNS.
        keep: What coco, yolo and video may show: people, positions, or people,positions.
        gpus: 0 looks for people on the CPU. Left out: on a GPU if there is one.
    """
    from relevance_gpu.exports.formats import export_run

    options = {"only": only, "gap": gap, "crops": crops, "group_by": group_by, "survey": survey}
    log.info(export_run(runs, format, out, occasion=occasion, keep=keep, gpus=gpus, **options))


def main(args: Sequence[str]) -> None:
    run_plain("export", export, args, positional="runs", nargs="+")
