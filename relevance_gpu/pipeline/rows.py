"""A source as the detector's rows: each object's embedding, joined to its picture's."""

import logging
from dataclasses import replace

import torch

from relevance_gpu.data.records import EncoderSettings, Item, Objects
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.errors import InputError
from relevance_gpu.objects.common import in_common
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.finding import Boxes, Finder
from relevance_gpu.pipeline.loading import ObjectReader
from relevance_gpu.pipeline.options import SourceOptions
from relevance_gpu.pipeline.sources import Source

log = logging.getLogger(__name__)


def embed_objects(
    embedder: Embedder,
    source: Source,
    wanted: EncoderSettings,
    way: str,
    *,
    examples: bool = False,
    cropped: bool = False,
    independent: bool = False,
) -> Objects:
    """A row for each object of `source`, and one for each picture that has none.

    If no picture has a box, supplied or found, the rows are those of `Embedder.embed`.

    Args:
        embedder: Runs the encoder and the finder.
        source: The pictures.
        wanted: The model's encoder.
        way: The value of `--objects`, unless the source's options give one.
        examples: Whether each picture is an example of a class.
        cropped: Whether the model's examples were cut out of their pictures.
        independent: Let no picture's objects depend on another picture.
    """
    options = replace(source.options, objects=source.options.objects or way, tile=None)
    if options.objects == "off" or source.options.tile or source.embedded:
        return embedder.embed(source, wanted)
    if embedder.takes_sound(wanted):
        if source.options.objects in ("fixed", "moving"):
            raise InputError(f"--objects {options.objects} needs pictures, not sound.")
        return embedder.embed(source, wanted)
    given = [item for item in source.items if item.box]
    boxed = {item.id for item in given}
    # A picture that is listed twice, under two labels, stays an example of both.
    whole = [item for item in source.items if not item.box and item.id not in boxed]
    frames = {item.id: replace(item, box=None) for item in given}
    order = {id_: place for place, id_ in enumerate(dict.fromkeys(i.id for i in source.items))}
    listed = sorted([*whole, *frames.values()], key=lambda item: order[item.id])

    def objects_of(pictures: Objects) -> Objects:
        unboxed = list({i.id: i for i in pictures.items if i.id not in boxed}.values())
        finder, boxes = Finder(embedder, options, source.name), {}
        if unboxed and examples:
            boxes = finder.in_examples(unboxed)
        elif unboxed and not (given and options.objects == "auto"):  # a detector saw nothing there
            boxes = finder.in_batch(unboxed, cropped, independent)
        if not boxes and not given:
            return pictures
        rows = _joined(embedder, pictures, _objects(pictures.items, given, boxes), options)
        return _one_each(rows, boxes) if examples and boxes else rows

    return embedder.embed(replace(source, items=listed), wanted, objects_of)


def embed_boxes(embedder: Embedder, detector: RelevanceDetector, boxed: list[Item]) -> Objects:
    """The model's row for each of these boxes, such as those that a person has drawn."""
    source, wanted = Source("the boxes", boxed), detector.info.encoder
    rows = embed_objects(embedder, source, wanted, detector.info.objects)
    return rows.with_setting(detector.settings.views > 1)


def way_for(embedder: Embedder, examples: Source, wanted: EncoderSettings) -> str:
    """The `--objects` of a model that is fitted on these examples."""
    options = examples.options
    if examples.embedded:  # if they show whole pictures, so should the batch
        return options.objects or ("off" if examples.embedded.setting is None else "auto")
    if options.objects not in (None, "auto"):
        return options.objects
    if embedder.takes_sound(wanted) or any(item.box for item in examples.items):
        return "auto"
    if not Finder(embedder, options, examples.name).are_crowded(examples.items):
        return "auto"
    log.info(
        "The pictures of %s each show many things, so the model takes pictures whole. To find "
        "single objects, give the examples' boxes with --boxes, or use --objects moving.",
        examples.name,
    )
    return "off"


def _objects(pictures: list[Item], given: list[Item], found: Boxes) -> list[Item]:
    """An item for each object, with all that was learnt by reading its picture."""
    supplied: dict[str, list[Item]] = {}
    for item in given:
        supplied.setdefault(item.id, []).append(item)
    objects = []
    for picture in pictures:
        if picture.id in supplied:
            objects += [replace(picture, box=i.box, label=i.label) for i in supplied[picture.id]]
        elif boxes := found.get(picture.id):
            objects += [replace(picture, box=box) for box in boxes]
        else:
            objects.append(replace(picture, empty=picture.id in found))
    return objects


def _joined(
    embedder: Embedder, pictures: Objects, objects: list[Item], options: SourceOptions
) -> Objects:
    encoder, boxed = embedder.encoder_for(pictures.encoder), [i for i in objects if i.box]
    reader = ObjectReader(encoder.size or 0)
    crops = embedder.encode(boxed, encoder, options, reader, "Embedding objects")
    rows = {(item.id, item.box): row for row, item in enumerate(pictures.items + crops.items)}
    objects = [item for item in objects if (item.id, item.box) in rows]
    pairs = torch.tensor([[rows[i.id, i.box], rows[i.id, None]] for i in objects], dtype=torch.long)
    looks, setting = torch.cat([pictures.looks, crops.looks])[pairs.view(-1, 2).T]
    return Objects(looks, objects, pictures.encoder, pictures.skipped + crops.skipped, setting)


def _one_each(examples: Objects, found: Boxes) -> Objects:
    """Of the objects that were found in an example, keep the one that its class has in common."""
    classes: dict[str | None, dict[str, list[int]]] = {}
    for row, item in enumerate(examples.items):
        classes.setdefault(item.label, {}).setdefault(item.id, []).append(row)
    looks = examples.looks
    kept = [row for row, item in enumerate(examples.items) if item.id not in found]
    for pictures in classes.values():
        if searched := [rows for id_, rows in pictures.items() if id_ in found]:
            boxes = [[box for row in rows if (box := examples.items[row].box)] for rows in searched]
            chosen = in_common([looks[rows] for rows in searched], boxes)
            kept += [rows[place] for rows, place in zip(searched, chosen, strict=True)]
    return examples.take(sorted(kept))
