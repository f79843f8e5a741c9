"""Training and validation MSE in dB."""

import time
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor
from torchmetrics import Metric

from onn_polar.training.logs import decibels, log_scalars, logged_step, per_bit


class SquaredError(Metric):
    """The mean of (estimate - target)^2 for each net, summed in float64 over all ranks."""

    full_state_update = False
    total: Tensor
    frames: Tensor

    def __init__(self, nets: int) -> None:
        super().__init__()
        self.add_state("total", torch.zeros(nets, dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("frames", torch.zeros((), dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, estimates: Tensor, targets: Tensor) -> None:
        self.total += (estimates.double() - targets).square().sum(dim=0)
        self.frames += len(targets)

    def compute(self) -> Tensor:
        return self.total / self.frames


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

    def _log(
        self, trainer: Trainer, module: Any, stage: str, errors: SquaredError, step: int
    ) -> None:
        values = errors.compute().reshape(-1).tolist()  # torchmetrics squeezes a lone value
        scalars = per_bit(f"mse_db_{stage}", module.net_names, map(decibels, values))
        scalars[f"{stage}/mse_db"] = decibels(sum(values) / len(values))
        log_scalars(trainer, scalars, step)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._since = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.seconds += time.perf_counter() - self._since
        if (step := logged_step(trainer)) is not None:
            log_scalars(trainer, {"train/seconds": self.seconds}, step)
            if _has_scores(outputs):
                errors = SquaredError(pl_module.net_count).to(pl_module.device)
                errors.update(pl_module.estimate(outputs["scores"]), outputs["targets"])
                self._log(trainer, pl_module, "train", errors, step)
        self._since = time.perf_counter()

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._errors = SquaredError(pl_module.net_count).to(pl_module.device)

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        if _has_scores(outputs):
            estimates = pl_module.estimate(outputs["scores"])
            self._errors.update(estimates, outputs["targets"])

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self._errors.update_called and not trainer.sanity_checking:
            self._log(trainer, pl_module, "val", self._errors, trainer.global_step)
            mse = float(self._errors.compute().mean())
            pl_module.report("val/mse_db", decibels(mse))

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._since = time.perf_counter()
