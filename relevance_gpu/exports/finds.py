"""What there is to export: the objects that matter, gathered by the picture that they are in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relevance_gpu.data.annotations.marks import entry
from relevance_gpu.data.records import Box, Item
from relevance_gpu.exports.clocks import Clock, Shot, clocks_of
from relevance_gpu.exports.survey import Survey
from relevance_gpu.store.classes import with_classes
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.run import BOX, StoredRun
from relevance_gpu.store.runs import Given, Runs, first_rows
from relevance_gpu.store.season import Part, Season, SeasonPictures
from relevance_gpu.store.sources import camera_of, file_of
from relevance_gpu.vocabulary.tree import kind_of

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
"""The rows of the decision that each value of `only` takes. An answer overrules the bucket."""


@dataclass(frozen=True, slots=True)
class Find:
    """An object that is to be exported."""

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
    name: str | None = None
    """What the model takes it for, in plain words."""
    name_confidence: float | None = None
    count: int | None = None
    """The most individuals at once during its event, where a person has counted them."""

    @property
    def caption(self) -> str:
        """The best that is known of what it is."""
        return self.name or UNKNOWN if self.label == UNKNOWN else self.label

    @property
    def verdict(self) -> dict[str, Any]:
        """What the model and the person said, under the names that every format uses."""
        return {name: getattr(self, name) for name in ("relevance", *VERDICT)}


VERDICT = ("bucket", "confirmed", "named", "alert", "event", "cluster", "name", "name_confidence")


@dataclass(frozen=True, slots=True)
class Record:
    """A picture, and the finds in it. Its time is corrected as the survey says."""

    item: Item
    camera: str
    finds: Sequence[Find]
    empty: bool = False
    """Whether the picture holds no object at all, relevant or not."""
    clock: Clock = field(default_factory=Clock)
    people: Sequence[Box | None] = ()
    """The objects in it that the model names as people, whether they are finds or not."""

    @property
    def file(self) -> str:
        """The picture's file as the source names it: for a frame, its video."""
        return file_of(self.item.id)


@dataclass(frozen=True)
class Findings:
    """A run, narrowed to the objects that are to be exported."""

    run: StoredRun
    decision: pa.Table
    """See `store.decision`. If it has a column `wanted`, only the rows that it marks are finds."""
    pictures: Pictures
    only: str = "relevant"
    group_by: int | None = None
    """The folder level that names the camera, in place of what the run says."""
    survey: Survey = field(default_factory=Survey)
    season: Season | None = None
    """The runs that `run` is made of, if there are several."""

    @classmethod
    def read(cls, runs: Given) -> Self:
        parts = [Part.read(folder) for folder in Runs.of(runs).folders]
        if len(parts) == 1:
            return cls(parts[0].run, parts[0].decision, Pictures(parts[0].folder))
        season = Season(parts)
        return cls(season.run, season.decision, SeasonPictures(season), season=season)

    @cached_property
    def found(self) -> list[Record]:
        """The pictures that have finds, in the order of the results."""
        return [self._record(id_) for id_ in self._finds]

    def everything(self) -> Iterator[Record]:
        """Every picture of the run, in the source's order."""
        return map(self._record, self._items)

    def by_file(self) -> dict[str, list[Record]]:
        """Every file of the run, with its only picture or all its frames."""
        files = defaultdict(list)
        for record in self.everything():
            files[record.file].append(record)
        return files

    @property
    def classes(self) -> list[str]:
        return sorted({find.label for finds in self._finds.values() for find in finds})

    @property
    def resets(self) -> list[str]:
        """The first file after each reset of a clock that the survey does not correct."""
        return sorted({clock.reset_at for clock in self._clocks.values()} - {""})

    @cached_property
    def _finds(self) -> dict[str, list[Find]]:
        finds: dict[str, list[Find]] = {}
        chosen = SELECTIONS[self.only]
        if "wanted" in self.decision.column_names:
            chosen &= pc.field("wanted")
        for batch in with_classes(self.decision).filter(chosen).to_batches(1 << 14):
            for row in batch.to_pylist():
                finds.setdefault(row["id"], []).append(_find(row))
        return finds

    @cached_property
    def _empty(self) -> set[str]:
        """The ids of the pictures in which neither the model nor a person saw anything."""
        seen = self.decision.filter(~pc.field("empty") | _YES | pc.field("answer_class").is_valid())
        return set(self.decision["id"].to_pylist()) - set(seen["id"].to_pylist())

    @cached_property
    def _people(self) -> dict[str, list[Box | None]]:
        names = [
            name for name in self.decision["name"].unique().to_pylist() if kind_of(name) == "person"
        ]
        people = defaultdict(list)
        for row in self.decision.filter(
            pc.field("name").isin(pa.array(names, pa.string()))
        ).to_pylist():
            people[row["id"]].append(_box(row))
        return people

    @cached_property
    def _items(self) -> dict[str, Item]:
        return {item.id: replace(item, box=None) for item in self.run.items(first_rows(self.run))}

    @cached_property
    def _clocks(self) -> dict[str, Clock]:
        """A camera's files may be numbered afresh on each card, so each run is read by itself."""
        cameras: dict[str, dict[int, dict[str, Shot]]] = defaultdict(lambda: defaultdict(dict))
        for item in self._items.values():
            if item.time:
                shown = datetime.fromisoformat(item.time).replace(tzinfo=None)
                begun = shown - timedelta(seconds=item.seconds or 0)
                shot = Shot(file_of(item.id), begun, item.seconds is not None)
                part = self.season.part_of[item.id] if self.season else 0
                cameras[self._camera(item)][part].setdefault(shot.file, shot)
        clocks: dict[str, Clock] = {}
        for name, runs in cameras.items():
            with entry(f"{self.survey.path or 'survey'}, {name}"):
                true = self.survey.true_times(name, [f for shots in runs.values() for f in shots])
                for shots in runs.values():
                    clocks |= clocks_of(list(shots.values()), true)
        return clocks

    def _record(self, id_: str) -> Record:
        item = self._items[id_]
        clock = self._clocks.get(file_of(id_), Clock())
        if item.time and clock.error:
            time = datetime.fromisoformat(item.time).replace(tzinfo=None) + clock.error
            item = replace(item, time=time.isoformat())
        finds, people = self._finds.get(id_, ()), self._people.get(id_, ())
        return Record(item, self._camera(item), finds, id_ in self._empty, clock, people)

    def _camera(self, item: Item) -> str:
        if self.season and self.group_by:
            item = self.season.own_item(item)
        return camera_of(item, self.group_by)


def _find(row: dict[str, Any]) -> Find:
    named = row["answer_class"] is not None
    return Find(
        object=row["object"] or 0,
        box=_box(row),
        label=row["class"] or UNKNOWN,
        named=named,
        confirmed=named or row["answer"] == "yes",
        bucket=row["bucket"],
        relevance=_digits(row["relevance"]),
        alert=row["alert"],
        event=row["event"],
        cluster=row["cluster"],
        name=row["name"],
        name_confidence=row["name_confidence"] and _digits(row["name_confidence"]),
        count=row["count"],
    )


def _box(row: dict[str, Any]) -> Box | None:
    return None if row["left"] is None else tuple(row[side] for side in BOX)


def _digits(value: float) -> float:
    """With just the digits that objects.csv has."""
    return float(str(np.float32(value)))
