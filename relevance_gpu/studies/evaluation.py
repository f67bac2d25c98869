"""One detector measured against the labels of a test set."""

import json
import math
import random
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from relevance_gpu.buckets import BUCKETS, bucket_of
from relevance_gpu.data.records import Objects
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.ops.files import atomic_write
from relevance_gpu.ops.tensors import group_means, shuffled
from relevance_gpu.pipeline.run import ScoredRun
from relevance_gpu.plots import figures, tensorboard
from relevance_gpu.scorers.knowledge import Knowledge
from relevance_gpu.scorers.relevance.by_distance import DistanceScorer
from relevance_gpu.stages.cluster import purity
from relevance_gpu.stages.distance import METRICS
from relevance_gpu.stages.metrics import auroc, average_precision
from relevance_gpu.stages.reduce import map_2d
from relevance_gpu.vocabulary.phrases import Words

_SHOWN_IMAGES = 2000
_CURVE_SIZES = 6
_CURVE_SUBSETS = 3


class Evaluation:
    """A `run` on labelled images, of which the `relevant` classes are the ones that matter."""

    def __init__(self, run: ScoredRun, relevant: list[str]) -> None:
        self.run, self.detector, self.batch = run, run.detector, run.prepared
        self.labels = run.stored.rows["label"].to_pylist()
        self.is_relevant = self._among(relevant)
        self.measured = torch.from_numpy(run.measured).to(self.is_relevant.device)
        unknown = ~self._among(self.detector.classes)
        self.is_unknown = unknown & self.measured
        self.truth = self.is_relevant[self.is_unknown]
        self.result = self.detector.triage(self.batch)
        buckets = bucket_of(unknown, self.is_relevant)
        self.true_buckets = [BUCKETS[number] for number in buckets.tolist()]

    @cached_property
    def scores(self) -> dict[str, Tensor]:
        """Relevance under the configured scorer, first, and under each cluster distance."""
        results, knowledge = self.run.results, self._knowledge_of_looks
        found = {self._name: self.result.relevance.new_tensor(results.relevance[results.entry_of])}
        with self.batch.backends.recording():
            for name, settings in self._other_distances.items():
                found[name] = self._clustered.relevance(knowledge, settings)
        return found

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        names = {name: number for number, name in enumerate(dict.fromkeys(self.labels))}
        labels = self.result.cluster.new_tensor([names[label] for label in self.labels])
        class_truth = group_means(self.is_relevant[:, None].float(), labels, len(names))[:, 0]
        scorers = {
            name: {
                "auroc": auroc(scores[self.is_unknown], self.truth),
                "average_precision": average_precision(scores[self.is_unknown], self.truth),
                "class_auroc": auroc(
                    group_means(scores[:, None], labels, len(names))[:, 0], class_truth > 0
                ),
            }
            for name, scores in self.scores.items()
        }
        results, rows = self.run.results, self.run.measured.nonzero()[0]
        called = results.bucket[results.entry_of]
        pairs = Counter((self.true_buckets[row], BUCKETS[called[row]]) for row in rows)
        novelty = auroc(self.result.novelty[self.measured], self.is_unknown[self.measured])
        return scorers[self._name] | {
            "scorer": self._name,
            "scorers": scorers,
            "novelty_auroc": None if math.isnan(novelty) else novelty,
            "purity": purity(self.result.cluster, labels),
            "buckets": {
                true: {called: pairs[true, called] for called in BUCKETS} for true in BUCKETS
            },
        }

    def table(self) -> str:
        """The metrics, for a terminal."""
        metrics = self.metrics
        lines = [
            f"Relevance of {len(self.truth):,} images of unknown classes, "
            f"{int(self.truth.sum()):,} of which matter",
            f"  {'distance':18}{'AUROC':>8}{'average precision':>19}",
        ]
        for name, row in metrics["scorers"].items():
            mark = "  ← configured" if name == self._name else ""
            lines.append(f"  {name:18}{row['auroc']:8.3f}{row['average_precision']:19.3f}{mark}")
        lines += ["", f"  {'truth ↓  called →':18}" + "".join(f"{b:>8}" for b in BUCKETS)]
        for true, called in metrics["buckets"].items():
            lines.append(f"  {true:18}" + "".join(f"{count:8}" for count in called.values()))
        if metrics["novelty_auroc"] is not None:
            lines += ["", f"Novelty AUROC {metrics['novelty_auroc']:.3f}"]
        return "\n".join(lines)

    def auc_by_known_classes(self) -> dict[str, dict[int, list[float]]]:
        """AUROC on the same unknown images, from a few subsets of the relevant known classes."""
        relevant, rng = self.detector.relevant, random.Random(self.detector.seed)
        sizes = torch.linspace(1, len(relevant), _CURVE_SIZES).round().int().unique().tolist()
        curves: dict[str, dict[int, list[float]]] = {name: {} for name in self.scores}
        for k in sizes:
            subsets = {tuple(sorted(rng.sample(relevant, k))) for _ in range(_CURVE_SUBSETS)}
            for subset in sorted(subsets):
                scores = self.scores if k == len(relevant) else self._scores_from(subset)
                for name, values in scores.items():
                    curves[name].setdefault(k, []).append(
                        auroc(values[self.is_unknown], self.truth)
                    )
        return curves

    def write(self, folder: Path) -> None:
        """metrics.json, and the TensorBoard events."""
        detector = self.detector
        run: dict[str, object] = {"seed": detector.seed, "encoder": detector.info.encoder}
        content = self.metrics | run | {"backends": self.run.backends}
        with atomic_write(folder / "metrics.json") as scratch:
            scratch.write_text(json.dumps(content, indent=2))
            self._write_tensorboard(folder)

    def _write_tensorboard(self, folder: Path) -> None:
        """ROC and PR curves, AUC against the number of known classes, a map and the projector."""
        scores = {name: values[self.is_unknown] for name, values in self.scores.items()}
        curves = self.auc_by_known_classes()
        with figures.new_figure() as (by_known, axes):
            figures.draw_bands(axes, curves, figures.colour_of)
            axes.set(xlabel="Relevant known classes", ylabel="AUROC on unknown classes")
            by_known.legend(loc="outside right upper")
        seed, device = self.detector.seed, torch.device("cpu")
        rows = shuffled(len(self.labels), seed, device)[:_SHOWN_IMAGES].sort().values.tolist()
        shown = Objects(self.run.stored.looks[rows], [self.run.stored.item(row) for row in rows])
        panels = {
            "truth": [self.true_buckets[row] for row in rows],
            "called": [self.result.bucket[row] for row in rows],
        }
        layout = map_2d(shown.embeddings, self.detector.settings.reduce == "umap", seed)
        with tensorboard.new_writer(folder) as writer:
            tensorboard.add_settings(writer, self._settings, self.metrics)
            writer.add_figure("roc", figures.roc_figure(scores, self.truth, "Unknown classes"), 0)
            writer.add_figure("pr", figures.pr_figure(scores, self.truth, "Unknown classes"), 0)
            writer.add_figure("auc_by_known_classes", by_known, 0)
            writer.add_figure("map", figures.map_figure(layout, panels), 0)
            for name, values in scores.items():
                tensorboard.add_ranking(writer, name, values, self.truth)
                for k, aucs in curves[name].items():
                    writer.add_scalar(f"auc_by_known_classes/{name}", sum(aucs) / len(aucs), k)
            columns = {"label": [item.label for item in shown.items], **panels}
            tensorboard.add_projector(writer, shown.embeddings, shown.items, columns)

    @property
    def _settings(self) -> dict[str, object]:
        detector = self.detector
        run = {"encoder": (detector.info.encoder or {}).get("name"), "seed": detector.seed}
        return run | {"known": ",".join(detector.classes)} | detector.settings.stored

    @property
    def _name(self) -> str:
        return self.detector.settings.name

    @property
    def _other_distances(self) -> dict[str, Any]:
        settings = self.detector.settings
        combine = "mean" if settings.combine == "nearest_point" else settings.combine
        names: list[Any] = [name for name in METRICS if name != self._name]
        return {
            name: replace(settings, scorer="clusters", distance=name, combine=combine)
            for name in names
        }

    @cached_property
    def _clustered(self) -> DistanceScorer:
        """The clusters that every distance is measured on: the detector's own, if it has them."""
        detector = self.detector
        if isinstance(scorer := detector.scorer(self.batch), DistanceScorer):
            return scorer
        settings = replace(detector.settings, scorer="clusters", meaning=0)
        told = self._knowledge_of_looks
        points = self.batch.points[:, : told.known.shape[1]]
        return DistanceScorer(points, told, settings, detector.seed, False)

    @property
    def _knowledge_of_looks(self) -> Knowledge:
        return self.detector.knowledge().of_looks(self.detector.settings)

    def _scores_from(self, subset: tuple[str, ...]) -> dict[str, Tensor]:
        detector = self.detector
        matters = detector.known_labels.new_tensor([c in subset for c in detector.classes]).bool()
        knowledge = replace(self._knowledge_of_looks, relevant=matters)
        distances = self._other_distances | {self._name: detector.settings}
        found = {
            name: self._clustered.relevance(knowledge, settings)
            for name, settings in distances.items()
            if settings.scorer == "clusters"
        }
        if self._name not in found:
            rows = (matters | ~detector.knowledge().relevant)[detector.known_labels]
            labels = [detector.classes[label] for label in detector.known_labels[rows].tolist()]
            fewer = RelevanceDetector(detector.seed)
            fewer.settings = detector.settings
            words = Words(detector.vocabulary) if detector.vocabulary else None
            fewer.fit(detector.known[rows], labels, subset, words=words)
            found[self._name] = fewer.triage(self.batch.points).relevance
        return found

    def _among(self, classes: list[str]) -> Tensor:
        chosen = set(classes)
        found = torch.tensor([label in chosen for label in self.labels], dtype=torch.bool)
        return found.to(self.batch.points.device)
