"""decision.arrow: what was decided about each object of a run. Exports read this, and no model.

`triage` and a review replace the file whole. A watch adds each frame's verdicts to watch.arrow,
which counts for the pictures that no review has ranked yet. So the two never write the same file.
"""

import json
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import atomic_write, writing
from relevance_gpu.store.growing import read_table
from relevance_gpu.store.older_runs import decision_in_tables
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import BOX, StoredRun
from relevance_gpu.store.tables import Tables

DECISION_FILE, WATCHED_FILE = "decision.arrow", "watch.arrow"
FORMAT = 1

COLUMNS = pa.schema(
    {
        "id": pa.string(),
        "object": pa.int64(),
        **dict.fromkeys(BOX, pa.float64()),
        **dict.fromkeys(("bucket", "nearest_class", "answer", "answer_class"), pa.string()),
        "relevance": pa.float32(),
        **dict.fromkeys(("event", "cluster"), pa.int64()),
        **dict.fromkeys(("alert", "empty"), pa.bool_()),
        "name": pa.string(),
        "name_confidence": pa.float32(),
        "count": pa.int64(),
    }
)
"""As in objects.csv, with a person's `count`, in the order of rank. An empty picture has a row."""


def decision_of(run: StoredRun, results: Results) -> pa.Table:
    return conformed(Tables(run).rows(results, np.arange(len(results.row))))


def conformed(table: pa.Table) -> pa.Table:
    """`table` with just the `COLUMNS`. Those that an earlier release lacked are empty."""
    held, blank = table.column_names, pa.nulls(len(table))
    columns = [(table[c.name] if c.name in held else blank).cast(c.type) for c in COLUMNS]
    return pa.table(columns, schema=COLUMNS)


def write_decision(path: Path, run: StoredRun, decision: pa.Table) -> None:
    with path.open("wb") as file, pa.ipc.new_file(file, _schema(run)) as writer:
        writer.write(decision)


def begin_watched(folder: Path, run: StoredRun, decision: pa.Table) -> None:
    """Start watch.arrow again, from what has been decided so far."""
    with atomic_write(folder / WATCHED_FILE) as scratch:
        scratch.write_bytes(_schema(run).serialize().to_pybytes() + _serialized(decision))


def add_watched(folder: Path, decision: pa.Table) -> None:
    with writing(folder / WATCHED_FILE), (folder / WATCHED_FILE).open("ab") as file:
        file.write(_serialized(decision))


def read_decision(folder: Path, run: StoredRun) -> pa.Table:
    """The last decision on each picture of the run in `folder`."""
    ranked, watched = (_read(folder / name, run) for name in (DECISION_FILE, WATCHED_FILE))
    if ranked is None:
        return conformed(decision_in_tables(folder, run)) if watched is None else watched
    if watched is None:
        return ranked
    later = watched.filter(pc.invert(pc.is_in(watched["id"], ranked["id"])))
    # A no is about the whole event, and so about the frames of it that came afterwards.
    noes = ranked.filter(pc.field("answer") == "no")["event"]
    yeses = ranked.filter(pc.field("answer") == "yes")["event"]
    refused = pc.and_not(pc.is_in(later["event"], noes), pc.is_in(later["event"], yeses))
    answers = pc.if_else(refused, "no", later["answer"])
    later = later.set_column(COLUMNS.get_field_index("answer"), "answer", answers)
    return pa.concat_tables([ranked, later])


def _schema(run: StoredRun) -> pa.Schema:
    return COLUMNS.with_metadata({"decision": json.dumps({"format": FORMAT, "run": run.name})})


def _serialized(table: pa.Table) -> bytes:
    return b"".join(batch.serialize() for batch in table.to_batches())


def _read(path: Path, run: StoredRun) -> pa.Table | None:
    """None if there is no such file, or it is about an earlier run in the same folder."""
    if not path.is_file():
        return None
    try:
        table = read_table(BytesIO(path.read_bytes()))
        header = json.loads((table.schema.metadata or {})[b"decision"])
    except (pa.ArrowException, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged. Delete it, and start a review.") from error
    if header["format"] > FORMAT:
        raise InputError(f"{path} is from a newer version. Upgrade relevance-gpu to open it.")
    return conformed(table) if header["run"] == run.name else None
