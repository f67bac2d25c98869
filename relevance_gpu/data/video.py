"""Frames of a video, by their time."""

import math
from bisect import bisect_right
from contextlib import closing
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Self

from PIL import Image

from relevance_gpu.data.clips import ROUNDING, Clip, Part
from relevance_gpu.data.limits import check_count
from relevance_gpu.data.recordings import Recording, recording_of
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
        moments, recording = _sampled(video, fps, file.id), video.recording()
    return [frame_item(file, seconds, recording) for seconds in moments]


def frame_item(file: Item, seconds: float, recording: Recording) -> Item:
    """The item for one moment of a video file."""
    seconds = round(seconds, 3)
    facts = recording.facts_at(seconds, file.time)
    return replace(file, id=f"{file.id}#t={seconds:.3f}", seconds=seconds, **facts)


def _sampled(video: "Video", fps: float, name: str) -> list[float]:
    """The multiples of 1/`fps`, without those at which a paused camera shows no new frame."""
    duration, times = video.duration(), video.uneven_times()
    if times is None:
        fps = min(fps, video.fps or fps)
    count = max(1, math.ceil((duration - ROUNDING) * fps))
    if times is None:
        check_count(count, name)
        return [step / fps for step in range(count)]
    *steps, end = (math.ceil((time - ROUNDING) * fps) for time in times)
    check_count(count - end, name)
    lost = range(end, count)  # of a file that was cut short
    moments = [step / fps for step in sorted({max(0, s) for s in (*steps, *lost) if s < count})]
    # The last frames may come after a pause, and be over before the next multiple.
    last_taken = times[bisect_right(times, moments[-1] + ROUNDING, hi=len(steps)) - 1]
    return moments + [times[-2]] * (times[-2] - last_taken > 2 / fps)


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

    def recording(self) -> Recording:
        """When and where it was recorded."""
        return recording_of(Path(self._path), self._clip)

    def time_of(self, number: int) -> float | None:
        """When a frame appears, counting from 0 as detectors do; None if there is no such frame."""
        return self._times[number] if number < len(self._times) - 1 else None

    def number_at(self, seconds: float) -> int:
        """The number of the frame that `frame_at` gives."""
        return max(0, bisect_right(self._times, seconds + ROUNDING, hi=len(self._times) - 1) - 1)

    def uneven_times(self) -> list[float] | None:
        """Each frame's time and then the end, or None if the frame rate is constant."""
        if self._clip.is_steady() or self._clip.may_be_joined:  # their long pauses are joins
            return None
        even = all(abs(t * self.fps - n) < 0.5 for n, t in enumerate(self._times[:-1]))
        return None if even else self._times

    @cached_property
    def _times(self) -> list[float]:
        if not self._parts:
            return self._clip.frame_times()
        times = []
        for part, start in zip(self._parts, self._starts, strict=False):
            with closing(Clip(self._path, part)) as clip:
                times += [start + time for time in clip.frame_times()[:-1]]
        return [*times, self._starts[-1]]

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
