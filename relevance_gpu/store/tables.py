"""results.csv, objects.csv and clusters.csv. Arrow writes them, since a review does so often."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from relevance_gpu.buckets import BUCKETS
from relevance_gpu.ops.files import looks_like_formula, writing
from relevance_gpu.ops.outputs import table_of
from relevance_gpu.store.results import NO, UNANSWERED, Results
from relevance_gpu.store.run import BOX, StoredRun

RESULTS_FILE, OBJECTS_FILE, CLUSTERS_FILE = "results.csv", "objects.csv", "clusters.csv"

_VERDICT = ("bucket", "relevance", "novelty", "cluster", "nearest_class", "alert", "event")
_ANSWER = ("answer", "answer_class")
_NAME = ("name", "name_confidence")
_WHEN_AND_WHERE = ("group", "time", "latitude", "longitude", "seconds")

_ANY_COLUMN = ",".join([*_VERDICT, *_ANSWER, *_WHEN_AND_WHERE, *BOX, "empty", "object", *_NAME])
_ANY_COLUMN += ",answered_no"
SIGNATURES = {
    RESULTS_FILE: table_of("id,bucket,relevance", _ANY_COLUMN),
    OBJECTS_FILE: table_of("id,object,left", _ANY_COLUMN),
    CLUSTERS_FILE: table_of("cluster,class,distance"),
}

Cells = Callable[[list[str]], pa.Array]


def as_text(cells: list[str]) -> pa.Array:
    """Cells that a spreadsheet will not evaluate."""
    return _plain([f"'{cell}" if cell and looks_like_formula(cell) else cell for cell in cells])


def _plain(cells: list[str]) -> pa.Array:
    return pa.array([cell or None for cell in cells], pa.string())


class Tables:
    """The tables of one run, under any ranking of it. The run's own columns are prepared once."""

    def __init__(self, run: StoredRun, for_spreadsheets: bool = False) -> None:
        self._cells: Cells = as_text if for_spreadsheets else _plain
        columns = {name: run.rows[name] for name in ("id", *_WHEN_AND_WHERE, *BOX, *_NAME)}
        columns |= {"event": pa.array(run.event), "empty": pa.array(run.surely_empty)}
        if run.amended:
            columns["count"] = pa.array(run.amended.individuals, mask=run.amended.individuals == 0)
        if for_spreadsheets:
            columns |= {
                name: as_text(columns[name].to_pylist()) for name in ("id", "group", "time", "name")
            }
        self._source = pa.table(columns | {"object": run.number_in_picture})
        self._empty, self._picture = run.empty, run.picture

    def pictures(self, results: Results) -> pa.Table:
        """Each picture's best object. If that is open and irrelevant, a no on another shows."""
        entries, picture = np.flatnonzero(results.best), self._picture[results.row]
        noes = np.bincount(picture, results.answer == NO).astype(np.int64)[picture[entries]]
        table = self.rows(results, entries).append_column("answered_no", [noes])
        refused = (noes > 0) & ~results.settled[entries] & ~results.relevant[entries]
        answers = pa.compute.if_else(refused, "no", table["answer"])
        table = table.set_column(table.column_names.index("answer"), "answer", answers)
        last = "object", "empty", *_NAME, "answered_no"
        return table.select(["id", *_VERDICT, *_ANSWER, *_WHEN_AND_WHERE, *BOX, *last])

    def objects(self, results: Results, entries: np.ndarray | None = None) -> pa.Table:
        """The given entries, or else all but the empty pictures in which no person saw anything."""
        if entries is None:
            entries = np.flatnonzero(~self._empty[results.row] | results.relevant)
        table = self.rows(results, entries)
        return table.select(["id", "object", *BOX, *_VERDICT, *_ANSWER, *_WHEN_AND_WHERE, *_NAME])

    def rows(self, results: Results, entries: np.ndarray) -> pa.Table:
        """Every column, for these entries."""
        source, answer = self._source.take(results.row[entries]), results.answer[entries]
        classes = self._cells(results.classes)
        columns = {
            "bucket": pa.array(BUCKETS).take(results.bucket[entries]),
            "relevance": results.relevance[entries],
            "novelty": results.novelty[entries],
            "cluster": results.cluster[entries],
            "nearest_class": classes.take(results.nearest_class[entries]),
            "alert": results.alert[entries],
            "answer": pa.array(["no", "yes"]).take(pa.array(answer, mask=answer == UNANSWERED)),
            "answer_class": classes.take(results.answer_class[entries]),
        }
        return pa.table(dict(zip(source.column_names, source.columns, strict=True)) | columns)

    def write(self, path_for: Callable[[str], Path], results: Results) -> None:
        """Write each table to the path that `path_for` gives for its file's name."""
        for name, table in {
            RESULTS_FILE: self.pictures(results),
            OBJECTS_FILE: self.objects(results),
            CLUSTERS_FILE: clusters_table(results, self._cells),
        }.items():
            with path_for(name).open("wb") as file:
                _write_csv(table, file)

    def append(self, folder: Path, results: Results) -> None:
        """Add these pictures and objects to the tables in `folder`, each in a single write."""
        tables = {RESULTS_FILE: self.pictures(results), OBJECTS_FILE: self.objects(results)}
        for name, table in tables.items():
            with writing(folder / name), (folder / name).open("ab") as file:
                _write_csv(table, text := BytesIO(), header=file.tell() == 0)
                file.write(text.getvalue())


def _write_csv(table: pa.Table, file: BinaryIO, header: bool = True) -> None:
    if header:
        file.write(",".join(table.column_names).encode() + b"\n")
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def clusters_table(results: Results, cells: Cells = _plain) -> pa.Table:
    """A row for each cluster and known class. A cluster's closest class comes first."""
    shape = len(results.distances), len(results.classes) - 1
    distances = np.array(list(results.distances.values()), np.float32).reshape(shape)
    order = distances.argsort(axis=1, kind="stable")
    return pa.table(
        {
            "cluster": np.array(list(results.distances), np.int64).repeat(shape[1]),
            "class": cells(results.classes).take(order.ravel()),
            "distance": np.take_along_axis(distances, order, axis=1).ravel(),
        }
    )
