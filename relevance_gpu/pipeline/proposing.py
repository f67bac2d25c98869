"""A name for each event that has none, with like events grouped under one.

A kernel ridge regression from the model's examples scores each event for each class. What scores
low for all of them is grouped by average linkage, and takes its name from the vocabulary.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from relevance_gpu.data.records import split_row
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.finders.events import Spread
from relevance_gpu.ops.tensors import full_precision, group_means
from relevance_gpu.store.run import StoredRun
from relevance_gpu.vocabulary.tree import NONE, kind_of, things

NOTHING = "nothing"
"""The name of a box that shows only scenery."""

_SHARES = 0.5, 0.25, 0.25  # of an object's looks, its setting and its names in a distance
_REACH = 0.6  # the distance over which likeness falls by e, where unrelated things are 1 apart
_RIDGE = 0.1
_USUAL, _USUAL_WEIGHT = 300, 30.0  # events that count as of no class, and their weight in all
_RECOGNISED, _PLAUSIBLE = 0.4, 0.25  # the score from which an event, or a group, takes a class
_CERTAIN = 0.7  # the same, for an event that the model takes for something new
# Unrecognised events are one group within so many times the usual distance to a nearest neighbour,
# and within these bounds. Things that vary little can be told apart at a shorter distance.
_STEPS, _ALIKE = 4, (0.15, 0.45)
_EXAMPLES = 1500  # the latest of each class, in all


@dataclass(frozen=True)
class Proposal:
    name: str | None
    """None if nothing suggests one."""
    rows: np.ndarray
    """Each event's most typical row. The surest events come first."""
    recognised: bool
    """Whether each is like the examples of that class."""


@full_precision
def propose(
    run: StoredRun,
    detector: RelevanceDetector,
    rows: np.ndarray,
    unknown: np.ndarray,
    ruled_out: Mapping[int, Collection[str | None]],
) -> list[Proposal]:
    """Group the events of `rows`: the recognised first, and the larger groups before the smaller.

    `unknown` says which of the rows the model takes for new things. `ruled_out` gives, by
    event, the names that a person has turned down.
    """
    events, places = np.unique(run.event[rows], return_inverse=True)
    views = _views(run.embeddings[rows], detector)
    means = [normalize(group_means(v, torch.from_numpy(places), len(events))) for v in views]
    typicality = sum((v * mean[places]).sum(1) for v, mean in zip(views, means, strict=True))
    order = np.argsort(-np.asarray(typicality), kind="stable")
    shown = rows[order[np.unique(places[order], return_index=True)[1]]]

    scales = _scales(means[0], detector)
    points = _joined(means, scales)
    scores = _scores(points, scales, detector)
    for place, event in enumerate(events.tolist()):
        scores[place, :-1][np.isin(detector.classes, [*filter(None, ruled_out.get(event, ()))])] = 0
    best, sure = scores.argmax(1), scores.max(1)
    recognised = sure >= np.where(np.bincount(places, ~unknown) > 0, _RECOGNISED, _CERTAIN)

    proposals, names = [], run.rows["name"].take(rows).to_numpy()
    for number in np.unique(best[recognised]):
        members = np.flatnonzero((best == number) & recognised)
        members = members[np.argsort(-sure[members], kind="stable")]
        proposals.append(Proposal(detector.classes[number], shown[members], True))
    for members in _alike(points, np.flatnonzero(~recognised)):
        refused = {name for event in events[members] for name in ruled_out.get(event, ())}
        mean = scores[members].mean(0)
        offers = [detector.classes[mean.argmax()]] if mean.max() >= _PLAUSIBLE else []
        offers += _called(names[np.isin(places, members)], detector.classes)
        name = next((offer for offer in offers if offer not in refused), None)
        proposals.append(Proposal(name, shown[members], False))
    return sorted(proposals, key=lambda each: (not each.recognised, -len(each.rows)))


def _views(points: Tensor, detector: RelevanceDetector) -> list[Tensor]:
    """The looks, the setting and the roots of the names' probabilities, each of length 1 or 0."""
    settings, words = detector.settings, detector.vocabulary
    looks, setting, meaning = split_row(points.float().cpu(), settings.views, settings.meaning)
    roots = looks[:, :0]
    if words is not None and meaning is not None:
        logits = words.logits(meaning.to(words.texts)).cpu()
        roots = (logits / 2).softmax(1).sqrt() * meaning.any(1, keepdim=True)
    return [normalize(looks), normalize(looks[:, :0] if setting is None else setting), roots]


def _scales(looks: Tensor, detector: RelevanceDetector) -> list[float]:
    """What each view is multiplied by, so that unrelated things are about 1 apart in all."""
    spread = Spread(detector.known_looks, detector.info.encoder)
    spread.add(looks)
    present = np.array([True, detector.settings.views > 1, detector.vocabulary is not None])
    shares = _SHARES * present / (_SHARES @ present)
    return np.sqrt(shares / [float(spread), float(spread), 1]).tolist()


def _joined(views: list[Tensor], scales: list[float]) -> Tensor:
    return torch.cat([scale * view for scale, view in zip(scales, views, strict=True)], 1)


def _distances(one: Tensor, other: Tensor) -> Tensor:
    return torch.cdist(one, other).square() / 2


def _scores(points: Tensor, scales: list[float], detector: RelevanceDetector) -> np.ndarray:
    """[N, classes + 1]: near 1 for an event's class, and near 0 far from every example.

    The last column, for no class, is 0. Whatever passes one camera is a little alike, and a single
    class has no other to be told from. So the events themselves count, weakly, as being of none,
    and less so the more classes there are.
    """
    labels, count = detector.known_labels.cpu(), len(detector.classes)
    if not count:
        return np.zeros((len(points), 1))
    each = max(_EXAMPLES // count, 1)
    taken = torch.cat([(labels == number).nonzero()[-each:, 0] for number in range(count)])
    known = _joined(_views(detector.known[taken], detector), scales)
    usual = points[:: -(-len(points) // _USUAL)]
    anchors, targets = torch.cat([known, usual]), one_hot(labels[taken], count + 1).float()
    ridge = torch.tensor(
        [_RIDGE] * len(known) + [len(usual) * count**2 / _USUAL_WEIGHT] * len(usual)
    )
    kernel = (-_distances(anchors, anchors) / _REACH).exp() + ridge.diag()
    weights = torch.linalg.solve(kernel, pad(targets, (0, 0, 0, len(usual))))
    return ((-_distances(points, anchors) / _REACH).exp() @ weights).numpy()


def _alike(points: Tensor, among: np.ndarray) -> list[np.ndarray]:
    """Groups of those points, each with its most typical member first."""
    if len(among) < 2:
        return [among] if len(among) else []
    distances = _distances(points[among], points[among]).double().numpy()
    tree = linkage(distances[np.triu_indices(len(among), 1)], "average")
    step = np.median(np.partition(distances, 1)[:, 1])
    labels = fcluster(tree, np.clip(_STEPS * step, *_ALIKE), "distance")
    groups = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return [among[g[np.argsort(distances[np.ix_(g, g)].sum(1), kind="stable")]] for g in groups]


def _called(names: np.ndarray, classes: list[str]) -> list[str]:
    """The vocabulary's `names`, commonest first. A class that means the same stands in for one."""
    tree = things()
    meant = {tree.find_kind(name): name for name in classes}
    meant.pop(NONE, None)
    nothing = meant.get(tree.find(NOTHING), NOTHING)
    tally = Counter(
        nothing if kind_of(name) == "scenery" else meant.get(tree.find(name), name)
        for name in filter(None, names)
    )
    return [name for name, _ in tally.most_common()]
