"""`search` over a million objects: time, and the share of the exact top 100 that it finds.

The archive is made from a file of real embeddings. An animal is a blend of two images of one
class, and is seen in a burst of 20 near copies. A fifth of the rows are one camera's empty view,
whose rows differ very little. The queries are stored rows, images that were held out, and random
directions, which stand for words: those too lie far from every image. The peer is a float32
matrix product over the same rows, already in memory, which also gives the exact answer.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.pipeline.search import Search
from relevance_gpu.store.index import INDEX_FILE
from relevance_gpu.store.run import RUN_FILE, StoredRun

TOP, BURST, QUERIES = 100, 20, 15


def archive(points: Tensor, labels: np.ndarray, size: int) -> Tensor:
    by_class = points[np.argsort(labels, kind="stable")]
    first = torch.randint(len(points) - 1, (size // BURST,))
    animals = by_class[first].lerp(by_class[first + 1], 0.5 * torch.rand(len(first), 1))
    rows, empty = animals.repeat_interleave(BURST, 0), size // 5
    rows[:empty] = points[0]
    for start in range(0, len(rows), 10_000):  # differences of real images make realistic noise
        part = rows[start : start + 10_000]
        one, other = points[torch.randint(len(points), (2, len(part)))]
        part += (0.08 if start < empty else 0.25) * (one - other)
    return normalize(rows, out=rows)


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    """Its result and its CPU seconds, which add up over the cores."""
    start = time.process_time()
    return function(), time.process_time() - start


def exact(rows: Tensor, query: Tensor) -> Tensor:
    return (rows @ query).topk(TOP).indices


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="An .npz with embeddings and labels.")
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=1, help="Split the archive into this many.")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    data = np.load(arguments.file)
    points, labels = torch.from_numpy(data["embeddings"]).float(), data["labels"]
    order = torch.randperm(len(points))
    held, kept = order[:QUERIES], order[QUERIES:]
    rows = archive(points[kept], labels[kept], arguments.size)
    queries = {
        "a stored object": rows[torch.randint(len(rows) // 5, len(rows), (QUERIES,))],
        "the empty view": rows[torch.randint(len(rows) // 5, (QUERIES,))],
        "a new picture": points[held],
        "a far direction": torch.randn(QUERIES, rows.shape[1]),
    }
    with tempfile.TemporaryDirectory() as scratch:
        parts = rows.chunk(arguments.runs)
        folders = [Path(scratch, str(number)) for number in range(len(parts))]
        for folder, part in zip(folders, parts, strict=True):
            folder.mkdir()
            run = StoredRun.of(Objects(part, [Item(str(n)) for n in range(len(part))]), None, {})
            replace(run, encoder={"name": "any"}).write(folder / RUN_FILE)
        del run
        _, building = timed(lambda: Search(folders))
        search, opening = timed(lambda: Search(folders))
        megabytes = sum((folder / INDEX_FILE).stat().st_size for folder in folders) / 1e6
        print(f"{len(rows):,} × {rows.shape[1]} in {len(parts)} runs, in CPU seconds.")
        print(f"Building {megabytes:.0f} MB of index: {building:.2f}. Opening it: {opening:.2f}.\n")
        print("| query | median | slowest | peer's median | top 100 found | at worst |")
        print("|---|---|---|---|---|---|")
        for name, some in queries.items():
            measured = []
            for query in some:
                hits, ours = timed(partial(search.like, query.numpy(), TOP))
                best, peer = timed(partial(exact, rows, query))
                found = {hit.run * len(parts[0]) + hit.row for hit in hits}
                measured.append((ours, peer, len(found & set(best.tolist())) / TOP))
            ours, peer, share = np.array(measured).T
            times = f"{np.median(ours):.2f} | {ours.max():.2f} | {np.median(peer):.2f}"
            print(f"| {name} | {times} | {share.mean():.1%} | {share.min():.0%} |")
