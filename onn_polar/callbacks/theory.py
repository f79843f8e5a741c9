"""What Theorem 3.1 and the linearisation predict, logged beside what happens."""

import logging
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden

from onn_polar.network.bank import Bank
from onn_polar.parallel.ranks import Ranks
from onn_polar.theory.dynamics import Linearisation, drift_radius, mse_bound_db
from onn_polar.theory.gram import h_infinity
from onn_polar.training.bank import BitwiseONNModule
from onn_polar.training.logs import decibels, log_scalars, logged_step

log = logging.getLogger(__name__)

MAX_SAMPLES = 2048
_LOSS_METHODS = ("loss_terms", "training_step")


def _obstacle(trainer: Trainer, module: Any) -> str | None:
    if not isinstance(module, BitwiseONNModule):
        return "they are for the paper's bank"
    settings, size = module.settings, module.data and module.data.train_size
    obstacles = {
        "they are for the net (2) with a fixed second layer": not isinstance(module.bank, Bank)
        or settings["train_second_layer"],
        "they are for full-batch descent (data.batch_size = data.train_size)": not size
        or not module.data
        or module.data.frames_per_step < size,
        f"they need data.train_size of at most {MAX_SAMPLES}": (size or 0) > MAX_SAMPLES,
        "they are for plain SGD at a constant step, without warm-up, decay or clipping": any(
            [
                module.own_optimization,
                settings["optimizer"] != "sgd",
                settings["schedule"] != "constant",
                settings["warmup_steps"] > 1,
                settings["weight_decay"],
                settings["momentum"],
                trainer.gradient_clip_val,
            ]
        ),
        "they are for the squared loss (8)": settings["loss"] != "mse"
        or any(is_overridden(name, module, BitwiseONNModule) for name in _LOSS_METHODS),
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _frames(data: Any) -> list[Any]:
    levels = data.training_ebno_db or []
    return levels if data.is_awgn else [*levels, str(data.channel)]


class TheoryPredictions(Callback):
    """Logs the bound (30), the linearised MSE and the drift radius (31) of each net.

    They describe full-batch gradient descent on a small fixed set. For any other run this logs
    nothing, and says why once.
    """

    def __init__(self) -> None:
        self.state: dict[str, Any] = {"nets": [], "run": None}

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state = state_dict

    @torch.no_grad()
    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        data = pl_module.data
        run = data and [pl_module.peak_step_size, data.train_size, data.seed, *_frames(data)]
        reason = _obstacle(trainer, pl_module)
        if trainer.global_step and self.state["run"] != run:
            reason = reason or "the run began with other settings, or without this callback"
        if reason:
            log.info("No predicted MSE or drift radius is logged: %s.", reason)
            self.state = {"nets": [], "run": None}
        elif not trainer.global_step:
            bank, batch = pl_module.bank, pl_module.data.samples.batch(0, Ranks())
            errors = bank(batch.y, batch.messages) - batch.targets[:, bank.columns]
            nets = []
            for query, error in zip(bank.queries(batch.y, batch.messages), errors.T, strict=True):
                linear = Linearisation.of(h_infinity(query.z), error)
                nets.append((linear.eigenvalues, linear.energies, query.z.norm(dim=1).max().item()))
            self.state = {"nets": nets, "run": run}

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if not self.state["nets"] or (step := logged_step(trainer)) is None:
            return
        bank, rate = pl_module.bank, pl_module.peak_step_size
        for bit, (eigenvalues, energies, norm) in zip(bank.bits, self.state["nets"], strict=True):
            first, smallest, size = float(energies.mean()), float(eigenvalues[0]), len(energies)
            linear = Linearisation(eigenvalues, energies).mse(step, rate)
            scalars = {
                "mse_db_linearised": decibels(linear.value),
                "drift_radius": drift_radius(first, smallest, size, bank.width, norm).value,
            }
            if rate * smallest < 2 * size:
                scalars["mse_db_bound"] = mse_bound_db(first, step, rate, smallest, size).value
            log_scalars(
                trainer, {f"theory_{name}/bit_{bit}": v for name, v in scalars.items()}, step
            )
