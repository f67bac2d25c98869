"""What the report and the review show of a run, as JSON for their common front end.

A page shows one thumbnail for each event, that of the object which leads it, and counts those.
"""

from collections import Counter
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch.nn.functional import normalize

from relevance_gpu.buckets import BUCKETS
from relevance_gpu.data.records import Item
from relevance_gpu.data.thumbnails import is_sound
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.names import counted
from relevance_gpu.pages.stops import at_or_above, stops_of
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import StoredRun

Json = dict[str, Any]
Entries = np.ndarray
"""Indices into `Results`."""
Mask = np.ndarray | bool
"""Which entries of `Results` to take; True takes all."""

_FACTS = [each.name for each in fields(Item) if each.name not in ("path", "content")]
_EXAMPLES = 4
_CLOSEST = 3


def groups(results: Results, bucket: int, among: Mask = True) -> list[Entries]:
    """A bucket's events by `Results.group`, the most relevant first, and settled ones last."""
    entries = np.flatnonzero(results.leads & (results.bucket == bucket) & among)
    if not len(entries):
        return []
    group, settled = results.group[entries], results.settled[entries]
    order = np.lexsort((settled, group))
    entries, settled = entries[order], settled[order]
    starts = np.unique(group[order], return_index=True)[1]
    members = np.split(entries, starts[1:])
    return [members[g] for g in np.lexsort((np.minimum.reduceat(entries, starts), settled[starts]))]


def facts(item: Item) -> Json:
    """What a page may know of an item. The path stays here, since a report is sent to others."""
    medium = item.path and ("sound" if is_sound(item.path) else "picture")
    known = {name: value for name in _FACTS if (value := getattr(item, name)) is not None}
    return known | {"medium": medium}


class Viewer:
    """Describes a run's objects, groups and classes, under one model and one set of results."""

    def __init__(
        self, folder: Path, run: StoredRun, detector: RelevanceDetector, results: Results
    ) -> None:
        self.folder, self.title, self.pictures = folder, folder.resolve().name, Pictures(folder)
        self.run, self.detector, self.results = run, detector, results
        self.examples = self._known_examples()

    @cached_property
    def unit(self) -> str:
        """What a thumbnail stands for in this run: an event, an object or an image."""
        if self.run.event_size.max() > 1:
            return "event"
        return "object" if self.has_boxes else "image"

    @property
    def has_boxes(self) -> bool:
        return self.run.rows["left"].null_count < len(self.run.rows)

    @cached_property
    def stops(self) -> list[float]:
        return stops_of(self.results)

    def summary(self, among: Mask = True) -> Json:
        results = self.results
        totals = np.bincount(results.bucket[results.leads & among], minlength=len(BUCKETS))
        could_alert = results.leads & (results.unknown | results.alert)
        return {
            "title": self.title,
            "relevant": self.detector.relevant,
            "threshold": float(str(np.float32(results.threshold))),  # as results.csv spells it
            "counts": results.counts,
            "unit": self.unit,
            "hasBoxes": self.has_boxes,
            "totals": dict(zip(BUCKETS, totals.tolist(), strict=True)),
            "filtered": among is not True,
            "alerts": int(results.alert.sum()),
            "confirmedKnown": int((results.alert & ~results.unknown).sum()),
            "skipped": len(self.run.skipped),
            "stops": self.stops,
            "alertsAt": at_or_above(results.standing[could_alert], self.stops),
        }

    def image(self, entry: int) -> Json:
        results, row = self.results, int(self.results.row[entry])
        return facts(self.run.item(row)) | {
            "row": row,
            "event": int(self.run.event[row]),
            "key": int(results.group[entry]),
            "leads": bool(results.leads[entry]),
            "bucket": int(results.bucket[entry]),
            "relevance": float(results.relevance[entry]),
            "novelty": float(results.novelty[entry]),
            "nearest": results.classes[results.nearest_class[entry]],
            "answer": int(results.answer[entry]),
            "named": results.classes[results.answer_class[entry]],
            "frames": int(self.run.event_size[row]),
        }

    def name_of(self, rows: np.ndarray) -> str:
        """These objects in a sentence: the id of one, or else how many they are."""
        return self.run.item(int(rows[0])).id if len(rows) == 1 else counted(len(rows), self.unit)

    def images_of(self, rows: list[int] | np.ndarray) -> list[Json]:
        return [self.image(entry) for entry in self.results.entry_of[np.asarray(rows, np.int64)]]

    def group(self, entries: Entries, shown: Entries) -> Json:
        """One of `groups`, with the examples that it resembles: of any class, and relevant."""
        results, key = self.results, int(self.results.group[entries[0]])
        nearest = results.classes[np.bincount(results.nearest_class[entries]).argmax()]
        unknown = bool(results.unknown[entries[0]])
        closest = sorted(zip(results.distances.get(key, []), results.classes, strict=False))
        nearest = closest[0][1] if closest else nearest
        classes = self.detector.classes if unknown else [nearest]
        name = f"Cluster {key}" if key >= 0 else f"Near {nearest}" if unknown else nearest
        return self.listing(name or "Empty", entries, shown) | {
            "key": key,
            "unknown": unknown,
            "nearest": nearest,
            "names": self._commonest_names(entries) if unknown else [],
            "closest": [[name, distance] for distance, name in closest[:_CLOSEST]],
            "like": self._resembled(shown, classes),
            "likeRelevant": self._resembled(shown, self.detector.relevant if unknown else classes),
        }

    def listing(self, name: str, entries: Entries, shown: Entries) -> Json:
        return {
            "name": name,
            "count": len(entries),
            "open": int((~self.results.settled[entries]).sum()),
            "images": [self.image(entry) for entry in shown],
        }

    def classes(self) -> list[Json]:
        """Each known class, those that matter first, with its counts in the model and the run."""
        detector, results = self.detector, self.results

        def tally(numbers: np.ndarray) -> list[int]:
            return np.bincount(numbers, minlength=len(results.classes)).tolist()

        examples = tally(detector.known_labels.cpu().numpy())
        seen = tally(results.closest_class[results.leads & ~results.unknown])
        matter = set(detector.relevant)
        listed = [
            {"name": name, "relevant": name in matter, "examples": examples[i], "seen": seen[i]}
            for i, name in enumerate(detector.classes)
        ]
        return sorted(listed, key=lambda each: (not each["relevant"], each["name"].casefold()))

    def examples_of(self, described: list[Json]) -> dict[int, Json]:
        """The examples that these groups refer to."""
        used = {i for g in described for i in g.get("like", []) + g.get("likeRelevant", [])}
        return {i: self.examples[i] for i in sorted(used)}

    def _commonest_names(self, entries: Entries) -> list[str]:
        names = self.run.rows["name"].take(self.results.row[entries]).drop_null().to_pylist()
        return [name for name, _ in Counter(names).most_common(_CLOSEST)]

    def _known_examples(self) -> list[Json]:
        detector = self.detector
        stored = detector.info.examples_among(detector.known).values()
        labels = detector.known_labels.tolist() if stored else []
        return [
            facts(e.item)
            | {"of": "examples", "row": e.row, "src": e.src}
            | {"label": detector.classes[labels[e.row]]}
            for e in stored
        ]

    def _resembled(self, entries: Entries, classes: list[str]) -> list[int]:
        """The examples of these classes with the highest mean cosine to the entries."""
        wanted = set(classes)
        choices = [i for i, example in enumerate(self.examples) if example["label"] in wanted]
        if not choices:
            return []
        known = normalize(self.detector.known_looks[[self.examples[i]["row"] for i in choices]])
        centre = normalize(self.run.looks[self.results.row[entries]].float()).mean(0)
        best = (known.cpu() @ centre.cpu()).topk(min(_EXAMPLES, len(choices))).indices
        return [choices[i] for i in best]
