"""Sharing the rows of a block among processes, for commands that need no Trainer."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from onn_polar.errors import InputError


def usable_accelerator() -> str:
    """What `auto` means here. Lightning's own would pick a Mac's MPS, which has no float64."""
    return "cuda" if torch.cuda.is_available() else "cpu"


class Ranks:
    """One process on the CPU, or whatever Fabric starts for the settings that are not None."""

    def __init__(self, **settings: Any) -> None:
        settings = {name: value for name, value in settings.items() if value is not None}
        if settings.get("accelerator") == "auto":
            settings["accelerator"] = usable_accelerator()
        self.rank, self.count, self.device = 0, 1, torch.device("cpu")
        if settings:
            from lightning.fabric import Fabric

            for name in ("lightning.fabric", "lightning.pytorch"):
                logging.getLogger(name).setLevel(logging.WARNING)
            try:
                self._fabric = Fabric(**{"accelerator": "cpu", "devices": 1, **settings})
            except (ValueError, RuntimeError, TypeError) as error:
                raise InputError(str(error)) from error
            self._fabric.launch()
            self.rank, self.count = self._fabric.global_rank, self._fabric.world_size
            self.device = self._fabric.device

    def map(self, function: Callable[..., Tensor], *blocks: Tensor) -> Tensor:
        """`function(*blocks)`, row for row, with each rank doing a share. All get the result."""
        if self.count == 1:
            return function(*blocks)
        rows = len(blocks[0])
        # Gathering needs equal shares, so the last ones are padded with repeats and cut again.
        share = -(-rows // self.count)
        own = torch.arange(self.rank * share, (self.rank + 1) * share).clamp(max=rows - 1)
        gathered = self._fabric.all_gather(function(*(block[own] for block in blocks)))
        assert isinstance(gathered, Tensor)
        return gathered.flatten(0, 1)[:rows].cpu()
