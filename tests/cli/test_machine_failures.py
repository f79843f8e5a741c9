"""A machine that fails gives one line, and never a hang."""

import re

import numpy as np
import pytest
import torch
from support.commands import TINY, run_process
from support.ranks import on_ranks
from support.signals import posix
from support.trouble import AT_A_STEP
from torch.distributed import DistBackendError, DistNetworkError

from onn_polar import InputError
from onn_polar.parallel.ranks import current

SHORT = ["fit", *TINY, "--trainer.max_steps", 3]


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_running_out_of_memory_is_one_line(cli, monkeypatch, allocate):
    monkeypatch.setattr("onn_polar.BitwiseONNModule.training_step", lambda *_: allocate(2**58))
    assert cli(*SHORT, status=2).err.splitlines()[-1].startswith("error: out of memory")


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (
            RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes."),
            "out of memory",
        ),
        (RuntimeError("[gloo/transport/tcp/pair.cc:534] Connection closed by peer"), "has died"),
        (DistBackendError("NCCL error\nncclRemoteError: a remote process exited"), "has died"),
        (
            RuntimeError("Gloo connectFullMesh failed with Connection reset by peer"),
            "could not connect .*connectFullMesh.* GLOO_SOCKET_IFNAME",
        ),
        (
            DistBackendError("NCCL error\nncclInvalidUsage\nLast error:\nDuplicate GPU detected"),
            "could not connect .*Duplicate GPU detected",
        ),
        (
            DistNetworkError("EADDRINUSE\nException raised from makeWithPort\nframe #0"),
            r"could not connect \(EADDRINUSE\).* MASTER_PORT",
        ),
    ],
)
def test_torchs_errors_are_told_apart(cli, monkeypatch, error, words):
    monkeypatch.setattr("onn_polar.cli.plot.main", raising(error))
    [line] = cli("plot", status=2).err.splitlines()
    assert re.search(words, line)


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"RANK": "3"}, "rank 3"),
        ({"SLURM_PROCID": "2"}, "rank 2"),
        ({"NODE_RANK": "1", "LOCAL_RANK": "0"}, "rank 0 of node 1"),
    ],
)
def test_a_later_rank_says_what_it_alone_knows(cli, monkeypatch, variables, name):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    [line] = cli("test --ckpt_path=only_on_the_first_node.ckpt", status=2).err.splitlines()
    assert line.startswith(f"error: on {name}: ")
    assert "only_on_the_first_node.ckpt" in line


def test_a_later_rank_leaves_a_shared_error_to_the_first(cli, monkeypatch):
    def work():
        with current().together() as ranks:
            ranks.on_first(raising(InputError("no such code")))

    for rank in on_ranks(work, 2):
        monkeypatch.setenv("RANK", "1")
        monkeypatch.setattr("onn_polar.workflows.plot.plot", raising(rank.exception()))
        assert cli("plot a.csv --output=a.png", status=2).err == ""


@pytest.mark.slow
@posix
@pytest.mark.parametrize("args", [SHORT, ["simulate", "--decoders=sc", "--n=16", "--ebno_db=1"]])
def test_ranks_that_cannot_connect_are_not_called_dead(args, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "absent0")
    done = run_process(*args, "--trainer.devices=2")
    assert done.returncode == 2, done.stderr
    assert re.search("could not connect .*absent0", done.stderr)
    assert not re.search("has died|Traceback", done.stderr)


@pytest.mark.slow
@posix
@pytest.mark.parametrize(
    ("kind", "devices", "cause"),
    [("death", 2, "has died"), ("full_disk_under_tensorboard", 1, "No space left")],
)
def test_a_dead_rank_and_a_full_disk_under_tensorboard(kind, devices, cause):
    done = run_process(*SHORT, AT_A_STEP, "--trainer.devices", devices, trouble=f"{kind} 2")
    assert done.returncode == 2, done.stderr
    assert cause in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
