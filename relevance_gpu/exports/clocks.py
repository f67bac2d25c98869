"""Noticing a camera's clock that was reset, and correcting it from the survey file.

A camera numbers its files in the order that it takes them. Where the numbers go on and the time
goes back, the clock was reset. Times can be compared only within one *stretch* between resets.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

_SUMMER_TIME = timedelta(hours=1, minutes=1)
_NEXT_FILE = 10_000  # numbers that are further apart are no counter's


class Shot(NamedTuple):
    file: str
    time: datetime
    """What the clock showed when the file was begun, with no zone."""
    is_video: bool


@dataclass(frozen=True)
class Clock:
    """What is known of a camera's clock when it took one file."""

    reset_at: str = ""
    """The file that begins its stretch, if that follows a reset which is not corrected."""
    dated: bool = True
    """False where it started again from the maker's date. Only the gaps can then be trusted."""
    running: bool = True
    """False where it stood still, so that not even the gaps can."""
    error: timedelta = timedelta()
    """What has to be added to its time."""


def clocks_of(shots: Sequence[Shot], true_times: Mapping[str, datetime]) -> dict[str, Clock]:
    """By file, the state of one camera's clock.

    A true time corrects the whole stretch of its file, or that up to the next file which has one.
    """
    series = defaultdict(list)
    for shot in sorted(shots, key=lambda shot: _parts(shot.file)):
        # Many cameras give videos in UTC and photographs in local time.
        series[shot.is_video, re.sub(r"\d+", "0", shot.file)].append(shot)
    clocks = {}
    for of_one_kind in series.values():
        for place, stretch in enumerate(_stretches(of_one_kind)):
            errors = {s.file: true_times[s.file] - s.time for s in stretch if s.file in true_times}
            clock = _doubted(stretch) if place and not errors else Clock()
            error = next(iter(errors.values()), None)
            for shot in stretch:
                error = errors.get(shot.file, error)
                clocks[shot.file] = clock if error is None else Clock(error=error)
    return clocks


def _stretches(shots: list[Shot]) -> Iterator[list[Shot]]:
    back = {n for n, (a, b) in enumerate(pairwise(shots), 1) if b.time < a.time and _follows(a, b)}
    far = {n for n in back if shots[n - 1].time - shots[n].time > _SUMMER_TIME}
    in_order = len(far) <= max(2, len(shots) // 10)  # or someone has renamed the files
    start = 0
    for place in sorted(back):
        again = start and abs(shots[place].time - shots[start].time) < timedelta(minutes=1)
        if _is_makers_date(shots[place].time) or again or (in_order and place in far):
            yield shots[start:place]
            start = place
    yield shots[start:]


def _doubted(stretch: list[Shot]) -> Clock:
    running = len(stretch) < 4 or len({shot.time for shot in stretch}) > 1
    return Clock(stretch[0].file, not _is_makers_date(stretch[0].time), running)


def _is_makers_date(time: datetime) -> bool:
    return (time.month, time.day) == (1, 1)


def _follows(before: Shot, after: Shot) -> bool:
    """Whether the first number in which the names differ has only counted on."""
    pairs = zip(_parts(before.file), _parts(after.file), strict=True)
    return next((b[0] - a[0] < _NEXT_FILE for a, b in pairs if a != b), False)


def _parts(file: str) -> list[tuple[int, str]]:
    """A key that sorts 9.jpg before 10.jpg."""
    return [(int(p), "") if p.isdecimal() else (-1, p) for p in re.split(r"(\d+)", file)]
