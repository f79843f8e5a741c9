"""Step sizes: the model's own schedule, or a user's optimiser and schedulers."""

import logging
import math
from typing import Any
from weakref import WeakSet

import torch
from lightning.pytorch import Callback, Trainer
from torch.optim import Optimizer

from onn_polar.errors import InputError, check_choice, check_integer, check_number, check_positive
from onn_polar.files.checkpoints.header import Named
from onn_polar.user_classes import argument_names, class_name, is_plain

log = logging.getLogger(__name__)

_ADAM_BETAS = (0.9, 0.99)
# The settings that an optimiser of the user's own makes idle, with their defaults.
_OPTIMIZER_SETTINGS = {
    "optimizer": "adam",
    "lr": None,
    "momentum": None,
    "weight_decay": 0.0,
    "adam_eps": 1e-5,
}
_SCHEDULE_SETTINGS = {"schedule": "linear", "warmup_steps": 50}
_built_in: WeakSet[Optimizer] = WeakSet()


def optimizer_settings(
    optimizer: str,
    lr: float | None,
    schedule: str,
    warmup_steps: int,
    weight_decay: float,
    adam_eps: float,
    momentum: float | None,
) -> dict[str, Any]:
    if momentum is not None and check_number("momentum", momentum, 0) >= 1:
        raise InputError(f"momentum must be below 1, not {momentum!r}")
    return {
        "optimizer": check_choice("optimizer", optimizer, ("adam", "sgd")),
        "lr": None if lr is None else check_positive("lr", lr),
        "schedule": check_choice("schedule", schedule, ("linear", "cosine", "constant")),
        "warmup_steps": check_integer("warmup_steps", warmup_steps, 0),
        "weight_decay": check_number("weight_decay", weight_decay, 0),
        "adam_eps": check_positive("adam_eps", adam_eps),
        "momentum": None if momentum is None else float(momentum),
    }


def schedule_factor(settings: dict[str, Any], step: int, total: int | None) -> float:
    """The share of the peak step size at update number `step` of `total`, counted from 0."""
    if total is None and settings["schedule"] != "constant":
        raise InputError(
            f"a {settings['schedule']} schedule needs the run's length: "
            "set the Trainer's max_steps, or the model's schedule to constant"
        )
    left = 1 - step / (total or math.inf)
    decay = {"constant": 1.0, "linear": left, "cosine": math.sin(left * math.pi / 2) ** 2}
    warmup = min(1.0, (step + 1) / max(settings["warmup_steps"], 1))
    return float(warmup * decay[settings["schedule"]])


def _options(settings: dict[str, Any]) -> dict[str, Any]:
    momentum, options = settings["momentum"], {"weight_decay": settings["weight_decay"]}
    if settings["optimizer"] == "sgd":
        return options | {"momentum": momentum or 0}
    betas = _ADAM_BETAS if momentum is None else (momentum, _ADAM_BETAS[1])
    return options | {"betas": betas, "eps": settings["adam_eps"]}


def built_in_optimizer(module: Any) -> Optimizer:
    options = _options(module.settings) | {"lr": module.peak_step_size}
    optimizer = (
        torch.optim.SGD(module.parameters(), **options)
        if module.settings["optimizer"] == "sgd"
        else torch.optim.AdamW(module.parameters(), fused=True, **options)
    )
    _built_in.add(optimizer)
    return optimizer


def describe(optimizers: list[Optimizer], schedulers: list[Any]) -> list[Named]:
    """Fresh optimisers and schedulers by their arguments. Empty if the settings decide all."""
    if not schedulers and all(optimizer in _built_in for optimizer in optimizers):
        return []

    def named(thing: Any, values: dict[str, Any]) -> Named:
        names = argument_names(type(thing)) - {"last_epoch"}
        plain = {name: value for name, value in values.items() if name in names and is_plain(value)}
        return {"name": class_name(type(thing)), "parameters": plain}

    return [
        *(named(optimizer, optimizer.defaults) for optimizer in optimizers),
        *(named(scheduler, vars(scheduler)) for scheduler in schedulers),
    ]


def check_unchanged(saved: list[Named], now: list[Named]) -> None:
    """Refuse to resume with others than those saved, whose state would overwrite their own."""

    def text(parts: list[Named]) -> str:
        return " with ".join(part["name"] for part in parts) or "the model's own optimiser"

    if text(saved) != text(now):
        raise InputError(
            f"the checkpoint was trained by {text(saved)}, and cannot resume with {text(now)}. "
            "Give the same `optimizer` and `lr_scheduler` as then, or the run's config.yaml."
        )
    for old, new in zip(saved, now, strict=True):
        for name, value in old["parameters"].items():
            if new["parameters"].get(name, value) != value:
                raise InputError(
                    f"the checkpoint was trained with {name} = {value} in {old['name']}, "
                    f"which cannot change to {new['parameters'][name]}"
                )


class StepSizes(Callback):
    """Applies the settings to the built-in optimiser, unless a scheduler has taken it over.

    The data module's one epoch never ends, so schedulers that wait for that are stepped here:
    after each pass over a fixed set, after each step of an endless stream and, if they watch a
    metric, after each validation.
    """

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        configs = trainer.lr_scheduler_configs
        now = describe(trainer.optimizers, [config.scheduler for config in configs])
        # `lr_find` loads a checkpoint too, and then starts a new run.
        if pl_module.resumed_optimization is not None and trainer.ckpt_path:
            check_unchanged(pl_module.resumed_optimization, now)
        pl_module.own_optimization, pl_module.resumed_optimization = now, None
        held = {id(p) for o in trainer.optimizers for g in o.param_groups for p in g["params"]}
        if held.isdisjoint(map(id, pl_module.parameters())):
            raise InputError("the optimiser holds none of this model's weights")
        if now:
            self._warn_of_idle_settings(trainer.optimizers[0], pl_module.settings)
        self._watching = []
        for config in list(configs) if pl_module.data else []:
            if config.interval == "epoch" and config.reduce_on_plateau:
                self._watching.append(config)
            elif config.interval == "epoch":
                config.interval = "step"
                config.frequency *= pl_module.data.steps_per_epoch or 1
        if self._watching and not trainer.enable_validation:
            raise InputError("a scheduler that watches a metric steps at validations; turn them on")

    def _warn_of_idle_settings(self, optimizer: Optimizer, settings: dict[str, Any]) -> None:
        defaults = _SCHEDULE_SETTINGS | ({} if optimizer in _built_in else _OPTIMIZER_SETTINGS)
        used = optimizer.defaults | {
            "optimizer": type(optimizer).__name__.lower(),
            "adam_eps": optimizer.defaults.get("eps"),
        }
        idle = [
            f"model.{name} = {settings[name]}"
            for name, default in defaults.items()
            if settings[name] not in (default, used.get(name, default))
        ]
        if idle:
            log.warning("your own optimiser or scheduler takes the place of %s", ", ".join(idle))

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        if not pl_module.own_optimization:
            # Set from the step and the settings, so that a resumed run may change them.
            lr = pl_module.step_size(trainer.global_step)
            trainer.optimizers[0].param_groups[0].update(_options(pl_module.settings), lr=lr)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        for config in self._watching:
            if config.monitor not in trainer.callback_metrics:
                names = ", ".join(name for name in trainer.callback_metrics if "/bit_" not in name)
                raise InputError(f"the scheduler watches {config.monitor}, but there are {names}")
            if trainer.global_step // (trainer.val_check_batch or 1) % config.frequency == 0:
                value = trainer.callback_metrics[config.monitor]
                pl_module.lr_scheduler_step(config.scheduler, value)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        # The run is over, and Lightning would step them once more, on the same value.
        for config in self._watching:
            config.interval = "step"
