"""Embeddings already made, found again by a file's content.

Each encoder has one SQLite file. SQLite's journal and locks are what lets a run be killed at any
moment, and lets several runs share the file. No connection outlives a call, so forking is safe.

Each entry has a checksum. A damaged one is as good as missing, and a damaged file is begun anew.
"""

import hashlib
import json
import logging
import sqlite3
import stat
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import cache_folder

log = logging.getLogger(__name__)

FORMAT = 2
"""Raise this whenever the tables, or the way that files become an encoder's input, change."""

_SETTLED_SECONDS = 3  # FAT keeps times to 2 s: a younger file can change and keep its stamp
_LOCK_WAIT_SECONDS = 600
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_TABLES = """
    PRAGMA page_size = 16384;  -- embeddings waste much of smaller pages
    CREATE TABLE IF NOT EXISTS checked (key BLOB UNIQUE, value BLOB, checksum INTEGER);
"""


def digest_of(value: Any) -> bytes:
    """A key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()[:16]


def content_of(digest: bytes, seconds: float | None) -> str:
    """`Item.content`, from a file's `content_digest` and the moment in it. Answers go by it."""
    return digest_of([digest.hex(), seconds])[:8].hex()


def content_digest(path: str) -> bytes:
    """A key for the bytes of a file."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


def stamp(path: str) -> bytes | None:
    """A key that changes when the file does, without reading it; None if it is too new to tell."""
    status = Path(path).stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError("Not a regular file.")
    if status.st_size == 0:
        raise InputError("The file is empty.")
    if abs(time.time() - status.st_ctime) < _SETTLED_SECONDS:
        return None
    return digest_of([path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])


class Cache:
    """A lasting map from bytes to bytes, for one encoder's settings."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        name = f"{digest_of(settings).hex()}.sqlite"
        self.path = cache_folder() / f"embeddings-v{FORMAT}" / name
        self._use(lambda database: None)

    def get(self, keys: list[bytes]) -> dict[bytes, bytes]:
        """The sound entries that there are for `keys`."""
        query = (
            "SELECT key, CAST(IFNULL(value, '') AS BLOB), checksum FROM checked "
            f"WHERE key IN ({','.join('?' * len(keys))})"
        )
        rows = self._use(lambda database: database.execute(query, keys).fetchall()) if keys else []
        return {key: value for key, value, checksum in rows if checksum == _checksum(key, value)}

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        """Add all of `entries`, or none."""

        def write(database: sqlite3.Connection) -> None:
            rows = ((key, value, _checksum(key, value)) for key, value in entries.items())
            database.executemany("INSERT OR REPLACE INTO checked VALUES (?, ?, ?)", rows)

        self._use(write)

    def _use(self, work: Callable[[sqlite3.Connection], Any]) -> Any:
        """What `work` returns, in one transaction. A damaged file is deleted, and work goes on."""
        try:
            try:
                return self._transact(work)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGED:
                    raise
                log.warning("The cache %s is damaged (%s), and is begun anew.", self.path, error)
                self.path.unlink(missing_ok=True)
                return self._transact(work)
        except (sqlite3.DatabaseError, OSError) as error:
            raise InputError(
                f"Cannot use the cache {self.path}: {error}. Work so far is kept. Free some space, "
                "run `relevance-gpu cache --clear`, or set RELEVANCE_GPU_CACHE to another folder."
            ) from error

    def _transact(self, work: Callable[[sqlite3.Connection], Any]) -> Any:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, _LOCK_WAIT_SECONDS)) as database, database:
            database.text_factory = bytes
            database.executescript(_TABLES)  # each time: the cache may have been cleared meanwhile
            return work(database)


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))
