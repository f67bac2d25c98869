"""What there is to export: the objects that matter, gathered by the picture that they are in."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relevance_gpu.data.records import Box, Item
from relevance_gpu.store.decision import read_decision
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.run import BOX, StoredRun, read_rows

UNKNOWN = "unknown"
"""The class of a find that the model does not know and that nobody has named."""

_YES = pc.field("answer").isin(["yes"])
_RELEVANT = _YES | (pc.field("bucket").isin(["OOD_R", "ID_R"]) & ~pc.field("answer").isin(["no"]))
_CONFIRMED = _RELEVANT & (_YES | pc.field("answer_class").is_valid())

SELECTIONS = {
    "relevant": _RELEVANT,
    "new": _RELEVANT & pc.field("bucket").isin(["OOD_R", "OOD_I"]),
    "confirmed": _CONFIRMED,
    "alerts": _CONFIRMED | (_RELEVANT & pc.field("alert")),
}
"""The rows of objects.csv that each value of `only` takes. An answer overrules the bucket."""


@dataclass(frozen=True, slots=True)
class Find:
    """A row of objects.csv that is to be exported."""

    object: int
    box: Box | None
    """None for the whole picture."""
    label: str
    named: bool
    """Whether a person gave it its label."""
    confirmed: bool
    """Whether a person answered yes, or named it."""
    bucket: str
    relevance: float
    alert: bool
    event: int
    cluster: int

    @property
    def verdict(self) -> dict[str, Any]:
        """What the model and the person said, under the names that every format uses."""
        return {
            "relevance": self.relevance,
            "bucket": self.bucket,
            "confirmed": self.confirmed,
            "named": self.named,
            "alert": self.alert,
            "event": self.event,
            "cluster": self.cluster,
        }


@dataclass(frozen=True, slots=True)
class Record:
    """A picture, and the finds in it."""

    item: Item
    camera: str
    finds: Sequence[Find]
    empty: bool = False
    """Whether the picture holds no object at all, relevant or not."""

    @property
    def file(self) -> str:
        """The picture's file as the source names it: for a frame, its video."""
        return file_of(self.item.id)


@dataclass(frozen=True)
class Findings:
    """A run, narrowed to the objects that are to be exported."""

    run: StoredRun
    decision: pa.Table
    """See `store.decision`."""
    pictures: Pictures
    only: str = "relevant"
    group_by: int | None = None
    """The folder level that names the camera, in place of what the run says."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        decision = read_decision(folder, read_rows(folder))
        # Read again, since a run that is still growing must hold every picture that was decided.
        return cls(read_rows(folder), decision, Pictures(folder))

    @cached_property
    def found(self) -> list[Record]:
        """The pictures that have finds, in the order of the results."""
        return [self._record(id_) for id_ in self._finds]

    def everything(self) -> Iterator[Record]:
        """Every picture of the run, in the source's order."""
        return map(self._record, self._row_of)

    @property
    def classes(self) -> list[str]:
        return sorted({find.label for finds in self._finds.values() for find in finds})

    @cached_property
    def _finds(self) -> dict[str, list[Find]]:
        finds: dict[str, list[Find]] = {}
        for batch in self.decision.filter(SELECTIONS[self.only]).to_batches(1 << 14):
            for row in batch.to_pylist():
                finds.setdefault(row["id"], []).append(_find(row))
        return finds

    @cached_property
    def _empty(self) -> set[str]:
        """The ids of the pictures in which neither the model nor a person saw anything."""
        seen = self.decision.filter(~pc.field("empty") | _YES | pc.field("answer_class").is_valid())
        return set(self.decision["id"].to_pylist()) - set(seen["id"].to_pylist())

    @cached_property
    def _row_of(self) -> dict[str, int]:
        firsts = np.unique(self.run.picture, return_index=True)[1]
        return dict(zip(self.run.rows["id"].take(firsts).to_pylist(), firsts.tolist(), strict=True))

    def _record(self, id_: str) -> Record:
        item = replace(self.run.item(self._row_of[id_]), box=None)
        return Record(item, self._camera(item), self._finds.get(id_, ()), id_ in self._empty)

    def _camera(self, item: Item) -> str:
        if item.group and self.group_by is None:
            return item.group
        folder = PurePosixPath(*PurePosixPath(item.id).parent.parts[: self.group_by])
        return str(folder) if folder.parts else _source_name(item)


def file_of(id_: str) -> str:
    """The file in an id, which may be that of a video's frame."""
    return re.sub(r"#t=[\d.]+$", "", id_).removeprefix("./")


def _source_name(item: Item) -> str:
    """The folder that the picture's id starts from, or a stand-in if it did not come from one."""
    path, name = Path(item.path or ""), PurePosixPath(file_of(item.id))
    if path.name != name.name or len(name.parts) >= len(path.parts):
        return "camera"
    return path.parents[len(name.parts) - 1].name or "camera"


def _find(row: dict[str, Any]) -> Find:
    known, named = row["bucket"].startswith("ID"), row["answer_class"] is not None
    return Find(
        object=row["object"] or 0,
        box=None if row["left"] is None else tuple(row[side] for side in BOX),
        label=row["answer_class"] or (known and row["nearest_class"]) or UNKNOWN,
        named=named,
        confirmed=named or row["answer"] == "yes",
        bucket=row["bucket"],
        relevance=float(str(np.float32(row["relevance"]))),  # the digits that objects.csv has
        alert=row["alert"],
        event=row["event"],
        cluster=row["cluster"],
    )
