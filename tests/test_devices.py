"""The whole pipeline on a pretended device, since the tests have no GPU."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from relevance_gpu import RelevancePipeline
from relevance_gpu.finders import usual_view
from relevance_gpu.finders.networks import patches
from relevance_gpu.pipeline.hardware import Hardware

pretended = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("pretended_device.py"))))
scene = runpy.run_path(str(Path(__file__).parent / "finders/conftest.py"))["Scene"]
FOX, BUS, CAR = ("🦊", (40, 60, 140, 160)), ("🚌", (200, 150, 330, 250)), ("🚗", (300, 40, 322, 58))


@pytest.fixture(autouse=True)
def device(monkeypatch, stand_ins):
    monkeypatch.setattr(patches, "load_network", stand_ins.ByColour)
    with pretended.PretendedDevice():
        yield pretended.DEVICE


@pytest.fixture
def pipeline(encoder, device):
    examples = [scene(seed, (400, 300)).frame(FOX) for seed in range(3)]
    return RelevancePipeline(encoder, gpus=0).on(Hardware.of(device, 32)).fit(examples)


@pytest.fixture
def clip(film, tmp_path):
    camera = scene(3, (440, 300))
    frames = [camera.frame(*[BUS] * (n > 7)) for n in range(12)]
    knocked = [
        frame.crop((33 * (n > 9), 0, 400 + 33 * (n > 9), 300)) for n, frame in enumerate(frames)
    ]
    return film(tmp_path / "clip.mp4", knocked, rate=1)


def test_it_catches_what_a_gpu_would(device):
    there, here = torch.ones(3, device=device), torch.ones(3)
    assert (2 * there)[here.long()].device == device and there.cpu().numpy().sum() == 3
    for mistake in (lambda: there + here, lambda: here[there.long()], lambda: np.asarray(there)):
        with pytest.raises((RuntimeError, TypeError), match="device"):
            mistake()


def test_it_catches_a_planted_mistake(pipeline, clip, monkeypatch):
    tokens = usual_view._tokens
    monkeypatch.setattr(usual_view, "_tokens", lambda cells: tokens(cells).cpu())
    with pytest.raises(RuntimeError, match="two devices"):
        pipeline.triage(clip)


def test_fit_triage_answer_save_and_watch(pipeline, clip, device, tmp_path):
    (zones := tmp_path / "zones.yaml").write_text("- [0, 0, 0.1, 0.1]")
    run = pipeline.triage(clip, ignore=zones)
    assert run.stored.embeddings.device == pipeline.detector.known.device == device
    run.answer(run.suggest(1), True)
    run.name_class("bus", run.objects.slice(0, 1))
    pipeline.save(tmp_path / "model")
    run.save(tmp_path / "run")
    assert pipeline.triage(clip).objects["answer"].null_count < len(run.objects)
    for _ in range(2):  # the second carries on
        list(pipeline.watch([clip, scene(4, (400, 300)).frame(BUS)], tmp_path / "live"))


@pytest.mark.parametrize("options", [{"objects": "moving"}, {"objects": "overhead"}, {"tile": 256}])
def test_the_other_finders(pipeline, options):
    pictures = [scene(seed, (400, 300)).frame(BUS, CAR) for seed in range(2)]
    assert any(pipeline.triage(pictures, **options).objects["right"].to_pylist())


@pytest.mark.parametrize("settings", [{}, {"scorer": "scene"}, {"distance": "wasserstein"}])
def test_embeddings_score_as_on_the_cpu(world, device, settings):
    (known, labels), (batch, _) = world.draw(["a0", "b0"], 20), world.draw(world.names(), 5)
    scores = []
    for where in (device, torch.device("cpu")):
        pipeline = RelevancePipeline(gpus=0, detector=settings).on(Hardware.of(where, 32))
        run = pipeline.fit(known, ["a0"], labels=labels).triage(batch)
        scores.append(run.results.relevance[run.results.entry_of])
    np.testing.assert_allclose(*scores, atol=1e-3)
