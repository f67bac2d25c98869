"""The whole pipeline on a pretended device, since the tests have no GPU."""

import json
import runpy
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning import Trainer
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from relevance_gpu import RelevanceDataModule, RelevanceDetector, RelevanceModule, RelevancePipeline
from relevance_gpu.cli.main import main
from relevance_gpu.encoders.base import Encoder
from relevance_gpu.finders import usual_view
from relevance_gpu.finders.networks import patches
from relevance_gpu.pipeline import device_copies, finding
from relevance_gpu.pipeline.hardware import Hardware
from relevance_gpu.studies.evaluation import Evaluation

pretended = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("pretended_device.py"))))
scene = runpy.run_path(str(Path(__file__).parent / "finders/conftest.py"))["Scene"]
FOX, BUS, CAR = ("🦊", (40, 60, 140, 160)), ("🚌", (200, 150, 330, 250)), ("🚗", (300, 40, 322, 58))

on_both = pytest.mark.parametrize("mode", ["cuda", "apple"], indirect=True)
on_apple = pytest.mark.parametrize("mode", ["apple"], indirect=True)


@pytest.fixture(autouse=True)
def mode(request, monkeypatch, stand_ins, tmp_path):
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path / "cache"))  # so that the networks run
    monkeypatch.setattr(patches, "load_network", stand_ins.ByColour)
    with pretended.PretendedDevice(apple=getattr(request, "param", "") == "apple") as mode:
        yield mode


@pytest.fixture
def device():
    return pretended.DEVICE


@pytest.fixture
def names(monkeypatch):
    """The encoder reads text, so that models have names as they do by default."""

    def embed_text(encoder, phrases):
        rng = np.random.default_rng(zlib.crc32(phrases[0].encode()))
        rows = rng.standard_normal((len(phrases), encoder.dimension), np.float32)
        return torch.from_numpy(rows).to(encoder.mean.device)

    monkeypatch.setattr(Encoder, "embed_text", embed_text)
    monkeypatch.setattr(Encoder, "reads_text", True)


@pytest.fixture
def evaluate(encoder, survey, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags):
        task = ["--source", str(survey / "today"), "--known=red,blue", "--relevant=red,orangered"]
        main(["evaluate", *task, "--encoder", encoder, "--out=out", *flags])
        return json.loads(Path("out/metrics.json").read_text())

    return run


@pytest.fixture
def pipeline(encoder, names):
    examples = [scene(seed, (400, 300)).frame(FOX) for seed in range(3)]
    return RelevancePipeline(encoder).fit(examples)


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


def test_pictures_that_are_decoded_there_give_the_same_objects(
    pipeline, clip, mode, monkeypatch, tmp_path
):
    camera, decode = scene(5, (800, 700)), device_copies._decoded
    for number in range(12):
        camera.frame(*[BUS] * (number == 7)).save(tmp_path / f"{number:02}.jpg")
    source = [*sorted(tmp_path.glob("*.jpg")), clip]
    expected = pipeline.embed(source, objects="auto")
    monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path / "another"))
    monkeypatch.setattr(finding, "decodes_jpegs", lambda _: True)
    monkeypatch.setattr(
        device_copies, "_decoded", lambda files, to: [p.to(to) for p in decode(files, "cpu")]
    )
    found = pipeline.embed(source, objects="auto")
    assert "round_" in mode.ran
    assert [(i.id, i.empty) for i in found.items] == [(i.id, i.empty) for i in expected.items]
    assert torch.cosine_similarity(found.looks, expected.looks).mean() > 0.99


@on_apple
def test_an_apple_gpu_refuses_float64(device):
    for mistake in (torch.ones(3, device=device).double, lambda: torch.ones(3).double().to(device)):
        with pytest.raises(TypeError, match="float64"):
            mistake()


@on_both
def test_fit_triage_answer_save_and_watch(pipeline, clip, mode, tmp_path):
    (zones := tmp_path / "zones.yaml").write_text("- [0, 0, 0.1, 0.1]")
    run = pipeline.triage(clip, ignore=zones)
    assert run.stored.embeddings.device == pipeline.detector.known.device
    assert pipeline.detector.known.is_cpu == mode.apple and "conv2d" in mode.ran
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


def _likeness(batch, known, relevant):
    return batch @ known[relevant].mean(0)


OWN = {"reduce": PCA(8), "clusterer": KMeans(9), "distance": lambda a, b: torch.cdist(a, b).mean()}


@pytest.mark.parametrize(
    "settings", [{}, {"scorer": "scene"}, {"distance": "wasserstein"}, OWN, {"scorer": _likeness}]
)
def test_embeddings_score_as_on_the_cpu(world, device, settings):
    (known, labels), (batch, _) = world.draw(["a0", "b0"], 20), world.draw(world.names(), 5)
    scores = []
    for where in (device, torch.device("cpu")):
        pipeline = RelevancePipeline(gpus=0, detector=settings).on(Hardware.of(where, 32))
        run = pipeline.fit(known, ["a0"], labels=labels).triage(batch)
        scores.append(run.results.relevance[run.results.entry_of])
    np.testing.assert_allclose(*scores, atol=1e-3)


@on_both
@pytest.mark.filterwarnings("ignore")
def test_evaluate(evaluate, names, mode):
    metrics = evaluate()
    assert f"device {'cpu' if mode.apple else 'mps'}" in metrics["backends"]
    assert metrics["scorers"]["wasserstein"]["auroc"] > 0.9 and "conv2d" in mode.ran


@pytest.mark.filterwarnings("ignore")
def test_it_catches_a_mistake_planted_in_evaluate(evaluate, monkeypatch):
    among = Evaluation._among
    monkeypatch.setattr(Evaluation, "_among", lambda self, classes: among(self, classes).cpu())
    with pytest.raises(RuntimeError, match="two devices"):
        evaluate()


@on_both
def test_the_commands_take_the_gpu_unasked(encoder, names, survey, mode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, today = (str(survey / part) for part in ("examples", "today"))
    fit = ["fit", "--source", examples, "--relevant=red", "--background", today, "--prompt=a fox"]
    triage = ["triage", "--detector=model", "--source", today, "--out=run"]
    for command in ([*fit, "--encoder", encoder, "--out=model"], triage):
        monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path / command[0]))
        mode.ran.clear()
        main(command)
        assert "conv2d" in mode.ran
    mode.ran.clear()
    main([*triage, "--gpus=0"])
    assert not mode.ran


@on_apple
@pytest.mark.filterwarnings("ignore")
def test_a_stock_trainer_on_an_apple_gpu(encoder, survey, mode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = RelevanceDataModule(str(survey / "today"), "red,blue", "red,orangered")
    module, trainer = RelevanceModule(encoder), Trainer()
    trainer.fit(module, data)
    [metrics], [scores] = trainer.test(module, data), trainer.predict(module, data)
    assert trainer.strategy.root_device.type == "mps" and "conv2d" in mode.ran
    assert metrics["auroc"] > 0.9 and len(scores["relevance"]) == len(scores["id"])


@on_apple
def test_a_detector_takes_and_gives_an_apple_gpus_tensors(world, device):
    known, batch = world.draw(["a0"], 10)[0], world.draw(world.names(), 2)[0]
    expected = RelevanceDetector().fit(known).triage(batch).relevance
    relevance = (
        RelevanceDetector().fit(known.to(device)).to(device).triage(batch.to(device)).relevance
    )
    assert relevance.device == device and relevance.cpu().equal(expected)
