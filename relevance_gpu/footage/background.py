"""Taking each fixed camera's usual view out of its pictures' embeddings."""

from collections import defaultdict
from dataclasses import replace

import torch
from torch.nn import functional

from relevance_gpu.data.records import Embedded

MIN_PICTURES = 5


def without_backgrounds(batch: Embedded) -> Embedded:
    """Subtract from each row the median of its camera's rows."""
    views = defaultdict(list)
    for row, item in enumerate(batch.items):
        views[item.group].append(row)
    points = functional.normalize(batch.embeddings)
    for group, rows in views.items():
        if group is not None and len(rows) >= MIN_PICTURES:
            index = torch.tensor(rows, device=points.device)
            points[index] -= points[index].median(0).values
    return replace(batch, embeddings=points)
