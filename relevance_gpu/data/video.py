"""Frames of a video, by their time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Self

import av
from PIL import Image

from relevance_gpu.data.limits import check_count, check_pixels
from relevance_gpu.data.records import Item, why
from relevance_gpu.errors import InputError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv"}
)
_ROUNDING = 1e-3  # times are kept to the millisecond, as Matroska keeps them
_SEEK_BEYOND = 4.0  # seconds ahead at which seeking beats decoding on


def list_frames(file: Item, fps: float) -> list[Item]:
    """An item for each 1/`fps` seconds of a video file, or for each frame if those are fewer."""
    with Video(str(file.path)) as video:
        fps, duration, start = min(fps, video.fps or fps), video.duration(), video.recorded_at()
    check_count(duration * fps, file.id)
    times = (round(i / fps, 3) for i in range(max(1, math.ceil((duration - _ROUNDING) * fps))))
    return [
        replace(
            file,
            id=f"{file.id}#t={seconds:.3f}",
            seconds=seconds,
            time=(start + timedelta(seconds=seconds)).isoformat() if start else None,
        )
        for seconds in times
    ]


class Video:
    """An open video file. Asking for frames in order of time decodes each at most once."""

    def __init__(self, path: str) -> None:
        with _readable():
            # A playlist under a video's name must not make FFmpeg fetch what it lists.
            options = {"protocol_whitelist": "file"}
            self._container = av.open(path, options=options, metadata_errors="replace")
        streams = self._container.streams.video
        if not streams or streams[0].codec_context is None:
            self._container.close()
            raise InputError("The file holds no video that FFmpeg can decode.")
        self._stream = streams[0]
        self._stream.thread_type = "AUTO"
        self._tick = float(self._stream.time_base or 1)
        self._origin = self._stream.start_time or 0
        self.fps = float(self._stream.guessed_rate or 0)
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._shown: av.VideoFrame | None = None
        self._next: av.VideoFrame | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def duration(self) -> float:
        """Seconds of video, from the header or else from the packets."""
        if self._stream.duration:
            return self._stream.duration * self._tick
        with _readable():
            packets = self._container.demux(self._stream)
            ends = (p.pts + (p.duration or 0) for p in packets if p.pts is not None)
            return (max(ends, default=self._origin) - self._origin) * self._tick

    def recorded_at(self) -> datetime | None:
        """When the recording started, if the file says."""
        with suppress(KeyError, ValueError):
            return datetime.fromisoformat(self._container.metadata["creation_time"])
        return None

    def frame_at(self, seconds: float) -> Image.Image:
        """The upright frame that a player shows `seconds` after the start."""
        check_pixels(self._stream.width, self._stream.height)
        with _readable():
            shown, self._shown = self._shown, None  # after a fault, the next call seeks afresh
            if shown is None or not -_ROUNDING <= seconds - self._time(shown) <= _SEEK_BEYOND:
                shown = self._seek(seconds)
            while self._next is not None and self._time(self._next) <= seconds + _ROUNDING:
                shown, self._next = self._next, next(self._frames, None)
            end = self._time(shown) + max(shown.duration * self._tick, 2 / (self.fps or 2))
            if self._next is None and seconds > end:
                raise InputError(f"The video is cut short at {self._time(shown):.1f} s.")
            self._shown = shown
            picture = Image.fromarray(shown.to_ndarray(format="rgb24"))
        return picture.rotate(shown.rotation, expand=True) if shown.rotation else picture

    def _seek(self, seconds: float) -> av.VideoFrame:
        """Restart at or before `seconds`. Containers without an index land late: then go back."""
        back = 0.0
        while True:
            target = self._origin + int((seconds - back) / self._tick)
            self._container.seek(max(target, 0), stream=self._stream)
            self._frames = self._container.decode(self._stream)
            first = next(self._frames, None)
            if first is not None and (self._time(first) <= seconds + _ROUNDING or target <= 0):
                self._next = next(self._frames, None)
                return first
            if target <= 0:
                raise InputError("No frame of the video can be decoded.")
            back = 2 * back + 1

    def _time(self, frame: av.VideoFrame) -> float:
        if frame.pts is None:
            raise InputError("The video has no timestamps. Convert it to MP4.")
        return (frame.pts - self._origin) * self._tick


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(f"Not a readable video: {why(error)}") from error
