"""watch.sqlite: what a watch has done, so that after a kill it neither repeats nor misses a thing.

A frame, its alerts and its camera's state are committed together. Everything is looked up on disk,
so a watch's memory does not grow with the number of frames.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load, save

from relevance_gpu.errors import InputError

LEDGER_FILE = "watch.sqlite"
FORMAT = 2

Arrays = dict[str, np.ndarray]

_TABLES = """
CREATE TABLE IF NOT EXISTS progress (run, model, frames, rows, events);
CREATE TABLE IF NOT EXISTS frames (key PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS files (id PRIMARY KEY, stamp, fault) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS versions (id, digest, number, PRIMARY KEY (id, digest)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS alerts (number INTEGER PRIMARY KEY, event UNIQUE, line, delivery);
CREATE INDEX IF NOT EXISTS by_delivery ON alerts (delivery);
CREATE TABLE IF NOT EXISTS cameras (name PRIMARY KEY, state);
CREATE TABLE IF NOT EXISTS glimpses (camera, number, glimpse, PRIMARY KEY (camera, number));
"""


class Delivery(IntEnum):
    """How far an alert has got on its way to the user."""

    WAITING = 0
    UNDER_WAY = 1
    DONE = 2


class Progress(NamedTuple):
    run: str = ""
    """The run's `name`."""
    model: str = ""
    """The model's fingerprint."""
    frames: int = 0
    rows: int = 0
    events: int = 0


class Ledger:
    """The ledger in `folder`, which one process holds at a time. With None it is temporary."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / LEDGER_FILE if folder else ""
        with self._explained():
            self._database = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
        try:
            self._run("PRAGMA locking_mode = EXCLUSIVE")  # the system frees it after a kill
            if self._one("PRAGMA user_version") > FORMAT:
                raise InputError(f"{self.path} is from a newer version. Upgrade relevance-gpu.")
            self._run("PRAGMA journal_mode = WAL")
            with self._explained():
                self._database.executescript(f"{_TABLES} PRAGMA user_version = {FORMAT};")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def transaction(self, synced: bool = True) -> Iterator[None]:
        """All of the changes inside survive a kill, or none. If `synced`, a power cut too."""
        self._run(f"PRAGMA synchronous = {'FULL' if synced and self.path else 'NORMAL'}")
        with self._explained(), self._database:
            yield

    @property
    def progress(self) -> Progress:
        return Progress(*self._run("SELECT * FROM progress").fetchone() or ())

    @progress.setter
    def progress(self, progress: Progress) -> None:
        self._run("DELETE FROM progress")
        self._run("INSERT INTO progress VALUES (?, ?, ?, ?, ?)", *progress)

    def has_frame(self, key: str) -> bool:
        return bool(self._one("SELECT 1 FROM frames WHERE key = ?", _raw(key)))

    def add_frame(self, key: str) -> None:
        self._run("INSERT OR IGNORE INTO frames VALUES (?)", _raw(key))

    def stamp_of(self, file: str) -> str | None:
        """The stamp that a file had when it was read to its end, or given up on."""
        return self._one("SELECT stamp FROM files WHERE id = ?", _raw(file))

    def finish_file(self, file: str, stamp: str, fault: str | None = None) -> None:
        with self.transaction(synced=False):
            self._run(
                "REPLACE INTO files VALUES (?, ?, ?)", _raw(file), stamp, fault and _raw(fault)
            )

    def faults(self) -> list[tuple[str, str]]:
        """The id of each file that could not be read, and the reason."""
        rows = self._run("SELECT id, fault FROM files WHERE fault IS NOT NULL")
        return [(_text(file), _text(fault)) for file, fault in rows]

    def version_of(self, file: str, digest: bytes) -> int:
        """Numbers from 1 the different pictures that have had one file's name."""
        key = _raw(file), digest
        with self.transaction(synced=False):
            number = 1 + self._one("SELECT COUNT(*) FROM versions WHERE id = ?", key[0])
            self._run("INSERT OR IGNORE INTO versions VALUES (?, ?, ?)", *key, number)
        return self._one("SELECT number FROM versions WHERE id = ? AND digest = ?", *key)

    def add_alert(self, event: int, line: str) -> bool:
        """False, and nothing is added, if the event has had its alert."""
        query = "INSERT OR IGNORE INTO alerts VALUES (NULL, ?, ?, ?)"
        return self._run(query, event, line, Delivery.WAITING).rowcount > 0

    def alerts(self, *stages: Delivery) -> Iterator[str]:
        """The lines of the alerts that are at these stages, oldest first."""
        query = f"SELECT line FROM alerts WHERE delivery IN ({','.join('?' * len(stages))})"
        return (line for (line,) in self._run(f"{query} ORDER BY number", *stages))

    def move_alerts(self, old: Delivery, new: Delivery) -> None:
        # Waiting for the disk before a line is printed would only widen the gap between the two.
        with self.transaction(synced=new != Delivery.UNDER_WAY):
            self._run("UPDATE alerts SET delivery = ? WHERE delivery = ?", new, old)

    def camera(self, name: str) -> tuple[dict[str, Any], Iterator[Arrays]] | None:
        """A camera's last state, and what was kept of its last frames, oldest first."""
        if (state := self._one("SELECT state FROM cameras WHERE name = ?", _raw(name))) is None:
            return None
        query = "SELECT glimpse FROM glimpses WHERE camera = ? ORDER BY number"
        return _upgraded(_unpacked(state)), (
            load(glimpse) for (glimpse,) in self._run(query, _raw(name))
        )

    def save_camera(self, name: str, state: dict[str, Any], notes: list[Arrays], keep: int) -> None:
        """Replace a camera's state, and add to the notes on its frames. The last `keep` stay."""
        camera = _raw(name)
        last = self._one("SELECT MAX(number) FROM glimpses WHERE camera = ?", camera) or 0
        self._run("REPLACE INTO cameras VALUES (?, ?)", camera, _packed(state))
        for number, note in enumerate(notes, last + 1):
            self._run("INSERT INTO glimpses VALUES (?, ?, ?)", camera, number, save(note))
        oldest = last + len(notes) - keep
        self._run("DELETE FROM glimpses WHERE camera = ? AND number <= ?", camera, oldest)

    def _one(self, query: str, *values: Any) -> Any:
        return (self._run(query, *values).fetchall() or [(None,)])[0][0]

    def _run(self, query: str, *values: Any) -> sqlite3.Cursor:
        with self._explained():
            return self._database.execute(query, values)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                message = f"Another watch is using {self.path}. Stop it, or give another --out."
            else:
                message = (
                    f"Cannot use {self.path}: {error}. Free some space, or give another --out."
                )
            raise InputError(message) from error


def _packed(state: dict[str, Any]) -> str:
    """JSON, in which an array is an object of its own."""
    return json.dumps(state, default=lambda array: {"array": array.tolist()})


def _unpacked(text: str) -> dict[str, Any]:
    return json.loads(text, object_hook=lambda o: np.array(o["array"]) if "array" in o else o)


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew only the longer side of a followed box, and measured no spread."""
    if "passage" not in state:
        return state
    for track in state["tracker"]["tracks"]:
        track["sides"] = np.full(2, track.pop("length"))
    return state | {"run": state["passage"], "spread": [0.0, 0]}


def _raw(text: str) -> bytes:
    """A file's name need not be valid text."""
    return text.encode(errors="surrogatepass")


def _text(raw: bytes) -> str:
    return raw.decode(errors="surrogatepass")
