"""How fast the report opens and the review answers, and whether the audit's interval covers.

    python benchmarks/review.py speed tiny-imagenet.npz groups.json PICTURES [--sizes 20000 250000]
    python benchmarks/review.py write tiny-imagenet.npz groups.json [--size 1000000]
    python benchmarks/review.py audit

A batch is the file's test images, each blended with another of its class until there are enough.
The model knows three of the vehicles and ten other classes. Rows borrow their thumbnails from the
JPEG files under PICTURES. Times in the browser run from the key to the redrawn page, and are
given beside the CPU seconds that the server spent (Linux).
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from playwright.sync_api import Page, sync_playwright
from scipy.stats import hypergeom

from relevance_gpu.api.run import Run
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.pipeline.examples import choose_examples
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.review.audit import ROUND, interval
from relevance_gpu.store.run import StoredRun

PAINTED = "() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
VISIBLE_PICTURES = """() => Promise.all([...document.images]
    .filter(image => image.src && image.getBoundingClientRect().top < innerHeight)
    .map(image => image.decode()))"""


def make_task(
    data: Path, groups: Path, size: int, pictures: list[str | None]
) -> tuple[RelevanceDetector, Objects]:
    with np.load(data) as file:
        points = torch.from_numpy(file["embeddings"]).float()
        labels, train = file["labels"], file["split"] == "train"
    vehicles = json.loads(groups.read_text())[data.stem]["vehicles"]
    classes = vehicles[:3] + sorted(set(labels) - set(vehicles))[:10]

    def items(count: int, names: list[str] | None = None) -> list[Item]:
        return [
            Item(f"day/{i:07}.jpg", names and names[i], path=pictures[i % len(pictures)])
            for i in range(count)
        ]

    rows = train & np.isin(labels, classes)
    known = Objects(points[rows], items(rows.sum(), labels[rows].tolist()))
    detector = RelevanceDetector().fit(known.embeddings, labels[rows], relevant=vehicles[:3])
    detector.info.examples = choose_examples(known)

    torch.manual_seed(0)
    by_class = torch.stack([points[~train & (labels == name)] for name in np.unique(labels)])
    batch = torch.empty(size, points.shape[1])
    for part in batch.split(20_000):
        kind = torch.randint(len(by_class), (len(part),))
        first, second = by_class[kind, torch.randint(by_class.shape[1], (2, len(part)))]
        part.copy_(first.lerp(second, 0.3 * torch.rand(len(part), 1)))
    return detector, Objects(batch, items(size))


def write(folder: Path, detector: RelevanceDetector, batch: Objects) -> None:
    """Write a run, and print what that took beside the detector's own `triage`."""
    (model := ModelFiles(detector)).save(folder / "model")
    triage, spent, growth = detector.triage, [], []

    def timed_triage(*args: object, **options: object) -> object:
        nonlocal resident
        growth.append(gibibytes("VmHWM") - resident)
        start = time.process_time()
        result = triage(*args, **options)
        spent.append(time.process_time() - start)
        resident = reset_peak()
        return result

    detector.triage, resident = timed_triage, reset_peak()
    start = time.process_time()
    Run(StoredRun.of(batch, None, {}), model).save(folder)
    own = time.process_time() - start - spent[0]
    growth.append(gibibytes("VmHWM") - resident)
    print(f"\n{len(batch.items):,} images; the detector took {spent[0]:.1f} CPU s")
    print(f"  writing the run      {own:6.2f} CPU s, {sum(growth):.2f} GiB more")
    for name in ("report.html", "results.csv", "run.arrow"):
        print(f"  {name:20} {(folder / name).stat().st_size / 1e6:6.1f} MB")


def reset_peak() -> float:
    """Start the peak of resident memory again from its present size, and return that (Linux)."""
    Path("/proc/self/clear_refs").write_text("5")
    return gibibytes("VmRSS")


def gibibytes(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def time_report(page: Page, folder: Path) -> None:
    start = time.perf_counter()
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector(".tile")
    page.evaluate(VISIBLE_PICTURES)
    page.evaluate(PAINTED)
    print(f"  opening the report   {time.perf_counter() - start:6.2f} s")
    print(f"    {page.inner_text('#intro')}")


def time_review(page: Page, folder: Path, repeats: int = 3) -> None:
    def press(key: str) -> tuple[float, float]:
        page.wait_for_timeout(1000)  # the page ignores a group's answer that comes sooner
        start, spent = time.perf_counter(), cpu_seconds(server.pid)
        page.keyboard.press(key)
        page.wait_for_function("() => document.body.ariaBusy === 'false'", timeout=300_000)
        page.evaluate(PAINTED)
        assert not page.locator("#status.error").count(), page.inner_text("#status")
        return time.perf_counter() - start, cpu_seconds(server.pid) - spent

    def name_class(number: int) -> tuple[float, float]:
        page.keyboard.type(f"cclass {number}")
        return press("Enter")

    def say(name: str, times: list[tuple[float, float]]) -> None:
        wall, cpu = np.median(times, 0)
        print(f"  {name:20} {wall:6.2f} s, at worst {max(times)[0]:.2f} s; CPU {cpu:.2f} s")

    start = time.perf_counter()
    command = [sys.executable, "-m", "relevance_gpu", "review", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(next(filter(None, (re.search(r"http\S+", s) for s in server.stdout)))[0])
            page.wait_for_selector(".tile", timeout=300_000)
            say("starting the review", [(time.perf_counter() - start, cpu_seconds(server.pid))])
            for name, action in {
                "an image": lambda i: press("yn"[i % 2]),
                "a cluster": lambda i: press("Shift+" + "YN"[i % 2]),
                "naming a cluster": name_class,
                "undo": lambda _: press("u"),
            }.items():
                say(name, [action(i) for i in range(repeats)])
            say("asking what is next", [press("5")])
        finally:
            server.kill()


def speed(data: Path, groups: Path, pictures: Path, sizes: list[int]) -> None:
    files = [str(p.resolve()) for p in sorted(pictures.rglob("*")) if "jp" in p.suffix.lower()]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for size in sizes:
            with TemporaryDirectory() as name:
                write(Path(name), *make_task(data, groups, size, files))
                page = browser.new_page(viewport={"width": 1440, "height": 900})
                time_report(page, Path(name))
                time_review(page, Path(name))
                page.close()


def write_only(data: Path, groups: Path, size: int) -> None:
    with TemporaryDirectory() as name:
        write(Path(name), *make_task(data, groups, size, [None]))


def audit(population: int = 20_000, audits: int = 4000, rounds: int = 40) -> None:
    """The share of audits whose interval holds the truth at every look, beside the usual one's."""
    generator = np.random.default_rng(0)
    looks = ROUND * np.arange(1, rounds + 1)
    print(f"{audits:,} audits of {population:,} images, looking after each of {rounds} rounds")
    print(f"relevant   ours  exact fixed-size   our median interval after 240 and {looks[-1]}")
    for relevant in (0, 20, 200, 1000, 6000):
        draws = [generator.choice(population, looks[-1], replace=False) for _ in range(audits)]
        found = (np.array(draws) < relevant).cumsum(1)[:, looks - 1]  # [audits, rounds]
        ours, fixed = np.ones(audits, bool), np.ones(audits, bool)
        for seen, column in zip(looks.tolist(), found.T, strict=True):
            counts, index = np.unique(column, return_inverse=True)
            low, high = np.array([interval(population, seen, k) for k in counts.tolist()]).T
            ours &= ((low <= relevant) & (relevant <= high))[index]
            truth = hypergeom(population, relevant, seen)
            fixed &= (np.minimum(truth.cdf(counts), truth.sf(counts - 1)) > 0.025)[index]
        typical = [interval(population, int(looks[i]), int(median(found[:, i]))) for i in (9, -1)]
        print(f"{relevant:8} {ours.mean():6.1%} {fixed.mean():17.1%}   {typical[0]} {typical[1]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    commands.add_parser("audit").set_defaults(run=audit)
    for name, run in (("speed", speed), ("write", write_only)):
        command = commands.add_parser(name)
        command.set_defaults(run=run)
        command.add_argument("data", type=Path)
        command.add_argument("groups", type=Path)
    commands.choices["speed"].add_argument("pictures", type=Path)
    commands.choices["speed"].add_argument(
        "--sizes", type=int, nargs="+", default=[20_000, 250_000]
    )
    commands.choices["write"].add_argument("--size", type=int, default=1_000_000)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)
