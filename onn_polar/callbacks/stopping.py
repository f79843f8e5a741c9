"""Stopping on a signal between two batches, on all ranks alike."""

from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from onn_polar.stopping import Stopped, StopRequest


def largest_of_ranks(trainer: Trainer, *numbers: int) -> list[int]:
    """Every rank must call this."""
    if trainer.world_size == 1:
        return list(numbers)
    own = torch.tensor(numbers, device=trainer.strategy.root_device)
    return list(trainer.strategy.reduce(own, reduce_op="max").tolist())


class KeepFinishedLevels(Callback):
    """A signal ends `validate` or `test` with the finished levels in the module's `results`."""

    def __init__(self) -> None:
        self._request = StopRequest()

    def on_test_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._request.listen()

    def on_test_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if number := largest_of_ranks(trainer, self._request.number)[0]:
            pl_module.keep_finished_levels()
            raise Stopped(128 + number)

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._request.release()
        if number := largest_of_ranks(trainer, self._request.number)[0]:
            raise Stopped(128 + number)

    def on_exception(self, *_: Any) -> None:
        self._request.release()

    on_validation_start, on_validation_end = on_test_start, on_test_end
    on_validation_batch_end = on_test_batch_end
