"""A Camera Trap Data Package, version 1.0.2: deployments, media, observations and metadata."""

import mimetypes
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath
from statistics import median
from typing import Any

from relevance_gpu.data.records import as_label
from relevance_gpu.data.sound import SOUND_SUFFIXES
from relevance_gpu.errors import InputError
from relevance_gpu.exports import pictures
from relevance_gpu.exports.camtrap_dp_layout import COLUMNS, descriptor
from relevance_gpu.exports.finds import UNKNOWN, Find, Findings, Record
from relevance_gpu.exports.form import ask
from relevance_gpu.exports.independence import Visit, local_time, visits
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import as_cell, new_folder, remark, summary, write_json
from relevance_gpu.exports.survey import Camera, Survey
from relevance_gpu.ops.files import write_csv
from relevance_gpu.vocabulary.tree import kind_of

Row = dict[str, Any]

_TYPES = ("animal", "human", "vehicle", "unknown")
_KINDS: dict[str | None, str] = {"animal": "animal", "person": "human", "vehicle": "vehicle"}
_PROJECT = ("title", "contact", "sampling_design", "capture_method", "individual_animals")
_STANDS_STILL = 0.001  # degrees, about 100 m: how far a fixed camera's GPS may wander
_BOX = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")


@dataclass
class _Event:
    """The standard's event: a camera's media from `start` to `end`, with all that they show.

    Its readers give a medium to the event that its timestamp lies in. So an event starts when its
    first video does, and visits that overlap, such as a fox's and a lynx's, share one.
    """

    start: datetime
    end: datetime
    visits: list[Visit]


def write_camtrap_dp(findings: Findings, out: Path, options: Options) -> str:
    """Every file of the run is a medium. Each find is observed in it, and again in its event."""
    survey, everything = findings.survey, list(findings.everything())
    records = [record for record in everything if record.item.time]
    if not records:
        raise InputError(
            "Camtrap DP needs the time of each picture, and none in this run has one. "
            "Triage the cameras' own files, or a COCO file that gives each image a 'datetime'."
        )
    found = [record for record in records if record.finds]
    cameras = _cameras(records, survey)
    if needs := _lacking(survey, cameras, records):
        raise ask("Camtrap DP", needs, findings)

    doubted = {record.camera for record in records if record.clock.reset_at}
    deployments = [
        row | {"timestampIssues": name in doubted or None}
        for name, camera in cameras.items()
        for row in _deployments(name, camera, survey)
    ]
    deployed = _deployed(records, deployments, survey)
    files = _grouped(records, "file")
    events = _events(visits(found, options.gap, survey.timezone), survey)
    observations = [*_in_media(findings, files, events, survey), *_of_events(events, survey)]
    media = [_medium(frames[0], survey) for frames in files.values()]
    for row in (*media, *observations):  # an event has no medium, and takes that of its first find
        file = row.get("mediaID") or events[row["eventID"] - 1].visits[0].finds[0][0].file
        row["deploymentID"] = deployed[file]
    tables = {
        "deployments": deployments,
        "media": media,
        "observations": [{"observationID": n} | row for n, row in enumerate(observations, 1)],
    }
    with new_folder(out) as scratch:
        for name, rows in tables.items():
            cells = ([_cell(row.get(column)) for column in COLUMNS[name]] for row in rows)
            write_csv(scratch / f"{name}.csv", COLUMNS[name], cells)
        write_json(scratch / "datapackage.json", descriptor(survey, deployments, observations))
    untimed = len(everything) - len(records)
    return summary(found, out) + remark(untimed, "picture", "Left out: {} with no time.")


def _grouped(records: Iterable[Record], by: str) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(getattr(record, by), []).append(record)
    return groups


def _cameras(records: Sequence[Record], survey: Survey) -> dict[str, Camera]:
    """The survey's cameras. One with no position there takes its pictures', if it stood still."""
    cameras = {}
    for name, taken in sorted(_grouped(records, "camera").items()):
        camera, items = survey.camera(name), [record.item for record in taken]
        latitudes = [item.latitude for item in items if item.latitude is not None]
        longitudes = [item.longitude for item in items if item.longitude is not None]
        still = all(x and max(x) - min(x) <= _STANDS_STILL for x in (latitudes, longitudes))
        if still and camera.latitude is camera.longitude is None:
            camera = replace(camera, latitude=median(latitudes), longitude=median(longitudes))
        cameras[name] = camera
    return cameras


def _lacking(survey: Survey, cameras: dict[str, Camera], records: Sequence[Record]) -> list[str]:
    needs = [key for key in _PROJECT if getattr(survey, key) in (None, [])]
    times = [local_time(record, None) for record in records]
    times += [time for camera in cameras.values() for time in (camera.start, camera.end)]
    if survey.timezone is None and not all(time and time.tzinfo for time in times):
        needs.append("timezone")
    for name, camera in cameras.items():
        if blank := [key for key, value in vars(camera).items() if value is None]:
            needs.append(f"{'/'.join(blank)} of the camera {name!r}")
    labels = {find.label for record in records for find in record.finds} - {UNKNOWN}
    unnamed = [label for label in sorted(labels) if not survey.classes.get(as_label(label))]
    return needs + [f"a scientific name for {label!r}" for label in unnamed]


def _deployments(name: str, camera: Camera, survey: Survey) -> Iterator[Row]:
    """One for each stretch in which the camera was not off."""
    assert camera.start and camera.end
    start, end = (t.replace(tzinfo=t.tzinfo or survey.timezone) for t in (camera.start, camera.end))
    stretches = camera.working(start.date(), end.date()) or [(start.date(), end.date())]
    for number, (first, last) in enumerate(stretches, 1):
        begun = datetime.combine(first, datetime.min.time(), start.tzinfo)
        ended = datetime.combine(last, datetime.max.time(), end.tzinfo)
        yield {
            "deploymentID": name if number == 1 else f"{name} ({number})",
            **dict.fromkeys(("locationID", "locationName"), name),
            **{"latitude": camera.latitude, "longitude": camera.longitude},
            **{"deploymentStart": max(start, begun), "deploymentEnd": min(end, ended)},
        }


def _deployed(records: Sequence[Record], deployments: list[Row], survey: Survey) -> dict[str, str]:
    """Each file's deployment. One outside all would spoil every rate that is computed from them."""
    by_camera, deployed = defaultdict(list), {}
    for row in deployments:
        by_camera[row["locationID"]].append(row)
    for record in records:
        time, rows = _time(record, survey), by_camera[record.camera]
        if not (rows := [r for r in rows if r["deploymentStart"] <= time <= r["deploymentEnd"]]):
            raise InputError(
                f"{record.item.id!r} was taken at {_cell(time)}, outside the start and end of the "
                f"camera {record.camera!r}.\nCorrect them in {survey.path or 'the survey'}. If the "
                "clock was wrong, give that file's true time under the camera's `clock`."
            )
        deployed[record.file] = rows[0]["deploymentID"]
    return deployed


def _medium(first: Record, survey: Survey) -> Row:
    """A file, from its first picture. The standard allows no `..` and no absolute path."""
    name = PurePosixPath(first.file)
    path = "/".join(["media", *(part for part in name.parts if part not in ("/", ".."))])
    return {
        "mediaID": first.file,
        "captureMethod": survey.capture_method[0] if len(survey.capture_method) == 1 else None,
        "timestamp": _time(first, survey, of_file=True),
        "filePath": re.sub(r"\.{2,}", ".", path),
        "filePublic": False,
        "fileName": name.name,
        "fileMediatype": _media_type(first),
    }


def _media_type(record: Record) -> str:
    suffix = PurePosixPath(record.item.path or record.file).suffix.lower()
    kind = "video" if record.item.seconds is not None else "image"
    kind = "audio" if suffix in SOUND_SUFFIXES else kind
    listed = mimetypes.guess_type(f"file{suffix}")[0] or ""
    return listed if listed.startswith(kind) else f"{kind}/x-{suffix[1:] or 'unknown'}"


def _events(found: list[Visit], survey: Survey) -> list[_Event]:
    cameras = defaultdict(list)
    for visit in found:
        records = [record for record, _ in visit.finds]
        start = min(_time(record, survey, of_file=True) for record in records)
        end = max(_time(record, survey) for record in records)
        span = (time.replace(microsecond=0) for time in (start, end))  # as the tables have them
        cameras[visit.camera].append(_Event(next(span), next(span), [visit]))
    events: list[_Event] = []
    for _, own in sorted(cameras.items()):
        for place, event in enumerate(sorted(own, key=lambda event: event.start)):
            if place and event.start <= events[-1].end:
                events[-1].end = max(events[-1].end, event.end)
                events[-1].visits += event.visits
            else:
                events.append(event)
    return events


def _in_media(
    findings: Findings, files: dict[str, list[Record]], events: list[_Event], survey: Survey
) -> Iterator[Row]:
    """An observation for each find, and one for each file that has none."""
    boxes = pictures.fractions(
        findings, [r for records in files.values() for r in records if r.finds]
    )
    event_of = {
        (record.item.id, find.object): number
        for number, event in enumerate(events, 1)
        for visit in event.visits
        for record, find in visit.finds
    }
    starts = [(event.visits[0].camera, event.start) for event in events]

    def event_round(first: Record) -> int | None:
        begun = _time(first, survey, of_file=True).replace(microsecond=0)
        number = bisect_right(starts, (first.camera, begun))
        inside = (
            number and starts[number - 1][0] == first.camera and begun <= events[number - 1].end
        )
        return number if inside else None

    for name, records in files.items():
        shared = {"mediaID": name, "observationLevel": "media"}
        if not any(record.finds for record in records):
            times = [_time(record, survey) for record in records]
            # A picture with only irrelevant objects in it may well show an animal.
            empty = all(record.empty for record in records)
            said = _by(person=False) | {"observationType": "blank"}
            yield {
                **shared,
                "eventID": event_round(records[0]),
                **{"eventStart": min(times), "eventEnd": max(times)},
                **(said if empty else {"observationType": "unclassified"}),
            }
        for record in records:
            for place, find in enumerate(record.finds):
                box = find.box and record.item.id in boxes and boxes[record.item.id][place]
                yield {
                    **shared,
                    "eventID": event_of[record.item.id, find.object],
                    **dict.fromkeys(("eventStart", "eventEnd"), _time(record, survey)),
                    **_observed(find.label, [find], survey),
                    **(dict(zip(_BOX, box, strict=True)) if box else {}),
                }


def _of_events(events: list[_Event], survey: Survey) -> Iterator[Row]:
    for number, event in enumerate(events, 1):
        for visit in event.visits:
            yield {
                **{"eventID": number, "observationLevel": "event"},
                **{"eventStart": event.start, "eventEnd": event.end},
                **_observed(visit.label, [find for _, find in visit.finds], survey),
                "count": visit.most_at_once if any(f.count for _, f in visit.finds) else None,
            }


def _observed(label: str, finds: list[Find], survey: Survey) -> Row:
    """What was seen. A yes confirms that a thing matters, but only a name says what it is."""
    name = survey.classes.get(as_label(label)) or UNKNOWN
    tags = {
        "class": label.replace("|", "/"),
        "relevance": max(find.relevance for find in finds),
        "confirmed": as_cell(any(find.confirmed for find in finds)),
    }
    if (best := max(finds, key=lambda find: find.name_confidence or 0)).name:
        tags |= {"name": best.name.replace("|", "/"), "name_confidence": best.name_confidence}
    if name == UNKNOWN:
        name = _KINDS.get(kind_of(best.name), UNKNOWN)
    kind = name.lower() if name.lower() in _TYPES else "animal"
    kind = "human" if name.lower() == "homo sapiens" else kind
    return {
        "observationType": kind,
        "scientificName": None if name.lower() in _TYPES else name,
        "observationTags": "|".join(f"{key}:{value}" for key, value in tags.items()),
        **_by(person=any(find.named for find in finds)),
    }


def _by(person: bool) -> Row:
    if person:
        return {"classificationMethod": "human"}
    return {"classificationMethod": "machine", "classifiedBy": "relevance-gpu"}


def _time(record: Record, survey: Survey, of_file: bool = False) -> datetime:
    """When the picture was taken, or when the video that it is a frame of began."""
    time = local_time(record, survey.timezone)
    assert time is not None
    before = timedelta(seconds=record.item.seconds or 0) if of_file else timedelta()
    return (time.astimezone(UTC) - before).astimezone(time.tzinfo)


def _cell(value: Any) -> Any:
    return value.isoformat(timespec="seconds") if isinstance(value, datetime) else as_cell(value)
