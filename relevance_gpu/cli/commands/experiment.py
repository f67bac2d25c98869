"""`relevance-gpu experiment NAME`."""

import glob
import inspect
import logging
from collections.abc import Sequence
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, get_origin

from jsonargparse import ArgumentParser

from relevance_gpu.cli.arguments import output_folder
from relevance_gpu.cli.command import Command
from relevance_gpu.cli.main import choose
from relevance_gpu.errors import InputError, require_among
from relevance_gpu.names import Names, names
from relevance_gpu.ops.backends import Backends
from relevance_gpu.ops.outputs import require_own_files

log = logging.getLogger(__name__)

# Each has a module in `experiments` with a `run`, and its defaults in configs/experiments.
EXPERIMENTS = {
    "prior-knowledge": ("prior_knowledge", "AUROC against the number of known relevant classes"),
    "clustering": ("clustering", "true classes, K-means, HDBSCAN, DBSCAN and a Gaussian mixture"),
    "k": ("cluster_count", "AUROC against the number of clusters, and the elbow"),
    "errors": ("mistakes", "misjudged classes and images, and classes you may have left out"),
    "novelty": ("novelty", "every novelty scorer, and the four buckets"),
    "dimensions": ("dimensions", "from two dimensions up to the encoder's own"),
    "near-classes": ("near_classes", "irrelevant classes very near the relevant ones"),
    "unlike-classes": ("unlike_classes", "relevant classes that are unlike each other"),
    "combine": ("combine", "the nearest class or image against the mean distance"),
}


class ExperimentCommand(Command):
    """The flags of `experiment`, and one for each option of the named experiment's `run`."""

    def __init__(self, name: str, args: Sequence[str]) -> None:
        self.name = name
        self.experiment = import_module(
            f"relevance_gpu.studies.experiments.{EXPERIMENTS[name][0]}"
        ).run
        self.parameters = list(inspect.signature(self.experiment).parameters.values())[1:]
        super().__init__(f"experiment {name}", experiment, self._with_brackets(args))

    def add_flags(self, parser: ArgumentParser) -> None:
        super().add_flags(parser)
        parser.description = (inspect.getdoc(self.experiment) or "").split("\n\nArgs:")[0]
        parser.add_function_arguments(self.experiment, skip={1}, as_group=False)
        defaults = files("relevance_gpu.configs") / "experiments" / f"{self.name}.yaml"
        parser.default_config_files = [glob.escape(str(defaults))]

    def options(self) -> dict[str, Any]:
        """The experiment's own options, checked. Each number in them is a count."""
        from relevance_gpu.scorers.settings import require_count
        from relevance_gpu.stages.distance import METRICS

        options = {option.name: self.config[option.name] for option in self.parameters}
        for name, value in options.items():
            if value == []:
                raise InputError(f"--{name} is empty. Give at least one value.")
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, int):
                    require_count(part, f"--{name}", least=1)
        require_among(options.get("distances", []), METRICS, "distance")
        return {n: list(dict.fromkeys(v)) if isinstance(v, list) else v for n, v in options.items()}

    def _with_brackets(self, args: Sequence[str]) -> list[str]:
        """Let `--dimensions 3,10` mean the list `[3,10]`."""
        flags = {f"--{p.name}" for p in self.parameters if get_origin(p.annotation) is list}
        parts = [p for a in args for p in (a.split("=", 1) if a.split("=")[0] in flags else [a])]
        return [
            f"[{part}]" if before in flags and not part.startswith(("[", "--")) else part
            for before, part in zip(["", *parts], parts, strict=False)
        ]


def experiment(
    command: ExperimentCommand,
    source: str,
    relevant: Names,
    out: str | None = None,
    reduce: Literal["umap", "pca"] = "umap",
) -> None:
    """Run an experiment.

    Args:
        source: Labelled images, with or without train/ and test/ above the class folders.
        relevant: The classes that matter, such as car,bus,tractor.
        out: The folder for the tables, figures and TensorBoard events. Left out: runs/NAME.
        reduce: UMAP, as in the thesis, or PCA, which is much quicker.
    """
    from relevance_gpu.studies.experiments.study import Study

    folder, options = output_folder(out or f"runs/{command.name}"), command.options()
    _require_room(folder)
    matter, pipeline = names(relevant) or [], command.pipeline()
    if len(matter) < 2:
        raise InputError("Name two or more --relevant classes: one to know, and one to find.")
    labelled = pipeline.open(source, labelled=True)
    labelled.require_classes(matter)
    data, detector = pipeline.embedder.embed(labelled), pipeline.detector
    if not command.writes:
        return
    study = Study.of(data, matter, reduce, detector, pipeline.settings.preset)
    log.info("%d test images of %d classes.", len(study.test_labels), len(study.tested))
    folder.mkdir(parents=True, exist_ok=True)  # fail now, if at all, and not after the work

    with Backends().recording() as ran:
        findings = command.experiment(study, **options)
    log.info("Detector: %s.", backends := detector.describe(ran))
    run = {"experiment": command.name, "source": source, "relevant": matter, "seed": command.seed}
    run |= {"reduce": reduce, "options": options, "encoder": data.encoder, "backends": backends}
    findings.write(folder, run | {"detector": detector.settings.stored})
    log.info("\n%s\n", "\n\n".join(findings.text))
    log.info("Wrote %s. For the curves: tensorboard --logdir %s", folder, folder)


def _require_room(folder: Path) -> None:
    """The names of the tables and figures are known only once the work is done."""
    require_own_files(folder, {"run.json": '"experiment": '}, "experiment")
    held = (path for suffix in ("csv", "png", "pdf") for path in folder.glob(f"*.{suffix}"))
    if not (folder / "run.json").exists() and (path := next(held, None)):
        raise InputError(
            f"{folder} holds {path.name}, which no experiment wrote. Give a new --out."
        )


def main(args: Sequence[str]) -> None:
    summaries = {name: summary for name, (_, summary) in EXPERIMENTS.items()}
    ExperimentCommand(choose("relevance-gpu experiment", summaries, args), args[1:]).run()
