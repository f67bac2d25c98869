"""A source in stretches of one camera or clip after another, and which process searches each."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.data.sequences import by_number, place_of
from relevance_gpu.pipeline.distributed import in_shares, require_same_files
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.steps import Searches

_STRETCH = 1024  # pictures that are searched together, which bounds a usual view's memory

Searched = tuple[Objects, Searches]


def searched(
    pictures: list[Item], search: Callable[[list[Item]], Searched], embedder: Embedder, apart: bool
) -> Iterator[Searched]:
    """What `search` makes of each stretch, in order and in every process.

    If the stretches can be searched `apart`, the processes take one each for as long as there are
    enough to go round. They search each of the rest together.
    """
    stretches, hardware = _stretches(pictures), embedder.hardware
    processes, dealt = hardware.processes, 0
    if processes > 1 and apart:
        require_same_files(pictures)
        dealt = len(stretches) - len(stretches) % processes

    def on_its_own(own: Sequence[list[Item]]) -> list[Searched]:
        return [(found.to(torch.device("cpu")), told) for found, told in map(search, own)]

    for start in range(0, dealt, processes):
        with embedder.alone():
            results = in_shares(on_its_own, stretches[start : start + processes])
        yield from ((found.to(hardware.device), told) for found, told in results)
    yield from map(search, stretches[dealt:])


def _stretches(pictures: list[Item]) -> list[list[Item]]:
    ordered = sorted(pictures, key=lambda item: (place_of(item), by_number(item.id)))
    parts = np.array_split(range(len(ordered)), -(-len(ordered) // _STRETCH))
    return [[ordered[row] for row in part] for part in parts]
