"""Writing to the trainer's loggers directly, which costs far less than `self.log`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger


def decibels(value: float) -> float:
    """(32): 10 log10, with a floor so that a perfect fit stays finite."""
    return 10 * math.log10(max(value, 1e-30))


def per_bit(group: str, bits: Iterable[int | str], values: Iterable[float]) -> dict[str, float]:
    return {f"{group}/bit_{bit}": value for bit, value in zip(bits, values, strict=True)}


def log_scalars(trainer: Trainer, values: Mapping[str, float], step: int | None = None) -> None:
    """Write to every logger, and offer the values to callbacks and schedulers that monitor one."""
    trainer.callback_metrics.update({name: torch.tensor(value) for name, value in values.items()})
    for logger in trainer.loggers:
        logger.log_metrics(dict(values), trainer.global_step if step is None else step)


def writers(trainer: Trainer) -> list[Any]:
    """TensorBoard's writers, on the first rank only."""
    loggers = trainer.loggers if trainer.is_global_zero else []
    return [logger.experiment for logger in loggers if isinstance(logger, TensorBoardLogger)]


def logged_step(trainer: Trainer) -> int | None:
    """At the end of a training batch: k if its loss, that of the weights after k steps, is due."""
    step = trainer.global_step - 1
    is_due = step % max(trainer.log_every_n_steps, 1) == 0  # type: ignore[attr-defined]
    return step if is_due or trainer.global_step == trainer.max_steps else None


def hyperparameters(trainer: Trainer, module: Any) -> dict[str, int | float | str]:
    """The run's settings with their defaults resolved, in the types that every logger takes."""
    settings = {f"model.{name}": value for name, value in module.hparams.items()}
    if module.data:
        settings |= {f"data.{name}": value for name, value in module.data.hparams.items()}
        settings["data.ebno_db"] = module.data.training_ebno_db
    settings["model.lr"] = module.peak_step_size
    settings["trainer.max_steps"] = trainer.max_steps
    return {
        name: value if isinstance(value, int | float | str) else str(value)
        for name, value in settings.items()
    }


class TrainingLog(Callback):
    """Logs `train/loss`, the mean over the nets and ranks, and `train/lr`, the step size used."""

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        for logger in trainer.loggers:
            if not isinstance(logger, TensorBoardLogger):  # which `Dashboard` serves
                logger.log_hyperparams(hyperparameters(trainer, pl_module))

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._lr = float(trainer.optimizers[0].param_groups[0]["lr"])

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any) -> None:
        if not isinstance(outputs, Mapping) or "loss" not in outputs:
            return  # a subclass skipped this batch, or steps its optimiser by hand
        loss = trainer.strategy.reduce(outputs["loss"].detach() / pl_module.net_count)
        # A monitor may look at any step, and must not find an older loss there.
        trainer.callback_metrics["train/loss"] = loss
        if (step := logged_step(trainer)) is not None:
            log_scalars(trainer, {"train/loss": float(loss), "train/lr": self._lr}, step)
