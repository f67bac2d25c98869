"""The verdict on one object, from the model alone: its names, its looks and the answers."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad, softplus

from relevance_gpu.data.records import split_row
from relevance_gpu.ops.tensors import sample, unit
from relevance_gpu.scorers.knowledge import Knowledge
from relevance_gpu.scorers.relevance import tuned
from relevance_gpu.scorers.relevance.answers import (
    IRRELEVANT,
    PINS,
    Correction,
    Described,
    Nearness,
)
from relevance_gpu.scorers.relevance.evidence import Evidence, families
from relevance_gpu.scorers.relevance.examples import Examples
from relevance_gpu.scorers.relevance.names import NameReader, Said
from relevance_gpu.scorers.relevance.recognition import Recogniser, Traits
from relevance_gpu.scorers.relevance.scene import Placed, Scene
from relevance_gpu.scorers.settings import Settings

_TILE_ROWS = {"cpu": 4096, "cuda": 65_536}
_DISMISSED = 0.49  # the most relevance of a member of an irrelevant class
_NO_SIGN = -8.0  # the log-odds of an object that nothing speaks for


@dataclass(frozen=True)
class Verdict:
    """What the model makes of some objects before any answer."""

    described: Described
    novelty: Tensor
    unknown: Tensor
    nearest_class: Tensor
    namesake: Tensor
    """As in `Scores`."""
    ceiling: Tensor
    """The most relevance that it can have. A negative prompt or an irrelevant class lowers it."""


class Judge:
    """Reads each object on its own. `scene` holds only what came with the fit."""

    def __init__(
        self, scene: Scene, knowledge: Knowledge, examples: Examples, settings: Settings, seed: int
    ) -> None:
        self.scene, self.knowledge, self.settings = scene, knowledge, settings
        self._known = known = knowledge.known[examples.rows]
        self._relevant, labels = examples.relevant, knowledge.labels[examples.rows]
        meaning = split_row(known, settings.views, settings.meaning)[2]
        self.names: NameReader | None = None
        named = [False] * len(knowledge.classes)
        if knowledge.vocabulary is not None and meaning is not None:
            self.names = NameReader(knowledge.vocabulary, knowledge, meaning, labels)
            named = [bool(each.kin) for each in self.names.classes]
        self.by_names = self.names is not None and all(
            has or not flag for has, flag in zip(named, knowledge.relevant.tolist(), strict=True)
        )
        """Whether names speak for everything that matters."""

        usual = len(examples.irrelevant) + len(knowledge.background) + len(knowledge.negatives)
        self._share = tuned.SHARE if usual else tuned.SHARE_IN_DOUBT
        self.evidence: Evidence | None = None
        self.recogniser: Recogniser | None = None
        if len(known):
            placed, said = self._place(known)
            self._by_roots = said is not None and bool(said.heard.all())
            traits = self._traits(placed, said)
            self.recogniser = Recogniser(traits, examples, settings)
        if len(rows := examples.relevant):
            damped = traits.likeness[0][rows]
            targets = families(scene, placed[rows], damped, examples.weights, examples.families)
            self.evidence = Evidence(scene, targets)
            self._own = self.evidence(placed[rows]).amax(1).mean().clamp_min(1e-3)
            self._unnamed = ~torch.tensor(named).to(rows.device)[labels[rows[: len(targets)]]]

        self.irrelevant: Correction | None = None
        no = [
            known[examples.irrelevant[:IRRELEVANT]],
            sample(knowledge.negatives, IRRELEVANT, seed),
        ]
        if count := sum(map(len, no)):
            yes = known[rows[: max(count, PINS)]]
            told = self._describe(*self._place(torch.cat([yes, *no])))
            self.irrelevant = Correction.of_irrelevant(told, len(yes))
        self._answers: tuple[Knowledge, Correction] | None = None

    def read(self, points: Tensor) -> Verdict:
        tiles = points.split(_TILE_ROWS.get(points.device.type, _TILE_ROWS["cpu"]))
        described, *rest = zip(*(vars(self._read(tile)).values() for tile in tiles), strict=True)
        return Verdict(Described.joined([*described]), *map(torch.cat, rest))

    def answered(
        self, objects: Described, knowledge: Knowledge, kept: Nearness | None = None
    ) -> Described:
        """`objects` with the answers of `knowledge` taken in."""
        if len(knowledge.answers) == 0:
            return objects
        if self._answers is None or self._answers[0] is not knowledge:
            asked = self.read(knowledge.answered).described
            looks = split_row(knowledge.answered, self.settings.views, self.settings.meaning)[0]
            directions = normalize(unit(looks) - self.scene.centre)
            told = self._pins or asked[:0], asked, directions, knowledge.answers
            self._answers = knowledge, Correction.of_answers(*told)
        return self._answers[1](objects, kept)

    @cached_property
    def _pins(self) -> Described | None:
        rows = self._known[self._relevant[:PINS]]
        return self.read(rows).described.without_cues() if len(rows) else None

    def _read(self, points: Tensor) -> Verdict:
        placed, said = self._place(points)
        described = self._describe(placed, said)
        if self.irrelevant:
            described = self.irrelevant(described)
        ones = torch.ones_like(described.prior)
        ceiling = ones if said is None else 1 - said.unwanted
        if self.recogniser is None:
            return Verdict(described, ones, ones.bool(), -ones.long(), ~ones.bool(), ceiling)
        novelty, nearest = self.recogniser(self._traits(placed, said))
        unknown = novelty > self.recogniser.standard.bar
        namesake = torch.zeros_like(unknown)
        if said is not None:
            unknown |= said.barred.gather(1, nearest[:, None])[:, 0]
            namesake = (said.namesake & ~said.barred).gather(1, nearest[:, None])[:, 0]
        matters, prior = self.knowledge.relevant[nearest], described.prior
        prior = torch.where(matters > unknown, softplus(prior), prior)  # even odds or more
        ceiling = torch.where(matters > unknown, 1, ceiling * torch.where(unknown, 1, _DISMISSED))
        return Verdict(
            replace(described, prior=prior), novelty, unknown, nearest, namesake, ceiling
        )

    def _place(self, points: Tensor) -> tuple[Placed, Said | None]:
        looks, _, meaning = split_row(points, self.settings.views, self.settings.meaning)
        said = None if self.names is None or meaning is None else self.names(meaning)
        return self.scene.place(unit(looks)), said

    def _traits(self, placed: Placed, said: Said | None) -> Traits:
        looks = normalize(self.scene.damped(placed.directions))
        if said is None:
            return Traits([looks], looks.new_zeros(len(looks), len(self.knowledge.classes)))
        return (
            Traits([looks, said.roots], said.credit)
            if self._by_roots
            else Traits([looks], 0 * said.credit)
        )

    def _describe(self, placed: Placed, said: Said | None) -> Described:
        """Names say which kind, and looks add a little. Where names fail, looks decide."""
        features = normalize(
            torch.cat([placed.directions * self.scene.plain.sqrt(), placed.features], 1)
        )
        prior = torch.full_like(features[:, 0], _NO_SIGN)
        looks, unnamed = torch.zeros_like(prior), prior
        if self.evidence:
            margins = self.evidence(placed) / self._own - self._share
            looks = margins.amax(1)
            prior = tuned.LOOKS_ALONE * looks
            unnamed = tuned.LOOKS_ALONE * margins.masked_fill(~self._unnamed, -torch.inf).amax(1)
        cues = pad(looks[:, None] * tuned.LOOKS_CUE, (1, 0), value=tuned.BAR_CUE)
        if said is None:
            return Described(prior, features, cues)
        named = (said.odds + tuned.LOOKS_BESIDE * looks).maximum(unnamed)
        cues = torch.cat([cues, tuned.GROUP_CUE * said.groups], 1)
        return Described(torch.where(said.heard, named, prior), features, cues)
