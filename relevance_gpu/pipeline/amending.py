"""What a person corrects in the objects of a run: its events, a count, or a zone to ignore.

An amendment is a step in the model's history, and knows its objects by their pictures' content.
So `undo` takes it back, and it holds in any later run of the same pictures.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch

from relevance_gpu.data.records import Box
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.errors import InputError
from relevance_gpu.ops.overlaps import iou
from relevance_gpu.ops.tensors import fingerprints
from relevance_gpu.store.run import BOX, Amended, StoredRun
from relevance_gpu.store.runs import first_rows
from relevance_gpu.store.sources import camera_of

Amendment = dict[str, Any]
"""JSON: its `kind`, the anchors that it is `at`, and a `count` or a `box`."""
Zones = Mapping[str, Sequence[Box]]
"""By camera, the boxes to ignore."""

MOST_INDIVIDUALS = 100_000
_SAME_THING = 0.3  # the IoU from which a box is taken for an anchor's, drawn a little elsewhere


def split_at(run: StoredRun, row: int) -> Amendment:
    """Begin a new event with the picture of `row`."""
    if len(_from_on(run, run.event, row)) == (run.event == run.event[row]).sum():
        raise InputError("The event begins with this frame. Go to the first frame of the second.")
    return {"kind": "split", "at": _anchors(run, [row])}


def joining(run: StoredRun, row: int, other: int) -> Amendment:
    """Make one event of those of two rows."""
    if run.event[row] == run.event[other]:
        raise InputError("Those are one event already.")
    if camera_of(run.item(row)) != camera_of(run.item(other)):
        raise InputError("An event is seen by one camera, and those are from two.")
    if len(np.intersect1d(*(run.picture[run.event == run.event[r]] for r in (row, other)))):
        raise InputError("Those are in one picture together, so they are two things.")
    return {"kind": "join", "at": _anchors(run, [row, other])}


def counting(run: StoredRun, row: int, count: int) -> Amendment:
    """Say how many individuals were seen at once during the event of `row`."""
    if not 1 <= count <= MOST_INDIVIDUALS:
        raise InputError(f"Give a count from 1 to {MOST_INDIVIDUALS:,}. For none, answer no.")
    return {"kind": "count", "at": _anchors(run, [row]), "count": count}


def ignoring(run: StoredRun, rows: Sequence[int], box: Box) -> Amendment:
    """Ignore `box` in every picture of the camera of `rows`, in any run that holds one of them."""
    if not (0 <= box[0] < box[2] and 0 <= box[1] < box[3]):
        raise InputError("That zone is empty. Drag a box over the part to ignore.")
    return {"kind": "zone", "at": _anchors(run, rows), "box": list(box)}


def zones_of(run: StoredRun, detector: RelevanceDetector) -> dict[str, list[Box]]:
    zones = defaultdict(list)
    for each in detector.amendments:
        if each["kind"] == "zone" and (rows := rows_of(run, each)):
            zones[camera_of(run.item(rows[0]))].append(tuple(each["box"]))
    return dict(zones)


def with_amendments(
    run: StoredRun, detector: RelevanceDetector, zones: Zones | None = None
) -> StoredRun:
    """`run` as a person has corrected it. `zones` replace those that were drawn in its pictures."""
    zones = zones_of(run, detector) if zones is None else zones
    steps = [(a, rows_of(run, a)) for a in detector.amendments if a["kind"] != "zone"]
    steps = [(each, rows) for each, rows in steps if len(rows) == len(each["at"])]
    if not (steps or zones):
        return run
    event = run.event.copy()
    for each, rows in steps:
        if each["kind"] == "split":
            event[_from_on(run, event, rows[0])] = event.max() + 1
        elif each["kind"] == "join":
            event[event == event[rows[1]]] = event[rows[0]]
    counts = np.zeros(event.max() + 1, np.int64)
    for each, rows in steps:
        if each["kind"] == "count":
            counts[event[rows[0]]] = each["count"]
    return replace(run, amended=Amended(event, _inside(run, zones), counts[event]))


def rows_of(run: StoredRun, amendment: Amendment) -> list[int]:
    """The rows of those of its anchors that are in `run`. A zone's need only their pictures."""
    rows, origins = [], _origins(run)
    for anchor in torch.tensor(amendment["at"]):
        near = (origins[:, 0] == anchor[0]).nonzero().ravel()
        overlap = iou(anchor[1:], origins[near, 1:])[0].nan_to_num(1)
        if len(near) and (amendment["kind"] == "zone" or overlap.max() >= _SAME_THING):
            rows.append(int(near[overlap.argmax()]))
    return rows


def _anchors(run: StoredRun, rows: Sequence[int]) -> list[list[int]]:
    return _origins(run)[list(rows)].tolist()


def _origins(run: StoredRun) -> torch.Tensor:
    """Where a picture's content is not known, the bits of the row's embedding stand for it."""
    if run.origins[:, 0].all():
        return run.origins
    origins, bare = run.origins.clone(), run.origins[:, 0] == 0
    origins[bare, 0] = fingerprints(run.embeddings.cpu()[bare])
    return origins


def _from_on(run: StoredRun, event: np.ndarray, row: int) -> np.ndarray:
    """The rows of its event that are in the picture of `row`, or in a later one."""
    rows = in_order_of_time(run, np.flatnonzero(event == event[row]))
    return rows[np.argmax(run.picture[rows] == run.picture[row]) :]


def in_order_of_time(run: StoredRun, rows: np.ndarray) -> np.ndarray:
    """Pictures of one moment, or with no time, stay in the source's order."""
    table = run.rows.select(["time", "seconds", "picture"]).take(rows)
    return rows[pc.sort_indices(table, [(n, "ascending") for n in table.column_names]).to_numpy()]


def _inside(run: StoredRun, zones: Zones) -> np.ndarray:
    """Whether at least half of each row's box is in one of its camera's zones."""
    inside = np.zeros(len(run.rows), bool)
    if not zones:
        return inside
    cameras = np.array([*map(camera_of, run.items(first_rows(run)))])[run.picture]
    boxes = np.stack([run.rows[side].to_numpy() for side in BOX], 1)  # NaN for a whole picture
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    for camera, own in zones.items():
        for zone in np.array(own):
            sides = np.minimum(boxes[:, 2:], zone[2:]) - np.maximum(boxes[:, :2], zone[:2])
            inside |= (cameras == camera) & (2 * sides.clip(0).prod(1) >= areas)
    return inside
