"""Telling a model again, step by step, what a person has told another or an earlier one."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.history import copy_of, last_change
from relevance_gpu.detector.origins import Rows


def retell(
    told: RelevanceDetector,
    detector: RelevanceDetector,
    fitted_rows: Mapping[int, int | None],
    left_out: Collection[int] = (),
) -> None:
    """Make each change of `told` to `detector`, which has had none, so that each can be undone.

    Args:
        told: The model with the changes.
        detector: The model to change.
        fitted_rows: Where the examples that `told` was fitted with are in `detector`.
        left_out: Rows that were added to the known of `told`, and are not to be added again.
    """
    earlier, steps = copy_of(told), []
    while change := last_change(earlier):
        matters, answers, known = (
            change.name in earlier.relevant,
            len(earlier.answered),
            earlier.known,
        )
        earlier.undo()
        point = None if change.row is None else known[change.row].clone()
        added = [row for row in range(len(earlier.known), len(known)) if row not in left_out]
        steps.append((change, matters, point, slice(len(earlier.answered), answers), added))

    fitted, places = len(earlier.known), dict(fitted_rows)
    for change, matters, point, part, added in reversed(steps):
        if change.kind == "answers":
            given = told.answered, told.answered_yes, told.answered_origins
            detector.add_feedback(*(each[part] for each in given))
        elif change.kind == "named" and added:
            places |= {row: place for place, row in enumerate(added, len(detector.known))}
            origins = told.added_origins[[row - fitted for row in added]]
            detector.add_class(str(change.name), told.known[added], matters, origins)
        elif change.kind == "relevance" and change.name in detector.classes:
            detector.set_relevant(change.name, matters)
        elif change.row is not None and (place := places.get(change.row)) is not None:
            detector.correct_example(place, point)
    detector.info.examples += [
        replace(each, row=place)
        for each in told.info.examples
        if (each.row >= fitted or each.key is not None)
        and (place := places.get(each.row)) is not None
    ]
    detector.info.drawn = told.info.drawn


def forget_names(detector: RelevanceDetector, objects: Rows, but: str) -> None:
    """Take these objects out of every class that a person named them as, other than `but`."""
    fitted = len(detector.known) - len(detector.added_origins)
    if fitted == len(detector.known):
        return
    named = Rows(detector.known[fitted:].cpu(), detector.added_origins.cpu())
    same = named.last_in(Rows(objects.points.cpu(), objects.origins.cpu())) >= 0
    rows = {fitted + place for place in same.nonzero().ravel().tolist()}
    if rows := {row for row in rows if detector.classes[int(detector.known_labels[row])] != but}:
        told = copy_of(detector)
        while detector.undo():
            pass
        examples = detector.info.examples
        detector.info.examples = [e for e in examples if e.row < fitted and e.key is None]
        retell(told, detector, {row: row for row in range(fitted)}, rows)
