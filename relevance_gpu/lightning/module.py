"""The LightningModule. It holds a pipeline, and tells it where the Trainer computes."""

from collections import defaultdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device, rank_zero_info, rank_zero_warn
from torch import Tensor, nn

from relevance_gpu.api.pipeline import RelevancePipeline
from relevance_gpu.api.run import Run
from relevance_gpu.buckets import BUCKETS
from relevance_gpu.detector import RelevanceDetector
from relevance_gpu.errors import InputError
from relevance_gpu.lightning.batches import Batches, each_batch_is_read
from relevance_gpu.lightning.datamodule import Part
from relevance_gpu.lightning.gradient_free import GradientFreeModule
from relevance_gpu.names import Names
from relevance_gpu.pipeline.hardware import Hardware
from relevance_gpu.pipeline.model_files import ModelFiles
from relevance_gpu.pipeline.sources import class_names
from relevance_gpu.scorers.parts import labelled
from relevance_gpu.stages.metrics import auroc, average_precision

_NOTHING_TO_RANK = (
    "There is nothing to rank: the {} images need a relevant class and an irrelevant one that are "
    "not in {}."
)


class RelevanceModule(GradientFreeModule):
    """The encoder and the detector, for a stock `Trainer`.

    It takes a `RelevanceDataModule`, or your own loaders of `(inputs, labels)`, where the inputs
    are pictures or embeddings. Fitting needs no gradients and ends after one epoch. A checkpoint
    holds the detector, and names the encoder without copying its weights.

    Args:
        encoder: dinov2-small (the default), clip, another model's name, a local folder, or your
            own network from pictures [N, 3, H, W], with values from 0 to 1, to embeddings [N, D].
        image_size: The side of the encoder's input in pixels, if not the encoder's own.
        preset: The detector's settings: default, thesis or thesis-full.
        detector: Single settings that override the preset's.
        relevant: The classes that matter, known or not, if the data module does not say.
        seed: Fixes every random choice.
        precision: The encoder's. Left out: the Trainer's if that is not its default of 32 bits,
            and otherwise the fastest that the device has.
        namer: The model that names things, or off. Left out: clip beside the default encoder.
        finder: Your own way to find objects: a function from a PIL image to its boxes [N, 4].
    """

    def __init__(
        self,
        encoder: str | nn.Module | None = None,
        image_size: int | None = None,
        preset: str = "default",
        detector: dict[str, Any] | None = None,
        relevant: Names | None = None,
        seed: int = 0,
        precision: int | str | None = None,
        namer: str | None = None,
        finder: Any = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["finder", *["encoder"] * isinstance(encoder, nn.Module)])
        self.hparams["detector"] = detector and labelled(detector)  # a checkpoint holds no code
        vars(self)["_hparams_initial"]["detector"] = self.hparams["detector"]
        self.pipeline = RelevancePipeline(
            encoder,
            namer=namer,
            image_size=image_size,
            preset=preset,
            detector=detector,
            seed=seed,
            gpus=0,
            finder=finder,
        )
        self.run: Run | None = None
        """The tables of the last `test` or `predict`."""
        self._taught = Batches()
        self._measured: dict[int, Batches] = defaultdict(Batches)  # by the loader's number
        self._learnt = 0  # how many of the training batches the detector was fitted on

    @classmethod
    def load(cls, path: str | Path, **keywords: Any) -> Self:
        """A module that holds the model in a file of `relevance-gpu fit`, or in a checkpoint."""
        module = cls(**keywords)
        module.pipeline.take(ModelFiles.load(Path(path).expanduser()))
        return module

    @classmethod
    def load_from_checkpoint(cls, *args: Any, **keywords: Any) -> Self:
        """As Lightning's, except that no `class_path` in the file is ever imported."""
        return super().load_from_checkpoint(*args, **keywords, _instantiator=None)

    @property
    def detector(self) -> RelevanceDetector:
        return self.pipeline.detector

    def takes_sound(self) -> bool:
        """Whether the encoder takes sound, and not pictures."""
        return self.pipeline.embedder.takes_sound(self.detector.info.encoder)

    def forward(self, batch: Any) -> Tensor:
        """The relevance [N] of pictures, or of embeddings [N, D], in the order given."""
        if torch.compiler.is_exporting():
            raise InputError(
                "Finding objects cannot be traced. Call module.pipeline.torch_export()."
            )
        run = self._placed().triage(batch)
        if run.skipped:
            raise InputError("{} cannot be read: {}".format(*run.skipped[0]))
        return self._scores(run, _pictures_of(run))["relevance"]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._taught, self._measured, self._learnt = Batches(), defaultdict(Batches), 0

    def on_train_epoch_start(self) -> None:
        self._taught, self._learnt = Batches(), 0

    def training_step(self, batch: Any) -> Tensor:
        self._add(batch, self._taught)
        return torch.zeros((), device=self.device)

    def on_validation_start(self) -> None:
        self._learn()  # Lightning validates before the training epoch has ended

    def on_train_epoch_end(self) -> None:
        self._learn()
        super().on_train_epoch_end()

    def validation_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        if not self.trainer.sanity_checking:
            self._add(batch, self._measured[dataloader_idx])

    def on_validation_epoch_end(self) -> None:
        self._log_rankings("val/")

    def test_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        self._add(batch, self._measured[dataloader_idx])

    def on_test_epoch_end(self) -> None:
        self._log_rankings("")

    def predict_step(
        self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> dict[str, Any]:
        """For each picture, in the source's order: `id`, `bucket`, and tensors of its scores.

        A loader's pictures are judged together, so the last step fills in the others' results.
        If a callback reads each batch's results at once, every picture is scored alone.
        """
        self._add(batch, self._measured[dataloader_idx])
        if not isinstance(batch, Part) and each_batch_is_read(self.trainer):
            return self._predict(dataloader_idx, independent=True)[0]
        loop: Any = self.trainer.predict_loop  # its progress has more than its type says
        if not loop.batch_progress.is_last_batch:
            return {}
        kept = loop.predictions if loop.num_dataloaders > 1 else [loop.predictions]
        for loader in sorted(self._measured):
            found = self._predict(loader)
            for earlier, scores in zip(kept[loader], found, strict=False):
                earlier |= move_data_to_device(scores, "cpu")
        return found[-1]

    def get_extra_state(self) -> dict[str, Any]:
        return self.detector.get_extra_state()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.pipeline.take(ModelFiles.of_state(state))

    def _placed(self, shared: bool = False) -> RelevancePipeline:
        """The pipeline on this module's device. If `shared`, every process must call it alike."""
        precision = self.hparams["precision"]
        if not shared:
            return self.pipeline.on(Hardware.of(self.device, precision))
        trainer = self.trainer
        if precision is None and trainer.precision != "32-true":
            precision = trainer.precision
        hardware = Hardware.of(self.device, precision, trainer.global_rank, trainer.world_size)
        return self.pipeline.on(hardware)

    def _triage(self, part: Part, independent: bool = False) -> Run:
        with torch.inference_mode(False):  # the run outlives the step, and can be answered
            self.run = self._placed(shared=True).triage(part.source, independent=independent)
        rank_zero_info(f"Detector: {self.run.backends}.")
        return self.run

    def _add(self, batch: Any, batches: Batches) -> None:
        if self.trainer.world_size > 1 and not isinstance(batch, Part):
            raise InputError("With several processes, give a RelevanceDataModule.")
        batches.add(batch, labelled=not self.trainer.predicting)

    def _predict(self, loader: int, independent: bool = False) -> list[dict[str, Any]]:
        """The scores of each batch that a loader has given."""
        batches = self._measured.pop(loader)
        run = self._triage(batches.part(self.pipeline), independent)
        return [self._scores(run, entries) for entries in batches.split(run, _pictures_of(run))]

    def _learn(self) -> None:
        """Fit on the training batches so far, unless that has been done."""
        if self._taught.count == self._learnt:
            return
        part, self._learnt = self._taught.part(self.pipeline), self._taught.count
        matter = class_names(self.hparams["relevant"])
        present = {item.label for item in part.source.items}
        taught = part.relevant or [name for name in matter or [] if name in present] or matter
        relevant: Names | None = None if taught is None else [*taught]
        self._placed(shared=True).fit(part.source, relevant, **part.evidence)

    def _log_rankings(self, prefix: str) -> None:
        measured, self._measured = self._measured, defaultdict(Batches)
        for loader, batches in measured.items():
            suffix = f"/dataloader_idx_{loader}" if len(measured) > 1 else ""
            for name, value in self._ranking(batches.part(self.pipeline)).items():
                self.log(prefix + name + suffix, value, sync_dist=True, add_dataloader_idx=False)

    def _ranking(self, part: Part) -> dict[str, float]:
        """How well the pictures of unknown classes are ranked."""
        run = self._triage(part)
        results = run.results
        labels = np.array(run.stored.rows["label"].to_pylist())[results.row]
        matter = part.relevant or class_names(self.hparams["relevant"]) or []
        unknown = ~np.isin(labels, self.detector.classes) & run.measured[results.row]
        truth = torch.from_numpy(np.isin(labels[unknown], matter))
        if truth.all() or not truth.any():
            if self.trainer.testing:
                raise InputError(_NOTHING_TO_RANK.format("test", "--known"))
            rank_zero_warn(_NOTHING_TO_RANK.format("validation", "the training data"))
            return {}
        relevance = torch.from_numpy(results.relevance[unknown])
        return {metric.__name__: metric(relevance, truth) for metric in (auroc, average_precision)}

    def _scores(self, run: Run, entries: np.ndarray) -> dict[str, Any]:
        results = run.results
        return {
            "id": run.stored.rows["id"].take(results.row[entries]).to_pylist(),
            "bucket": [BUCKETS[number] for number in results.bucket[entries]],
        } | {
            name: torch.from_numpy(getattr(results, name)[entries]).to(self.device)
            for name in ("relevance", "novelty", "cluster", "alert")
        }


def _pictures_of(run: Run) -> np.ndarray:
    """The entry of the results that speaks for each picture, in the source's order."""
    entries = np.flatnonzero(run.results.best)
    return entries[np.argsort(run.stored.picture[run.results.row[entries]])]
