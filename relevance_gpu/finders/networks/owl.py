"""OWL-ViT (Minderer and others, 2022): a box for each patch, and how well words describe it."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.encoders.base import ImageEncoder
from relevance_gpu.encoders.hub import cache_first
from relevance_gpu.encoders.libraries import quiet
from relevance_gpu.finders.base import NoFinderError

REPOSITORY = "google/owlvit-base-patch32"

_MEAN, _STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


class WordBoxes(ImageEncoder):
    """Gives each picture a row that `split` reads: boxes, and log-odds for each list of words.

    A list's log-odds are those of the word in it that fits the box best.
    """

    batch_sizes = (1, 32)
    rounds_well = True
    queries: Tensor

    def __init__(self, lists: Sequence[Sequence[str]]) -> None:
        network, tokenizer = load_detector()
        vision = network.config.vision_config
        super().__init__("word-boxes-1", network, vision.image_size, _MEAN, _STD)
        self.lists = [list(words) for words in lists]
        self.dimension = (vision.image_size // vision.patch_size) ** 2 * (4 + len(lists))
        phrases = [f"a photo of a {word}" for words in lists for word in words]
        tokens = tokenizer(
            phrases, padding=True, truncation=True, max_length=16, return_tensors="pt"
        )
        with torch.no_grad():
            texts = network.owlvit.get_text_features(**tokens.to(network.device)).pooler_output
        self.register_buffer("queries", normalize(texts), persistent=False)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The words' embeddings would differ in their last bits from one device to another."""
        return {"name": self.name, "weights": REPOSITORY, "words": self.lists}

    def features(self, pixels: Tensor) -> Tensor:
        grid = self.network.image_embedder(pixels)[0].float()  # [B, h, w, D]
        with torch.autocast(pixels.device.type, enabled=False):  # 16 bits would blur the boxes
            patches = grid.flatten(1, 2)
            boxes = self.network.box_predictor(patches, grid)
            queries = self.queries.expand(len(patches), -1, -1)
            odds = self.network.class_predictor(patches, queries)[0]  # [B, P, words]
        centres, sides = boxes.chunk(2, 2)
        corners = torch.cat([centres - sides / 2, centres + sides / 2], 2).clamp(0, 1)
        best = [part.amax(2, keepdim=True) for part in odds.split([*map(len, self.lists)], 2)]
        return torch.cat([corners, *best], 2).flatten(1)

    def split(self, row: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes [P, 4] as shares of the picture's sides, and their log-odds [lists, P]."""
        table = row.view(-1, 4 + len(self.lists))
        return table[:, :4], table[:, 4:].T


@cache
def load_detector() -> tuple[Any, Any]:
    """The network with its trained weights, and its tokenizer."""
    from transformers import AutoTokenizer, OwlViTForObjectDetection

    def load() -> tuple[Any, Any]:
        network: Any = OwlViTForObjectDetection.from_pretrained(REPOSITORY, dtype="float32")
        tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
        if len(tokenizer) < network.config.text_config.vocab_size:  # as after a broken download
            raise FileNotFoundError("its vocabulary is missing")
        return network.eval().requires_grad_(False), tokenizer

    try:
        with quiet(), torch.random.fork_rng([]):
            return cache_first(REPOSITORY, load)
    except Exception as error:  # each kind of network fault has its own type
        raise NoFinderError.of(REPOSITORY, error) from error
