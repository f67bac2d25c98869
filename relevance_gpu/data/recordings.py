"""When and where a video was recorded: from its tags, its subtitles, and the files beside it."""

import logging
import os
import re
from bisect import bisect_left, bisect_right
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from relevance_gpu.data.clips import ROUNDING, Clip, Cue, read_subtitles
from relevance_gpu.data.exif import iso_time, position
from relevance_gpu.data.stills import Still
from relevance_gpu.data.telemetry import position_in, time_in
from relevance_gpu.errors import InputError

log = logging.getLogger(__name__)

_CUE_REACH = 2.0  # seconds for which a subtitle's position holds; older drones start at 1 s
_SAME_TRIGGER = 300  # seconds between a photograph and a clip that plainly share a clock
_ZONE_STEP, _ZONE_SLACK, _WIDEST_ZONE = 1800, 60, 14 * 3600  # seconds
_WITNESSES = 16  # clips of a folder that are compared with their photographs
_TRAIL_CAMERAS = re.compile(
    r"bushnell|browning|reconyx|spypoint|moultrie|cuddeback|stealth ?cam|ltl.?acorn|trail ?cam",
    re.IGNORECASE,
)
_ISO_6709 = re.compile(r"([-+]\d{1,2}(?:\.\d+)?)([-+]\d{1,3}(?:\.\d+)?)(?![\d.])")


@dataclass(frozen=True)
class Recording:
    start: datetime | None
    place: dict[str, float]
    """The one position that a phone gives for a whole clip."""
    cues: list[Cue]
    """A drone's subtitles, in order."""

    def facts_at(self, seconds: float, stated: str | None) -> dict[str, Any]:
        """The `time` and position of a moment. `stated` is the start that a list of files gave."""
        start, place = self.start, self.place
        if self.cues:
            after = bisect_right(self.cues, seconds + ROUNDING, key=lambda cue: cue.start)
            cue = self.cues[max(after - 1, 0)]
            if time := time_in(cue.text):
                start = time - timedelta(seconds=cue.start)
            if cue.start - _CUE_REACH <= seconds <= cue.stop + _CUE_REACH:
                place = position_in(cue.text) or place
        if stated and ((given := datetime.fromisoformat(stated)).tzinfo or start is None):
            start = given
        return {"time": start and (start + timedelta(seconds=seconds)).isoformat()} | place


def recording_of(path: Path, clip: Clip) -> Recording:
    """What is known of the video at `path`, which `clip` has open."""
    cues, tags = _cues_beside(path) or clip.subtitles(), clip.tags
    written = tags.get("com.apple.quicktime.location.iso6709") or tags.get("location", "")
    found = _ISO_6709.match(written)
    place = position(float(found[1]), float(found[2])) if found else {}
    return Recording(_start(path, tags), place, cues)


def _cues_beside(path: Path) -> list[Cue]:
    for beside in map(path.with_suffix, (".SRT", ".srt")):
        if beside.is_file():
            with suppress(InputError):
                if cues := read_subtitles(str(beside)):
                    return cues
            log.warning("%s holds no subtitles, so it gives no times or positions.", beside)
            break
    return []


def _start(path: Path, tags: dict[str, str]) -> datetime | None:
    """MP4 has no place for a time zone, and is meant to hold UTC.

    A camera that does not know its zone writes its own clock there all the same.
    """
    if local := _parsed(tags.get("com.apple.quicktime.creationdate")):
        return local
    start = _parsed(tags.get("creation_time")) or _parsed(tags.get("date"))
    if start is None or start.tzinfo is not UTC or _is_phones(tags):
        return start
    folder = _folder(path.parent, path.parent.stat().st_mtime_ns)
    beside = folder.times_beside(path.name)
    for photo in filter(None, beside):
        if abs(_ahead(start, photo)) <= _SAME_TRIGGER:
            return start.replace(tzinfo=photo.tzinfo)
    is_local = folder.votes_for_local() > 0 or _TRAIL_CAMERAS.search(" ".join(tags.values()))
    return start.replace(tzinfo=None) if is_local else start


def _parsed(text: str | None) -> datetime | None:
    time = iso_time(text or "")
    return datetime.fromisoformat(time) if time else None


def _is_phones(tags: dict[str, str]) -> bool:
    return any(name.startswith(("com.android.", "com.apple.quicktime.")) for name in tags)


def _ahead(clip: datetime, photo: datetime) -> float:
    """Seconds by which one clock's face is ahead of the other's."""
    return (clip.replace(tzinfo=None) - photo.replace(tzinfo=None)).total_seconds()


class _Folder:
    """A camera numbers its photographs and clips in one series, so their times must fit it."""

    def __init__(self, path: Path) -> None:
        names = sorted((n for n in os.listdir(path) if n[0] != "."), key=_by_number)  # noqa: PTH208
        self._path = path
        self._photos = [name for name in names if name.lower().endswith((".jpg", ".jpeg"))]
        self._clips = [name for name in names if name.lower().endswith((".mp4", ".mov"))]
        self._votes: int | None = None

    def times_beside(self, name: str) -> list[datetime | None]:
        """The times of the photographs before and after a clip."""
        return [self._time_of(photo) if photo else None for photo in self._beside(name)]

    def votes_for_local(self) -> int:
        """Above 0 if the folder's clips seem to be on the same clock as its photographs."""
        if self._votes is None:
            clips = self._clips[:: len(self._clips) // _WITNESSES + 1] if self._photos else []
            self._votes = sum(map(self._vote, clips))
        return self._votes

    def _vote(self, name: str) -> int:
        try:
            with closing(Clip(str(self._path / name))) as clip:
                start = None if _is_phones(clip.tags) else _parsed(clip.tags.get("creation_time"))
        except InputError:
            return 0
        before, after = self.times_beside(name)
        if start is None or not (photos := [photo for photo in (before, after) if photo]):
            return 0
        leads = [abs(_ahead(start, photo)) for photo in photos]
        if min(leads) <= _SAME_TRIGGER:
            return 2
        out_of_order = (before and _ahead(start, before) < 0) or (
            after and _ahead(start, after) > 0
        )
        a_zone_apart = any(
            lead < _WIDEST_ZONE + _ZONE_SLACK
            and (lead + _ZONE_SLACK) % _ZONE_STEP < 2 * _ZONE_SLACK
            for lead in leads
        )
        if out_of_order or a_zone_apart:
            return -2
        # Nothing speaks against it, and a camera whose photographs have no zone seldom knows one.
        digits = len(_digits(name))
        one_series = digits and any(len(_digits(n)) == digits for n in self._beside(name) if n)
        return int(bool(one_series) and not any(photo.tzinfo for photo in photos))

    def _beside(self, name: str) -> tuple[str | None, str | None]:
        # A clip comes after the photograph that has its number.
        at = bisect_left(self._photos, (_by_number(name)[0] + 1, ""), key=_by_number)
        return self._photos[at - 1] if at else None, next(iter(self._photos[at : at + 1]), None)

    def _time_of(self, photo: str) -> datetime | None:
        with suppress(InputError), closing(Still(str(self._path / photo))) as still:
            return _parsed(still.facts.get("time"))
        return None


@lru_cache(4)
def _folder(path: Path, _changed: int) -> _Folder:
    return _Folder(path)


def _digits(name: str) -> str:
    return "".join(re.findall(r"[0-9]", name.rpartition(".")[0]))


def _by_number(name: str) -> tuple[int, str]:
    return int(_digits(name) or 0), name
