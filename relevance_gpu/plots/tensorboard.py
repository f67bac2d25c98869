"""What TensorBoard has no widget for, or does not escape."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import ImageOps
from torch import Tensor

from relevance_gpu.data.images import thumbnail
from relevance_gpu.data.records import Item
from relevance_gpu.stages.metrics import auroc, average_precision, by_percent, pr_curve, roc_curve

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_SPRITE_SIZE = 48


@contextmanager
def new_writer(folder: Path) -> Iterator["SummaryWriter"]:
    """A writer for `folder`. Once it is done, TensorBoard shows nothing of any earlier run there.

    TensorBoard joins every file with `tfevents` in its name, so the earlier ones are renamed.
    """
    from torch.utils.tensorboard import SummaryWriter

    earlier = list(folder.glob("events.out.tfevents.*"))
    with SummaryWriter(str(folder)) as writer:
        yield writer
    for path in earlier:
        path.replace(path.with_name(path.name.replace("tfevents", "earlier")))


def add_settings(
    writer: "SummaryWriter", settings: Mapping[str, object], metrics: Mapping[str, Any]
) -> None:
    """A row for the HParams table. `add_hparams` would put it in a run of its own."""
    from torch.utils.tensorboard.summary import hparams

    plain = {k: v if isinstance(v, int | float) else str(v) for k, v in settings.items()}
    results = {name: metrics[name] for name in ("auroc", "average_precision")}
    for summary in hparams(plain, results):
        writer._get_file_writer().add_summary(summary)
    for name, value in results.items():
        writer.add_scalar(name, value, 0)


def add_ranking(writer: "SummaryWriter", name: str, scores: Tensor, truth: Tensor) -> None:
    """A scorer's AUROC and average precision, and its two curves with a step for each percent."""
    writer.add_scalar(f"auroc/{name}", auroc(scores, truth), 0)
    writer.add_scalar(f"average_precision/{name}", average_precision(scores, truth), 0)
    for kind, curve in (("roc", roc_curve), ("pr", pr_curve)):
        for step, value in by_percent(*curve(scores, truth)).items():
            writer.add_scalar(f"{kind}/{name}", value, step)
    # The widget's thresholds are evenly spaced, so it is given each score's rank.
    ranks = scores.unique(return_inverse=True)[1]
    writer.add_pr_curve(name, truth.cpu(), (ranks / ranks.max().clamp_min(1)).cpu(), 0)


def add_projector(
    writer: "SummaryWriter",
    embeddings: Tensor,
    items: Sequence[Item],
    columns: Mapping[str, Sequence[object]],
) -> None:
    """Embeddings with their ids, `columns` and, where they have files, their pictures."""
    columns = {"id": [item.id for item in items], **columns}
    rows = [[_one_cell(value) for value in row] for row in zip(*columns.values(), strict=True)]
    sprites = None
    if all(item.path for item in items):
        side = (_SPRITE_SIZE, _SPRITE_SIZE)
        squares = [ImageOps.pad(thumbnail(item, _SPRITE_SIZE), side) for item in items]
        sprites = torch.from_numpy(np.array(squares)).permute(0, 3, 1, 2) / 255
    with redirect_stdout(None):  # it remarks on replacing an earlier run's points
        writer.add_embedding(embeddings.cpu(), rows, sprites, metadata_header=list(columns))


def _one_cell(value: object) -> str:
    """The projector reads tab-separated lines with no quoting."""
    text = str(value).encode(errors="backslashreplace").decode()
    return re.sub(r"\s", " ", text).strip() or "-"
