"""What the pipeline is built from, and how it reads. The command line's help imports this alone."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from relevance_gpu.errors import InputError, require_among

SEARCHES = ("fixed", "moving", "overhead")
WAYS = ("auto", *SEARCHES, "off")
NO_NAMER = "off"


@dataclass(frozen=True)
class ModelOptions:
    """The encoder and the detector.

    Args:
        encoder: dinov2-small (the default), clip, log-mel for sound, any open_clip, timm or
            Hugging Face image model, or a local folder.
        image_size: The side of the encoder's input in pixels, if not the encoder's own.
        preset: The detector's settings: default, thesis or thesis-full.
        detector: Single settings that override the preset's, as --model.detector.NAME VALUE.
        namer: The model that names things, such as clip, or off. Left out: clip beside the
            default encoder, and otherwise the encoder itself if it reads text.
        finder: Your own way to find objects, as a class_path with its init_args.
    """

    encoder: str | None = None
    image_size: int | None = None
    preset: str = "default"
    detector: dict[str, Any] | None = None
    namer: str | None = None
    finder: Any = None

    def __post_init__(self) -> None:
        if self.namer is False:  # YAML reads `off` so
            object.__setattr__(self, "namer", NO_NAMER)
        if self.image_size is not None and not 16 <= self.image_size <= 2048:
            raise InputError(f"--model.image_size is {self.image_size}. Give 16 to 2048 pixels.")
        if not isinstance(self.detector, dict | None):
            raise InputError("detector takes a dict of settings. Open a model with `load`.")


@dataclass(frozen=True)
class SourceOptions:
    """How sources are read.

    Args:
        objects: How to find the things in each picture: auto, fixed (cameras), moving,
            overhead, or off. Left out: auto for fit, what the model was fitted with for triage,
            and off for embed.
        fps: Frames to take from each second of video.
        tile: Also cut unlabelled pictures into squares of this many pixels, which overlap by half.
            Try 1.5 times the side of the objects to find.
        boxes: Boxes to crop: COCO or MegaDetector JSON, CSV, or a VOC or YOLO folder.
        group_by: Which camera took a picture: a folder level (1 is the top) or a manifest's
            column. Each camera's usual view is taken out of its unlabelled pictures.
        sample: Take only this many pictures, at random, and estimate the whole run's cost.
        batch_size: Pictures in each call of the encoder. Left out: 16, or 256 on a GPU.
        workers: Processes that decode. Left out: threads on a CPU, the spare cores on a GPU.
        ignore: A YAML file of each camera's zones, in which objects are left out.
        shortcuts: Search only the key frames of a burst or video, and follow their objects
            through the others. With false, every picture is searched.
    """

    objects: str | None = None
    fps: float = 1.0
    tile: int | None = None
    boxes: str | None = None
    group_by: int | str | None = None
    sample: int | None = None
    batch_size: int | None = None
    workers: int | None = None
    ignore: str | None = None
    shortcuts: bool = True

    def __post_init__(self) -> None:
        if self.objects is False:  # YAML reads `off` so
            object.__setattr__(self, "objects", "off")
        if self.objects is not None and self.objects not in WAYS:
            raise InputError(f"--objects is {self.objects}. Give one of: {', '.join(WAYS)}.")
        if self.tile and self.objects in SEARCHES:
            raise InputError(f"--tile and --objects {self.objects} both cut pictures up. Give one.")
        if not 0 < self.fps < math.inf:
            raise InputError(f"--fps is {self.fps}. Give a rate above 0, such as 0.5 or 2.")
        for flag, value, least in (
            ("tile", self.tile, 32),
            ("sample", self.sample, 1),
            ("data.batch_size", self.batch_size, 1),
            ("data.workers", self.workers, 0),
        ):
            if value is not None and value < least:
                raise InputError(f"--{flag} is {value}. Give {least} or more.")

    def updated(self, changes: dict[str, Any]) -> Self:
        """These options with some changed. A mistyped name gets a suggestion."""
        require_among(changes, [field.name for field in fields(self)], "keyword")
        return replace(self, **changes)
