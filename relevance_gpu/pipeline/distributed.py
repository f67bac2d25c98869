"""Sharing work out among DDP's processes. Every process must make the same calls."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from torch import Tensor, distributed

from relevance_gpu.data.records import Item
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline.collecting import Tally
from relevance_gpu.store.cache import digest_of

T = TypeVar("T")
R = TypeVar("R")


def from_each(value: T) -> list[T]:
    """Every process's `value`, by rank. It is pickled, so its tensors should be on the CPU."""
    values = [value] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def require_same_files(items: list[Item]) -> None:
    if len(set(from_each(digest_of([item.id for item in items])))) > 1:
        raise InputError(
            "The processes found different files in the source. Give every node the same files, "
            "and add none while a run starts."
        )


def in_shares(work: Callable[[Sequence[T]], list[R]], things: Sequence[T]) -> list[R]:
    """As `work(things)`, of which each process does a part. One's error is raised in them all."""
    rank, processes = distributed.get_rank(), distributed.get_world_size()
    start, stop = (len(things) * place // processes for place in (rank, rank + 1))
    try:
        own: list[R] | InputError = work(things[start:stop]) if start < stop else []
    except InputError as error:
        own = error
    results: list[R] = []
    for share in from_each(own):
        if isinstance(share, InputError):
            raise share
        results += share
    return results


def gather(items: list[Item], tally: Tally, rows: Tensor) -> tuple[list[Tally], Tensor]:
    """Every process's tally, and all their rows [N, D] in that order, on this one's device."""
    require_same_files(items)
    shares = from_each((tally, len(rows)))
    counts = [count for _, count in shares]
    gathered = rows.new_empty(sum(counts), rows.shape[1])
    for rank, part in enumerate(gathered.split(counts)):  # the shares are of unequal size
        if rank == distributed.get_rank():
            part.copy_(rows)
        if len(part):
            distributed.broadcast(part, rank)
    return [tally for tally, _ in shares], gathered
