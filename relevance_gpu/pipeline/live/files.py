"""The frames of files that may still be arriving, each of which is read once it is whole."""

import logging
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from PIL import Image

from relevance_gpu.data.folders import walk
from relevance_gpu.data.images import IMAGE_SUFFIXES, open_picture
from relevance_gpu.data.limits import check_pixels
from relevance_gpu.data.records import Item, path_id, why
from relevance_gpu.data.sequences import by_number
from relevance_gpu.data.stills import CUT_NOTE
from relevance_gpu.data.video import VIDEO_SUFFIXES, Video, is_video, list_frames
from relevance_gpu.errors import InputError
from relevance_gpu.store.cache import content_digest, content_of, digest_of
from relevance_gpu.store.ledger import Ledger

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
VIDEO_SECONDS = 3.0
"""How long a video must stay unchanged. Many kinds can be read when they are half written."""
PATIENCE_SECONDS = 30.0
"""A file that cannot be read, and has not changed for this long, is taken to be damaged."""

_LISTING_SHARE = 0.2  # of the time, at most, goes to listing a large folder
_BACKLOG = 100
_AHEAD = 32


@dataclass(frozen=True)
class Frame:
    item: Item
    """With no `path`, no file holds the picture for good, and the run keeps a copy."""
    image: Image.Image
    key: str
    """The same if the same frame comes again."""
    folders: Sequence[str] = ()
    """Those that it lies in, which tell its camera."""
    clock: float | None = None
    """Seconds, for a frame that follows on from the last but has no position in a file."""
    ahead: Sequence[Item] = ()
    """For a frame of a video file, itself and the next few, from which a finder can warm up."""


class Nothing(Enum):
    YET = auto()
    """Nothing has come for a moment."""
    READ = auto()
    """A file that a program handed over gave no new frame."""


Feed = Generator[Frame | Nothing, None, None]


@dataclass
class _Waiting:
    stamp: str
    since: float
    failed: bool = False


class Inbox:
    """A folder that is filling, which never ends, or one video, which does.

    The folder is polled, since the system's notices miss what arrives on a network drive.
    """

    def __init__(self, path: Path, ledger: Ledger, fps: float, out: Path | None) -> None:
        self.path, self.ledger, self.fps = path, ledger, fps
        self._is_folder, self._missing = path.is_dir(), False
        self._ignored = frozenset([out.resolve()] if out else [])
        self._waiting: dict[str, _Waiting] = {}

    def frames(self) -> Feed:
        while True:
            started = time.monotonic()
            ready = self._ready()
            pause = max(POLL_SECONDS, (time.monotonic() - started) / _LISTING_SHARE)
            if len(ready) >= _BACKLOG:
                log.info("%d files are waiting. None is skipped.", len(ready))
            for file in ready:
                yield from self._attempt(file, self._waiting[file.id])
            if not self._waiting:
                if not self._is_folder:
                    return
                yield Nothing.YET
            time.sleep(max(0, started + pause - time.monotonic()))

    def _ready(self) -> list[Item]:
        """The new or changed files that are as they were at the last poll, in order of name."""
        before, self._waiting, ready = self._waiting, {}, []
        for file in self._files():
            if (stamp := _stamp(file)) is None or stamp == self.ledger.stamp_of(file.id):
                continue
            seen = before.get(file.id)
            if seen is None or seen.stamp != stamp:
                self._waiting[file.id] = _Waiting(stamp, time.monotonic())
                continue
            self._waiting[file.id], age = seen, time.monotonic() - seen.since
            if age >= PATIENCE_SECONDS if seen.failed else _has_settled(file, age):
                ready.append(file)
        return sorted(ready, key=lambda file: by_number(file.id))

    def _files(self) -> Iterator[Item]:
        if not self._is_folder:
            yield Item(path_id(self.path.name), path=str(self.path))
            return
        suffixes = tuple(IMAGE_SUFFIXES | VIDEO_SUFFIXES)
        try:
            for parts, path in walk(str(self.path), (), self._ignored, []):
                if path.lower().endswith(suffixes):
                    yield Item(path_id("/".join(parts)), path=path)
            self._missing = False
        except OSError as error:  # a card was taken out, or a network drive is down
            if not self._missing:
                log.warning("Cannot list %s (%s). Waiting for it.", self.path, why(error))
            self._missing = True

    def _attempt(self, file: Item, seen: _Waiting) -> Iterator[Frame]:
        """After one failure and the wait that follows it, a file gets its last try."""
        fault = None
        try:
            yield from _read(file, seen.stamp, self.ledger, self.fps, accept_cut=seen.failed)
        except (InputError, OSError) as error:
            if not seen.failed and self._is_folder:
                seen.failed = True
                return
            fault = why(error)
            if not (self._is_folder or self.ledger.progress.frames):
                raise InputError(f"Cannot read {self.path}: {fault}") from error
            log.warning("Skipped %s: %s", file.id, fault)
        self.ledger.finish_file(file.id, seen.stamp, fault)
        del self._waiting[file.id]


def _has_settled(file: Item, watched: float) -> bool:
    """Whether a file that has not changed for `watched` seconds is worth trying."""
    if not is_video(file.path) or watched >= VIDEO_SECONDS:
        return True
    with suppress(OSError):
        return time.time() - Path(str(file.path)).stat().st_ctime >= VIDEO_SECONDS
    return False


def read_now(file: Item, ledger: Ledger, fps: float) -> Feed:
    """The frames of a file that a program hands over."""
    stamp, fault, given = _stamp(file), None, False
    try:
        for frame in _read(file, stamp, ledger, fps, accept_cut=True):
            given = True
            yield frame
    except (InputError, OSError) as error:
        log.warning("Skipped %s: %s", file.id, fault := why(error))
    ledger.finish_file(file.id, stamp or "", fault)
    if not given:
        yield Nothing.READ


def _read(
    file: Item, stamp: str | None, ledger: Ledger, fps: float, accept_cut: bool
) -> Iterator[Frame]:
    path = str(file.path)
    if not Path(path).is_file():
        raise InputError("There is no such file.")
    digest, folders = content_digest(path), Path(file.id).parent.parts

    def frame(item: Item, image: Image.Image) -> Frame:
        content = content_of(digest, item.seconds)
        return Frame(replace(item, content=content), image, item.id, folders)

    if is_video(path):
        with Video(path) as video:
            # A video that has only grown starts as it did, and goes on from where it was left.
            start = digest_of(video.frame_at(0).resize((32, 32)).tobytes().hex())
            items = list_frames(_versioned(file, start, ledger), fps)
            for place, item in enumerate(items):
                if not ledger.has_frame(item.id):
                    shown = frame(item, video.frame_at(item.seconds or 0))
                    yield replace(shown, ahead=items[place : place + _AHEAD])
        return
    with open_picture(file) as picture:
        check_pixels(*picture.size)
        image, facts = picture.read().copy(), picture.facts
    if _stamp(file) != stamp or (facts.get("note") == CUT_NOTE and not accept_cut):
        raise InputError("The file was still being written.")
    item = replace(_versioned(file, digest, ledger), **facts)
    if not ledger.has_frame(item.id):
        yield frame(item if item.id == file.id else replace(item, path=None), image)


def _versioned(file: Item, digest: bytes, ledger: Ledger) -> Item:
    """Some cameras write every picture to the same name. The second is `latest.jpg#2`."""
    number = ledger.version_of(file.id, digest)
    return file if number == 1 else replace(file, id=f"{file.id}#{number}")


def _stamp(file: Item) -> str | None:
    """Changes when the file does. None if it is gone."""
    try:
        status = Path(str(file.path)).stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"
