"""Damage, files that change, and the `cache` command."""

import shutil
import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from relevance_gpu.cli.main import main
from relevance_gpu.finders import tiles
from relevance_gpu.pipeline import loading
from relevance_gpu.store import cache as cache_module
from relevance_gpu.store.entries import pack, unpack

NAMES = ["a.png", "b.png", "c.png"]


def change_entries(cache, change):
    """Rewrites each picture's entry as `change` says."""
    [file] = cache.rglob("*.sqlite")
    with closing(sqlite3.connect(file)) as database, database:
        query = "SELECT key, value FROM checked WHERE length(value) > 16"
        for key, value in database.execute(query).fetchall():
            database.execute("UPDATE checked SET value = ? WHERE key = ?", (change(value), key))


DAMAGE = {
    "a bit": lambda value: value[:-3] + bytes([value[-3] ^ 1]) + value[-2:],
    "cut": lambda value: value[:-8],
    "header": lambda value: b"\xff" + value[1:],
    "zeros": lambda value: pack({}, 0 * unpack(value)[1]),
    "null": lambda value: None,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_embedded_again(photos, embed, cache, capsys, damage):
    expected = embed(folder := photos(NAMES))
    change_entries(cache, DAMAGE[damage])
    capsys.readouterr()
    for told in ("3 embedded, 0 from the cache", "0 embedded, 3 from the cache"):
        assert embed(folder).embeddings.equal(expected.embeddings)
        assert told in capsys.readouterr().out


@pytest.mark.parametrize("kept", [0, 20_000])
def test_a_damaged_file_is_begun_anew(photos, embed, cache, capsys, kept):
    expected = embed(folder := photos(NAMES))
    [file] = cache.rglob("*.sqlite")
    file.write_bytes(file.read_bytes()[:kept].ljust(file.stat().st_size, b"x"))
    assert embed(folder).embeddings.equal(expected.embeddings)
    assert f"{file} is damaged" in capsys.readouterr().out


@pytest.mark.parametrize("settled", [0, 3])
@pytest.mark.parametrize("moment", ["_keys", "_take_fresh"])
def test_a_video_replaced_during_a_run_poisons_nothing(
    tmp_path, embed, cache, film, picture, monkeypatch, settled, moment
):
    monkeypatch.setattr(cache_module, "_SETTLED_SECONDS", settled)
    monkeypatch.setattr(loading, "_CHUNK", 2)
    first, second = (
        film(tmp_path / f"{seed}.mp4", [picture(seed + n) for n in range(6)], 1) for seed in (0, 9)
    )
    expected = [embed(video).embeddings for video in (first, second)]
    shutil.rmtree(cache)
    watched, calls = shutil.copy(first, tmp_path / "card.mp4"), []
    step = getattr(loading.Chunks, moment)

    def replacing(*args):
        calls.append(None)
        if len(calls) == 2:
            shutil.copy(second, tmp_path / "new.mp4").replace(watched)
        return step(*args)

    monkeypatch.setattr(loading.Chunks, moment, replacing)
    mixed = embed(watched)
    assert mixed.embeddings.equal(expected[0][:2])
    assert ["changed during the run" in reason for _, reason in mixed.skipped] == [True] * 4
    assert embed(first).embeddings.equal(expected[0])
    assert embed(watched).embeddings.equal(expected[1])


def test_many_tiles_are_never_in_memory_together(tmp_path, picture, embed, cache, monkeypatch):
    picture(size=(320, 240)).save(path := tmp_path / "a.png")
    expected = embed(path, "--tile=32")
    shutil.rmtree(cache)
    monkeypatch.setattr(loading, "MOST_AT_ONCE", 24)
    tracemalloc.start()
    streamed = embed(path, "--tile=32")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * len(tiles.tile_boxes(320, 240, 32)) * 160 * 160 * 3
    for rows in (streamed, embed(path, "--tile=32")):
        assert rows.items == expected.items and rows.embeddings.equal(expected.embeddings)


def test_a_picture_read_despite_a_fault_is_noted(tmp_path, picture, embed, capsys):
    picture(size=(640, 480)).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:-9])
    for _ in ("fresh", "cached"):
        assert "lacks its last bytes" in embed(path).items[0].note
        assert "a.jpg: The file lacks its last bytes" in capsys.readouterr().out


def test_blank_embeddings_are_skipped(tmp_path, refused):
    np.savez(path := tmp_path / "a.npz", embeddings=np.diag([1.0, 0, 1e-30]), ids=list("abc"))
    main(command := ["embed", f"--source={path}", f"--out={tmp_path / 'b.npz'}"])
    written = np.load(tmp_path / "b.npz")
    assert written["ids"].tolist() == ["a", "c"] and "all zeros" in str(written["relevance_gpu"])
    np.savez(path, embeddings=np.zeros((3, 4)))
    assert "all zeros" in refused(main, command)


def test_the_command_shows_and_clears_only_what_is_ours(cache, capsys, refused):
    sizes = {"embeddings-v1/a.sqlite": 2_000_000, "datasets-v1/cifar100/train/a.png": 500_000}
    sizes |= {"thesis.docx": 900_000, "demo-videos/a.mp4": 900_000}
    for name, size in sizes.items():
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_bytes(bytes(size))
    for flags, told, left in [
        ([], "In all 2.5 MB", 4),
        (["--clear", "--only=embeddings"], "Freed 2.0 MB", 3),
        (["--clear"], "Freed 0.5 MB", 2),
    ]:
        main(["cache", *flags])
        assert told in capsys.readouterr().out
        assert [n for n in sizes if (cache / n).exists()] == list(sizes)[-left:]
    assert "Did you mean 'embeddings'" in refused(main, ["cache", "--only=embedding"])
