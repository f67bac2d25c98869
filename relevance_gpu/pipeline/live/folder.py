"""The folder that `watch` writes: a run that grows, and that a review may have open meanwhile."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import torch
from PIL import Image
from torch import Tensor

from relevance_gpu.detector.history import fingerprint
from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import atomic_write, file_stamp, replacing, writing
from relevance_gpu.ops.outputs import mark_as_copies, require_own_files
from relevance_gpu.pipeline.amending import with_amendments
from relevance_gpu.pipeline.drawing import with_drawn
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.pipeline.run import ScoredRun
from relevance_gpu.pipeline.saving import (
    MODEL_FILE,
    PICTURES_FOLDER,
    ReportWriter,
    require_room,
    write_run,
)
from relevance_gpu.store.decision import (
    COLUMNS,
    add_watched,
    begin_watched,
    decision_of,
    read_decision,
)
from relevance_gpu.store.growing import open_batches
from relevance_gpu.store.ledger import Delivery, Ledger
from relevance_gpu.store.notes import NOTES_FILE, Notes
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import RUN_FILE, StoredRun, read_rows, run_name
from relevance_gpu.store.tables import OBJECTS_FILE, RESULTS_FILE, Tables

ALERTS_FILE = "alerts.jsonl"

log = logging.getLogger(__name__)


def require_own(folder: Path) -> None:
    """Make the folder, unless it holds files that a watch would overwrite."""
    require_room(folder, watching=True)
    require_own_files(folder, {ALERTS_FILE: '^{"id": '}, "watch")
    folder.mkdir(parents=True, exist_ok=True)


class LiveFolder:
    """Adds frames to the run in `path`. Only the rows that the ledger counts belong to it.

    Args:
        path: The folder.
        ledger: Its ledger.
        model: A review saves its answers in the model's file, and they are read from there.
        blank: A run with no rows, which gives the options, the encoder and the columns.
    """

    def __init__(self, path: Path, ledger: Ledger, model: ModelFiles, blank: StoredRun) -> None:
        self.path, self.ledger, self.model = path, ledger, model
        digest, progress = fingerprint(model.detector), ledger.progress
        if progress.rows:
            self._require_same_run(progress.run)
            if progress.model != digest:
                raise InputError(
                    f"{path} was watched with another model. Give that model, or another --out."
                )
        self._model_path = model.home() or path / MODEL_FILE
        # The run's own copy may hold a review's answers, which a new fit of the same model lacks.
        knows_more = progress.rows and self._model_path.is_file() and not model.detector.additions
        if not (model.home() or knows_more):
            model.save(self._model_path, own_copy=True)
        is_read = model.is_untouched(self._model_path)
        self._model_stamp = file_stamp(self._model_path) if is_read else None
        self._revision, self._warned = model.detector.revision, False
        blank = blank.bound_to(self._model_path, digest, path)
        self.blank = replace(blank, name=progress.run) if progress.rows else blank
        with ledger.transaction():
            ledger.progress = progress._replace(run=self.blank.name, model=digest)

    def resume(self) -> Iterator[Tensor]:
        """Drop what a kill left half done, and give the embeddings of the rest, in order."""
        self._write_alerts()
        if not self.ledger.progress.rows:
            for name in (RUN_FILE, RESULTS_FILE, OBJECTS_FILE):
                (self.path / name).unlink(missing_ok=True)
            begin_watched(self.path, self.blank, COLUMNS.empty_table())
            return
        try:
            decided = read_decision(self.path, read_rows(self.path))
        except InputError:  # it is all ranked again when the watch ends
            decided = COLUMNS.empty_table()
        begin_watched(self.path, self.blank, decided)
        with atomic_write(self.path / RUN_FILE) as scratch, scratch.open("wb") as file:
            file.write(self.blank.schema.serialize())
            for batch in self._committed():
                file.write(_with_columns(batch, self.blank.schema).serialize())
                values = batch["embedding"].flatten().to_numpy()
                yield torch.tensor(values).view(len(batch), -1)

    def follow_review(self) -> float | None:
        """Take in the answers that a review has saved, and return its threshold, if it set one."""
        if (stamp := file_stamp(self._model_path)) not in (self._model_stamp, None):
            self._model_stamp = stamp
            try:
                self._read_answers()
            except InputError as error:
                log.warning("%s The watch goes on with the model that it has.", error)
        try:
            return Notes.read(self.path / NOTES_FILE, self.blank).threshold
        except InputError:  # the review reports it
            return None

    def keep_picture(self, image: Image.Image, number: int) -> str:
        """Save a frame that no file holds, and return its path."""
        path = self.path.resolve() / PICTURES_FOLDER / f"{number // 1000:04}" / f"{number:07}.jpg"
        with writing(path):
            mark_as_copies(path.parent)
            image.save(path, quality=90)
        return str(path)

    def add_rows(self, frame: StoredRun) -> None:
        """Put a frame's rows on the disk. Do this before the ledger counts them."""
        path, column = self.path / RUN_FILE, frame.rows.field("picture")
        numbers = pa.array([self.ledger.progress.frames] * len(frame.rows), column.type)
        rows = frame.rows.set_column(frame.rows.column_names.index("picture"), column, numbers)
        assert rows.schema == self.blank.rows.schema  # a batch is written without its types
        batches = [batch.serialize() for batch in replace(frame, rows=rows).batches()]
        if not self.ledger.progress.rows:
            with atomic_write(path) as scratch:
                scratch.write_bytes(b"".join([self.blank.schema.serialize(), *batches]))
            return
        self._require_same_run(self.blank.name)
        with writing(path), path.open("ab") as file:
            file.write(b"".join(batches))
            file.flush()
            os.fsync(file.fileno())

    def add_results(self, frame: StoredRun, results: Results, lines: Iterable[str]) -> None:
        """Add to the files that people read. A kill may cost them a frame until the next start."""
        with writing(self.path / ALERTS_FILE), (self.path / ALERTS_FILE).open("a") as file:
            file.writelines(f"{line}\n" for line in lines)
        add_watched(self.path, decision_of(frame, results))
        try:
            Tables(frame, for_spreadsheets=True).append(self.path, results)
        except PermissionError as error:
            if not self._warned:
                log.warning("%s The tables are brought up to date when the watch ends.", error)
            self._warned = True

    def finish(self, report: ReportWriter) -> None:
        """Leave the files of `triage`, in which all the frames inform each other."""
        count, threshold = self.ledger.progress.rows, self.follow_review()
        if not count or run_name(self.path) != self.blank.name:
            return
        self._write_alerts()
        stored, skipped = StoredRun.read(self.path), self.ledger.faults()
        rows = {"embeddings": stored.embeddings[:count], "rows": stored.rows.slice(0, count)}
        stored = replace(self.blank, **rows, skipped=skipped)
        stored = with_amendments(with_drawn(stored, self.model.detector), self.model.detector)
        results = ScoredRun(stored, self.model, threshold=threshold).results
        with replacing(self.path) as new:
            write_run(new, self.path, stored, self.model.detector, results, report)

    def keep_finds(self, frame: StoredRun, results: Results, image: Image.Image) -> None:
        """A camera may write its next picture to the same file, or add to its video."""
        item = frame.item(0)
        wanted = results.relevant if item.seconds is None else results.alert
        if wanted.any() and item.path and not Path(item.path).is_relative_to(self.path.resolve()):
            Pictures(self.path).keep_whole(item, image)

    def _committed(self) -> Iterator[pa.RecordBatch]:
        left = self.ledger.progress.rows
        with (self.path / RUN_FILE).open("rb") as file:
            for batch in open_batches(file)[1]:
                if left > 0:
                    yield batch.slice(0, left)
                left -= len(batch)
        if left > 0:
            raise InputError(f"{self.path / RUN_FILE} has lost rows. Give another --out.")

    def _read_answers(self) -> None:
        if self.model.detector.revision != self._revision:
            raise InputError(f"Both this program and {self._model_path} have new answers.")
        self.model.reread(self._model_path)
        self._revision = self.model.detector.revision
        log.info("Read the answers in %s.", self._model_path)

    def _write_alerts(self) -> None:
        with atomic_write(self.path / ALERTS_FILE) as scratch, scratch.open("w") as file:
            file.writelines(f"{line}\n" for line in self.ledger.alerts(*Delivery))

    def _require_same_run(self, name: str) -> None:
        if run_name(self.path) != name:
            raise InputError(
                f"{self.path / RUN_FILE} was replaced, damaged or deleted. Give another --out."
            )


def _with_columns(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Those that an earlier release lacked are empty."""
    held = batch.schema.names
    columns = [batch[c.name] if c.name in held else pa.nulls(len(batch), c.type) for c in schema]
    return pa.record_batch(columns, schema=schema)
