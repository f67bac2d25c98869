"""What a detector has been told: its examples and answers, with undo, saving and loading."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from relevance_gpu.detector.info import ModelInfo
from relevance_gpu.detector.inputs import as_rows, as_text, optional_rows
from relevance_gpu.detector.origins import Rows, unknown_origins
from relevance_gpu.errors import InputError, require_among
from relevance_gpu.ops.tensors import as_points, sample, with_float64
from relevance_gpu.scorers.knowledge import Knowledge
from relevance_gpu.scorers.registry import scorer_for
from relevance_gpu.scorers.relevance.by_scene import STORED_IMAGES
from relevance_gpu.scorers.settings import PRESETS, Settings, require_count, require_share
from relevance_gpu.store.model import State, read_model, upgraded, write_model
from relevance_gpu.vocabulary.phrases import Phrase, Words
from relevance_gpu.vocabulary.vocabulary import Vocabulary

_FITTED = ("known", "known_labels", "background", "negatives", "prompts", "negative_prompts")
_TENSORS = (
    *_FITTED,
    "answered",
    "answered_yes",
    "answered_origins",
    "added_origins",
    "replaced",
    "texts",
)


class Memory(nn.Module):
    """It holds what it was told and nothing derived, so classes and answers can be taken back."""

    known: Tensor  # [K, D]
    known_labels: Tensor  # [K], places in `classes`
    background: Tensor
    negatives: Tensor
    prompts: Tensor
    negative_prompts: Tensor
    answered: Tensor  # [A, D]
    answered_yes: Tensor  # [A], bool
    answered_origins: Tensor  # [A, 5]
    added_origins: Tensor  # of the last rows of `known`, which `add_class` gave
    replaced: Tensor  # the rows of `known` that `correct_example` took out, oldest first
    texts: Tensor  # the vocabulary's

    def __init__(self, seed: int = 0, **settings: Any) -> None:
        super().__init__()
        require_count(seed, "seed", least=0)
        self.seed, self.settings = int(seed), Settings.of(settings)
        scorer_for(self.settings)
        self.classes: list[str] = []
        self.relevant: list[str] = []
        self.info = ModelInfo()
        self.phrases: tuple[Phrase, ...] = ()
        self.negative_phrases: tuple[Phrase, ...] = ()
        self._vocabulary: Vocabulary | None = None
        self._history: list[dict[str, Any]] = []  # the state before each addition
        self._fit: object | None = None
        self._knowledge: dict[tuple[bool, bool], tuple[int, Knowledge]] = {}
        self.revision = 0
        """Goes up whenever the detector is told something, or takes it back."""
        for name in _TENSORS:
            self.register_buffer(name, torch.empty(0, 0), persistent=False)

    @classmethod
    def preset(cls, name: str, seed: int = 0, **overrides: Any) -> Self:
        """A detector with the settings of `default`, `thesis` or `thesis-full`."""
        require_among([name], PRESETS, "preset")
        return cls(seed, **PRESETS[name] | overrides)

    @property
    def threshold(self) -> float:
        """The stored relevance from which an image is relevant."""
        return self.settings.threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        require_share(value, "threshold", ends=True)
        self.settings = replace(self.settings, threshold=float(value))

    @property
    def vocabulary(self) -> Vocabulary | None:
        """The names that the model reads its rows' meaning with, if it has any."""
        if self._vocabulary is not None:
            self._vocabulary = self._vocabulary.to(self.texts.device)
        return self._vocabulary

    @property
    def fitted(self) -> bool:
        return self._fit is not None

    @property
    def additions(self) -> int:
        """How many changes since `fit` there are for `undo` to take back."""
        return len(self._history)

    @property
    def amendments(self) -> list[dict[str, Any]]:
        """What `amend` was given, oldest first."""
        return [state["amendment"] for state in self._history if "amendment" in state]

    @property
    def history(self) -> Sequence[Mapping[str, Any]]:
        """The state before each of those changes."""
        return self._history

    def copy(self) -> Self:
        """A detector with a history of its own. It shares the tensors, which nothing writes to."""
        other = copy(self)
        other._buffers, other._history = dict(self._buffers), list(self._history)
        other.info, other._knowledge = replace(self.info), {}
        return other

    def fit(
        self,
        embeddings: Any,
        labels: Any = None,
        relevant: Any = None,
        background: Any = None,
        negatives: Any = None,
        prompts: Any = None,
        negative_prompts: Any = None,
        words: Words | None = None,
    ) -> Self:
        """Learn the known classes, and forget everything learnt before.

        Args:
            embeddings: Known images [N, D]; None if there are only `prompts`.
            labels: Their classes, compared as text. None makes them one class.
            relevant: The classes that matter. None means all.
            background: Unlabelled images of the usual kind; some may be relevant.
            negatives: Images from the same place that are known to be irrelevant.
            prompts: Text embeddings [T, D] that describe what matters.
            negative_prompts: Text embeddings that describe what does not.
            words: A vocabulary, with prompts in its terms. Each row then ends in its meaning.
        """
        kind, views = scorer_for(self.settings), self.settings.views
        meaning = 0 if words is None else words.vocabulary.width
        if words is not None:
            if not kind.reads_names or prompts is not None or negative_prompts is not None:
                raise InputError("Words need the default scorer, and bring their own prompts.")
            prompts, negative_prompts = words.aims
        if not kind.reads_prompts and (prompts is not None or negative_prompts is not None):
            raise InputError("This scorer cannot read prompts. Use the default scorer and preset.")
        if words is not None and isinstance(embeddings, Tensor) and len(embeddings) == 0:
            known = embeddings.float()  # no examples, but they say how wide a row is
        elif embeddings is None and prompts is not None:
            known = as_points(prompts, "prompts")[:0].repeat(1, views)
        else:
            known = as_points(embeddings, "embeddings", directions=True)
        known = known.to(with_float64(known.device))
        if known.shape[1] <= meaning:
            raise InputError("With words, each row must be an object's looks and its meaning.")
        if (known.shape[1] - meaning) % views:
            raise InputError("With views=2, each row must be two embeddings of the same length.")
        names = ["relevant"] * len(known) if labels is None else as_text(labels)
        if len(names) != len(known):
            raise InputError(f"There are {len(known)} embeddings but {len(names)} labels.")
        classes = sorted(set(names))
        relevant = classes if relevant is None else as_text(relevant)
        require_among(relevant, classes, "class")
        if not relevant and prompts is None:
            raise InputError("No class is relevant. Name at least one.")
        images, texts = known[:0], known[:0, : meaning or known.shape[1] // views]
        extras = (
            optional_rows(background, "background", images, views, meaning),
            optional_rows(negatives, "negatives", images, views, meaning),
            optional_rows(prompts, "prompts", texts),
            optional_rows(negative_prompts, "negative_prompts", texts),
        )

        numbers = {name: number for number, name in enumerate(classes)}
        self.classes, self.relevant = classes, sorted(set(relevant))
        self.known = known.clone()
        self.known_labels = torch.tensor([numbers[n] for n in names]).to(known.device, torch.int64)
        self.background = sample(extras[0], STORED_IMAGES, self.seed)
        self.negatives, self.prompts, self.negative_prompts = extras[1:]
        self.answered, self.answered_yes = self.known[:0], self.known_labels[:0].bool()
        self.answered_origins = self.added_origins = unknown_origins(self.answered)
        self.replaced = self.known[:0]
        self._take(words)
        self._history, self._fit, self.revision = [], object(), self.revision + 1
        kind.precompute(self.knowledge(), self.settings, self.seed)
        return self

    def add_feedback(
        self, embeddings: Any, is_relevant: Any, origins: Tensor | None = None
    ) -> Self:
        """Learn from a yes or no for each image. Those images then score exactly 1 or 0."""
        rows = self._rows(embeddings, origins, "embeddings")
        given = np.ravel(is_relevant.cpu() if isinstance(is_relevant, Tensor) else is_relevant)
        if len(given) != len(rows.points) or not set(given.tolist()) <= {False, True}:
            raise InputError(
                f"is_relevant must hold one true or false for each of {len(rows.points)} rows."
            )
        self._remember()
        answers = torch.tensor(given.astype(bool)).to(rows.points.device)
        self.answered = torch.cat([self.answered, rows.points])
        self.answered_yes = torch.cat([self.answered_yes, answers])
        self.answered_origins = torch.cat([self.answered_origins, rows.origins])
        return self

    def add_class(
        self, name: str, embeddings: Any, relevant: bool = True, origins: Tensor | None = None
    ) -> Self:
        """Add a known class, or more examples of one, and say whether it matters."""
        rows = self._rows(embeddings, origins, "embeddings")
        return self.add_named(rows, [str(name)] * len(rows.points), {str(name): relevant})

    def add_named(self, rows: Rows, names: Sequence[str], matters: Mapping[str, bool]) -> Self:
        """Add examples of several classes in one step. `matters` says which of those do.

        An object that was added before moves to its new class, and a class that is left empty goes.
        """
        rows = self._rows(rows.points, rows.origins, "embeddings")
        if not all(name.strip() for name in names):
            raise InputError("A class needs a name.")
        fitted, classes = len(self.known) - len(self.added_origins), [*self.classes, *names]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(classes))}
        given = self.known_labels.new_tensor([numbers[name] for name in names])
        added = Rows(self.known[fitted:], self.added_origins)
        new, again = rows.last_in(added) < 0, added.last_in(rows)
        moved = (again >= 0).nonzero().ravel()
        labels = torch.cat([self.known_labels, given[new]])
        left, labels = labels.index_copy(0, fitted + moved, given[again[moved]]).unique(
            return_inverse=True
        )
        classes = np.array([*numbers], object)[left.tolist()].tolist()
        relevant = self._relevant_with(dict.fromkeys(numbers.keys() - classes, False) | {**matters})
        was = {"rows": (fitted + moved).tolist(), "classes": self.classes}
        was["labels"] = self.known_labels[fitted:].tolist()
        self._remember(**{"moved": was} if len(moved) else {})
        self.classes, self.known_labels = classes, labels
        self.relevant = [name for name in relevant if name in classes]
        self.known = torch.cat([self.known, rows.points[new]])
        self.added_origins = torch.cat([self.added_origins, rows.origins[new]])
        return self

    def amend(self, amendment: dict[str, Any]) -> Self:
        """Keep a person's correction of a run's objects, as JSON. It changes no score."""
        self._require_fitted()
        self._remember(amendment=amendment)
        return self

    def set_relevant(self, name: str, relevant: bool) -> Self:
        """Say whether a known class matters."""
        self._require_fitted()
        require_among([str(name)], self.classes, "class")
        matters = self._relevant_with({str(name): relevant})
        self._remember(name=str(name))
        self.relevant = matters
        return self

    def correct_example(self, row: int, embedding: Any) -> Self:
        """Put `embedding` [D] in the place of `known[row]`, as when its box was drawn again."""
        point = self._rows(torch.as_tensor(embedding).reshape(1, -1), None, "embedding").points[0]
        require_count(row, "row", least=0)
        if row >= len(self.known):
            raise InputError(f"There is no example {row}: the model has {len(self.known)}.")
        self._remember(row=int(row))
        self.replaced = torch.cat([self.replaced, self.known[row, None]])
        self.known = _with_row(self.known, row, point)
        return self

    def undo(self) -> bool:
        """Take back the last answers, class, relevance or correction. False if there was none."""
        if not self._history:
            return False
        before, fitted = self._history.pop(), len(self.known) - len(self.added_origins)
        known, answers = before["known"], before["answers"]
        if "row" in before:
            self.known = _with_row(self.known, before["row"], self.replaced[-1])
            self.replaced = self.replaced[:-1]
        if known < len(self.known):  # otherwise it stays the same tensor, and nothing is redone
            self.known, self.known_labels = self.known[:known], self.known_labels[:known]
        if was := before.get("moved"):  # the scorers' work on `known` no longer holds
            labels = self.known_labels[:fitted], self.known_labels.new_tensor(was["labels"])
            self.known, self.known_labels = self.known.clone(), torch.cat(labels)
            self.classes = was["classes"]
        self.added_origins = self.added_origins[: known - fitted]
        self.answered, self.answered_yes = self.answered[:answers], self.answered_yes[:answers]
        self.answered_origins = self.answered_origins[:answers]
        self.classes, self.relevant = self.classes[: before["classes"]], before["relevant"]
        self.revision += 1
        return True

    def save(self, path: str | Path) -> None:
        """Write one file of tensors and JSON, atomically."""
        self._require_fitted()
        write_model(path, self.get_extra_state())

    @classmethod
    def load(cls, path: str | Path, device: str | torch.device = "cpu", **parts: Any) -> Self:
        """Read a saved detector onto `device`. `parts` are your own objects, as given to fit."""
        detector = cls()
        detector.set_extra_state(read_model(path))
        detector.settings = detector.settings.with_parts(parts)
        return detector.to(device)

    def get_extra_state(self) -> State:
        """Everything, for `state_dict`, whose plain buffers could not change size."""
        fields = {
            "seed": self.seed,
            "settings": self.settings.stored,
            "classes": self.classes,
            "relevant": self.relevant,
            "history": list(self._history),
            "metadata": self.info.to_json(self.known, self.replaced, self.answered_origins),
            "vocabulary": self._vocabulary and self._vocabulary.to_json(),
            "phrases": [[*map(asdict, said)] for said in (self.phrases, self.negative_phrases)],
        }
        return {"tensors": {name: getattr(self, name) for name in _TENSORS}, "fields": fields}

    def set_extra_state(self, state: State) -> None:
        state = upgraded(state)
        fields, device = state["fields"], self.known.device
        self.seed = fields["seed"]
        self.settings = Settings.of(fields["settings"]).keeping_parts(self.settings)
        self.classes, self.relevant = fields["classes"], fields["relevant"]
        self._history, self.info = list(fields["history"]), ModelInfo.from_json(fields["metadata"])
        for name in _TENSORS:
            setattr(self, name, state["tensors"][name].to(device))
        stored = fields["vocabulary"]
        self._vocabulary = stored and Vocabulary.from_json(stored, self.texts)
        self.phrases, self.negative_phrases = (
            tuple(Phrase(**each) for each in said) for said in fields["phrases"]
        )
        self._knowledge = {}
        self._fit = object() if self.known.shape[1] else None
        self.revision += 1

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Behind `.to`. Sent to a device that has no float64, it stays where it is."""
        target = fn(self.known[:0]).device
        return super()._apply(fn, recurse) if with_float64(target) == target else self

    def _take(self, words: Words | None) -> None:
        self._vocabulary = None if words is None else words.vocabulary
        self.phrases, self.negative_phrases = ((), ()) if words is None else words.phrases
        self.texts = self.known[:0, :0] if words is None else words.vocabulary.texts.to(self.known)
        self.settings = replace(self.settings, meaning=self.texts.shape[1])

    def _require_fitted(self) -> None:
        if not self.fitted:
            raise InputError("The detector is not fitted. Call fit or load first.")

    def _rows(self, values: Any, origins: Tensor | None, name: str) -> Rows:
        self._require_fitted()
        points = as_rows(values, name, self.known, self.settings.views, self.settings.meaning)
        return Rows(
            points, unknown_origins(points) if origins is None else origins.to(points.device)
        )

    def _state(self) -> dict[str, Any]:
        counts = {"known": len(self.known), "answers": len(self.answered)}
        return counts | {"classes": len(self.classes), "relevant": self.relevant}

    def _remember(self, **about: Any) -> None:
        self._history.append(self._state() | about)
        self.revision += 1

    def _relevant_with(self, said: Mapping[str, bool]) -> list[str]:
        matters = [name for name in {*self.relevant, *said} if said.get(name, True)]
        if not matters and len(self.prompts) == 0:
            name = [*self.relevant, *said][0]
            raise InputError(f"{name!r} is the only relevant class, so it cannot be irrelevant.")
        return sorted(matters)

    def _uncorrected(self) -> Tensor:
        known, rows = self.known, [state["row"] for state in self._history if "row" in state]
        for row, before in reversed(list(zip(rows, self.replaced, strict=True))):
            known = _with_row(known, row, before)
        return known

    def knowledge(self, pooled: bool = False, at_fit: bool = False) -> Knowledge:
        """When `pooled`, the negatives are scored as part of the batch, and so teach nothing.

        It is the same object until something changes, so what a scorer derives from it is kept.
        """
        at_fit = at_fit or not self._history
        revision, kept = self._knowledge.get((pooled, at_fit), (0, None))
        same_fit = kept is not None and kept.background is self.background  # and the same device
        if kept is not None and same_fit and (at_fit or revision == self.revision):
            return kept
        state = self._history[0] if at_fit and self._history else self._state()
        matters = [name in state["relevant"] for name in self.classes[: state["classes"]]]
        told = Rows(self.answered[: state["answers"]], self.answered_origins[: state["answers"]])
        latest = told.last_in(told).unique()  # a later answer on the same thing replaces one
        knowledge = Knowledge(
            known=(self._uncorrected() if at_fit else self.known)[: state["known"]],
            labels=self.known_labels[: state["known"]],
            relevant=torch.tensor(matters, dtype=torch.bool, device=self.known.device),
            background=self.background,
            negatives=self.negatives[:0] if pooled else self.negatives,
            prompts=self.prompts,
            negative_prompts=self.negative_prompts,
            answered=self.answered[latest],
            answers=self.answered_yes[latest],
            classes=tuple(self.classes[: state["classes"]]),
            vocabulary=self.vocabulary,
            phrases=self.phrases,
            negative_phrases=self.negative_phrases,
        )
        self._knowledge[pooled, at_fit] = self.revision, knowledge
        return knowledge


def _with_row(points: Tensor, row: int, point: Tensor) -> Tensor:
    """A copy, since saved states and scorers may share `points`."""
    return torch.cat([points[:row], point[None], points[row + 1 :]])
