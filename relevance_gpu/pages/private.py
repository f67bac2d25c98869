"""Taking the people and the positions out of the report, which is made to be sent on."""

import base64
import logging
from io import BytesIO

import torch
from PIL import Image

from relevance_gpu.data.records import Box
from relevance_gpu.data.thumbnails import data_url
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
from relevance_gpu.vocabulary.tree import kind_of

_SEARCHED_AT = {"src": 224, "frame": 512}
"""The side at which a thumbnail is searched, and a whole frame."""

log = logging.getLogger(__name__)


def drop_positions(images: list[Json]) -> None:
    for image in images:
        for name in ("latitude", "longitude"):
            image.pop(name, None)


def blur_people(images: list[Json], device: torch.device) -> str:
    """Blur them in each image's thumbnail and frame, and return what the page says about that.

    If people cannot be looked for, every picture is blurred whole.
    """
    finder, note = PeopleFinder(Hardware.of(device, None).rounding()), "people are blurred"
    for key, side in _SEARCHED_AT.items():
        shown = [(i, _decoded(i[key])) for i in images if i.get(key) and i["medium"] != "sound"]
        shown = [(i, picture) for i, picture in shown if "box" in i or max(picture.size) > TINY]
        try:
            found = finder.find([picture for _, picture in shown], side)
        except UnsafeCopyError as error:
            log.warning("%s Until then, every picture in the report is blurred.", error)
            for image in images:
                image.pop("frame", None)
            found = [[EVERYTHING]] * len(shown)
            note = "every picture is blurred, since people could not be looked for"
        for (image, picture), boxes in zip(shown, found, strict=True):
            if kind_of(image.get("name")) == "person":
                boxes = [*boxes, _own_part(image) if key == "frame" else EVERYTHING]
            if key in image and boxes:
                image[key] = data_url(blurred(picture, boxes))
    return note


def _own_part(image: Json) -> Box:
    """An object's box, as shares of its frame."""
    left, top, right, bottom = image["window"]
    return as_shares(image["box"], (right - left, bottom - top), (left, top))


def _decoded(url: str) -> Image.Image:
    return Image.open(BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB")
