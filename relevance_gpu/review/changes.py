"""What Undo would take back, in words."""

from dataclasses import dataclass

import numpy as np

from relevance_gpu.detector import history
from relevance_gpu.pages.view import Viewer
from relevance_gpu.pipeline.amending import Amendment, rows_of
from relevance_gpu.pipeline.run import ScoredRun
from relevance_gpu.store.results import YES
from relevance_gpu.store.sources import camera_of


@dataclass(frozen=True)
class Change:
    words: str
    row: int | None = None
    """An object that it was about, for the page to go back to."""
    number: int = 0
    """Counts the review's changes, so that a page can say which one it means."""
    elsewhere: bool = False
    """Whether another browser tab made it."""


def last_change(run: ScoredRun, viewer: Viewer) -> Change | None:
    """None if the model has been told nothing, or was last told about another run."""
    if (step := history.last_change(run.detector)) is None:
        return None
    if step.kind == "relevance":
        matters = "matters" if step.name in run.detector.relevant else "does not matter"
        return Change(f"saying that {step.name} {matters}")
    if step.kind == "corrected":
        return Change(f"the new crop of an example of {step.name}")
    if step.kind == "amended":
        return _amended(run, run.detector.amendments[-1])
    told = run.prepared.last_in(history.last_added(run.detector)).cpu().numpy()
    rows = np.flatnonzero(told >= 0)
    if not len(rows):
        return None
    # A no is also about the rest of an event, but the object that was shown is told last.
    rows = rows[np.argsort(-told[rows], kind="stable")]
    shown = rows[np.sort(np.unique(run.stored.event[rows], return_index=True)[1])][::-1]
    what = viewer.name_of(shown)
    if step.kind == "named":
        return Change(f"naming {what}" + f" as {step.name}" * bool(step.name), int(shown[0]))
    answer = "yes" if run.answers[shown[0]] == YES else "no"
    return Change(f"the {answer} on {what}", int(shown[0]))


def _amended(run: ScoredRun, amendment: Amendment) -> Change | None:
    if not (rows := rows_of(run.stored, amendment)):
        return None
    item = run.stored.item(rows[0])
    words = {
        "split": f"the new event from {item.id} on",
        "join": f"joining two events at {item.id}",
        "count": f"the count of {amendment.get('count')} at {item.id}",
        "zone": f"the zone to ignore at the camera {camera_of(item)}",
    }
    return Change(words[amendment["kind"]], rows[0])
