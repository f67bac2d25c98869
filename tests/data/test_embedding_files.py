import numpy as np
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet

from relevance_gpu.data.embeddings import read_embeddings, write_embeddings
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.errors import InputError

POINTS = np.arange(6, dtype=np.float16).reshape(3, 2)


def test_our_own_file_keeps_every_field(tmp_path):
    full = Item("é#t=0", "car", "test", "/a", 0.0, (1, 2, 3, 4), "north", "2024-01-01", -1.5, 0.0)
    rows = Objects(torch.rand(3, 2), [full, full, Item("b")], {"name": "clip"}, [("c", "empty")])
    write_embeddings(tmp_path / "a.npz", rows)
    back = read_embeddings(tmp_path / "a.npz")
    assert back.embeddings.equal(rows.embeddings)
    assert (back.items, back.encoder, back.skipped) == (rows.items, rows.encoder, rows.skipped)


@pytest.mark.parametrize("labels", [[1, 2, 2], [1.0, 2.0, 2.0], [b"1", b"2", b"2"], list("122")])
def test_labels_become_text(tmp_path, labels):
    np.savez(tmp_path / "a.npz", embeddings=POINTS, labels=labels, split=["train", "test", "test"])
    rows = read_embeddings(tmp_path / "a.npz")
    assert rows.items[:2] == [Item("0", "1", "train"), Item("1", "2", "test")]
    assert rows.embeddings.dtype == torch.float32 and rows.embeddings.tolist() == POINTS.tolist()


def test_a_bare_array_is_numbered_by_row(tmp_path):
    np.save(tmp_path / "a.npy", POINTS)
    assert read_embeddings(tmp_path / "a.npy").items == [Item("0"), Item("1"), Item("2")]


def test_repeated_ids_stay_separate_rows(tmp_path):
    np.savez(tmp_path / "a.npz", embeddings=POINTS, ids=["a", "b", "a"])
    assert [item.id for item in read_embeddings(tmp_path / "a.npz").items] == ["a#0", "b", "a#2"]


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float32(), 2)])
def test_parquet(tmp_path, kind):
    columns = {"id": list("abc"), "label": ["car", None, "bus"], "camera": [7, 7, 8]}
    table = pa.table(columns | {"vector": pa.array(POINTS.tolist(), kind)})
    parquet.write_table(table, tmp_path / "a.parquet", row_group_size=2)
    rows = read_embeddings(tmp_path / "a.parquet", group_by="camera")
    assert rows.embeddings.tolist() == POINTS.tolist()
    assert rows.items[1:] == [Item("b", group="7"), Item("c", "bus", group="8")]


def test_ragged_parquet_is_refused(tmp_path):
    parquet.write_table(pa.table({"embedding": [[1.0], [1.0, 2.0, 3.0]]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="equally many numbers"):
        read_embeddings(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"embeddings": POINTS * np.nan}, "NaN"),
        ({"embeddings": POINTS[:0]}, "non-empty"),
        ({"embeddings": POINTS, "labels": ["a"]}, "there are 3 embeddings"),
        ({"embeddings": POINTS, "labels": np.array(list("abc"), object)}, "Python objects"),
        ({"a": POINTS, "b": POINTS}, "called 'embeddings'"),
        ({"embeddings": POINTS, "relevance_gpu": '{"format": 99}'}, "newer"),
    ],
)
def test_a_faulty_file_names_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_embeddings(tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", ["npz", "npy", "parquet"])
@pytest.mark.parametrize("length", [0, 100])
def test_a_truncated_file_is_refused(tmp_path, suffix, length):
    np.savez(tmp_path / "a.npz", embeddings=POINTS)
    (path := tmp_path / f"b.{suffix}").write_bytes((tmp_path / "a.npz").read_bytes()[:length])
    with pytest.raises(InputError, match="Cannot read"):
        read_embeddings(path)
