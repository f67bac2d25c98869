import logging
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.store import index as index_module
from relevance_gpu.store import run as run_module
from relevance_gpu.store.index import INDEX_FILE, Index
from relevance_gpu.store.run import RUN_FILE, StoredRun


def store(folder, points, **fields):
    batch = Objects(torch.as_tensor(points), [Item(str(row)) for row in range(len(points))])
    replace(StoredRun.of(batch, None, {}), **fields).write(folder / RUN_FILE)
    return folder


def scatter(count, dimension=48, seed=0):
    return np.random.default_rng(seed).standard_normal((count, dimension), np.float32)


def require_exact(index, points, query, top=20):
    rows, cosines = index.most_similar(query, top)
    exact = cosine_similarity(points, query[None])[:, 0]
    assert cosines == pytest.approx(np.sort(exact)[::-1][:top], abs=1e-5)
    assert cosines == pytest.approx(exact[rows], abs=1e-5)


@given(st.integers(1, 1500), st.integers(3, 70), st.integers(1, 60), st.sampled_from([1e-3, 1, 50]))
def test_it_finds_what_scikit_learn_does(tmp_path_factory, count, dimension, top, scale):
    points = scale * scatter(count, dimension)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_module, "_ROWS_AT_ONCE", 400)
        index = Index(store(tmp_path_factory.mktemp("run"), points))
    require_exact(index, points, scatter(1, dimension, seed=1)[0], top)


def test_it_tells_apart_the_frames_of_one_camera(tmp_path):
    points = scatter(1, 384) + 0.1 * scatter(5000, 384, seed=1)
    require_exact(Index(store(tmp_path, points)), points, points[7], top=100)


def test_it_reads_the_object_and_not_its_frame(tmp_path):
    objects, frames = scatter(500), 10 * scatter(500, seed=1)
    index = Index(store(tmp_path, np.hstack([objects, frames]), views=2))
    require_exact(index, objects, objects[3])


def test_a_row_of_zeros_is_like_nothing(tmp_path):
    points = scatter(5)
    points[2] = 0
    index = Index(store(tmp_path, points))
    assert sorted(index.most_similar(points[0], 5)[0]) == [0, 1, 3, 4]
    assert len(index.most_similar(points[2], 5)[0]) == 0


def test_a_sound_index_is_used_again(tmp_path):
    Index(store(tmp_path, scatter(50)))
    before = (tmp_path / INDEX_FILE).stat()
    Index(tmp_path)
    assert (tmp_path / INDEX_FILE).stat().st_ino == before.st_ino


def test_it_notices_a_new_run_of_the_same_size(tmp_path):
    old = Index(store(tmp_path, scatter(900), name="a"))
    (tmp_path / RUN_FILE).unlink()
    store(tmp_path, points := scatter(900, seed=1), name="b")
    assert not old.current
    require_exact(Index(tmp_path), points, points[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:5000] + bytes(1000) + data[6000:],
        lambda data: data[:-300] + bytes(290) + data[-10:],
        lambda data: data.replace(b'"format": 1', b'"format": 9'),
    ],
    ids=["empty", "cut", "codes", "footer", "format"],
)
def test_a_damaged_index_is_made_again(tmp_path, damage, caplog):
    Index(store(tmp_path, scatter(900)))
    sound = (tmp_path / INDEX_FILE).read_bytes()
    (tmp_path / INDEX_FILE).write_bytes(damage(sound))
    with caplog.at_level(logging.INFO, "relevance_gpu"):
        Index(tmp_path)
    assert "made again" in caplog.text
    assert (tmp_path / INDEX_FILE).read_bytes() == sound


def test_a_run_on_a_read_only_disk_is_searched(tmp_path, monkeypatch, caplog):
    def refuse(path):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(index_module, "atomic_write", refuse)
    require_exact(Index(store(tmp_path, points := scatter(900))), points, points[0])
    assert "kept in memory" in caplog.text
