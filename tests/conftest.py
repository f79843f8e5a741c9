import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from onn_polar import PolarCode
from onn_polar.cli.main import main
from onn_polar.link.simulated import Link

TINY = ["--config", "configs/smoke.yaml", "--model.width", "32", "--data.val_size", "200"]
TINY += ["--trainer.accelerator", "cpu"]
VISIBLE_BEFORE = "ONN_POLAR_TESTS_VISIBLE_DEVICES"
QUICK_RECEIVER = ["-c", "configs/receiver.yaml", "--model.window=4", "--model.memory=2"]


def pytest_configure(config):
    # Only `pytest -m gpu` sees a GPU. One test runs that, with the devices that are put aside here.
    if config.option.markexpr != "gpu":
        os.environ.setdefault(VISIBLE_BEFORE, os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    # A shell starts background jobs with Ctrl-C ignored, which the tests of stopping would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The workers and their commands share the cores, so an idle thread must sleep, not spin.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU, and `-m gpu`")


def frames(code, count, ebno_db, seed=0):
    return Link(code).draw(count, ebno_db, np.random.default_rng(seed))


def command(*args):
    return [sys.executable, "-m", "onn_polar", *map(str, args)]


def run_process(*args, **options):
    return subprocess.run(command(*args), capture_output=True, text=True, timeout=300, **options)


@pytest.fixture(scope="session")
def code():
    return PolarCode.construct(16, 8)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys, empty_folder):
    """Runs a command in this process, in an empty folder, and checks its exit status."""

    def run(*args, status=0):
        capsys.readouterr()
        found = main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err)

    return run


def _train(folder, *args):
    assert main(["fit", *args, "--trainer.default_root_dir", str(folder)]) == 0
    return folder / "version_0" / "last.ckpt"


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """The (16,8) bank of configs/smoke.yaml."""
    return _train(tmp_path_factory.mktemp("smoke"), "--config", "configs/smoke.yaml")


@pytest.fixture(scope="session")
def receiver(tmp_path_factory):
    """A receiver for the (64,32) code, briefly trained on the `nonlinear` channel at 6 dB."""
    data = ["--data.channel=nonlinear", "--data.ebno_db=6", "--data.val_ebno_db=6"]
    short = ["--trainer.max_steps=500", "--trainer.val_check_interval=500", "--data.val_size=300"]
    return _train(
        tmp_path_factory.mktemp("receiver"), *QUICK_RECEIVER, "--model.n=64", *data, *short
    )


@pytest.fixture(scope="session")
def guided_checkpoint(tmp_path_factory):
    """RM(32,16) with guided inputs, briefly trained."""
    short = ["--trainer.max_steps=200", "--trainer.val_check_interval=200", "--data.val_size=2000"]
    return _train(tmp_path_factory.mktemp("guided"), "-c", "configs/guided/rm_32_16.yaml", *short)
