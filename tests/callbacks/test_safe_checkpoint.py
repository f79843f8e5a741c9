"""A signal, a crash or a divergence leaves a checkpoint from which training resumes exactly."""

import os
import shlex
import signal
import time
from pathlib import Path

import pytest
import torch
from support.commands import TINY, last_ckpt, run_process, weights
from support.signals import posix, signal_on_call
from support.trouble import AT_A_STEP
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onn_polar.files.checkpoints.reader import read_checkpoint

pytestmark = [posix, pytest.mark.usefixtures("heeded_signals")]

RUN = [*TINY, "--trainer.max_steps", "30", "--trainer.val_check_interval", "10"]
RUN += ["--data.val_ebno_db", "3"]
FIT = ["fit", *TINY, "--trainer.max_steps", "8", "--trainer.val_check_interval", "4"]
STEP = "onn_polar.BitwiseONNModule.training_step"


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
    cli, monkeypatch, name, status, step, options
):
    monkeypatch.setenv("TROUBLE", f"{name} {step}")
    stopped = cli("fit", *RUN, *options, AT_A_STEP, status=status)
    monkeypatch.delenv("TROUBLE")
    assert read_checkpoint(last_ckpt()).step == step
    cli(*shlex.split(stopped.err.splitlines()[-1])[3:])
    cli("fit", *RUN, *options)
    cli("fit", "--ckpt_path", last_ckpt())
    assert torch.equal(weights(last_ckpt(1)), weights(last_ckpt(2)))
    assert torch.equal(weights(last_ckpt(3)), weights(last_ckpt(2)))
    assert last_drift(1) == last_drift(2) > 0


@pytest.mark.slow
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGHUP", 129)])
def test_a_signal_from_outside(name, status):
    def send(pid):
        while not Path(last_ckpt()).exists():
            os.kill(pid, 0)  # which fails if it has ended
            time.sleep(0.05)
        os.kill(pid, getattr(signal, name))

    done = run_process("fit", *TINY, "--trainer.max_steps", 10**7, meanwhile=send)
    assert done.returncode == status
    assert f"saved at step {read_checkpoint(last_ckpt()).step:,}." in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "status"), [("killed_while_saving", -9), ("full_disk", 2)])
def test_a_failed_save_leaves_the_previous_checkpoint(cli, kind, status):
    failed = run_process(
        "fit", *RUN, "-c", "callbacks/minimal.yaml", AT_A_STEP, trouble=f"{kind} 15"
    )
    assert failed.returncode == status, failed.stderr
    assert "Traceback" not in failed.stderr
    assert read_checkpoint(last_ckpt()).step == 10
    cli("fit", "--ckpt_path", last_ckpt())
    cli("fit", *RUN)
    assert torch.equal(weights(last_ckpt(1)), weights(last_ckpt(2)))


@pytest.mark.parametrize("recipe", ["--model.optimizer sgd --model.lr 1e15", "--model.lr 1e30"])
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(cli, recipe):
    err = cli("fit", *TINY, *recipe.split(), "--trainer.val_check_interval", 5, status=2).err
    assert "model.lr" in err.splitlines()[-1]
    kept = read_checkpoint(last_ckpt())
    assert f"of step {kept.step}," in err
    assert kept.bank().weight.isfinite().all()


def test_ctrl_c_in_the_last_validation_and_a_second_one(cli, monkeypatch):
    with monkeypatch.context() as patch:
        signal_on_call(patch, "onn_polar.BitwiseONNModule._finish", 2, signal.SIGINT)
        assert "saved at step 8" in cli(*FIT, status=130).err
    signal_on_call(monkeypatch, STEP, 6, signal.SIGINT, signal.SIGINT)
    cli(*FIT, status=130)
    assert read_checkpoint(last_ckpt(1)).step == 4


def test_nohup_is_respected(cli, monkeypatch):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal_on_call(monkeypatch, STEP, 2, signal.SIGHUP)
    cli(*FIT)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    assert read_checkpoint(last_ckpt()).step == 8
