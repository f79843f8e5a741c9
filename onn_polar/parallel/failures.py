"""What went wrong among the ranks of a job, and which of them has to say so."""

import os
import re

from onn_polar.errors import LostRank

_NETWORK = re.compile(r"[Gg]loo|NCCL|Connection (closed|reset)|Broken pipe|waiting for clients")
_BROKEN_OFF = re.compile(r"Connection (closed|reset)|Broken pipe|ncclRemoteError")
_SETTING_UP = re.compile(r"connectFullMesh|setting up NCCL communicator")
_TOLD = "Every rank has this error."


class Unconnected(LostRank):
    """The ranks cannot talk, though all of them may be alive."""

    def __str__(self) -> str:
        return (
            f"the processes of this run could not connect ({' '.join(str(self.args[0]).split())}). "
            "Check that all have started, with the same MASTER_ADDR and MASTER_PORT, and that "
            "GLOO_SOCKET_IFNAME, and NCCL_SOCKET_IFNAME for GPUs, name a network that they share."
        )


def network_failure(error: RuntimeError) -> LostRank:
    """What an error of torch.distributed means. Gloo's differ in nothing but their text."""
    text = str(error).partition("Exception raised from")[0]  # a C++ stack follows
    is_lost = _BROKEN_OFF.search(text) and not _SETTING_UP.search(text)
    return LostRank() if is_lost else Unconnected(text)


def is_from_network(error: RuntimeError) -> bool:
    is_torchs = any(kind.__name__ == "DistError" for kind in type(error).__mro__)
    return is_torchs or bool(_NETWORK.search(str(error)))


def mark_as_shared(error: Exception) -> None:
    error.add_note(_TOLD)


def is_shared(error: BaseException | None) -> bool:
    """Whether the first rank has this error too, or the one that it rewords."""
    if error is None:
        return False
    return _TOLD in getattr(error, "__notes__", ()) or is_shared(error.__cause__)


def rank_name() -> str:
    """This process, as its launcher counts it."""
    if rank := os.environ.get("RANK") or os.environ.get("SLURM_PROCID"):
        return f"rank {rank}"
    node = os.environ.get("NODE_RANK", "0")
    return f"rank {os.environ.get('LOCAL_RANK', 0)}{'' if node == '0' else f' of node {node}'}"
