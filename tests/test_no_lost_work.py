"""Signals, crashes and several processes, through the real command."""

import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY, command, run_process
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onn_polar import load_decoder
from onn_polar.files.checkpoints.reader import read_checkpoint

DDP = ["--trainer.accelerator", "cpu", "--trainer.devices", "2", "--trainer.strategy", "ddp"]
RUN = [*TINY, "--trainer.max_steps", "30", "--trainer.val_check_interval", "10"]
LAST = "runs/smoke/version_{}/last.ckpt"

# Callbacks that misbehave at a chosen step, so that no test depends on timing.
TROUBLE = """
import os, resource, signal
from lightning.pytorch import Callback

class Trouble(Callback):
    def on_train_batch_start(self, trainer, *_):
        kind, step = os.environ.get("TROUBLE", "none 0").split()
        if trainer.global_step + 1 != int(step) or trainer.global_rank != trainer.world_size - 1:
            return
        if kind == "full":
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
        elif kind == "kill":
            os.fsync = lambda file: os.ftruncate(file, 99) or os.kill(os.getpid(), signal.SIGKILL)
        else:
            os.kill(os.getpid(), getattr(signal, kind))
"""


@pytest.fixture
def troubled(cli, monkeypatch):
    Path("trouble.py").write_text(TROUBLE)

    def run(trouble, *args):
        with monkeypatch.context() as patch:
            patch.setenv("TROUBLE", trouble)
            return run_process("fit", *RUN, *args, "--trainer.callbacks+=trouble.Trouble")

    monkeypatch.syspath_prepend(Path.cwd())
    return run


def weights(path):
    return read_checkpoint(path).bank().weight


def last_drift(version):
    events = EventAccumulator(f"runs/smoke/version_{version}").Reload()
    return events.Scalars("drift_frobenius/bit_7")[-1].value


@pytest.mark.parametrize(
    ("name", "status", "step", "options"),
    [
        ("SIGINT", 130, 13, []),
        ("SIGTERM", 143, 20, ["--data.train_size", "1000"]),
        ("SIGTERM", 143, 7, ["--model.features", "guided"]),
    ],
)
def test_a_signal_saves_and_the_printed_command_resumes_exactly(
    cli, troubled, name, status, step, options
):
    stopped = troubled(f"{name} {step}", *options)
    assert stopped.returncode == status, stopped.stderr
    assert read_checkpoint(LAST.format(0)).step == step
    cli(*shlex.split(stopped.stderr.splitlines()[-1])[3:])
    cli("fit", *RUN, *options)
    cli("fit", "--ckpt_path", LAST.format(0))
    assert torch.equal(weights(LAST.format(1)), weights(LAST.format(2)))
    assert torch.equal(weights(LAST.format(3)), weights(LAST.format(2)))
    assert last_drift(1) == last_drift(2) > 0


def test_ctrl_c_from_outside(cli):
    with subprocess.Popen(
        command("fit", *TINY, "--trainer.max_steps", 10**7), stderr=subprocess.PIPE, text=True
    ) as run:
        while run.poll() is None and not Path(LAST.format(0)).exists():
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        err = run.communicate(timeout=120)[1]
    assert run.returncode == 130
    assert f"saved at step {read_checkpoint(LAST.format(0)).step:,}." in err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
@pytest.mark.parametrize(("kind", "status"), [("kill", -9), ("full", 2)])
def test_a_failed_save_leaves_the_previous_checkpoint(cli, troubled, kind, status):
    failed = troubled(f"{kind} 15", "--config", "callbacks/minimal.yaml")
    assert failed.returncode == status, failed.stderr
    assert "Traceback" not in failed.stderr
    assert read_checkpoint(LAST.format(0)).step == 10
    cli("fit", "--ckpt_path", LAST.format(0))
    cli("fit", *RUN)
    assert torch.equal(weights(LAST.format(1)), weights(LAST.format(2)))


def test_resuming_a_finished_run_trains_on_only_if_asked(cli, checkpoint):
    assert (
        "has done its 400 steps"
        in cli("fit", "--ckpt_path", checkpoint, "--trainer.default_root_dir", "more").err
    )
    cli(
        "fit",
        "--ckpt_path",
        checkpoint,
        "--trainer.default_root_dir",
        "more",
        "--trainer.max_steps",
        403,
    )
    assert read_checkpoint("more/version_0/last.ckpt").step == 403


@pytest.mark.parametrize(
    "options",
    [[], ["--model.features", "guided", "--data.batch_size", "255"]],
    ids=["smoke", "guided"],
)
def test_two_ranks_train_as_one(cli, options):
    args = ["fit", "--config", "configs/smoke.yaml", "--trainer.max_steps", 20, *options]
    one, two = cli(*args), run_process(*args, *DDP)
    assert two.returncode == 0, two.stderr
    torch.testing.assert_close(weights(LAST.format(0)), weights(LAST.format(1)), rtol=0, atol=1e-4)
    assert two.stdout.count("Checkpoint:") == 1
    assert [line for line in one.out.splitlines() if " ml " in line] == [
        line for line in two.stdout.splitlines() if " ml " in line
    ]


def test_a_signal_to_one_rank_stops_both(troubled):
    stopped = troubled("SIGTERM 13", *DDP)
    assert stopped.returncode == 143, stopped.stderr
    assert read_checkpoint(LAST.format(0)).step == 13


def test_two_ranks_count_as_one(cli, checkpoint):
    # Blocks of 1,024 frames and of one: the second leaves a rank empty.
    args = ["test", "--ckpt_path", checkpoint, "--data.test_size", 1025, "--output"]
    cli(*args, "one.json")
    done = run_process(*args, "two.json", *DDP)
    assert done.returncode == 0, done.stderr
    one, two = (json.loads(Path(name).read_text())["rows"] for name in ("one.json", "two.json"))
    assert one == two
    assert one[0]["frames"] == 1025


@pytest.mark.parametrize("count", [1, 2**15 + 3])
def test_two_ranks_predict_in_order(cli, checkpoint, count):
    cli("transmit", "--n", 16, "--ebno_db", 2, "--frames", count, "--output", "y.npy")
    done = run_process(
        "predict", "--ckpt_path", checkpoint, "--input", "y.npy", "--soft_output", "soft.npy", *DDP
    )
    decoder, y = load_decoder(checkpoint), np.load("y.npy")
    assert np.array_equal(
        np.loadtxt(done.stdout.splitlines(), delimiter=",", ndmin=2), decoder(y)
    ), done.stderr
    assert np.array_equal(np.load("soft.npy"), decoder.soft(y))
