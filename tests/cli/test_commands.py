import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from sklearn.metrics import average_precision_score, roc_auc_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from relevance_gpu import RelevanceDetector
from relevance_gpu.cli.main import COMMANDS, main
from relevance_gpu.data import demo
from relevance_gpu.stages.distance import METRICS

TASK = ["--known", "a0,a1,b0", "--relevant", "a0,a1,a2"]


@pytest.fixture
def write(tmp_path):
    def save(name, points, labels, **columns):
        np.savez(tmp_path / name, embeddings=points.numpy(), labels=labels, **columns)
        return str(tmp_path / name)

    return save


@pytest.fixture
def data(make_world):
    world = make_world(families=8, noise=3.0)
    points, labels = world.draw(world.names(), 20)
    return points, labels, np.resize(["train", "test"], len(labels))


@pytest.fixture
def source(write, data):
    return write("data.npz", *data[:2], split=data[2])


def test_evaluate_reports_the_detector_on_unknown_classes(source, data, tmp_path, capsys):
    main(["evaluate", "--gpus", "0", "--source", source, *TASK, "--out", str(tmp_path / "out")])
    points, labels, split = data
    known, test = np.isin(labels, ["a0", "a1", "b0"]), split == "test"
    detector = RelevanceDetector().fit(points[known & ~test], labels[known & ~test], ["a0", "a1"])
    pair = labels[test & ~known] == "a2", detector.triage(points[test]).relevance[~known[test]]

    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["auroc"] == pytest.approx(roc_auc_score(*pair))
    assert metrics["average_precision"] == pytest.approx(average_precision_score(*pair))
    assert [sum(row.values()) for row in metrics["buckets"].values()] == [10, 20, 200, 10]
    printed = capsys.readouterr().out
    assert all(word in printed for word in (*METRICS, "OOD_R", "device cpu"))
    events = EventAccumulator(str(tmp_path / "out")).Reload()
    assert set(events.Tags()["images"]) == {"roc", "pr", "auc_by_known_classes", "map"}
    curve = events.Scalars("auc_by_known_classes/kin")
    assert [point.step for point in curve] == [1, 2]
    assert curve[-1].value == pytest.approx(metrics["auroc"])
    assert (tmp_path / "out" / "projector_config.pbtxt").exists()


def test_tensorboard_agrees_with_the_last_table(source, tmp_path):
    for relevant in ("a0,a1,c0", "a0,a1,a2"):
        main(["evaluate", f"--source={source}", *TASK[:3], relevant, f"--out={tmp_path}"])
    scorers = json.loads((tmp_path / "metrics.json").read_text())["scorers"]
    events = EventAccumulator(str(tmp_path), purge_orphaned_data=False).Reload()
    assert set(events.Tags()["tensors"]) == set(scorers)  # the PR widget
    for name, row in scorers.items():  # a cluster's images all tie
        assert row["auroc"] != 0.5
        for curve, metric in (("roc", "auroc"), ("pr", "average_precision")):
            values = [point.value for point in events.Scalars(f"{curve}/{name}")]
            assert np.trapezoid(values, dx=0.01) == pytest.approx(row[metric], abs=1e-5)
            assert [p.value for p in events.Scalars(f"{metric}/{name}")] == [
                np.float32(row[metric])
            ]


def test_evaluate_splits_a_source_without_parts_and_keeps_names_as_text(write, data, tmp_path):
    names = {"a0": "007", "c0": "tab\there\nand $x^$"}
    source = write("flat.npz", data[0], np.array([names.get(name, name) for name in data[1]]))
    config = tmp_path / "run.yaml"
    settings = {"known": ["007"], "model": {"detector": {"distance": "wasserstein"}}}
    config.write_text(yaml.safe_dump(settings | {"source": source, "out": str(tmp_path)}))
    main(
        ["evaluate", "--config", str(config), "--relevant", "007,a1", "--model.detector.clusters=5"]
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["scorer"] == "wasserstein"
    assert sum(metrics["buckets"]["ID_R"].values()) == 10
    rows = next(tmp_path.rglob("metadata.tsv")).read_text().splitlines()
    assert len(rows) == 1 + 470 and {row.count("\t") for row in rows} == {3}


def test_fit_then_triage_is_the_python_interface(world, write, tmp_path):
    known, usual = world.draw(["a0", "b0"], 10), world.draw(world.names(without="a"), 3)
    batch, model = world.draw(world.names(), 4), str(tmp_path / "model")
    main(["fit", "--source", write("known.npz", *known), "--relevant", "a0", "--seed", "4",
          "--negatives", write("usual.npz", *usual), "--out", model])  # fmt: skip
    source = write("batch.npz", *batch, ids=np.arange(len(batch[1])).astype(str))
    main(["triage", "--detector", model, "--source", source, "--out", str(tmp_path / "day")])
    expected = RelevanceDetector(4).fit(*known, ["a0"], negatives=usual[0]).triage(batch[0])
    with (tmp_path / "day" / "results.csv").open(encoding="utf-8-sig") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: int(row["id"]))
    assert [row["bucket"] for row in rows] == expected.bucket
    np.testing.assert_allclose([float(r["relevance"]) for r in rows], expected.relevance, atol=1e-6)


def test_fitting_over_an_answered_model_keeps_the_answers_and_a_copy(source, data, tmp_path):
    model = tmp_path / "model"
    for _ in range(2):
        main(["fit", "--source", source, "--out", str(model)])
    RelevanceDetector.load(model).add_feedback(data[0][:1], [False]).save(model)
    main(["fit", "--source", source, "--out", str(model)])
    assert [RelevanceDetector.load(p).additions for p in sorted(tmp_path.glob("model*"))] == [1, 1]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("evaluat", "Did you mean 'evaluate'"),
        ("evaluate --source {source} --known a00 --relevant a0,a1", "Did you mean 'a0'"),
        ("evaluate --source {source} --known a0 --relevant a0", "nothing to rank"),
        ("evaluate --source {source} --known b0 --relevant a0", "No --known class"),
        ("evaluate --source {source}", "give --known and --relevant"),
        ("evaluate --gpus 99", "--gpus 0"),
        ("evaluate --model.preset theses", "Did you mean 'thesis'"),
        ("evaluate --model.detector.clusters many", "whole number"),
        ("evaluate --seed -1", "--seed"),
        ("evaluate --colour red", "--colour"),
        ("fit --source {source}.missing", "does not exist"),
        ("fit --source {source} --relevant A0", "Did you mean 'a0'"),
        ("fit", "--source"),
    ],
)
def test_a_mistake_is_two_lines_and_harms_nothing(args, message, source, tmp_path, capsys):
    out = tmp_path / "out"
    earlier = out if args.startswith("fit") else out / "metrics.json"
    earlier.parent.mkdir(exist_ok=True)
    earlier.write_text(own := '"auroc" and "scorers", or a relevance-gpu model')
    with pytest.raises(SystemExit) as stopped:
        main([*args.format(source=source).split(), "--out", str(out)])
    error = capsys.readouterr().err
    assert stopped.value.code == 2 and message in error and len(error.splitlines()) <= 2
    assert earlier.read_text() == own


def test_print_config_shows_a_packaged_config(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(["evaluate", "--config", "thesis", "--print_config"])
    assert yaml.safe_load(capsys.readouterr().out)["model"]["detector"]["clusters"] == 34


def test_help_is_short_and_neither_it_nor_a_mistake_waits_for_torch():
    script = f"""
import contextlib, io, sys
from relevance_gpu.cli.main import main
for command in [*{list(COMMANDS)}, "protect train"]:
    for flag in ("--help", "--colour", "--confg"):
        with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()) as text:
            main([*command.split(), flag])
        assert len(text.getvalue().splitlines()) <= 60, command
        assert "torch" not in sys.modules, command
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_rest_of_the_help_is_one_flag_away(capsys):
    for flag, shown in (("--help", False), ("--help-all", True)):
        with pytest.raises(SystemExit):
            main(["triage", flag])
        text = capsys.readouterr().out
        assert "--false-alarm-rate" in text
        assert ("--trainer.devices" in text) == ("--data.batch_size" in text) == shown


def test_the_demo_draws_different_coloured_pictures():
    paths = sorted(Path(demo.demo_folder()).glob("test/*/00.png"))
    pictures = [np.asarray(Image.open(path)) for path in paths]
    assert {path.parent.name for path in paths} == {*demo.VEHICLES, *demo.OTHERS}
    assert all(len(np.unique(picture.reshape(-1, 3), axis=0)) > 200 for picture in pictures)


@pytest.mark.gpu
def test_clip_cuml_and_keops_together(tmp_path):
    pytest.importorskip("cuml")
    from geomloss import SamplesLoss

    from relevance_gpu import cluster_distances

    main(["evaluate", "--gpus=1", "--encoder=clip", "--config=thesis-full", f"--out={tmp_path}",
          "--model.detector.backend=geomloss"])  # fmt: skip
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["backends"].count("cuML") == 1 and metrics["auroc"] > 0.9

    large = torch.rand(2, 6000, 10, device="cuda") + torch.arange(2, device="cuda")[:, None, None]
    found = cluster_distances([large[0]], [large[1]], diameter=8.0, backend="geomloss")
    expected = SamplesLoss(diameter=8.0, backend="tensorized")(*large)
    torch.testing.assert_close(found[0, 0] ** 2 / 2, expected, rtol=1e-4, atol=0)


def test_a_command_that_has_loaded_triton_ends_in_silence():
    pytest.importorskip("triton")
    script = "import triton; from relevance_gpu.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert "triage" in done.stdout and done.stderr == ""
