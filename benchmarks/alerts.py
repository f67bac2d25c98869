"""How the `scene` scorer's alerts behave on the batches that users meet."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from episodes import Episode, episodes, load, parser, print_table
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu import RelevanceDetector

Figures = dict[str, float]


def threshold(episode: Episode) -> Figures:
    """The stored threshold against the best one, and a batch with nothing relevant."""
    points, test, relevant = episode.data.points, episode.test, episode.relevant
    detector = episode.fit(RelevanceDetector(scorer="scene"))
    result, truth = detector.triage(points[test]), relevant[test]
    hits = truth[result.relevance.argsort(descending=True)].cumsum()
    best = (2 * hits / (np.arange(1, len(test) + 1) + truth.sum())).max()
    called = result.relevant.numpy()
    quiet = detector.triage(points[test[~truth]])
    return {
        "F1, as a share of the best": 2
        * (called & truth).sum()
        / (called.sum() + truth.sum())
        / best,
        "quiet day: share raising OOD_R": quiet.bucket.count("OOD_R") / len(quiet.bucket),
    }


def false_alarms(episode: Episode) -> Figures:
    """The rate reached when 200 of the irrelevant test images serve as the negatives."""
    points, rows = episode.data.points, episode.rng.permutation(episode.test)[:4000]
    negatives = rows[~episode.relevant[rows]][:200]
    rows = np.setdiff1d(rows, negatives)
    detector = episode.fit(RelevanceDetector(scorer="scene"), negatives=points[negatives])
    batch, irrelevant = detector.prepare(points[rows]), ~episode.relevant[rows]
    results = {rate: detector.triage(batch, false_alarm_rate=rate) for rate in (0.01, 0.05)}
    return {f"asked for {r}": results[r].relevant[irrelevant].float().mean() for r in results}


def convoy(episode: Episode) -> Figures:
    """Recall on the unknown relevant images, in the mixed batch and with nothing else there."""
    data, test = episode.data, episode.test
    wanted = (episode.relevant & ~data.among(episode.known))[test]
    others = episode.rng.choice(np.unique(data.labels[~episode.relevant]), 3, replace=False)
    rows = episode.train | (data.train & data.among(others))
    detectors = {
        "background": episode.fit(
            RelevanceDetector(scorer="scene"), background=_background(episode)
        ),
        "3 irrelevant classes": RelevanceDetector(scorer="scene").fit(
            data.points[rows], data.labels[rows], episode.known
        ),
    }
    figures = {}
    for name, detector in detectors.items():
        mixed = detector.triage(data.points[test]).relevant[wanted]
        alone = detector.triage(data.points[test[wanted]]).relevant
        figures[f"{name}: recall, mixed"] = float(mixed.float().mean())
        figures[f"{name}: recall, convoy"] = float(alone.float().mean())
    return figures


def independent(episode: Episode) -> Figures:
    detector = episode.fit(RelevanceDetector(scorer="scene"), background=_background(episode))
    batch = episode.data.points[episode.test]
    return {
        f"{name}: AP": episode.ranking(detector.triage(batch, alone).relevance, episode.test)[1]
        for name, alone in (("batch mode", False), ("independent", True))
    }


def feedback(episode: Episode) -> Figures:
    """Twenty answers on images that the detector picks, scored on the other images."""
    detector, test, figures = episode.fit(RelevanceDetector(scorer="scene")), episode.test, {}
    batch = detector.prepare(episode.data.points[test])
    before = detector.triage(batch).relevance
    for rounds in (1, 4):
        for _ in range(rounds):
            rows = detector.suggest(batch, 20 // rounds)
            detector.add_feedback(batch.points[rows], episode.relevant[test][rows])
        rest = (detector.answers(batch) < 0).numpy()
        old, new = (
            episode.ranking(scores[rest], test[rest])[1]
            for scores in (before, detector.triage(batch).relevance)
        )
        figures |= {
            f"{rounds} × {20 // rounds}: AP before": old,
            f"{rounds} × {20 // rounds}: AP after": new,
        }
        while detector.undo():
            pass
    return figures


def needle(episode: Episode) -> Figures:
    """How many are in the top 100 when 0.1% of the batch is relevant, and unknown."""
    data, test, relevant = episode.data, episode.test, episode.relevant
    hay = test[~relevant[test]]
    unknown = test[(relevant & ~data.among(episode.known))[test]]
    rows = np.concatenate([hay, episode.rng.choice(unknown, max(1, round(len(hay) / 999)), False)])
    batch = normalize(data.points[rows])
    means = [normalize(data.points[data.train & data.among([c])]).mean(0) for c in episode.known]
    centred = normalize(batch - batch.mean(0)) @ normalize(torch.stack(means) - batch.mean(0)).T
    scores = {
        "default": episode.fit(RelevanceDetector(scorer="scene"))
        .triage(data.points[rows])
        .relevance,
        "cosine kNN": episode.cosine_knn(rows),
        "centred cosine": centred.mean(1),
    }
    return {name: relevant[rows][s.topk(100).indices].sum() for name, s in scores.items()}


def unlike(episode: Episode) -> Figures:
    """Average precision for two groups at once, against the mean of each one's alone."""
    data, test = episode.data, episode.test
    names = [name for name, group in data.groups.items() if group != episode.group]
    group = data.groups[episode.rng.choice(names)]
    other = replace(episode, group=group, known=episode.rng.choice(group, 2, False).tolist())
    both = replace(episode, group=episode.group + group, known=episode.known + other.known)

    def precision(task: Episode, detector: RelevanceDetector) -> float:
        return task.ranking(detector.triage(data.points[test]).relevance, test)[1]

    return {
        "each alone": np.mean(
            [precision(e, e.fit(RelevanceDetector(scorer="scene"))) for e in (episode, other)]
        ),
        "both": precision(both, both.fit(RelevanceDetector(scorer="scene"))),
        "both, in one folder": precision(
            both, RelevanceDetector(scorer="scene").fit(data.points[both.train])
        ),
    }


def _background(episode: Episode) -> Tensor:
    """Training images of every class, relevant ones among them, but not the known examples."""
    return episode.data.points[episode.data.train & ~episode.train]


STUDIES = {
    f.__name__: f for f in (threshold, false_alarms, convoy, independent, feedback, needle, unlike)
}

if __name__ == "__main__":
    options = parser(__doc__, repeats=1)
    options.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    arguments = options.parse_args()
    loaded = load(arguments.file, arguments.groups)
    for study in arguments.only:
        table = defaultdict(list)
        for drawn in episodes(loaded, arguments.repeats):
            for label, figure in STUDIES[study](drawn).items():
                table[label].append((figure,))
        print_table(study, ["mean ± std"], table)
