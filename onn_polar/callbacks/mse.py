"""Training and validation MSE in dB."""

import time
from typing import Any

from lightning.pytorch import Callback, Trainer

from onn_polar.callbacks.board import decibels, log_scalars, logged_step, per_bit
from onn_polar.training.counters import SquaredError


class MeanSquaredError(Callback):
    """Logs the empirical MSE (11) of the current batch and the validation MSE, per bit and overall.

    The value at step k is that of the weights after k updates. `train/loss` is the mean over the
    nets of the loss, and `train/seconds` the time spent in training steps, without validation.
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
        scalars = per_bit(f"mse_db_{stage}", module.bank.bits, map(decibels, values))
        scalars[f"{stage}/mse_db"] = decibels(sum(values) / len(values))
        log_scalars(trainer, scalars, step)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._since = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.seconds += time.perf_counter() - self._since
        if (step := logged_step(trainer)) is not None:
            bank = pl_module.bank
            errors = SquaredError(len(bank.bits)).to(pl_module.device)
            errors.update(bank.features._estimate(outputs["scores"]), outputs["targets"])
            self._log(trainer, pl_module, "train", errors, step)
            loss = float(trainer.strategy.reduce(outputs["loss"].clone())) / len(bank.bits)
            rate = pl_module.step_size(step)
            log_scalars(
                trainer, {"train/loss": loss, "train/lr": rate, "train/seconds": self.seconds}, step
            )
        self._since = time.perf_counter()

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._errors = SquaredError(len(pl_module.bank.bits)).to(pl_module.device)

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        if outputs["targets"] is not None:
            estimates = pl_module.bank.features._estimate(outputs["scores"])
            self._errors.update(estimates, outputs["targets"])

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._log(trainer, pl_module, "val", self._errors, trainer.global_step)
            mse = float(self._errors.compute().mean())
            pl_module.report("val/mse_db", decibels(mse))

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._since = time.perf_counter()
