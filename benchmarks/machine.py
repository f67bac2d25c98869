"""Check this machine's GPU, fill in the GPU table, and print a report to send us.

    pip install '.[dev]'
    python benchmarks/machine.py

It runs the tests that need a GPU, and then times three jobs beside their peers. It needs no data,
and downloads only the weights. A step that fails is reported, and the others still run. With
--gpus 0 it measures the CPU instead, and leaves the table alone.
"""

import argparse
import platform
import re
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import torch
from joblib import cpu_count
from PIL import Image
from timing import race
from torch.utils.data import DataLoader

from relevance_gpu import InputError, RelevancePipeline
from relevance_gpu.data.demo_card import draw_card
from relevance_gpu.data.records import Item
from relevance_gpu.pipeline.hardware import device_for
from relevance_gpu.pipeline.readers import PictureReader

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "method" / "speed.md"
PACKAGES = {"torch", "triton", "numba", "lightning", "pykeops", "flash-sinkhorn", "cuml-cu13"}
FRAME = (2048, 1536)

Rows = Iterator[tuple[str, str, str, str]]
"""The work, our figure, the peer with its figure, and how the two compare."""


def described(device: torch.device) -> str:
    """The hardware and the versions. It names no user, host or path."""
    chip = "No GPU"
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        chip = f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GiB, CUDA {torch.version.cuda})"
    found = {d.name.replace("_", "-"): d.version for d in distributions()}
    versions = ", ".join(f"{name} {found[name]}" for name in sorted(PACKAGES & found.keys()))
    system = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}"
    return f"{chip} and {cpu_count()} cores. {system}, {versions}."


def tests(device: torch.device, _: argparse.Namespace) -> Rows:
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--tb=line"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"The GPU tests failed.\n{done.stdout[-4000:]}{done.stderr[-1000:]}")
    yield "Tests that need a GPU", done.stdout.splitlines()[-1], "", ""


def write_card(folder: Path, count: int) -> list[Path]:
    """The tutorial's card at 3 megapixels, with grain, repeated until there are enough files."""
    draw_card(folder)
    drawn, rng = sorted(folder.glob("card/*"))[:count], np.random.default_rng(0)
    for path in drawn:
        large = np.asarray(Image.open(path).resize(FRAME)) + rng.integers(-6, 7, (*FRAME[::-1], 1))
        Image.fromarray(large.clip(0, 255).astype(np.uint8)).save(path, quality=85)
    files = [folder / f"{number:05}.jpg" for number in range(count)]
    for number, file in enumerate(files):  # bytes after the end make each new to the cache
        file.write_bytes(drawn[number % len(drawn)].read_bytes() + b"%d" % number)
    return files


def files(device: torch.device, args: argparse.Namespace) -> Rows:
    from finds import triage

    pipeline = RelevancePipeline(args.encoder, gpus=int(device.type == "cuda"))
    embedder, count = pipeline.embedder, args.pictures
    encoder = embedder.encoder_for()
    hardware = embedder.hardware.for_network(encoder)
    batch = min(hardware.batch_size(encoder, None), count)
    pixels = torch.zeros(batch, encoder.size, encoder.size, 3, dtype=torch.uint8, device=device)
    pixels.random_(256)

    def encode() -> None:
        for start in range(0, count, batch):
            embedder.forward(encoder, pixels[: count - start])

    with tempfile.TemporaryDirectory() as scratch:
        card = write_card(Path(scratch), count)
        decode = partial(decode_all, card, encoder.size, hardware.workers(count, 1))
        for way in args.objects:
            pipeline.fit(Path(scratch, "examples"), objects=way)
            triage(pipeline, card[:batch], way)
            sides = {"ours": partial(triage, pipeline, card, way), "encoder": encode}
            times = race(sides | {"decoders": decode}, args.rounds)
            ours, limit = times.pop("ours"), max(times, key=times.__getitem__)
            yield (
                f"Files to finds, `--objects {way}`, {hardware.precision}",
                f"{count / ours:.1f} a second",
                f"the {limit} alone, {count / times[limit]:.1f} a second",
                f"{times[limit] / ours:.0%}",
            )


def decode_all(files: list[Path], side: int, workers: int) -> None:
    """Only read the files, in as many processes or threads as the pipeline would use."""
    items = [[Item(file.name, path=str(file))] for file in files]
    if workers:
        list(DataLoader(items, None, collate_fn=partial(_count, side), num_workers=workers))
    else:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(partial(_count, side), items))


def _count(side: int, items: list[Item]) -> int:
    return len(PictureReader(side)(items))


def buckets(device: torch.device, args: argparse.Namespace) -> Rows:
    from pipeline import ours, peer

    rng = np.random.default_rng(0)
    centres = rng.normal(size=(20, 1, 384)) + rng.normal(size=(20, 10, 384))  # families of kin
    labels, unseen = np.arange(300) % 3, rng.integers(200, size=args.rows)
    known, batch = (
        torch.tensor(rng.normal(centres.reshape(200, -1)[classes], 1.5)).float().to(device)
        for classes in (labels, unseen)
    )
    sides = {side.__name__: partial(side, known, labels, batch) for side in (ours, peer)}
    race(sides, 1)  # compiles
    own, theirs = race(sides, args.rounds).values()
    beside = f"umap-learn, scikit-learn and GeomLoss, {theirs:.3g} s"
    yield (
        f"Embeddings to buckets, {args.rows:,} × 384",
        f"{own:.3g} s",
        beside,
        f"{theirs / own:.1f}×",
    )


def distances(device: torch.device, args: argparse.Namespace) -> Rows:
    from sinkhorn import Case, measure

    for dimension in args.dimensions:
        case = Case(args.clusters, 10, dimension, main_job=dimension > 100)
        peer, theirs, own, _ = measure(case, device)
        beside = f"{peer}, {theirs:.3g} s"
        yield f"Sinkhorn matrix, {case}", f"{1000 * own:.3g} ms", beside, f"{theirs / own:.0f}×"


STEPS: dict[str, Callable[[torch.device, argparse.Namespace], Rows]] = {
    step.__name__: step for step in (tests, files, buckets, distances)
}


def report(device: torch.device, args: argparse.Namespace) -> tuple[str, list[str]]:
    """The table under a line about the machine, and what went wrong."""
    rows, faults = [("Work", "Ours", "Beside", "Result"), ("---",) * 4], []
    for name in args.steps:
        print(f"Running: {name}", file=sys.stderr, flush=True)
        try:
            for row in STEPS[name](device, args):
                rows.append(row)  # one by one, so that a later fault loses none
        except Exception:
            rows.append((name, "**failed**", "", ""))
            faults.append(traceback.format_exc().replace(str(Path.home()), "~"))
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{described(device)}\n\n{table}", faults


def fill(page: Path, table: str) -> None:
    """Put `table` between the page's two marks."""
    marked = r"(?s)(?<=<!-- GPU table -->\n).*(?=\n<!-- end of GPU table -->)"
    page.write_text(re.sub(marked, lambda _: table, page.read_text("utf-8")), "utf-8")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--gpus", type=int, default=1, choices=[0, 1])
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=[*STEPS])
    parser.add_argument("--encoder", help="left out: the default")
    parser.add_argument("--objects", nargs="+", default=["auto", "off"])
    parser.add_argument("--pictures", type=int, help="left out: 4,096 on a GPU, 96 on a CPU")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--clusters", type=int, default=345)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[3, 10, 384])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args(argv)
    args.pictures = args.pictures or (4096 if args.gpus else 96)
    try:
        device = device_for(args.gpus)
    except InputError as error:
        parser.exit(2, f"error: {error}\n")

    table, faults = report(device, args)
    print(table, *faults, sep="\n\n")
    if faults:
        raise SystemExit(1)
    if args.gpus and set(args.steps) == set(STEPS):
        fill(PAGE, table)
        print(f"\nThe table is now in {PAGE.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
