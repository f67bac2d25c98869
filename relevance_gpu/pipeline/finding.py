"""The objects of a whole source: the steps of `steps.py`, with a warm-up pass before them."""

import logging
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from relevance_gpu.data.records import EncoderSettings, Item, Objects, concatenated
from relevance_gpu.encoders import Encoder
from relevance_gpu.errors import InputError
from relevance_gpu.finders.base import Finder
from relevance_gpu.finders.bursts import DoubtInBursts
from relevance_gpu.finders.candidates import Detectors
from relevance_gpu.finders.common import one_each
from relevance_gpu.finders.function import ByFunction
from relevance_gpu.finders.key_frames import KeyFrames
from relevance_gpu.finders.memory import Memory
from relevance_gpu.finders.shots.base import Sketches
from relevance_gpu.finders.shots.cutting import GLIMPSE
from relevance_gpu.finders.supplied import SuppliedBoxes
from relevance_gpu.finders.tiles import Tiles
from relevance_gpu.finders.ways import WAYS, Context
from relevance_gpu.finders.whole import WholePicture
from relevance_gpu.finders.zones import Zones
from relevance_gpu.pipeline.device_copies import HeldOnDevice, decodes_jpegs
from relevance_gpu.pipeline.embedding import Embedder
from relevance_gpu.pipeline.frames import FileFrames
from relevance_gpu.pipeline.meaning import with_meaning
from relevance_gpu.pipeline.options import SEARCHES
from relevance_gpu.pipeline.readers import Held, PictureReader
from relevance_gpu.pipeline.sources import Source
from relevance_gpu.pipeline.steps import Searches, objects_in
from relevance_gpu.pipeline.stretches import Searched, searched
from relevance_gpu.vocabulary.vocabulary import Vocabulary

log = logging.getLogger(__name__)

OWN = "own"
"""The way of a model that was fitted with the user's own finder."""


@dataclass(frozen=True)
class Finding:
    """How the objects of a source are to be found."""

    way: str
    """The model's `--objects`. A source's own options overrule it."""
    cropped: bool = False
    """Whether the model's examples were cut out of their pictures."""
    examples: bool = False
    """Whether each picture is an example of a class, and so gives one object."""
    independent: bool = False
    """Let no picture's objects depend on another picture."""
    own: Any = None
    """The user's `Finder`, or a function from a picture to its boxes."""
    detectors: Detectors = field(default_factory=Detectors)
    words: Vocabulary | None = None
    """If the model has names, each object is also given a meaning."""

    def finder(self, way: str, memory: Memory, shortcuts: bool = False) -> Finder:
        """With `shortcuts`, it must be warmed up on the very pictures that it then searches."""
        if way != OWN:
            context = Context(
                self.detectors, None if self.independent else memory, self.cropped, shortcuts
            )
            if self.examples:
                return WAYS[way].for_examples(context)
            finder = WAYS[way].for_batch(context)
            return DoubtInBursts(KeyFrames(finder) if shortcuts and context.memory else finder)
        if self.own is None:
            raise InputError(
                "The model was fitted with your own finder. Give it again as finder=, or choose "
                "another way with --objects."
            )
        return self.own if hasattr(self.own, "warm_up") else ByFunction(self.own)

    def way_for(self, asked: str | None) -> str:
        return asked or (self.way if self.own is None else OWN)


def objects_of(
    embedder: Embedder,
    source: Source,
    wanted: EncoderSettings,
    finding: Finding,
    searches: Searches | None = None,
) -> Objects:
    """A row for each object of `source`, and one for each picture that has none.

    Args:
        embedder: Runs the encoder and the finders' networks.
        source: The pictures.
        wanted: The model's encoder.
        finding: How they are searched.
        searches: Is told how each picture was searched.
    """

    def encode(namer: Encoder, items: list[Item], reader: PictureReader, doing: str) -> Objects:
        return embedder.encode(items, namer, source.options, reader, doing)

    with ExitStack() as estimate:  # that of `--sample` counts the names too
        objects = _found(embedder, source, wanted, finding, searches or Searches(), estimate)
        return with_meaning(objects, finding.words, embedder, None if source.embedded else encode)


def _found(
    embedder: Embedder,
    source: Source,
    wanted: EncoderSettings,
    finding: Finding,
    searches: Searches,
    estimate: ExitStack,
) -> Objects:
    options = source.options
    way, zones = finding.way_for(options.objects), Zones.read(options.ignore)
    if embedder.takes_sound(wanted) and options.objects in SEARCHES:
        raise InputError(f"--objects {way} needs pictures, not sound.")
    if source.embedded or embedder.takes_sound(wanted) or (way == "off" and not options.tile):
        require_no_zones(zones)
        return embedder.embed(estimate.enter_context(embedder.sampled(source)), wanted)
    if not finding.examples and (unused := zones.unused(source.items)):
        log.warning(
            "%s names the camera %r, which took no picture in %s.",
            zones.path,
            unused[0],
            source.name,
        )

    given = defaultdict(list)
    for item in source.items:
        if item.box:
            given[item.id].append(item)

    def finder_for(stretch: list[Item]) -> Finder:
        if options.tile:
            return Tiles(options.tile)
        finder = finding.finder(way, Memory(len(stretch)), options.shortcuts)
        if not given:
            return finder
        # Where a detector has drawn no box, it saw nothing.
        searched = finding.examples or way != "auto"
        return SuppliedBoxes(
            given, finder if searched else WholePicture("with no box, taken whole")
        )

    finder_for(source.items[:1])  # refuse what cannot work, before any time is spent
    listed = source if options.tile else replace(source, items=_pictures(source.items))
    listed = estimate.enter_context(embedder.sampled(listed))
    words = None if finding.examples else finding.words  # most of an example's boxes are dropped
    device, by_copy = embedder.hardware.device, not options.tile
    on_device = decodes_jpegs(device) and by_copy and not options.workers

    def in_stretch(encoder: Encoder, stretch: list[Item]) -> Searched:
        held, told = HeldOnDevice(device) if on_device else Held(), Searches()
        frames = FileFrames(stretch, embedder, zones, options, held)
        read = frames.encode(Sketches(GLIMPSE), stretch, PictureReader(GLIMPSE, by_copy), "Reading")
        if not read.items:
            return read, told
        frames, finder = frames.only(read.items), finder_for(read.items)  # with size and time
        finder.warm_up(frames)
        found = objects_in(frames, finder, encoder, words, told)
        return replace(found, skipped=read.skipped + found.skipped), told

    def search(encoder: Encoder) -> Objects:
        if device.type == "cuda":
            log.info("JPEGs are decoded %s.", "by nvJPEG" if on_device else "on the CPU")
        apart = not hasattr(finding.own, "warm_up")  # a user's `Finder` may remember a stretch
        parts = [*searched(listed.items, partial(in_stretch, encoder), embedder, apart)]
        for _, told in parts:
            searches.update(told)
        return _in_order([found for found, _ in parts], listed.items)

    objects = embedder.embed(listed, wanted, search)
    for line in searches.lines():
        log.info("%s: %s", source.name, line)
    return one_each(objects, given) if finding.examples else objects


def require_no_zones(zones: Zones) -> None:
    if zones.cameras:
        raise InputError("--ignore leaves out objects, so it needs pictures and --objects auto.")


def _pictures(items: list[Item]) -> list[Item]:
    """Each picture once, unless it is listed whole under two labels, as an example of both."""
    boxed, seen, pictures = {item.id for item in items if item.box}, set(), []
    for item in items:
        if item.id not in boxed or item.id not in seen:
            pictures.append(replace(item, box=None))
        seen.add(item.id)
    return pictures


def _in_order(parts: list[Objects], listed: list[Item]) -> Objects:
    order = {id_: place for place, id_ in enumerate(dict.fromkeys(item.id for item in listed))}
    skipped = sorted((pair for part in parts for pair in part.skipped), key=lambda p: order[p[0]])
    if not (parts := [part for part in parts if part.items]):
        return Objects(torch.empty(0), [], skipped=skipped)
    cropped = any(part.setting is not None for part in parts)
    objects = concatenated([part.with_setting(cropped) for part in parts])
    rows = sorted(range(len(objects.items)), key=lambda row: order[objects.items[row].id])
    return replace(objects.take(rows), skipped=skipped)
