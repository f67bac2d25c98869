"""Taking the people and the positions out of the report, which is made to be sent on."""

import base64
import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from io import BytesIO

import numpy as np
import torch
from PIL import Image

from relevance_gpu.data.records import Box
from relevance_gpu.data.thumbnails import cropped_round, data_url
from relevance_gpu.exports.private import people_in
from relevance_gpu.pages.view import Json
from relevance_gpu.pipeline.hardware import Hardware
from relevance_gpu.sharing.keep import UnsafeCopyError
from relevance_gpu.sharing.people import (
    EVERYTHING,
    TINY,
    PeopleFinder,
    as_shares,
    blurred,
)
from relevance_gpu.store.run import StoredRun
from relevance_gpu.vocabulary.tree import kind_of

_SEARCHED_AT = {"src": 224, "frame": 512}
"""The side at which a thumbnail is searched, and a whole frame."""

log = logging.getLogger(__name__)


@dataclass
class _Shown:
    """An image's thumbnail or frame, and the people in it as shares of its sides."""

    image: Json
    key: str
    picture: Image.Image
    found: list[Box] = field(default_factory=list)
    others: list[Box] = field(default_factory=list)
    """Those who were found in another view of the picture."""


def drop_positions(images: list[Json]) -> None:
    for image in images:
        for name in ("latitude", "longitude"):
            image.pop(name, None)


def blur_people(images: list[Json], device: torch.device, run: StoredRun | None = None) -> str:
    """Blur them in each image's thumbnail and frame, and return what the page says about that.

    The frames are of `run`. If people cannot be looked for, every picture is blurred whole.
    """
    finder, note = PeopleFinder(Hardware.of(device, None).rounding()), "people are blurred"
    thumbnails, frames = (_shown(images, key) for key in _SEARCHED_AT)
    framed_ids = {frame.image["id"] for frame in frames}
    # A person's thumbnail is blurred whole, so it is searched only for the sake of its frame.
    unsure = [t for t in thumbnails if not _is_person(t.image) or t.image["id"] in framed_ids]
    try:
        for shown, side in zip((unsure, frames), _SEARCHED_AT.values(), strict=True):
            found = people_in(finder, [each.picture for each in shown], side)
            for each, boxes in zip(shown, found, strict=True):
                each.found += boxes
    except UnsafeCopyError as error:
        log.warning("%s Until then, every picture in the report is blurred.", error)
        note, frames = "every picture is blurred, since people could not be looked for", []
        for image in images:
            image.pop("frame", None)
        for each in thumbnails:
            each.found = [EVERYTHING]
    windows = defaultdict(list)  # several objects may each carry a copy of one frame
    for frame in frames:
        windows[frame.image["id"], *frame.image["window"]].append(frame)
    for copies in windows.values():
        framed = copies[0].image
        copies[0].found += _named(run, framed) if run else []
        _share(copies, [each for each in thumbnails if _is_in(each.image, framed)])
    for each in thumbnails:
        if _is_person(each.image):
            each.found.append(EVERYTHING)
    for each in (*thumbnails, *frames):
        if people := dict.fromkeys(each.found + each.others):
            each.image[each.key] = data_url(blurred(each.picture, people))
    return note


def _is_person(image: Json) -> bool:
    return kind_of(image.get("name")) == "person"


def _shown(images: list[Json], key: str) -> list[_Shown]:
    shown = [
        _Shown(i, key, _decoded(i[key])) for i in images if i.get(key) and i["medium"] != "sound"
    ]
    return [each for each in shown if "box" in each.image or max(each.picture.size) > TINY]


def _named(run: StoredRun, framed: Json) -> list[Box]:
    """What the model names a person in that frame, whether or not it has a thumbnail."""
    left, top, right, bottom = framed["window"]
    items = run.items(np.flatnonzero(run.picture == run.picture[framed["row"]]))
    size, people = (right - left, bottom - top), [i for i in items if kind_of(i.name) == "person"]
    return _seen(as_shares(person.box, size, (left, top)) for person in people)


def _seen(shares: Iterable[Box]) -> list[Box]:
    """Those that are at least partly inside their picture."""
    return [box for box in shares if max(box[:2]) < 1 and min(box[2:]) > 0]


def _is_in(image: Json, framed: Json) -> bool:
    """Whether it is an object of the same picture, and in the frame's window."""
    if image["id"] != framed["id"] or "of" in image or "box" not in image:
        return False
    box, window = image["box"], framed["window"]
    return all(window[i] <= box[i] + 1 and box[i + 2] - 1 <= window[i + 2] for i in (0, 1))


def _share(frames: list[_Shown], thumbnails: list[_Shown]) -> None:
    """Whoever is found in a frame, or in a thumbnail that was cut from it, is blurred in all."""
    left, top, right, bottom = frames[0].image["window"]
    size, parts = (right - left, bottom - top), [(frame, EVERYTHING) for frame in frames]
    for each in thumbnails:
        a, b, c, d = each.image["box"]
        crop = cropped_round((a - left, b - top, c - left, d - top), size)
        parts.append((each, as_shares(crop, size)))
    people = [(each, _placed(person, part)) for each, part in parts for person in each.found]
    for each, (a, b, c, d) in parts:
        whole = as_shares(EVERYTHING, (c - a, d - b), (a, b))
        each.others += _seen(_placed(person, whole) for by, person in people if by is not each)


def _placed(box: Box, part: Box) -> Box:
    """A box in shares of a `part` of a picture, as shares of the whole."""
    a, b, c, d = (
        part[i % 2] + edge * (part[i % 2 + 2] - part[i % 2]) for i, edge in enumerate(box)
    )
    return a, b, c, d


def _decoded(url: str) -> Image.Image:
    return Image.open(BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB")
