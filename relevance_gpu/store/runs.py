"""Which runs a command was given, and which of them speaks for a picture that several hold."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from relevance_gpu.data.sequences import by_number
from relevance_gpu.errors import InputError
from relevance_gpu.store.run import RUN_FILE, StoredRun

Given: TypeAlias = str | os.PathLike | Iterable[str | os.PathLike]
"""One run, several, or a folder of runs."""


class Runs(NamedTuple):
    folders: list[Path]
    home: Path
    """Where what belongs to them all is kept: the only run, or the folder round the first."""

    @classmethod
    def of(cls, given: Given) -> Self:
        listed = [given] if isinstance(given, str | os.PathLike) else given
        paths = [Path(each).expanduser() for each in listed]
        # `runs/*` also lists the survey and the exports that lie beside the runs.
        inside = {path: _runs_in(path) for path in paths}
        homes = {runs[0].parent for runs in inside.values() if runs}
        distinct: dict[Path, Path] = {}
        for path, runs in inside.items():
            if not (runs or (path.is_file() and path.parent in homes)):
                raise InputError(
                    f"{path} holds no {RUN_FILE}. Give the --out folder of a `triage`, or a "
                    "folder of those."
                )
            for run in runs:
                distinct.setdefault(run.resolve(), run)
        if not (folders := list(distinct.values())):
            raise InputError("Give at least one run: the --out folder of a `triage`.")
        if len(folders) == 1 and inside[paths[0]] == [paths[0]]:
            return cls(folders, folders[0])
        return cls(folders, Path(os.path.normpath(folders[0] / "..")))


def _runs_in(path: Path) -> list[Path]:
    if (path / RUN_FILE).is_file():
        return [path]
    runs = (file.parent for file in path.glob(f"[!.]*/{RUN_FILE}"))
    return sorted(runs, key=lambda run: by_number(run.name))


def first_rows(run: StoredRun) -> np.ndarray:
    """The first row of each picture."""
    return np.unique(run.picture, return_index=True)[1]


def picture_keys(run: StoredRun, embeddings: Callable[[np.ndarray], np.ndarray]) -> list[object]:
    """What tells each picture from any other: its content, or else its id and its embedding."""
    firsts = first_rows(run)
    keys: list[object] = run.rows["content"].take(firsts).to_pylist()
    if bare := [picture for picture, key in enumerate(keys) if key is None]:
        ids = run.rows["id"].take(firsts[bare]).to_pylist()
        for picture, id_, point in zip(bare, ids, embeddings(firsts[bare]), strict=True):
            keys[picture] = id_, hash(point.tobytes())
    return keys


def owners(
    keys: Sequence[Sequence[object]], claims: Sequence[np.ndarray] | None = None
) -> list[np.ndarray]:
    """For each picture of each run, the run that speaks for it.

    That is the one with the highest claim to it, and the first of those. Copies of a picture
    within one run are as many pictures as that run says.
    """
    best: dict[object, tuple[float, int]] = {}
    for number, own in enumerate(keys):
        strengths = claims[number].tolist() if claims else [0] * len(own)
        for key, claim in zip(own, strengths, strict=True):
            if key not in best or claim > best[key][0]:
                best[key] = claim, number
    return [np.array([best[key][1] for key in own]) for own in keys]
