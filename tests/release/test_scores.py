"""The release's scores on seeded embeddings, in Python and through the commands.

`files/scores-NAME.csv` holds each case's results.csv as the release wrote it. To pin a case anew,
which only a deliberate change of that scorer calls for:

    python -m tests.release.test_scores default
"""

import shutil
import sys
from contextlib import chdir
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from relevance_gpu import RelevanceDetector

from .support import FILES, run, seeded, table

# For each case: the preset, the settings on top of it, and the same as flags.
CASES = {
    "default": ("default", {"scorer": "scene"}, "--model.detector.scorer scene"),  # the release's
    "thesis": ("thesis", {}, "--config thesis"),
    "thesis-full": ("thesis-full", {}, "--model.preset thesis-full"),
    "wasserstein": (
        "default",
        {"distance": "wasserstein", "novelty": "gem"},
        "--model.detector.distance wasserstein --model.detector.novelty gem",
    ),
}


class Projection:
    """Stands in for UMAP, whose layout differs between machines and takes minutes to compile."""

    def __init__(self, n_components, n_neighbors, random_state):
        assert (n_components, n_neighbors, random_state) == (10, 15, 0)

    def fit_transform(self, points):
        return points @ seeded("projection", 48, 10).numpy() / 7


@pytest.fixture(autouse=True)
def _umap(monkeypatch):
    monkeypatch.setitem(sys.modules, "umap", SimpleNamespace(UMAP=Projection))


def draw(names, count, part):
    """`a0`, `a1` and `a2` are kin, and unrelated to `b0`, `b1` and `b2`."""
    centres = [seeded(name[0] * 3, 48) + 0.7 * seeded(f"class {name}", 48) for name in names]
    points = torch.stack(centres).repeat_interleave(count, 0)
    return points + 0.7 * seeded(part, *points.shape), np.repeat(names, count)


KNOWN, LABELS = draw(["a0", "a1", "b0"], 20, "known")
BATCH, _ = draw([family + number for family in "abcdefgh" for number in "012"], 5, "batch")


def through_the_commands(case):
    np.savez("known.npz", embeddings=KNOWN.numpy(), labels=LABELS)
    np.savez("batch.npz", embeddings=BATCH.numpy())
    flags = f"{CASES[case][2]} --model.detector.calibrated false"  # as a stored model has it
    run(f"fit --source known.npz --relevant a0,a1 {flags} --out m.model --gpus 0")
    run("triage --detector m.model --source batch.npz --out out --gpus 0")
    return "out/results.csv"


def columns(path):
    rows = sorted(table(path), key=lambda row: int(row["id"]))
    return SimpleNamespace(**{name: [row[name] for row in rows] for name in rows[0]})


def assert_pinned(found, case):
    pinned = columns(FILES / f"scores-{case}.csv")
    for name in ("relevance", "novelty"):
        values, expected = (np.asarray(getattr(x, name)).astype(float) for x in (found, pinned))
        np.testing.assert_allclose(values, expected, rtol=1e-4, atol=1e-4, err_msg=name)
    assert list(found.bucket) == pinned.bucket
    assert list(found.nearest_class) == pinned.nearest_class
    ours, theirs = (np.asarray(x.cluster).astype(int) for x in (found, pinned))
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all()


@pytest.mark.parametrize("case", CASES)
def test_in_python(case):
    preset, settings, _ = CASES[case]
    detector = RelevanceDetector.preset(preset, calibrated=False, **settings)
    detector.fit(KNOWN, LABELS, ["a0", "a1"])
    assert_pinned(detector.triage(BATCH), case)


@pytest.mark.parametrize("case", CASES)
def test_through_the_commands(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_pinned(columns(through_the_commands(case)), case)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        sys.modules["umap"] = SimpleNamespace(UMAP=Projection)
        for name in sys.argv[1:]:
            shutil.copy(through_the_commands(name), FILES / f"scores-{name}.csv")
