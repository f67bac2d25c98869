"""Frames from a live stream. A thread reads it, so that a slow reader never stalls the sender."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

import av
from PIL import Image

from relevance_gpu.data.addresses import without_secrets
from relevance_gpu.data.clips import ROUNDING, as_displayed
from relevance_gpu.data.limits import check_pixels
from relevance_gpu.data.records import why
from relevance_gpu.errors import InputError

log = logging.getLogger(__name__)

_SILENCE = 15.0  # seconds without data after which a connection counts as dropped
_RETRY = (0.5, 10.0)  # the first and the longest wait before connecting again
_HELD_SECONDS, _HELD = 10, (4, 32)  # some protocols deliver several seconds at once
_SLACK = 2.0  # seconds by which a recording's sound may outlast its pictures
_UNTIMED = ("mpjpeg", "mjpeg", "jpeg_pipe")  # FFmpeg numbers their frames at 25 a second


class Arrival(NamedTuple):
    frame: av.VideoFrame
    seconds: float
    """The time that the stream gives it."""
    received: float
    """Seconds since 1970."""

    def image(self) -> Image.Image:
        return as_displayed(self.frame)


class Stream:
    """Takes `fps` frames from each second of a stream, and connects again when it drops.

    When frames come faster than they are taken, the oldest are skipped. An address with a known
    length is a recording: it is read no faster than it is taken, and it ends.

    Args:
        address: Anything that FFmpeg opens.
        fps: Frames to take from each second.
        known_good: Keep trying if the first connection fails. Otherwise that is an InputError.
    """

    def __init__(self, address: str, fps: float, known_good: bool = False) -> None:
        self.address, self.name, self.fps = address, without_secrets(address), fps
        self.skipped = 0
        self.is_recording = False
        self.ended = False
        self._connected_once, self._reached = known_good, -1.0
        self._fault: Exception | None = None
        self._room = min(max(round(_HELD_SECONDS * fps), _HELD[0]), _HELD[1])
        self._held: deque[Arrival] = deque()
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._read, name="stream", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        with self._changed:
            self._changed.notify_all()
        self._thread.join(timeout=2)  # a silent connection is left to time out

    def take(self, timeout: float) -> Arrival | None:
        """The oldest frame that is held; None if none came in time, or the stream has `ended`."""
        with self._changed:
            self._changed.wait_for(lambda: self._held or self.ended, timeout)
            self._changed.notify_all()
            if not self._held and self._fault:
                raise self._fault
            return self._held.popleft() if self._held else None

    def _read(self) -> None:
        try:
            self._keep_connected()
        except Exception as error:  # the taker raises it, since no one would see it here
            self._fault = error
        with self._changed:
            self.ended = True
            self._changed.notify_all()

    def _keep_connected(self) -> None:
        wait, down = _RETRY[0], False
        while not self._closed.is_set():
            try:
                for arrival in self._arrivals():
                    if down:
                        log.info("%s is back.", self.name)
                    self._connected_once, wait, down = True, _RETRY[0], False
                    self._hold(arrival)
                return
            except (av.FFmpegError, OSError) as error:
                if not self._connected_once:
                    raise InputError(
                        f"Cannot read {self.name}: {why(error)}. Check the address, and that the "
                        "camera is on."
                    ) from None  # FFmpeg's own message holds the password
                if not down:
                    log.warning("Lost %s (%s). Connecting again.", self.name, why(error))
            self._closed.wait(wait)
            wait, down = min(2 * wait, _RETRY[1]), True

    def _arrivals(self) -> Iterator[Arrival]:
        """The frames of one connection. It returns only when closed, or at a recording's end."""
        options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "2000000"}
        with av.open(
            self.address, container_options=options, timeout=_SILENCE, metadata_errors="replace"
        ) as container:
            if not container.streams.video:
                raise OSError("it holds no video")
            length = (container.duration or 0) / av.time_base
            self.is_recording = length > 0 and container.format.name not in _UNTIMED
            arrivals = self._sampled(container)
            yield from self._rest_of(arrivals, length) if self.is_recording else arrivals
            if not (self.is_recording or self._closed.is_set()):
                raise OSError("it ended")

    def _sampled(self, container: av.container.InputContainer) -> Iterator[Arrival]:
        seconds, slot, before = 0.0, None, time.monotonic()
        tick = container.streams.video[0].time_base  # the last frames before a drop have none
        for frame in self._decoded(container):
            now = time.monotonic()
            if frame.pts is None or not tick or container.format.name in _UNTIMED:
                seconds += max(now - before, 1 / 25)
            else:
                seconds = float(frame.pts * tick)
            before = now
            if slot != (slot := math.floor((seconds + ROUNDING) * self.fps)):
                yield Arrival(frame, seconds, time.time())

    def _rest_of(self, arrivals: Iterator[Arrival], length: float) -> Iterator[Arrival]:
        """A recording's frames that no earlier connection gave, timed from its start."""
        first, seconds, reached = None, -1.0, self._reached
        with suppress(av.FFmpegError, OSError):  # how far it got says whether that was the end
            for arrival in arrivals:
                first = arrival.seconds if first is None else first
                if (seconds := arrival.seconds - first) > self._reached:
                    self._reached = seconds
                    yield arrival._replace(seconds=seconds)
        if self._closed.is_set() or seconds > max(length - 1 / self.fps - _SLACK, -1):
            return
        if seconds != reached or first is None:
            raise OSError("it broke off")
        log.warning("%s is cut short at %.0f s of %.0f.", self.name, seconds, length)

    def _decoded(self, container: av.container.InputContainer) -> Iterator[av.VideoFrame]:
        for packet in _packets(container):
            if self._closed.is_set():
                return
            try:
                frames = container.streams.video[0].decode(packet)
            except av.InvalidDataError:  # a radio link loses packets, and a later frame is whole
                continue
            for frame in frames:
                check_pixels(frame.width, frame.height)
                yield frame

    def _hold(self, arrival: Arrival) -> None:
        with self._changed:
            if self.is_recording:
                self._changed.wait_for(
                    lambda: len(self._held) < self._room or self._closed.is_set()
                )
            if len(self._held) >= self._room and not self._closed.is_set():
                self._held.popleft()
                self.skipped += 1
            self._held.append(arrival)
            self._changed.notify_all()


def _packets(container: av.container.InputContainer) -> Iterator[av.Packet | None]:
    try:
        yield from container.demux(container.streams.video[0])
    except (av.FFmpegError, OSError):
        yield None  # makes the decoder give up the last frames before the drop
        raise
