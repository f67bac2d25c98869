"""Files of embeddings: .npz, .npy and Parquet."""

import json
import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from relevance_gpu.data.limits import check_count
from relevance_gpu.data.records import Box, Item, Objects, as_label
from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import atomic_write
from relevance_gpu.ops.tensors import as_points
from relevance_gpu.vocabulary.vocabulary import Vocabulary

EMBEDDING_SUFFIXES = frozenset({".npz", ".npy", ".parquet"})
FORMAT = 2
"""Only a file of objects needs format 2, so a file of whole pictures is still written as 1."""

# For each field of Item, the array that holds it. The field's own name is read too.
_TEXT = {"id": "ids", "label": "labels", "split": "split", "path": "paths"}
_TEXT |= {"group": "groups", "time": "times", "content": "contents"}
_TEXT |= {"sequence": "sequences", "note": "notes"}
_NUMBERS = {"seconds": "seconds", "latitude": "latitudes", "longitude": "longitudes"}
_NUMBERS["objectness"] = "objectness"


def holds_embeddings(path: Path) -> bool:
    return path.suffix.lower() in EMBEDDING_SUFFIXES and not path.is_dir()


def write_embeddings(path: str | Path, embedded: Objects) -> None:
    """Save an .npz that `read_embeddings` turns back into `embedded`."""
    items = embedded.items
    arrays: dict[str, Any] = {"embeddings": embedded.embeddings.cpu().numpy()}
    for field, name in _TEXT.items():
        arrays[name] = np.array([getattr(item, field) or "" for item in items])
    for field, name in _NUMBERS.items():
        arrays[name] = np.array([getattr(item, field) for item in items], float)  # None is NaN
    arrays["boxes"] = np.array([item.box or [math.nan] * 4 for item in items], float)
    about = {"format": 1, "encoder": embedded.encoder, "skipped": embedded.skipped}
    if embedded.views > 1:
        about |= {"format": FORMAT, "views": embedded.views}
        arrays["empty"] = np.array([item.empty for item in items])
    if embedded.meaning is not None and (words := embedded.vocabulary):
        about["vocabulary"] = words.to_json()  # so that `fit` needs no encoder
        arrays |= {"meaning": embedded.meaning.cpu().numpy(), "texts": words.texts.cpu().numpy()}
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        np.savez(file, relevance_gpu=json.dumps(about), **arrays)


def read_embeddings(path: str | Path, group_by: str | None = None) -> Objects:
    """The rows of a file of embeddings. `group_by` names a column that holds each row's camera."""
    path = Path(path)
    try:
        columns = _read_parquet(path) if path.suffix.lower() == ".parquet" else _read_numpy(path)
        about = json.loads(str(columns.pop("relevance_gpu", "{}")))
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "pickle" in str(error)
        cause = "it holds Python objects, or is no NumPy file" if pickled else error
        remedy = "Save arrays of numbers and of str." if pickled else "Make the file again."
        raise InputError(f"Cannot read {path}: {cause}. {remedy}") from error
    if about.get("format", FORMAT) > FORMAT:
        raise InputError(f"{path} was written by a newer relevance-gpu. Upgrade to read it.")

    name = _embedding_column(columns, path)
    embeddings = as_points(columns.pop(name), f"{name!r} in {path}")
    check_count(len(embeddings), path)
    if group_by is not None:
        if group_by not in columns:
            raise InputError(f"{path} has no column {group_by!r}, only: {', '.join(columns)}.")
        columns["groups"] = columns[group_by]
    skipped = [(id_, reason) for id_, reason in about.get("skipped", [])]
    items = _items(columns, len(embeddings), path, ours=bool(about))
    views, encoder = about.get("views", 1), about.get("encoder")
    objects = Objects.unpacked(embeddings, views, items, encoder=encoder, skipped=skipped)
    if not (about.get("vocabulary") and {"meaning", "texts"} <= set(columns)):
        return objects
    texts = as_points(columns["texts"], f"'texts' in {path}")
    meaning = as_points(columns["meaning"], f"'meaning' in {path}", texts.shape[1])
    if len(meaning) != len(items):
        raise InputError(f"{path} has {len(items)} embeddings but {len(meaning)} of 'meaning'.")
    words = Vocabulary.from_json(about["vocabulary"], texts)
    return replace(objects, meaning=meaning, vocabulary=words)


def _read_numpy(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return {"embeddings": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)


def _read_parquet(path: Path) -> dict[str, np.ndarray]:
    """Each column as an array: [N, D] for one of lists that are all D long."""
    import pyarrow as pa
    from pyarrow import compute, parquet

    columns = {}
    table = parquet.ParquetFile(path).read()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not pa.types.is_nested(column.type):
            columns[name] = np.array(column.to_pylist(), object)
        elif hasattr(column.type, "value_type") and not column.null_count:
            lengths = compute.list_value_length(column).unique()
            if len(lengths) == 1:
                columns[name] = compute.list_flatten(column).to_numpy().reshape(len(column), -1)
    return columns


def _embedding_column(columns: Mapping[str, np.ndarray], path: Path) -> str:
    """The column called `embeddings`, or else the only matrix."""
    named = [name for name in ("embeddings", "embedding") if name in columns]
    matrices = named or [name for name, values in columns.items() if values.ndim == 2]
    if len(matrices) != 1:
        raise InputError(
            f"{path} needs one array or column called 'embeddings', with equally many numbers "
            f"in every row. It has: {', '.join(columns) or 'nothing'}."
        )
    return matrices[0]


def _items(columns: Mapping[str, np.ndarray], count: int, path: Path, ours: bool) -> list[Item]:
    def column(field: str, name: str, convert: Callable[[Any], Any], *shape: int) -> list[Any]:
        values = columns.get(name, columns.get(field))
        if values is None:
            return [None] * count
        if values.shape != (count, *shape):
            raise InputError(
                f"{name!r} in {path} has shape {list(values.shape)}, but there are "
                f"{count} embeddings. Give one value for each."
            )
        return [convert(value) for value in values.tolist()]

    wanted = _TEXT if ours else ("id", "label", "split", "group")
    text = {field: column(field, _TEXT[field], _text) for field in wanted}
    ids = [id_ or str(row) for row, id_ in enumerate(text["id"])]
    labels = {label: as_label(label or "") for label in set(text["label"])}
    if not ours:  # other tools' boxes and paths follow conventions that we cannot know
        rows = zip(_distinct(ids), text["label"], text["split"], text["group"], strict=True)
        return [Item(id_, labels[label], split, group=group) for id_, label, split, group in rows]
    fields = text | {field: column(field, name, _number) for field, name in _NUMBERS.items()}
    fields |= {"id": ids, "label": [labels[label] for label in text["label"]]}
    fields |= {"box": column("box", "boxes", _box, 4)}
    fields["empty"] = [bool(empty) for empty in column("empty", "empty", bool)]
    return [
        Item(**dict(zip(fields, row, strict=True))) for row in zip(*fields.values(), strict=True)
    ]


def _distinct(ids: list[str]) -> list[str]:
    """Number repeated ids by their row, or they would be taken for tiles of one picture."""
    counts = Counter(ids)
    return [f"{id_}#{row}" if counts[id_] > 1 else id_ for row, id_ in enumerate(ids)]


def _text(value: Any) -> str | None:
    if isinstance(value, float):
        value = None if math.isnan(value) else int(value) if value.is_integer() else value
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return None if value is None else str(value) or None


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value


def _box(edges: list[float]) -> Box | None:
    left, top, right, bottom = edges
    return None if math.isnan(left) else (left, top, right, bottom)
