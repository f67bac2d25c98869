"""Tables of classes by camera: their rates, and the detection history of an occupancy model."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

from relevance_gpu.errors import InputError
from relevance_gpu.exports.finds import Findings
from relevance_gpu.exports.independence import Visit, local_time, visits
from relevance_gpu.exports.options import Options
from relevance_gpu.exports.output import remark
from relevance_gpu.names import counted
from relevance_gpu.ops.files import write_csv
from relevance_gpu.ops.outputs import table_of

_HEADER = ("camera", "class", "events", "trap_nights", "events_per_100_nights", "most_at_once")
SITES_SIGNATURE = table_of(",".join(_HEADER))
HISTORY_SIGNATURE = table_of("camera,class", r"\d{4}-\d\d-\d\d")
_MOST_OCCASIONS = 5000
_LONG_SILENCE = timedelta(days=14)


class _Period(NamedTuple):
    """Days on which a camera was working, from the first to the last."""

    first: date
    last: date
    dated: bool = True


def trap_nights(findings: Findings) -> dict[str, int | None]:
    """By camera. One with no dates has None."""
    return {camera: _nights(working) for camera, working in _periods(findings).items()}


def _nights(working: list[_Period]) -> int | None:
    return max(1, sum((p.last - p.first).days for p in working)) if working else None


def write_sites(findings: Findings, out: Path, options: Options) -> str:
    """A row for every camera and class, also where the class was never seen."""
    periods, seen = _periods(findings), _visits(findings, options)

    def row(camera: str, label: str) -> tuple[object, ...]:
        found, nights = seen[camera, label], _nights(periods[camera])
        rate = nights and round(100 * len(found) / nights, 2)
        most = max((visit.most_at_once for visit in found), default=0)
        return camera, label, len(found), nights, rate, most

    write_csv(out, _HEADER, (row(*pair) for pair in product(periods, findings.classes)))
    unknown = sum(not working for working in periods.values())
    note = remark(unknown, "camera", "With no dates, and so with no nights: {}.")
    events = counted(sum(map(len, seen.values())), "independent event")
    cameras = counted(len(periods), "camera")
    return f"Exported {events} at {cameras} to {out}.{note}{_about_silence(findings, periods)}"


def write_history(findings: Findings, out: Path, options: Options) -> str:
    """A column for each occasion: 1 for seen, 0 for not seen, and NA for a camera that was off."""
    periods = {name: [p for p in each if p.dated] for name, each in _periods(findings).items()}
    seen, length = _visits(findings, options), timedelta(days=options.occasion)
    days = [day for each in periods.values() for period in each for day in period[:2]]
    count = (max(days) - min(days)) // length + 1 if days else 0
    if count > _MOST_OCCASIONS:
        raise InputError(
            f"The pictures are from {min(days)} to {max(days)}, which makes {count:,} occasions. "
            "Correct the cameras' clocks in the survey file, or give a longer --occasion."
        )
    starts = [min(days) + number * length for number in range(count)]

    def cells(camera: str, label: str) -> Iterator[object]:
        records = [record for visit in seen[camera, label] for record, _ in visit.finds]
        times = (local_time(r, findings.survey.timezone) for r in records if r.clock.dated)
        hits = {(time.date() - starts[0]) // length for time in times if time and starts}
        for number, start in enumerate(starts):
            working = any(p.first < start + length and p.last >= start for p in periods[camera])
            yield int(number in hits) if working else "NA"

    rows = ((*pair, *cells(*pair)) for pair in product(periods, findings.classes))
    write_csv(out, ("camera", "class", *map(str, starts)), rows)
    undated = sum(visit.day is None for each in seen.values() for visit in each)
    note = remark(undated, "event", "Left out: {} with no date.")
    note += _about_silence(findings, periods)
    occasions = counted(count, "occasion")
    return f"Exported {occasions} at {counted(len(periods), 'camera')} to {out}.{note}"


def _visits(findings: Findings, options: Options) -> dict[tuple[str, str], list[Visit]]:
    seen = defaultdict(list)
    for visit in visits(findings.found, options.gap, findings.survey.timezone):
        if findings.survey.camera(visit.camera).was_off(visit.day):
            raise InputError(
                f"{visit.finds[0][0].item.id!r} was taken on {visit.day}, when the survey has the "
                f"camera {visit.camera!r} off. Correct the survey file."
            )
        seen[visit.camera, visit.label].append(visit)
    return seen


def _about_silence(findings: Findings, periods: dict[str, list[_Period]]) -> str:
    """A camera that saw nothing for weeks may have been off, which only its owner knows."""
    days = _days(findings)
    silences = [
        (later - day, name, day, later)
        for name, stretches in days.items()
        for taken in stretches.values()
        for day, later in pairwise(sorted(taken))
        if later - day > _LONG_SILENCE
        and any(p.dated and p.first <= day and later <= p.last for p in periods[name])
    ]
    if not silences:
        return ""
    _, name, day, later = max(silences)
    others = remark(len(silences) - 1, "other such pause", "So do those of {}.")
    return (
        f"\nThe camera {name!r} took no picture from {day} to {later}, and those nights count."
        f"{others} If it was off, say so under its `off` in {findings.survey.path or 'the survey'}."
    )


def _days(findings: Findings) -> dict[str, dict[tuple[str, bool], set[date]]]:
    """By camera and by stretch of its clock, the days on which it took pictures."""
    days: dict[str, dict[tuple[str, bool], set[date]]] = defaultdict(lambda: defaultdict(set))
    for record in findings.everything():
        stretches = days[record.camera]
        if time := local_time(record, findings.survey.timezone):
            stretches[record.clock.reset_at, record.clock.dated].add(time.date())
    return days


def _periods(findings: Findings) -> dict[str, list[_Period]]:
    """By camera, the survey's start and end, or else the days of each stretch of its clock.

    The times when the survey has it off are taken out.
    """
    survey, periods = findings.survey, {}
    for name, stretches in sorted(_days(findings).items()):
        spans = [_Period(min(each), max(each), key[1]) for key, each in sorted(stretches.items())]
        start, end = (
            time and time.date() for time in (survey.camera(name).start, survey.camera(name).end)
        )
        if start and end:
            spans = [_Period(start, end)]
        elif len(spans) == 1:
            spans = [_Period(start or spans[0].first, end or spans[0].last)]
        if any(span.last < span.first for span in spans):
            raise InputError(f"The camera {name!r} ends before it starts. Correct the survey file.")
        periods[name] = [
            _Period(*working, span.dated)
            for span in spans
            for working in survey.camera(name).working(span.first, span.last)
        ]
    return periods
