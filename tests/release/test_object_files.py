"""The model, run, notes, `embed` file, watches and index of the second release open whole."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from huggingface_hub.constants import HF_HUB_CACHE
from safetensors import safe_open
from safetensors.torch import load_file

from relevance_gpu import RelevanceDetector, RelevancePipeline
from relevance_gpu.pipeline.search import Search

from .support import CPU, FINDER, OBJECT_FILES, SCORES, results, review, run, table

STORED = json.loads((OBJECT_FILES / "reviewed.json").read_text())
STEPS = STORED["steps"]
"""objects.csv before the review, and after each of its changes to the model."""


@pytest.fixture
def project(unpack, monkeypatch):
    monkeypatch.chdir(folder := unpack(OBJECT_FILES))
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(folder / "empty-cache"))
    return folder


pytestmark = pytest.mark.usefixtures("project")


def facts(rows, *left_out):
    """The release's columns, without what a better scorer may change."""
    columns = [name for name in STEPS[0][0] if name not in (*SCORES, *left_out)]
    return sorted([row[name] for name in columns] for row in rows)


def tensors_in(state):
    if isinstance(state, dict):
        return [tensor for value in state.values() for tensor in tensors_in(value)]
    return [state.tolist()] if hasattr(state, "tolist") else []


def test_the_model_keeps_every_tensor_through_loading_and_saving():
    RelevanceDetector.load("fox.model").save("again.model")
    held = tensors_in(RelevanceDetector.load("again.model").state_dict())
    stored = {key: tensor for key, tensor in load_file("fox.model").items() if len(tensor)}
    assert len(stored) == 7
    assert [key for key, tensor in stored.items() if tensor.tolist() not in held] == []


def test_the_model_brings_its_answers_drawn_box_and_thumbnails_to_the_embed_file():
    RelevancePipeline.load("fox.model", gpus=0).save("again.model")
    run("triage --detector again.model --source card.npz --out out --gpus 0")
    assert facts(table("out/objects.csv"), "event") == facts(STEPS[-1], "event")
    empty = {id_: row["empty"] for id_, row in results("out").items()}
    assert empty == {id_: row["empty"] for id_, row in results("run").items()}
    assert table("out/skipped.csv") == table("run/skipped.csv") != []
    with safe_open("fox.model", "pt") as file:
        examples = json.loads(file.metadata()["relevance_gpu"])["fields"]["metadata"]["examples"]
    with review(Path.cwd(), "out") as server:
        shown = {each["src"] for each in server.view("classes")["examples"].values()}
    assert shown == set({each["row"]: each["src"] for each in examples}.values())


def test_the_run_keeps_its_rows_and_notes_and_each_change_can_be_undone(project):
    Path("run/objects.csv").unlink()  # so that it must be made again from run.arrow
    with review(project, "run") as server:
        view = server.view("audit")
        assert (view["threshold"], view["skipped"]) == (pytest.approx(0.42), 1)
        assert view["relevant"] == ["crow", "fox", "lynx"]
        assert STORED["audit"]["audit"].items() <= view["audit"].items()
        sample, stored = (
            [i["id"] for i in v["groups"][0]["images"]] for v in (view, STORED["audit"])
        )
        assert sample == stored
        for route in ("thumbnail/5", "frame/5", "frame/1?of=examples"):
            assert server.get(route)
        for step in reversed(STEPS):
            assert facts(table("run/objects.csv")) == facts(step)
            if step is not STEPS[0]:
                server.post("undo")
        assert server.view("OOD_R")["undo"] is None


def test_the_run_exports_the_same_finds_with_no_model():
    Path("fox.model").unlink()
    run("export run --format geojson --out finds.geojson")
    found, stored = (
        json.loads(Path(name).read_text())["features"]
        for name in ("finds.geojson", "exported/finds.geojson")
    )
    assert len(found) == len(stored) == 7
    for new, old in zip(found, stored, strict=True):
        assert new["geometry"] == old["geometry"]
        if not old["properties"]["named"]:
            del old["properties"]["class"]  # which a better rule may change
        assert old["properties"].items() <= new["properties"].items()
    run("export run --format coco --out coco")
    assert len(list(Path("coco/images").iterdir())) == 6


def test_the_index_gives_the_same_hits_and_is_not_made_again(tmp_path):
    folder = shutil.copytree(OBJECT_FILES / "run", tmp_path / "run")
    index = (folder / "search.index").read_bytes()
    _, written = json.loads(pa.ipc.open_file(index).schema.metadata[b"index"])["file"]
    os.utime(folder / "run.arrow", ns=(written, written))  # git keeps no times
    hits = Search([folder]).like_row(4, 5)
    assert [(hit.row, hit.item.id) for hit in hits] == [
        (hit["row"], hit["item"]["id"]) for hit in STORED["hits"]
    ]
    expected = [hit["similarity"] for hit in STORED["hits"]]
    np.testing.assert_allclose([hit.similarity for hit in hits], expected, atol=1e-6)
    assert (folder / "search.index").read_bytes() == index


@pytest.fixture(params=["no finder", "trained finder"])
def finder(request, encoder):
    """The encoder's offline cache holds the finder's weights only if they are linked into it."""
    link, weights = encoder.parents[2] / FINDER, Path(HF_HUB_CACHE, FINDER)
    if request.param == "trained finder":
        if not weights.exists():
            pytest.skip("The finder has not been downloaded")
        link.symlink_to(weights)
    yield
    link.unlink(missing_ok=True)


@pytest.mark.parametrize("folder", ["watched", "killed"])
def test_a_watch_carries_on_and_repeats_nothing(finder, folder, capsys):
    Path("inbox/broken.jpg").unlink()
    for name in ("06.jpg", "07.jpg", "08.jpg"):
        shutil.copy(f"card/north/{name}", "inbox")
    before, alerts = table(f"{folder}/objects.csv"), Path(folder, "alerts.jsonl").read_text()
    capsys.readouterr()
    run(f"watch --detector fox.model --source inbox --out {folder} --threshold 0 --idle 0.3 {CPU}")
    printed = capsys.readouterr().out
    assert {json.loads(line)["id"] for line in printed.splitlines()} <= {
        "06.jpg",
        "07.jpg",
        "08.jpg",
    }
    assert Path(folder, "alerts.jsonl").read_text() == alerts + printed

    old = {row["id"] for row in before}
    assert sorted(row["id"] for row in table(f"{folder}/results.csv")) == sorted(
        [*old, "06.jpg", "07.jpg", "08.jpg"]
    )
    after = table(f"{folder}/objects.csv")
    assert facts(row for row in after if row["id"] in old) == facts(before)
    assert results(folder)["08.jpg"]["event"] not in {row["event"] for row in before}
    assert len(Search([folder])) >= 9
