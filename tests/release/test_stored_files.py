"""The model, `embed` file and classifiers that the release wrote open whole."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from relevance_gpu import RelevanceDetector

from .support import CPU, ENCODER, FILES, facts, results, run, table

pytestmark = pytest.mark.usefixtures("project")
STEPS = json.loads((FILES / "reviewed.json").read_text())["steps"]


def told(folder):
    rows = facts(folder).items()
    return {c: {id_: row[c] for id_, row in rows if row[c]} for c in ("answer", "answer_class")}


def tensors_in(state):
    if isinstance(state, dict):
        return [tensor for value in state.values() for tensor in tensors_in(value)]
    return [state] if isinstance(state, torch.Tensor) else []


@pytest.mark.parametrize("name", ["vehicles.model", "distance.model"])
def test_a_model_keeps_every_tensor_through_loading_and_saving(name):
    RelevanceDetector.load(name).save("again.model")
    held = [t.tolist() for t in tensors_in(RelevanceDetector.load("again.model").state_dict())]
    stored = {key: tensor for key, tensor in load_file(name).items() if len(tensor)}
    assert len(stored) == {"vehicles.model": 7, "distance.model": 2}[name]
    assert [key for key, tensor in stored.items() if tensor.tolist() not in held] == []


def test_a_model_keeps_its_threshold_answers_class_and_undo_history():
    RelevanceDetector.load("vehicles.model").save("again.model")
    detector, today = RelevanceDetector.load("again.model"), np.load("today.npz")
    assert detector.threshold == 0.6
    ids = today["ids"].tolist()
    for step in reversed(STEPS):
        result = detector.triage(today["embeddings"])
        for id_, answer in step["answer"].items():
            assert result.relevance[ids.index(id_)] == (answer == "yes")
        assert ("fox" in result.nearest_class) == bool(step["answer_class"])
        asked = {ids[row] for row in detector.suggest(today["embeddings"], len(ids)).tolist()}
        assert not asked & step["answer"].keys()
        assert detector.undo() == (step is not STEPS[0])
    assert result.relevance[ids.index("north/rock-2.png")] < 1


def test_a_model_brings_its_encoder_answers_and_thumbnails_to_a_new_run(encoder):
    run(f"triage --detector vehicles.model --source today --threshold 0 --out out {CPU}")
    assert told("out") == STEPS[-1]
    with safe_open("vehicles.model", "pt") as file:
        examples = json.loads(file.metadata()["relevance_gpu"])["fields"]["metadata"]["examples"]
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert sum(example["src"].partition(",")[2] in page for example in examples) >= 4


def test_a_models_negatives_still_set_a_false_alarm_rate():
    RelevanceDetector.load("vehicles.model").triage(
        batch := np.load("today.npz")["embeddings"], false_alarm_rate=0.08
    )
    with pytest.raises(ValueError, match="12"):  # twelve negatives allow no less than 1/13
        RelevanceDetector.load("vehicles.model").triage(batch, false_alarm_rate=0.07)


def test_a_model_refuses_another_encoder(capsys):
    with pytest.raises(SystemExit, match="2"):
        run(f"triage --detector vehicles.model --source today --encoder log-mel --out out {CPU}")
    assert "error" in capsys.readouterr().err


def test_fitting_again_keeps_the_answered_model():
    run("fit --source examples.npz --out vehicles.model --gpus 0")
    run("triage --detector vehicles.model.answered-1 --source today.npz --out out --gpus 0")
    assert told("out") == STEPS[-1]


def test_an_embed_file_keeps_its_rows_times_places_and_skipped_files():
    run("triage --detector vehicles.model --source today.npz --out out --gpus 0")
    found = facts("out")
    assert found.keys() == facts("run").keys()
    for id_, stored in facts("run").items():
        assert stored.items() <= found[id_].items()
    assert table("out/skipped.csv") == table("run/skipped.csv") != []


def test_an_embed_file_keeps_its_tiles_cameras_and_paths_and_a_model_its_settings():
    run("triage --detector distance.model --source tiles.npz --group-by 1 --out out --gpus 0")
    found = results("out")
    for id_, stored in results("cameras").items():
        for column in ("relevance", "novelty"):
            assert float(found[id_][column]) == pytest.approx(float(stored[column]), abs=1e-4)
        for column in ("bucket", "nearest_class", "group", "time", "seconds"):
            assert found[id_][column] == stored[column]
    assert {row["right"] for row in found.values()} >= {"48", "64"}
    run("triage --detector distance.model --source tiles.npz --top 2 --out out --gpus 0")
    run("review out --export alerts")
    assert len(list(Path("alerts").iterdir())) == 3


def test_an_embed_file_keeps_its_labels_and_encoder(encoder):
    run("fit --source examples.npz --relevant car --out new.model --gpus 0")
    run(f"triage --detector new.model --source examples --out out {CPU}")
    assert all(id_.startswith(row["nearest_class"]) for id_, row in results("out").items())


def test_new_embeddings_match_stored_ones(encoder):
    run(f"embed --source examples --encoder {ENCODER} --out new.npz {CPU}")
    new, stored = np.load("new.npz"), np.load("examples.npz")
    np.testing.assert_allclose(new["embeddings"], stored["embeddings"], atol=1e-4)
    for name in ("ids", "labels", "paths"):
        assert new[name].tolist() == stored[name].tolist()


def test_a_model_of_sounds_still_tells_them_apart():
    run(f"triage --detector sounds.model --source sounds --out out {CPU}")
    found = {id_: row["nearest_class"] for id_, row in results("out").items()}
    assert found == {f"{name}/{i}.wav": name for name in ("low", "high") for i in range(4)}


@pytest.mark.parametrize(
    ("name", "source"), [("head", "today.npz"), ("head", "examples"), ("cnn", "today")]
)
def test_a_classifier_gives_the_same_verdicts(encoder, name, source):
    run(f"protect apply --classifier {name}.safetensors --source {source} --out out {CPU}")
    found = results("out")
    if source == "examples":  # the head remembers its encoder
        assert len(found) == 30
        assert all(id_.startswith(row["class"]) for id_, row in found.items())
        return
    for id_, stored in results(name).items():
        # Libraries decode JPEG and video a little differently from version to version.
        if id_.endswith(".png"):
            for column in ("class", "rejected"):
                assert found[id_][column] == stored[column]
            for column in ("confidence", "novelty"):
                assert float(found[id_][column]) == pytest.approx(float(stored[column]), abs=1e-4)
    assert found.keys() == results(name).keys()
