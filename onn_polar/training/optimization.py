"""A module's optimiser, and the schedule of its learning rate."""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from onn_polar.errors import InputError, check_positive
from onn_polar.training.configured import ConfiguredModule

_ADAM_LR = 0.01
_ADAM_BETAS = (0.9, 0.99)
BUILT_IN: WeakSet[Optimizer] = WeakSet()  # those that were made from a model's own settings

# The share of the peak learning rate, from the share of the run that is left.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "linear": lambda left: left,
    "cosine": lambda left: math.sin(left * math.pi / 2) ** 2,
    "trapezoid": lambda left: min(1.0, 5 * left),
    "constant": lambda _: 1.0,
}


def _warmed_up(settings: dict[str, Any], step: int) -> float:
    """The share of the warm-up that is over at update number `step`, counted from 0."""
    return float(min(1.0, (step + 1) / max(settings["warmup_steps"], 1)))


def schedule_factor(settings: dict[str, Any], step: int, total: int | None) -> float:
    """The share of the peak step size at update number `step` of `total`, counted from 0."""
    if total is None and settings["schedule"] != "constant":
        raise InputError(
            f"a {settings['schedule']} schedule needs the run's length: "
            "set the Trainer's max_steps, or the model's schedule to constant"
        )
    left = 1 - step / (total or math.inf)
    return _warmed_up(settings, step) * SCHEDULES[settings["schedule"]](left)


def sgd_momentum(settings: dict[str, Any], step: int) -> float:
    """The momentum m of update number `step`. Over the warm-up, 1 / (1 - m) rises evenly from 1.

    The first gradients are large. Full momentum would carry them far past the minimum, and leave
    the neurons of a narrow net where plain SGD never takes them.

    >>> [round(sgd_momentum({"momentum": 0.9, "warmup_steps": 3}, step), 2) for step in range(4)]
    [0.75, 0.86, 0.9, 0.9]
    """
    full = settings["momentum"] or 0.0
    share = _warmed_up(settings, step)
    return full if share == 1 else full * share / (1 - full + full * share)


def training_time(settings: dict[str, Any], peak_step_size: float, steps: int) -> float:
    """How far SGD follows gradient flow in a run: the sum of lr / (1 - momentum)."""
    # Sampled evenly in a long run, whose schedule is smooth.
    sampled = np.linspace(0, steps - 1, min(steps, 100_000)).round().astype(int).tolist()
    rates = [schedule_factor(settings, k, steps) / (1 - sgd_momentum(settings, k)) for k in sampled]
    return peak_step_size * steps * float(np.mean(rates))


def optimizer_options(settings: dict[str, Any], step: int | None = None) -> dict[str, Any]:
    """The optimiser's arguments at update number `step`, or after the warm-up."""
    momentum, options = settings["momentum"], {"weight_decay": settings["weight_decay"]}
    if settings["optimizer"] == "sgd":
        step = settings["warmup_steps"] if step is None else step
        return options | {"momentum": sgd_momentum(settings, step)}
    betas = _ADAM_BETAS if momentum is None else (momentum, _ADAM_BETAS[1])
    return options | {"betas": betas, "eps": settings["adam_eps"]}


class OptimizedModule(ConfiguredModule):
    # What `--optimizer` and `--lr_scheduler` make, in place of the built-in ones.
    make_optimizer: Callable[[Any], Optimizer] | None = None
    make_scheduler: Callable[[Optimizer], Any] | None = None

    def _built_in_optimizer(self) -> Optimizer:
        options: dict[str, Any] = optimizer_options(self.settings) | {"lr": self.peak_step_size}
        optimizer = (
            torch.optim.SGD(self.parameters(), **options)
            if self.settings["optimizer"] == "sgd"
            else torch.optim.AdamW(self.parameters(), fused=True, **options)
        )
        BUILT_IN.add(optimizer)
        return optimizer

    @property
    def lr(self) -> float:
        """The peak step size, which `Tuner.lr_find` sets."""
        return self.peak_step_size

    @lr.setter
    def lr(self, value: float | None) -> None:
        self.settings["lr"] = None if value is None else check_positive("lr", value)
        self.hparams["lr"] = self.settings["lr"]

    @property
    def peak_step_size(self) -> float:
        return self.settings["lr"] or _ADAM_LR

    @property
    def run_steps(self) -> int | None:
        """The length of the run, if it is known."""
        steps = self.trainer.max_steps if self.data else self.trainer.estimated_stepping_batches
        return int(steps) if 0 < steps < math.inf else None

    def step_size(self, step: int) -> float:
        """The built-in step size of update number `step`, counted from 0."""
        return self.peak_step_size * schedule_factor(self.settings, step, self.run_steps)

    def optimizers_and_schedulers(self) -> tuple[list[Optimizer], list[Any]]:
        make = self.make_optimizer
        optimizer = make(self.parameters()) if make else self._built_in_optimizer()
        return [optimizer], [self.make_scheduler(optimizer)] if self.make_scheduler else []

    def configure_optimizers(self) -> Any:
        """The built-in optimiser. Return others, as in any Lightning module, and they are used."""
        [optimizer], schedulers = self.optimizers_and_schedulers()
        if not schedulers:
            return optimizer
        config = {"scheduler": schedulers[0]}
        if isinstance(schedulers[0], ReduceLROnPlateau):
            config["monitor"] = getattr(schedulers[0], "monitor", "val/loss")
        return {"optimizer": optimizer, "lr_scheduler": config}
