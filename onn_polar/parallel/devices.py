"""What the `trainer` settings of a command mean: its device, and the job that it is in."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch

from onn_polar.errors import InputError

if TYPE_CHECKING:
    from lightning.fabric import Fabric


def usable_accelerator() -> str:
    """What `auto` means here. Lightning's own would pick a Mac's MPS, which has no float64."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def device_settings(trainer: Mapping[str, Any] | None) -> dict[str, Any]:
    """Those that were given."""
    settings = {name: value for name, value in (trainer or {}).items() if value is not None}
    if settings.get("accelerator") == "auto":
        settings["accelerator"] = usable_accelerator()
    return settings


def check_job(strategy: Any) -> None:
    """Ranks would wait for ever if nothing starts the others, or the job has other numbers."""
    from lightning.fabric.plugins.environments.lightning import LightningEnvironment

    if not (cluster := getattr(strategy, "cluster_environment", None)):
        return
    nodes, each = getattr(strategy, "num_nodes", 1), len(strategy.parallel_devices)
    if nodes > 1 and type(cluster) is LightningEnvironment and "MASTER_PORT" not in os.environ:
        raise InputError(
            f"`trainer.num_nodes={nodes}` needs torchrun or srun, to start this command on each "
            "node. For several processes on this machine, give `trainer.devices`."
        )
    cluster.set_world_size(nodes * each)  # which a scheduler ignores
    if cluster.world_size() != nodes * each:
        raise InputError(
            f"this job has {cluster.world_size()} processes, but `trainer.num_nodes={nodes}` and "
            f"`trainer.devices={each}`, the number on each node, make {nodes * each}"
        )
    cluster.validate_settings(each, nodes)


def fabric_for(settings: Mapping[str, Any]) -> "Fabric":
    """It has started nothing yet. One process on the CPU is the default."""
    from lightning.fabric import Fabric
    from lightning.fabric.utilities.exceptions import MisconfigurationException

    from onn_polar.parallel.slurm import slurm_plugins

    for name in ("lightning.fabric", "lightning.pytorch"):
        logging.getLogger(name).setLevel(logging.WARNING)
    if settings.get("accelerator") in ("cuda", "gpu") and not torch.cuda.is_available():
        raise InputError("`trainer.accelerator` asks for a GPU, and torch sees no CUDA device")
    if settings.get("devices") == 0:
        raise InputError("`trainer.devices` must be at least 1")
    try:
        fabric = Fabric(
            **{"accelerator": "cpu", "devices": 1, **settings}, plugins=[*slurm_plugins()]
        )
        check_job(fabric.strategy)
    except (ValueError, RuntimeError, TypeError, MisconfigurationException) as error:
        raise InputError(str(error)) from error
    return fabric


def own_device(trainer: Mapping[str, Any] | None) -> torch.device:
    """This process's, of those that the settings name."""
    settings = device_settings(trainer)
    return fabric_for(settings).device if settings else torch.device("cpu")


@contextmanager
def as_rank_zero() -> Iterator[None]:
    """Lightning's loggers write on rank 0 only, but whichever rank trains a run has to log it."""
    from lightning.fabric.utilities.rank_zero import rank_zero_only

    known = vars(rank_zero_only)
    rank, known["rank"] = known["rank"], 0
    try:
        yield
    finally:
        known["rank"] = rank
