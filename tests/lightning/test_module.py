"""`RelevanceModule` and `RelevanceDataModule` under a stock Trainer."""

import csv
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import (
    BasePredictionWriter,
    EarlyStopping,
    LambdaCallback,
    ModelCheckpoint,
)
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import CSVLogger
from PIL import Image
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from relevance_gpu import (
    InputError,
    RelevanceDataModule,
    RelevanceDetector,
    RelevanceModule,
    RelevancePipeline,
)
from relevance_gpu.cli.main import main
from relevance_gpu.review.session import Session

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
KNOWN, RELEVANT = ["a0", "a1", "b0"], ["a0", "a1", "a2"]


@pytest.fixture
def trainer(tmp_path):
    def new(**options):
        return Trainer(accelerator="cpu", default_root_dir=tmp_path, **options)

    return new


@pytest.fixture
def task(make_world, tmp_path):
    """A file of embeddings, its two parts, and what scikit-learn makes of the detector on them."""
    world = make_world(families=8, noise=3.0)
    points, labels = world.draw(world.names(), 20)
    split = np.resize(["train", "test"], len(labels))
    np.savez(tmp_path / "data.npz", embeddings=points.numpy(), labels=labels, split=split)
    known, test = np.isin(labels, KNOWN), split == "test"
    train = points[known & ~test], labels[known & ~test]
    relevance = RelevanceDetector().fit(*train, ["a0", "a1"]).triage(points[test]).relevance
    pair = labels[test & ~known] == "a2", relevance[~known[test]]
    metrics = {"auroc": roc_auc_score(*pair), "average_precision": average_precision_score(*pair)}
    return str(tmp_path / "data.npz"), train, (points[test], labels[test]), relevance, metrics


def test_fit_and_test_log_the_metrics_and_leave_a_checkpoint(task, trainer, tmp_path):
    source, _, (points, _), relevance, metrics = task
    epochs = []
    callback = LambdaCallback(on_train_epoch_end=lambda *_: epochs.append(1))
    trainer = trainer(logger=CSVLogger(tmp_path), callbacks=[callback])
    module, data = RelevanceModule(seed=0), RelevanceDataModule(source, KNOWN, RELEVANT)
    trainer.fit(module, data)
    assert trainer.test(module, data) == [pytest.approx(metrics)] and len(epochs) == 1
    with next(tmp_path.rglob("metrics.csv")).open() as file:
        assert float(list(csv.DictReader(file))[-1]["auroc"]) == pytest.approx(metrics["auroc"])

    loaded = RelevanceModule.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    assert loaded.hparams == module.hparams and loaded(points).equal(relevance)
    assert trainer.test(RelevanceModule(), data, ckpt_path="best") == [pytest.approx(metrics)]


def test_the_users_own_loaders(task, trainer):
    _, train, test, relevance, metrics = task
    train, test = (DataLoader(list(zip(*part, strict=True)), 7) for part in (train, test))
    module, trainer = RelevanceModule(relevant=RELEVANT), trainer()
    trainer.fit(module, train)
    assert trainer.test(module, test) == [pytest.approx(metrics)]
    [scores] = trainer.predict(module, DataLoader(TensorDataset(task[2][0]), len(relevance)))
    assert scores["relevance"].equal(relevance)
    with pytest.raises(InputError, match="inputs, labels"):
        trainer.test(module, DataLoader(task[2][0], 7))


def fitted(task, trainer):
    module = RelevanceModule(relevant=RELEVANT)
    trainer.fit(module, DataLoader(list(zip(*task[1], strict=True)), 7))
    return module


def column(batches, name):
    return [value for scores in batches for value in scores[name]]


class Writer(BasePredictionWriter):
    def __init__(self, interval):
        super().__init__(interval)
        self.written = []

    def write_on_batch_end(self, trainer, module, scores, *_):
        self.written += scores["relevance"].tolist()

    def write_on_epoch_end(self, trainer, module, batches, *_):
        self.written += torch.stack(column(batches, "relevance")).tolist()


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_predict_gives_the_same_scores_at_any_batch_size(task, trainer, size):
    (points, _), relevance = task[2:4]
    module, parts = fitted(task, trainer()), points.split(size)
    for loader in (DataLoader(points, size), iter(parts)):  # the second has no length
        batches = trainer().predict(module, loader)
        assert [len(scores["id"]) for scores in batches] == [*map(len, parts)]
        assert column(batches, "relevance") == list(relevance)
        assert column(batches, "id") == [str(row) for row in range(len(points))]


@pytest.mark.parametrize("interval", ["batch", "epoch"])
def test_a_prediction_writer_gets_the_same_scores_at_any_batch_size(task, trainer, interval):
    module, points = fitted(task, trainer()), task[2][0]
    expected = module.detector.triage(points, independent=interval == "batch").relevance
    for size in (33, 100):
        writing = trainer(callbacks=[writer := Writer(interval)])
        writing.predict(module, DataLoader(points, size), return_predictions=False)
        assert writer.written == pytest.approx(expected.tolist(), abs=1e-5)


def test_batches_of_pictures_or_paths_are_one_list(survey, encoder, trainer):
    module, files = RelevanceModule(encoder), sorted(map(str, survey.glob("today/*/*.*g")))[:12]
    trainer().fit(module, RelevanceDataModule(survey / "examples", relevant="red"))
    pictures = np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])
    for given in (files, pictures):
        whole = module.pipeline.triage(given)
        batches = trainer().predict(module, DataLoader(given, 5))
        assert [len(scores["id"]) for scores in batches] == [5, 5, 2]
        assert module.run.pictures.equals(whole.pictures)


@pytest.mark.parametrize(
    "options",
    [
        {"min_epochs": 2},
        {"val_check_interval": 1},
        {"gradient_clip_val": 1.0, "accumulate_grad_batches": 3},
        {"precision": "bf16-mixed"},
    ],
    ids=str,
)
def test_there_is_no_parameter_and_no_option_changes_the_fit(task, trainer, options):
    train, test = (DataLoader(list(zip(*part, strict=True)), 7) for part in task[1:3])
    module, trainer = RelevanceModule(relevant=RELEVANT), trainer(**options)
    trainer.fit(module, train, test)
    assert not list(module.parameters())
    loaded = RelevancePipeline.load(trainer.checkpoint_callback.best_model_path)
    assert loaded.detector.known.equal(task[1][0])
    assert trainer.callback_metrics["val/auroc"] == pytest.approx(task[4]["auroc"])


def test_a_trainers_precision_leaves_the_data_modules_embeddings_alone(task, trainer):
    module = RelevanceModule()
    trainer(precision="bf16-true").fit(module, RelevanceDataModule(task[0], KNOWN, RELEVANT))
    assert module.detector.known.equal(task[1][0])


def test_several_loaders_are_each_judged_by_themselves(task, trainer):
    (points, _), relevance, metrics = task[2:]
    train, test = (DataLoader(list(zip(*part, strict=True)), 7) for part in task[1:3])
    module, trainer = RelevanceModule(relevant=RELEVANT), trainer()
    with pytest.warns(match="nothing to rank"):  # the first holds only known classes
        trainer.fit(module, train, [train, test])
    logged = {f"val/{name}/dataloader_idx_1": value for name, value in metrics.items()}
    assert trainer.callback_metrics == pytest.approx(logged)
    whole, few = trainer.predict(module, [DataLoader(points, 50), DataLoader(points[:9], 4)])
    assert column(whole, "relevance") == list(relevance)
    assert column(few, "relevance") == list(module(points[:9]))


def test_a_checkpoint_of_version_0_2_opens_and_resumes(task, trainer, tmp_path):
    fitted(task, first := trainer())
    data = RelevanceDataModule(task[0], KNOWN, RELEVANT)
    old = torch.load(first.checkpoint_callback.best_model_path)
    old["state_dict"]["placeholder"] = placeholder = torch.zeros(())
    old["optimizer_states"] = [torch.optim.SGD([placeholder], lr=0.0).state_dict()]
    torch.save(old, path := tmp_path / "old.ckpt")
    assert RelevanceModule.load_from_checkpoint(path)(task[2][0]).equal(task[3])
    trainer().fit(module := RelevanceModule(), data, ckpt_path=path)
    assert module(task[2][0]).equal(task[3])


def test_a_mistake_in_the_source_leaves_torchs_loader_as_it_was(trainer, tmp_path):
    before = DataLoader.__init__
    with pytest.raises(InputError, match="absent"):
        trainer().fit(RelevanceModule(), RelevanceDataModule(tmp_path / "absent"))
    assert DataLoader.__init__ is before


def test_predict_and_forward_give_the_pipelines_scores(survey, encoder, trainer):
    pipeline = RelevancePipeline(encoder).fit(survey / "examples", "red")
    expected = pipeline.triage(survey / "today").pictures.sort_by("id").to_pydict()
    module, trainer = RelevanceModule(encoder), trainer()
    trainer.fit(module, RelevanceDataModule(survey / "examples", relevant="red"))
    [scores] = trainer.predict(module, RelevanceDataModule(survey / "today"))
    for name, values in scores.items():
        assert list(values) == expected[name]
    module.run.answer(module.run.suggest(1), True)
    assert module.detector.additions == 1

    loaded = RelevanceModule.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    pictures = [Image.open(survey / "today" / id_) for id_ in expected["id"]]
    assert loaded(pictures).tolist() == expected["relevance"]


def test_a_stock_lightning_cli(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    args = ["fit", f"--data.source={task[0]}", "--data.known=a0,b0", "--data.relevant=a0"]
    monkeypatch.setattr(sys, "argv", ["cli", *args, "--model.detector.keep=0.9"])
    detector = LightningCLI(RelevanceModule, RelevanceDataModule).model.detector
    assert (detector.classes, detector.settings.keep) == (["a0", "b0"], 0.9)


def test_ddp_gives_one_processs_results(survey, encoder, tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(f"""
import json, sys
from lightning import Trainer
from relevance_gpu import RelevanceDataModule, RelevanceModule

module = RelevanceModule({encoder!r})
data = RelevanceDataModule({str(survey / "today")!r}, "red,blue", "red,orangered")
trainer = Trainer(accelerator="cpu", devices=int(sys.argv[1]))
trainer.fit(module, data)
found = trainer.test(module, data), trainer.predict(module, data)[0]["relevance"].tolist()
with open(f"{{trainer.global_rank}}-of-{{trainer.world_size}}.json", "w") as file:
    json.dump(found, file)
""")
    for devices in "21":
        monkeypatch.setenv("RELEVANCE_GPU_CACHE", str(tmp_path / devices))
        done = subprocess.run(
            [sys.executable, "job.py", devices], cwd=tmp_path, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
    one, *two = (
        json.loads((tmp_path / f"{n}.json").read_text()) for n in ("0-of-1", "0-of-2", "1-of-2")
    )
    assert two == [one, one]


def test_validation_can_be_monitored_and_leaves_the_test_pictures_alone(task, trainer):
    source, train, *_ = task
    with np.load(source) as file:
        spare = (file["split"] == "train") & ~np.isin(file["labels"], KNOWN)
        points, labels = file["embeddings"][spare], file["labels"][spare]
    relevance = RelevanceDetector().fit(*train, ["a0", "a1"]).triage(points).relevance
    best = ModelCheckpoint(monitor="val/average_precision", mode="max")
    trainer = trainer(callbacks=[best, EarlyStopping("val/auroc", mode="max")])
    trainer.fit(RelevanceModule(), RelevanceDataModule(source, KNOWN, RELEVANT))
    assert best.best_model_score == pytest.approx(
        average_precision_score(labels == "a2", relevance)
    )
    assert trainer.callback_metrics["val/auroc"] == pytest.approx(
        roc_auc_score(labels == "a2", relevance)
    )


def test_a_checkpoint_is_a_model_and_is_never_written_to(task, trainer, tmp_path):
    source, _, (points, _), relevance, _ = task
    (trainer := trainer()).fit(RelevanceModule(), RelevanceDataModule(source, KNOWN, RELEVANT))
    before = (path := Path(trainer.checkpoint_callback.best_model_path)).read_bytes()
    main(["triage", "--detector", str(path), "--source", source, "--out", f"{tmp_path}/run"])
    with closing(Session(tmp_path / "run")) as review:
        review.answer([0], True)
    assert path.read_bytes() == before and (tmp_path / "run/run.model").is_file()
    RelevancePipeline.load(path).save(tmp_path / "model")
    assert RelevanceModule.load(tmp_path / "model")(points).equal(relevance)
    with pytest.raises(InputError, match="neither a model nor"):
        RelevancePipeline.load(source)


def test_any_network_is_an_encoder(survey, trainer):
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout())
    module, trainer = RelevanceModule(network, image_size=64), trainer()
    trainer.fit(module, RelevanceDataModule(survey / "examples", relevant="red"))
    files = sorted(survey.glob("examples/*/*"))
    colours = [np.asarray(Image.open(file)).mean((0, 1)) / 255 for file in files]
    np.testing.assert_allclose(module.detector.known, colours, atol=1e-4)
    assert network.training

    path = trainer.checkpoint_callback.best_model_path
    assert RelevanceModule.load_from_checkpoint(path, encoder=network)(files).equal(module(files))
    with pytest.raises(InputError, match="your own network"):
        RelevanceModule.load_from_checkpoint(path)(files)
    network[0] = nn.AdaptiveMaxPool2d(1)  # no weight has changed
    assert (
        RelevancePipeline(network, image_size=64).embed(files).looks > module.detector.known
    ).all()


def test_evaluate_takes_callbacks_and_can_be_repeated_from_its_record(task, tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.chdir(tmp_path)
    flags = f"--source {task[0]} --known a0,a1,b0 --relevant a0,a1,a2 --model.detector.keep 0.9"
    callback = "--trainer.callbacks+=ModelCheckpoint --trainer.callbacks.monitor=val/auroc"
    main(f"evaluate {flags} --seed 3 {callback} --out first".split())
    assert list(tmp_path.glob("first/checkpoints/*.ckpt"))
    main(["evaluate", "--config", "first/config.yaml", "--out", "again"])
    assert Path("first/metrics.json").read_text() == Path("again/metrics.json").read_text()
    recorded = EventAccumulator("first").Reload().PluginTagToContent("hparams")
    assert b"keep" in recorded["_hparams_/session_start_info"]
