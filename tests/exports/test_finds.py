"""Which objects are exported, from a saved run, an older run and a run in memory."""

import json
import shutil
from pathlib import Path

import pytest

from relevance_gpu import InputError, RelevancePipeline, export_run
from relevance_gpu.cli.main import main
from relevance_gpu.exports.formats import FORMATS

RELEASED = Path(__file__).parents[1] / "release" / "files" / "run"


def taken(table, only):
    export_run("run", "folders", only, only=only)
    return {(row["id"], row["object"]) for row in table(f"{only}/finds.csv")}


def test_each_choice_takes_its_own_finds_and_never_a_no(run, table):
    new, yes = ("north/1.png", "0"), ("north/1.png", "1")
    named, recognised = ("south/1.png", "0"), ("south/2.png", "0")
    assert taken(table, "relevant") == {new, yes, named, recognised}
    assert taken(table, "new") == {new}
    assert taken(table, "confirmed") == {yes, named}
    assert taken(table, "alerts") == {new, yes, named}


def test_a_yes_is_a_find_in_any_bucket_and_on_an_empty_frame(make_run, table):
    yes = {"answer": "yes"}
    make_run([{"id": "a.png", "bucket": "OOD_I"} | yes, {"id": "b.png", "blank": True} | yes])
    assert taken(table, "relevant") == {("a.png", "0"), ("b.png", "0")}


def test_the_alerts_folder_holds_confirmed_and_named_finds_with_their_boxes(run, table):
    main(["review", "run", "--export", "out"])
    rows = table("out/alerts.csv") + table("out/confirmed.csv")
    assert [(r["file"], r["class"], r["left"], r["bottom"]) for r in rows] == [
        ("1_1.png", "unknown", "8.0", "48.0"),
        ("1_1.png", "fox", "48.0", "16.0"),
        ("2_1.png", "lynx", "80.0", "32.0"),
    ]
    assert Path("out/2_1.png").read_bytes() == Path("card/south/1.png").read_bytes()


@pytest.fixture
def older_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(RELEASED.parents[1] / "object_files" / "run", "run"))


def test_an_older_runs_tables_are_followed_after_a_spreadsheet_has_saved_them(older_run, table):
    lines = (older_run / "results.csv").read_text().replace("false", "FALSE").splitlines()
    kept = [line for line in lines if "north/06" not in line]
    (older_run / "results.csv").write_text("\r\n".join(kept), "utf-8-sig")
    export_run("run", "counts", "counts.csv")
    assert {row["class"]: row["pictures"] for row in table("counts.csv")}["lynx"] == "2"


def test_a_run_of_the_release_is_exported_from_its_results_alone(tmp_path, table):
    folder = shutil.copytree(RELEASED, tmp_path / "run")
    (folder / "objects.csv").write_text("left by another run")
    export_run(folder, "counts", out := tmp_path / "counts.csv", only="confirmed")
    counts = {(row["camera"], row["class"]): row["pictures"] for row in table(out)}
    assert counts == {("north", "unknown"): "2", ("south", "fox"): "4"}


def test_text_like_a_formula_is_marked_in_tables_only(make_run, table):
    make_run([{"id": "=a.png", "bucket": "ID_R", "nearest_class": "=fox", "group": "@cam"}])
    export_run("run", "coco", "found.json")
    document = json.loads(Path("found.json").read_text())
    assert document["categories"][0]["name"] == "=fox"
    assert document["images"][0]["file_name"] == "=a.png"
    export_run("run", "counts", "counts.csv")
    assert [(row["camera"], row["class"]) for row in table("counts.csv")] == [("'@cam", "'=fox")]


@pytest.mark.parametrize("format", sorted(set(FORMATS) - {"camtrap-dp"}))
def test_a_run_with_no_finds_gives_an_empty_export(make_run, format):
    make_run([{"id": "a.png", "blank": True}])
    assert export_run("run", format, "out").startswith("Exported 0 ")
    assert Path("out").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("nowhere --format coco --out out", "--out folder"),
        ("run --format cocoa --out out", "Did you mean 'coco'"),
        ("run --format coco --out out --only confirm", "Did you mean 'confirmed'"),
        ("run --format counts --out out --gap -1", "minutes"),
        ("run --format counts --out out --group-by -1", "folder level"),
        ("run --format counts --out out --survey typo.yaml", "does not exist"),
        ("run --format yolo --out out --crops", "folders"),
        ("run --format yolo --out card", "not empty"),
        ("run --format yolo --out card/north/1.png", "is a file"),
        ("run --format counts --out run/results.csv", "own files"),
        ("run --out out", "format"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, refused, flags, words):
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    assert words in refused(main, ["export", *flags.split()])
    assert before == {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_older_tables_that_no_longer_fit_the_run_are_refused(older_run):
    run = older_run
    text = (run / "objects.csv").read_text()
    for edited in (text.replace("north", "east"), text.replace(",", ";"), ""):
        (run / "objects.csv").write_text(edited)
        with pytest.raises(InputError, match=r"objects\.csv has been edited"):
            export_run(run, "counts", "out.csv")
    (run / "objects.csv").unlink()
    with pytest.raises(InputError, match=r"objects\.csv is missing"):
        export_run(run, "counts", "out.csv")


def test_a_folder_takes_a_file_and_an_empty_folder_takes_a_data_set(run):
    Path("empty").mkdir()
    main(["export", "run", "--format", "counts", "--out", "tables/"])
    main(["export", "run", "--format", "yolo", "--out", "empty"])
    assert Path("tables/counts.csv").is_file() and Path("empty/data.yaml").is_file()


def test_a_run_in_memory_exports_what_its_saved_folder_does(survey, encoder, tmp_path, table):
    pipeline = RelevancePipeline(encoder=encoder, gpus=0).fit(survey / "examples", relevant=["red"])
    run = pipeline.triage(survey / "today", threshold=0.0)
    first = {row["id"]: row for row in reversed(run.objects.to_pylist())}
    run.answer([first["red/0.png"]], True)
    run.answer([first["orangered/0.png"]], False)
    run.name_class("frog", [first["green/0.png"]])
    run.save(tmp_path / "run")
    for name in ("run.model", "results.csv", "objects.csv", "skipped.csv"):
        (tmp_path / "run" / name).unlink()
    run.export("folders", tmp_path / "memory")
    export_run(tmp_path / "run", "folders", tmp_path / "saved")
    rows = table(tmp_path / "memory" / "finds.csv")
    assert rows == table(tmp_path / "saved" / "finds.csv")
    assert {row["id"] for row in rows if row["confirmed"] == "true"} == {"red/0.png", "green/0.png"}
    assert "orangered/0.png" not in {row["id"] for row in rows}
    assert (tmp_path / "saved" / "frog" / "green_0.png").is_file()
