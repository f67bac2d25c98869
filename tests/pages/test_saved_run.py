import csv
import errno
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from relevance_gpu.api.run import Run
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.errors import InputError
from relevance_gpu.pipeline import saving
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.store import run as store
from relevance_gpu.store.run import StoredRun


@pytest.mark.parametrize(
    "options", [{}, {"independent": True}, {"threshold": 0.3}, {"top": 7}, {"top": 10_000}]
)
def test_results_are_the_detectors_own(triage, detector, batch, options):
    rows = {row["id"]: row for row in triage(batch, **options)}
    expected = detector.triage(batch.embeddings, **options)
    assert len(rows) == len(batch.items)
    for i, item in enumerate(batch.items):
        row = rows[item.id]
        assert np.float32(row["relevance"]) == expected.relevance[i]
        assert np.float32(row["novelty"]) == expected.novelty[i]
        assert int(row["cluster"]) == expected.cluster[i]
        assert row["bucket"] == expected.bucket[i]
        assert row["nearest_class"] == expected.nearest_class[i]
        assert row["alert"] == str(row["bucket"] == "OOD_R").lower()


def test_alerts_come_first_and_each_bucket_is_ranked(triage, batch, tmp_path):
    rows = triage(batch)
    order = ["OOD_R", "ID_R", "OOD_I", "ID_I"]
    keys = [(order.index(row["bucket"]), -float(row["relevance"])) for row in rows]
    assert keys == sorted(keys)
    assert {row["bucket"] for row in rows} == set(order)
    header = (tmp_path / "run" / "results.csv").read_text().splitlines()[0]
    assert header.startswith("id,bucket,relevance,novelty,cluster,nearest_class,")


def test_a_picture_takes_its_best_tile(triage, detector, batch):
    items = [Item(f"frame{i % 50}", box=(i, 0, i + 10, 10)) for i in range(200)]
    rows = triage(replace(batch, items=items))
    scores = detector.triage(batch.embeddings).relevance.view(4, 50)
    assert len(rows) == 50
    for row in rows:
        frame = int(row["id"].removeprefix("frame"))
        assert np.float32(row["relevance"]) == scores[:, frame].max()
        assert float(row["left"]) == 50 * scores[:, frame].argmax() + frame


def test_an_event_is_one_alert_and_keeps_its_rows(triage, batch, report_data):
    rows = triage(batch, events=torch.arange(200) // 10)
    flagged = [row for row in rows if row["bucket"] == "OOD_R"]
    alerts = [row for row in rows if row["alert"] == "true"]
    assert len(rows) == 200
    assert len(alerts) == len({row["event"] for row in flagged}) < len(flagged)
    assert rows[: len(alerts)] == alerts
    for alert in alerts:
        peers = [float(row["relevance"]) for row in flagged if row["event"] == alert["event"]]
        assert float(alert["relevance"]) == max(peers)
    shown = [i for g in report_data()["groups"] if g["bucket"] == 0 for i in g["images"]]
    assert sorted((i["id"], i["frames"]) for i in shown) == sorted((a["id"], 10) for a in alerts)


@pytest.mark.parametrize("top", [1, 3, 8])
def test_top_counts_events(triage, batch, top):
    rows = triage(batch, events=torch.arange(200) // 10, top=top)
    assert sum(row["alert"] == "true" for row in rows) == top


def test_top_is_kept_among_equal_scores(triage, batch):
    copies = replace(batch, looks=batch.embeddings[[150] * 200])
    assert sum(row["alert"] == "true" for row in triage(copies, top=5)) == 5


@pytest.mark.parametrize("cut", [{"top": 0}, {"top": 2}, {"top": 999}, {"threshold": 0.0}])
def test_a_yes_is_always_an_alert_and_a_no_never(triage, batch, detector, cut):
    car = int(detector.triage(batch.embeddings).novelty[120:140].argmin())
    detector.add_feedback(batch.embeddings[[0, 1, 2, 120 + car, 150]], [True] * 4 + [False])
    rows = {row["id"]: (row["alert"], row["bucket"]) for row in triage(batch, **cut)}
    assert [rows[f"tree/{i}"] for i in range(3)] == [("true", "OOD_R")] * 3
    assert (rows[f"car/{car}"], rows["tank/10"]) == (("true", "ID_R"), ("false", "OOD_I"))


@pytest.mark.parametrize("settings", [{}, {"distance": "euclidean", "reduce": "none"}])
def test_the_reports_slider_sorts_as_a_threshold_does(draw, batch, settings):
    model = ModelFiles(RelevanceDetector(**settings).fit(draw("car", 60, 1)))
    run = Run(StoredRun.of(batch, None, {}), model)
    for threshold in (0.5, 1.0):
        expected = run.detector.triage(batch.embeddings, threshold=threshold).relevant
        assert (run.results.standing >= threshold).tolist() == expected[run.results.row].tolist()


def test_what_the_source_knows_reaches_the_results(triage, batch):
    item = Item(
        "clip.mp4@2.5",
        seconds=2.5,
        box=(1, 2, 30, 40),
        group="gate",
        time="2024-05-01T06:30:00",
        latitude=-33.8651,
        longitude=151.2099,
    )
    rows = triage(replace(batch, items=[item, *batch.items[1:]]))
    row = next(row for row in rows if row["id"] == item.id)
    assert list(row.items())[-14:-5] == [
        ("group", "gate"),
        ("time", "2024-05-01T06:30:00"),
        ("latitude", "-33.8651"),
        ("longitude", "151.2099"),
        ("seconds", "2.5"),
        ("left", "1"),
        ("top", "2"),
        ("right", "30"),
        ("bottom", "40"),
    ]


def test_earlier_answers_are_a_column(triage, batch, detector):
    detector.add_feedback(batch.embeddings[[0, 150]], torch.tensor([True, False]))
    answers = {row["id"]: row["answer"] for row in triage(batch) if row["answer"]}
    assert answers == {"tree/0": "yes", "tank/10": "no"}


def test_names_stay_text(triage, batch, detector, draw, tmp_path):
    detector.add_class("=cmd()", draw("tree", 20, 5))
    names = ["=1+1", "@a", 'say "hi",\nthen', "猫.jpg", "caf\udce9.jpg", "</script><b>"]
    items = [Item(name, group="+gate") for name in names] + batch.items[len(names) :]
    rows = triage(replace(batch, items=items, skipped=[("-x.jpg", "empty")]))
    expected = {"'=1+1", "'@a", 'say "hi",\nthen', "猫.jpg", "caf\\udce9.jpg", "</script><b>"}
    assert {row["id"] for row in rows if row["group"] == "'+gate"} == expected
    assert "'=cmd()" in {row["nearest_class"] for row in rows}
    with (tmp_path / "run" / "skipped.csv").open() as file:
        assert list(csv.reader(file)) == [["id", "reason"], ["'-x.jpg", "empty"]]


def test_a_full_disk_leaves_the_earlier_run_whole(triage, batch, tmp_path, monkeypatch):
    triage(batch)
    before = {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir()}

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(saving, "write_csv", fail)
    with pytest.raises(OSError, match="No space"):
        triage(batch.take(list(range(50))))
    assert {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before


@pytest.mark.parametrize("rows", [[150], [0, 150], [150] * 20, list(range(7))])
def test_tiny_and_repetitive_batches(triage, batch, report_data, rows):
    items = [Item(str(i)) for i in range(len(rows))]
    assert len(triage(Objects(batch.embeddings[rows], items))) == len(rows)
    assert all(0 <= x <= 1000 for point in report_data()["map"]["positions"] for x in point)


def test_the_report_counts_as_the_results_do(triage, batch, report_data):
    counts = Counter(row["bucket"] for row in triage(batch))
    assert report_data()["counts"] == counts


def test_alerts_are_explained_by_relevant_examples(triage, batch, report_data):
    triage(batch)
    data = report_data()
    alerts = [group for group in data["groups"] if group["bucket"] == 0]
    tops = [group["images"][0]["relevance"] for group in alerts]
    assert tops == sorted(tops, reverse=True)
    assert {data["examples"][str(i)]["label"] for g in alerts for i in g["likeRelevant"]} == {"car"}


def test_the_report_does_not_grow_with_the_batch(triage, draw, report_data):
    points = torch.cat([draw("tank", 4000), draw("tree", 2000)])
    triage(Objects(points, [Item(str(i)) for i in range(6000)]), independent=True, threshold=0.0)
    data = report_data()
    assert sum(len(group["images"]) for group in data["groups"]) <= 1000
    assert len(data["map"]["positions"]) <= 3000
    assert sum(group["count"] for group in data["groups"]) == 6000


def test_a_run_reads_back_exactly(triage, batch, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_ROWS_AT_ONCE", 64)
    item = Item("a", "car", path="/caf\udce9.jpg", seconds=0.0, box=(0, 0, 5, 6), latitude=0.0)
    triage(replace(batch, items=[item, *batch.items[1:]]), top=3)
    run = StoredRun.read(tmp_path / "run")
    assert torch.equal(run.embeddings, batch.embeddings)
    assert [run.item(0), run.item(199)] == [item, batch.items[199]]
    assert run.options == {"top": 3}


def test_a_run_that_cannot_be_read_names_the_cause(triage, batch, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="--out folder"):
        StoredRun.read(tmp_path)
    triage(batch)
    monkeypatch.setattr(store, "FORMAT", store.FORMAT - 1)
    with pytest.raises(InputError, match="newer version"):
        StoredRun.read(tmp_path / "run")
    path = tmp_path / "run" / store.RUN_FILE
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="damaged"):
        StoredRun.read(tmp_path / "run")
