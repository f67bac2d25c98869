"""Whether a trained head would help the detector: beside none, with protective or random outliers.

    python benchmarks/head.py FOLDER [--field SET...] [--every 1] [--part tuning] [--answers]

FOLDER and SET are as in ablation.py. Every detector has a background: 2,000 training images, or
every other ten pictures of a set. The rest is the batch. `--answers` answers twenty questions about
the background first.
"""

import argparse
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import field
import numpy as np
import suites
import torch
from ablation import Figures, mean, print_table
from scipy.stats import sem
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, pad

from relevance_gpu import RelevanceDetector, RelevancePipeline
from relevance_gpu.data.records import Objects
from relevance_gpu.detector import Prepared, Triage
from relevance_gpu.studies.protect.metrics import find_edges
from relevance_gpu.studies.protect.selection import select

# These were chosen on the tuning part.
OUTLIERS, EPOCHS, DECAY = 256, 100, 1e-3
WEIGHT = {"known": 1.0, "relevance with names": 1.0, "relevance": 0.3}
"""A head's score is added to the detector's, each in standard deviations of the background."""

CHOICES = ("coverage", "random")


@dataclass(frozen=True)
class Trial:
    """A fitted detector. `shows` is as in `suites.Task`, for the background."""

    detector: RelevanceDetector
    background: Prepared
    shows: np.ndarray
    batch: Prepared
    task: suites.Task


def photographs(data: suites.Data) -> Iterator[Trial]:
    """Ten examples of one class of each group, and fifty of each of three."""
    for (number, group), (count, size) in product(
        enumerate(data.groups.values()), ((1, 10), (3, 50))
    ):
        rng = np.random.default_rng([number, count])
        classes = rng.choice(group, count, replace=False)
        rows = (np.flatnonzero(data.train & data.among([name])) for name in classes)
        known = np.concatenate([rng.permutation(some)[:size] for some in rows])
        usual = rng.permutation(np.setdiff1d(np.flatnonzero(data.train), known))[:2000]
        batch = rng.permutation(np.flatnonzero(~data.train))[:4000]
        seen, task = (suites.photographs(data, group, known, rows) for rows in (usual, batch))
        detector = RelevanceDetector().fit(task.known, task.labels, background=seen.batch)
        prepared = detector.prepare(seen.batch), detector.prepare(task.batch)
        yield Trial(detector, prepared[0], seen.shows, prepared[1], task)


def footage(objects: Objects, asked: field.Task, namer: str | None) -> Iterator[Trial]:
    """The examples are what was found of the class. Each half of a set is the background once."""
    whole = suites.of_objects(objects, asked, objects.embeddings[:0])
    sure = torch.tensor([item.objectness or 1.0 for item in objects.items])
    free = ~np.isin([item.id for item in objects.items], asked.examples)
    examples = objects.take(np.flatnonzero(~free & ~whole.empty & (whole.shows == 2)).tolist())
    examples = replace(examples, items=[replace(i, label=asked.known) for i in examples.items])
    for half in (whole.picture // 10 % 2 == side for side in (0, 1)):
        usual, batch = (free & side & ~whole.empty for side in (half, ~half))
        if examples.items and whole.kin[batch].any():
            background = objects.take(np.flatnonzero(free & half).tolist())
            detector = RelevancePipeline(namer=namer).fit(examples, background=background).detector
            rows = objects.embeddings if namer == "off" else objects.rows
            seen, new = (detector.prepare(rows[r], objectness=sure[r]) for r in (usual, batch))
            yield Trial(detector, seen, whole.shows[usual], new, whole.only(batch))


def answer(trial: Trial) -> None:
    for _ in range(field.ROUNDS):
        rows = trial.detector.suggest(trial.background, field.QUESTIONS)
        trial.detector.add_feedback(trial.background.points[rows], trial.shows[rows.numpy()] > 0)


def outliers(known: Tensor, usual: Tensor, pool: Tensor, choice: str) -> Tensor:
    """Rows of `usual` among `pool`: at most half of them, so that there is a choice to make."""
    rows = pool.nonzero()[:, 0]
    count = min(OUTLIERS, len(rows) // 2)
    if choice == "random" or not count:
        return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:count]]
    edges = find_edges(known, usual[rows], torch.zeros(len(rows)), min(4, len(known)))
    return rows[select({"pool": edges}, count)["pool"]]


def lesson(
    known: Tensor, usual: Tensor, seen: Triage, answers: Tensor, aim: str, choice: str
) -> Tensor:
    """A weight for each row of `known` and then of `usual`. It is negative for a no.

    A head for known or new learns the examples against what the detector calls new. One for
    relevance also learns its likeliest finds, and only against what it calls irrelevant.
    """
    pool, yes = seen.unknown, []
    if aim != "known":
        pool, finds = seen.unknown & ~seen.relevant, (seen.unknown & seen.relevant).nonzero()[:, 0]
        likeliest = finds[seen.relevance[finds].argsort(descending=True)[: int(len(usual) ** 0.5)]]
        yes = [likeliest, (answers == 1).nonzero()[:, 0]]
    no = [outliers(known, usual, pool, choice), (answers == 0).nonzero()[:, 0]]
    weights = torch.zeros(len(known) + len(usual))
    examples = torch.arange(-len(known), 0)
    for sign, parts in ((1, [examples, *yes]), (-1, no)):
        for rows in (filled := [part for part in parts if len(part)]):
            weights[len(known) + rows] += sign / (2 * len(filled) * len(rows))
    return weights


def train(points: Tensor, lessons: Tensor) -> Tensor:
    """Logistic heads [D, H] for `points` [N, D], one for each column of `lessons` [N, H]."""
    taught = lessons.any(1)
    points, lessons = points[taught], lessons[taught]
    heads = torch.zeros(points.shape[1], lessons.shape[1], requires_grad=True)
    optimiser = torch.optim.Adam([heads], lr=0.1, weight_decay=DECAY)
    for _ in range(EPOCHS):
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(
            points @ heads, (lessons > 0).float(), lessons.abs(), reduction="sum"
        ).backward()
        optimiser.step()
    return heads.detach()


def measure(trial: Trial) -> dict[str, Figures]:
    detector, task, width = trial.detector, trial.task, trial.detector.known_looks.shape[1]
    known, usual, batch = (
        normalize(rows[:, :width])
        for rows in (detector.known, trial.background.points, trial.batch.points)
    )
    centre = usual.mean(0)
    known, usual, batch = (
        pad(normalize(rows - centre), (0, 1), value=1) for rows in (known, usual, batch)
    )
    seen, answers = detector.triage(trial.background), detector.answers(trial.background)
    aims = "known", "relevance with names" if detector.vocabulary else "relevance"
    kinds = list(product(aims, CHOICES))
    lessons = torch.stack([lesson(known, usual, seen, answers, *kind) for kind in kinds], 1)
    heads = train(torch.cat([known, usual]), lessons)
    said = dict(zip(kinds, (batch @ heads / (usual @ heads).std(0).clamp_min(1e-6)).T, strict=True))

    def odds(result: Triage) -> Tensor:
        return result.relevance.double().logit(1e-9)

    together, alone = (detector.triage(trial.batch, independent=each) for each in (False, True))
    kin, figures = task.by_picture(task.kin) > 0, {}
    for choice in ("untrained", *CHOICES):
        knows, matters = (WEIGHT[aim] * said.get((aim, choice), 0) for aim in aims)
        figures[choice] = {
            name: average_precision_score(
                kin, task.by_picture((odds(result) / odds(seen).std() + matters).numpy())
            )
            for name, result in (("AP", together), ("AP alone", alone))
        }
        same_side = odds(together) / odds(seen).std() + matters + 1e3 * (together.relevance >= 0.5)
        figures[choice]["AP, verdicts kept"] = average_precision_score(
            kin, task.by_picture(same_side.numpy())
        )
        likeness, member = (knows - together.novelty / seen.novelty.std()).numpy(), task.shows == 2
        for name, rows in (("known or new", member | ~task.same), ("or kin", task.shows > 0)):
            if 0 < member[rows].mean() < 1:
                figures[choice][name] = roc_auc_score(member[rows], likeness[rows])
    beside = detector.prepare(
        trial.batch.points, scene=trial.background, objectness=trial.batch.objectness
    )
    pooled = task.by_picture(detector.triage(beside).relevance.numpy())
    return figures | {
        "untrained, as in `watch`": {"AP alone": average_precision_score(kin, pooled)}
    }


def report(title: str, trials: Iterator[Trial], answered: bool) -> None:
    figures = defaultdict(list)
    for trial in trials:
        if answered:
            answer(trial)
        for name, each in measure(trial).items():
            figures[name].append(each)
    title = f"{title}, {len(figures['untrained'])} tasks"
    table = {name: mean(rows) for name, rows in figures.items()}
    for choice in CHOICES:
        pairs = [*zip(figures[choice], figures["untrained"], strict=True)]
        table[f"standard error of the gain by {choice}"] = {
            name: sem([new[name] - old[name] for new, old in pairs if name in new])
            for name in table[choice]
        }
    print_table(title, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--field", type=Path, nargs="+", default=[], metavar="SET")
    parser.add_argument("--every", type=int, default=1, help="take every so many pictures")
    parser.add_argument("--part", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--answers", action="store_true")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for name, suite in suites.SUITES.items():
        if suite["part"] == args.part and (args.folder / f"{suite['file']}.npz").is_file():
            report(name, photographs(suites.load(args.folder, name)), args.answers)
    for folder in args.field:
        truth = field.read_truth(folder, args.every)
        objects = RelevancePipeline().embed([*truth], objects="auto")
        for title, namer in ((folder.name, None), (f"{folder.name}, no names", "off")):
            trials = (
                t for task in field.tasks(folder, truth, 1) for t in footage(objects, task, namer)
            )
            report(title, trials, args.answers)


if __name__ == "__main__":
    main()
