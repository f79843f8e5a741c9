"""What all the parts of a Lightning module share: its code, its settings and its data."""

from collections.abc import Sequence
from typing import Any, ClassVar

from lightning.pytorch import LightningModule

from onn_polar.coding.base import Code
from onn_polar.errors import InputError
from onn_polar.parallel.ranks import Ranks
from onn_polar.training.batches import Batch, as_batch
from onn_polar.training.data import PolarDataModule


class ConfiguredModule(LightningModule):
    settings_from_data: ClassVar[tuple[str, ...]] = ("values",)  # where the user leaves them None

    code: Code
    settings: dict[str, Any]  # the constructor's arguments, checked and as plain values
    net_names: Sequence[int | str]  # the training loss is a sum over these nets
    _is_set_up = False

    @property
    def net_count(self) -> int:
        return len(self.net_names)

    @property
    def data(self) -> PolarDataModule | None:
        """This package's data module, or None if the frames come from the user's own loaders."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        return data if isinstance(data, PolarDataModule) else None

    @property
    def ranks(self) -> Ranks:
        return Ranks(self.trainer.global_rank, self.trainer.world_size)

    def _build(self) -> None:
        """Make fresh nets, for the settings as they are now."""
        raise NotImplementedError

    def _adopt(self, found: dict[str, Any]) -> None:
        """Fill in those of `settings_from_data` that are still open."""
        if new := {n: v for n, v in found.items() if self.settings[n] is None and v is not None}:
            self.settings |= new
            self.hparams.update(new)
            self._build()

    def _batch(self, given: object) -> Batch:
        if not self._is_set_up:
            raise InputError(f"{type(self).__name__}.setup must call super().setup(stage)")
        return as_batch(given, self.code, self.trainer.world_size, self.settings["values"])
