"""The default scorer on a camera's card: whether a verdict holds, and what each part is worth.

    python benchmarks/kin.py SET... [--every 1] [--cameras FILE]
    python benchmarks/kin.py SET... --names

A SET is as in field.py. FILE is a CSV of `path,camera`. The objects are found once, in the whole
card, so these figures are the scorer's and not the finder's. `--names` names true boxes instead.
"""

import argparse
import csv
import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import field
import numpy as np
import torch
from ablation import mean, print_table
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu import RelevancePipeline, cluster_distances
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.ops.tensors import group_means
from relevance_gpu.pipeline.options import SourceOptions
from relevance_gpu.pipeline.sources import Source
from relevance_gpu.scorers.relevance import by_kin
from relevance_gpu.scorers.relevance.scene import spherical_means
from relevance_gpu.vocabulary.naming import name_objects
from relevance_gpu.vocabulary.tree import NONE, things

Rows = dict[str, dict[str, Any]]
"""The rows of results.csv, by their id."""


class ClusterPool:
    """In place of `Pool`: clusters of about eight share evidence by their Wasserstein distances."""

    def __init__(self, looks: Tensor, _: Tensor, seed: int) -> None:
        points = normalize(looks)
        groups = spherical_means(points, len(points) // 8, seed)[0]
        self.groups = groups.unique(return_inverse=True)[1]
        parts = [points[self.groups == group] for group in self.groups.unique()]
        self.weights = (cluster_distances(parts, parts).square() / -0.25).exp()
        self.weights *= self.groups.bincount()

    def __call__(self, own: Tensor, values: Tensor) -> Tensor:
        means = group_means(values[:, None], self.groups, len(self.weights))[:, 0]
        return own.lerp((self.weights @ means / self.weights.sum(1))[self.groups], 0.75)


class Card:
    """One task's batch, under the model that `pipeline` has now."""

    def __init__(self, pipeline: RelevancePipeline, task: field.Task, objects: Objects) -> None:
        self.pipeline, self.task, self.objects = pipeline, task, objects
        self.ids = [path for path in task.truth if path not in task.examples]
        self.known = [path for path in self.ids if task.holds(path, [task.known])]
        self.kin = [p for p in self.ids if task.holds(p, task.group) and p not in self.known]

    def of(self, ids: list[str]) -> Objects:
        wanted = set(ids)
        return self.objects.take([n for n, i in enumerate(self.objects.items) if i.id in wanted])

    def triage(self, ids: list[str] | None = None, **options: Any) -> Rows:
        run = self.pipeline.triage(self.of(ids or self.ids), **options)
        return {row["id"]: row for row in run.pictures.to_pylist()}

    def found(self, rows: Rows) -> float:
        return np.mean([rows[path]["bucket"] == "OOD_R" for path in self.kin])

    def measures(self, rows: Rows) -> dict[str, float]:
        figures = self.task.measures([*rows.values()])
        figures = {name: figures[name] for name in ("AP", "found", "false")}
        figures["kin called known"] = 1 - _new(rows, self.kin)
        return figures | ({"known called new": _new(rows, self.known)} if self.known else {})

    def steadiness(self, whole: Rows) -> dict[str, float]:
        """Each figure is a share: of the kin that is found, or of the verdicts that change."""
        half = len(self.ids) // 2
        split = self.triage(self.ids[:half]) | self.triage(self.ids[half:])
        single = self.kin[:: -(-len(self.kin) // 30)]
        changed = [self.triage([path])[path]["bucket"] == "OOD_R" for path in single]
        before = [whole[path]["bucket"] == "OOD_R" for path in single]
        return {
            "found": self.found(whole),
            "in the kin alone": self.found(self.triage(self.kin)),
            "one at a time": self.found(whole) + np.mean(changed) - np.mean(before),
            "after the worst answer": min(self._after_one_answer(whole)),
            "changed by one more": _changed(self.triage(self.ids[1:]), whole),
            "by a split": _changed(split, whole),
        }

    def _after_one_answer(self, whole: Rows) -> list[float]:
        """Each of the first three questions, and each of the two strongest false alerts, alone."""
        run, found = self.pipeline.triage(self.of(self.ids)), []
        false = [row for row in whole.values() if not self.task.holds(row["id"], self.task.group)]
        for row in [*run.suggest(3), *false[:2]]:
            run.answer([row], self.task.overlap(row) >= 0.1)
            found.append(self.found({row["id"]: row for row in run.pictures.to_pylist()}))
            run.undo()
        return found


def _new(rows: Rows, ids: list[str]) -> float:
    return np.mean([rows[path]["bucket"].startswith("OOD") for path in ids])


def _changed(some: Rows, whole: Rows) -> float:
    return np.mean([row["bucket"] != whole[path]["bucket"] for path, row in some.items()])


def measure(folder: Path, args: argparse.Namespace) -> None:
    truth, pipeline = field.read_truth(folder, args.every), RelevancePipeline()
    scene = RelevancePipeline(detector={"scorer": "scene"})
    looks = RelevancePipeline(namer="off")
    objects, nameless = (each.embed([*truth], objects="auto") for each in (pipeline, looks))
    worth, steady = defaultdict(list), defaultdict(list)
    for task in field.tasks(folder, truth, args.repeats):
        field.fit(pipeline, task)
        card, known = Card(pipeline, task, objects), _examples(pipeline, task.known)
        worth["the default"].append(card.measures(whole := card.triage()))
        steady["the default"].append(card.steadiness(whole))
        worth["scored alone"].append(card.measures(card.triage(independent=True)))
        with patch.object(by_kin, "Pool", ClusterPool):
            worth["pooled by cluster distances"].append(card.measures(card.triage()))
        worth["20 answers"].append(field.triaged(pipeline, task, objects).popitem()[1])
        pipeline.fit(_examples(pipeline, "class_3"))
        worth["a class with no name"].append(card.measures(card.triage()))
        for name, other in (("no names", looks), ("the scorer `scene`", scene)):
            card = Card(other.fit(known), task, nameless)
            worth[name].append(card.measures(whole := card.triage()))
            steady[name].append(card.steadiness(whole))
    print_table(folder.name, {name: mean(rows) for name, rows in worth.items()})
    print_table(folder.name, {name: mean(rows) for name, rows in steady.items()})
    if args.cameras:
        cameras(folder, truth, pipeline, objects, args.cameras)


def _examples(pipeline: RelevancePipeline, label: str) -> Objects:
    """The model's own examples, as a source that needs no encoder."""
    detector, width = pipeline.detector, pipeline.detector.settings.meaning
    items = [Item(str(row), label) for row in range(len(detector.known))]
    seen = detector.known[:, :-width], detector.settings.views, items
    examples = Objects.unpacked(*seen, encoder=detector.info.encoder)
    return replace(examples, meaning=detector.known[:, -width:], vocabulary=detector.vocabulary)


def cameras(
    folder: Path, truth: field.Truth, pipeline: RelevancePipeline, objects: Objects, file: Path
) -> None:
    """Examples from one camera, against their class and its kin at each camera."""
    with file.open(encoding="utf-8") as lines:
        camera = {str(folder.resolve() / r["path"]): r["camera"] for r in csv.DictReader(lines)}
    rows = defaultdict(list)
    for home in sorted(set(camera.values())):
        for task in field.tasks(folder, {p: t for p, t in truth.items() if camera[p] == home}, 3):
            field.fit(pipeline, task)
            card = Card(pipeline, replace(task, truth=truth), objects)
            found = card.triage()
            for name, there in (("the same camera", True), ("another camera", False)):
                known, kin = (
                    [p for p in ids if (camera[p] == home) == there]
                    for ids in (card.known, card.kin)
                )
                if len(known) >= 5 and kin:
                    figures = {"known called new": _new(found, known)}
                    rows[name].append(figures | {"kin called known": 1 - _new(found, kin)})
    print_table("Pictures from", {f"{name}, {len(r)} tasks": mean(r) for name, r in rows.items()})


def names(folder: Path, count: int = 20) -> dict[str, float]:
    """Up to `count` true boxes of each class that the tree has a name for."""
    tree, boxes = things(), defaultdict(list)
    for path, held in field.read_truth(folder, 1).items():
        for label, box in held:
            if box and tree.find_kind(label) != NONE:
                boxes[label].append(Item(path, label, path=path, box=tuple(box)))
    items = [i for some in boxes.values() for i in some[:: -(-len(some) // count)]]
    source = Source(folder.name, items, options=SourceOptions("auto"))
    objects = RelevancePipeline().embed(source)
    said, confidence = name_objects(objects.vocabulary, objects.meaning)
    pairs = [
        (tree.find(n), tree.find_kind(i.label)) for n, i in zip(said, objects.items, strict=True)
    ]
    right = torch.tensor([tree.holds(true, name) for name, true in pairs])
    true = right | torch.tensor([tree.holds(name, true) for name, true in pairs])
    return {
        "its name": float(right.float().mean()),
        "or a group above it": float(true.float().mean()),
        "at confidence 0.9": float(true[confidence >= 0.9].float().mean()),
        "share that sure": float((confidence >= 0.9).float().mean()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--every", type=int, default=1, help="take every so many pictures")
    parser.add_argument("--repeats", type=int, default=1, help="draws of examples for each class")
    parser.add_argument("--cameras", type=Path, help="also take examples from one camera")
    parser.add_argument("--names", action="store_true", help="name the true boxes instead")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.names:
        print_table("Names", {folder.name: names(folder) for folder in arguments.sets})
    for folder in [] if arguments.names else arguments.sets:
        measure(folder, arguments)
