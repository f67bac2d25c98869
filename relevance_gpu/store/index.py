"""search.index: a run's objects in 8 bits a number, for finding the ones most like a query.

USearch compares the query with every code, and the best few are then scored again from the
run's own embeddings. Nothing is trained or partitioned, so a query from far outside the run, as
words are, is served as well as one of its own rows. Unlike Faiss, USearch can share a process
with torch on macOS and Windows.
"""

import json
import logging
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import torch
from usearch.index import MetricKind, search

from relevance_gpu.ops.files import atomic_write, file_stamp
from relevance_gpu.store.run import RUN_FILE, StoredRun

INDEX_FILE = "search.index"
FORMAT = 1
"""An Arrow file with a batch of codes for each slice of the run, and a CRC-32 for each batch."""

_SPARE = 200  # rows scored again beyond twice those asked for, since rounding reorders near ties

log = logging.getLogger(__name__)


class Index:
    """The objects of the run in `folder`. A missing, stale or damaged index file is made again.

    The files are mapped, so a search reads only the codes and a few hundred embeddings.

    Attributes:
        run: The run, without its embeddings.
        dimension: The width of an object's own embedding, which is what is searched.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._stamp = folder, file_stamp(folder / RUN_FILE)
        self.run, slices = StoredRun.open(folder, _mapped)
        self.dimension = self.run.looks.shape[1]
        self._slices = [part[:, : self.dimension] for part in slices]
        self._meanings = [part[:, part.shape[1] - self.run.meaning :] for part in slices]
        self._starts = np.cumsum([0, *map(len, slices)])
        self._codes = self._read_or_build(folder / INDEX_FILE)

    @property
    def current(self) -> bool:
        """Whether the folder still holds the run that was opened."""
        return file_stamp(self.folder / RUN_FILE) == self._stamp

    def embeddings(self, rows: np.ndarray) -> np.ndarray:
        """The objects' own embeddings [len(rows), dimension], as the run stores them."""
        found = np.empty((len(rows), self.dimension), np.float32)
        part = np.searchsorted(self._starts, rows, side="right") - 1
        for number in np.unique(part):
            inside = part == number
            found[inside] = self._slices[number][rows[inside] - self._starts[number]]
        return found

    def most_similar(self, query: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the `top` objects most like `query` [dimension], and their cosines."""
        rows = self._shortlist(query, 2 * top + _SPARE)
        points = self.embeddings(rows)
        lengths = np.linalg.norm(points, axis=1) * np.linalg.norm(query)
        rows, points, lengths = (each[lengths > 0] for each in (rows, points, lengths))
        cosines = np.clip((points * query).sum(1) / lengths, -1, 1)
        order = np.lexsort((rows, -cosines))[:top]
        return rows[order], cosines[order]

    def most_meant(self, text: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
        """As `most_similar`, by the objects' meaning. It has no codes, so all are read."""
        dots = np.concatenate([part @ text for part in self._meanings])
        squares = np.concatenate([np.einsum("ij,ij->i", part, part) for part in self._meanings])
        rows = squares.nonzero()[0]
        cosines = dots[rows] / np.sqrt(squares[rows] * (text @ text))
        order = np.argsort(-cosines, kind="stable")[:top]
        return rows[order], cosines[order]

    def _shortlist(self, query: np.ndarray, count: int) -> np.ndarray:
        code, threads = _encode(query[None])[0], torch.get_num_threads()
        rows, distances = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
        for start, codes in zip(self._starts, self._codes, strict=False):
            wanted = min(count, len(codes))
            found = search(codes, code, wanted, MetricKind.Cos, exact=True, threads=threads)
            rows.append(start + found.keys.astype(np.int64))
            distances.append(found.distances)
        return np.concatenate(rows)[np.argsort(np.concatenate(distances), kind="stable")[:count]]

    def _read_or_build(self, path: Path) -> list[np.ndarray]:
        if path.is_file():
            try:
                return self._read(_mapped(path))
            except (ValueError, KeyError, TypeError, OSError, pa.ArrowException):
                log.info("%s is damaged or out of date, and is made again.", path)
        try:
            with atomic_write(path) as scratch, scratch.open("wb") as file:
                self._write(file)
        except OSError as error:  # an archive may be on a read-only disk
            log.warning("Cannot write %s (%s), so it is kept in memory.", path, error.strerror)
            return [_encode(part) for part in self._slices]
        return self._read(_mapped(path))

    def _schema(self) -> pa.Schema:
        """Its metadata ties the codes to one run file: that run's name, size and time."""
        header = {"format": FORMAT, "run": self.run.name, "file": self._stamp and self._stamp[1:]}
        codes = pa.field("code", pa.list_(pa.int8(), self.dimension))
        return pa.schema([codes], {"index": json.dumps(header)})

    def _write(self, file: IO[bytes]) -> None:
        schema = self._schema()
        with pa.ipc.new_file(file, schema) as writer:
            for codes in map(_encode, self._slices):
                column = pa.FixedSizeListArray.from_arrays(codes.ravel(), self.dimension)
                checksum = {"crc32": str(zlib.crc32(codes.data))}
                writer.write_batch(pa.record_batch([column], schema), custom_metadata=checksum)

    def _read(self, file: Any) -> list[np.ndarray]:
        with file:
            reader = pa.ipc.open_file(file)
            if not reader.schema.equals(self._schema(), check_metadata=True):
                raise ValueError("another format, or another run")
            found = []
            for number, part in enumerate(self._slices):
                batch, notes = reader.get_batch_with_custom_metadata(number)
                batch.validate(full=True)
                found.append(batch["code"].flatten().to_numpy().reshape(part.shape))
                if zlib.crc32(found[-1].data) != int(notes["crc32"]):
                    raise ValueError("a wrong checksum")
        return found


def _mapped(path: Path) -> pa.MemoryMappedFile:
    return pa.memory_map(str(path))


def _encode(points: np.ndarray) -> np.ndarray:
    """Each row scaled to fill −127 to 127. A cosine does not depend on the scale."""
    largest = np.maximum(points.max(1), -points.min(1))[:, None]
    scaled = points * (127 / np.where(largest > 0, largest, 1))
    return np.rint(scaled, out=scaled).astype(np.int8)
