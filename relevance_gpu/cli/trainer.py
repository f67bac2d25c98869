"""The `--trainer.…` options, for a command that is given some or that needs a Trainer."""

import logging
import os
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from jsonargparse import ArgumentParser
from lightning import LightningModule, Trainer, seed_everything
from lightning.pytorch import callbacks
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment

from relevance_gpu.cli.arguments import Parser
from relevance_gpu.pipeline.hardware import Hardware, device_for

_NEEDED_BY = {
    callbacks.Checkpoint: "enable_checkpointing",
    callbacks.ModelSummary: "enable_model_summary",
    callbacks.ProgressBar: "enable_progress_bar",
    callbacks.LearningRateMonitor: "logger",
    callbacks.DeviceStatsMonitor: "logger",
}
"""These options of the Trainer are off, unless a callback that the user gave needs one."""
_HARMLESS = (
    "LightningCLI's args parameter",
    "The number of training batches",
    ".*does not have many workers",
    ".*GPU available but not",
    "predict returned None",
    ".*(LeafSpec|infer the batch indices)",
)


class TrainerCLI(LightningCLI):
    """Parses a command's own flags together with the Trainer's, and builds Trainers."""

    def __init__(
        self,
        add_flags: Callable[[ArgumentParser], None],
        args: Sequence[str],
        parser_keywords: dict[str, Any],
    ) -> None:
        self._add_flags = add_flags
        for noisy in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(noisy).setLevel(logging.WARNING)
        for message in _HARMLESS:
            warnings.filterwarnings("ignore", message)
        super().__init__(
            _Idle,
            args=list(args),
            parser_class=_Parser,
            parser_kwargs=parser_keywords,
            run=False,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def start(self) -> Hardware:
        """Start the other processes, if there are to be any, and say where this one computes."""
        trainer = self.instantiate_trainer()
        if trainer.world_size > 1:
            trainer.predict(_Idle(), iter([0]), return_predictions=False)
        device, processes = trainer.strategy.root_device, (trainer.global_rank, trainer.world_size)
        if not trainer.is_global_zero:
            logging.getLogger("relevance_gpu").setLevel(logging.ERROR)
        precision = self.config.precision or (trainer.precision if self._precision_given else None)
        return Hardware.of(device, precision, *processes)

    def as_yaml(self) -> str:
        """The options as they were given, for `--config`."""
        return self.parser.dump(self._given, skip_validation=True)

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        self._add_flags(parser)

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{option}": False for option in _NEEDED_BY.values()})

    def _set_seed(self) -> None:
        seed_everything(int(self.config.seed), workers=True, verbose=False)

    def instantiate_classes(self) -> None:
        self._given = self.config.clone()
        gpus, trainer = self.config.gpus, self.config.trainer
        device = device_for(gpus)
        if device.type == "mps" and trainer.devices not in ("auto", 1, "1"):
            device = device_for(0)  # several processes cannot share an Apple GPU
        if gpus is not None or trainer.accelerator == "auto":
            trainer.accelerator = device.type
        if gpus or trainer.devices == "auto":
            trainer.devices = gpus or 1
        self._precision_given = trainer.precision is not None
        if trainer.precision is None:
            on_gpu = trainer.accelerator in ("cuda", "mps", "gpu")
            trainer.precision = Hardware.of(device if on_gpu else device_for(0), None).precision
        without_model = self.config.clone()
        without_model.pop("model")  # the command builds what that names
        self.config_init = self.parser.instantiate(without_model)
        given = self.config_init.trainer.callbacks or []
        for callback in given if isinstance(given, list) else [given]:
            for kind, option in _NEEDED_BY.items():
                if isinstance(callback, kind) and not self.config_init.trainer[option]:
                    self.config_init.trainer[option] = True
        if not trainer.plugins and not _follow_launcher(trainer.devices, trainer.num_nodes):
            self.config_init.trainer.plugins = [LightningEnvironment()]


def _follow_launcher(devices: Any, nodes: int) -> bool:
    """Whether Lightning may find out for itself who starts the processes.

    Inside a SLURM job it takes the job's tasks for ours, whatever --gpus says. That is right only
    if `srun` has started just the processes that were asked for.
    """
    if "SLURM_NTASKS" not in os.environ or TorchElasticEnvironment.detect():
        return True
    started = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    each = int(devices) if str(devices).isdigit() else len(re.findall(r"\d+", str(devices)))
    if started == 1 or started != each * nodes:
        return False
    os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(each))  # Lightning refuses --ntasks alone
    return True


class _Parser(Parser, LightningArgumentParser):
    pass


class _Idle(LightningModule):
    """Gives a Trainer something to run, which is what makes it start its processes."""

    def predict_step(self, batch: Any) -> None:
        return None
