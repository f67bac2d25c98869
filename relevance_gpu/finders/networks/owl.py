"""OWL-ViT (Minderer and others, 2022): a box for each patch, and how well words describe it."""

from collections.abc import Sequence
from copy import copy
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor

from relevance_gpu.encoders.base import Encoder
from relevance_gpu.encoders.hub import load_checkpoint, local_folder
from relevance_gpu.encoders.owlvit import PATCH, SIZE, OwlVit, OwlWords
from relevance_gpu.finders.base import NoFinderError

REPOSITORY = "google/owlvit-base-patch32"


class WordBoxes(Encoder):
    """Gives each picture a row that `split` reads: boxes, and log-odds for each list of words.

    A list's log-odds are those of the word in it that fits the box best.
    """

    batch_sizes = (1, 32)
    rounds_well = True
    queries: Tensor

    def __init__(self, lists: Sequence[Sequence[str]]) -> None:
        network, read = load_detector()
        super().__init__("word-boxes-1", network)
        self.lists = [list(words) for words in lists]
        self._read_at(SIZE)
        queries = read([f"a photo of a {word}" for words in lists for word in words])
        self.register_buffer("queries", queries, persistent=False)

    def at(self, size: int) -> Self:
        """The same words and weights, for pictures of another side: a multiple of `PATCH`."""
        other = copy(self)
        other._read_at(size)
        return other

    def _read_at(self, size: int) -> None:
        self.size, self.dimension = size, (size // PATCH) ** 2 * (4 + len(self.lists))

    @property
    def settings(self) -> dict[str, Any]:
        """The words' embeddings would differ in their last bits from one machine to another."""
        return {"name": self.name, "size": self.size, "weights": REPOSITORY, "words": self.lists}

    def forward(self, inputs: Tensor) -> Tensor:
        boxes, odds = self.network(inputs, self.queries)
        centres, sides = boxes.chunk(2, 2)
        corners = torch.cat([centres - sides / 2, centres + sides / 2], 2).clamp(0, 1)
        best = [part.amax(2, keepdim=True) for part in odds.split([*map(len, self.lists)], 2)]
        return torch.cat([corners, *best], 2).flatten(1)

    def split(self, row: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes [P, 4] as shares of the picture's sides, and their log-odds [lists, P]."""
        table = row.view(-1, 4 + len(self.lists))
        return table[:, :4], table[:, 4:].T


@cache
def load_detector() -> tuple[OwlVit, OwlWords]:
    """The network's two halves, with their trained weights."""
    try:
        folder = local_folder(REPOSITORY, "vocab.json", "merges.txt")
        checkpoint = load_checkpoint(REPOSITORY, "model.safetensors")
        return OwlVit(checkpoint), OwlWords(checkpoint, folder)
    except Exception as error:  # each kind of network fault has its own type
        raise NoFinderError.of(REPOSITORY, error) from error
