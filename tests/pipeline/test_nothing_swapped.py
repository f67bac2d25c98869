"""Ordinary commands lose no work, overwrite nothing of the user's, and show no wrong picture."""

import csv
import json
import os
import shutil
from contextlib import closing
from io import BytesIO
from pathlib import Path
from threading import Lock

import numpy as np
import pytest
import torch
from PIL import Image

from relevance_gpu import InputError, RelevanceDetector, RelevancePipeline, export_run
from relevance_gpu.api.run import Run
from relevance_gpu.cli.main import main
from relevance_gpu.data.records import Item, Objects
from relevance_gpu.data.sources import list_source
from relevance_gpu.pages import layout
from relevance_gpu.pipeline.answered import with_answered
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.review.server import create_app
from relevance_gpu.review.session import Session
from relevance_gpu.store.run import StoredRun

TRIAGE = "triage --detector m.model --source card --threshold 0 --independent --gpus 0 --out"


def command(line):
    main(line.split())


@pytest.fixture(scope="module")
def template(survey, encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("template") / "project"
    shutil.copytree(survey / "examples", folder / "examples")
    (folder / "card").mkdir()
    for name in ("orangered", "green"):
        shutil.copytree(survey / "today" / name, folder / "card" / name)
    Image.new("RGB", (2000, 1500), "orangered").save(folder / "card/large.jpg")
    pipeline = RelevancePipeline(encoder, gpus=0, objects="off")
    pipeline.fit(folder / "examples", "red").save(folder / "m.model")
    pipeline.triage(folder / "card", threshold=0.0, independent=True).save(folder / "run")
    return folder.rename(folder.with_name("moved"))


@pytest.fixture(autouse=True)
def project(template, tmp_path, monkeypatch):
    """Each test works in a copy, far from where the run and the model were made."""
    monkeypatch.setattr(layout, "_LANDMARKS", 5)
    monkeypatch.chdir(shutil.copytree(template, tmp_path / "renamed"))


@pytest.fixture
def fit(encoder):
    flags = f"--encoder {encoder} --objects off --gpus 0"
    return lambda rest: command(f"fit --source examples {flags} {rest}")


def reviewing():
    return closing(Session(Path("run"), gpus=0))


def row_of(session, id_):
    return session.stored.rows["id"].to_pylist().index(id_)


def served(session, route):
    response = create_app(session, "t", Lock()).test_client().get(f"/t/{route}")
    return response.json if response.is_json else Image.open(BytesIO(response.data))


def is_orange(image):
    red, green, blue = image.convert("RGB").resize((1, 1)).getpixel((0, 0))
    return red > 200 and green < 110 and blue < 50


def answers():
    with Path("run/objects.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["answer"] or row["answer_class"]]
    return {row["id"]: row["answer"] or row["answer_class"] for row in rows}


def files(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def swap_card():
    for path in Path("card").rglob("*.*"):
        Image.new("RGB", Image.open(path).size, "blue").save(path)


def test_a_moved_project_shows_and_exports_its_own_pictures():
    shutil.rmtree("run/run.pictures")
    with reviewing() as session:
        assert is_orange(served(session, f"thumbnail/{row_of(session, 'large.jpg')}"))
        assert served(session, "frame/0?of=examples").size == (64, 64)
    export_run("run", "folders", "out")
    assert set(files("card").values()) < set(files("out").values())


def test_the_next_card_at_the_same_path_is_never_shown_or_exported():
    swap_card()
    with reviewing() as session:
        row = row_of(session, "large.jpg")
        assert is_orange(served(session, f"thumbnail/{row}"))
        assert is_orange(served(session, f"frame/{row}"))
        assert served(session, f"object/{row}")["window"] == [0, 0, 2000, 1500]
    assert "Left out: 1 picture" in export_run("run", "folders", "out")  # it was kept reduced
    copies = list(Path("out").glob("*/orangered*"))
    assert len(copies) == 6 and all(is_orange(Image.open(path)) for path in copies)

    shutil.rmtree("run/run.pictures")
    with reviewing() as session:
        assert "another picture" in served(session, f"thumbnail/{row}")["message"]
    with pytest.raises(InputError, match="other pictures have their names"):
        export_run("run", "yolo", "none")


@pytest.mark.parametrize("format", ["coco", "megadetector", "xmp"])
def test_no_export_puts_the_old_labels_on_the_name_of_a_new_picture(format):
    command(f"{TRIAGE} run")
    shutil.move("card", "unplugged")
    assert "Left out" not in export_run("run", format, "gone.json")
    shutil.move("unplugged", "card")
    swap_card()
    with pytest.raises(InputError, match="other pictures have their names"):
        export_run("run", format, "swapped.json")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        *((f"{TRIAGE} out", f"out/{name}") for name in ("results.csv", "report.html")),
        ("watch --detector m.model --source card --idle 0.1 --gpus 0 --out out", "out/objects.csv"),
        ("search run --like card/large.jpg --out out", "out/results.csv"),
        ("export run --format counts --out m.model", "m.model"),
        ("export run --format geojson --out out", "out/geojson.geojson"),
        *((f"export run --format {f} --out a.json", "a.json") for f in ("coco", "megadetector")),
        ("fit --source examples --out notes.txt", "notes.txt"),
        ("embed --source card --out mine.npz", "mine.npz"),
        ("evaluate --out out", "out/metrics.json"),
        ("experiment k --source examples --relevant red,blue --out out", "out/k.csv"),
        ("protect train --known examples --method plain --out m.model", "m.model"),
    ],
)
def test_no_command_overwrites_a_file_that_it_did_not_write(refused, line, name):
    if not Path(name).exists():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("site,notes\nnorth,mine\n")
    before = files()
    assert Path(name).parts[0] in refused(command, line)
    assert files() == before


def test_a_column_that_was_added_to_the_results_is_kept(refused):
    path = Path("run/results.csv")
    path.write_text(path.read_text().replace("\n", ",my notes\n", 1))
    for line in (f"{TRIAGE} run", "review run"):
        assert "results.csv" in refused(command, line)
    assert "my notes" in path.read_text()


def test_a_triage_does_not_replace_a_watchs_run(refused):
    Path("run/watch.sqlite").touch()
    assert "watch" in refused(command, f"{TRIAGE} run")


def test_each_command_replaces_its_own_output():
    for _ in range(2):
        command(f"{TRIAGE} run")
        command("search run --like card/large.jpg --out found --gpus 0")
        for format in ("counts", "megadetector", "coco"):
            export_run("run", format, f"{format}.json")


def test_what_is_written_into_the_source_is_not_read_as_new_pictures():
    before = list_source("card").items
    shutil.move("run", "card/run")
    for format in ("folders", "coco", "yolo"):
        export_run("card/run", format, f"card/{format}")
    command("review card/run --export card/alerts")
    shutil.copy("card/large.jpg", "card/m.model.examples.jpg")
    assert list_source("card").items == before
    assert len(list_source("card/folders").items) == len(before)  # it can still be asked for


@pytest.mark.parametrize("name", ["results.csv", "report.html", "run.arrow"])
def test_a_file_that_is_open_in_a_spreadsheet_leaves_the_run_whole(refused, monkeypatch, name):
    def as_on_windows(source, target, replace=os.replace):
        if Path(target) == Path("run", name):
            raise PermissionError(13, "Access is denied", str(source))
        replace(source, target)

    shutil.rmtree("card/green")
    before = files("run")
    monkeypatch.setattr(os, "replace", as_on_windows)
    message = refused(command, f"{TRIAGE} run")
    assert name in message and "Close" in message
    assert files("run") == before


@pytest.fixture
def told():
    with reviewing() as session:
        session.answer([row_of(session, "orangered/0.png")], True)
        session.answer([row_of(session, "green/0.png")], False)
        session.name_class("frog", np.array([row_of(session, "green/1.png")]), True)
        session.set_relevant("blue", True)
    assert answers() == {"orangered/0.png": "yes", "green/0.png": "no", "green/1.png": "frog"}
    return answers()


def test_answers_go_into_a_refit_that_asks_the_same_question(fit, told):
    shutil.copy("card/orangered/5.png", "examples/red/more.png")
    fit("--relevant red --out m.model")
    with reviewing() as session:
        assert session.model.path.name == "m.model" and answers() == told
        assert session.run.detector.relevant == ["blue", "frog", "red"]
        assert session.viewer.examples[-1]["label"] == "frog"
        assert session.viewer.examples[-1]["id"] == "green/1.png"
    command(f"{TRIAGE} run")
    assert answers() == told
    model = RelevanceDetector.load("m.model")
    assert [model.undo() for _ in range(5)] == [True] * 4 + [False]


def test_answers_stay_with_their_run_after_any_other_refit(fit, told, encoder):
    RelevancePipeline(encoder, gpus=0, objects="off").fit("examples", "red").save("m.model")
    with reviewing():
        assert answers() == told
    fit("--relevant blue --out m.model")
    assert not RelevanceDetector.load("m.model").additions
    with reviewing() as session:
        assert session.model.path.name == "m.model.answered-1" and answers() == told


def test_a_model_holds_no_absolute_path_and_nothing_that_was_undone(told, encoder, template):
    with reviewing() as session:
        frog = session.viewer.examples[-1]["src"].encode()
        assert frog in Path("m.model").read_bytes()
        session.undo(), session.undo()
    stored = Path("m.model").read_bytes().replace(encoder.encode(), b"")
    assert frog not in stored and b"green/1.png" not in stored
    assert str(template.parents[1]).encode() not in stored


def test_a_models_examples_are_found_from_elsewhere_on_the_same_machine(fit, tmp_path_factory):
    far = tmp_path_factory.mktemp("far")
    Path("examples").rename("my examples"), Path("examples").symlink_to("my examples")
    fit(f"--relevant red --out {far}/m.model")
    command(f"triage --detector {far}/m.model --source card --gpus 0 --out {far}/run")
    with closing(Session(far / "run", gpus=0)) as session:
        assert served(session, "frame/0?of=examples").size == (64, 64)


def test_every_answer_is_kept_when_the_boxes_move(world):
    detector = RelevanceDetector().fit(*world.draw(["a0", "b0"], 10), relevant=["a0"])

    def triage(*boxes):
        items = [
            Item(f"{n}.jpg", box=box or None, empty=box == (), content=f"{n + 1:016x}")
            for n, each in enumerate(boxes)
            for box in each
        ]
        batch = Objects(world.draw(["c0"], len(items))[0], items)
        return Run(with_answered(StoredRun.of(batch, None, {}), detector), ModelFiles(detector))

    def said(run):
        rows = run.objects.to_pylist()
        return {(r["id"], r["left"], r["answer"] or r["answer_class"]) for r in rows}

    box, far = (10, 10, 50, 50), (200, 200, 240, 240)
    first = triage([box], [box], [box], [None], [box], [box])
    first.answer_rows(np.arange(5), [True, False, True, True, True])
    first.name_rows("lynx", np.array([5]))
    again = triage([(20, 10, 60, 50)], [()], [far], [box], [(11, 10, 51, 50)], [(10, 22, 50, 62)])
    assert said(again) == said(first) - {("4.jpg", 10, "yes")} | {
        *(("2.jpg", 200, None), ("3.jpg", 10, None), ("4.jpg", 11, "yes")),
    }


def test_a_named_frame_makes_its_whole_event_known(world):
    detector = RelevanceDetector().fit(*world.draw(["a0", "b0"], 10), relevant=["a0"])
    points = world.draw(["c0", "d0", "e0", "f0"], 1)[0]  # the frames need not look alike
    batch = Objects(points, [Item(f"clip#t={n}", seconds=n) for n in range(4)])
    run = Run(StoredRun.of(batch, torch.tensor([0, 0, 0, 1]), {}), ModelFiles(detector))
    run.threshold = 0.0
    run.name_rows("lynx", np.array([0]))
    rows = sorted(run.objects.to_pylist(), key=lambda row: row["id"])
    assert [row["bucket"] for row in rows] == ["ID_R"] * 3 + ["OOD_R"]
    assert {row["nearest_class"] for row in rows[:3]} == {"lynx"}


def test_a_no_during_a_watch_is_not_exported_and_a_rewritten_file_keeps_its_find():
    Path("inbox").mkdir()
    shutil.copy("card/large.jpg", "inbox/latest.jpg")
    pipeline = RelevancePipeline.load("m.model", gpus=0)
    shutil.rmtree("run")

    def exported(out):
        export_run("run", "coco", out)
        images = json.loads(Path(out, "annotations.json").read_text())["images"]
        return {i["source_id"]: Image.open(Path(out, "images", i["file_name"])) for i in images}

    with closing(pipeline.watch("inbox", "run", threshold=0.0)) as frames:
        next(frames)
        shutil.copy("card/green/0.png", "inbox/a.png")
        next(frames)
        with reviewing() as session:
            Image.new("RGB", (90, 60), "purple").save("inbox/latest.jpg")
            next(frames)
            assert session.behind and "a.png" in exported("before")
            session.answer([row_of(session, "a.png")], False)
            found = exported("after")
    assert found.keys() == {"latest.jpg", "latest.jpg#2"}
    assert is_orange(found["latest.jpg"]) and found["latest.jpg"].size == (2000, 1500)
    assert not is_orange(found["latest.jpg#2"])


def test_a_review_names_a_gpu_that_is_not_there(refused):
    assert "--gpus 0" in refused(command, f"review run --gpus {torch.cuda.device_count() + 1}")
