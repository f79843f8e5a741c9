"""How far the weights have moved from their start."""

import logging
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch import Tensor

from onn_polar.training.logs import log_scalars, per_bit

log = logging.getLogger(__name__)


class NeuronDrift(Callback):
    """Logs max_j |w_j(k) - w_j(0)| and |W(k) - W(0)|_F for each net, at each validation.

    The starting weights are kept in the checkpoint.
    """

    def __init__(self) -> None:
        self.start: Tensor | None = None

    def state_dict(self) -> dict[str, Any]:
        return {"start": self.start}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.start = state_dict["start"]

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if pl_module.first_layer is None:
            log.info("No drift is logged: it is defined for the two-layer net (2).")
        elif trainer.global_step == 0:
            self.start = pl_module.first_layer.detach().cpu().clone()
            self.on_validation_epoch_end(trainer, pl_module)
        elif self.start is None:
            log.info("No drift is logged: the checkpoint does not hold the starting weights.")

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.start is None or trainer.sanity_checking:
            return
        names = pl_module.net_names
        moved = (pl_module.first_layer.detach().cpu() - self.start).norm(dim=2).double()
        largest, frobenius = moved.amax(dim=1).tolist(), moved.norm(dim=1).tolist()
        scalars = per_bit("drift_max", names, largest)
        log_scalars(trainer, scalars | per_bit("drift_frobenius", names, frobenius))
