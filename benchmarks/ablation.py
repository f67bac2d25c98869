"""The `scene` scorer on tasks that it was not tuned on, and what each of its steps is worth there.

    python benchmarks/ablation.py FOLDER [--field SET...] [--part tuning] [--ablate]

FOLDER holds the files that tasks.json names, as `relevance-gpu embed` wrote them with dinov2-small,
and perhaps FILE-clip.npz as well. A SET is as in field.py.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import suites
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score
from suites import Task
from torch import Tensor

from relevance_gpu import RelevanceDetector
from relevance_gpu.detector import Prepared, Triage
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.scorers.relevance.scene import Placed, Scene

_place = Scene._place


def _place_by_length(scene: Scene, directions: Tensor, components: Tensor) -> Placed:
    placed = _place(scene, directions, components)
    return replace(placed, scale=(placed.features.square().sum(1, True) + scene.plain).rsqrt())


ABLATIONS = {
    "the default": ("tuned.FEW", tuned.FEW),
    "no projection or smoothing": ("scene._FEATURES", 10**9),
    "no smoothing": ("tuned.SMOOTHING", 0.0),
    "no emphasis on the best axes": ("tuned.EMPHASIS", 0.0),
    "no division by likeness to the scene": ("scene.Scene._place", _place_by_length),
    "no expansion": ("evidence.Evidence.expand", lambda *_: None),
    "no frame": ("model._over_views", lambda views: views[0]),
    "no needles": ("tuned.NEEDLE_GAIN", 0.0),
    "no lenience": ("tuned.LENIENCE", 1e4),
    "no allowance for chance": ("tuned.SPREAD", 0.0),
    "no need to come near the likeliest": ("tuned.NEAR", 0.0),
    "no damping for novelty": ("tuned.SHRINKAGE", 1e4),
    "no rivals for novelty": ("tuned.RIVAL", 0.0),
}
"""What to replace in `scorers.relevance`, and with what."""
Figures = dict[str, float]


def start(task: Task) -> tuple[RelevanceDetector, Prepared]:
    detector = RelevanceDetector(scorer="scene", views=task.views).fit(task.known, task.labels)
    return detector, detector.prepare(task.batch)


def alerts(task: Task, result: Triage, answered: np.ndarray | bool = False) -> Figures:
    """By picture. An alert is `OOD_R` or a yes."""
    flagged = result.relevant.numpy() & (result.unknown.numpy() | answered) & ~task.empty
    kin, flagged = (task.by_picture(values) > 0 for values in (task.kin, flagged))
    scores = task.by_picture(result.relevance.numpy() * ~task.empty)
    return {
        "AP": average_precision_score(kin, scores),
        "found": flagged[kin].mean(),
        "false": flagged[~kin].mean(),
        "F1 of best": share_of_best(kin, flagged, scores),
    }


def share_of_best(truth: np.ndarray, flagged: np.ndarray, scores: np.ndarray) -> float:
    """The F1 of `flagged`, as a share of the best threshold's on `scores`."""
    precision, recall, _ = precision_recall_curve(truth, scores)
    best = (2 * precision * recall / (precision + recall + 1e-12)).max()
    return 2 * (flagged & truth).sum() / (flagged.sum() + truth.sum()) / best


def quiet_day(task: Task, detector: RelevanceDetector) -> float:
    """The share of the pictures that is `OOD_R` once the whole group is taken out of the batch."""
    quiet = task.only(~task.kin & ~task.same)
    result = detector.triage(quiet.batch)
    return quiet.by_picture((result.relevant & result.unknown).numpy() & ~quiet.empty).mean()


def unanswered(task: Task) -> Figures:
    detector, batch = start(task)
    result = detector.triage(batch)
    kin, known = ((task.shows == kind) & ~task.empty for kind in (1, 2))
    figures, unknown = alerts(task, result), result.unknown.numpy()
    whole = replace(task, same=np.zeros_like(task.same))
    columns = task.kin | task.same, result.relevant.numpy(), result.relevance.numpy()
    truth, flagged, scores = (whole.by_picture(values * ~task.empty) for values in columns)
    figures["F1 with the known"] = share_of_best(truth > 0, flagged > 0, scores)
    figures["quiet day"] = quiet_day(task, detector)
    if kin.any() and known.any():
        figures["novelty AUROC"] = roc_auc_score(kin[kin | known], result.novelty[kin | known])
        figures["kin called known"] = 1 - unknown[kin].mean()
        figures["known called new"] = unknown[known].mean()
    return figures


def answered(task: Task, said: list[np.ndarray]) -> Figures:
    """Four rounds of five, asked as a review asks. `said` gains the others' relevance and truth."""
    (detector, batch), done = start(task), np.zeros(len(task.batch), bool)
    for _ in range(4):
        rows = detector.suggest(batch, 40).numpy()
        rows = rows[~np.isin(task.event[rows], task.event[done]) & ~task.empty[rows]]
        rows = rows[np.sort(np.unique(task.event[rows], return_index=True)[1])][:5]
        yes = rows[task.shows[rows] > 0]
        no = np.isin(task.event, task.event[np.setdiff1d(rows, yes)]) & ~done
        told = np.union1d(yes, np.flatnonzero(no))
        if len(told):
            detector.add_feedback(task.batch[told], np.isin(told, yes))
        done[told] = True
    result = detector.triage(batch)
    said.append(np.stack([result.relevance.numpy(), task.shows > 0])[:, ~done & ~task.empty])
    return alerts(task, result, done)


def probed(task: Task) -> Figures:
    kin = task.by_picture(task.kin) > 0
    return {
        name: average_precision_score(kin, task.by_picture(np.where(task.empty, -9, scores)))
        for name, scores in suites.probes(task).items()
    }


def mean(figures: list[Figures]) -> Figures:
    names = dict.fromkeys(name for each in figures for name in each)
    return {name: np.mean([each[name] for each in figures if name in each]) for name in names}


def print_table(title: str, rows: dict[str, Figures]) -> None:
    columns = list(next(iter(rows.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in rows.items():
        print(
            f"| {name} | {' | '.join(f'{row.get(c, np.nan):.3f}' for c in columns)} |", flush=True
        )


def report(tasks: dict[str, list[Task]]) -> None:
    said: list[np.ndarray] = []
    for title, measure in (
        ("No answers", unanswered),
        ("AP of the probes", probed),
        ("20 answers", lambda task: answered(task, said)),
    ):
        print_table(title, {name: mean([*map(measure, some)]) for name, some in tasks.items()})
    relevance, truth = np.concatenate(said, 1)
    bins = np.minimum(5 * relevance, 4).astype(int)
    rows = {
        f"{b / 5:.1f} to {(b + 1) / 5:.1f}": {
            "mean relevance": relevance[bins == b].mean(),
            "share relevant": truth[bins == b].mean(),
        }
        for b in np.unique(bins)
    }
    print_table("Calibration after 20 answers", rows)


def ablate(tasks: dict[str, list[Task]]) -> None:
    rows = {}
    for name, (target, value) in ABLATIONS.items():
        with patch(f"relevance_gpu.scorers.relevance.{target}", value):
            rows[name] = mean([mean([*map(unanswered, some)]) for some in tasks.values()])
    print_table("Mean over suites", rows)


def gather(folder: Path, sets: list[Path], part: str) -> dict[str, list[Task]]:
    tasks = {}
    for name, suite in suites.SUITES.items():
        for encoder in ("", "clip"):
            file = folder / f"{suite['file']}{encoder and '-'}{encoder}.npz"
            if suite["part"] == part and file.exists():
                data = suites.load(folder, name, encoder)
                for size in (suites.large, suites.small):
                    tasks[", ".join(filter(None, [name, encoder, size.__name__]))] = [*size(data)]
    tasks |= {each.name: [*suites.in_the_field(each, part)] for each in sets}
    return {name: some for name, some in tasks.items() if some}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--field", type=Path, nargs="+", default=[])
    parser.add_argument("--part", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--ablate", action="store_true", help="switch each step off in turn")
    arguments = parser.parse_args()
    (ablate if arguments.ablate else report)(
        gather(arguments.folder, arguments.field, arguments.part)
    )
