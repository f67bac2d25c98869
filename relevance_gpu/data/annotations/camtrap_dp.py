"""A Camtrap DP package: the tables deployments, media and observations, and a list of them."""

import csv
import logging
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from relevance_gpu.data.annotations import marks
from relevance_gpu.data.annotations.marks import Annotated, Mark, entry
from relevance_gpu.data.columns import BLANKS, column
from relevance_gpu.data.exif import iso_time
from relevance_gpu.data.records import as_label
from relevance_gpu.data.text import read_lines
from relevance_gpu.errors import InputError, require_among

log = logging.getLogger(__name__)

DESCRIPTOR = "datapackage.json"

_REMOTE = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_NEEDED = {
    "deployments": ("deploymentID",),
    "media": ("mediaID", "deploymentID", "filePath"),
    "observations": ("deploymentID", "observationType"),
}
_TYPES = {"animal": "animal", "human": "person", "vehicle": "vehicle"}  # with MegaDetector's names
_SIDES = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")

Row = defaultdict[str, str]
"""Cells by `column` name. One that is missing is blank."""


def is_package(document: Any) -> bool:
    return "media" in _resources(document)


def read_package(document: dict[str, Any], path: Path) -> list[Annotated]:
    """Each media file, with its own observations or else those of its event."""
    tables = {name: list(_rows(name, _resources(document).get(name), path)) for name in _NEEDED}
    _check_deployments(tables)
    media = _media(tables["media"], tables["deployments"], path.parent)
    events, classified = _Events(tables["media"], media), set()
    for where, row in sorted(tables["observations"], key=lambda pair: _is_of_event(pair[1])):
        with entry(where):
            if _is_of_event(row):
                for id_ in events.media_of(row):
                    media[id_].sequence = media[id_].sequence or row["eventid"] or None
                    media[id_].marks += [] if id_ in classified else _marks(row, boxed=False)
            elif (id_ := row["mediaid"]) not in media:
                raise InputError(f"no media has the id {id_}. Add it, or delete the row.")
            else:
                media[id_].marks += _marks(row, boxed=True)
                media[id_].sequence = media[id_].sequence or row["eventid"] or None
                if row["observationtype"].lower() != "unclassified":
                    classified.add(id_)
    return list(media.values())


def _resources(document: Any) -> dict[str, Any]:
    listed = document.get("resources") if isinstance(document, dict) else None
    resources = [r for r in listed if isinstance(r, dict)] if isinstance(listed, list) else []
    return {str(resource.get("name")): resource.get("path") for resource in resources}


def _rows(name: str, files: Any, descriptor: Path) -> Iterator[tuple[str, Row]]:
    """A table's rows, each with its place for messages. A table may be parted among files."""
    for file in files if isinstance(files, list) else [files] * (files is not None):
        if not isinstance(file, str) or not (path := descriptor.parent / file).is_file():
            raise InputError(
                f"{descriptor}: the table {name} is at {marks.shown(file)}, which is no file. "
                "Put the table beside it, and give its name as 'path'."
            )
        lines = read_lines(path, "'CSV UTF-8'")
        delimiter = max(",;\t", key="".join(lines[:1]).count)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            header = [column(cell) for cell in next(reader, [])]
            if lacking := [needed for needed in _NEEDED[name] if column(needed) not in header]:
                raise InputError(f"{path} has no column {lacking[0]} in its first line. Add it.")
            for row in reader:
                cells = ["" if cell.strip() in BLANKS else cell.strip() for cell in row]
                if any(cells[len(header) :]):
                    raise csv.Error("more cells than the header has")
                if any(cells):
                    found = defaultdict(str, zip(header, cells, strict=False))
                    yield f"{path}, line {reader.line_num}", found
        except csv.Error as error:
            where = f"{path}, line {reader.line_num}"
            raise InputError(f"{where}: {error}. Look for a stray quote or comma.") from error


def _check_deployments(tables: dict[str, list[tuple[str, Row]]]) -> None:
    """A misspelt deployment would lose its position and its events."""
    known = {row["deploymentid"] for _, row in tables["deployments"] or tables["media"]}
    for where, row in tables["media"] + tables["observations"]:
        with entry(where):
            require_among([row["deploymentid"]], known, "deploymentID")


def _media(
    rows: list[tuple[str, Row]], deployments: list[tuple[str, Row]], folder: Path
) -> dict[str, Annotated]:
    places = {}
    for where, row in deployments:
        with entry(where):
            places[row["deploymentid"]] = marks.stated_place(
                *_numbers(row, "latitude", "longitude")
            )
    uses, media, remote = Counter(row["filename"] for _, row in rows), {}, 0
    for where, row in rows:
        with entry(where):
            if row["mediaid"] in media:
                raise InputError(f"the id {row['mediaid']} is used twice. Give each its own.")
            if _REMOTE.match(name := row["filepath"]):  # a copy may have been downloaded
                own = row["filename"] or row["mediaid"]
                name = f"media/{own}" if uses[own] <= 1 else f"media/{row['deploymentid']}/{own}"
                remote += not (folder / name).is_file()
            media[row["mediaid"]] = Annotated(
                marks.file_name(name, "filePath"),
                where,
                camera=as_label(row["deploymentid"]),
                sequence=row["sequenceid"] or None,
                time=_time(row, "timestamp"),
                place=places.get(row["deploymentid"], {}),
            )
    if remote:
        message = "%d media files are on the web. To use them, save each in %s under its fileName."
        log.warning(message, remote, folder / "media")
    return media


class _Events:
    """An event's media are those of its deployment from its start to its end."""

    def __init__(self, rows: list[tuple[str, Row]], media: dict[str, Annotated]) -> None:
        self._timed: dict[str, list[tuple[float, str]]] = defaultdict(list)
        self._sequences: dict[str, list[str]] = defaultdict(list)  # before version 1.0
        for _, row in rows:
            self._sequences[row["sequenceid"]].append(row["mediaid"])
            if time := media[row["mediaid"]].time:
                self._timed[row["deploymentid"]].append((_seconds(time), row["mediaid"]))
        for timed in self._timed.values():
            timed.sort()

    def media_of(self, observation: Row) -> list[str]:
        if observation["sequenceid"]:
            return self._sequences[observation["sequenceid"]]
        start, end = _time(observation, "eventStart"), _time(observation, "eventEnd")
        if not (start and end):
            raise InputError("the row has no mediaID, so it needs eventStart and eventEnd.")
        timed = self._timed[observation["deploymentid"]]
        first = bisect_left(timed, _seconds(start), key=lambda pair: pair[0])
        stop = bisect_right(timed, _seconds(end), key=lambda pair: pair[0])
        return [id_ for _, id_ in timed[first:stop]]


def _is_of_event(observation: Row) -> bool:
    by_time = observation["observationlevel"].lower() == "event" and observation["eventstart"]
    return bool(by_time) or not observation["mediaid"]


def _marks(observation: Row, boxed: bool) -> list[Mark]:
    kind = observation["observationtype"].lower()
    label = as_label(observation["scientificname"]) or _TYPES.get(kind)
    if kind == "blank":
        return []
    if not (boxed and observation["bboxwidth"] and observation["bboxheight"]):  # or only a point
        return [Mark(label)] if label else []
    box = marks.from_corner(*marks.four_numbers(_numbers(observation, *_SIDES), "the box"))
    return [Mark(label, marks.fractional(box, "the box"), True)]


def _numbers(row: Row, *names: str) -> list[str]:
    """None of these can reach a thousand, so a comma is a spreadsheet's decimal sign."""
    return [row[column(name)].replace(",", ".") for name in names]


def _time(row: Row, name: str) -> str | None:
    if (written := row[column(name)]) and not iso_time(written):
        raise InputError(f"{name} is {written!r}. Write it as 2024-03-14T17:05:01+01:00.")
    return iso_time(written)


def _seconds(time: str) -> float:
    moment = datetime.fromisoformat(time)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
