import csv
import json
import re

import pytest
import torch

from relevance_gpu.api.run import Run
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.pipeline.examples import choose_examples
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.store.run import StoredRun


@pytest.fixture(scope="session")
def draw():
    """Embeddings of a kind: `tank` is a relative of `car`, and the others are unlike."""
    axes = 8 * torch.eye(32)
    centres = {"car": axes[0], "bird": axes[1], "tank": axes[0] + 0.7 * axes[2], "tree": axes[3]}

    def draw(kind, count, seed=0):
        noise = torch.randn(count, 32, generator=torch.Generator().manual_seed(seed))
        return centres[kind] + 0.4 * noise

    return draw


@pytest.fixture
def detector(draw, batch):
    labels = ["car"] * 60 + ["bird"] * 60
    points = torch.cat([draw("car", 60, 1), draw("bird", 60, 2)])
    known = Objects(points, [Item(f"{label}/{i}", label) for i, label in enumerate(labels)])
    detector = RelevanceDetector(seed=0).fit(points, labels, relevant=["car"])
    detector.info.examples = choose_examples(known)
    # Between the 50 vehicles and the rest, so that these tests do not rest on calibration.
    scores = detector.triage(batch.embeddings).relevance
    detector.threshold = float(scores.topk(51).values[-2:].mean())
    return detector


@pytest.fixture
def batch(draw):
    sizes = {"tree": 120, "car": 20, "tank": 30, "bird": 30}
    points = torch.cat([draw(kind, size, 10 + size) for kind, size in sizes.items()])
    return Objects(points, [Item(f"{k}/{i}") for k, size in sizes.items() for i in range(size)])


@pytest.fixture
def triage(tmp_path, detector):
    """Write a run to `tmp_path / "run"`, and return the rows of its results."""

    def triage(batch, events=None, **options):
        out, model = tmp_path / "run", ModelFiles(detector)
        model.save(tmp_path / "model")
        Run(StoredRun.of(batch, events, options), model).save(out)
        with (out / "results.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return triage


@pytest.fixture
def report_data(tmp_path):
    def report_data():
        page = (tmp_path / "run" / "report.html").read_text("utf-8")
        return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])

    return report_data
