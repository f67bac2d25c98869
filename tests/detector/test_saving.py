import os
from pathlib import Path

import pytest
import torch

from relevance_gpu import InputError, RelevanceDetector
from relevance_gpu.detector.info import Example
from relevance_gpu.store.archive import write_archive
from relevance_gpu.store.model import FORMAT


def test_everything_survives_saving(world, task, tmp_path):
    usual = world.draw(world.names(without="a"), 4)[0]
    detector = RelevanceDetector(seed=3, keep=0.9)
    detector.fit(task.known, task.labels, ["a0"], usual[::2], usual[1::2], task.known[:1])
    detector.add_class("ü", task.batch[200:210]).add_feedback(task.batch[:2], [True, False])
    detector.threshold, detector.info.encoder = 0.7, {"name": "clip"}
    detector.info.examples = [Example(0, None, "a.jpg", box=(1, 2, 3, 4))]
    detector.save(tmp_path / "model")
    loaded, copied = RelevanceDetector.load(tmp_path / "model"), RelevanceDetector()
    copied.load_state_dict(detector.state_dict())
    expected = detector.triage(task.batch)
    for other in (loaded, copied):
        found = other.triage(task.batch)
        assert found.relevance.equal(expected.relevance) and found.cluster.equal(expected.cluster)
        assert (found.bucket, other.info) == (expected.bucket, detector.info)
        assert other.undo() and other.undo() and other.classes == ["a0", "b0"]
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_format_1_still_opens():
    detector = RelevanceDetector.load(Path(__file__).with_name("format-1.model"))
    assert (detector.classes, detector.relevant) == (["bird", "car", "van"], ["car", "van"])
    assert (detector.seed, detector.threshold, detector.settings.scorer) == (3, 0.6, "scene")
    assert (len(detector.background), len(detector.negatives), len(detector.prompts)) == (4, 3, 0)
    assert detector.triage(detector.answered).relevance.tolist() == [1, 0]
    assert detector.triage(detector.known[:8]).relevant.tolist() == [True] * 4 + [False] * 4


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-999] + bytes([data[-999] ^ 1]) + data[-998:],
        lambda data: data.replace(b"b0", b"b1"),
    ],
)
def test_damage_is_noticed(task, tmp_path, damage):
    path = tmp_path / "model"
    task.detector.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        RelevanceDetector.load(path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    write_archive(tmp_path / "model", FORMAT[0], FORMAT[1] + 1, {"x": torch.ones(1)}, {})
    with pytest.raises(InputError, match="Upgrade"):
        RelevanceDetector.load(tmp_path / "model")


def test_a_failed_save_leaves_the_old_model(task, tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    task.detector.save(tmp_path / "model")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        task.detector.add_class("new", task.batch[:3]).save(tmp_path / "model")
    assert RelevanceDetector.load(tmp_path / "model").classes == ["a0", "b0"]
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.gpu
def test_a_model_from_the_gpu_opens_on_the_cpu(task, tmp_path):
    expected = task.detector.triage(task.batch)
    task.detector.cuda().save(tmp_path / "model")
    assert RelevanceDetector.load(tmp_path / "model").triage(task.batch).bucket == expected.bucket
