"""Keeping a good `last.ckpt`, whether the run ends, diverges or is told to stop."""

import signal
import threading
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint

from onn_polar.errors import InputError

# Looking at the loss makes the host wait for a GPU.
_GPU_STEPS_PER_CHECK = 20


class Stopped(SystemExit):
    """A signal ended the run after a clean save. The exit status is 128 plus its number."""


class SafeCheckpoint(Checkpoint):
    """Writes `last.ckpt` in the log folder at the start, after each validation and at the end.

    Ctrl-C and SIGTERM save once the current batch is done, on all ranks alike, and exit with 130
    and 143; a second Ctrl-C stops at once. A loss that is not finite stops the run without saving.

    Args:
        folder: Where to write, in place of the log folder.
    """

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder
        self.path: Path | None = None
        self.saved_step: int | None = None
        self._signal = 0
        self._handlers: dict[signal.Signals, Any] = {}

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        folder = trainer.strategy.broadcast(self.folder) or trainer.log_dir
        self.path = Path(folder or trainer.default_root_dir) / "last.ckpt"
        self.saved_step, self._signal = None, 0
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._remember)
        self._save(trainer, pl_module)

    def _remember(self, number: int, _: Any) -> None:
        if self._signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._signal = number

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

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
        loss = trainer.callback_metrics.get("train/loss", torch.zeros((), device=pl_module.device))
        if loss.is_cuda and trainer.global_step % _GPU_STEPS_PER_CHECK:
            return
        diverged, number = int(not loss.isfinite()), self._signal
        if trainer.world_size > 1:
            flags = torch.tensor([diverged, number], device=loss.device)
            diverged, number = trainer.strategy.reduce(flags, reduce_op="max").tolist()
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
        self._restore_handlers()

    def on_exception(self, *_: Any) -> None:
        self._restore_handlers()
