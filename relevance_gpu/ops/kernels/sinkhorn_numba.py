"""The CPU kernel's driver: lays the clusters out, and shares the pairs among threads.

The threads are Python's own and last for one call, while the compiled code releases the GIL.
Numba's thread pools are never started: depending on which is installed, they abort the process
after a fork or when two threads call at once.
"""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from relevance_gpu.ops.kernels.annealing import Annealing
from relevance_gpu.ops.kernels.clusters import Clusters, Indices
from relevance_gpu.ops.kernels.pair_numba import VECTORS, solve_pairs
from relevance_gpu.ops.kernels.panels_numba import Panels
from relevance_gpu.ops.kernels.simd import LANES, aligned

# The largest Gram matrix that a thread stores (128 MiB). A larger one is made again in each pass.
GRAM_ENTRIES = 2**25
# The largest plan that it keeps (4 MiB). Outside the cache, exponentials would be no slower.
PLAN_ENTRIES = 2**20
# Gram entries in one call of the compiled code: a thread's worth, yet short enough for Ctrl-C.
CHUNK_ENTRIES = 2**19


def transport(clusters: Clusters, left: Indices, right: Indices, annealing: Annealing) -> Tensor:
    """Return T [P], float64, for the pairs (left[p], right[p]), on torch's number of threads."""
    # A diameter promises GeomLoss's own value, which rounding could miss between near copies.
    panels = Panels.of(clusters, may_round=annealing.diameter is None)
    padded = -(-clusters.sizes // LANES) * LANES
    entries = padded[left] * padded[right]
    order = np.argsort(-entries, kind="stable")  # largest first, so that threads end together
    left, right, entries = left[order], right[order], entries[order]

    stored, planned = entries <= GRAM_ENTRIES, entries <= min(PLAN_ENTRIES, GRAM_ENTRIES)
    scratch = int(np.where(stored, entries, LANES * padded[right]).max())
    _, starts = np.unique((entries.cumsum() - entries) // CHUNK_ENTRIES, return_index=True)
    chunks = deque(map(slice, starts, [*starts[1:], None]))
    schedule, costs = (annealing.ladder, annealing.fixed_passes), np.empty(len(left))

    def work() -> None:
        torch.set_flush_denormal(True)  # for this thread alone, so the caller's does no work
        plan = aligned(int(entries[planned].max(initial=0)))
        space = aligned(scratch), plan, aligned(2, VECTORS, int(padded.max()))
        with suppress(IndexError):  # no chunk is left
            while part := chunks.popleft():
                pairs = left[part], right[part], stored[part], planned[part]
                solve_pairs(panels, *pairs, *schedule, *space, costs[part])

    threads = min(torch.get_num_threads(), len(chunks))
    with ThreadPoolExecutor(threads) as pool:
        try:
            for thread in [pool.submit(work) for _ in range(threads)]:
                thread.result()
        finally:
            chunks.clear()  # after an interrupt, this stops the threads
    return torch.from_numpy(costs[np.argsort(order)])
