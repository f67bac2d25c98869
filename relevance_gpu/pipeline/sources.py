"""Opening whatever a user gives as a source, to check and split it before embedding."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from torch import Tensor

from relevance_gpu.data.embeddings import holds_embeddings, read_embeddings
from relevance_gpu.data.records import Item, Listing, Objects, as_label
from relevance_gpu.data.sources import grouped_by_level, is_level, list_source, locate, with_labels
from relevance_gpu.errors import InputError, require_among
from relevance_gpu.names import Names, names
from relevance_gpu.ops.tensors import as_points
from relevance_gpu.pipeline.in_memory import is_picture, list_given
from relevance_gpu.pipeline.options import SEARCHES, SourceOptions

_LIST = "the list"
_ONE_CLASS = Path("relevant")  # names the class of a list that has no labels


@dataclass(frozen=True)
class Source:
    """The items of a source. No picture has been decoded yet."""

    name: str
    items: list[Item]
    skipped: list[tuple[str, str]] = field(default_factory=list)
    options: SourceOptions = field(default_factory=SourceOptions)
    embedded: Objects | None = None
    """A row for each item, if the source holds embeddings and no pictures."""
    scratch: tuple[TemporaryDirectory, ...] = ()
    """Folders that hold pictures from memory, and last as long as something refers to them."""

    def take(self, rows: list[int]) -> Self:
        if not rows:
            raise InputError(f"Nothing in {self.name} is of the classes or the split asked for.")
        embedded = self.embedded and self.embedded.take(rows)
        return replace(self, items=[self.items[row] for row in rows], embedded=embedded)

    def where(self, keep: Callable[[Item], bool]) -> Self:
        return self.take([row for row, item in enumerate(self.items) if keep(item)])

    def require_classes(self, names: Iterable[str]) -> None:
        """Refuse a misspelt class before any time is spent on embedding."""
        require_among(names, {str(item.label) for item in self.items}, "class")


class Entries:
    """A list of pictures and paths that may come a few at a time. Its pictures wait on disk."""

    def __init__(self) -> None:
        self.scratch, self.items = TemporaryDirectory(prefix="relevance-gpu-"), list[Item]()

    def extend(self, entries: Any) -> list[Item]:
        """Add `entries`, and return their items."""
        if not isinstance(entries, Iterable) or isinstance(entries, Mapping):
            raise InputError(
                f"A {type(entries).__name__} is no source. Give a path, or a list of paths or "
                "pictures."
            )
        added = list_given(entries, Path(self.scratch.name), len(self.items))
        self.items += added
        return added


def open_source(
    given: Any,
    options: SourceOptions,
    *,
    labelled: bool = False,
    labels: Sequence[Any] | None = None,
    sound: bool = False,
) -> Source:
    """List `given`.

    Args:
        given: Anything that `--source` takes; pictures or paths in a list; or embeddings [N, D].
        options: How to read it.
        labelled: Whether its items are examples of classes. Those are never tiled or grouped.
        labels: The class of each entry of a list, or of each embedding.
        sound: List sound files instead of pictures.
    """
    if isinstance(given, Source):
        return given
    options = replace(options, tile=None, group_by=None, ignore=None) if labelled else options
    if isinstance(given, Objects):
        return _of_embeddings("the embeddings", given, options, _ONE_CLASS if labelled else None)
    if isinstance(given, str | os.PathLike):
        if labels is not None:
            raise InputError("labels go with a list. A folder's subfolders name its classes.")
        if not holds_embeddings(path := locate(name := os.fspath(given))):
            return _of_files(name, name, options, labelled, sound)
        column = None if is_level(_group_by(options)) else _group_by(options)
        stored = read_embeddings(path, column)
        return _of_embeddings(name, stored, options, path if labelled else None)
    if is_picture(given):
        given = [given]
    elif isinstance(given, np.ndarray | Tensor) and given.ndim == 2:
        points = as_points(given, "embeddings")
        items = _with(labels, [Item(str(row)) for row in range(len(points))])
        return open_source(Objects(points, items), options, labelled=labelled)
    if not isinstance(entries := given, Entries):
        (entries := Entries()).extend(given)
    items = _with(labels, entries.items)
    listing = with_labels(Listing(items), _ONE_CLASS) if labelled else Listing(items)
    return replace(_of_files(_LIST, listing, options, labelled, sound), scratch=(entries.scratch,))


def class_names(value: Names | None) -> list[str] | None:
    """Typed names, spelt as a source's labels are."""
    typed = names(value)
    return typed and [label for name in typed if (label := as_label(name))]


def _of_files(
    name: str, given: str | Listing, options: SourceOptions, labelled: bool, sound: bool
) -> Source:
    boxes, group_by = options.boxes and os.fspath(options.boxes), _group_by(options)
    listing = list_source(
        given, labelled, sound=sound, fps=options.fps, boxes=boxes, group_by=group_by, name=name
    )
    return Source(name, listing.items, listing.skipped, options)


def _of_embeddings(
    name: str, stored: Objects, options: SourceOptions, labelled_as: Path | None
) -> Source:
    """`labelled_as` names the one class of examples that have no labels."""
    if options.boxes or options.tile:
        raise InputError(f"--tile and --boxes need pictures, but {name} holds embeddings.")
    if options.objects in SEARCHES and stored.setting is None:
        raise InputError(
            f"--objects {options.objects} needs pictures, but {name} holds embeddings. "
            "Give it to `embed`."
        )
    source = Source(name, stored.items, stored.skipped, options, stored)
    if is_level(level := _group_by(options)):
        return replace(source, items=grouped_by_level(source.items, int(str(level))))
    if labelled_as is None:
        return source
    listing = with_labels(Listing(source.items, source.skipped), labelled_as)
    if len(listing.items) < len(source.items):
        source = source.where(lambda item: item.label is not None)
    return replace(source, items=listing.items, skipped=listing.skipped)


def _with(labels: Sequence[Any] | None, items: list[Item]) -> list[Item]:
    if labels is None:
        return items
    if len(labels) != len(items):
        raise InputError(f"There are {len(items)} examples but {len(labels)} labels.")
    texts = labels.tolist() if hasattr(labels, "tolist") else labels
    return [replace(i, label=as_label(str(text))) for i, text in zip(items, texts, strict=True)]


def _group_by(options: SourceOptions) -> str | None:
    return None if options.group_by is None else str(options.group_by)
