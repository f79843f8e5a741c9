"""Small runs of the commands, in this process or another."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from support.fork_server import run_forked

ROOT = Path(__file__).parents[2]
VISIBLE_BEFORE = "ONN_POLAR_TESTS_VISIBLE_DEVICES"

TINY = ["--config", "configs/smoke.yaml", "--model.width", "32", "--data.val_size", "200"]
TINY += ["--trainer.accelerator", "cpu"]
NO_VALIDATION = "--trainer.limit_val_batches=0"
QUICK_RECEIVER = ["-c", "configs/receiver.yaml", "--model.window=4", "--model.memory=2"]
STUDY = """
widths: [8, 16]
ebno_db: [4]
frames: 100
theorem: {samples: 4, steps: 2}
advice: {frames: 100}
data: {batch_size: 8, val_size: 10, val_ebno_db: 4}
trainer: {max_steps: 4, val_check_interval: 4}
recipes: {tuned: }
"""


def command(*args):
    return [sys.executable, "-m", "onn_polar", *map(str, args)]


def run_process(*args, **options):
    """A command in a process of its own."""
    return run_forked("-m", "onn_polar", *args, **options)


def read_rows(path):
    with Path(path).open() as stream:
        return list(csv.DictReader(stream))


def run_python(script, **environment):
    """What a script prints. It must succeed."""
    options = {"capture_output": True, "text": True, "timeout": 300}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | environment, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def last_ckpt(version=0, run="smoke"):
    return f"runs/{run}/version_{version}/last.ckpt"


def weights(path):
    """The first layer of a bank or a receiver."""
    import torch  # which conftest.py must not import

    state = torch.load(path)["state_dict"]
    return state["bank.weight" if "bank.weight" in state else "net.weight"]


def bits_of(result):
    """What `predict` wrote to standard output."""
    return np.loadtxt(result.out.splitlines(), delimiter=",", ndmin=2)


def growing_yaml(levels, copies):
    """A few lines whose aliases stand for `copies ** levels` values."""
    lines = (f"k{i + 1}: &k{i + 1} [{', '.join([f'*k{i}'] * copies)}]" for i in range(levels))
    return "\n".join(["k0: &k0 [0]", *lines])
