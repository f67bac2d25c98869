"""Which bytes a file holds, so that nothing is cached under the name of other bytes."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from relevance_gpu.data.records import why
from relevance_gpu.errors import InputError
from relevance_gpu.store.cache import Cache, content_digest, stamp

_CHANGED = "The file changed during the run. Run again once it has been copied in full."


class Content(NamedTuple):
    """A file as it was when it was hashed."""

    path: str
    stamp: bytes | None
    digest: bytes

    def confirm(self) -> None:
        """Raise InputError unless the file still holds these bytes. Call it after reading."""
        untouched = self.stamp is not None and stamp(self.path) == self.stamp
        if not untouched and content_digest(self.path) != self.digest:
            raise InputError(_CHANGED)


class Contents:
    """Hashes the files of one chunk after another, each as seldom as is safe.

    It remembers only the last chunk's, since a video spans many, unless it is given a place to
    keep them all in.
    """

    def __init__(self, cache: Cache, kept: dict[str, Content | InputError] | None = None) -> None:
        self._cache, self._keeps = cache, kept is not None
        self._before = {} if kept is None else kept

    def of(
        self, paths: Iterable[str], each: Callable[..., Any] = map
    ) -> tuple[dict[str, Content | InputError], dict[bytes, bytes]]:
        """Each file's content or fault, and cache entries that spare the next run the hashing."""
        stamps = {path: _or_fault(stamp, path) for path in paths}
        stored = self._cache.get([s for s in stamps.values() if isinstance(s, bytes)])

        def content(path: str) -> Content | InputError:
            now, before = stamps[path], self._before.get(path)
            if isinstance(now, InputError):
                return now
            if isinstance(before, InputError) or (before and now and before.stamp == now):
                return before
            digest = stored.get(now) or content_digest(path)
            if before and before.digest != digest:
                return InputError(_CHANGED)
            return Content(path, now if now in stored or stamp(path) == now else None, digest)

        each = map if stamps.keys() <= self._before.keys() else each  # threads pay only to hash
        found = dict(zip(stamps, each(lambda path: _or_fault(content, path), stamps), strict=True))
        if not self._keeps:
            self._before.clear()
        self._before |= found
        hashed = (c for c in found.values() if isinstance(c, Content))
        return found, {c.stamp: c.digest for c in hashed if c.stamp and c.stamp not in stored}


def _or_fault(function: Callable[[str], Any], path: str) -> Any:
    try:
        return function(path)
    except (InputError, OSError) as error:
        return InputError(why(error))
