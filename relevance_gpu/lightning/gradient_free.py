"""What a Trainer needs from a module that is fitted in one pass, with no gradients."""

from collections.abc import Callable
from typing import Any

import torch
from lightning import LightningModule


class GradientFreeModule(LightningModule):
    """It has no parameter. Its steps change nothing, but count, or no checkpoint would be saved."""

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([{"params": []}])

    def backward(self, *_: Any, **__: Any) -> None:
        pass

    def optimizer_step(  # type: ignore[override]
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Callable[[], Any]
    ) -> None:
        optimizer_closure()  # the gradient scaler of 16 bits would refuse a step with no gradient

    def setup(self, stage: str) -> None:
        if stage == "fit":  # torch refuses to wrap a module that has no gradients to average
            vars(self.trainer.strategy)["configure_ddp"] = lambda: None

    def on_fit_start(self) -> None:
        del vars(self.trainer.strategy)["configure_ddp"]

    def on_train_epoch_end(self) -> None:
        self.trainer.should_stop = True

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """A checkpoint of version 0.2 holds a parameter that was never trained."""
        if checkpoint["state_dict"].pop("placeholder", None) is not None:
            checkpoint["optimizer_states"] = []
