"""`relevance-gpu protect`: choose an outlier set, train with it, and prove the choice."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from relevance_gpu.cli.command import Command
from relevance_gpu.cli.main import choose
from relevance_gpu.errors import InputError
from relevance_gpu.names import Names, names
from relevance_gpu.ops.outputs import require_own, require_own_files
from relevance_gpu.studies.protect.options import Method, Training

if TYPE_CHECKING:
    from relevance_gpu.studies.protect.inputs import Examples
    from relevance_gpu.studies.protect.workbench import Tools, Workbench

log = logging.getLogger(__name__)


class ProtectCommand(Command):
    """A `Command` that can also train classifiers, as `--training.…` says."""

    def run(self) -> None:
        for option in ("tile", "boxes", "group_by", "sample"):
            if self.config.data[option] is not None:
                raise InputError(f"`protect` does not use --{option}. Leave it out.")
        with TemporaryDirectory() as self._scratch:
            super().run()

    @cached_property
    def tools(self) -> "Tools":
        from relevance_gpu.studies.protect.workbench import Tools

        training, lightning = Training(**self.section("training")), self.lightning
        most = lightning.config.trainer.max_epochs
        return Tools(
            self.pipeline(),
            training,
            lambda epochs: lightning.instantiate_trainer(max_epochs=most or epochs),
            Path(self._scratch),
        )

    def workbench(self, *arguments: Any) -> "Workbench":
        from relevance_gpu.studies.protect.workbench import Workbench

        return Workbench(self.tools, *arguments)


def rank(
    command: ProtectCommand,
    known: str,
    candidates: Names,
    exclude: Names | None = None,
    classifier: str | None = None,
    network: str | None = None,
    size: int | None = None,
    k: int = 4,
    resamples: int = 10,
    out: str = "runs/protect-rank",
) -> None:
    """Say which outlier set would best protect a classifier, without training on any.

    Args:
        known: The classifier's training data, with a subfolder or label for each class.
        candidates: Outlier sets: sources, gaussian-noise or white-noise, separated by commas.
        exclude: Classes to leave out of the candidates, such as those that overlap known ones.
        classifier: A file from `protect train --method plain`. Left out: train a small CNN, or
            a head if there is an --encoder or --known holds embeddings.
        network: Your own trained network, as FILE.py:FUNCTION.
        size: Outliers to take from each set. Left out: half the smallest set, up to 10,000.
        k: Known points that each outlier covers.
        resamples: Samples of each set, over which the spread is given.
        out: The folder for ranking.csv and ranking.png.
    """
    from relevance_gpu.studies.protect import output, ranking
    from relevance_gpu.studies.protect.summary import ranking_table

    _require_positive(size=size, k=k, resamples=resamples)
    run = command.workbench(known, _sets(candidates, 1), exclude, classifier, network)
    folder, size = _folder(out, "rank"), size or run.default_size
    outliers = run.outliers(limit=2 * size, noise=2 * size)
    _require_size(outliers, size)
    ordered = ranking.rank(run.edges(outliers, k), size, resamples, command.seed)
    log.info("\nMean ± deviation over %d samples of %d, with k = %d:\n", resamples, size, k)
    log.info("%s\n\n%s", ranking_table(ordered), ranking.recommendation(ordered))
    if command.writes:
        output.write_ranking(folder, ordered)
        log.info("Wrote ranking.csv and ranking.png in %s.", folder)


def select(
    command: ProtectCommand,
    known: str,
    candidates: Names,
    exclude: Names | None = None,
    classifier: str | None = None,
    network: str | None = None,
    size: int | None = None,
    k: int = 4,
    out: str = "runs/protect-select",
) -> None:
    """Build one outlier set from all the candidates, by greedy coverage of the known data.

    Args:
        known: The classifier's training data, with a subfolder or label for each class.
        candidates: Outlier sets: sources, gaussian-noise or white-noise, separated by commas.
        exclude: Classes to leave out of the candidates, such as those that overlap known ones.
        classifier: A file from `protect train --method plain`. Left out: train a small CNN, or
            a head if there is an --encoder or --known holds embeddings.
        network: Your own trained network, as FILE.py:FUNCTION.
        size: Outliers to select. Left out: half the smallest set, up to 10,000.
        k: Known points that each outlier covers.
        out: The folder for selected.csv or selected.npz, which `protect train` takes.
    """
    from relevance_gpu.studies.protect import output, ranking, selection
    from relevance_gpu.studies.protect.study import GREEDY
    from relevance_gpu.studies.protect.summary import ranking_table

    _require_positive(size=size, k=k)
    run = command.workbench(known, _sets(candidates, 1), exclude, classifier, network)
    folder, size = _folder(out, "select"), size or run.default_size
    outliers = run.outliers(limit=None, noise=size)
    edges = run.edges(outliers, k)
    rows = selection.select(edges, size)
    rivals = {name: found for name, found in edges.items() if len(found) >= size}
    rivals[GREEDY] = selection.pooled([edges[name].take(rows[name]) for name in edges])
    table = ranking_table(ranking.rank(rivals, size, 10, command.seed))
    shares = ", ".join(f"{len(taken):,} of {name}" for name, taken in rows.items())
    log.info("\nSelected %s. Beside samples of equal size:\n\n%s\n", shares, table)
    if command.writes:
        written = output.write_selection(
            folder, outliers, rows, run.sources.form, command.tools.scratch
        )
        log.info("Wrote %s.", written)


def train(
    command: ProtectCommand,
    known: str,
    out: str,
    outliers: str | None = None,
    method: Method = "calibrated",
    exclude: Names | None = None,
    classifier: str | None = None,
    network: str | None = None,
    size: int | None = None,
) -> None:
    """Train a classifier that rejects outliers, and save it for `protect apply`.

    Args:
        known: The training data, with a subfolder or label for each class.
        out: The file to write.
        outliers: The outlier set: a source, gaussian-noise or white-noise.
        method: augmented has a reject class; calibrated is unsure of outliers; plain uses none.
        exclude: Classes to leave out of the outliers, such as those that overlap known ones.
        classifier: Start from this file from --method plain. Left out: train a small CNN, or
            a head if there is an --encoder or --known holds embeddings.
        network: Start from your own trained network, as FILE.py:FUNCTION.
        size: Outliers to take. Left out: all of them.
    """
    _require_positive(size=size)
    if (outliers is None) != (method == "plain"):
        raise InputError("Give either --outliers, or --method plain to train without any.")
    if (path := Path(out).expanduser()).is_dir():
        raise InputError(f"--out {out} is a folder. Name the file to write.")
    require_own(path, r"relevance_gpu\.protect", "a classifier")
    run = command.workbench(
        known, [] if outliers is None else [outliers], exclude, classifier, network
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    sets = run.outliers(limit=size, noise=size or run.default_size)
    _require_size(sets, size or 1)
    model = run.plain(command.seed)
    for examples in sets.values():
        model = run.protected(model, method, examples.inputs, command.seed)
    if command.writes:
        model.save(path)
        log.info("Wrote %s.", path)


def apply(
    command: ProtectCommand,
    classifier: str,
    source: str,
    network: str | None = None,
    out: str = "runs/protect-apply",
) -> None:
    """Classify new files, or reject them as outliers.

    Args:
        classifier: A file from `protect train`.
        source: The pictures, sounds or embeddings.
        network: The FILE.py:FUNCTION that it was trained with, if any.
        out: The folder for results.csv and skipped.csv.
    """
    from relevance_gpu.studies.protect import output
    from relevance_gpu.studies.protect.classifier import Classifier

    model = Classifier.load(classifier, network).to(command.tools.device)
    log.info("%s: %s, on %s.", model.method.capitalize(), model.describe(), model.device)
    sources = command.tools.sources_for(model)
    listing, folder = sources.listing(source), _folder(out, "apply")
    examples = sources.read(source, listing)
    verdicts = model.judge(examples.inputs)
    if command.writes:
        output.write_verdicts(folder, model.classes, examples, verdicts)
        counts = int(verdicts.rejected.sum()), len(examples.items)
        log.info("Rejected %d of %d. Wrote %s.", *counts, folder / "results.csv")


def study(
    command: ProtectCommand,
    known: str,
    candidates: Names,
    exclude: Names | None = None,
    classifier: str | None = None,
    network: str | None = None,
    size: int | None = None,
    k: int = 4,
    repeats: int = 1,
    out: str = "runs/protect-study",
) -> None:
    """Train on each candidate in turn, test on the others, and see if the metrics foretold it.

    Args:
        known: The training data, with a subfolder or label for each class.
        candidates: Two or more of: sources, gaussian-noise, white-noise; separated by commas.
        exclude: Classes to leave out of the candidates, such as those that overlap known ones.
        classifier: A file from `protect train --method plain`. Left out: train a small CNN, or
            a head if there is an --encoder or --known holds embeddings.
        network: Your own trained network, as FILE.py:FUNCTION.
        size: Outliers of each set to train on; as many others are for testing. Left out: half
            the smallest set, up to 10,000.
        k: Known points that each outlier covers.
        repeats: Seeds to run, counting up from --seed.
        out: The folder for study.md, its CSV files and its plots.
    """
    from relevance_gpu.studies.protect import output
    from relevance_gpu.studies.protect.study import Findings, Trial
    from relevance_gpu.studies.protect.summary import study_summary

    _require_positive(size=size, k=k, repeats=repeats)
    run = command.workbench(known, _sets(candidates, 2), exclude, classifier, network)
    folder, size = _folder(out, "study"), size or run.default_size
    outliers = run.outliers(limit=2 * size, noise=2 * size)
    _require_size(outliers, size, spare=1)
    inputs, findings = {name: examples.inputs for name, examples in outliers.items()}, Findings()
    for seed in range(command.seed, command.seed + repeats):
        trial = Trial(run.plain(seed), run.known, inputs, size, k, seed)
        trial.run(partial(run.protected, seed=seed), findings)
    heading = f"Mean ± deviation over {repeats} seed(s), with {size:,} outliers a set and k = {k}."
    summary = f"{heading}\n\n{study_summary(findings)}"
    log.info("\n%s\n", summary)
    if command.writes:
        output.write_study(folder, findings, summary)
        log.info("Wrote study.md, with its CSV files and plots, in %s.", folder)


_COMMANDS: dict[str, tuple[Callable[..., None], str]] = {
    "rank": (rank, "say which outlier set would best protect a classifier"),
    "select": (select, "build one set from all the candidates, by greedy coverage"),
    "train": (train, "train a classifier that rejects outliers"),
    "apply": (apply, "classify new files with it, or reject them"),
    "study": (study, "train on each candidate, test on the others, and check the ranking"),
}


def main(args: Sequence[str]) -> None:
    name = choose("relevance-gpu protect", {n: text for n, (_, text) in _COMMANDS.items()}, args)
    ProtectCommand(f"protect {name}", _COMMANDS[name][0], args[1:], {"training": Training}).run()


def _sets(candidates: Names, least: int) -> list[str]:
    if len(found := names(candidates) or []) < least:
        raise InputError(f"--candidates needs {least} or more sets. white-noise is built in.")
    return found


def _folder(out: str, command: str) -> Path:
    """Make the folder now, so that a bad --out does not cost the training."""
    from relevance_gpu.studies.protect.output import SIGNATURES

    folder = Path(out).expanduser()
    require_own_files(folder, SIGNATURES[command], f"protect {command}")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _require_positive(**flags: int | None) -> None:
    for flag, value in flags.items():
        if value is not None and value < 1:
            raise InputError(f"--{flag} is {value}. Give 1 or more.")


def _require_size(outliers: dict[str, "Examples"], size: int, spare: int = 0) -> None:
    for name, examples in outliers.items():
        if (count := len(examples.items)) < size + spare:
            left = " and leave some to test on" if spare else ""
            raise InputError(
                f"{name} has {count} usable outliers: too few to take {size}{left}. Lower --size."
            )
