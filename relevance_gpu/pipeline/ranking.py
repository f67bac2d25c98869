"""From the detector's scores to a ranked list of objects, and which of them are alerts."""

import numpy as np

from relevance_gpu.buckets import OOD_R, bucket_of
from relevance_gpu.detector import Prepared, RelevanceDetector, Triage
from relevance_gpu.pipeline.answered import classes_of_events, through_events
from relevance_gpu.store.results import NO, UNANSWERED, YES, Results
from relevance_gpu.store.run import StoredRun


def rank(
    run: StoredRun,
    detector: RelevanceDetector,
    batch: Prepared,
    triage: Triage,
    threshold: float | None = None,
) -> Results:
    """Rank the run's objects. A `threshold` replaces the cut that `triage` made.

    What a person has said overrules every cut: a yes is always a find, and a no never is.
    No threshold or budget makes a recognised member of a relevant class irrelevant.
    An empty picture is known and irrelevant, of no class, unless a person has said otherwise.
    """
    named = detector.named_classes(batch).cpu().numpy()
    answer = through_events(run, detector.answers(batch).cpu().numpy(), named)
    empty = run.empty & (answer != YES) & (named < 0)
    relevance = np.where(empty | (answer == NO), 0, triage.relevance.cpu().numpy())
    # The answers of one event tie, and the object that was shown was told last.
    recency = 1e-12 * (1 + detector.last_answer(batch).cpu().numpy())
    rows = np.argsort(-(relevance + recency), kind="stable")
    relevance, picture, event = relevance[rows], run.picture[rows], run.event[rows]
    followed = classes_of_events(run, named)[rows]
    answer, named, empty = answer[rows], named[rows], empty[rows]
    unknown = triage.unknown.cpu().numpy()[rows] & (followed < 0) & ~empty
    promised = threshold is None and run.options.get("false_alarm_rate") is not None
    if run.views > 1 and not promised:
        unknown &= ~_beside_its_class(run, triage)[rows]
        # A followed object is one thing, so a few odd frames do not make it new.
        track = np.unique(event, return_inverse=True)[1]
        mostly = (3 * np.bincount(track, unknown) > np.bincount(track))[track]
        unknown &= mostly | (run.event_size[rows] == 1)  # or it may be a picture's several things

    # The tiles of a picture share its event, and only the best of them speaks for it.
    speaks = _firsts(run.picture_and_event[rows])
    leads = np.zeros_like(speaks)
    leads[speaks] = _firsts(2 * event[speaks].astype(np.int64) + unknown[speaks])

    top = run.options.get("top")
    if threshold is not None:
        relevant = relevance >= threshold
    elif top and len(alerts := np.flatnonzero(leads & unknown & (answer != NO))[:top]):
        # The detector counted rows towards the budget, but an alert is a whole event.
        threshold = float(relevance[alerts[-1]])
        relevant = (relevance >= threshold) & (~unknown | np.isin(event, event[alerts]))
    else:
        threshold, relevant = triage.threshold, triage.relevant.cpu().numpy()[rows]
    classes = [*triage.classes, ""]
    matters, nearest = np.isin(classes, detector.relevant), triage.class_index.cpu().numpy()[rows]
    nearest = np.where((named < 0) & (followed >= 0), followed, nearest)
    kept = matters[nearest] & ~unknown & detector.settings.keeps_recognised
    if not promised:
        relevant |= kept
    relevant = np.where(followed < 0, relevant, matters[followed])
    relevant = np.where(answer == UNANSWERED, relevant & ~empty, answer == YES)

    settled = (answer != UNANSWERED) | (followed >= 0)
    standing = np.select([settled, empty, kept], [np.where(relevant, 1, -1), -1, 1], relevance)

    bucket = bucket_of(unknown, relevant).astype(np.int8)
    alert = leads & ((bucket == OOD_R) | ((answer == YES) & (named < 0)))
    preferred = np.argsort(np.select([alert, speaks & (bucket == OOD_R)], [0, 1], 2), kind="stable")
    best = np.empty_like(speaks)
    best[preferred] = _firsts(picture[preferred])

    nearest[empty] = -1
    order = np.argsort(np.where(alert, -1, bucket), kind="stable")
    rows = rows[order]
    return Results(
        row=rows,
        bucket=bucket[order],
        relevance=relevance[order],
        novelty=triage.novelty.cpu().numpy()[rows],
        cluster=triage.cluster.cpu().numpy()[rows],
        nearest_class=nearest[order] % len(classes),
        answer=answer[order],
        answer_class=named[order] % len(classes),
        best=best[order],
        leads=leads[order],
        alert=alert[order],
        standing=standing[order].astype(np.float32),
        classes=classes,
        threshold=threshold,
    )


def _beside_its_class(run: StoredRun, triage: Triage) -> np.ndarray:
    """A plane that stands among recognised planes, and is named a plane, is one of them."""
    if triage.namesake is None:
        return np.zeros(len(run.picture), bool)
    places = run.picture.astype(np.int64) << 32 | (triage.class_index.cpu().numpy() + 1)
    recognised = places[~triage.unknown.cpu().numpy() & ~run.empty]
    return triage.namesake.cpu().numpy() & np.isin(places, recognised)


def _firsts(keys: np.ndarray) -> np.ndarray:
    """True where a key occurs for the first time."""
    first = np.zeros(len(keys), bool)
    first[np.unique(keys, return_index=True)[1]] = True
    return first
