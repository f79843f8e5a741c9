"""The fixtures that tests of several packages use. Plain helpers are in `support`."""

import gc
import os
import signal
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock
from support.commands import QUICK_RECEIVER, ROOT, VISIBLE_BEFORE
from support.emulated_kernels import with_fused_kernels

from onn_polar import PolarCode
from onn_polar.cli.main import main


def pytest_configure(config):
    # Only `pytest -m gpu` sees a GPU. One test runs that, with the devices that are put aside here.
    if config.option.markexpr != "gpu":
        os.environ.setdefault(VISIBLE_BEFORE, os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    # A shell starts background jobs with Ctrl-C ignored, which the tests of stopping would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The workers and their commands share the cores, so an idle thread must sleep, not spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Commands in other processes are of this tree, and may name classes in `support`.
    paths = [str(ROOT), str(ROOT / "tests"), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys(paths)))


def pytest_collection_finish():
    # Without this, each full collection of garbage walks all of torch, Lightning and Sionna.
    gc.freeze()
    # The workers fill the cores. Tests of threads ask for more, with the fixture `threads`.
    torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU, and `-m gpu`")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """Every test runs in a folder of its own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def code():
    return PolarCode.construct(16, 8)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and checks its status. Only `words` is split at spaces."""

    def run(words, *args, status=0):
        capsys.readouterr()
        found = main([*words.split(), *map(str, args)])
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def threads():
    """Sets the number of threads, for this test alone."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def heeded_signals():
    """Whatever the shell that started the tests ignores. A command must put its handlers back."""
    defaults = {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: signal.SIG_DFL}
    before = {number: signal.signal(number, handler) for number, handler in defaults.items()}
    yield
    assert {number: signal.signal(number, each) for number, each in before.items()} == defaults


@pytest.fixture
def gpu(monkeypatch):
    """An emulated GPU, for the rest of the test."""
    with with_fused_kernels(monkeypatch) as device:
        yield device


@pytest.fixture
def small_blocks(monkeypatch):
    """`predict` reads and decodes 600 frames of 16 bits in several parts."""
    monkeypatch.setattr("onn_polar.workflows.predict._BLOCK_SAMPLES", 16 * 250)
    monkeypatch.setattr("onn_polar.files.samples.shapes.PIECE", 1000)


@pytest.fixture
def drawn(monkeypatch):
    """The figures that `plot` would save."""
    figures = []
    monkeypatch.setattr("onn_polar.workflows.plot.save_figure", lambda one, _: figures.append(one))
    return figures


@pytest.fixture
def no_study_figures(monkeypatch):
    """They take a small study most of its time."""
    monkeypatch.setattr("onn_polar.workflows.study.write_report", lambda *_: None)


@pytest.fixture(scope="session")
def train_once(tmp_path_factory, worker_id):
    """Gives the checkpoint of `fit` with these arguments, which all workers share. Only read it."""
    root = tmp_path_factory.getbasetemp()
    root = root if worker_id == "master" else root.parent

    def train(name, *args):
        folder, done = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not done.exists():
                assert main(["fit", *args, "--trainer.default_root_dir", str(folder)]) == 0
                done.touch()
        return folder / "version_0" / "last.ckpt"

    return train


@pytest.fixture(scope="session")
def checkpoint(train_once):
    """The (16,8) bank of configs/smoke.yaml."""
    return train_once("smoke", "--config", "configs/smoke.yaml")


@pytest.fixture(scope="session")
def receiver(train_once):
    """A receiver for the (64,32) code, briefly trained on the `nonlinear` channel at 6 dB."""
    data = ["--data.channel=nonlinear", "--data.ebno_db=6", "--data.val_ebno_db=6"]
    short = ["--trainer.max_steps=500", "--trainer.val_check_interval=500", "--data.val_size=300"]
    return train_once("receiver", *QUICK_RECEIVER, "--model.n=64", *data, *short)


@pytest.fixture(scope="session")
def guided_checkpoint(train_once):
    """RM(32,16) with guided inputs, briefly trained."""
    short = ["--trainer.max_steps=200", "--trainer.val_check_interval=200", "--data.val_size=2000"]
    return train_once("guided", "-c", "configs/guided/rm_32_16.yaml", *short)
