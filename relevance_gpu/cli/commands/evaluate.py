"""`relevance-gpu evaluate`."""

import logging
from collections.abc import Sequence
from typing import Any

from relevance_gpu.cli.arguments import output_folder
from relevance_gpu.cli.command import Command
from relevance_gpu.errors import InputError
from relevance_gpu.names import Names, names
from relevance_gpu.ops.files import atomic_write
from relevance_gpu.ops.outputs import require_own_files

log = logging.getLogger(__name__)

_CONFIG = "# To repeat this run: relevance-gpu evaluate --config config.yaml"


def evaluate(
    command: Command,
    source: str | None = None,
    known: Names | None = None,
    relevant: Names | None = None,
    out: str = "runs/evaluate",
) -> None:
    """Measure the detector on labelled images. With no source, run the demo.

    Args:
        source: Labelled images, with or without train/ and test/ above the class folders.
        known: The classes that the detector may learn from, such as car,bus,bird.
        relevant: The classes that truly matter, known or not, such as car,bus,tractor.
        out: The folder for metrics.json, config.yaml and the TensorBoard events.
    """
    from lightning.fabric.utilities.exceptions import MisconfigurationException

    from relevance_gpu import RelevanceDataModule, RelevanceModule
    from relevance_gpu.data import demo
    from relevance_gpu.studies.evaluation import Evaluation

    learnable, matter, folder = names(known), names(relevant), output_folder(out)
    require_own_files(
        folder, {"metrics.json": '(?s)"auroc".*"scorers"', "config.yaml": f"^{_CONFIG}"}, "evaluate"
    )
    model = command.section("model")
    model["encoder"] = model["encoder"] or ("dinov2-small" if source is None else None)
    precision = None if command.hardware.by_default else command.hardware.precision
    module = RelevanceModule(**model, seed=command.seed, precision=precision)
    if source is None:
        log.info("A demo on emoji by OpenMoji (CC BY-SA 4.0). It is not a benchmark.")
        source = str(demo.demo_folder())
        learnable, matter = learnable or demo.KNOWN, matter or list(demo.VEHICLES)
    if not learnable or not matter:
        raise InputError("With a --source, give --known and --relevant, such as --known car,bus.")
    reading = command.section("data")
    data = RelevanceDataModule(source, [*learnable], [*matter], seed=command.seed, **reading)
    # Left at 32, the Trainer does not override the precision that the module chooses.
    options: dict[str, Any] = {"max_epochs": 1, "precision": 32}
    options["default_root_dir"] = command.config.get("trainer.default_root_dir") or folder
    if not (command.config.get("trainer.callbacks") or command.config.get("trainer.logger")):
        options["limit_val_batches"] = 0  # nothing would read the figures
    try:
        trainer = command.lightning.instantiate_trainer(**options)
        trainer.fit(module, data)
        trainer.test(module, data, verbose=False)
    except MisconfigurationException as error:
        raise InputError(
            f"The Trainer's options do not work: {' '.join(str(error).split())}"
        ) from error
    if command.writes:
        assert module.run is not None
        evaluation = Evaluation(module.run, data.relevant or [])
        log.info("\n%s\n", evaluation.table())
        evaluation.write(folder)
        with atomic_write(folder / "config.yaml") as scratch:
            scratch.write_text(f"{_CONFIG}\n{command.lightning.as_yaml()}", "utf-8")
        log.info("Wrote metrics.json to %s. For the plots: tensorboard --logdir %s", out, out)


def main(args: Sequence[str]) -> None:
    Command("evaluate", evaluate, args).run()
