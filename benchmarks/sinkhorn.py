"""Time the Sinkhorn matrix beside the fastest peer, at equal accuracy.

    python benchmarks/sinkhorn.py --device cpu
    OMP_NUM_THREADS=1 python benchmarks/sinkhorn.py    # one core, fair even on a busy machine
    python benchmarks/sinkhorn.py --device cuda    # with flash-sinkhorn, if it is installed

Our time is the whole of `cluster_distances`, checks included. Each peer and batch size is tried on
a sample of the pairs, and the quickest then does the whole matrix. Compilation is timed apart.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from sinkhorn_peers import BLUR, SCALING, Batcher, Solver, all_pairs, annealing_solvers, pot_solver
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.stages.distance import cluster_distances, sinkhorn_backend

CONVERGED_SCALING = 0.995
SAMPLE_QUERIES, SAMPLE_REFERENCES = 4, 4


@dataclass(frozen=True)
class Case:
    queries: int
    references: int
    dimension: int
    mixed: bool = False  # sizes from 5 to 2,000, evenly spread in logarithm; otherwise 200
    main_job: bool = False  # as `triage` calls it: 64 points, each of length 1

    def __str__(self) -> str:
        kind = ", mixed" * self.mixed + ", as in `triage`" * self.main_job
        return f"{self.queries}×{self.references}, {self.dimension}-D{kind}"

    def clusters(self, device: torch.device) -> list[Tensor]:
        """Gaussian clusters with their own centres and their own spread along each axis."""
        rng, count = np.random.default_rng(0), self.queries + self.references
        sizes = np.full(count, 64 if self.main_job else 200)
        sizes = np.geomspace(5, 2000, count).round() if self.mixed else sizes
        draws = (
            rng.normal(
                rng.normal(0, 2, self.dimension), rng.uniform(0.5, 1.5, self.dimension), size
            )
            for size in ((int(n), self.dimension) for n in rng.permutation(sizes))
        )
        clusters = [torch.tensor(draw, dtype=torch.float32, device=device) for draw in draws]
        return [normalize(cluster) for cluster in clusters] if self.main_job else clusters


def cases(device: torch.device) -> list[Case]:
    shapes = [(34, 10), (345, 10)] + [(345, 345)] * (device.type == "cuda")
    low = [Case(*shape, dimension) for shape in shapes for dimension in (3, 10)]
    main_job = [Case(*shape, d, main_job=True) for shape in shapes[:2] for d in (384, 512)]
    high = [Case(34, 10, dimension) for dimension in (384, 512)]
    return [*low, *main_job, *high, Case(34, 10, 10, mixed=True), Case(34, 10, 384, mixed=True)]


def timed(function: Callable[[], Tensor], at_least: float = 0.0) -> tuple[float, Tensor]:
    """Return the median time of as many runs as fill `at_least` seconds, and the result."""
    # One thread is timed by the processor time that it used, which other programs do not stretch.
    alone = torch.get_num_threads() == 1 and not torch.cuda.is_initialized()
    clock = time.process_time if alone else time.perf_counter
    times: list[float] = []
    while not times or sum(times) < at_least:
        start = clock()
        result = function().cpu()  # waits for the device
        times.append(clock() - start)
    return statistics.median(times), result


def fastest_peer(batcher: Batcher, case: Case, diameter: float) -> tuple[str, Solver, int]:
    """Return the name, solver and batch size of the quickest peer that matches GeomLoss."""
    device, pairs = batcher.points.device, all_pairs(case.queries, len(batcher.sizes))
    on_gpu = device.type == "cuda"
    sample = np.random.default_rng(0).permutation(pairs)[: 4096 if on_gpu else 32]
    trials, expected = [], None
    for name, solver in annealing_solvers(device, case.dimension, diameter).items():
        try:
            found = batcher.costs(solver, pairs[-4:], 2**22)  # compiles; none is a self term
        except Exception as error:  # a peer that cannot run here is named, and left out
            print(f"{case}: {name} did not run: {error}", file=sys.stderr)
            continue
        expected = found if expected is None else expected
        if not torch.allclose(found, expected, rtol=1e-4):
            print(f"{case}: {name} is not within 1e-4 of GeomLoss", file=sys.stderr)
            continue
        for entries in (2**24, 2**26, 2**28) if on_gpu else (2**17, 2**19, 2**21):
            if on_gpu:
                batcher.costs(solver, sample, entries)  # tunes itself, and fills the allocator
            seconds, _ = timed(partial(batcher.costs, solver, sample, entries))
            trials.append((seconds, name, solver, entries))
            if seconds > 3 * min(trial[0] for trial in trials):
                break
    return min(trials, key=lambda trial: trial[0])[1:]


def pot_in_the_same_time(
    sample: list[Tensor], solver: Solver, entries: int, error: Callable[[Tensor], float]
) -> float:
    """Return POT's error when it is given at least as long as `solver` takes."""
    run = partial(Batcher(sample).divergences, queries=SAMPLE_QUERIES, entries=entries)
    allowed, _ = timed(partial(run, solver))
    run(pot_solver(1))
    iterations, seconds = 8, 0.0
    while seconds < allowed:
        seconds, found = timed(partial(run, pot_solver(iterations)))
        iterations = math.ceil(1.2 * iterations * allowed / seconds)
    return error(found)


class Measured(NamedTuple):
    peer: str
    peer_seconds: float
    seconds: float
    line: str  # the whole row of the table


def measure(case: Case, device: torch.device) -> Measured:
    clusters, count = case.clusters(device), case.queries
    queries, references, points = clusters[:count], clusters[count:], torch.cat(clusters)
    diameter = 2 * float((points - points.mean(0)).norm(dim=1).max())
    ours = partial(cluster_distances, blur=BLUR, scaling=SCALING)
    warm_up = (timed(partial(ours, queries[:1], references[:1], diameter=d)) for d in (1.0, None))
    if (seconds := sum(seconds for seconds, _ in warm_up)) > 0.2:
        print(f"{case}: compiling or loading the kernel took {seconds:.1f} s", file=sys.stderr)

    batcher = Batcher(clusters)
    name, solver, entries = fastest_peer(batcher, case, diameter)
    peer_time, peer = timed(partial(batcher.divergences, solver, count, entries), 1.0)
    fixed_time, fixed = timed(partial(ours, queries, references, diameter=diameter), 0.5)
    own_time, own = timed(partial(ours, queries, references), 0.5)
    fixed, own = fixed.double().square() / 2, own.double().square() / 2

    sample = queries[:SAMPLE_QUERIES], references[:SAMPLE_REFERENCES]
    limit = ours(*sample, scaling=CONVERGED_SCALING, diameter=diameter).cpu().double().square() / 2

    def error(found: Tensor) -> float:
        return float((found[:SAMPLE_QUERIES, :SAMPLE_REFERENCES] / limit - 1).abs().median())

    pot = pot_in_the_same_time([*sample[0], *sample[1]], solver, entries, error)
    line = (
        f"| {case} | {name}, {peer_time:.3g} s "
        f"| {fixed_time * 1e3:.1f} ms, {peer_time / fixed_time:.0f}× "
        f"| {(fixed / peer - 1).abs().max():.0e} "
        f"| {own_time * 1e3:.1f} ms, {peer_time / own_time:.0f}× "
        f"| {error(own):.1e} / {error(peer):.1e} / {pot:.1e} |"
    )
    return Measured(name, peer_time, own_time, line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--rows", type=int, nargs="+", help="only these rows, counted from 0")
    args = parser.parse_args()
    device, chosen = args.device, cases(args.device)

    on_gpu = device.type == "cuda"
    chip = torch.cuda.get_device_name(device) if on_gpu else f"{torch.get_num_threads()} core(s)"
    print(f"{sinkhorn_backend(device)} on {chip}\n")
    print(
        "| Clusters | Fastest peer | Given diameter | Gap to peer | Own schedule "
        "| Error: own / peer / POT |"
    )
    print("|---" * 6 + "|")
    for row in args.rows or range(len(chosen)):
        print(measure(chosen[row], device).line, flush=True)


if __name__ == "__main__":
    main()
