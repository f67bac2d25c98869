"""What the default threshold flags under each scorer, with and without calibration.

Each known class has ten examples. A batch has 15 test images of each class of the group, and of
each of 40 other classes. A background has 200 training images of other classes.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from episodes import Episode, episodes, load, parser, print_table
from torch import Tensor

from relevance_gpu import RelevanceDetector


def cosine(batch: Tensor, known: Tensor, relevant: Tensor) -> Tensor:
    return torch.cosine_similarity(batch, known[relevant].mean(0))


SCORERS: dict[str, dict[str, Any]] = {
    "wasserstein, uncalibrated": {"distance": "wasserstein", "calibrated": False},
    "wasserstein": {"distance": "wasserstein"},
    "euclidean, uncalibrated": {"distance": "euclidean", "calibrated": False},
    "euclidean": {"distance": "euclidean"},
    "own: cosine to the mean": {"scorer": cosine},
}


def flagged(episode: Episode) -> dict[str, tuple[float, ...]]:
    """The shares of the kin and of the rest that are alerts: with no background, and with one."""
    data, rng = episode.data, episode.rng

    def first(classes: list[str], count: int, among: np.ndarray) -> np.ndarray:
        return np.concatenate([np.flatnonzero(among & (data.labels == c))[:count] for c in classes])

    others = rng.choice(np.setdiff1d(data.labels, episode.group), 40, replace=False).tolist()
    train, test = (
        first(episode.known, 10, data.train),
        first(episode.group + others, 15, ~data.train),
    )
    usual = data.points[rng.choice(np.flatnonzero(data.train & ~episode.relevant), 200, False)]
    kin, rest = (episode.relevant & ~data.among(episode.known))[test], ~episode.relevant[test]
    found: dict[str, tuple[float, ...]] = defaultdict(tuple)
    for name, settings in SCORERS.items():
        for background in (None, usual):
            detector = RelevanceDetector(**settings)
            detector.fit(data.points[train], data.labels[train], background=background)
            alert = np.array(detector.triage(data.points[test]).bucket) == "OOD_R"
            found[name] += alert[kin].mean(), alert[rest].mean()
    return found


if __name__ == "__main__":
    arguments, rows = parser(__doc__, repeats=2).parse_args(), defaultdict(list)
    for each in episodes(load(arguments.file, arguments.groups), arguments.repeats):
        for scorer, shares in flagged(each).items():
            rows[scorer].append(shares)
    print_table("Alerts", ["kin", "rest", "kin, with a background", "rest, with one"], rows)
