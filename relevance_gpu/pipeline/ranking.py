"""From the detector's scores to a ranked list of objects, and which of them are alerts."""

import numpy as np

from relevance_gpu.buckets import OOD_R, bucket_of
from relevance_gpu.detector import Prepared, RelevanceDetector, Triage
from relevance_gpu.pipeline.answered import any_in, classes_of_events, through_events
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
    followed, numbered = classes_of_events(run, named), run.numbered
    unknown = triage.unknown.cpu().numpy() & (followed < 0) & ~empty
    promised = threshold is None and run.options.get("false_alarm_rate") is not None
    if run.views > 1 and not promised:
        unknown &= ~_beside_its_class(run, triage)
        unknown = _by_most_frames(run, unknown) & (followed < 0) & ~empty

    rows = _by_relevance(relevance, detector.last_answer(batch).cpu().numpy())
    relevance, answer, named, followed, empty, unknown, picture, event = (
        each[rows]
        for each in (
            relevance,
            answer,
            named,
            followed,
            empty,
            unknown,
            numbered.picture,
            numbered.event,
        )
    )
    # The tiles of a picture share its event, and only the best of them speaks for it.
    speaks = _firsts(numbered.sighting[rows])
    named_first = [np.flatnonzero(speaks & side) for side in (named >= 0, named < 0)]
    leads = _firsts(2 * event + unknown, np.concatenate(named_first))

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
    urgency = np.int8(2) - alert - (alert | (speaks & (bucket == OOD_R)))
    best = _firsts(picture, np.argsort(urgency, kind="stable"))

    nearest[empty] = -1
    numbers = np.arange(len(classes))  # −1 is the last
    order = np.argsort(np.where(alert, -1, bucket), kind="stable")
    rows = rows[order]
    return Results(
        row=rows,
        bucket=bucket[order],
        relevance=relevance[order],
        novelty=triage.novelty.cpu().numpy()[rows],
        cluster=triage.cluster.cpu().numpy()[rows],
        nearest_class=numbers[nearest[order]],
        answer=answer[order],
        answer_class=numbers[named[order]],
        best=best[order],
        leads=leads[order],
        alert=alert[order],
        standing=standing[order].astype(np.float32),
        classes=classes,
        threshold=threshold,
    )


def _by_most_frames(run: StoredRun, unknown: np.ndarray) -> np.ndarray:
    """A followed object is one thing, so two thirds of its frames overrule the odd ones."""
    event = run.numbered.event
    sizes = np.bincount(event)
    thirds = (3 * np.bincount(event[unknown], minlength=len(sizes)) / sizes.clip(1))[event]
    overruled = ((thirds <= 1) | (thirds >= 2)) & (run.event_size > 1)  # not one picture's things
    return np.where(overruled, thirds >= 2, unknown)


def _beside_its_class(run: StoredRun, triage: Triage) -> np.ndarray:
    """A plane that stands among recognised planes, and is named a plane, is one of them."""
    if triage.namesake is None:
        return np.zeros(len(run.picture), bool)
    picture, unknown = run.numbered.picture, triage.unknown.cpu().numpy()
    recognised, namesake = ~unknown & ~run.empty, triage.namesake.cpu().numpy()
    rows = np.flatnonzero(any_in(picture, recognised) & any_in(picture, namesake))
    places = picture[rows] * (len(triage.classes) + 1) + triage.class_index.cpu().numpy()[rows]
    beside = np.zeros_like(namesake)
    beside[rows] = np.isin(places, places[recognised[rows]])
    return beside & namesake


def _by_relevance(relevance: np.ndarray, told: np.ndarray) -> np.ndarray:
    """The rows from the most relevant down. Of equals, the last to be `told` of comes first.

    The answers of one event tie, and the object that was shown was told last. A float's bits rise
    with it, and sorting them with a place attached is ten times as fast as a stable argsort.
    """
    answered = np.flatnonzero(told >= 0)
    rows = np.concatenate(
        [answered[np.argsort(-told[answered], kind="stable")], np.flatnonzero(told < 0)]
    )
    bits = np.abs(relevance[rows], dtype=np.float32).view(np.int32).astype(np.int64)
    return rows[np.sort(-bits << 32 | np.arange(len(rows))) & 0xFFFFFFFF]


def _firsts(keys: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
    """True where one of the small numbers `keys` first occurs, along the places `among`."""
    among = np.arange(len(keys)) if among is None else among
    turn = np.full(keys.max() + 1, len(among))
    np.minimum.at(turn, keys[among], np.arange(len(among)))
    first = np.zeros(len(keys), bool)
    first[among[turn[turn < len(among)]]] = True
    return first
