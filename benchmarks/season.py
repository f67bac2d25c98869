"""Naming a season by the screenful: a simulated user's actions, and how many names are right.

    python benchmarks/season.py SET... [--reverse] [--lapse 0.1]

A SET is as in field.py. It is cut into three weeks in the order of time. The model starts with ten
pictures of one class. Each week is triaged, and named in a review until no event is left. The user
knows the label of each thumbnail's picture. An action is to confirm a screenful, to name a group,
or to name one odd event. docs/review.md has the figures.
"""

import argparse
import logging
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from field import Task, fit, read_truth, tasks

from relevance_gpu import RelevancePipeline
from relevance_gpu.data.records import Objects
from relevance_gpu.exports.finds import Findings
from relevance_gpu.review.screens import Naming
from relevance_gpu.review.session import Session
from relevance_gpu.store.classes import with_classes

WEEKS = 3


@dataclass
class Week:
    events: int = 0
    right: int = 0
    """Events whose name is the commonest label of their pictures."""
    screens: int = 0
    namings: int = 0
    proposed: int = 0
    """Events that were shown under their right name."""
    familiar: int = 0
    """Events of a class that the model had when the week began."""
    recognised: int = 0
    """Those of them to which `triage` gave their class as a known one."""
    missed: int = 0
    """Runs of pictures that hold something, but have no box and so are in no event."""

    def __add__(self, other: "Week") -> "Week":
        return Week(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def __str__(self) -> str:
        actions = self.screens + self.namings
        return (
            f"{actions / self.events:.2f} actions an event ({self.screens} screens and "
            f"{self.namings} namings for {self.events} events), {self.right / self.events:.1%} "
            f"right, {self.proposed / self.events:.0%} proposed rightly, "
            f"{self.recognised / max(self.familiar, 1):.0%} recognised by triage, "
            f"{self.missed} missed by the finder"
        )


def name_all(session: Session, task: Task, lapse: float, week: Week) -> None:
    """The user takes the cheaper way with each group, and overlooks a share of the odd ones."""
    generator = np.random.default_rng(0)
    while screen := session.screens.next():
        namings = []
        for group in screen:
            labels = np.array([task.truth[i.id][0][0] for i in session.stored.items(group.rows)])
            name, (commonest, count) = group.name, Counter(labels.tolist()).most_common(1)[0]
            week.proposed += int((labels == name).sum())
            if (labels == name).sum() < max(count - 1, 1):
                name, week.namings = commonest, week.namings + 1
            noticed = (labels != name) & (generator.random(len(labels)) >= lapse)
            week.namings += int(noticed.sum())
            for row, label in zip(group.rows, np.where(noticed, labels, str(name)), strict=True):
                namings.append(Naming(str(label), np.array([row]), label != "empty"))
        session.confirm(namings)
        week.screens += 1


def judged(
    folder: Path, task: Task, boxed: bool = True
) -> list[tuple[str, str | None, str | None]]:
    """For each event: its label, the class that the model recognised, and the person's name."""
    events = defaultdict(list)
    for row in with_classes(Findings.read(folder).decision).to_pylist():
        if (row["left"] is not None) == boxed:
            events[row["event"]].append(row)

    def commonest(values: list[str | None]) -> str | None:
        return Counter(values).most_common(1)[0][0]

    return [
        (
            str(commonest([task.truth[row["id"]][0][0] for row in rows])),
            commonest([r["nearest_class"] if r["bucket"].startswith("ID") else None for r in rows]),
            next((row["answer_class"] for row in rows if row["answer_class"]), None),
        )
        for rows in events.values()
    ]


def season(
    pipeline: RelevancePipeline, task: Task, objects: Objects, args: argparse.Namespace
) -> list[Week]:
    taken = sorted({(item.time or "", item.id) for item in objects.items})
    parts = np.array_split([id_ for _, id_ in taken if id_ not in task.examples], WEEKS)
    weeks = []
    with tempfile.TemporaryDirectory() as scratch:
        fit(pipeline, task)
        pipeline.save(model := Path(scratch) / "model")
        for number, ids in enumerate(map(set, parts[::-1] if args.reverse else parts)):
            batch = objects.take([row for row, item in enumerate(objects.items) if item.id in ids])
            taught, folder = RelevancePipeline.load(model), Path(scratch) / str(number)
            taught.triage(batch).save(folder, keep="people")
            familiar = [e for e in judged(folder, task) if e[0] in taught.detector.classes]
            week = Week(familiar=len(familiar), recognised=sum(a == b for a, b, _ in familiar))
            with closing(Session(folder)) as session:
                name_all(session, task, args.lapse, week)
            events = judged(folder, task)
            week.events, week.right = len(events), sum(a == b for a, _, b in events)
            week.missed = sum(label != "empty" for label, _, _ in judged(folder, task, False))
            weeks.append(week)
    return weeks


def measure(folder: Path, args: argparse.Namespace) -> None:
    truth, pipeline = read_truth(folder, 1), RelevancePipeline(args.encoder)
    objects = pipeline.embed([*truth], objects="auto")
    totals = [Week()] * WEEKS
    for task in tasks(folder, truth, 1):
        weeks = season(pipeline, task, objects, args)
        totals = [total + week for total, week in zip(totals, weeks, strict=True)]
        print(f"  from {task.known:14} {sum(weeks, Week())}", flush=True)
    print(f"{folder.name}: {sum(totals, Week())}")
    for number, week in enumerate(totals, 1):
        print(f"  week {number}: {week}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--encoder", help="left out: the default")
    parser.add_argument("--reverse", action="store_true", help="take the last week first")
    parser.add_argument("--lapse", type=float, default=0, help="the share of odd ones overlooked")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    for folder in args.sets:
        measure(folder, args)


if __name__ == "__main__":
    main()
