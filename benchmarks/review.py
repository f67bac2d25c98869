"""How fast the review answers, how a run's cost grows, and whether the audit's interval covers.

    python benchmarks/review.py speed tiny-imagenet.npz groups.json PICTURES [--peer CHECKOUT]
    python benchmarks/review.py growth tiny-imagenet.npz groups.json PICTURES [--sizes 10000 100000]
    python benchmarks/review.py audit

The season is that of made_up.py. CHECKOUT is another version of the project, which is given the
same files. Times are CPU seconds of the server and of the page's thread in Chromium (Linux).
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from made_up import write_season
from playwright.sync_api import Page, sync_playwright
from scipy.stats import hypergeom

from relevance_gpu.review.audit import ROUND, interval

OURS = Path(__file__).parents[1]
PAINTED = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
# The server, with a line for the CPU time that it has used each time that a view is ready.
SERVER = """
import time
from flask import request, request_finished
from relevance_gpu.cli.main import main

def note(*_, **__):
    if request.path.endswith("/view"):
        print(time.process_time(), flush=True)

request_finished.connect(note)
main()
"""


def start(checkout: Path, *arguments: object) -> subprocess.Popen:
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    return subprocess.Popen(
        command, cwd=checkout, env=environment, stdout=subprocess.PIPE, text=True
    )


def command(checkout: Path, *arguments: object) -> tuple[float, float]:
    """Run one of a checkout's commands, and return its CPU seconds and its peak in GiB."""
    process = start(checkout, "-m", "relevance_gpu", *arguments)
    process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def triage(checkout: Path, season: Path, relevant: list[str], out: Path) -> tuple[float, float]:
    """No detector looks for people to blur, since that cost does not grow with the season."""
    known = "--source", season / "known.npz", "--relevant", ",".join(relevant)
    command(checkout, "fit", *known, "--out", out / "model")
    keep = ("--keep", "people") if (checkout / "relevance_gpu/sharing").is_dir() else ()
    batch = "--detector", out / "model", "--source", season / "batch.npz"
    return command(checkout, "triage", *batch, "--out", out / "run", *keep)


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid gives


@contextmanager
def reviewing(page: Page, checkout: Path, run: Path) -> Iterator[subprocess.Popen]:
    with start(checkout, "-c", SERVER, "review", run) as server:
        try:
            page.goto(next(filter(None, (re.search(r"http\S+", s) for s in server.stdout)))[0])
            page.wait_for_selector(".tile", timeout=300_000)
            os.set_blocking(server.stdout.fileno(), False)
            yield server
        finally:
            server.kill()


def time_review(page: Page, checkout: Path, run: Path, repeats: int = 7) -> None:
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def in_page() -> float:
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    def press(key: str) -> tuple[float, float, float]:
        page.wait_for_timeout(1500)  # for the thumbnails, and the page ignores a hasty Shift+Y
        server.stdout.readlines()
        drawing, serving = in_page(), cpu_seconds(server.pid)
        page.keyboard.press(key)
        page.locator("body[aria-busy=false]").wait_for(timeout=300_000)
        saved = cpu_seconds(server.pid)
        page.evaluate(PAINTED)
        assert not page.locator("#status.error").count(), page.inner_text("#status")
        return float(server.stdout.readlines()[-1]) - serving, in_page() - drawing, saved - serving

    def sort() -> None:
        """An answer to one cluster may leave nothing open in the next."""
        page.keyboard.press("r")
        page.locator("body[aria-busy=false]").wait_for(timeout=300_000)

    def answer_cluster(number: int) -> tuple[float, float, float]:
        sort()
        return press("Shift+" + "YN"[number % 2])

    def name_class(number: int) -> tuple[float, float, float]:
        sort()
        page.keyboard.type(f"cclass {number}")
        return press("Enter")

    with reviewing(page, checkout, run) as server:
        print(f"  starting the review took {cpu_seconds(server.pid):.1f} s")
        print(f"  {'':28}server    page  key to screen  server until saved")
        for name, count, action in (
            ("an object", repeats, lambda i: press("yn"[i % 2])),
            ("a cluster", 5, answer_cluster),
            ("an object, after those", repeats, lambda i: press("yn"[i % 2])),
            ("naming a cluster", 1, name_class),
        ):
            serving, drawing, saved = np.median([action(i) for i in range(count)], 0)
            times = f"{serving:6.3f}{drawing:8.3f}{serving + drawing:15.3f}{saved:20.3f}"
            print(f"  {name:28}{times}", flush=True)


def speed(data: Path, groups: Path, pictures: Path, size: int, peer: list[Path]) -> None:
    with TemporaryDirectory() as name, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        relevant = write_season(season := Path(name), data, groups, size, pictures)
        for number, checkout in enumerate([OURS, *peer]):
            print(f"{checkout}: {size:,} objects")
            triage(checkout, season, relevant, out := season / str(number))
            with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                time_review(page, checkout, out / "run")


def growth(data: Path, groups: Path, pictures: Path, sizes: list[int]) -> None:
    print("`triage` from embeddings, with start-up")
    for size in sizes:
        with TemporaryDirectory() as name:
            relevant = write_season(season := Path(name), data, groups, size, pictures)
            seconds, peak = triage(OURS, season, relevant, season)
            print(f"{size:9,} objects {seconds:6.1f} s {peak:5.2f} GiB", flush=True)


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
    for run in (speed, growth):
        each = commands.add_parser(run.__name__)
        each.set_defaults(run=run)
        for name in ("data", "groups", "pictures"):
            each.add_argument(name, type=Path)
    commands.choices["speed"].add_argument("--size", type=int, default=100_000)
    commands.choices["speed"].add_argument("--peer", type=Path, nargs="+", default=[])
    commands.choices["growth"].add_argument(
        "--sizes", type=int, nargs="+", default=[10_000, 100_000]
    )
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)
