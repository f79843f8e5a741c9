"""Writing to the trainer's loggers directly, which costs far less than `self.log`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import TensorBoardLogger


def decibels(value: float) -> float:
    """(32): 10 log10, with a floor so that a perfect fit stays finite."""
    return 10 * math.log10(max(value, 1e-30))


def per_bit(group: str, bits: Iterable[int], values: Iterable[float]) -> dict[str, float]:
    return {f"{group}/bit_{bit}": value for bit, value in zip(bits, values, strict=True)}


def log_scalars(trainer: Trainer, values: Mapping[str, float], step: int | None = None) -> None:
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
