"""Progress in steps and time left. Lightning's own bars count epochs, and this run has none."""

import sys
import time
from datetime import timedelta
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar

from onn_polar.callbacks.board import logged_step

_REDRAW_SECONDS = 0.2
_LOG_LINE_SECONDS = 15.0


class StepProgress(ProgressBar):
    """One line on standard error: redrawn in a terminal, and repeated now and then in a log."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._line_is_open = False

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._first: tuple[int, float] | None = None
        self._shown, self._loss = 0.0, ""

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not self._enabled:
            return
        now, step, total = time.monotonic(), trainer.global_step, trainer.max_steps
        if logged_step(trainer) is not None:
            self._loss = f"  loss {float(outputs['loss']) / len(pl_module.bank.bits):.4g}"
        if self._first is None:
            # The first step may include compilation, so the clock starts after it.
            self._first, self._shown = (step, now), now - _LOG_LINE_SECONDS + 3
        in_terminal = sys.stderr.isatty()
        pause = _REDRAW_SECONDS if in_terminal else _LOG_LINE_SECONDS
        if (now - self._shown < pause or step == self._first[0]) and step < total:
            return
        left = (now - self._first[1]) / max(step - self._first[0], 1) * (total - step)
        line = (
            f"step {step:,}/{total:,} ({step / total:.0%})  {timedelta(seconds=round(left))} left"
        )
        line += self._loss
        rates = [row for row in pl_module.results if row["ebno_db"] is None]
        if len(rates) == 3:
            _, own, baseline = rates
            line += f"  val BLER {own['bler']:.3g} ({baseline['decoder']} {baseline['bler']:.3g})"
        print(
            f"\r{line}\033[K" if in_terminal else f"{line}\n", end="", file=sys.stderr, flush=True
        )
        self._shown, self._line_is_open = now, in_terminal

    def on_train_end(self, *_: Any) -> None:
        if self._line_is_open:
            print(file=sys.stderr)
        self._line_is_open = False

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
