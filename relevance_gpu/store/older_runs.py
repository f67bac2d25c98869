"""The decision of a run from before version 0.3, which stored it only in its CSV files."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import unmarked
from relevance_gpu.store.run import BOX, StoredRun
from relevance_gpu.store.tables import OBJECTS_FILE, RESULTS_FILE, as_text

_NAMES = ("nearest_class", "answer_class")
_COLUMNS = {
    **dict.fromkeys(("id", "bucket", "answer", *_NAMES), pa.string()),
    **dict.fromkeys(("relevance", *BOX), pa.float64()),
    **dict.fromkeys(("event", "cluster"), pa.int64()),
    "alert": pa.bool_(),
    "object": pa.int64(),
}
_ALWAYS_FILLED = ("id", "bucket", "relevance", "alert")
_REMEDY = "Move it away, and start a review to write it again."


def decision_in_tables(folder: Path, run: StoredRun) -> pa.Table:
    """Version 0.1 wrote no objects.csv, and so gives only each picture's best object."""
    pictures = _read(folder / RESULTS_FILE)
    if "object" in pictures.column_names:
        objects = _read(folder / OBJECTS_FILE)
    else:
        objects = pictures = pictures.append_column("object", pa.repeat(0, len(pictures)))
    ids = run.rows["id"].unique()
    marked = as_text(ids.to_pylist())

    def restored(table: pa.Table, name: str) -> pa.Table:
        places = pc.index_in(table["id"], marked)
        if places.null_count:
            raise _edited(folder / name)
        return _with(table, "id", ids.take(places))

    pictures, objects = restored(pictures, RESULTS_FILE), restored(objects, OBJECTS_FILE)
    objects = objects.filter(pc.is_in(objects["id"], pictures["id"]))
    empty = pictures.filter(pc.invert(pc.is_in(pictures["id"], objects["id"])))
    parts = ((objects, False), (empty, True))
    return pa.concat_tables(t.append_column("empty", pa.repeat(e, len(t))) for t, e in parts)


def _read(path: Path) -> pa.Table:
    """The table, with its classes as they were before they were marked for spreadsheets."""
    if not path.is_file():
        raise InputError(f"{path} is missing. Start a review to write it again.")
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(path.read_bytes()),
            parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=_COLUMNS, null_values=[""], strings_can_be_null=True
            ),
        )
        older = path.name == RESULTS_FILE and "object" not in table.column_names
        table = table.select([name for name in _COLUMNS if name != "object" or not older])
    except (pa.ArrowException, KeyError, UnicodeDecodeError) as error:
        raise _edited(path) from error
    if any(table[name].null_count for name in _ALWAYS_FILLED):
        raise _edited(path)
    for name in _NAMES:
        cells = table[name].combine_chunks().dictionary_encode()
        names = pa.array(map(unmarked, cells.dictionary.to_pylist()), pa.string())
        table = _with(table, name, names.take(cells.indices))
    return table


def _edited(path: Path) -> InputError:
    return InputError(f"{path} has been edited. {_REMEDY}")


def _with(table: pa.Table, name: str, column: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, column)
