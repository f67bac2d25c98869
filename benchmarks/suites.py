"""The tasks that the default scorer is tuned and judged on, and the probes that it must beat."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import field
import numpy as np
import torch
from episodes import Data, episodes
from tasks import field_part
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu import RelevancePipeline
from relevance_gpu.data.records import Objects
from relevance_gpu.finders.events import find_events

SUITES = json.loads(Path(__file__).with_name("tasks.json").read_text())


@dataclass(frozen=True)
class Task:
    """Examples and a batch. Each array has a value for each row of the batch."""

    known: Tensor
    labels: np.ndarray | None
    batch: Tensor
    same: np.ndarray
    """The row's picture holds a known class, and is not scored."""
    kin: np.ndarray
    """The row's picture holds another class of the group."""
    shows: np.ndarray
    """2 where the row itself shows a known class, 1 its kin, and 0 neither."""
    picture: np.ndarray
    event: np.ndarray
    empty: np.ndarray
    views: int = 1

    def only(self, rows: np.ndarray) -> "Task":
        names = ("batch", "same", "kin", "shows", "picture", "event", "empty")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def by_picture(self, values: np.ndarray) -> np.ndarray:
        """The greatest value in each picture that is scored."""
        best = np.full(self.picture.max() + 1, -np.inf)
        np.maximum.at(best, self.picture[~self.same], values[~self.same])
        return best[best > -np.inf]


def load(folder: Path, suite: str, encoder: str = "") -> Data:
    stored = np.load(folder / f"{SUITES[suite]['file']}{encoder and '-'}{encoder}.npz")
    groups = {name: group.split() for name, group in SUITES[suite]["groups"].items()}
    points = torch.from_numpy(stored["embeddings"]).float()
    return Data(points, stored["labels"], stored["split"] == "train", groups)


def large(data: Data, repeats: int = 1) -> Iterator[Task]:
    """One or three classes of a group are known, and the batch is every test image."""
    for episode in episodes(data, repeats):
        yield photographs(data, episode.group, np.flatnonzero(episode.train), episode.test)


def small(data: Data, repeats: int = 1) -> Iterator[Task]:
    """Ten examples, and a batch of up to four classes of their group among 6 or 20 others."""
    for number, group in enumerate(data.groups.values()):
        for count, repeat in ((c, r) for c in (6, 20) for r in range(repeats)):
            rng = np.random.default_rng([number, count, repeat])
            kin = rng.permutation(group)[:4]
            others = rng.permutation(np.setdiff1d(data.labels, group))[:count]
            known = rng.permutation(np.flatnonzero(data.train & data.among(kin[:1])))[:10]
            classes = (np.flatnonzero(~data.train & data.among([c])) for c in [*kin, *others])
            parts = [rng.permutation(rows)[: rng.choice([8, 20, 50])] for rows in classes]
            yield photographs(data, group, known, np.concatenate(parts))


def photographs(data: Data, group: list[str], known: np.ndarray, batch: np.ndarray) -> Task:
    same = data.among(np.unique(data.labels[known]))[batch]
    kin, rows = data.among(group)[batch] & ~same, np.arange(len(batch))
    points = data.points[known], data.labels[known], data.points[batch]
    return Task(*points, same, kin, 2 * same + kin, rows, rows, rows < 0)


def field_rows(folder: Path) -> tuple[Objects, list[Tensor]]:
    """A set's objects, and the examples' rows for each of its tasks."""
    truth, pipeline, examples = field.read_truth(folder, 1), RelevancePipeline("dinov2-small"), []
    objects = pipeline.embed([*truth], objects="auto")
    for task in field.tasks(folder, truth, 2):
        field.fit(pipeline, task)
        examples.append(pipeline.detector.known)
    return objects, examples


def in_the_field(folder: Path, part: str) -> Iterator[Task]:
    """The tasks of `field.py` on objects, as far as they are in `part`."""
    truth, (objects, examples) = field.read_truth(folder, 1), field_rows(folder)
    for task, known in zip(field.tasks(folder, truth, 2), examples, strict=True):
        if field_part(folder.name, task.group, task.known) == part:
            others = np.array([item.id not in task.examples for item in objects.items])
            yield of_objects(objects, task, known).only(others)


def of_objects(objects: Objects, task: field.Task, known: Tensor) -> Task:
    """A field task with all of a set's objects as its batch."""
    ids, empty = (np.array([getattr(i, name) for i in objects.items]) for name in ("id", "empty"))
    boxes = [
        dict(zip(field.SIDES, i.box or [None] * 4, strict=True), id=i.id) for i in objects.items
    ]
    same, kin = (np.array([task.holds(i, c) for i in ids]) for c in ([task.known], task.group))
    asked = task, replace(task, group=[task.known])
    shows = np.sum([[each.overlap(box) >= 0.1 for box in boxes] for each in asked], 0)
    rows = np.unique(ids, return_inverse=True)[1], find_events(objects).numpy(), empty
    return Task(known, None, objects.embeddings, same, kin & ~same, shows, *rows, 2)


def probes(task: Task) -> dict[str, np.ndarray]:
    """Simple rankers. The last is given the known classes' labels, which no detector has."""
    batch, known = (normalize(x.chunk(task.views, 1)[0]) for x in (task.batch, task.known))
    labels = np.zeros(len(known)) if task.labels is None else task.labels
    means = torch.stack([known[labels == label].mean(0) for label in np.unique(labels)])
    points = normalize(batch - batch.mean(0))
    cosine = (points @ normalize(means - batch.mean(0)).T).mean(1)
    neighbours = (points @ points.T).topk(21).indices[:, 1:]

    def smoothed(own: Tensor) -> Tensor:
        scores = own
        for _ in range(10):
            scores = 0.2 * own + 0.8 * scores[neighbours].mean(1)
        return scores

    top = cosine.masked_fill(torch.from_numpy(task.shows == 2), -1).topk(len(cosine) // 100 + 1)[1]
    expanded = cosine + 0.5 * points @ normalize(points[top].mean(0), dim=0)
    found = {"cosine": cosine, "smoothed": smoothed(cosine), "expanded": smoothed(expanded)}
    return {name: scores.numpy() for name, scores in found.items()}
