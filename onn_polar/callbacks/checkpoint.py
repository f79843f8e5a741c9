"""Keeping a good `last.ckpt`, whether the run ends, diverges or is told to stop."""

import math
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint

from onn_polar.callbacks.stopping import largest_of_ranks
from onn_polar.errors import InputError
from onn_polar.stopping import Stopped, StopRequest

# Looking at the loss makes the host wait for a GPU.
_GPU_STEPS_PER_CHECK = 20


class SafeCheckpoint(Checkpoint):
    """Writes `last.ckpt` in the log folder at the start, after each validation and at the end.

    Ctrl-C, SIGTERM and SIGHUP save once the current batch is done, on all ranks alike, and exit
    with 128 plus the signal's number; a second Ctrl-C stops at once. A loss that is not finite
    stops the run without saving.

    Args:
        folder: Where to write, in place of the log folder.
    """

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder
        self.path: Path | None = None
        self.saved_step: int | None = None
        self._request = StopRequest()

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        folder = trainer.strategy.broadcast(self.folder) or trainer.log_dir
        self.path = Path(folder or trainer.default_root_dir) / "last.ckpt"
        self.saved_step = None
        self._request.listen()
        self._save(trainer, pl_module)

    def _diverged(self, trainer: Trainer, module: Any) -> InputError:
        step = f"model.lr = {module.peak_step_size:g}"
        if module.own_optimization:
            step = f"the optimiser's lr = {trainer.optimizers[0].param_groups[0]['lr']:g}"
        return InputError(
            f"training diverged by step {trainer.global_step:,}: the loss or the weights are NaN "
            f"or infinite. The likely cause is too large a step, {step}; lower it, or "
            "model.init_scale. The last good checkpoint, "
            f"of step {self.saved_step or 0:,}, is {self.path}"
        )

    def _save(self, trainer: Trainer, module: Any) -> None:
        if self.path and self.saved_step != trainer.global_step:
            # Weights whose squares overflow are finite, but no loss will be again.
            if not all(w.detach().square().sum().isfinite() for w in module.parameters()):
                raise self._diverged(trainer, module)
            trainer.save_checkpoint(self.path)
            self.saved_step = trainer.global_step

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if pl_module.on_gpu and trainer.global_step % _GPU_STEPS_PER_CHECK:
            return
        is_finite = math.isfinite(trainer.callback_metrics.get("train/loss", 0.0))
        diverged, number = largest_of_ranks(trainer, int(not is_finite), self._request.number)
        if diverged:
            raise self._diverged(trainer, pl_module)
        if number:
            self._save(trainer, pl_module)
            raise Stopped(128 + number)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._save(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._save(trainer, pl_module)
        self._request.release()
        if number := largest_of_ranks(trainer, self._request.number)[0]:
            raise Stopped(128 + number)

    def on_exception(self, *_: Any) -> None:
        self._request.release()
