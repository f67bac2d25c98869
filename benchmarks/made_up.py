"""A made-up season of any size, as files of embeddings that `fit` and `triage` take.

An object's looks blend two test images of one class of the given file. Its meaning lies near the
text of that class's name, in a vocabulary whose texts are random. Ten cameras take bursts of three
pictures, each with two objects. The model knows three of the vehicles and ten other classes.
"""

import json
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.data.embeddings import write_embeddings
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.vocabulary.tree import things
from relevance_gpu.vocabulary.vocabulary import Vocabulary

CAMERAS, BURST, OBJECTS = 10, 3, 2
_MEANING, _CLARITY, _CHANGE = 512, 0.25, 0.1
_START = datetime(2024, 5, 1)


def write_season(folder: Path, data: Path, groups: Path, size: int, pictures: Path) -> list[str]:
    """Write `known.npz` and `batch.npz`, and return the relevant classes.

    The rows borrow their thumbnails from the JPEG files under `pictures`.
    """
    torch.manual_seed(0)
    with np.load(data) as file:
        points, train = torch.from_numpy(file["embeddings"]).float(), file["split"] == "train"
        labels, kinds = np.unique(file["labels"], return_inverse=True)
    is_vehicle = np.isin(labels, json.loads(groups.read_text())[data.stem]["vehicles"])
    tree = things()
    words = Vocabulary(tree, normalize(torch.randn(len(tree.leaves), _MEANING)))
    wheeled = tree.under[tree.leaves, tree.kin_of(tree.find("car"))].numpy()
    leaves = np.empty(len(labels), np.int64)
    for side in (True, False):
        leaves[is_vehicle == side] = np.resize(
            np.flatnonzero(wheeled == side), (is_vehicle == side).sum()
        )
    names = [tree.names[tree.leaves[leaf]].word for leaf in leaves]
    files = [str(p.resolve()) for p in sorted(pictures.rglob("*")) if "jp" in p.suffix.lower()]

    def objects(looks: Tensor, setting: Tensor, kinds: np.ndarray, items: list[Item]) -> Objects:
        noise = normalize(torch.randn(len(looks), _MEANING))
        meaning = noise.add_(words.texts[leaves[kinds]], alpha=_CLARITY)
        return Objects(looks, items, setting=setting, meaning=meaning, vocabulary=words)

    relevant = np.flatnonzero(is_vehicle)[:3]
    rows = np.flatnonzero(train & np.isin(kinds, [*relevant, *np.flatnonzero(~is_vehicle)[:10]]))
    items = [replace(_item(2 * n, files), label=names[kinds[row]]) for n, row in enumerate(rows)]
    write_embeddings(folder / "known.npz", objects(points[rows], points[rows], kinds[rows], items))

    by_class = torch.stack([points[~train & (kinds == kind)] for kind in range(len(labels))])
    row = torch.arange(size)
    visitor = row // (BURST * OBJECTS) * OBJECTS + row % OBJECTS
    kind = torch.randint(len(labels), (size,))[visitor]
    first, second = torch.randint(by_class.shape[1], (2, size))
    blend = 0.3 * torch.rand(size, 1)[visitor] + _CHANGE * torch.rand(size, 1)
    looks = by_class[kind, first[visitor]].lerp_(by_class[kind, second[visitor]], blend)
    items = [_item(row, files) for row in range(size)]
    batch = objects(looks, looks[row - row % OBJECTS], kind.numpy(), items)
    write_embeddings(folder / "batch.npz", batch)
    return [names[kind] for kind in relevant]


def _item(row: int, files: list[str]) -> Item:
    picture, place = divmod(row, OBJECTS)
    burst, frame = divmod(picture, BURST)
    camera = f"camera-{burst % CAMERAS}"
    return Item(
        f"{camera}/{picture:07}.jpg",
        path=files[burst % len(files)],
        box=(32.0 * place, 16.0, 32.0 * place + 30, 48.0),
        group=camera,
        time=(_START + timedelta(minutes=10 * burst, seconds=frame)).isoformat(),
    )
