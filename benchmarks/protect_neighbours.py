"""Time `protection_metrics` beside scikit-learn's brute-force search, and compare their values.

    python benchmarks/protect_neighbours.py [--device cuda]

Each runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

KNOWN, OUTLIERS, DIMENSION, K = 50_000, 10_000, 512, 4
REPEATS = 2


def features() -> tuple[np.ndarray, np.ndarray]:
    """Ten classes after a ReLU, as a network's penultimate layer gives, and wider outliers."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((10, DIMENSION), np.float32)
    points = rng.standard_normal((KNOWN + OUTLIERS, DIMENSION), np.float32)
    points[KNOWN:] *= 1.5
    points.reshape(-1, 10, DIMENSION)[:] += centres
    np.maximum(points, 0, out=points)
    return points[:KNOWN], points[KNOWN:]


def measure(ours: bool, device: str) -> str:
    known, outliers = features()
    if ours:
        import torch

        from relevance_gpu import protection_metrics

        tensors = [torch.from_numpy(x).to(device) for x in (known, outliers)]

        def run() -> tuple[float, float]:
            m = protection_metrics(*tensors, np.arange(OUTLIERS) % 10, K)
            return float(m.cr), float(m.cd)
    else:
        from sklearn.neighbors import NearestNeighbors

        def run() -> tuple[float, float]:
            search = NearestNeighbors(n_neighbors=K, algorithm="brute").fit(known)
            lengths, ends = search.kneighbors(outliers)
            return len(np.unique(ends)) / KNOWN, float(lengths.mean(dtype=float))

    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        cr, cd = run()
        seconds.append(time.perf_counter() - start)
    memory = f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB"
    if ours and device != "cpu":
        memory += f" (device: {torch.cuda.max_memory_allocated() / 2**30:.2f} GiB)"
    return f"{min(seconds):7.3f} s   peak {memory}   CR {cr:.5f}   CD {cd:.6f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print(f"{KNOWN:,} known × {OUTLIERS:,} outliers × {DIMENSION}-D, k = {K}; best of {REPEATS}")
    for name, ours in ((f"protection_metrics ({device})", True), ("scikit-learn", False)):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(f"{name:28}", pool.submit(measure, ours, device).result())


if __name__ == "__main__":
    main()
