"""The changes that a page may ask for. Each checks its request, and returns a sentence."""

from collections.abc import Callable
from dataclasses import fields, replace
from itertools import count
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from flask import abort, request

from relevance_gpu.buckets import BUCKETS
from relevance_gpu.data.records import Box
from relevance_gpu.errors import InputError, require_among
from relevance_gpu.exports.finds import Findings
from relevance_gpu.exports.folders import export_alerts
from relevance_gpu.exports.formats import FORMATS, export
from relevance_gpu.exports.survey import SURVEY_FILE
from relevance_gpu.pipeline.amending import counting, joining, split_at
from relevance_gpu.review.filters import Filter
from relevance_gpu.review.screens import Naming
from relevance_gpu.review.session import Session
from relevance_gpu.store.decision import decision_of

WINDOW = "X-Window"
"""The header in which a page names its browser tab."""


def _field(name: str, *kinds: type, within: Any = None) -> Any:
    """A value from the request's JSON, or a part of that. It must be of one of these types."""
    body = request.get_json() if within is None else within
    if not isinstance(body, dict) or type(body.get(name)) not in kinds:
        abort(400, f"The request has no valid {name!r}.")
    return body.get(name)


def _rows(session: Session, name: str = "rows", *others: type, within: Any = None) -> np.ndarray:
    rows = _field(name, list, *others, within=within) or []
    if not all(type(row) is int and 0 <= row < len(session.stored.rows) for row in rows):
        abort(400, "The request names a row that is not in this run.")
    return np.array(rows, np.int64)


def _answer(session: Session) -> str:
    return session.answer(_rows(session), _field("relevant", bool))


def _name(session: Session) -> str:
    return session.name_class(_field("name", str), _rows(session), _field("relevant", bool))


def _answer_group(session: Session) -> str:
    if (tab := _field("tab", str)) not in BUCKETS:
        abort(400, "The request names no bucket.")
    members = session.members(
        _field("revision", int), BUCKETS.index(tab), _field("key", int), _filter()
    )
    # The page knows best which of its thumbnails are in the group. The rest are those it hides.
    hidden = members[~np.isin(members, _rows(session, "shown", NoneType))]
    rows = np.concatenate([_rows(session, "rows", NoneType), hidden])
    relevant, name = _field("relevant", bool), _field("name", str, NoneType)
    if name is None:
        return session.answer_rest(rows, relevant)
    return session.name_class(name, rows, relevant)


def _filter() -> Filter:
    return Filter(**{each.name: _field(each.name, str, NoneType) for each in fields(Filter)})


def _undo(session: Session) -> str:
    """Another window's change is taken back only by a page that has shown it as such."""
    change = session.change_for(request.headers.get(WINDOW))
    if change and change.elsewhere and _field("seen", int, NoneType) != change.number:
        raise InputError(
            f"Nothing was undone. The last change is {change.words}. Undo again takes it back."
        )
    return session.undo()


def _set_threshold(session: Session) -> str:
    threshold = _field("threshold", int, float, NoneType)
    if threshold is not None and not 0 <= threshold <= 1:
        abort(400, "A threshold lies between 0 and 1.")
    return session.set_threshold(threshold)


def _row(session: Session) -> int:
    if len(rows := _rows(session)) != 1:
        abort(400, "That is done to one object, or in one picture.")
    return int(rows[0])


def _confirm(session: Session) -> str:
    def namings(field: str) -> list[Naming]:
        return [
            Naming(
                _field("name", str, NoneType, within=each),
                _rows(session, within=each),
                _field("relevant", bool, within=each),
            )
            for each in _field(field, list)
        ]

    return session.confirm(namings("named"), namings("pickedOut"))


def _join(session: Session) -> str:
    if len(rows := _rows(session).tolist()) != 2:
        abort(400, "Two events are joined at a time.")
    if (season := session.files.season) and len(
        {season.part_of[session.stored.item(row).id] for row in rows}
    ) > 1:
        raise InputError("Those events are in two runs, and so cannot be joined.")
    return session.amend(joining(session.stored, *rows))


def _box() -> Box:
    box = _field("box", list)
    if len(box) != 4 or not all(type(side) is int for side in box):
        abort(400, "A box is four whole numbers: left, top, right and bottom.")
    return tuple(box)


def _export(session: Session) -> str:
    """With no format, this is `review --export`."""
    session.catch_up()
    folder, format = session.folder, request.is_json and _field("format", str, NoneType)
    findings = findings_of(session, _filter() if request.is_json else Filter())
    if not format:
        return export_alerts(findings, _unused(folder, "alerts"))
    require_among([format], FORMATS, "format")
    out = _unused(folder, format, FORMATS[format].suffix)
    chosen = {"only": _field("only", str), "crops": _field("crops", bool)}
    chosen |= {"keep": _field("keep", str, NoneType), "gpus": session.gpus}
    return export(findings, format, out, folder / SURVEY_FILE, **chosen)


def findings_of(session: Session, by: Filter) -> Findings:
    """A camera or a day leaves other pictures out. A class leaves only other finds out."""
    results, stored = session.results, session.stored
    taken, shown = (
        np.broadcast_to(each.mask(results, session.places), results.row.shape)
        for each in (replace(by, label=None), by)
    )
    decision = decision_of(stored, results).append_column("wanted", pa.array(shown))
    rows = np.sort(results.row[taken])
    run = replace(
        stored, rows=stored.rows.take(rows), embeddings=stored.embeddings[:0], amended=None
    )
    files = session.files
    return Findings(run, decision.filter(taken), files.pictures, season=files.season)


def _unused(folder: Path, name: str, suffix: str = "") -> Path:
    paths = (folder / f"{name}-{number}{suffix}" for number in count(1))
    return next(path for path in paths if not path.exists())


ACTIONS: dict[str, Callable[[Session], str]] = {
    "answer": _answer,
    "name": _name,
    "group": _answer_group,
    "confirm": _confirm,
    "draw": lambda session: session.draw(_row(session), _box()),
    "zone": lambda session: session.ignore(_row(session), _box()),
    "count": lambda s: s.amend(counting(s.stored, _row(s), _field("count", int))),
    "split": lambda session: session.amend(split_at(session.stored, _row(session))),
    "join": _join,
    "redraw": lambda session: session.redraw(_field("example", int), _box()),
    "class": lambda session: session.set_relevant(_field("name", str), _field("relevant", bool)),
    "guess": Session.guess_names,
    "undo": _undo,
    "threshold": _set_threshold,
    "audit": Session.begin_audit,
    "export": _export,
    "arrivals": Session.catch_up,
}
