import csv
import shutil
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from relevance_gpu.api.run import Run
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.pages import layout
from relevance_gpu.pipeline.examples import choose_examples
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.review.server import create_app
from relevance_gpu.review.session import Session
from relevance_gpu.store.run import StoredRun

from .browsing import settle

AXES = 8 * torch.eye(32)
# `tank` and `van` are relatives of `car`. Each kind has a centre and a colour.
KINDS = {
    "car": (AXES[0], "blue"),
    "bird": (AXES[1], "yellow"),
    "tank": (AXES[0] + 0.7 * AXES[2], "olive"),
    "van": (AXES[0] + 0.8 * AXES[3], "silver"),
    "tree": (AXES[4], "green"),
    "rock": (AXES[5], "gray"),
}


def photograph(folder, sizes, seed):
    generator = torch.Generator().manual_seed(seed)
    points, items = [], []
    for kind, size in sizes.items():
        centre, colour = KINDS[kind]
        points.append(centre + 0.4 * torch.randn(size, 32, generator=generator))
        (folder / kind).mkdir(parents=True)
        for i in range(size):
            Image.new("RGB", (48, 32), colour).save(path := folder / kind / f"{i}.png")
            items.append(Item(f"{kind}/{i}.png", kind, path=str(path)))
    return Objects(torch.cat(points), items)


@dataclass
class Site:
    """A model and a day's images. Rows 0-29 are tanks, 30-49 vans, and from 90 on, scenery."""

    known: Objects
    batch: Objects
    model: Path
    run: Path

    def fit(self, relevant=("car",)):
        labels = [item.label for item in self.known.items]
        detector = RelevanceDetector(seed=0).fit(self.known.embeddings, labels, list(relevant))
        detector.info.examples = choose_examples(self.known)
        # Between the 70 vehicles and the rest, so that these tests do not rest on calibration.
        scores = detector.triage(self.batch.embeddings).relevance
        detector.threshold = float(scores.topk(71).values[-2:].mean())
        detector.save(self.model)

    def triage(self, batch=None, events=None, **options):
        stored = StoredRun.of(batch or self.batch, events, options)
        Run(stored, ModelFiles.load(self.model)).save(self.run)

    def results(self):
        with (self.run / "results.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def alerts(self):
        return [row["id"] for row in self.results() if row["alert"] == "true"]

    def answers(self):
        return {row["id"]: row["answer"] for row in self.results() if row["answer"]}

    def saved_answers(self):
        answers = RelevanceDetector.load(self.model).answers(self.batch.embeddings).tolist()
        return {row: answer for row, answer in enumerate(answers) if answer >= 0}


@pytest.fixture(scope="session")
def photographs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photographs")
    day = {"tank": 30, "van": 20, "car": 20, "bird": 20, "tree": 150, "rock": 60}
    return photograph(folder / "known", {"car": 60, "bird": 60}, 0), photograph(
        folder / "day", day, 1
    )


@pytest.fixture(scope="session")
def template(photographs, tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    site = Site(*photographs, project / "model", project / "run")
    site.fit()
    site.triage()
    return site


@pytest.fixture
def site(template, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "_LANDMARKS", 5)  # too few for t-SNE, the slowest step here
    project = shutil.copytree(template.run.parent, tmp_path / "project")
    return replace(template, model=project / "model", run=project / "run")


@pytest.fixture
def begin(site):
    """Begin a review, which ends with the test."""
    with ExitStack() as sessions:
        yield lambda model=None: sessions.enter_context(closing(Session(site.run, model)))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, request):
    """A page that must raise no error and open no dialog. A parameter gives its device."""
    page, faults = browser.new_page(**getattr(request, "param", {})), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def review(page, begin, run_server):
    """Begin a review, open it in `page`, and return its session."""

    def review(address=""):
        app = create_app(session := begin(), "secret", Lock())
        page.goto(f"{run_server(make_server('127.0.0.1', 0, app, threaded=True))}secret/{address}")
        settle(page)
        return session

    return review


@pytest.fixture
def report(site, page):
    return lambda: page.goto((site.run / "report.html").as_uri())


@pytest.fixture
def footage(site, tmp_path):
    """The day's rows as objects: two in each frame, five frames to a burst, from two cameras.

    A frame is black, with a red square in its first box and a blue one in its second.
    """
    frame = Image.new("RGB", (2400, 1600))
    boxes = (200, 200, 600, 600), (1400, 900, 1800, 1300)
    for box, colour in zip(boxes, ("red", "blue"), strict=True):
        frame.paste(colour, box)
    frame.save(path := tmp_path / "frame.jpg")
    items = []
    for row in range(300):
        number, burst = row // 2, row // 10
        camera, time = ("north", "south")[burst % 2], f"2025-05-0{1 + burst % 3}T06:{burst:02}"
        place = {"latitude": 46 + burst % 2 / 100, "longitude": 6.0}
        facts = {"path": str(path), "box": boxes[row % 2], "time": f"{time}:0{number % 5}"}
        items.append(Item(f"{camera}/{number}.jpg", **facts, **place))
    rows = torch.arange(300)
    site.triage(replace(site.batch, items=items), rows // 10 * 2 + rows % 2, threshold=0.0)
    return boxes
