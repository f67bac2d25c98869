"""How the speed benchmarks keep time."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from unittest.mock import patch

import torch


def seconds(work: Callable[[], object]) -> float:
    """By the wall clock; on one CPU thread, by processor time, which others do not stretch."""
    on_gpu = torch.cuda.is_initialized()
    clock = _processor_time if torch.get_num_threads() == 1 and not on_gpu else time.perf_counter
    started = clock()
    work()
    if on_gpu:
        torch.cuda.synchronize()
    return clock() - started


def processor_seconds(work: Callable[[], object]) -> float:
    """Of all the threads and processes that it takes."""
    started = _processor_time()
    work()
    return _processor_time() - started


def race(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each contender's median seconds. They take turns, so that all meet the same conditions."""
    times = [[seconds(work) for work in contenders.values()] for _ in range(rounds)]
    return dict(zip(contenders, map(statistics.median, zip(*times, strict=True)), strict=True))


@contextmanager
def empty_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, RELEVANCE_GPU_CACHE=cache):
        yield


def _processor_time() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
