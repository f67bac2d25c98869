"""One model of relevance and novelty, from the scene and all that the user has said."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from relevance_gpu.ops.tensors import sample, unit
from relevance_gpu.scorers.knowledge import Knowledge
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.scorers.relevance.answers import IRRELEVANT, PINS, Correction, Described
from relevance_gpu.scorers.relevance.bar import Bar
from relevance_gpu.scorers.relevance.contrast import Contrast
from relevance_gpu.scorers.relevance.evidence import Evidence, families, likeliest, merged, phrases
from relevance_gpu.scorers.relevance.examples import Examples
from relevance_gpu.scorers.relevance.scene import Placed, Scene

_TILE_ROWS = {"cpu": 4096, "cuda": 65_536}


@dataclass(frozen=True)
class Reading:
    """What a model makes of some images before any answer."""

    described: Described
    novelty: Tensor
    unknown: Tensor
    nearest_class: Tensor
    ceiling: Tensor
    """The most relevance that answers can give: ½ for a member of an irrelevant class."""


class Model:
    """Reads any image on its own. `scenes` has one for each view: the object, then its frame."""

    def __init__(
        self, scenes: list[Scene], knowledge: Knowledge, examples: Examples, keep: float, seed: int
    ) -> None:
        self.scenes, self.knowledge, self.examples = scenes, knowledge, examples
        self.placed = self._place(examples.points)
        damped = [
            normalize(scene.damped(placed.directions))
            for scene, placed in zip(scenes, self.placed, strict=True)
        ]
        self.evidence = [
            Evidence(scene, self._targets(scene, placed, damped[0]))
            for scene, placed in zip(scenes, self.placed, strict=True)
        ]
        self.contrast: Contrast | None = None
        if len(examples.owners):
            self.contrast = Contrast(scenes[0], self.placed[0], damped, examples, keep)
        self.bar = self._expand()
        self.irrelevant: Correction | None = None
        if len(examples.irrelevant) + len(knowledge.negatives):
            self.irrelevant = self._learn_irrelevant(sample(knowledge.negatives, IRRELEVANT, seed))
        self._answers: tuple[Knowledge, Correction] | None = None

    def read(self, points: Tensor) -> Reading:
        tiles = points.split(_TILE_ROWS.get(points.device.type, _TILE_ROWS["cpu"]))
        views = (unit(tile.unflatten(1, (len(self.scenes), -1))) for tile in tiles)
        return self._read(map(self._place, views))

    def read_scene(self, last: int) -> Reading:
        """Like `read` for the `last` images of the scene, which have been placed already."""
        return self._read([[scene.sample[-last:] for scene in self.scenes]])

    def _read(self, tiles: Iterable[list[Placed]]) -> Reading:
        described, judged = [], []
        for placed in tiles:
            described.append(self._describe(placed))
            if self.contrast:
                judged.append(self.contrast(placed[0]))
        whole = Described.joined(described)
        if self.irrelevant:
            whole = self.irrelevant(whole)
        if self.contrast is None:
            ones = torch.ones_like(whole.prior)
            return Reading(whole, ones, ones.bool(), -ones.long(), ones)
        novelty, nearest = map(torch.cat, zip(*judged, strict=True))
        unknown = novelty > self.contrast.standard.bar
        matters = self.knowledge.relevant[nearest]
        prior = torch.where(matters > unknown, whole.prior.relu(), whole.prior)  # even odds or more
        ceiling = torch.where(matters | unknown, 1.0, 0.5)
        return Reading(replace(whole, prior=prior), novelty, unknown, nearest, ceiling)

    def answered(self, images: Described, knowledge: Knowledge) -> Described:
        """`images` with the answers of `knowledge` taken in."""
        if len(knowledge.answers) == 0:
            return images
        if self._answers is None or self._answers[0] is not knowledge:
            placed = self._place(unit(knowledge.answered.unflatten(1, (len(self.scenes), -1))))
            told = self._pins, self._read([placed]).described, placed[0].directions
            self._answers = knowledge, Correction.of_answers(*told, knowledge.answers)
        return self._answers[1](images)

    @cached_property
    def _pins(self) -> Described:
        pins = self._known(self.examples.relevant[:PINS])
        return self.irrelevant(pins) if self.irrelevant else pins

    def _expand(self) -> Bar:
        """Let the likeliest new images of the scene join the targets, and return the bar."""
        scene = self.scenes[0]
        new = torch.ones_like(scene.weights, dtype=torch.bool)
        typical = ~new
        if self.contrast:
            novelty, nearest = self.contrast(scene.sample)
            new = novelty > self.contrast.standard.sure
            typical = self.knowledge.relevant[nearest] & (novelty < self.contrast.standard.middle)
        weights = likeliest(_over_views([e.of_sample for e in self.evidence]), new)
        for evidence in self.evidence:
            evidence.expand(weights)
        found = _over_views([e.of_sample for e in self.evidence])
        return Bar(found, weights, scene.weights, typical)

    def _place(self, points: Tensor) -> list[Placed]:
        return [scene.place(v) for scene, v in zip(self.scenes, points.unbind(1), strict=True)]

    def _targets(self, scene: Scene, placed: Placed, damped: Tensor) -> Tensor:
        targets, examples, knowledge = [], self.examples, self.knowledge
        if len(rows := examples.relevant):
            found = families(scene, placed[rows], damped[rows], examples.weights, examples.families)
            targets.append(found)
        if len(knowledge.prompts):
            targets.append(phrases(scene, knowledge.prompts, knowledge.negative_prompts))
        return merged(scene, *targets) if len(targets) > 1 else targets[0]

    def _describe(self, placed: list[Placed]) -> Described:
        margins = [self._margins(*pair) for pair in zip(self.evidence, placed, strict=True)]
        prior = (tuned.SLOPE * _over_views(margins)).logsumexp(1)
        features = [normalize(view.features) for view in placed]
        joined = features[0] if len(features) == 1 else torch.cat(features, 1) / 2**0.5
        # The constant cue lets the answers move the bar.
        cues = pad(torch.cat(margins, 1), (1, 0), value=tuned.BAR)
        return Described(prior, joined, cues)

    def _margins(self, evidence: Evidence, placed: Placed) -> Tensor:
        """How far images pass their best target's bar: a column for examples, one for words."""
        sizes = [self.examples.families, len(self.knowledge.prompts)]
        kinds = self.bar(evidence(placed), evidence.alone(placed)).split(sizes, 1)
        return torch.stack([kind.amax(1) for kind in kinds if kind.shape[1]], 1)

    def _known(self, rows: Tensor) -> Described:
        return self._describe([view[rows] for view in self.placed]).without_cues()

    def _learn_irrelevant(self, negatives: Tensor) -> Correction:
        no = self.examples.irrelevant[:IRRELEVANT]
        yes = self.examples.relevant[: max(len(no) + len(negatives), PINS)]
        parts = [self._known(torch.cat([yes, no]))]
        if len(negatives):
            parts.append(self.read(negatives).described)
        return Correction.of_irrelevant(Described.joined(parts), len(yes))


def _over_views(views: list[Tensor]) -> Tensor:
    """An object and its frame count alike, until answers say otherwise."""
    return views[0] if len(views) == 1 else (views[0] + views[1]) / 2
