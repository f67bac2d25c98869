"""The folder that `triage` writes."""

import secrets
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.detector.history import fingerprint
from relevance_gpu.errors import InputError
from relevance_gpu.ops.files import atomic_write, write_csv
from relevance_gpu.pages.map import Map
from relevance_gpu.pages.report import REPORT_FILE, write_report
from relevance_gpu.pages.view import Viewer
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.store.results import Results
from relevance_gpu.store.run import RUN_FILE, StoredRun
from relevance_gpu.store.tables import Tables

MODEL_FILE = "run.model"
PICTURES_FOLDER = "pictures"


def save_run(
    folder: Path,
    run: StoredRun,
    model: ModelFiles,
    results: Results,
    skipped: Sequence[tuple[str, str]],
    scratch: Sequence[Path],
) -> None:
    """Write a run, and replace none of an earlier one's files until all are written.

    Args:
        folder: Where to.
        run: The batch.
        model: A review saves its answers in the model's file. If no file holds the model as it
            is now, the run gets a copy of its own.
        results: The ranking.
        skipped: The files that could not be read, and why.
        scratch: Folders of pictures that came from memory. They are copied into the run.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder.")
    detector, existing = model.detector, model.current()
    for source in filter(lambda source: any(source.iterdir()), scratch):
        target = folder.resolve() / PICTURES_FOLDER / secrets.token_hex(4)
        run = run.with_files_moved(source, shutil.copytree(source, target))
    run = run.bound_to(existing or folder / MODEL_FILE, fingerprint(detector), folder)
    run = replace(run, encoder=detector.info.encoder)
    with ExitStack() as files:
        write_run(files, folder, run, detector, results, skipped)
        if existing is None:
            model.save(folder / MODEL_FILE, own_copy=True)


def write_run(
    files: ExitStack,
    folder: Path,
    run: StoredRun,
    detector: RelevanceDetector,
    results: Results,
    skipped: Sequence[tuple[str, str]],
) -> None:
    """Write all but the model. The files replace the earlier ones when `files` closes."""

    def new(name: str) -> Path:
        return files.enter_context(atomic_write(folder / name))

    run.write(new(RUN_FILE))
    Tables(run, for_spreadsheets=True).write(new, results)
    viewer = Viewer(folder, run, detector, results)
    write_report(new(REPORT_FILE), viewer, Map(run, detector, results))
    write_csv(new("skipped.csv"), ("id", "reason"), skipped)
