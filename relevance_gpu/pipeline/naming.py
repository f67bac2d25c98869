"""The names in a run: one for each object, and a few for each cluster of new objects."""

import csv
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relevance_gpu.data.records import EncoderSettings, Item
from relevance_gpu.data.text import read_lines
from relevance_gpu.errors import InputError
from relevance_gpu.names import Names, names
from relevance_gpu.ops.tensors import group_means, unit
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.meaning import embed_text, text_encoder
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import StoredRun
from relevance_gpu.vocabulary.naming import name_objects, with_checklist
from relevance_gpu.vocabulary.tree import things, with_article
from relevance_gpu.vocabulary.vocabulary import Vocabulary, embed_phrases

Checklist = Names | os.PathLike | None
"""Names, or a file that lists them. None and `common` leave every name of the vocabulary in."""

_MOST_NAMES = 5000
_HEADINGS = ("name", "names", "species", "common name", "common_name")
_OFFERED = 3


def read_checklist(given: Checklist) -> list[str] | None:
    """A file has a name on each line, or they are the first column of a CSV file."""
    if given is None or given == "common":
        return None
    if not isinstance(given, str | os.PathLike):
        listed = names(given)
    elif os.path.isfile(path := Path(given).expanduser()):  # noqa: PTH113, it takes a list of any length
        lines = read_lines(path)
        rows = [row for row in csv.reader(lines) if row and not row[0].startswith("#")]
        listed = names([*rows[0]] if len(rows) == 1 else [row[0] for row in rows])
        listed = [name for name in listed or [] if name.lower() not in _HEADINGS]
    elif not isinstance(given, str) or path.suffix.lower() in (".txt", ".csv"):
        raise InputError(f"There is no file {given}. Give --names a file, or a list: fox,lynx.")
    else:
        listed = names(given)
    if not listed or len(listed) > _MOST_NAMES:
        raise InputError(f"Give at least one name to choose from, and at most {_MOST_NAMES:,}.")
    return listed


def narrowed(embedder: Embedder, words: Vocabulary | None, given: Checklist) -> Vocabulary | None:
    """The vocabulary that a run's objects are named from."""
    listed = read_checklist(given)
    if words is None or listed is None:
        return words
    return with_checklist(words, listed, text_encoder(embedder, words))


def with_names(items: list[Item], rows: Tensor, words: Vocabulary | None) -> list[Item]:
    """`items` with their names. Their `rows` end in their meaning, and one of zeros gets none."""
    if words is None:
        return items
    meaning = rows[:, -words.width :]
    found, chances = name_objects(words, meaning)
    said = zip(items, found, chances.tolist(), meaning.any(1).tolist(), strict=True)
    return [
        replace(item, name=name if has else None, name_confidence=round(chance, 4) if has else None)
        for item, name, chance, has in said
    ]


def likely_names(
    embedder: Embedder,
    encoder: EncoderSettings,
    run: StoredRun,
    results: Results,
    listed: Sequence[str] | None = None,
) -> dict[int, list[str]]:
    """For each cluster that holds new objects, the `listed` names that fit those best, in order."""
    if results.cluster.min() < 0:
        raise InputError("Names are given to clusters, and an independent run has none.")
    if not (run.namer or encoder or embedder.name):
        raise InputError("The model's embeddings do not name their encoder, so words cannot match.")
    namer = embedder.namer_for(run.namer) if run.namer else embedder.encoder_for(encoder)
    leaves = [things().names[leaf] for leaf in things().leaves]
    phrases = (
        dict(zip(listed, listed, strict=True)) if listed else {n.word: n.phrase for n in leaves}
    )
    texts = embed_phrases([*map(with_article, phrases.values())], partial(embed_text, namer))
    points = run.embeddings[:, -run.meaning :] if run.meaning else run.looks
    if texts.shape[1] != points.shape[1]:
        raise InputError(f"The model's embeddings are not those of the encoder {namer.name}.")
    clusters, places = np.unique(results.cluster[results.unknown], return_inverse=True)
    points = unit(points[results.row[results.unknown]].float().cpu())
    means, words = group_means(points, torch.from_numpy(places), len(clusters)), [*phrases]
    best = (means @ texts.T).topk(min(_OFFERED, len(words))).indices.tolist()
    return {c: [words[i] for i in row] for c, row in zip(clusters.tolist(), best, strict=True)}
