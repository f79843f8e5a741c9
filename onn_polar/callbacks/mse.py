"""Training and validation MSE in dB."""

import time
from itertools import chain
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from onn_polar.training.logs import decibels, log_scalars, logged_step, per_bit


def _squared_errors(module: Any, outputs: dict[str, Any]) -> tuple[Tensor, int]:
    """Each net's sum of (estimate - target)^2 over a batch, and the number of its frames."""
    errors = module.estimate(outputs["scores"]).double() - outputs["targets"]
    return errors.square().sum(dim=0).cpu(), len(errors)


def _has_scores(outputs: Any) -> bool:
    """A subclass's own step may return a bare loss, and a curve's frames have no targets."""
    return isinstance(outputs, dict) and outputs.get("targets") is not None


class MeanSquaredError(Callback):
    """Logs the empirical MSE (11) of the current batch and the validation MSE, per bit and overall.

    The value at step k is that of the weights after k updates. `train/seconds` is the time
    spent in training steps, without validation.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._since = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds = state_dict["seconds"]

    def _log(self, module: Any, stage: str, own: list[tuple[Tensor, int]], step: int) -> float:
        """Log the means over these batches and those of the other ranks, and return the overall."""
        sums, frames = zip(*chain.from_iterable(module.ranks.gather(own)), strict=True)
        means = (torch.stack(sums).sum(dim=0) / sum(frames)).tolist()
        scalars = per_bit(f"mse_db_{stage}", module.net_names, map(decibels, means))
        overall = decibels(sum(means) / len(means))
        log_scalars(module.trainer, scalars | {f"{stage}/mse_db": overall}, step)
        return overall

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._since = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.seconds += time.perf_counter() - self._since
        if (step := logged_step(trainer)) is not None:
            log_scalars(trainer, {"train/seconds": self.seconds}, step)
            if _has_scores(outputs):
                self._log(pl_module, "train", [_squared_errors(pl_module, outputs)], step)
        self._since = time.perf_counter()

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._errors: list[tuple[Tensor, int]] = []

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        if _has_scores(outputs):
            self._errors.append(_squared_errors(pl_module, outputs))

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self._errors and not trainer.sanity_checking:
            overall = self._log(pl_module, "val", self._errors, trainer.global_step)
            pl_module.report("val/mse_db", overall)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._since = time.perf_counter()
