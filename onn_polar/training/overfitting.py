"""Stopping a run that has begun to learn its recording by heart."""

import logging
import math
from typing import Any

from lightning.pytorch import Callback, Trainer

log = logging.getLogger(__name__)

_TOLERANCE = 1.02  # a held-out loss within this factor of the best is as good
_PATIENCE = 3


class HeldOutStop(Callback):
    """Ends the run after 3 validations in a row whose loss is clearly above the best one's.

    A run that ends above its best, early or not, goes back to that validation's weights.
    """

    def __init__(self) -> None:
        self.state: dict[str, Any] = {"frames": None}

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state = state_dict

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.enable_validation:
            log.warning("validation is off, so nothing stops the run from overfitting")
        # Losses on another recording do not compare.
        if self.state["frames"] != (frames := pl_module.data.samples.fingerprints):
            self.state = {"frames": frames, "loss": math.inf, "worse": 0}

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        # This makes Lightning validate, so the last weights are judged too.
        trainer.should_stop |= trainer.global_step == trainer.max_steps

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        loss, state = float(trainer.callback_metrics["val/loss"]), self.state
        if loss < state["loss"]:
            weights = {name: value.cpu().clone() for name, value in pl_module.state_dict().items()}
            state |= {"loss": loss, "step": trainer.global_step, "weights": weights}
        state["worse"] = state["worse"] + 1 if loss > state["loss"] * _TOLERANCE + 1e-6 else 0
        trainer.should_stop |= state["worse"] >= _PATIENCE
        if trainer.should_stop and state["worse"]:
            log.info(
                f"Overfitting: the held-out loss rose from {state['loss']:.4g} at step "
                f"{state['step']:,} to {loss:.4g} at step {trainer.global_step:,}. The run ends "
                "with the earlier weights. A longer recording would give a better decoder."
            )
            pl_module.load_state_dict(state["weights"])
            pl_module.results_step, state["worse"] = None, 0
