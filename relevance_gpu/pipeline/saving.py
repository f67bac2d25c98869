"""The folder that `triage` writes."""

import secrets
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.history import fingerprint
from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import replacing, write_csv
from relevance_gpu.ops.outputs import mark_as_copies, require_own_files, table_of
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.store.decision import DECISION_FILE, decision_of, write_decision
from relevance_gpu.store.ledger import LEDGER_FILE
from relevance_gpu.store.pictures import Pictures
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import REPORT_FILE, RUN_FILE, SKIPPED_FILE, StoredRun
from relevance_gpu.store.tables import SIGNATURES, Tables

MODEL_FILE = "run.model"
PICTURES_FOLDER = "pictures"

ReportWriter = Callable[[Path, Path, StoredRun, RelevanceDetector, Results], None]
"""Writes a report to a path, given the run's folder, the run, its model and its ranking."""

_KEPT_FINDS = 2000
_SIGNATURES = SIGNATURES | {
    RUN_FILE: "",  # a damaged one is ours too
    SKIPPED_FILE: table_of("id,reason"),
    REPORT_FILE: "<title>relevance-gpu</title>",
}


def require_room(folder: Path, watching: bool = False) -> None:
    """Refuse a folder in which a run would replace anything but an earlier run of its kind."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder.")
    watched = (folder / LEDGER_FILE).exists()
    if watched and not watching:
        raise InputError(f"{folder} holds the run of a watch. Give another --out.")
    if watching and not watched and any((folder / name).exists() for name in _SIGNATURES):
        raise InputError(f"{folder} holds files that `watch` did not make. Give another --out.")
    require_own_files(folder, _SIGNATURES, "watch" if watching else "triage")


def save_run(
    folder: Path,
    run: StoredRun,
    model: ModelFiles,
    results: Results,
    scratch: Sequence[Path],
    report: ReportWriter,
) -> None:
    """Write a run, and replace none of an earlier one's files until all are written.

    Args:
        folder: Where to.
        run: The batch.
        model: A review saves its answers in the model's file. If no file holds the model as it
            is now, the run gets a copy of its own.
        results: The ranking.
        scratch: Folders of pictures that came from memory. They are copied into the run.
        report: Draws the page.
    """
    require_room(folder)
    detector, existing = model.detector, model.current()
    for source in filter(lambda source: any(source.iterdir()), scratch):
        target = folder.resolve() / PICTURES_FOLDER / secrets.token_hex(4)
        run = run.with_files_moved(source, shutil.copytree(source, target))
        mark_as_copies(target)
    run = run.bound_to(existing or folder / MODEL_FILE, fingerprint(detector), folder)
    run = replace(run, encoder=detector.info.encoder)
    with replacing(folder) as new:
        write_run(new, folder, run, detector, results, report)
        if existing is None:
            model.save(folder / MODEL_FILE, own_copy=True)
    Pictures(folder).drop_all_but(run.rows["content"].unique().to_pylist())


def write_run(
    new: Callable[[str], Path],
    folder: Path,
    run: StoredRun,
    detector: RelevanceDetector,
    results: Results,
    report: ReportWriter,
) -> None:
    """Write all but the model, each file to the path that `new` gives for its name."""
    keep_finds(folder, run, results)
    Tables(run, for_spreadsheets=True).write(new, results)
    write_csv(new(SKIPPED_FILE), ("id", "reason"), run.skipped)
    report(new(REPORT_FILE), folder, run, detector, results)
    write_decision(new(DECISION_FILE), run, decision_of(run, results))
    run.write(new(RUN_FILE))


def keep_finds(folder: Path, run: StoredRun, results: Results) -> None:
    """Keep copies of the best finds: first one for each event, and then the other stills."""
    is_still = run.rows["seconds"].is_null().to_numpy()[results.row]
    parts = results.leads, ~results.leads & is_still
    rows = np.concatenate([results.row[results.relevant & part] for part in parts])
    Pictures(folder).keep(map(run.item, rows[:_KEPT_FINDS]))
