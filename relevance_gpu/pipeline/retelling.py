"""Telling a model again, step by step, what a person has told another or an earlier one."""

from collections.abc import Mapping
from dataclasses import replace

from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.history import copy_of, last_change
from relevance_gpu.detector.origins import Rows


def retell(
    told: RelevanceDetector, detector: RelevanceDetector, fitted_rows: Mapping[int, int | None]
) -> None:
    """Make each change of `told` to `detector`, which has had none, so that each can be undone.

    Args:
        told: The model with the changes.
        detector: The model to change.
        fitted_rows: Where the examples that `told` was fitted with are in `detector`.
    """
    earlier, steps = copy_of(told), []
    while change := last_change(earlier):
        relevant, answers, known = earlier.relevant, len(earlier.answered), earlier.known
        names = [earlier.classes[label] for label in earlier.known_labels[[*change.named]]]
        earlier.undo()
        point = None if change.row is None else known[change.row].clone()
        steps.append((change, relevant, point, slice(len(earlier.answered), answers), names))

    fitted, places = len(earlier.known), dict(fitted_rows)
    first, amendments = len(detector.known), iter(told.amendments)
    for change, relevant, point, part, names in reversed(steps):
        if change.kind == "answers":
            given = told.answered, told.answered_yes, told.answered_origins
            detector.add_feedback(*(each[part] for each in given))
        elif change.kind == "named":
            added = [*change.named]
            rows = Rows(told.known[added], told.added_origins[[row - fitted for row in added]])
            detector.add_named(rows, names, {name: name in relevant for name in names})
            taken = rows.last_in(Rows(detector.known[first:].cpu(), detector.added_origins.cpu()))
            places |= dict(zip(added, (first + taken).tolist(), strict=True))
        elif change.kind == "amended":
            detector.amend(next(amendments))
        elif change.kind == "relevance" and change.name in detector.classes:
            detector.set_relevant(change.name, change.name in relevant)
        elif change.row is not None and (place := places.get(change.row)) is not None:
            detector.correct_example(place, point)
    detector.info.examples += [
        replace(each, row=place)
        for each in told.info.examples
        if (each.row >= fitted or each.key is not None)
        and (place := places.get(each.row)) is not None
    ]
    detector.info.drawn = told.info.drawn
