"""Each fast kernel against the plain PyTorch specification.

Triton's interpreter and Numba's target are chosen at import, so those tests run this file as a
script, in a process of its own.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from relevance_gpu.ops.kernels import sinkhorn_numba, sinkhorn_torch
from relevance_gpu.ops.kernels.annealing import Annealing
from relevance_gpu.ops.kernels.clusters import Clusters
from relevance_gpu.ops.kernels.panels_numba import Panels
from relevance_gpu.stages.distance import cluster_distances

# dimension, spread, diameter, scratch limit. A wide spread forces sums out of float32's range.
CASES = {
    "line": (1, 1.0, None, None),
    "low": (3, 1.0, 10.0, None),
    "low, wide": (3, 1e4, None, None),
    "low, diameter far too small": (2, 30.0, 0.01, None),
    "low, falling by quarters": (3, 1.0, 10.0, None),
    "wide, falling by quarters": (10, 300.0, 3000.0, None),
    "narrower than the blur": (3, 1e-3, None, None),
    "high": (21, 0.3, None, None),
    "high, wide": (21, 30.0, 1.0, None),
    "high, no room for the Gram matrix": (21, 30.0, 1.0, 300),
}
SMALL, LARGE = (19, 5, 1), (301, 77, 1)
PAIRS = np.array([1, 0, 2, 1]), np.array([0, 1, 1, 1])


def draw(sizes, dimension, spread, seed=0, device="cpu"):
    rng = np.random.default_rng(seed)
    clusters = (rng.normal(rng.normal(size=dimension), 1, (n, dimension)) * spread for n in sizes)
    return Clusters.pack([torch.tensor(c, dtype=torch.float32, device=device) for c in clusters])


def solve(backend, case, sizes, device="cpu"):
    dimension, spread, diameter, limit = CASES[case]
    kernel = import_module(f"relevance_gpu.ops.kernels.sinkhorn_{backend}")
    clusters = draw(sizes, dimension, spread, device=device)
    with ExitStack() as stack:
        if limit and backend != "torch":
            name = "GRAM_ENTRIES" if backend == "numba" else "SCRATCH_ENTRIES"
            stack.enter_context(patch.object(kernel, name, limit // 2))
        scaling = 0.5 if "quarters" in case else 0.4
        return kernel.transport(clusters, *PAIRS, Annealing(0.05, scaling, diameter)).tolist()


def check(found, case, sizes):
    assert found == pytest.approx(solve("torch", case, sizes), rel=1e-5, abs=0)


def in_own_process(backend, **environment):
    command = [sys.executable, __file__, backend]
    run = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.fixture(scope="module")
def interpreted():
    if not find_spec("triton"):
        pytest.skip("Triton is not installed on this platform")
    return in_own_process("triton", TRITON_INTERPRET="1")


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    cache = str(tmp_path_factory.mktemp("numba"))
    return in_own_process("numba", NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=cache)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("sizes", [SMALL, LARGE])
def test_numba(case, sizes):
    check(solve("numba", case, sizes), case, sizes)


@pytest.mark.parametrize("case", CASES)
def test_numba_without_avx512(case, portable):
    check(portable[case], case, SMALL)


@pytest.mark.parametrize("case", CASES)
def test_triton_under_the_interpreter(case, interpreted):
    check(interpreted[case], case, SMALL)


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
def test_triton_on_a_gpu(case):
    check(solve("triton", case, LARGE, "cuda"), case, LARGE)


@pytest.mark.gpu
@pytest.mark.parametrize("dimension", [3, 50])
def test_triton_repeats_exactly_under_load(dimension):
    """A missing barrier would show as copies of one pair that differ."""
    from relevance_gpu.ops.kernels.sinkhorn_triton import transport

    clusters, left = draw((301, 277), dimension, 1.0, device="cuda"), np.zeros(4000, np.int64)
    assert len(transport(clusters, left, left + 1, Annealing(0.05, 0.5, None)).unique()) == 1


@given(
    sizes=st.lists(st.integers(1, 70), min_size=3, max_size=3),
    dimension=st.integers(1, 40),
    spread=st.sampled_from([0.1, 1.0, 50.0, 1e6]),
    scaling=st.just(0.5) | st.floats(0.05, 0.9),
    reach=st.none() | st.floats(1, 100),
    seed=st.integers(0, 99),
)
def test_numba_on_any_problem(sizes, dimension, spread, scaling, reach, seed):
    annealing = Annealing(0.05, scaling, reach and reach * spread)
    problem = draw(sizes, dimension, spread, seed), *PAIRS, annealing
    found, expected = sinkhorn_numba.transport(*problem), sinkhorn_torch.transport(*problem)
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5 * spread**2)


@pytest.mark.parametrize("diameter", [6, 13, 26, 100])
def test_powers_of_the_plan_stand_in_for_exponentials(monkeypatch, diameter):
    """Clusters of one distribution, where S is small and so the rounding shows most."""
    clusters = list(torch.randn(8, 100, 2, generator=torch.Generator().manual_seed(0)))
    run = partial(cluster_distances, clusters[:4], clusters[4:], diameter=diameter)
    raised, expected = run(), run(backend="torch")
    torch.testing.assert_close(raised**2, expected**2, rtol=2e-5, atol=0)
    monkeypatch.setattr(sinkhorn_numba, "PLAN_ENTRIES", 0)
    assert not torch.equal(run(), raised)


def test_the_caller_keeps_its_denormals():
    solve("numba", "low", SMALL)
    assert torch.tensor(1e-30) * 1e-10 > 0


def check_wide(dimension=128, seed=0):
    """Copies, near copies, strangers and an outlier, to 1e-6 of the typical squared radius."""
    points = torch.randn(3, 37, dimension, generator=torch.Generator().manual_seed(seed))
    a, b, noise = points / dimension**0.5
    clusters = [a, a + 0.01 * noise, b[:20], torch.cat([b, 30 * noise[:1]]), a[:1]]
    run = partial(cluster_distances, clusters, clusters)
    found = run()
    torch.testing.assert_close(found**2, run(backend="torch") ** 2, rtol=2e-5, atol=1e-6)
    assert not found.diagonal().any()


@given(st.sampled_from([128, 384, 512, 2048]), st.integers(0, 99))
def test_wide_points_lose_little_in_16_bits(dimension, seed):
    assert Panels.of(draw(SMALL, dimension, 1.0), True).points.shape[1] == dimension // 2
    check_wide(dimension, seed)


def test_wide_points_are_not_rounded_under_a_diameter():
    a, noise = torch.randn(2, 2, 384, generator=torch.Generator().manual_seed(0)) / 20
    others = [a + 0.1 * noise.roll(shift, 1) for shift in range(20)]
    run = partial(cluster_distances, [a], others, diameter=3.0)
    torch.testing.assert_close(run() ** 2, run(backend="torch") ** 2, rtol=1e-4, atol=0)


def test_packing_in_groups_changes_no_bit(monkeypatch):
    together = draw(LARGE + SMALL, 5, 1.0)
    monkeypatch.setattr("relevance_gpu.ops.kernels.clusters._CACHED", 64)
    apart = draw(LARGE + SMALL, 5, 1.0)
    for part in ("shapes", "centres", "scales"):
        assert torch.equal(getattr(together, part), getattr(apart, part))


def test_numba_gives_the_same_bits_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(sinkhorn_numba, "CHUNK_ENTRIES", 1)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda count=threads: count)
        results.append(solve("numba", "low", LARGE))
    assert results[0] == results[1]


def main(backend):
    if backend == "triton":  # blocks small enough that 19 points span two of them
        import triton.language as tl

        from relevance_gpu.ops.kernels import pair_triton, sinkhorn_triton

        pair_triton.ROWS = pair_triton.TILE = sinkhorn_triton.ROWS = tl.constexpr(16)
    else:
        check_wide()
    print(json.dumps({case: solve(backend, case, SMALL) for case in CASES}))


if __name__ == "__main__":
    main(sys.argv[1])
