"""Likely names for the groups of new things in a run, from an encoder that reads text."""

from collections.abc import Sequence

import numpy as np
import torch

from relevance_gpu.buckets import OOD_I, OOD_R
from relevance_gpu.errors import InputError
from relevance_gpu.ops.tensors import group_means, unit
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.run import ScoredRun

_OFFERED = 3
_COMMON = """
badger, bear, beaver, bison, wild boar, bobcat, camel, cat, chamois, cow, coyote, deer, dog,
dolphin, elephant, elk, fox, antelope, giraffe, goat, hare, hedgehog, horse, hyena, kangaroo,
leopard, lion, lynx, marten, monkey, moose, mouse, otter, porcupine, puma, raccoon, rhinoceros,
seal, sheep, skunk, squirrel, tiger, whale, wolf, zebra, bird, bird of prey, duck, goose, gull,
heron, owl, turkey, crocodile, frog, lizard, snake, turtle, fish, crab, butterfly, insect, spider,
person, aeroplane, bicycle, boat, bus, car, helicopter, motorcycle, ship, tractor, train, truck,
van, bridge, building, fence, harbour, road, sports ground, storage tank, tent, tower, fire, smoke,
litter, beach, field, flower, forest, mountain, mushroom, rock, snow, water, food, furniture, tool
"""
COMMON_NAMES = [name.strip() for name in _COMMON.split(",")]
"""Things that trail cameras and drones often see."""


def likely_names(
    embedder: Embedder, run: ScoredRun, names: Sequence[str] | None = None
) -> dict[int, list[str]]:
    """For each cluster that holds new objects, the `names` that fit those best, best first."""
    names = COMMON_NAMES if names is None else list(dict.fromkeys(names))
    if not names:
        raise InputError("Give at least one name to choose from.")
    results, detector = run.results, run.detector
    if results.cluster.min() < 0:
        raise InputError("Names are given to clusters, and an independent run has none.")
    wanted, looks = detector.info.encoder, run.stored.looks
    if not (wanted or embedder.name):
        raise InputError("The model's embeddings do not name their encoder, so words cannot match.")
    texts = unit(embedder.embed_text([f"a photo of a {n}" for n in names], wanted).embeddings).cpu()
    if texts.shape[1] != looks.shape[1]:
        raise InputError(f"The model's embeddings are not those of the encoder {embedder.name}.")
    new = np.isin(results.bucket, [OOD_R, OOD_I])
    clusters, places = np.unique(results.cluster[new], return_inverse=True)
    points = unit(looks[results.row[new]].float().cpu())
    means = group_means(points, torch.from_numpy(places), len(clusters))
    best = (means @ texts.T).topk(min(_OFFERED, len(names))).indices.tolist()
    return {c: [names[i] for i in row] for c, row in zip(clusters.tolist(), best, strict=True)}
