"""A machine that fails gives one line, and never a hang."""

import numpy as np
import pytest
import torch
from support.commands import TINY, run_process
from support.signals import posix
from support.trouble import AT_A_STEP

SHORT = ["fit", *TINY, "--trainer.max_steps", 3]


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_running_out_of_memory_is_one_line(cli, monkeypatch, allocate):
    monkeypatch.setattr("onn_polar.BitwiseONNModule.training_step", lambda *_: allocate(2**58))
    assert cli(*SHORT, status=2).err.splitlines()[-1].startswith("error: out of memory")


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
