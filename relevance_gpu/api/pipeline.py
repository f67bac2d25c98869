"""The whole job: from examples to a model, and from a batch of pictures to its finds."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch.export import ExportedProgram

from relevance_gpu.api.run import Run
from relevance_gpu.data.records import EncoderSettings, Item, Objects
from relevance_gpu.detector import PRESETS, RelevanceDetector
from relevance_gpu.detector.info import ModelInfo
from relevance_gpu.encoders import DEFAULT, NAMER
from relevance_gpu.encoders.own import OwnEncoder
from relevance_gpu.errors import InputError
from relevance_gpu.finders.candidates import Detectors
from relevance_gpu.finders.events import find_events
from relevance_gpu.finders.examples import CROWDED
from relevance_gpu.names import Names, in_a_sentence
from relevance_gpu.ops.tensors import full_precision
from relevance_gpu.pages.report import write_report_of
from relevance_gpu.pipeline.amending import with_amendments
from relevance_gpu.pipeline.answered import with_answered
from relevance_gpu.pipeline.cameras import without_backgrounds
from relevance_gpu.pipeline.doubts import doubts_about
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.examples import choose_examples
from relevance_gpu.pipeline.finding import Finding, objects_of
from relevance_gpu.pipeline.hardware import Hardware, device_for
from relevance_gpu.pipeline.live.watch import Alerts, Watch
from relevance_gpu.pipeline.meaning import new_vocabulary, text_encoder
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.pipeline.naming import (
    Checklist,
    likely_names,
    narrowed,
    read_checklist,
    with_names,
)
from relevance_gpu.pipeline.options import NO_NAMER, ModelOptions, SourceOptions
from relevance_gpu.pipeline.program import export_program
from relevance_gpu.pipeline.refitting import extend
from relevance_gpu.pipeline.sources import Source, class_names, open_source
from relevance_gpu.pipeline.steps import Searches
from relevance_gpu.scorers.parts import own_parts
from relevance_gpu.scorers.registry import scorer_for
from relevance_gpu.scorers.relevance.tuned import LEEWAY
from relevance_gpu.sharing.keep import Keep
from relevance_gpu.store.run import StoredRun
from relevance_gpu.vocabulary.phrases import Words
from relevance_gpu.vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)


class RelevancePipeline:
    """Learns which known classes matter, and sorts new pictures by novelty and relevance.

    A *source* is a folder, a video, a manifest or a file of embeddings, or else a list of paths,
    PIL images or arrays.

    Args:
        encoder: dinov2-small (the default), clip, another model's name, a local folder, or your
            own network from pictures [N, 3, H, W], with values from 0 to 1, to embeddings [N, D].
        namer: The model that names things, or off. Left out: clip beside the default encoder,
            and otherwise the encoder itself if it reads text.
        image_size: The side of the encoder's input in pixels, if not the encoder's own.
        preset: The detector's settings: default, thesis or thesis-full.
        detector: Single settings that override the preset's. `reduce`, `clusterer`, `distance`
            and `scorer` also take your own function or object.
        seed: Fixes every random choice.
        gpus: 0 is the CPU and 1 a GPU. Left out: a GPU if there is one.
        precision: The encoder's, as Lightning names it. Left out: the fastest that the device has.
        finder: Your own way to find objects: a function from a PIL image to its boxes [N, 4].
        options: How sources are read, such as `objects` or `fps`. Each call can override them.
    """

    def __init__(
        self,
        encoder: str | os.PathLike | torch.nn.Module | None = None,
        *,
        namer: str | os.PathLike | None = None,
        image_size: int | None = None,
        preset: str = "default",
        detector: dict[str, Any] | None = None,
        seed: int = 0,
        gpus: int | None = None,
        precision: int | str | None = None,
        finder: Any = None,
        **options: Any,
    ) -> None:
        own = None
        if isinstance(encoder, torch.nn.Module):
            own = OwnEncoder(encoder, image_size)
            encoder = own.name
        name = None if encoder is None else os.fspath(encoder)
        namer = os.fspath(namer) if isinstance(namer, os.PathLike) else namer
        self.settings, self.seed = ModelOptions(name, image_size, preset, detector, namer), seed
        self.options = SourceOptions().updated(options)
        hardware = Hardware.of(device_for(gpus), precision)
        if gpus is not None and gpus > 1:
            raise InputError("One pipeline uses one GPU. For more, use RelevanceModule with DDP.")
        self.embedder = Embedder(name, image_size, hardware, seed, self.settings.namer)
        self.embedder.encoder = own
        if not (finder is None or callable(finder) or hasattr(finder, "warm_up")):
            raise InputError(
                "finder takes a function from a picture to its boxes, or an object with warm_up "
                "and find. Name one of our ways with objects=."
            )
        self.finder, self._detectors = finder, Detectors()
        self.model = ModelFiles(self._new_detector())
        self.cropped_examples: list[Item] = []
        """After `fit`, the boxes that it took from the examples' pictures, if it took any."""

    @classmethod
    def load(cls, path: str | os.PathLike, **keywords: Any) -> Self:
        """Open a model file, or a checkpoint of `RelevanceModule`. It remembers its encoder."""
        pipeline = cls(**keywords).take(ModelFiles.load(Path(path).expanduser()))
        given = PRESETS[pipeline.settings.preset] | (pipeline.settings.detector or {})
        pipeline.detector.settings.require_same(given)
        return pipeline.on(pipeline.embedder.hardware)

    def take(self, model: ModelFiles) -> Self:
        """Use a stored model, with the user's own parts that this pipeline was given."""
        parts = own_parts(self.settings.detector)
        model.detector.settings = model.detector.settings.with_parts(parts)
        self.model = model
        return self

    def save(self, path: str | os.PathLike) -> None:
        """Write the model, with its answers, to one file."""
        self.model.save(Path(path).expanduser())

    @property
    def detector(self) -> RelevanceDetector:
        return self.model.detector

    def on(self, hardware: Hardware) -> Self:
        """Compute there from now on."""
        self.embedder.hardware = hardware
        self.detector.to(hardware.device)
        return self

    @full_precision
    def fit(
        self,
        source: Any = None,
        relevant: Names | None = None,
        prompts: str | Sequence[str] | None = None,
        *,
        labels: Sequence[Any] | None = None,
        background: Any = None,
        negatives: Any = None,
        negative_prompts: str | Sequence[str] | None = None,
        **options: Any,
    ) -> Self:
        """Learn the known classes and which of them matter, and forget what was learnt before.

        Args:
            source: Examples, in a folder for each class. A flat folder or list is one class.
            relevant: The classes that matter. Left out: all of them.
            prompts: What matters, in words. It sets how wide the classes' kin is.
            labels: The class of each example, if `source` is a list.
            background: Unlabelled imagery of the usual kind. It may hold some relevant pictures.
            negatives: Pictures from the same place that are known to be irrelevant.
            negative_prompts: What does not matter, in words.
            options: How the sources are read.
        """
        phrases, unwanted = _phrases(prompts), _phrases(negative_prompts)
        if source is None and (not phrases or relevant is not None):
            raise InputError("Give examples with --source, or describe what matters with --prompt.")
        matter, reading = class_names(relevant), self.options.updated(options)

        examples = None
        if source is not None:
            examples = self.open(source, reading, labelled=True, labels=labels)
            examples.require_classes(matter or [])
        words = self._new_words(examples, phrases, unwanted)
        vocabulary = words and words.vocabulary

        parts: dict[str, Objects] = {}
        encoder: EncoderSettings = None  # the first part that names one binds the others
        way = self._finding("off" if reading.tile else "auto").way_for(reading.objects)
        said = {"prompts": phrases, "negative_prompts": unwanted} if words is None else {}
        default = None if self.settings.encoder else {"name": NAMER}
        texts = {name: self.embedder.embed_text(p, default) for name, p in said.items() if p}
        for text in texts.values():
            encoder = text.encoder
        if examples is not None:
            searches = Searches()
            finding = self._finding(way, examples=True, words=vocabulary)
            parts["embeddings"] = objects_of(self.embedder, examples, encoder, finding, searches)
            way = _way_after(finding.way_for(reading.objects), examples, searches)
            reading = replace(reading, objects=None)
            encoder = encoder or parts["embeddings"].encoder
        known = parts.get("embeddings")
        # With words alone, each thing is cut out and judged by itself.
        views = known.views if known else 1 + (words is not None and way != "off")
        detector = self._new_detector(views, encoder)
        views = detector.settings.views
        for name, given in (("background", background), ("negatives", negatives)):
            if given is not None:
                usual = self._open_beside(given, reading, encoder)
                finding = self._finding(way, cropped=views > 1, words=vocabulary)
                parts[name] = _foreground(objects_of(self.embedder, usual, encoder, finding), usual)
                encoder = encoder or parts[name].encoder

        rows = {name: part.with_setting(views > 1).rows for name, part in parts.items()}
        rows |= {name: text.embeddings for name, text in texts.items()}
        if vocabulary and not known:
            looks = self.embedder.encoder_for(encoder)
            encoder, width = looks.settings, views * looks.dimension + vocabulary.width
            rows["embeddings"] = torch.empty(0, width, device=self.embedder.hardware.device)
        detector.fit(
            labels=[item.label for item in known.items] if known else None,
            relevant=matter,
            words=words,
            **{"embeddings": None} | rows,
        )
        shown = choose_examples(known) if known else []
        detector.info = ModelInfo(encoder, way, shown)
        self.cropped_examples = (
            known.items if known and examples and not examples.embedded and views > 1 else []
        )
        self.model = ModelFiles(detector)
        log.info("Detector: %s.", detector.describe())
        counts = len(detector.known), len(detector.classes)
        wanted = ", ".join([*detector.relevant, *map(repr, phrases)])
        log.info("Known images: %d. Classes: %d. Relevant: %s.", *counts, wanted)
        if sought := detector.looking_for():
            log.info("Looking for %s. Say otherwise with --prompt.", in_a_sentence(sought))
        return self

    @full_precision
    def add(
        self,
        source: Any,
        relevant: Names | None = None,
        *,
        labels: Sequence[Any] | None = None,
        **options: Any,
    ) -> Self:
        """Add examples, of known classes or new ones, and keep all that was learnt before.

        The arguments are those of `fit`. A known class goes on mattering, listed or not.
        """
        self._require_fitted()
        detector, wanted = self.detector, self.detector.info.encoder
        reading, cropped = self.options.updated(options), detector.settings.views > 1
        examples = self.open(source, reading, labelled=True, labels=labels, wanted=wanted)
        if not examples.embedded:
            self._require_encoder()
        finding = replace(self._model_finding(), examples=True)
        found = objects_of(self.embedder, examples, wanted, finding).with_setting(cropped)
        self._require_dimension(found.looks.shape[1], examples.name)
        extend(detector, found, class_names(relevant))
        self.cropped_examples = found.items if cropped and not examples.embedded else []
        counts = len(detector.known), len(detector.classes), ", ".join(detector.relevant)
        log.info("Known images: %d. Classes: %d. Relevant: %s.", *counts)
        return self

    @full_precision
    def triage(
        self,
        source: Any,
        *,
        independent: bool = False,
        threshold: float | None = None,
        top: int | None = None,
        false_alarm_rate: float | None = None,
        names: Checklist = None,
        **options: Any,
    ) -> Run:
        """Sort a batch into known or unknown, and relevant or irrelevant.

        Args:
            source: The new pictures.
            independent: Score each picture alone, so that no row depends on another.
            threshold: Call an object relevant from this relevance up, between 0 and 1.
            top: Raise this many alerts.
            false_alarm_rate: Set the threshold to flag this share of the irrelevant pictures.
            names: The only names to give, such as a region's animals, or a file of them.
            options: How the source is read.
        """
        detector, reading = self.detector, self.options.updated(options)
        self._require_fitted()
        cut: dict[str, Any] = {"independent": independent, "threshold": threshold, "top": top}
        cut["false_alarm_rate"] = false_alarm_rate
        detector.check_options(**cut)
        if independent and reading.group_by is not None:
            raise InputError("--group-by compares a camera's pictures. Leave out --independent.")

        words = narrowed(self.embedder, detector.vocabulary, names)
        pictures = self.open(source, reading, wanted=detector.info.encoder)
        batch = self._objects_of(pictures, independent)
        for doubt in doubts_about(batch, pictures, detector, independent):
            log.warning(doubt)
        events = None if independent else find_events(batch, detector.known_looks)
        batch = _foreground(batch, pictures)  # after the events, which compare whole views
        batch = batch.with_setting(detector.settings.views > 1)
        if batch.meaning is not None:
            batch = replace(batch, items=with_names(batch.items, batch.meaning, words))
        stored = with_answered(StoredRun.of(batch, events, cut), detector)
        run = Run(with_amendments(stored, detector), self.model, pictures.scratch)
        log.info("Detector: %s.", run.backends)
        return run

    def watch(
        self,
        source: Any,
        out: str | os.PathLike | None = None,
        *,
        threshold: float | None = None,
        idle: float | None = None,
        keep: Names | None = None,
        names: Checklist = None,
        **options: Any,
    ) -> Alerts:
        """Follow a camera. For each frame, yield the rows of `objects` that it raised as alerts.

        An object raises one alert, however many frames show it.

        Args:
            source: A folder that is filling, a video, a stream's address, or any iterable of
                paths, PIL images or arrays.
            out: A folder for the run, which `review` can open meanwhile. Give it again to carry on.
            threshold: Call an object relevant from this relevance up, between 0 and 1.
            idle: Stop once a folder or stream has given nothing new for this many seconds.
            keep: What the report may show: people, positions, or both.
            names: The only names to give, such as a region's animals, or a file of them.
            options: How the source is read.
        """
        self._require_fitted()
        reading = self.options.updated(options)
        if names is not None and self.detector.vocabulary is None:
            raise InputError("--names needs a model with names. Fit one without --encoder.")
        words = narrowed(self.embedder, self.detector.vocabulary, names)
        watch = Watch(self.embedder, self.model, self._model_finding(), reading, threshold, words)
        folder = None if out is None else Path(out).expanduser()
        frames = watch.of(source, folder, idle, write_report_of, Keep.of(keep).names)
        self._require_encoder()
        return frames

    @full_precision
    def likely_names(self, run: Run, names: Checklist = None) -> dict[int, list[str]]:
        """For each cluster of `run` that holds new objects, the three names that fit them best.

        It needs a model that reads text. Left out, `names` are those of the vocabulary.
        """
        encoder, listed = run.detector.info.encoder, read_checklist(names)
        return likely_names(self.embedder, encoder, run.stored, run.results, listed)

    @full_precision
    def embed(self, source: Any, **options: Any) -> Objects:
        """A source's `embeddings` [N, D] and `items`, from the model's encoder if it is fitted.

        With `objects`, each row is an object's embedding followed by its picture's.
        """
        wanted = self.detector.info.encoder
        opened = self.open(source, self.options.updated(options), wanted=wanted)
        cropped = not self.detector.fitted or self.detector.settings.views > 1
        words = self.detector.vocabulary if self.detector.fitted else self._new_vocabulary(opened)
        finding = self._finding("off", cropped=cropped, words=words)
        return objects_of(self.embedder, opened, wanted, finding)

    def torch_export(self, batch_size: int = 1, side: int | None = None) -> ExportedProgram:
        """The encoders and the scorer as one program, which runs without this package.

        It takes crops [batch_size, 3, side, side] with values from 0 to 1, and scores each alone.
        Left out, `side` is that of the largest encoder's input.
        """
        self._require_fitted()
        self._require_encoder()
        return export_program(self.embedder, self.detector, batch_size, side)

    def open(
        self,
        source: Any,
        options: SourceOptions | None = None,
        *,
        labelled: bool = False,
        labels: Sequence[Any] | None = None,
        wanted: EncoderSettings = None,
    ) -> Source:
        """List a source's pictures, or its sounds if that is what the encoder takes."""
        options, sound = options or self.options, self.embedder.takes_sound(wanted)
        if labelled and (options.tile or options.group_by is not None):
            log.info("--tile and --group-by leave labelled examples as they are.")
        return open_source(source, options, labelled=labelled, labels=labels, sound=sound)

    def _open_beside(self, given: Any, options: SourceOptions, wanted: EncoderSettings) -> Source:
        """Open a background or negatives. Boxes are the main source's, and tiles need pictures."""
        opened = self.open(given, replace(options, boxes=None, tile=None), wanted=wanted)
        return replace(opened, options=replace(opened.options, tile=options.tile))

    def _objects_of(self, source: Source, independent: bool) -> Objects:
        wanted = self.detector.info.encoder
        if not source.embedded:
            self._require_encoder()
        batch = objects_of(self.embedder, source, wanted, self._model_finding(independent))
        self._require_dimension(batch.looks.shape[1], source.name)
        return batch

    def _finding(self, way: str, **more: Any) -> Finding:
        return Finding(way, own=self.finder, detectors=self._detectors, **more)

    def _model_finding(self, independent: bool = False) -> Finding:
        cropped = self.detector.settings.views > 1
        way, words = self.detector.info.objects, self.detector.vocabulary
        return self._finding(way, cropped=cropped, independent=independent, words=words)

    def _new_words(
        self, examples: Source | None, prompts: list[str], negative_prompts: list[str]
    ) -> Words | None:
        """The vocabulary and prompts of a new model, if it is to have names."""
        if not scorer_for(self._new_detector().settings).reads_names:
            return None
        if (
            vocabulary := self._new_vocabulary(examples, bool(prompts or negative_prompts))
        ) is None:
            return None
        encode = text_encoder(self.embedder, vocabulary)
        return Words.of(vocabulary, encode, prompts, negative_prompts)

    def _new_vocabulary(self, source: Source | None, needed: bool = False) -> Vocabulary | None:
        """A file of embeddings brings its own. No model is loaded for one unless it is `needed`."""
        if source is None or not (stored := source.embedded):
            return new_vocabulary(self.embedder)
        if stored.vocabulary:
            return None if self.settings.namer == NO_NAMER else stored.vocabulary
        if not (needed or self.settings.namer):
            return None
        return new_vocabulary(
            self.embedder, stored.encoder or {"name": self.settings.encoder or NAMER}
        )

    def _require_fitted(self) -> None:
        if not self.detector.fitted:
            raise InputError("The pipeline is not fitted. Call fit or load first.")

    def _require_encoder(self) -> None:
        """If the model was fitted on embeddings from elsewhere, check what can be checked first."""
        wanted = self.detector.info.encoder
        if wanted and "weights" in wanted:
            return
        if not (wanted or self.settings.encoder):
            raise InputError(
                "The model was fitted on embeddings that do not name their encoder. "
                "Name it with --encoder."
            )
        encoder = self.embedder.encoder_for(wanted)
        self._require_dimension(encoder.dimension, f"The encoder {encoder.name}")

    def _require_dimension(self, dimension: int, what: str) -> None:
        if dimension != (expected := self.detector.known_looks.shape[1]):
            raise InputError(
                f"{what} has dimension {dimension}, but the model has {expected}. "
                "Embed everything with the same encoder."
            )

    def _new_detector(self, views: int = 1, encoder: EncoderSettings = None) -> RelevanceDetector:
        leeway = LEEWAY if encoder and encoder["name"] == DEFAULT else 0.0
        overrides = {"views": views, "leeway": leeway} | (self.settings.detector or {})
        return RelevanceDetector.preset(self.settings.preset, seed=self.seed, **overrides)


def _way_after(way: str, examples: Source, searches: Searches) -> str:
    """The `--objects` of a model. If its examples had to stay whole, so should the batch."""
    if examples.embedded:
        return "off" if examples.embedded.setting is None and not examples.options.objects else way
    if CROWDED not in searches.ways or len(searches.ways) > 1:
        return way
    log.info(
        "The model takes pictures whole. To find single objects, give the examples' boxes with "
        "--boxes, or use --objects overhead."
    )
    return "off"


def _phrases(given: str | Sequence[str] | None) -> list[str]:
    phrases = [given] if isinstance(given, str) else list(given or [])
    if not all(phrase.strip() for phrase in phrases):
        raise InputError("A prompt is empty. Describe something, such as 'a wild cat'.")
    return phrases


def _foreground(batch: Objects, source: Source) -> Objects:
    """With `group_by`, whole pictures and tiles less each camera's usual view."""
    grouped = source.options.group_by is not None and batch.views == 1
    return without_backgrounds(batch) if grouped else batch
