"""The table of formats, and the call that exports a run in any of them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from relevance_gpu.errors import InputError, require_among
from relevance_gpu.exports.camtrap_dp import write_camtrap_dp
from relevance_gpu.exports.coco import write_coco
from relevance_gpu.exports.counts import COUNTS_SIGNATURE, write_counts
from relevance_gpu.exports.deployments import survey_at
from relevance_gpu.exports.finds import SELECTIONS, Findings
from relevance_gpu.exports.folders import write_folders
from relevance_gpu.exports.geojson import GEOJSON_SIGNATURE, write_geojson
from relevance_gpu.exports.independence import GAP
from relevance_gpu.exports.megadetector import write_megadetector
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import remark
from relevance_gpu.exports.private import Privacy
from relevance_gpu.exports.sites import (
    HISTORY_SIGNATURE,
    SITES_SIGNATURE,
    write_history,
    write_sites,
)
from relevance_gpu.exports.survey import SURVEY_FILE, Survey
from relevance_gpu.exports.video import write_video
from relevance_gpu.exports.xmp import write_xmp
from relevance_gpu.exports.yolo import write_yolo
from relevance_gpu.names import Names, counted, in_a_sentence
from relevance_gpu.ops.outputs import COCO_SIGNATURE, Signature, require_own
from relevance_gpu.pipeline.hardware import device_for
from relevance_gpu.sharing.keep import Keep
from relevance_gpu.store.decision import DECISION_FILE, WATCHED_FILE
from relevance_gpu.store.notes import NOTES_FILE
from relevance_gpu.store.run import REPORT_FILE, RUN_FILE, SKIPPED_FILE
from relevance_gpu.store.runs import Given, Runs
from relevance_gpu.store.tables import CLUSTERS_FILE, OBJECTS_FILE, RESULTS_FILE


class Format(NamedTuple):
    write: Callable[[Findings, Path, Options], str]
    suffix: str
    """That of the file which it writes; empty for a folder."""
    purpose: str
    signature: Signature = ""
    """Tells the file from any other. A folder is never replaced."""


FORMATS = {
    "folders": Format(write_folders, "", "pictures in a folder for each class"),
    "counts": Format(
        write_counts, ".csv", "independent events by camera, day and class", COUNTS_SIGNATURE
    ),
    "sites": Format(
        write_sites, ".csv", "events and trap nights by camera and class", SITES_SIGNATURE
    ),
    "history": Format(
        write_history, ".csv", "detections, for an occupancy model", HISTORY_SIGNATURE
    ),
    "geojson": Format(write_geojson, ".geojson", "a map for QGIS", GEOJSON_SIGNATURE),
    "megadetector": Format(
        write_megadetector, ".json", "for Timelapse and AddaxAI", '"detector": "relevance-gpu"'
    ),
    "camtrap-dp": Format(write_camtrap_dp, "", "for GBIF, Agouti and camtrapR"),
    "coco": Format(write_coco, "", "a COCO data set, to train a detector", COCO_SIGNATURE),
    "yolo": Format(write_yolo, "", "a YOLO data set, to train a detector"),
    "xmp": Format(write_xmp, "", "keywords for digiKam and Lightroom"),
    "video": Format(write_video, "", "the clips, with boxes and names drawn on them"),
}

_RUN_FILES = {RUN_FILE, RESULTS_FILE, OBJECTS_FILE, CLUSTERS_FILE, NOTES_FILE, SURVEY_FILE}
_RUN_FILES |= {DECISION_FILE, WATCHED_FILE, SKIPPED_FILE, REPORT_FILE, "run.model"}


def export_run(folder: Given, format: str, out: str | os.PathLike, **options: Any) -> str:
    """Export the run that `triage` or `Run.save` wrote to `folder`, and say what was written.

    A list of runs, or a folder of runs, is exported as one. It needs no model, and a review may be
    open. The options are those of `Run.export`, and the folder's own survey.yaml is used unless
    `survey` gives another.
    """
    runs = Runs.of(folder)
    return export(Findings.read(runs.folders), format, out, usual_survey(runs), **options)


def usual_survey(runs: Runs) -> Path:
    """That of the folder of runs, unless it holds a single run which has its own."""
    shared, own = runs.home / SURVEY_FILE, runs.folders[0] / SURVEY_FILE
    return own if len(runs.folders) == 1 and own.exists() and not shared.exists() else shared


def export(
    findings: Findings,
    format: str,
    out: str | os.PathLike,
    usual: Path | None = None,
    /,
    *,
    only: str = "relevant",
    gap: float = GAP,
    crops: bool = False,
    occasion: int = 7,
    keep: Names | None = None,
    gpus: int | None = None,
    group_by: int | None = None,
    survey: str | os.PathLike | Mapping[str, Any] | None = None,
) -> str:
    """Check the options, which docs/export.md describes, and hand the finds to the format."""
    require_among([format], FORMATS, "format")
    require_among([only], SELECTIONS, "choice of finds")
    if not gap >= 0:
        raise InputError(f"The gap is {gap}. Give a number of minutes from 0 up.")
    if not (isinstance(occasion, int) and 1 <= occasion <= 3660):
        raise InputError(f"The occasion is {occasion!r}. Give a number of days from 1 to 3660.")
    if crops and format != "folders":
        raise InputError(f"Only the format folders holds crops, and {format} does not.")
    if group_by is not None and not (isinstance(group_by, int) and group_by >= 0):
        raise InputError(f"The folder level is {group_by!r}. Give a whole number from 0 up.")
    if isinstance(survey, str | os.PathLike):
        survey = Path(survey).expanduser()
        if (
            format not in ("geojson", "camtrap-dp") and not survey.exists()
        ):  # those write a form there
            raise InputError(f"{survey} does not exist. Check the path.")
    options = Options(gap, crops, occasion, Privacy(Keep.of(keep), device_for(gpus)))
    findings = replace(findings, only=only, group_by=group_by)
    facts = survey_at(findings, usual) if survey is None else Survey.read(survey)
    findings = replace(findings, survey=facts)
    said = FORMATS[format].write(findings, _target(out, format), options)
    return said + options.privacy.remark + _about_runs(findings) + _about_resets(findings)


def _about_runs(findings: Findings) -> str:
    if (season := findings.season) is None:
        return ""
    runs = in_a_sentence([part.folder.resolve().name for part in season.parts])
    copies = sum(len(part.ids) for part in season.parts) - len(season.part_of)
    return f"\nThe runs are {runs}." + remark(copies, "picture", "Counted once: {} in two of them.")


def _about_resets(findings: Findings) -> str:
    if not (files := findings.resets):
        return ""
    more = f" and {counted(len(files) - 1, 'other file')}" if files[1:] else ""
    return (
        f"\nA camera's clock went back at {files[0]}{more}, so its times from there on are in "
        "doubt, and no event spans that point. Give that file's true time under the camera's "
        f"`clock` in {findings.survey.path or 'the survey'}."
    )


def _target(out: str | os.PathLike, format: str) -> Path:
    """A format that is one file is given a name, if `out` is a folder."""
    path, suffix = Path(out).expanduser(), FORMATS[format].suffix
    if suffix and (path.is_dir() or os.fspath(out).endswith(("/", os.sep))):
        path = path / f"{format}{suffix}"
    if path.name in _RUN_FILES and (path.parent / RUN_FILE).exists():
        raise InputError(f"{path} is one of the run's own files. Export to another name.")
    if suffix or path.suffix.lower() == ".json":
        require_own(path, FORMATS[format].signature, f"an export as {format}")
    return path
