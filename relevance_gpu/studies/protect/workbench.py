"""What the `protect` commands share: the known data, the candidates and the plain classifier."""

import logging
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from lightning import Trainer, seed_everything
from torch import Tensor

from relevance_gpu.api.pipeline import RelevancePipeline
from relevance_gpu.data.sources import locate
from relevance_gpu.errors import InputError
from relevance_gpu.names import Names, names
from relevance_gpu.studies.protect.classifier import Classifier, keeping_threshold
from relevance_gpu.studies.protect.inputs import Examples, Known, is_training
from relevance_gpu.studies.protect.metrics import Edges, find_edges
from relevance_gpu.studies.protect.noise import NOISES
from relevance_gpu.studies.protect.options import Method, Training
from relevance_gpu.studies.protect.sources import Sources, short_names
from relevance_gpu.studies.protect.training import ProtectDataModule, ProtectModule

log = logging.getLogger(__name__)

MAX_DEFAULT_SIZE = 10_000  # the paper's


@dataclass(frozen=True)
class Tools:
    """What reads a command's sources and trains its classifiers."""

    pipeline: RelevancePipeline
    training: Training
    new_trainer: Callable[[int], Trainer]
    """Given a number of epochs."""
    scratch: Path
    """A folder that lasts as long as the tools."""

    @property
    def seed(self) -> int:
        return self.pipeline.seed

    @property
    def device(self) -> torch.device:
        return self.pipeline.embedder.hardware.device

    def sources_for(self, classifier: Classifier) -> Sources:
        return Sources.taking(self.pipeline, classifier.inputs, self.scratch)

    def fit(self, classifier: Classifier, known: Known, outliers: Tensor | None, seed: int) -> None:
        """Train `classifier` in place, with a Trainer of its own."""
        training = self.training
        if training.flip and classifier.inputs.medium != "pixels":
            raise InputError(f"--training.flip mirrors pictures, not {classifier.inputs}.")
        epochs = training.epochs if outliers is None else training.protect_epochs
        trainer = self.new_trainer(epochs)
        data = ProtectDataModule(known.train, outliers, training, seed)
        trainer.fit(ProtectModule(classifier, training.learning_rate), datamodule=data)
        classifier.to(self.device)  # Lightning leaves it on the CPU


class Workbench:
    """One command's known data, outlier sets and plain classifier."""

    def __init__(
        self,
        tools: Tools,
        known: str,
        outliers: list[str],
        exclude: Names | None,
        classifier: str | None,
        network: str | None,
    ) -> None:
        for source in (known, *(source for source in outliers if source not in NOISES)):
            locate(source)  # a mistyped path should not wait for the slow work
        self.tools, self.network = tools, network
        self.saved = None if classifier is None else Classifier.load(classifier, network)
        if self.saved is None:
            self.sources, listing = Sources.suiting(tools.pipeline, known, tools.scratch)
        elif self.saved.method == "plain":
            self.sources = tools.sources_for(self.saved)
            listing = self.sources.listing(known, labelled=True)
        else:
            raise InputError(f"{classifier} is already protected. Give one of --method plain.")
        self.examples = self.sources.read(known, listing, labelled=True)
        self.listings = self.sources.candidates(outliers, names(exclude) or [])
        self.names = dict(zip(outliers, short_names(outliers), strict=True))
        self._mention_overlap()

    @cached_property
    def known(self) -> Known:
        known = Known.split(self.examples, self.tools.seed)
        if self.saved is not None and (odd := set(known.classes) ^ set(self.saved.classes)):
            raise InputError(f"The class {min(odd)!r} is in only one of --known and --classifier.")
        return known

    @property
    def default_size(self) -> int:
        """Half the smallest candidate, so that samples of it differ; at most as many as known."""
        halves = [len(found.items) // 2 for found in self.listings.values() if found is not None]
        return max(1, min(MAX_DEFAULT_SIZE, len(self.examples.items), *halves))

    def outliers(self, limit: int | None, noise: int) -> dict[str, Examples]:
        """By name, up to `limit` inputs of each outlier set, and `noise` of each built-in one."""
        return {
            self.names[source]: self.sources.noise(source, noise)
            if listing is None
            else self.sources.sample(source, listing, limit)
            for source, listing in self.listings.items()
        }

    def plain(self, seed: int) -> Classifier:
        """The classifier to protect: the saved one, the user's own, or one trained now."""
        tools, known = self.tools, self.known
        seed_everything(seed, verbose=False)
        classifier = self.saved or Classifier(known.classes, self.sources.form, self.network)
        classifier.to(tools.device)
        if self.saved is None and self.network is None:
            count, precision = len(known.train.labels), tools.pipeline.embedder.hardware.precision
            log.info("Training on %d known inputs, precision %s.", count, precision)
            tools.fit(classifier, known, None, seed)
        self._finish(classifier)
        return classifier

    def protected(
        self, plain: Classifier, method: Method, outliers: Tensor, seed: int
    ) -> Classifier:
        """A copy of `plain`, trained on with `outliers`."""
        classifier = plain.with_method(method)
        self.tools.fit(classifier, self.known, outliers, seed)
        self._finish(classifier)
        return classifier

    def edges(self, outliers: dict[str, Examples], k: int) -> dict[str, Edges]:
        """Each set's edges to the known training data, in the plain classifier's features."""
        training = torch.tensor([is_training(item) for item in self.examples.items])
        rows = training if training.any() else ~training
        if k > rows.sum():
            raise InputError(f"--k {k} is more than the {int(rows.sum())} known training inputs.")
        if stored := self._stored_predictions(outliers):
            log.info("Using the files' own features and predictions, on %s.", self.tools.device)
            features = self.examples.inputs[rows].to(self.tools.device)
            return {n: find_edges(features, e.inputs, stored[n], k) for n, e in outliers.items()}
        classifier = self.plain(self.tools.seed)
        features = classifier.judge(self.examples.inputs).features[rows]
        judged = ((name, classifier.judge(found.inputs)) for name, found in outliers.items())
        return {name: find_edges(features, v.features, v.classes, k) for name, v in judged}

    def _stored_predictions(self, outliers: dict[str, Examples]) -> dict[str, np.ndarray]:
        """What the user's own classifier made of these outliers, if their files say."""
        if self.saved is not None or self.network is not None:
            return {}
        found = {
            name: self.sources.predictions(source, outliers[name].items)
            for source, name in self.names.items()
        }
        stored = {name: values for name, values in found.items() if values is not None}
        if stored and (lacking := found.keys() - stored.keys()):
            raise InputError(f"{min(lacking)} has no 'predictions'. All sets need them, or none.")
        return stored

    def _finish(self, classifier: Classifier) -> None:
        held_out = self.known.held_out
        verdicts = classifier.judge(held_out.inputs)
        classifier.threshold = float(keeping_threshold(verdicts.novelty))
        log.info(
            "%s: %s, on %s. Accuracy %.1f%% on %d held out.",
            classifier.method.capitalize(),
            classifier.describe(),
            classifier.device,
            100 * held_out.accuracy(verdicts.classes),
            len(held_out.labels),
        )

    def _mention_overlap(self) -> None:
        """Only the user can tell whether like names mean like things: 0 to 9 seldom do."""
        known = {item.label for item in self.examples.items}
        for source, listing in self.listings.items():
            if listing and (
                shared := sorted({str(i.label) for i in listing.items if i.label in known})
            ):
                log.info(
                    "%s has classes named as known ones. If they are the same: --exclude %s",
                    source,
                    shlex.quote(",".join(shared)),
                )
