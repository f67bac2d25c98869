"""The survey of a season whose runs each have a survey file: every run is a deployment."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from relevance_gpu.data.records import as_label
from relevance_gpu.errors import InputError
from relevance_gpu.exports.finds import Findings
from relevance_gpu.exports.independence import local_time
from relevance_gpu.exports.survey import SURVEY_FILE, Camera, Survey

_Spans = dict[int, list[datetime]]
"""By run, the times of one camera's pictures."""


def survey_at(findings: Findings, path: Path | None) -> Survey:
    """The survey at `path`. For a season that has none there, it is that of its runs."""
    if findings.season and path and not path.exists():
        return joined_survey(findings, path)
    return Survey.read(path)


def joined_survey(findings: Findings, path: Path) -> Survey:
    """What the runs' own surveys say. `path` is where one for the whole season would be."""
    assert findings.season
    surveys = [Survey.read(part.folder / SURVEY_FILE) for part in findings.season.parts]
    if not any(survey.path and survey.path.exists() for survey in surveys):
        return Survey(path)

    def agreed(what: str, values: Iterable[Any]) -> Any:
        given = [value for value in values if value not in (None, [])]
        if any(value != given[0] for value in given):
            raise InputError(f"The runs' survey files differ on {what}. Write one for all: {path}")
        return given[0] if given else None

    plain = [f.name for f in fields(Survey) if f.name not in ("path", "cameras", "classes")]
    said = {key: agreed(key, (getattr(survey, key) for survey in surveys)) for key in plain}
    classes = {
        name: agreed(f"the class {name!r}", (survey.classes.get(name) for survey in surveys))
        for name in {name for survey in surveys for name in survey.classes}
    }
    files: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for record in findings.everything():
        files[record.camera][findings.season.part_of[record.item.id]].add(record.file)
    cameras = {}
    for name, runs in files.items():
        place = [
            agreed(f"the {key} of {name!r}", (getattr(s.camera(name), key) for s in surveys))
            for key in ("latitude", "longitude")
        ]
        clock = {f: t for n in runs for f, t in surveys[n].true_times(name, runs[n]).items()}
        cameras[as_label(name)] = Camera(place[0], place[1], clock=clock)
    stated = {key: value for key, value in said.items() if value is not None}
    survey = Survey(path, cameras=cameras, classes=classes, **stated)

    times: dict[str, _Spans] = defaultdict(lambda: defaultdict(list))
    for record in replace(findings, survey=survey).everything():
        if record.clock.dated and (time := local_time(record, survey.timezone)):
            times[record.camera][findings.season.part_of[record.item.id]].append(_naive(time))
    for name in files:
        own = [each.camera(name) for each in surveys]
        cameras[as_label(name)] = _deployed(survey.camera(name), own, times[name])
    return survey


def _deployed(camera: Camera, own: list[Camera], times: _Spans) -> Camera:
    """It was off between two runs if the earlier states its end, or the later its start."""
    periods = []
    for number, stated in enumerate(own):
        first = stated.start or min(times[number], default=None)
        last = stated.end or max(times[number], default=None)
        if first and last:
            periods.append((_naive(first), _naive(last), stated))
    if not periods:
        return camera
    periods.sort(key=lambda period: period[:2])
    off, (start, end, earliest) = [gap for each in own for gap in each.off], periods[0]
    latest = earliest
    for first, last, stated in periods[1:]:
        if first.date() > end.date() and (latest.end or stated.start):
            off.append((end.date(), first.date()))
        if last > end:
            end, latest = last, stated
    return replace(camera, start=earliest.start and start, end=latest.end and end, off=sorted(off))


def _naive(time: datetime) -> datetime:
    return time.replace(tzinfo=None)
