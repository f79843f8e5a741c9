"""A training run's own folder, and what is said and written as it starts."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

from onn_polar.files.locks import clear_leftovers
from onn_polar.files.outputs import write_text

log = logging.getLogger(__name__)


def _next_version(root: Path) -> int:
    """Making the folder takes its number, so two runs that start together cannot share one."""
    taken = [path.name.removeprefix("version_") for path in root.glob("version_*")]
    version = max((int(name) for name in taken if name.isdecimal()), default=-1)
    while True:
        version += 1
        with suppress(FileExistsError):
            (root / f"version_{version}").mkdir(parents=True)
            return version


def claim_folder(trainer: Trainer) -> str | None:
    """Give the run a version folder. It is returned if the trainer's logger does not know it."""
    if not trainer.is_global_zero:
        return None
    if not isinstance(logger := trainer.logger, TensorBoardLogger | CSVLogger):
        root = Path(trainer.default_root_dir)
        folder = str(root / f"version_{_next_version(root)}")
        trainer._default_root_dir = folder  # type: ignore[attr-defined]
        return folder
    if logger._version is None and "://" not in logger.root_dir:
        logger._version = _next_version(Path(logger.root_dir))
    return None


def _devices(trainer: Trainer) -> str:
    device, threads = trainer.strategy.root_device, torch.get_num_threads()
    if device.type == "cuda":
        name = f"{device} ({torch.cuda.get_device_name(device)})"
    else:
        name = f"the CPU, with {threads} {'thread' if threads == 1 else 'threads'}"
    return name if trainer.world_size == 1 else f"{name}, as one of {trainer.world_size} processes"


class RunStart(Callback):
    """Writes config.yaml, and says what is trained, on which device, and where to watch it."""

    def __init__(self, config: str) -> None:
        self.config = config
        self.folder: str | None = None

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        folder = Path(trainer.strategy.broadcast(self.folder) or str(trainer.log_dir))
        if trainer.is_global_zero:
            write_text(folder / "config.yaml", self.config)
            # A killed run goes on in a new folder, so nothing is written to its own again.
            for earlier in folder.parent.glob("version_*"):
                clear_leftovers(earlier)
        what = f"{pl_module.describe()}, {pl_module.data.describe()}"
        log.info("Training %s. Device: %s.", what, _devices(trainer))
        if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
            log.warning(
                "this machine has an NVIDIA driver, but torch %s is built for the CPU alone. "
                "To train on the GPU, install a CUDA build of torch.",
                torch.__version__,
            )
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                log.info("Watch it with: tensorboard --logdir %s", Path(logger.log_dir).parent)
