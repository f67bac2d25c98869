"""Frames of a video, by their time."""

import math
from bisect import bisect_right
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Self

from PIL import Image

from relevance_gpu.data.clips import ROUNDING, Clip, Part
from relevance_gpu.data.limits import check_count
from relevance_gpu.data.records import Item

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv"}
    | {".mts", ".m2ts", ".m2t", ".ts", ".mpg", ".mpeg", ".vob", ".mxf", ".ogv"}
)


def is_video(path: str | None) -> bool:
    return "." + str(path).rpartition(".")[2].lower() in VIDEO_SUFFIXES


def list_frames(file: Item, fps: float) -> list[Item]:
    """An item for each 1/`fps` seconds of a video file, or for each frame if those are fewer."""
    with Video(str(file.path)) as video:
        fps, duration, start = min(fps, video.fps or fps), video.duration(), video.recorded_at()
    check_count(duration * fps, file.id)
    count = max(1, math.ceil((duration - ROUNDING) * fps))
    return [frame_item(file, index / fps, start) for index in range(count)]


def frame_item(file: Item, seconds: float, start: datetime | None) -> Item:
    """The item for one moment of a video file, whose recording began at `start`."""
    seconds = round(seconds, 3)
    if start is None and file.time is not None:
        start = datetime.fromisoformat(file.time)
    time = (start + timedelta(seconds=seconds)).isoformat() if start else None
    return replace(file, id=f"{file.id}#t={seconds:.3f}", seconds=seconds, time=time)


class Video:
    """An open video file. Asking for frames in order of time decodes each at most once.

    Camcorder files can be joined by copying one after another, and the clock then starts again at
    each join. Such recordings are shown here one after another, as a player shows them.
    """

    def __init__(self, path: str) -> None:
        self._path, self._clip = path, Clip(path)
        self.fps = self._clip.fps
        parts = _parts(path, Path(path).stat().st_ctime_ns) if self._clip.may_be_joined else []
        self._parts = parts if len(parts) > 1 else []
        self._starts = [0.0, *accumulate(part.seconds for part in self._parts)]
        self._open_part: Part | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clip.close()

    def duration(self) -> float:
        """Seconds of video. For a cut file, what was recorded, so that the loss can be counted."""
        return self._starts[-1] if self._parts else self._clip.duration()

    def recorded_at(self) -> datetime | None:
        """When the recording started, if the file says."""
        return self._clip.recorded_at()

    def frame_at(self, seconds: float) -> Image.Image:
        """The upright frame that a player shows `seconds` after the start."""
        if not self._parts:
            return self._clip.frame_at(seconds)
        index = min(bisect_right(self._starts, seconds + ROUNDING), len(self._parts)) - 1
        if (part := self._parts[index]) != self._open_part:
            clip = Clip(self._path, part)
            self._clip.close()
            self._clip, self._open_part = clip, part
        return self._clip.frame_at(max(0, seconds - self._starts[index]))


@lru_cache(256)
def _parts(path: str, _changed: int) -> list[Part]:
    with closing(Clip(path)) as clip:
        return clip.parts()
