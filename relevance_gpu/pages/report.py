"""report.html: the page with the top of a run inside it."""

from pathlib import Path

import numpy as np
import torch

from relevance_gpu.buckets import ID_I, ID_R, OOD_I, OOD_R
from relevance_gpu.data.thumbnails import inlined
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.exports.finds import Findings
from relevance_gpu.exports.survey import SURVEY_FILE
from relevance_gpu.ops.files import atomic_write
from relevance_gpu.pages.document import render
from relevance_gpu.pages.map import Map
from relevance_gpu.pages.places import Places
from relevance_gpu.pages.private import blur_people, drop_positions
from relevance_gpu.pages.species import species
from relevance_gpu.pages.stops import at_or_above
from relevance_gpu.pages.view import Entries, Json, Viewer, groups
from relevance_gpu.sharing.keep import Keep
from relevance_gpu.store.decision import decision_of
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import REPORT_FILE, StoredRun

# The most groups and thumbnails of each bucket. These bound the file's size, whatever the batch.
_BUDGET = {OOD_R: (60, 600), ID_R: (20, 120), OOD_I: (40, 200), ID_I: (20, 60)}
_PER_GROUP = 60
_FRAMES = 60
_CLASS_EXAMPLES = 120

_BODY = b"<body>"
_STALE = (
    b'<body><p id="stale" role="alert" style="grid-area: -1 / 1 / auto / -1; position: sticky; '
    b"bottom: 80px; z-index: 9; padding: 12px; border-radius: 8px; background: #b4233c; "
    b'color: #fff">This report is out of date: a review has changed the results since it was '
    b"written. results.csv is current. To write the report again, start "
    b"<code>relevance-gpu review</code> and end it with Ctrl-C.</p>"
)


def write_report_of(
    path: Path, folder: Path, run: StoredRun, detector: RelevanceDetector, results: Results
) -> None:
    """Write to `path` the report of the run that is being saved in `folder`."""
    write_report(path, Viewer(folder, run, detector, results), Map(run, detector, results))


def write_report(path: Path, viewer: Viewer, layout: Map) -> None:
    """Write the top of each bucket's first groups, and counts for every threshold."""
    results, places = viewer.results, Places(viewer.run)
    described = [group for bucket in _BUDGET for group in _top_of(viewer, bucket)]
    images = [image for group in described for image in group["images"]]
    images.sort(key=lambda image: results.entry_of[image["row"]])  # alerts get the frames
    items = [viewer.run.item(image["row"]) for image in images]
    pictures = inlined(items, framed=_FRAMES, opened=viewer.pictures.open)
    for image, picture in zip(images, pictures, strict=True):
        image |= picture | {"standing": float(results.standing[results.entry_of[image["row"]]])}
    matter = set(viewer.detector.relevant)
    examples = sorted(enumerate(viewer.examples), key=lambda e: e[1]["label"] not in matter)
    data = viewer.summary() | {
        "groups": described,
        "classes": viewer.classes(),
        "examples": viewer.examples_of(described) | dict(examples[:_CLASS_EXAMPLES]),
        "map": layout.describe(viewer),
        "hasPlaces": places.has_any,
        "places": places.describe(viewer) if places.has_any else None,
        "species": _species(viewer) if places.has_any else None,
        "unknown": _counts(viewer, results.leads & results.unknown),
        "known": _counts(viewer, results.leads & ~results.unknown),
    }
    _make_private(data, viewer.run, viewer.detector.known.device)
    path.write_text(render("#pages/report.js", data), "utf-8", newline="\n")


def is_stale(folder: Path) -> bool:
    """Whether the folder's report is missing, or marked as out of date."""
    path = folder / REPORT_FILE
    return not path.is_file() or _STALE in path.read_bytes()


def mark_stale(folder: Path) -> None:
    """Put a notice on the report. That is quick, and writing it again decodes every picture."""
    if not is_stale(folder):
        page = (folder / REPORT_FILE).read_bytes()
        with atomic_write(folder / REPORT_FILE) as path:
            path.write_bytes(page.replace(_BODY, _STALE, 1))


def _make_private(data: Json, run: StoredRun, device: torch.device) -> None:
    keep = Keep.of(list(run.keep))
    data["examples"] = {number: dict(each) for number, each in data["examples"].items()}
    images = [image for group in data["groups"] for image in group["images"]]
    data["hidden"] = []
    if not keep.people:
        data["hidden"].append(blur_people([*images, *data["examples"].values()], device, run))
    if not keep.positions and (places := data["places"]) and places["positions"]:
        data["hidden"].append("positions are left out")
        places["positions"] = None
    if not keep.positions:
        drop_positions([*images, *(data["places"]["finds"] if data["places"] else [])])


def _species(viewer: Viewer) -> Json:
    findings = Findings(viewer.run, decision_of(viewer.run, viewer.results), viewer.pictures)
    return species(findings, viewer.folder / SURVEY_FILE)


def _top_of(viewer: Viewer, bucket: int) -> list[Json]:
    results, (most_groups, most_images) = viewer.results, _BUDGET[bucket]
    # A report is read, not worked through, so what has been answered keeps its place.
    ranked = sorted(map(np.sort, groups(results, bucket)), key=lambda entries: entries[0])
    ranked = ranked[:most_groups]
    each = _fair_share(ranked, most_images)
    described = [viewer.group(entries, entries[:each]) for entries in ranked]
    for group in described:
        side = results.leads & (results.unknown == group["unknown"])
        group |= {"bucket": bucket, "side": _counts(viewer, side & (results.group == group["key"]))}
    return described


def _counts(viewer: Viewer, entries: Entries) -> Json:
    """How many these are, and how many of them are relevant at each of the slider's stops."""
    values = viewer.results.standing[entries]
    return {"all": len(values), "above": at_or_above(values, viewer.stops)}


def _fair_share(ranked: list[Entries], budget: int) -> int:
    """The most images a group that keeps all the groups within the budget."""
    sizes = np.array([len(entries) for entries in ranked])
    return max(n for n in range(1, _PER_GROUP + 1) if np.minimum(sizes, n).sum() <= budget)
