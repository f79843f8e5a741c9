"""Starting the ranks of a command that has no Trainer, as Lightning starts those of `fit`."""

import logging
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from multiprocessing.pool import ThreadPool
from typing import Any

import torch

from onn_polar.errors import LostRank, check_choice
from onn_polar.parallel.devices import device_settings, fabric_for
from onn_polar.parallel.failures import network_failure
from onn_polar.parallel.ranks import Ranks

log = logging.getLogger(__name__)

_children: list[subprocess.Popen[bytes]] = []


def _joined(fabric: Any) -> Ranks:
    try:
        fabric.launch()
    except RuntimeError as error:
        raise network_failure(error) from error
    finally:
        # Lightning watches this list, and would kill the first rank as it saves if a child failed.
        _children.extend(fabric.strategy.launcher.procs)
        fabric.strategy.launcher.procs.clear()
    ranks = Ranks(fabric.global_rank, fabric.world_size)
    ranks.gather(None)  # the first exchange connects them
    return ranks


@cache
def _launched(**settings: Any) -> Ranks:
    """Processes are started once, and a script's later commands meet the same ones."""
    from lightning.fabric.strategies.ddp import DDPStrategy

    check_choice("`trainer.strategy`", settings.get("strategy", "auto"), ("auto", "ddp"))
    cluster = getattr(fabric_for(settings).strategy, "cluster_environment", None)
    if not cluster or cluster.world_size() == 1:
        return Ranks()
    # No tensor passes between GPUs, and gloo, unlike NCCL, notices at once that a rank is lost.
    fabric = fabric_for(settings | {"strategy": DDPStrategy(process_group_backend="gloo")})
    # Joining blocks. On a thread that cannot hold up an exit, it leaves this one to hear signals.
    pool = ThreadPool(1)
    joining = pool.apply_async(_joined, [fabric])
    pool.close()
    ranks = joining.get()
    if fabric.device.type == "cuda":
        torch.cuda.set_device(fabric.device)
    return ranks


@contextmanager
def launched(trainer: Mapping[str, Any] | None) -> Iterator[Ranks]:
    """Share the block's work among the ranks that these settings name.

    They are `accelerator`, `devices`, `num_nodes` and `strategy`.
    """
    settings = device_settings(trainer)
    tasks = "WORLD_SIZE" if torch.distributed.is_torchelastic_launched() else "SLURM_STEP_NUM_TASKS"
    try:
        ranks = _launched(**settings) if settings else Ranks()
        if ranks.size == 1 and os.environ.get(tasks, "1") != "1":
            log.warning(
                "each process of this job does all of the work. To share it, give their numbers "
                "as `trainer.devices` and `trainer.num_nodes`."
            )
        with ranks.together():
            yield ranks
    except (SystemExit, KeyboardInterrupt, LostRank):
        # Waiting for them would hang: one at a barrier cannot end before this process does.
        while _children:
            _children.pop().terminate()
        raise
