"""Runs whose decisions are written here, so that these tests do not rest on any scorer."""

import csv
from dataclasses import fields
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from PIL import Image

from relevance_gpu.data.records import Item, Objects
from relevance_gpu.store.decision import conformed, write_decision
from relevance_gpu.store.run import BOX, StoredRun

USUAL = {
    "bucket": "OOD_R",
    "relevance": 0.9,
    "cluster": 0,
    "nearest_class": "fox",
    "alert": False,
    "answer": None,
    "answer_class": None,
    "name": None,
    "name_confidence": None,
}


@pytest.fixture
def make_run(tmp_path, picture, monkeypatch):
    """Writes `run` from rows, and a 96×64 picture in `card` for each id that has no file yet.

    A row holds cells of objects.csv and fields of `Item`. One with `blank` is an empty frame.
    """
    monkeypatch.chdir(tmp_path)

    def write(rows, skipped=()):
        items, objects, seen = [], [], {}
        for number, row in enumerate(rows):
            path = tmp_path / "card" / row["id"].partition("#t=")[0]
            if "path" not in row and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                picture(number).save(path)
            given = {f.name: row[f.name] for f in fields(Item) if f.name in row}
            items.append(Item(**{"path": str(path), "empty": "blank" in row} | given))
            seen[row["id"]] = seen.get(row["id"], -1) + 1
            cells = {"id": row["id"], "object": seen[row["id"]], "event": number} | USUAL
            cells |= dict(zip(BOX, row.get("box") or [None] * 4, strict=True))
            cells |= {name: row[name] for name in cells if name in row}
            cells |= {"bucket": "ID_I", "nearest_class": None} if "blank" in row else {}
            objects.append(cells | {"empty": "blank" in row})
        (folder := Path("run")).mkdir(exist_ok=True)
        stored = StoredRun.of(Objects(torch.ones(len(items), 2), items, skipped=skipped), None, {})
        stored.write(folder / "run.arrow")
        write_decision(folder / "decision.arrow", stored, conformed(pa.Table.from_pylist(objects)))
        return folder

    return write


@pytest.fixture
def run(make_run):
    """Four finds in three pictures, and things that must not be exported."""
    fox, time = {"bucket": "ID_R"}, "2024-03-14T17:05:01"
    return make_run(
        [
            {"id": "north/1.png", "box": (8, 16, 40, 48), "alert": True, "time": time},
            {"id": "north/1.png", "box": (48, 0, 96, 16), "answer": "yes", "relevance": 1} | fox,
            {"id": "north/1.png", "box": (0, 0, 8, 8), "answer": "no", "alert": True},
            {"id": "south/1.png", "box": (80, -8, 104, 32), "answer_class": "lynx"} | fox,
            {"id": "south/2.png", "relevance": 0.6} | fox,
            {"id": "south/3.png", "bucket": "ID_I", "answer_class": "deer"},
            {"id": "south/4.png", "blank": True},
        ],
        skipped=[("south/5.png", "Not an image.")],
    )


@pytest.fixture
def boxes():
    """The finds of `run`, cut to their pictures: (file, class, left, top, right, bottom)."""
    return {
        ("north/1.png", "unknown", 8, 16, 40, 48),
        ("north/1.png", "fox", 48, 0, 96, 16),
        ("south/1.png", "lynx", 80, 0, 96, 32),
        ("south/2.png", "fox", 0, 0, 96, 64),
    }


@pytest.fixture
def table():
    def read(path):
        with Path(path).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture
def clip(tmp_path, film):
    """`card/clip.mp4`: 30 frames at 10 a second. The red level of frame n is 8 n."""
    (tmp_path / "card").mkdir(exist_ok=True)
    frames = [Image.new("RGB", (96, 64), (8 * n, 0, 0)) for n in range(30)]
    film(tmp_path / "card" / "clip.mp4", frames)
    return lambda seconds, **row: {"id": f"clip.mp4#t={seconds:.3f}", "seconds": seconds} | row
