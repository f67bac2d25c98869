"""The zones that a person draws in a review, and the file that gives them to a later `triage`."""

from pathlib import Path

import yaml

from relevance_gpu.data.records import Box
from relevance_gpu.ops.files import atomic_write
from relevance_gpu.pipeline.amending import Amendment, Zones, ignoring
from relevance_gpu.store.run import StoredRun
from relevance_gpu.store.runs import first_rows
from relevance_gpu.store.season import Season
from relevance_gpu.store.sources import camera_of

ZONES_FILE = "zones.yaml"
_HEADING = "# The review keeps this file. Give it to `triage` or `watch` as --ignore.\n"


def zone_at(run: StoredRun, season: Season | None, row: int, box: Box) -> Amendment:
    """Ignore `box` at the camera of `row`, in each run that has that camera."""
    if season is None:
        return ignoring(run, [row], box)
    firsts, camera = first_rows(run), camera_of(run.item(row))
    anchors = {season.part_of[run.item(row).id]: row}
    for first, item in zip(firsts.tolist(), run.items(firsts), strict=True):
        if camera_of(item) == camera:
            anchors.setdefault(season.part_of[item.id], first)
    return ignoring(run, [*anchors.values()], box)


def update_zones(folder: Path, before: Zones, now: Zones) -> Path | None:
    """Bring the file up to date. What was drawn on earlier cards stays in it.

    Returns the file, unless there are no zones, or one of the user's own has its name.
    """
    if (listed := _read(path := folder / ZONES_FILE)) is None:
        return None
    zones = (listed - _pairs(before)) | _pairs(now)
    if not zones:
        path.unlink(missing_ok=True)
        return None
    if zones != listed:
        cameras = {camera: [[*b] for c, b in sorted(zones) if c == camera] for camera, _ in zones}
        with atomic_write(path) as scratch:
            text = yaml.safe_dump(cameras, default_flow_style=None, allow_unicode=True)
            scratch.write_text(_HEADING + text, "utf-8", newline="\n")
    return path


def _read(path: Path) -> set[tuple[str, Box]] | None:
    """None if a review did not write it, or it has been made into something else since."""
    if not path.exists():
        return set()
    try:
        text = path.read_text("utf-8")
        return _pairs(yaml.safe_load(text)) if text.startswith(_HEADING) else None
    except (OSError, ValueError, TypeError, AttributeError, yaml.YAMLError):
        return None


def _pairs(zones: Zones) -> set[tuple[str, Box]]:
    return {(str(name), (a, b, c, d)) for name, boxes in zones.items() for a, b, c, d in boxes}
