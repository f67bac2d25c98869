"""Real footage: the ranking, the alerts and their boxes, beside whole frames and a cosine search.

    python benchmarks/field.py SET... [--every 3] [--tasks] [--whole] [--unboxed]
    python benchmarks/field.py SET... --cost

docs/method/objects.md gives the protocol. `--cost` times a set from its files to its rows.

A SET is a folder with a flat `images/`, `truth.csv` and `groups.json`. The table has a row for each
thing, such as `images/001.jpg,airplane,563,485,629,571` under `path,label,left,top,right,bottom`;
the box may be blank. The JSON is a list of the groups of kin, each a list of labels. These are the
published sets, with their GitHub repositories and their groups:

mlwic    mikeyEcology/MLWIC_examples
         Take `images/` and `image_labels.csv`. Write 27 as `empty`, and the rest by name.
         [13 bobcat, 20 mountain lion, 23 fox, 3 other canids, 24 black bear, 14 striped skunk]
         [1 cattle, 4 elk, 22 wild pig]
jura     oliviergimenez/computo-deeplearning-occupany-lynx
         Take `pix/train` and `pix/valid`. A folder's name, put into English, is its label.
         [fox, lynx, badger, cat] [wild boar, roe deer, chamois]
nwpu     lavish619/DeepLab_NWPU-VHR-10_Dataset_coco at 0c0c89f
         Take `NWPU VHR-10_dataset_coco`, with its COCO file `annotations.json`.
         [tennis_court, basketball_court, baseball_diamond, ground_track_field]
         [airplane, ship, vehicle]
hit-uav  suojiashun/HIT-UAV-Infrared-Thermal-Dataset
         Take the VOC files in `normal_xml`. Drop the `DontCare` boxes, and keep every fifth
         picture that has a box, by name.
         [Car, OtherVehicle, Bicycle]
dhaka    babaranjitsing/Real-time-Object-Detection-for-Smart-Traffic-Management at 2bd6d4f
         Take every fifth picture of `trafic_data`, with its YOLO boxes.
         [motorbike, scooter, bicycle] [rickshaw, auto rickshaw, three-wheeler] [truck, pickup, van]
kiit     Harshith0509/Military-object-recognition-yolov11- at b461dc2
         Take every third picture of `KIIT-MiTA`, with its YOLO boxes.
         [tank, artillery, rocket launcher, missile, vehicle]
davis    xmican10/KNN-project at 80880ae
         Take every third frame of `DAVIS`, and the box round its mask.
         [car, motorbike, bus, train, boat] [bear, camel, cow, dog, elephant, goat, rhino]
"""

import argparse
import csv
import json
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score
from torch.nn.functional import normalize

from relevance_gpu import RelevancePipeline
from relevance_gpu.data.records import Objects
from relevance_gpu.ops.overlaps import iou

SIDES = ("left", "top", "right", "bottom")
EXAMPLES, ROUNDS, QUESTIONS = 10, 4, 5

Truth = dict[str, list[tuple[str, list[float] | None]]]
"""By a picture's path, the label and box of each thing in it."""


@dataclass(frozen=True)
class Task:
    truth: Truth
    known: str
    group: list[str]
    examples: list[str]

    def holds(self, path: str, classes: list[str]) -> bool:
        return any(label in classes for label, _ in self.truth[path])

    def overlap(self, row: dict[str, Any]) -> float:
        """The best IoU of a row's box with a thing of the group; 1 if either has no box."""
        boxes = [box for label, box in self.truth[row["id"]] if label in self.group]
        if not boxes or boxes[0] is None or row["left"] is None:
            return float(bool(boxes))
        return float(iou([row[side] for side in SIDES], boxes).max())

    def measures(self, rows: list[dict[str, Any]]) -> dict[str, float]:
        """Of the pictures without the known class. `stray` is of those that hold nothing else."""
        alone = [row for row in rows if {*dict(self.truth[row["id"]])} == {self.known}]
        rows = [row for row in rows if not self.holds(row["id"], [self.known])]
        kin = np.array([self.holds(row["id"], self.group) for row in rows])
        measures = {"AP": average_precision_score(kin, [row["relevance"] for row in rows])}
        if "bucket" in rows[0]:
            flagged = np.array([r["bucket"] == "OOD_R" or r["answer"] == "yes" for r in rows])
            measures |= {"found": flagged[kin].mean(), "false": flagged[~kin].mean()}
            finds = [row for row, hit in zip(rows, flagged & kin, strict=True) if hit]
            if finds and finds[0]["left"] is not None and self.truth[finds[0]["id"]][0][1]:
                measures["box"] = np.mean([self.overlap(row) >= 0.3 for row in finds])
            if alone:
                measures["stray"] = np.mean([row["bucket"] == "OOD_R" for row in alone])
        return measures


def read_truth(folder: Path, every: int) -> Truth:
    truth = defaultdict(list)
    with (folder / "truth.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            box = [float(row[side]) for side in SIDES] if row["left"] else None
            truth[str(folder.resolve() / row["path"])].append((row["label"], box))
    return dict(sorted(truth.items())[::every])


def tasks(folder: Path, truth: Truth, repeats: int) -> Iterator[Task]:
    for group in json.loads((folder / "groups.json").read_text()):
        for known in group:
            holding = [path for path, things in truth.items() if known in dict(things)]
            for seed in range(repeats if len(holding) >= EXAMPLES else 0):
                examples = np.random.default_rng(seed).choice(holding, EXAMPLES, replace=False)
                yield Task(truth, known, group, examples.tolist())


def fit(pipeline: RelevancePipeline, task: Task, boxed: bool = True, **options: Any) -> None:
    """On the examples' boxes if the set has them, and otherwise on their pictures."""
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder) / "examples.csv"
        with manifest.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["path", "label", *SIDES])
            for path in task.examples:
                boxes = [box for label, box in task.truth[path] if label == task.known]
                writer.writerows(
                    [path, task.known, *(box or [""] * 4)] for box in (boxes if boxed else [None])
                )
        pipeline.fit(manifest, **options)


def triaged(pipeline: RelevancePipeline, task: Task, rows: Objects) -> dict[str, dict]:
    run = pipeline.triage(rows.take(_others(rows, task)))
    before = task.measures(run.pictures.to_pylist())
    for _ in range(ROUNDS):
        asked = run.suggest(QUESTIONS)
        run.answer(asked, [task.overlap(row) >= 0.1 for row in asked])
    return {"": before, f", {ROUNDS * QUESTIONS} answers": task.measures(run.pictures.to_pylist())}


def searched(task: Task, whole: Objects) -> dict[str, float]:
    """Cosine to the mean of the examples' pictures, with the batch's mean taken from both."""
    others, points = _others(whole, task), normalize(whole.looks)
    points = normalize(points - points[others].mean(0))
    query = points[[item.id in task.examples for item in whole.items]].mean(0)
    scores = (points @ query).tolist()
    return task.measures([{"id": whole.items[row].id, "relevance": scores[row]} for row in others])


def _others(rows: Objects, task: Task) -> list[int]:
    return [row for row, item in enumerate(rows.items) if item.id not in task.examples]


def measure(folder: Path, args: argparse.Namespace) -> None:
    truth = read_truth(folder, args.every)
    pipeline = RelevancePipeline(args.encoder, precision=args.precision, shortcuts=args.shortcuts)
    whole, objects = pipeline.embed([*truth]), pipeline.embed([*truth], objects="auto")
    results = defaultdict(lambda: defaultdict(list))
    for task in tasks(folder, truth, args.repeats):
        found = {"cosine search": searched(task, whole)}
        if args.whole:
            fit(pipeline, task, boxed=False, objects="off")
            found |= {f"whole frames{k}": v for k, v in triaged(pipeline, task, whole).items()}
        fit(pipeline, task, boxed=not args.unboxed)
        found |= {f"objects{k}": v for k, v in triaged(pipeline, task, objects).items()}
        for method, measures in found.items():
            for name, value in measures.items():
                results[method][name].append(value)
        if args.tasks:
            print(f"  {task.known:20}", *(_line(m) + " |" for m in found.values()), flush=True)

    count = len(results["objects"]["AP"])
    boxes = sum(item.box is not None for item in objects.items)
    print(f"{folder.name}: {len(truth)} pictures, {boxes} objects, {count} tasks")
    for method, measures in results.items():
        print(f"  {method:29}{_line({k: np.mean(v) for k, v in measures.items()})}")
    if hits := _covered(truth, objects):
        print(f"  a box is on {np.mean(hits):.0%} of the classes in each picture")
    if empty := [path for path, things in truth.items() if "empty" in dict(things)]:
        called = {item.id for item in objects.items if item.empty and not item.note}
        right, wrong = len(called & set(empty)), len(called - set(empty))
        print(f"  called empty: {right} of {len(empty)} empty frames, and {wrong} others")


def _covered(truth: Truth, objects: Objects) -> list[bool]:
    """For each boxed class in each picture, whether an object is on one of its things."""
    found = defaultdict(list)
    for item in objects.items:
        found[item.id] += [item.box] if item.box else []
    return [
        bool((iou([box for name, box in things if name == label], found[path]) >= 0.3).any())
        for path, things in truth.items()
        for label in {label for label, box in things if box}
    ]


def _line(measures: dict[str, float]) -> str:
    return " ".join(f"{k} {v:.3f}" if k == "AP" else f"{k} {v:.1%}" for k, v in measures.items())


def cost(folder: Path, args: argparse.Namespace) -> None:
    """CPU seconds a picture with an empty cache, on `--count` pictures."""
    paths = [*read_truth(folder, 1)]
    paths = paths[:: len(paths) // (args.count + 1)]
    for name, size, options, count in (
        ("whole frames at 224 px", 224, {}, args.count),
        ("objects", None, {"objects": "auto"}, args.count),
        *([(f"--tile {args.tile}", None, {"tile": args.tile}, 2)] if args.tile else []),
    ):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["RELEVANCE_GPU_CACHE"] = cache
            pipeline = RelevancePipeline(args.encoder, image_size=size, precision=args.precision)
            pipeline.embed(paths[-1:], **options)  # loads the weights, and compiles the kernels
            started = time.process_time()
            rows = len(pipeline.embed(paths[:count], **options).items) / count
            seconds = (time.process_time() - started) / count
        print(f"{folder.name}: {name:24}{seconds:6.2f} s a picture, {rows:.1f} rows", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--encoder", help="left out: the default")
    parser.add_argument("--whole", action="store_true", help="also score whole frames")
    parser.add_argument("--precision", help="left out: the fastest that the device has")
    parser.add_argument("--unboxed", action="store_true", help="guess the examples' boxes")
    parser.add_argument("--shortcuts", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--every", type=int, default=1, help="take every so many pictures")
    parser.add_argument("--repeats", type=int, default=2, help="draws of examples for each class")
    parser.add_argument("--tasks", action="store_true", help="print each task")
    parser.add_argument("--cost", action="store_true", help="time the passes instead")
    parser.add_argument("--count", type=int, default=48, help="pictures to time")
    parser.add_argument("--tile", type=int, help="also time this --tile, on two pictures")
    args = parser.parse_args()
    for folder in args.sets:
        (cost if args.cost else measure)(folder, args)


if __name__ == "__main__":
    main()
