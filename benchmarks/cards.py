"""The whole `triage` command on a card or a video, beside another version and without shortcuts.

    OMP_NUM_THREADS=1 python benchmarks/cards.py EXAMPLES SOURCE... [--release CHECKOUT] [--in-full]

Each time is the processor's, from an empty cache, with the start and the report included.
CHECKOUT is a folder with release 0.2, which gets `--encoder dinov2-small`. Ours gets no flags.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import empty_cache, processor_seconds

ROOT = Path(__file__).parents[1]


def command(checkout: Path, *args: object) -> None:
    subprocess.run(
        [sys.executable, "-m", "relevance_gpu", *map(str, args)],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout)},
        stdout=subprocess.DEVNULL,
        check=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("examples", type=Path)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--release", type=Path)
    parser.add_argument("--in-full", action="store_true", help="also with the shortcuts off")
    parser.add_argument("--fps", type=float, default=5)
    args = parser.parse_args()
    sides = [("ours", ROOT, [], [])]
    sides += [("no shortcuts", ROOT, [], ["--data.shortcuts", "false"])] * args.in_full
    if args.release:
        sides.append(("release", args.release.resolve(), ["--encoder", "dinov2-small"], []))

    with tempfile.TemporaryDirectory() as scratch:
        for name, checkout, flags, _ in sides:  # this also compiles the kernels
            given = "--source", args.examples.resolve(), "--out", Path(scratch, f"{name}.model")
            command(checkout, "fit", *given, *flags)
        for number, source in enumerate(args.sources):
            times = {}
            for name, checkout, _, flags in sides:
                model, out = Path(scratch, f"{name}.model"), Path(scratch, f"{name}{number}")
                given = "--detector", model, "--source", source.resolve(), "--out", out
                with empty_cache():
                    triage = partial(command, checkout, "triage", *given, "--fps", args.fps, *flags)
                    times[name] = spent = processor_seconds(triage)
                with (out / "objects.csv").open(encoding="utf-8-sig") as file:
                    events = [row["event"] for row in csv.DictReader(file)]
                print(
                    f"{source.name}, {name}: {spent:.1f} s, {spent / times['ours']:.2f} times ours;"
                    f" {len(events)} objects in {len(set(events))} events",
                    flush=True,
                )


if __name__ == "__main__":
    main()
