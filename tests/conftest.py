"""The fixtures that tests of several packages use. Plain helpers are in `support`.

The process that only directs the workers reads this file too, so nothing here imports torch early.
"""

import atexit
import gc
import os
import signal
from types import SimpleNamespace

import numpy as np
import pytest
from filelock import FileLock
from support.commands import QUICK_RECEIVER, ROOT, VISIBLE_BEFORE

import onn_polar
from onn_polar.cli.main import main


def pytest_configure(config):
    # Only `pytest -m gpu` sees a GPU. One test runs that, with the devices that are put aside here.
    if config.option.markexpr != "gpu":
        os.environ.setdefault(VISIBLE_BEFORE, os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    # A shell starts background jobs with Ctrl-C ignored, which the tests of stopping would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Commands in other processes are of this tree, and may name classes in `support`.
    paths = [str(ROOT), str(ROOT / "tests"), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys(paths)))


def pytest_collection():
    gc.disable()  # the imports make millions of objects, and no garbage


def pytest_collection_finish():
    import torch

    # Without this, each full collection of garbage walks all of torch, Lightning and Sionna.
    gc.freeze()
    atexit.register(gc.unfreeze)  # or Triton reports its frozen objects as leaks
    gc.set_threshold(50_000)
    gc.enable()
    # The workers fill the cores. Tests of threads ask for more, with the fixture `threads`.
    torch.set_num_threads(1)


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU, and `-m gpu`")


@pytest.fixture(scope="session", autouse=True)
def large_kernels(worker_id):
    """From a cold cache two workers compile one each, where both would start on the same one."""
    import torch
    from support.banks import guided, random_bank

    from onn_polar.network.decoding import BankDecoder
    from onn_polar.simd.launch import _CompileNotice

    _CompileNotice.is_given = True  # or whichever test came first would have one more line
    code = onn_polar.PolarCode(4, [1, 3])
    if worker_id == "gw0":
        onn_polar.SCDecoder(code).verdicts(torch.ones(4), 1.0)
    elif worker_id == "gw1":
        BankDecoder(random_bank(guided(code))).verdicts(torch.ones(4))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """Every test runs in a folder of its own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def blank_tensorboard_images(monkeypatch):
    """A run still makes its figures. Painting them would take longer than the rest of it."""
    blank = np.zeros((3, 1, 1), np.uint8)
    monkeypatch.setattr("torch.utils.tensorboard.writer.figure_to_image", lambda *_: blank)


@pytest.fixture(scope="session")
def code():
    return onn_polar.PolarCode.construct(16, 8)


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
    import torch

    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def two_threads(threads):
    """For tests of kernels, which split their work."""
    threads(2)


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
    from support.emulated_kernels import with_fused_kernels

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
def short_fits(monkeypatch):
    """The linear baselines are fitted to fewer bits. Ask for a shared checkpoint before this."""
    for module in ("detectors.linear", "training.base"):
        monkeypatch.setattr(f"onn_polar.{module}.FITTED_BITS", 2**14)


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
    short = ["--trainer.max_steps=200", "--trainer.val_check_interval=200", "--data.val_size=100"]
    return train_once("guided", "-c", "configs/guided/rm_32_16.yaml", *short)


def _trained_on_a_probe(train_once, folder, name, suffix, link, **waveform):
    from support import links

    sent, heard = (folder / f"{part}{suffix}" for part in ("probe", "heard"))
    onn_polar.probe(sent, symbols=30_000, **waveform)
    getattr(links, link)(sent, heard, ppm=-40)
    return train_once(name, *links.BRIEF, f"--data.received={heard}", f"--data.sent={sent}")


@pytest.fixture(scope="session")
def audio_receiver(train_once, tmp_path_factory):
    """Of BPSK at 8,000 symbols a second through `over_audio`."""
    folder = tmp_path_factory.mktemp("audio")
    return _trained_on_a_probe(train_once, folder, "audio", ".wav", "over_audio", sample_rate=8000)


@pytest.fixture(scope="session")
def radio_receiver(train_once, tmp_path_factory):
    """Of 16-QAM through `over_radio`."""
    folder, waveform = (
        tmp_path_factory.mktemp("radio"),
        {"modulation": "16qam", "samples_per_symbol": 2},
    )
    return _trained_on_a_probe(train_once, folder, "radio", ".cf32", "over_radio", **waveform)
