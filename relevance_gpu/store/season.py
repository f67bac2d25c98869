"""Several runs as one. A picture that is in two of them counts once."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from relevance_gpu.data.records import Item, path_id
from relevance_gpu.ops.overlaps import iou
from relevance_gpu.store.decision import DECISION_FILE, read_decision
from relevance_gpu.store.pictures import Kept, Pictures
from relevance_gpu.store.run import StoredRun, read_rows
from relevance_gpu.store.runs import first_rows, owners, picture_keys
from relevance_gpu.store.sources import camera_of, source_of

_SAME_THING = 0.5  # the IoU from which two runs' boxes in one picture show one thing


@dataclass(frozen=True, eq=False)
class Part:
    """One run of a season, with the last decision on it."""

    folder: Path
    run: StoredRun
    decision: pa.Table

    @classmethod
    def read(cls, folder: Path) -> Self:
        decision = read_decision(folder, read_rows(folder))
        # Read again, since a run that is still growing must hold every picture that was decided.
        return cls(folder, read_rows(folder), decision)

    @cached_property
    def ids(self) -> pa.Array:
        """Each picture's."""
        return self.run.rows["id"].take(first_rows(self.run)).combine_chunks()

    @cached_property
    def keys(self) -> list[object]:
        return picture_keys(self.run, lambda rows: StoredRun.read(self.folder).looks[rows].numpy())

    @property
    def claims(self) -> np.ndarray:
        """For each picture, when its event was last saved with a person's word on it, or 0."""
        told = self.decision.filter(
            pc.field("answer").is_valid() | pc.field("answer_class").is_valid()
        )
        told = self.decision.filter(pc.is_in(self.decision["event"], told["event"]))
        file = self.folder / DECISION_FILE
        saved = file.stat().st_mtime if file.is_file() else 1
        return saved * pc.is_in(self.ids, told["id"]).to_numpy(zero_copy_only=False)


class Season:
    """The runs' rows in one table. A picture is taken from the run in which it was last answered.

    Attributes:
        parts: The runs.
        kept: For each run, the rows that are in the season, which lists them in this order.
        prefixes: For each run, what stands in front of its ids, so that no two pictures share one.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self._owners = owners([p.keys for p in parts], [p.claims for p in parts])
        self._own = [owner == number for number, owner in enumerate(self._owners)]
        self.kept = [
            np.flatnonzero(own[p.run.picture]) for p, own in zip(parts, self._own, strict=True)
        ]
        self.prefixes = self._by_source() or _below_common([p.folder.resolve() for p in parts])

    @cached_property
    def run(self) -> StoredRun:
        """Each picture's `group` is its camera. It has embeddings if the parts were read whole."""
        tables, first = [], self.parts[0].run
        for number, (part, rows) in enumerate(zip(self.parts, self.kept, strict=True)):
            run, picture = part.run, part.run.picture[rows]
            cameras = pa.array([*map(camera_of, run.items(first_rows(run)))])
            changed = {"id": self._ids[number].take(picture), "group": cameras.take(picture)}
            changed["event"] = self._events[number][run.event[rows]]
            tables.append(_with(run.rows.take(rows).select(first.rows.column_names), changed))
        table = pa.concat_tables(tables, promote_options="permissive").combine_chunks()
        table = _with(table, {"picture": table["id"].combine_chunks().dictionary_encode().indices})
        skipped = [
            (prefix + id_, reason)
            for part, prefix in zip(self.parts, self.prefixes, strict=True)
            for id_, reason in part.run.skipped
        ]
        name = hashlib.sha256()
        for part, rows in zip(self.parts, self.kept, strict=True):
            name.update(part.run.name.encode() + rows.tobytes())
        season = replace(first, rows=table, skipped=skipped, name=name.hexdigest()[:16])
        if len(first.embeddings):
            points = [p.run.embeddings[rows] for p, rows in zip(self.parts, self.kept, strict=True)]
            return replace(season, embeddings=torch.cat(points))
        return season

    @property
    def decision(self) -> pa.Table:
        """The runs' decisions on the season's pictures: alerts first, and then by relevance."""
        tables, clusters, spare = [], 0, int(self.run.event.max()) + 1
        for number, part in enumerate(self.parts):
            picture = pc.index_in(part.decision["id"], part.ids).to_numpy()
            own = self._own[number][picture]
            table, known = part.decision.filter(own), self._events[number]
            event, cluster = (table[name].fill_null(-1).to_numpy() for name in ("event", "cluster"))
            # A review has added the events that the run's own rows lack.
            added = max(int(event.max(initial=0)) + 1 - len(known), 0)
            changed = {
                "id": self._ids[number].take(picture[own]),
                "event": np.concatenate([known, spare + np.arange(added)])[event],
                "cluster": np.where(cluster < 0, cluster, clusters + cluster),
            }
            tables.append(_with(table, changed))
            clusters, spare = clusters + int(cluster.max(initial=-1)) + 1, spare + added
        order = [("alert", "descending"), ("relevance", "descending")]
        return pa.concat_tables(tables).sort_by(order)

    @cached_property
    def part_of(self) -> dict[str, int]:
        """By a picture's id in the season, the run that it is taken from."""
        return {
            id_: number
            for number, (ids, own) in enumerate(zip(self._ids, self._own, strict=True))
            for id_ in ids.filter(own).to_pylist()
        }

    def own_item(self, item: Item) -> Item:
        """A picture of the season, with the id that it has in its own run."""
        prefix = self.prefixes[self.part_of[item.id]]
        return replace(item, id=path_id(item.id.removeprefix("./").removeprefix(prefix)))

    def row_of(self, part: int, row: int) -> int | None:
        """The season's row for one of a run's, unless another run speaks for its picture."""
        rows = self.kept[part]
        if (place := int(np.searchsorted(rows, row))) < len(rows) and rows[place] == row:
            return sum(map(len, self.kept[:part])) + place
        return None

    def holding(self, pictures: np.ndarray) -> list[int]:
        """The runs that hold any of these pictures of the season."""
        keys = [
            part.keys[picture]
            for part, own in zip(self.parts, self._own, strict=True)
            for picture in np.flatnonzero(own)
        ]
        wanted = {keys[picture] for picture in pictures.tolist()}
        return [n for n, part in enumerate(self.parts) if not wanted.isdisjoint(part.keys)]

    @cached_property
    def _ids(self) -> list[pa.Array]:
        return [_prefixed(p, part.ids) for p, part in zip(self.prefixes, self.parts, strict=True)]

    def _by_source(self) -> list[str] | None:
        """Each id as a path from the folder round all the sources, if that keeps them apart."""
        sources = [source_of(part.run.item(0)) for part in self.parts]
        known = [source for source in sources if source]
        prefixes = _below_common(known) if len(known) == len(sources) else [""] * len(sources)
        parts = zip(prefixes, self.parts, self._own, strict=True)
        ids = pa.concat_arrays([_prefixed(p, part.ids.filter(own)) for p, part, own in parts])
        return prefixes if len(ids.unique()) == len(ids) else None

    @cached_property
    def _events(self) -> list[np.ndarray]:
        """For each run, the season's number for each of its events.

        Where a card was copied in the middle of a burst, two runs each hold a part of one event.
        """
        starts = np.cumsum([0, *(int(part.run.event.max()) + 1 for part in self.parts)])
        links = [(0, 0)]
        for number, part in enumerate(self.parts):
            run, own = part.run, self._own[number][part.run.picture]
            for row in np.flatnonzero(~own & np.isin(run.event, run.event[own])):
                owner = int(self._owners[number][run.picture[row]])
                other = self.parts[owner].run
                rows = self._rows_by_key[owner][part.keys[run.picture[row]]]
                if (twin := _twin(run.origins[row], other.origins[rows])) is not None:
                    events = run.event[row], other.event[rows[twin]]
                    links.append((starts[number] + events[0], starts[owner] + events[1]))
        graph = coo_array((np.ones(len(links)), np.transpose(links)), (starts[-1], starts[-1]))
        return np.split(connected_components(graph)[1].astype(np.int64), starts[1:-1])

    @cached_property
    def _rows_by_key(self) -> list[dict[object, list[int]]]:
        found: list[dict[object, list[int]]] = [defaultdict(list) for _ in self.parts]
        for rows, part in zip(found, self.parts, strict=True):
            for row, picture in enumerate(part.run.picture.tolist()):
                rows[part.keys[picture]].append(row)
        return found


class SeasonPictures(Pictures):
    """Each picture is looked for as its own run would look for it."""

    def __init__(self, season: Season) -> None:
        super().__init__(None)
        self._season, self._parts = season, [Pictures(part.folder) for part in season.parts]

    def original(self, item: Item) -> Item:
        return replace(self._of(item).original(self._season.own_item(item)), id=item.id)

    def kept(self, item: Item) -> Kept | None:
        each = (pictures.kept(item) for pictures in (self._of(item), *self._parts))
        return next(filter(None, each), None)

    def _of(self, item: Item) -> Pictures:
        return self._parts[self._season.part_of[item.id]]


def _twin(origin: torch.Tensor, others: torch.Tensor) -> int | None:
    """Which of the `others` has the box of `origin`. Two whole pictures have the same."""
    overlap = iou(origin[1:], others[:, 1:])[0].nan_to_num(1)
    return int(overlap.argmax()) if overlap.max() >= _SAME_THING else None


def _below_common(folders: Sequence[Path]) -> list[str]:
    """Each folder's path from the one that holds them all, ready to put in front of an id."""
    levels = zip(*(folder.parts for folder in folders), strict=False)
    shared = len([*takewhile(lambda level: len(set(level)) == 1, levels)])
    paths = ("".join(f"{part}/" for part in folder.parts[max(shared, 1) :]) for folder in folders)
    return [path.encode(errors="backslashreplace").decode() for path in paths]


def _prefixed(prefix: str, ids: pa.Array) -> pa.Array:
    if not prefix:
        return ids
    bare = pc.replace_substring_regex(ids, r"^\./", "")
    return pc.binary_join_element_wise(path_id(prefix), bare, "")


def _with(table: pa.Table, columns: dict[str, pa.Array | np.ndarray]) -> pa.Table:
    for name, column in columns.items():
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(column))
    return table
