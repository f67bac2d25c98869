"""Which of the things in a crowded example is the one that its class is named for."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from relevance_gpu.data.records import Box, Objects
from relevance_gpu.ops.overlaps import iou

_WITNESSES = 32  # the most pictures that each is compared with
_HEAD_START = 0.125  # of a stronger proposal over the next, in standard deviations of the cosines
_SAME_PLACE = 0.5  # IoU


def one_each(examples: Objects, supplied: Collection[str]) -> Objects:
    """Of the objects found in an example, the one that its class has in common.

    Every box of the pictures whose ids are `supplied` stays.
    """
    classes: dict[str | None, dict[str, list[int]]] = {}
    kept = []
    for row, item in enumerate(examples.items):
        if item.box and item.id not in supplied:
            classes.setdefault(item.label, {}).setdefault(item.id, []).append(row)
        else:
            kept.append(row)
    for pictures in classes.values():
        searched = list(pictures.values())
        boxes = [[box for row in rows if (box := examples.items[row].box)] for rows in searched]
        chosen = in_common([examples.looks[rows] for rows in searched], boxes)
        kept += [rows[place] for rows, place in zip(searched, chosen, strict=True)]
    return examples.take(sorted(kept))


def in_common(looks: Sequence[Tensor], boxes: Sequence[Sequence[Box]]) -> list[int]:
    """For each picture of one class, the proposal that the other pictures best match.

    A match in the very same place does not count: that is a caption or a part of the drone.

    Args:
        looks: For each picture, the embeddings [N, D] of its proposals, strongest first.
        boxes: For each picture, their boxes.
    """
    points, places = normalize(torch.cat(list(looks))), [box for some in boxes for box in some]
    sizes = [len(some) for some in boxes]
    support = points.new_zeros(len(points))
    for witness in range(0, len(looks), -(-len(looks) // _WITNESSES)):
        cosines = points @ normalize(looks[witness]).T
        scaled = (cosines - cosines.mean()) / (cosines.std(correction=0) + 1e-6)
        elsewhere = (iou(places, boxes[witness]) < _SAME_PLACE).to(points.device)
        best = scaled.where(elsewhere, 0).amax(1)
        best.split(sizes)[witness].zero_()
        support += best / min(len(looks), _WITNESSES)
    return [
        int((own - _HEAD_START * torch.arange(len(own), device=own.device)).argmax())
        for own in support.split(sizes)
    ]
