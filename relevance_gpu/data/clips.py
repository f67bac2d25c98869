"""One unbroken recording, read through FFmpeg."""

import struct
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from relevance_gpu.data.geometry import upright
from relevance_gpu.data.limits import check_pixels
from relevance_gpu.data.records import why
from relevance_gpu.errors import InputError

ROUNDING = 1e-3
"""Times are kept to the millisecond, as Matroska keeps them."""

_SEEK_BEYOND = 4.0  # seconds ahead at which seeking beats decoding on
_JOIN_GAP = 10.0  # seconds that the clock must leap for a new recording to have begun
_UNKNOWN_FRAMES = 1 << 30  # an AVI's count, where it was written to a pipe
_ASF_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
# The EXIF orientation that equals each display matrix with a mirror in it, by its signs.
_MIRRORED = {(-1, 0, 0, 1): 2, (1, 0, 0, -1): 4, (0, 1, 1, 0): 5, (0, -1, -1, 0): 7}


class Part(NamedTuple):
    """One of several recordings that were joined byte by byte."""

    start: int
    stop: int
    """Its bytes in the file. 0 stands for the file's end."""
    seconds: float


class Cue(NamedTuple):
    """One subtitle."""

    start: float
    stop: float
    text: str


class Clip:
    """A video file, or one `Part` of it. Frames asked for in order of time are decoded once."""

    def __init__(self, path: str, part: Part | None = None) -> None:
        self._path = path
        self._address = f"subfile,,start,{part.start},end,{part.stop},,:{path}" if part else path
        self._container = _opened(self._address)
        streams = self._container.streams.video
        if not streams or streams[0].codec_context is None:
            self._container.close()
            raise InputError("The file holds no video that FFmpeg can decode.")
        self._stream = streams[0]
        self._stream.thread_type = "AUTO"
        self._tick = float(self._stream.time_base or 1)
        self._origin = self._stream.start_time or 0
        self.fps = float(self._stream.guessed_rate or 0)
        self.may_be_joined = self._container.format.name in ("mpegts", "mpeg")
        self.tags = {name.lower(): value for name, value in self._container.metadata.items()}
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._shown: av.VideoFrame | None = None
        self._next: av.VideoFrame | None = None

    def close(self) -> None:
        # Stop the decoder's threads first. PyAV holds Python's lock while it waits for them, and
        # they need that lock once a library, such as an older torchvision, has turned on its log.
        self._stream.codec_context.flush_buffers()
        self._container.close()

    def duration(self) -> float:
        """Seconds of video. For a cut file, what was recorded, so that the loss can be counted."""
        stream = self._stream
        if self._container.format.name == "avi" and 0 < stream.frames < _UNKNOWN_FRAMES:
            return max(stream.frames, stream.duration or 0) * self._tick
        if stream.duration:
            return stream.duration * self._tick
        ends = {stream.index: self._origin * self._tick}
        with _readable():
            for packet in self._container.demux():
                if packet.pts is not None:
                    end = (packet.pts + (packet.duration or 0)) * float(packet.time_base or 1)
                    ends[packet.stream.index] = max(end, ends.get(packet.stream.index, 0))
        self._shown, promised = None, self._promised_end()
        is_cut = promised > max(ends.values()) + max(1, 2 / (self.fps or 2))
        return (promised if is_cut else ends[stream.index]) - self._origin * self._tick

    def parts(self) -> list[Part]:
        """The recordings in the file, told apart by where its clock jumps. It is read through."""
        starts, ticks, last = [0], [0], None
        with _readable():
            for packet in self._container.demux(self._stream):
                if packet.dts is None:
                    continue
                length = packet.duration or 0
                if last is not None and 0 <= packet.dts - last <= _JOIN_GAP / self._tick + length:
                    ticks[-1] += packet.dts - last
                elif last is None:
                    ticks[-1] = length
                elif packet.pos:
                    starts.append(packet.pos)
                    ticks.append(length)
                else:
                    continue  # the file can be parted only where a packet's place is known
                last = packet.dts
        stops = [*starts[1:], 0]
        return [Part(a, b, t * self._tick) for a, b, t in zip(starts, stops, ticks, strict=True)]

    def is_steady(self) -> bool:
        """Whether the header shows a constant frame rate, so that the file need not be read."""
        expected = (self._stream.duration or 0) * self._tick * self.fps
        return self._stream.frames > 0 and abs(self._stream.frames - expected) < 1

    def frame_times(self) -> list[float]:
        """When each frame appears, and last, when the last one ends. The file is read through."""
        spans = [] if self.may_be_joined else self._spans(decode=False)
        # Packets are quicker to read, but in MPEG a frame may take two, or have no time in them.
        if not spans or any(start is None for start, _ in spans):
            spans = self._spans(decode=True)
        shown = sorted((start, length) for start, length in spans if start is not None)
        if not shown:
            raise InputError("No frame of the video can be decoded.")
        ticks = [*(start for start, _ in shown), sum(shown[-1])]
        return [max(0, tick - self._origin) * self._tick for tick in ticks]

    def subtitles(self) -> list[Cue]:
        """The text of the file's first subtitle track, if it has one."""
        if not self._container.streams.subtitles:
            return []
        with _opened(self._address) as container:
            return _cues(container)

    def _spans(self, decode: bool) -> list[tuple[int | None, int]]:
        spans: list[tuple[int | None, int]] = []
        with _opened(self._address) as container, suppress(av.FFmpegError):  # it may be cut short
            for packet in container.demux(video=0):
                if decode:
                    spans += [(frame.pts, frame.duration or 0) for frame in packet.decode()]
                elif packet.size and not packet.is_discard:
                    spans.append((packet.pts, packet.duration or 0))
        return spans

    def frame_at(self, seconds: float) -> Image.Image:
        """The upright frame that a player shows `seconds` after the start."""
        check_pixels(self._stream.width, self._stream.height)
        with _readable():
            shown, self._shown = self._shown, None  # after a fault, the next call seeks afresh
            if shown is None or not -ROUNDING <= seconds - self._time(shown) <= _SEEK_BEYOND:
                shown = self._seek(seconds)
            while self._next is not None and self._time(self._next) <= seconds + ROUNDING:
                shown, self._next = self._next, next(self._frames, None)
            end = self._time(shown) + max((shown.duration or 0) * self._tick, 2 / (self.fps or 2))
            if self._next is None and seconds > end:
                raise InputError(f"The video is cut short at {self._time(shown):.1f} s.")
            self._shown = shown
            return as_displayed(shown)

    def _seek(self, seconds: float) -> av.VideoFrame:
        """Restart at or before `seconds`. Containers without an index land late: then go back."""
        back = 0.0
        while True:
            target = self._origin + int((seconds - back) / self._tick)
            self._container.seek(max(target, 0), stream=self._stream)
            self._frames = self._container.decode(self._stream)
            first = next(self._frames, None)
            if first is not None and (self._time(first) <= seconds + ROUNDING or target <= 0):
                self._next = next(self._frames, None)
                return first
            if target <= 0:
                raise InputError("No frame of the video can be decoded.")
            back = 2 * back + 1

    def _time(self, frame: av.VideoFrame) -> float:
        if frame.pts is None:
            raise InputError("The video has no timestamps. Convert it to MP4.")
        return (frame.pts - self._origin) * self._tick

    def _promised_end(self) -> float:
        """The length in the file's header. FFmpeg hides an ASF's when the file is too short."""
        if self._container.format.name != "asf":
            return (self._container.duration or 0) / av.time_base
        with Path(self._path).open("rb") as file:
            properties = file.read(1 << 16).partition(_ASF_PROPERTIES)[2]
        with suppress(struct.error):
            playing, _, preroll, flags = struct.unpack_from("<QQQI", properties, 48)
            return 0 if flags & 1 else playing / 1e7 - preroll / 1e3  # flag 1: still recording
        return 0


def read_subtitles(path: str) -> list[Cue]:
    """The cues of an SRT file."""
    with _opened(path, "srt") as container:
        return _cues(container)


def _cues(container: av.container.InputContainer) -> list[Cue]:
    cues = []
    with suppress(av.FFmpegError):  # a drone that lost power leaves a cut file
        for packet in container.demux(subtitles=0):
            if packet.pts is not None and (tick := packet.time_base):
                start, stop = packet.pts * tick, (packet.pts + (packet.duration or 0)) * tick
                cues.append(Cue(float(start), float(stop), bytes(packet).decode("latin-1")))
    return cues


def _opened(address: str, kind: str | None = None) -> av.container.InputContainer:
    # A playlist under a video's name must not make FFmpeg fetch what it lists.
    options = {"protocol_whitelist": "file,subfile" if address.startswith("subfile,") else "file"}
    with _readable():
        return av.open(address, "r", kind, container_options=options, metadata_errors="replace")


def as_displayed(frame: av.VideoFrame) -> Image.Image:
    picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
    if orientation := _mirroring(frame):
        return upright(picture, orientation)
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


def _mirroring(frame: av.VideoFrame) -> int | None:
    if (stored := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    signs = np.sign(np.frombuffer(bytes(stored), np.int32)[[0, 1, 3, 4]])
    return _MIRRORED.get(tuple(signs.tolist()))


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(f"Not a readable video: {why(error)}") from error
