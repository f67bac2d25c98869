"""The map of likeness, on which objects that look alike lie close together."""

import numpy as np
import torch

from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.pages.layout import lay_out
from relevance_gpu.pages.view import Json, Viewer
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import StoredRun

_POINTS = 3000
_CLASSES = 12


class Map:
    """A sample of a run, a third of it kept for alerts, laid out with the relevant classes."""

    def __init__(self, run: StoredRun, detector: RelevanceDetector, results: Results) -> None:
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(results.leads))
        alerts = shuffled[results.alert[shuffled]][: _POINTS // 3]
        others = shuffled[~results.alert[shuffled]][: _POINTS - len(alerts)]
        self.rows = results.row[np.concatenate([alerts, others])]
        self.sampled = len(self.rows) < len(shuffled)
        self.ids = run.rows["id"].take(self.rows).to_pylist()

        self.names = detector.relevant[:_CLASSES]
        points = [run.looks[self.rows].float().cpu()]
        for name in self.names:
            members = detector.known_looks[detector.known_labels == detector.classes.index(name)]
            points.append(members.mean(0, keepdim=True).cpu())
        self.positions = (1000 * lay_out(torch.cat(points))).round().int().tolist()

    def describe(self, viewer: Viewer) -> Json:
        results = viewer.results
        entries = results.entry_of[self.rows]
        return {
            "positions": self.positions[: len(entries)],
            "rows": self.rows.tolist(),
            "ids": self.ids,
            "sampled": self.sampled,
            "relevance": results.standing[entries].tolist(),
            "bucket": results.bucket[entries].tolist(),
            "group": results.group[entries].tolist(),
            "classes": list(zip(self.names, self.positions[len(entries) :], strict=True)),
        }
