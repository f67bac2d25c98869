"""What a triage run keeps for its review: one Arrow file of rows, embeddings and settings."""

import csv
import json
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute
import torch
from torch import Tensor

from relevance_gpu.data.records import Item, Objects, split_row
from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import unmarked
from relevance_gpu.store.growing import open_batches, read_table

RUN_FILE = "run.arrow"
SKIPPED_FILE, REPORT_FILE = "skipped.csv", "report.html"
FORMAT = 3
"""Format 1 lacks some columns, which are read as empty. Before 3, `skipped` was only a count, and
there were no names."""
_ROWS_AT_ONCE = 1 << 16
_ITEMS_KEPT = 4096

# An `Item`, field by field. A path is bytes, since a file's name need not be valid text.
_TEXT = ("id", "label", "group", "time", "content", "sequence", "note", "name")
_NUMBERS = ("seconds", "latitude", "longitude", "name_confidence", "objectness")
BOX = ("left", "top", "right", "bottom")


class Amended(NamedTuple):
    """What a person has corrected, for each row. The model keeps it, and run.arrow does not."""

    event: np.ndarray
    ignored: np.ndarray
    individuals: np.ndarray
    """The most individuals seen at once in the row's event; 0 where nobody has said."""


@dataclass(frozen=True)
class StoredRun:
    """A batch as it was triaged. A row is an object: a whole picture, or a box or tile in one."""

    embeddings: Tensor  # [N, D]
    rows: pa.Table
    """Each row's `Item`, and the numbers of its `picture` and its `event`."""
    options: dict[str, Any]
    """The arguments of `RelevanceDetector.triage`."""
    skipped: list[tuple[str, str]]
    """The id of each file that could not be read, and the reason."""
    model_paths: list[str] = field(default_factory=list)
    """Where the model was: relative to the run's folder, and absolute."""
    fingerprint: str = ""
    """Tells that model from any other."""
    name: str = ""
    """Tells this run from an earlier one in the same folder."""
    encoder: dict[str, Any] | None = None
    """The settings of the encoder. Format 1 leaves them to the model."""
    views: int = 1
    """See `Objects.views`."""
    keep: Sequence[str] = ()
    """The `--keep` that its report is written with."""
    meaning: int = 0
    """How many columns at the end of `embeddings` hold each object's meaning."""
    namer: dict[str, Any] | None = None
    """The settings of the encoder that made those."""
    amended: Amended | None = None

    @classmethod
    def of(cls, batch: Objects, events: Tensor | None, options: dict[str, Any]) -> Self:
        """With no `events`, each picture is its own."""
        rows = _tabulate(batch.items)
        picture = rows["id"].combine_chunks().dictionary_encode().indices
        event = picture if events is None else pa.array(events.cpu().numpy())
        rows = rows.append_column("picture", picture).append_column("event", event)
        plain = {k: v.item() if hasattr(v, "item") else v for k, v in options.items()}  # for JSON
        run = cls(batch.rows, rows, plain, list(batch.skipped), views=batch.views)
        words = batch.vocabulary
        return run if words is None else replace(run, meaning=words.width, namer=words.encoder)

    def bound_to(self, model: Path, fingerprint: str, folder: Path) -> Self:
        """This run as it is to be written in `folder`, with the model that made it."""
        model, folder = model.resolve(), folder.resolve()
        paths = [str(model)]
        if model.drive == folder.drive:
            paths.insert(0, os.path.relpath(model, folder))
        return replace(self, model_paths=paths, fingerprint=fingerprint, name=secrets.token_hex(8))

    def with_files_moved(self, old: Path, new: Path) -> Self:
        """This run, with the files that were in the folder `old` looked for in `new`."""
        paths = pa.compute.replace_substring(self.rows["path"], bytes(old), bytes(new))
        place = self.rows.schema.get_field_index("path")
        return replace(self, rows=self.rows.set_column(place, "path", paths))

    def with_rows(self, items: list[Item], embeddings: Tensor, pictures: list[int]) -> Self:
        """This run, and then more objects in its pictures, each as an event of its own."""
        more = _tabulate(items).append_column("picture", [pictures])
        more = more.append_column("event", [self.event.max() + 1 + np.arange(len(items))])
        more = more.select(self.rows.column_names).cast(self.rows.schema)
        rows = pa.concat_tables([self.rows, more]).combine_chunks()
        embeddings = torch.cat([self.embeddings, embeddings.to(self.embeddings)])
        return replace(self, embeddings=embeddings, rows=rows)

    def with_replaced(self, items: dict[int, Item], embeddings: Tensor) -> Self:
        """This run, with other objects in these rows. Each keeps its picture and its event."""
        places, count = list(items), len(self.rows)
        others = _tabulate(list(items.values()))
        for name in ("picture", "event"):
            others = others.append_column(name, self.rows[name].take(places))
        order = np.arange(count)
        order[places] = count + np.arange(len(places))
        rows = pa.concat_tables([self.rows, others.select(self.rows.column_names)]).take(order)
        points = self.embeddings.clone()
        points[places] = embeddings.to(points)
        return replace(self, embeddings=points, rows=rows)

    @property
    def looks(self) -> Tensor:
        """Each object's own embedding [N, D]."""
        return split_row(self.embeddings, self.views, self.meaning)[0]

    @cached_property
    def picture(self) -> np.ndarray:
        return self.rows["picture"].to_numpy()

    @cached_property
    def event(self) -> np.ndarray:
        return self.amended.event if self.amended else self.rows["event"].to_numpy()

    @cached_property
    def numbered(self) -> "Numbered":
        keys = self.picture, self.event, self.picture.astype(np.int64) << 32 | self.event
        return Numbered(*(np.unique(each, return_inverse=True)[1] for each in keys))

    @cached_property
    def empty(self) -> np.ndarray:
        """Whether each row stands for a picture in which no object was found, or is ignored."""
        return self.rows["empty"].to_numpy() | (self.amended.ignored if self.amended else False)

    @cached_property
    def objectness(self) -> Tensor:
        """As in `Item`, and 1 where no finder has said."""
        return torch.tensor(self.rows["objectness"].fill_null(1).to_numpy(), dtype=torch.float32)

    @cached_property
    def surely_empty(self) -> np.ndarray:
        """As `empty`, less the pictures that are damaged or may hide a thing."""
        return self.empty & self.rows["note"].is_null().to_numpy()

    @cached_property
    def event_size(self) -> np.ndarray:
        """For each row, how many pictures its event has."""
        firsts = np.unique(self.numbered.sighting, return_index=True)[1]
        return np.bincount(self.event[firsts], minlength=self.event.max() + 1)[self.event]

    @cached_property
    def number_in_picture(self) -> np.ndarray:
        """Numbers each picture's rows from 0."""
        order, starts = self._by_picture
        numbers = np.empty_like(order)
        numbers[order] = np.arange(len(order)) - starts[self.picture[order]]
        return numbers

    @cached_property
    def origins(self) -> Tensor:
        """Each row's picture and box, as a detector keeps them with an answer: int64 [N, 5]."""
        digests = "".join(self.rows["content"].fill_null("0" * 16).to_pylist())
        sides = [self.rows[side].fill_null(0).to_numpy().round().astype(np.int64) for side in BOX]
        return torch.from_numpy(np.stack([np.frombuffer(bytes.fromhex(digests), "<i8"), *sides], 1))

    def rows_of(self, objects: Iterable[Mapping[str, Any]] | pa.Table) -> np.ndarray:
        """The row of each of `objects`, which give a picture's `id` and an `object` in it."""
        listed = objects.to_pylist() if isinstance(objects, pa.Table) else list(objects)
        if not all(isinstance(each, Mapping) and {"id", "object"} <= set(each) for each in listed):
            raise InputError("Give a list of rows from run.objects, each with its id and object.")
        order, starts = self._by_picture
        ids = pa.array([str(each["id"]) for each in listed], pa.string())
        pictures = pa.compute.index_in(ids, self.rows["id"].take(order[starts[:-1]])).to_pylist()
        rows = []
        for each, picture in zip(listed, pictures, strict=True):
            members = order[:0] if picture is None else order[starts[picture] : starts[picture + 1]]
            if each["object"] not in range(len(members)):
                raise InputError(f"This run has no object {each['object']!r} in {each['id']!r}.")
            rows.append(members[each["object"]])
        return np.array(rows, np.int64)

    @cached_property
    def _by_picture(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the order of their pictures, and where each picture's start and end."""
        starts = np.concatenate([[0], np.bincount(self.picture).cumsum()])
        return np.argsort(self.picture, kind="stable"), starts

    def item(self, row: int) -> Item:
        if (item := self._items.get(row)) is None:
            if len(self._items) >= _ITEMS_KEPT:
                self._items.clear()
            item = self._items[row] = _item(self.rows.slice(row, 1).to_pylist()[0])
        return item

    @cached_property
    def _items(self) -> dict[int, Item]:
        """The latest that were asked for, since a page shows much the same after each answer."""
        return {}

    def items(self, rows: np.ndarray) -> Iterator[Item]:
        for batch in self.rows.take(rows).to_batches(_ROWS_AT_ONCE):
            yield from map(_item, batch.to_pylist())

    def write(self, path: Path) -> None:
        with path.open("wb") as file, pa.ipc.new_file(file, self.schema) as writer:
            for batch in self.batches():
                writer.write(batch)

    @property
    def schema(self) -> pa.Schema:
        """The file's columns, with everything else as its metadata."""
        dimension = self.embeddings.shape[1]
        header = {
            "format": FORMAT,
            "options": self.options,
            "model_paths": self.model_paths,
            "fingerprint": self.fingerprint,
            "skipped": self.skipped,
            "name": self.name,
            "encoder": self.encoder,
            "views": self.views,
            "keep": list(self.keep),
            "meaning": self.meaning,
            "namer": self.namer,
        }
        kind = pa.field("embedding", pa.list_(pa.float32(), dimension))
        return self.rows.schema.append(kind).with_metadata({"run": json.dumps(header)})

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The file's rows in slices, so that the embeddings are never copied whole."""
        for start in range(0, len(self.rows), _ROWS_AT_ONCE):
            values = self.embeddings[start : start + _ROWS_AT_ONCE].float().cpu().numpy()
            column = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
            rows = self.rows.slice(start, _ROWS_AT_ONCE)
            yield from rows.append_column("embedding", column).to_batches()

    @classmethod
    def read(cls, folder: Path) -> Self:
        run, slices = cls.open(folder, lambda path: path.open("rb"))
        embeddings = torch.from_numpy(np.concatenate(slices))
        return replace(run, embeddings=embeddings, rows=run.rows.combine_chunks())

    @classmethod
    def open(cls, folder: Path, opener: Callable[[Path], Any]) -> tuple[Self, list[np.ndarray]]:
        """The run without its embeddings, and those in the slices [n, D] that the file holds."""
        path = folder / RUN_FILE
        if not path.is_file():
            raise InputError(f"{folder} holds no {RUN_FILE}. Give the --out folder of a `triage`.")
        try:
            with opener(path) as file:
                table = read_table(file)
            header = json.loads((table.schema.metadata or {})[b"run"])
        except (pa.ArrowException, KeyError) as error:
            raise InputError(f"{path} is damaged ({error}). Run `triage` again.") from error
        if (version := header.pop("format")) > FORMAT:
            raise InputError(f"{path} is from a newer version. Upgrade relevance-gpu to open it.")
        skipped = header["skipped"] if version > 2 else _listed_as_skipped(folder / SKIPPED_FILE)
        header["skipped"] = [(id_, reason) for id_, reason in skipped]
        for name in sorted(set(_TEXT) - set(table.column_names)):
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        for name in sorted(set(_NUMBERS) - set(table.column_names)):
            table = table.append_column(name, pa.nulls(len(table), pa.float64()))
        if "empty" not in table.column_names:
            table = table.append_column("empty", pa.array(np.zeros(len(table), bool)))
        width = table["embedding"].type.list_size
        slices = [
            part.flatten().to_numpy().reshape(-1, width) for part in table["embedding"].chunks
        ]
        return cls(torch.empty(0, width), table.drop_columns("embedding"), **header), slices


@dataclass(frozen=True)
class Numbered:
    """Each row's groups, numbered from 0 with no gaps, so that tables can take a sort's place."""

    picture: np.ndarray
    event: np.ndarray
    sighting: np.ndarray
    """An event within one picture."""


def read_rows(folder: Path) -> StoredRun:
    """The run in `folder`, with its embeddings left on the disk."""
    return StoredRun.open(folder, lambda path: pa.memory_map(os.fsencode(path)))[0]


def _listed_as_skipped(path: Path) -> list[tuple[str, str]]:
    if not path.is_file():
        return []
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        return [(unmarked(row[0]), row[1]) for row in csv.reader(file) if len(row) == 2][1:]


def run_name(folder: Path) -> str | None:
    """The `name` of the run in `folder`, from its header alone. A run that grows keeps its name."""
    try:
        with (folder / RUN_FILE).open("rb") as file:
            return json.loads((open_batches(file)[0].metadata or {})[b"run"])["name"]
    except (OSError, pa.ArrowException, KeyError):
        return None


def _item(cells: dict[str, Any]) -> Item:
    return Item(
        **{name: cells[name] for name in _TEXT + _NUMBERS},
        path=cells["path"] and os.fsdecode(cells["path"]),
        box=None if cells["left"] is None else tuple(cells[side] for side in BOX),
        empty=cells["empty"],
    )


def _tabulate(items: list[Item]) -> pa.Table:
    columns = {}
    for name in _TEXT:
        cells = (getattr(item, name) for item in items)
        encoded = [cell and cell.encode(errors="backslashreplace") for cell in cells]
        columns[name] = pa.array(encoded, pa.string())
    for name in _NUMBERS:
        columns[name] = pa.array([getattr(item, name) for item in items], pa.float64())
    for side, name in enumerate(BOX):
        columns[name] = pa.array([item.box and item.box[side] for item in items], pa.float64())
    columns["empty"] = pa.array([item.empty for item in items], pa.bool_())
    columns["path"] = pa.array(
        [item.path and os.fsencode(item.path) for item in items], pa.binary()
    )
    return pa.table(columns)
