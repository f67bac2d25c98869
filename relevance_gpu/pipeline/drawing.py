"""Boxes that a person draws: round something that was missed, or round an example again.

A missed object is kept as an answer in the model, and not in run.arrow. So `undo` takes it back,
a later triage of the same picture finds it, and a watch can go on adding to the run meanwhile.
"""

from dataclasses import replace

import numpy as np
import torch

from relevance_gpu.data.geometry import clipped
from relevance_gpu.data.images import open_picture
from relevance_gpu.data.records import Box, Item, Objects
from relevance_gpu.data.thumbnails import is_mosaic
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.info import DrawnBox, key_of
from relevance_gpu.detector.origins import Rows
from relevance_gpu.errors import InputError
from relevance_gpu.ops.tensors import full_precision
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.examples import described
from relevance_gpu.pipeline.finding import Finding, objects_of
from relevance_gpu.pipeline.naming import with_names
from relevance_gpu.pipeline.sources import Source
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.run import StoredRun


def draw_missed(embedder: Embedder, detector: RelevanceDetector, picture: Item, box: Box) -> None:
    """Tell the model that `box` holds a relevant object."""
    drawn = _embedded(embedder, detector, picture, box)
    item = replace(drawn.items[0], content=picture.content or drawn.items[0].content)
    origins = StoredRun.of(replace(drawn, items=[item]), None, {}).origins
    detector.add_feedback(drawn.rows, [True], origins)
    mark = DrawnBox(item.id, item.content, origins[0].tolist())
    detector.info.drawn = [*(each for each in detector.info.drawn if each != mark), mark]


def redraw_example(
    embedder: Embedder, detector: RelevanceDetector, pictures: Pictures, row: int, box: Box
) -> None:
    """Cut the example in `row` of the known out of its picture again, at `box`."""
    if (example := detector.info.examples_among(detector.known).get(row)) is None:
        raise InputError(f"The model does not keep the picture of example {row}.")
    drawn = _embedded(embedder, detector, pictures.original(example.item), box)
    detector.correct_example(row, drawn.rows[0])
    corrected = replace(described([row], drawn.items)[0], key=key_of(detector.known[row]))
    detector.info.examples = [*detector.info.examples, corrected]


def drawn_boxes(detector: RelevanceDetector) -> list[DrawnBox]:
    """The boxes that were drawn, in any run, and have not been undone."""
    return detector.info.drawn_among(detector.answered_origins)


def with_drawn(run: StoredRun, detector: RelevanceDetector) -> StoredRun:
    """`run`, and then a row for each box that was drawn in its pictures and that it lacks."""
    for mark in drawn_boxes(detector):
        origin = torch.tensor([mark.origin])
        told = (detector.answered_origins.cpu() == origin).all(1).nonzero().ravel()
        if not len(rows := _rows_in_picture(run, mark.id, mark.origin[0])):
            continue  # it is in another run
        drawn = Rows(detector.answered[told[-1:]].cpu(), origin)
        if drawn.last_in(Rows(run.embeddings[rows].cpu(), run.origins[rows])) < 0:
            left, top, right, bottom = map(float, mark.origin[1:])
            item = replace(run.item(rows[0]), box=(left, top, right, bottom), content=mark.content)
            item = replace(item, label=None, empty=False, objectness=None)
            run = run.with_rows(
                with_names([item], drawn.points, detector.vocabulary),
                drawn.points,
                [int(run.picture[rows[0]])],
            )
    return run


def _rows_in_picture(run: StoredRun, id_: str, content: int) -> np.ndarray:
    """A run of version 0.1 has no digest of a picture's content, and goes by the id."""
    keys = run.origins[:, 0].numpy()
    same = keys == content if keys.any() else run.rows["id"].to_numpy() == id_
    return np.flatnonzero(same & (run.picture == run.picture[same.argmax()]))


@full_precision
def _embedded(embedder: Embedder, detector: RelevanceDetector, picture: Item, box: Box) -> Objects:
    """The model's row for a box. A mosaic is scored by tiles, so only the box is read from one."""
    with open_picture(picture) as opened:
        size, views = opened.size, detector.settings.views
    item = replace(picture, box=clipped(box, size), empty=False)
    finding = Finding(
        "auto" if views > 1 and not is_mosaic(size) else "off", words=detector.vocabulary
    )
    crop = objects_of(embedder, Source("the box", [item]), detector.info.encoder, finding)
    return crop.with_setting(views > 1)
