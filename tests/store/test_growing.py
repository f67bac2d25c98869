from dataclasses import replace

import pytest
import torch

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.errors import InputError
from relevance_gpu.store import growing
from relevance_gpu.store.run import RUN_FILE, StoredRun, run_name

POINTS = torch.arange(20.0).view(5, 4)


def run_of(rows):
    batch = Objects(POINTS[rows], [Item(str(row)) for row in rows])
    return replace(StoredRun.of(batch, None, {}), name="dusk")


def test_a_growing_run_is_read_up_to_its_last_whole_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(growing, "_JOINED", 3)
    frames = [next(run_of([row]).batches()).serialize().to_pybytes() for row in range(5)]
    whole = run_of([0]).schema.serialize().to_pybytes() + b"".join(frames[:4])
    for written in [*range(0, len(frames[4]), 37), len(frames[4]) - 1, len(frames[4])]:
        (tmp_path / RUN_FILE).write_bytes(whole + frames[4][:written])
        count = 5 if written == len(frames[4]) else 4
        assert StoredRun.read(tmp_path).embeddings.equal(POINTS[:count])
    assert run_name(tmp_path) == "dusk"


def test_a_finished_run_that_was_cut_is_refused(tmp_path):
    run_of([0, 1]).write(path := tmp_path / RUN_FILE)
    assert run_name(tmp_path) == "dusk"
    path.write_bytes(path.read_bytes()[:-20])
    assert run_name(tmp_path) is None
    with pytest.raises(InputError, match="damaged"):
        StoredRun.read(tmp_path)
