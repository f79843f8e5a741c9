"""Step sizes during a run: by the model's own schedule, or by a user's optimiser and schedulers."""

import logging
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch.optim import Optimizer

from onn_polar.errors import InputError
from onn_polar.files.checkpoints.header import Named
from onn_polar.training.optimization import BUILT_IN, optimizer_options
from onn_polar.user_classes import argument_names, class_name, is_plain

log = logging.getLogger(__name__)

# The settings that an optimiser of the user's own makes idle, with their defaults.
_OPTIMIZER_SETTINGS = {
    "optimizer": "adam",
    "lr": None,
    "momentum": None,
    "weight_decay": 0.0,
    "adam_eps": 1e-5,
}
_SCHEDULE_SETTINGS = {"schedule": "linear", "warmup_steps": 50}


def describe(optimizers: list[Optimizer], schedulers: list[Any]) -> list[Named]:
    """Fresh optimisers and schedulers by their arguments. Empty if the settings decide all."""
    if not schedulers and all(optimizer in BUILT_IN for optimizer in optimizers):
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
        defaults = _SCHEDULE_SETTINGS | ({} if optimizer in BUILT_IN else _OPTIMIZER_SETTINGS)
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
            trainer.optimizers[0].param_groups[0].update(
                optimizer_options(pl_module.settings, trainer.global_step), lr=lr
            )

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
