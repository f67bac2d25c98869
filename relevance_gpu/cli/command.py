"""The flags of every command that embeds, and the pipeline that they describe."""

import inspect
import logging
import re
import warnings
from argparse import SUPPRESS
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jsonargparse import ArgumentParser

from relevance_gpu.cli.arguments import add_seed, new_parser, parser_keywords, prepared
from relevance_gpu.cli.class_paths import built
from relevance_gpu.pipeline.options import ModelOptions, SourceOptions

if TYPE_CHECKING:
    from relevance_gpu.api.pipeline import RelevancePipeline
    from relevance_gpu.cli.trainer import TrainerCLI
    from relevance_gpu.pipeline.hardware import Hardware

# Flags that stand for an option of a section.
_SHORT_FLAGS = {
    "model.encoder": (str, "dinov2-small (default), clip, log-mel, a model's name or a folder."),
    "model.namer": (str, "The model that names things, or off. Left out: clip, if --encoder is."),
    "data.objects": (str, "How to find things: auto, fixed, moving, overhead or off."),
    "data.ignore": (str, "A YAML file of each camera's zones, in which objects are left out."),
    "data.fps": (float, "Frames to take from each second of video. Left out: 1."),
    "data.tile": (int, "Also embed squares of this many pixels; try 1.5 times an object's side."),
    "data.boxes": (str, "Boxes to crop: COCO or MegaDetector JSON, CSV, or a VOC or YOLO folder."),
    "data.group_by": (int | str, "Each picture's camera: a folder level or a manifest's column."),
    "data.sample": (int, "Take this many pictures at random, and estimate the whole run."),
}
# Flags that can name an option of the Trainer. argparse also takes a flag's first letters.
_NEED_LIGHTNING = ("--config", "--print_config", "--help_all", "--trainer")


class Command:
    """Parses `args`. `run` then calls `function` with this object and each of its own flags.

    Lightning takes seconds to import, so it is left out unless an option or the work needs it.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., None],
        args: Sequence[str],
        sections: dict[str, type] | None = None,
    ) -> None:
        self.function, self._keywords = function, parser_keywords(name, function)
        self._sections = {"model": ModelOptions, "data": SourceOptions} | (sections or {})
        self._args = prepared(args, function)
        self._brief = bool({"-h", "--help"} & set(self._args))
        if self._brief:
            self._args = ["--help"]
        if not self._brief and any(map(_needs_lightning, self._args)):
            self.config = self.lightning.config
        else:
            parser = new_parser(**self._keywords)
            self.add_flags(parser)
            self.config = parser.parse_args(self._args)
        for option in _SHORT_FLAGS:
            if (value := self.config[option.partition(".")[2]]) is not None:
                self.config[option] = value
        self.seed = int(self.config.seed)
        warnings.filterwarnings("ignore", module="PIL")  # odd tags; real faults go to skipped.csv
        logging.getLogger("open_clip").setLevel(logging.CRITICAL)  # it logs what it then raises

    def add_flags(self, parser: ArgumentParser) -> None:
        parser.add_function_arguments(self.function, skip={1}, as_group=False)
        for option, (kind, text) in _SHORT_FLAGS.items():
            parser.add_argument(f"--{option.partition('.')[2]}", type=kind | None, help=text)
        parser.add_argument(
            "--gpus",
            type=int | None,
            help="GPUs to use on each node; 0 is the CPU. Left out: one if there is one.",
        )
        parser.add_argument(
            "--precision",
            type=int | str | None,
            help="The encoder's: 32, 16, bf16 or int8. Left out: the fastest.",
        )
        add_seed(parser)
        sections = ", ".join(f"--{name}.…" for name in [*self._sections, "trainer"])
        parser.add_argument(
            "--help_all", action="help", default=SUPPRESS, help=f"Also list {sections}"
        )
        if not self._brief:
            for name, kind in self._sections.items():
                parser.add_class_arguments(kind, name, instantiate=False)

    def run(self) -> None:
        flags = list(inspect.signature(self.function).parameters)[1:]
        self.function(self, **{flag: self.config[flag] for flag in flags})

    def section(self, name: str) -> dict[str, Any]:
        """The options that `--NAME.…` gave, with the defaults."""
        options = vars(self.config[name]).items()
        return {key: built(value) for key, value in options if key[0] != "_"}

    def pipeline(self, model: str | None = None) -> "RelevancePipeline":
        """The pipeline that the flags describe, with the fitted `model` if a file is given."""
        from relevance_gpu.api.pipeline import RelevancePipeline as Pipeline

        keywords = self.section("model") | self.section("data")
        keywords.update(seed=self.seed, gpus=0)
        pipeline = Pipeline(**keywords) if model is None else Pipeline.load(model, **keywords)
        return pipeline.on(self.hardware)

    @cached_property
    def lightning(self) -> "TrainerCLI":
        from relevance_gpu.cli.trainer import TrainerCLI

        return TrainerCLI(self.add_flags, self._args, self._keywords)

    @cached_property
    def hardware(self) -> "Hardware":
        """Where this process computes. If there are to be others, this starts them."""
        from relevance_gpu.pipeline.hardware import Hardware, device_for, keep_to_cpu_quota

        keep_to_cpu_quota()
        if "trainer" in self.config or (self.config.gpus or 0) > 1:
            hardware = self.lightning.start()
        else:
            hardware = Hardware.of(device_for(self.config.gpus), self.config.precision)
        return replace(hardware, may_spawn=True)

    @property
    def writes(self) -> bool:
        """Whether this is the one process that writes the output."""
        return self.hardware.rank == 0


def _needs_lightning(argument: str) -> bool:
    flag = re.split(r"[.=]", argument)[0]
    return flag == "-c" or (len(flag) > 2 and any(n.startswith(flag) for n in _NEED_LIGHTNING))
