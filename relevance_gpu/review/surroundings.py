"""What the enlarged view shows round an object: the others in its picture, and its event."""

import numpy as np

from relevance_gpu.data.geometry import Window
from relevance_gpu.pages.view import Json, Viewer
from relevance_gpu.pipeline.amending import in_order_of_time
from relevance_gpu.review.session import Session
from relevance_gpu.store.run import BOX
from relevance_gpu.store.sources import camera_of

_MOST_BOXES = 300
_MOST_FRAMES = 120
_NEIGHBOURS = 3


def surroundings(session: Session, row: int, window: Window | None) -> Json:
    viewer = session.viewer
    run, entry_of = viewer.run, viewer.results.entry_of
    beside = np.flatnonzero(run.picture == run.picture[row])
    if window:
        left, top, right, bottom = (run.rows[side].take(beside).to_numpy() for side in BOX)
        before = (right <= window[0]) | (bottom <= window[1])
        beside = beside[~(before | (left >= window[2]) | (top >= window[3]))]
    beside = beside[np.argsort(entry_of[beside])][:_MOST_BOXES]
    return {
        "image": viewer.images_of([row])[0],
        "objects": viewer.images_of(beside),
        "frames": viewer.images_of(_frames(viewer, row)),
        "neighbours": viewer.images_of(_neighbours(session, row)),
        "zones": session.zones.get(camera_of(run.item(row)), []),
        "count": int(run.amended.individuals[row]) if run.amended else 0,
    }


def _neighbours(session: Session, row: int) -> np.ndarray:
    """The nearest row of each of the events just before and after, that it could be joined to."""
    run, places = session.stored, session.places
    own = run.event == run.event[row]
    beside = run.event[np.isin(run.picture, run.picture[own])]
    is_other = (places.camera == places.camera[row]) & ~run.empty & ~np.isin(run.event, beside)
    rows = np.flatnonzero(is_other | (np.arange(len(own)) == row))
    rows = in_order_of_time(run, rows)
    before, after = np.split(rows, [int(np.argmax(rows == row))])

    def nearest(side: np.ndarray) -> np.ndarray:
        return side[np.sort(np.unique(run.event[side], return_index=True)[1])[:_NEIGHBOURS]]

    return np.concatenate([nearest(before[::-1])[::-1], nearest(after[1:])])


def _frames(viewer: Viewer, row: int) -> np.ndarray:
    """The event's best object in each of its pictures, in order of time. `row` is among them."""
    run = viewer.run
    rows = np.flatnonzero(run.event == run.event[row])
    rows = rows[np.lexsort((viewer.results.entry_of[rows], rows != row))]
    rows = in_order_of_time(run, rows[np.unique(run.picture[rows], return_index=True)[1]])
    step = -(-len(rows) // _MOST_FRAMES)
    return rows[int(np.argmax(rows == row)) % step :: step]
