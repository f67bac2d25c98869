"""Turning what a file says about a picture into items, with boxes in the picture's own pixels."""

from bisect import bisect_left
from dataclasses import replace

from relevance_gpu.data.annotations.marks import Annotated, Mark, round_turned
from relevance_gpu.data.geometry import Size, turned_size, upright_box
from relevance_gpu.data.images import open_file
from relevance_gpu.data.records import Box, Item, Listing, why
from relevance_gpu.data.video import Video, frame_item, is_video, list_frames
from relevance_gpu.errors import InputError

Entry = tuple[Item, Annotated | None]
"""A picture, and what is said about it."""

_SAME_SHAPE = 0.01  # how far a resized copy's proportions may be from the original's


def place(entries: list[Entry], listing: Listing, labelled: bool, fps: float) -> Listing:
    """An item for each box. A picture with none stays whole: the detector may have missed it.

    Args:
        entries: The pictures. A label that one has already comes before its annotations'.
        listing: What was skipped so far.
        labelled: Whether the items are examples of classes.
        fps: Frames to take from each second of a video, beside those that have boxes.
    """
    placed = Listing([], list(listing.skipped))
    for picture, said in entries:
        if said is None or picture.box is not None or picture.seconds is not None:
            placed.items.append(picture)
            continue
        picture = replace(
            picture,
            group=picture.group or said.camera,
            sequence=picture.sequence or said.sequence,
            time=picture.time or said.time,
            **said.place,  # type: ignore[arg-type]
        )
        marks = []
        for mark in dict.fromkeys(said.marks):
            if mark.box and (mark.box[2] <= mark.box[0] or mark.box[3] <= mark.box[1]):
                placed.skipped.append((picture.id, f"{said.where}: a box has no area."))
            else:
                marks.append(mark)
        try:
            if is_video(picture.path):
                placed.items += _in_video(picture, said, marks, labelled, fps, placed.skipped)
            else:
                placed.items += _in_still(picture, said, marks, labelled)
        except (InputError, OSError) as error:
            placed.skipped.append((picture.id, why(error)))
    return placed


def merged(pictures: list[Annotated]) -> list[Annotated]:
    """One entry for each file, where a file is listed several times."""
    first: dict[str, Annotated] = {}
    for picture in pictures:
        if first.setdefault(picture.name, picture) is not picture:
            first[picture.name].marks += picture.marks
    return list(first.values())


def _in_still(picture: Item, said: Annotated, marks: list[Mark], labelled: bool) -> list[Item]:
    boxed = [mark for mark in marks if mark.box]
    if not boxed:
        return [_whole(picture, said, marks, labelled)]
    if said.size is None and not any(mark.in_fractions for mark in boxed):
        return [_boxed(picture, m, round_turned(m.box, m.turn)) for m in boxed if m.box]
    with open_file(str(picture.path)) as opened:
        size, orientation = opened.size, opened.orientation
    return [_boxed(picture, mark, _in_pixels(mark, said, size, orientation)) for mark in boxed]


def _in_video(
    file: Item,
    said: Annotated,
    marks: list[Mark],
    labelled: bool,
    fps: float,
    skipped: list[tuple[str, str]],
) -> list[Item]:
    """The frames that have boxes. In a batch, also the usual frames between them."""
    framed = [mark for mark in marks if mark.box and mark.frame is not None]
    if not framed:
        # A box in pixels is a part of the view. A detector's box in an unnamed frame is no use.
        views = [
            _boxed(file, m, round_turned(m.box, m.turn))
            for m in marks
            if m.box and not m.in_fractions
        ]
        return views or [_whole(file, said, marks, labelled)]
    with Video(str(file.path)) as video:
        rate, recording, size = video.fps or fps, video.recording(), video.frame_at(0).size
        moments = [(mark, video.time_of(mark.frame or 0)) for mark in framed]
    items = [
        _boxed(frame_item(file, seconds, recording), mark, _in_pixels(mark, said, size, None))
        for mark, seconds in moments
        if seconds is not None
    ]
    if late := [mark.frame for mark, seconds in moments if seconds is None]:
        skipped.append((file.id, f"{said.where}: the video ends before frame {late[0]}."))
    if not labelled:
        times = sorted(item.seconds or 0 for item in items)
        reach = 0.5 / min(fps, rate)
        items += [f for f in list_frames(file, fps) if not _any_near(times, f.seconds or 0, reach)]
    return sorted(items, key=lambda item: item.seconds or 0)


def _any_near(times: list[float], time: float, reach: float) -> bool:
    return bisect_left(times, time - reach) < bisect_left(times, time + reach)


def _whole(picture: Item, said: Annotated, marks: list[Mark], labelled: bool) -> Item:
    labels = sorted({mark.label for mark in marks if mark.label})
    if len(labels) > 1 and labelled and picture.label is None:
        raise InputError(f"{said.where}: it shows {' and '.join(labels)}. Give each one a box.")
    return replace(picture, label=picture.label or (labels[0] if len(labels) == 1 else None))


def _boxed(picture: Item, mark: Mark, box: Box | None) -> Item:
    if box is not None:
        box = round(box[0], 2), round(box[1], 2), round(box[2], 2), round(box[3], 2)
    return replace(picture, box=box, label=picture.label or mark.label)


def _in_pixels(mark: Mark, said: Annotated, size: Size, orientation: object) -> Box:
    """The mark's box in the upright picture, which may be a resized copy of the one annotated."""
    assert mark.box is not None
    measured = said.size or size
    unit = (1, 1) if mark.in_fractions else measured
    box = mark.box
    if mark.turn:
        box, unit = round_turned(_scaled(box, unit, measured), mark.turn), measured
    if _same_shape(measured, size):
        return _scaled(box, unit, size)
    stored = turned_size(size, orientation)
    if _same_shape(measured, stored):  # the program that drew the boxes ignored the EXIF turn
        return upright_box(_scaled(box, unit, stored), stored, orientation)
    raise InputError(
        f"{said.where}: the boxes are for a picture of {measured[0]:g}×{measured[1]:g}, but this "
        f"one is {size[0]}×{size[1]}. Use the original picture, or correct the entry."
    )


def _same_shape(stated: tuple[float, float], size: Size) -> bool:
    slack = _SAME_SHAPE + 1 / min(*stated, *size)  # resizing rounds to whole pixels
    return abs(stated[0] * size[1] / (stated[1] * size[0]) - 1) <= slack


def _scaled(box: Box, old: tuple[float, float], new: tuple[float, float]) -> Box:
    across, down = new[0] / old[0], new[1] / old[1]
    return box[0] * across, box[1] * down, box[2] * across, box[3] * down
