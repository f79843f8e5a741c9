"""Every command keeps its finished work when it is stopped, and never replaces earlier work."""

import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from conftest import TINY, command
from lightning.pytorch import Callback

from onn_polar import read_results
from onn_polar.cli.main import COMMANDS, main
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.stopping import Stopped, stopping_on_signals
from onn_polar.workflows.fit import prepare

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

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
LAST = "runs/smoke/version_0/last.ckpt"
FIT = ["fit", *TINY, "--trainer.max_steps", "8", "--trainer.val_check_interval", "4"]
STEP, COUNT = (f"onn_polar.BitwiseONNModule.{name}" for name in ("training_step", "_count"))


def step(path):
    return read_checkpoint(path).step


def levels(path="out.json"):
    return len({row["ebno_db"] for row in read_results(path)})


def is_new(path):
    return Path(path).read_bytes() != b"old"


# The options; the function on whose nth call the signal comes; and a measure of what is kept, with
# its value after that signal and after a whole run.
TABLE = {
    "fit": (" ".join(FIT[1:]), STEP, 5, lambda: step(LAST), 5, 8),
    "validate": ("--ckpt_path c --data.val_size 9 --output out.json", COUNT, 3, levels, 2, 7),
    "test": ("--ckpt_path c --data.test_size 9 --output out.json", COUNT, 3, levels, 2, 11),
    "simulate": (
        "--decoders ml c --ebno_db 1:4:1 --max_frames 9 --output out.json",
        *("onn_polar.evaluation.counting.count", 3),
        *(lambda: (levels(), Path("out.png").exists()), (2, True), (4, True)),
    ),
    "plot": ("curve.csv --output old.pdf", "os.fsync", 2, lambda: is_new("old.pdf"), False, True),
    "certify": (
        "--ckpt_path c --ebno_db 1:4:1 --frames 9 --output out.json",
        *("onn_polar.theory.certificate._point", 3, levels, 2, 4),
    ),
    "study": (
        "--config study.yaml --output out",
        *(STEP, 6),
        lambda: (
            len(list(Path("out").rglob("measured.json"))),
            step("out/runs/tuned/b16_seed0/version_0/last.ckpt"),
        ),
        *((1, 2), (2, 4)),
    ),
    "example": (
        "--frames 100 --test_frames 10 --max_steps 4 --output out",
        *("onn_polar.ReceiverModule.training_step", 2),
        *(lambda: (len(np.load("out/y.npy")), step("out/version_0/last.ckpt")), (110, 2), (110, 4)),
    ),
    "predict": (
        "--ckpt_path c --input y.npy --soft_output old.npy",
        *("os.fsync", 1, lambda: is_new("old.npy"), False, True),
    ),
    "transmit": (
        "--n 16 --ebno_db 1 --output - --messages old.npy",
        *("os.fsync", 1, lambda: is_new("old.npy"), False, True),
    ),
    "export": (
        "--ckpt_path c --output old.npz",
        "os.fsync",
        1,
        lambda: is_new("old.npz"),
        False,
        True,
    ),
}


def signal_on_call(monkeypatch, target, nth, *numbers):
    function, calls = resolve_name(target), count(1)

    def interrupted(*args, **options):
        for number in numbers if next(calls) == nth else ():
            signal.raise_signal(number)
        return function(*args, **options)

    monkeypatch.setattr(target, interrupted)


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


@pytest.fixture(autouse=True)
def heeded_signals():
    """Whatever the shell that started the tests ignores."""
    defaults = {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: signal.SIG_DFL}
    before = {number: signal.signal(number, handler) for number, handler in defaults.items()}
    yield
    assert {number: signal.signal(number, each) for number, each in before.items()} == defaults


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE"])
@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_under_every_stop(cli, checkpoint, monkeypatch, name, stop):
    options, target, nth, kept, when_stopped, when_whole = TABLE[name]
    shutil.copy(checkpoint, "c")
    np.save("y.npy", np.full((3, 16), -1.0))
    old = dict.fromkeys(["old.npy", "old.npz", "old.pdf"], "old")
    for path, text in {"study.yaml": STUDY, "curve.csv": "1,0.1", **old}.items():
        Path(path).write_text(text)
    number = getattr(signal, stop)
    with monkeypatch.context() as patch, closed_pipe() as pipe:
        if stop == "SIGPIPE":
            patch.setattr("sys.stdout", pipe)
        else:
            signal_on_call(patch, target, nth, number)
        err = cli(name, *options.split(), status=128 + number).err
    assert "Traceback" not in err
    assert kept() == (when_whole if stop == "SIGPIPE" else when_stopped)
    assert not list(Path().rglob("*.partial"))


def test_a_real_pipe_and_a_real_hangup(cli, checkpoint):
    test = command("test", "--ckpt_path", checkpoint, "--data.test_size", 9, "--output", "out.json")
    with closed_pipe() as pipe:
        done = subprocess.run(test, stdout=pipe, stderr=subprocess.PIPE, timeout=300)
    assert (done.returncode, done.stderr, levels()) == (141, b"", 11)
    fit = command("fit", *TINY, "--trainer.max_steps", 10**7)
    with subprocess.Popen(fit, stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if line.startswith("step"))
        run.send_signal(signal.SIGHUP)
        err = run.communicate(timeout=120)[1]
    assert run.returncode == 129
    assert f"saved at step {step(LAST):,}." in err


def test_help_into_a_closed_pipe(monkeypatch):
    with closed_pipe() as pipe, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", pipe)
        assert main(["--help"]) == 141


def test_fit_stops_once_nobody_reads_its_progress(empty_folder, monkeypatch):
    with closed_pipe() as pipe, monkeypatch.context() as patch:
        pipe.reconfigure(line_buffering=True)
        patch.setattr("sys.stderr", pipe)
        assert main(FIT) == 141
    assert step(LAST) == 1


def test_ctrl_c_in_the_last_validation_and_a_second_one(cli, monkeypatch):
    with monkeypatch.context() as patch:
        signal_on_call(patch, "onn_polar.BitwiseONNModule._finish", 2, signal.SIGINT)
        assert "saved at step 8" in cli(*FIT, status=130).err
    signal_on_call(monkeypatch, STEP, 6, signal.SIGINT, signal.SIGINT)
    cli(*FIT, status=130)
    assert step("runs/smoke/version_1/last.ckpt") == 4


def test_nohup_is_respected(cli, monkeypatch):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal_on_call(monkeypatch, STEP, 2, signal.SIGHUP)
    cli(*FIT)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    assert step(LAST) == 8


def test_a_signal_inside_a_finaliser_is_not_lost():
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def wait():
        Finalised()
        for _ in range(2000):
            time.sleep(0.01)

    with pytest.raises(Stopped, match="143"), stopping_on_signals():
        wait()


@pytest.mark.parametrize("name", ["simulate", "test", "certify"])
def test_earlier_results_are_kept_under_a_number(cli, checkpoint, name):
    shutil.copy(checkpoint, "c")
    for path in ("out.json", "out.1.json", "out.png"):
        Path(path).write_text(path)
    assert "out.2.json" in cli(name, *TABLE[name][0].split()).err
    kept = {path.name: path.read_text() for path in Path().glob("out.?.*")}
    plot = {"out.1.png": "out.png"} if name == "simulate" else {}
    assert kept == {"out.1.json": "out.1.json", "out.2.json": "out.json"} | plot
    assert levels() > 1


def test_a_write_protected_output_is_refused(cli):
    Path("old.npy").write_text("old")
    Path("old.npy").chmod(0o444)
    assert "write-protected" in cli("transmit", *TABLE["transmit"][0].split(), status=2).err
    assert not is_new("old.npy")


@pytest.mark.parametrize("logger", [False, True])
def test_two_runs_at_once_get_a_folder_each(empty_folder, logger):
    def run(*callbacks):
        trainer = {"max_steps": 2, "logger": logger, "callbacks": list(callbacks)}
        sizes = {"model": {"width": 8}, "data": {"val_size": 9}}
        return prepare([sizes | {"trainer": trainer}], None)

    class Overtaken(Callback):
        def setup(self, *_, **__):
            second.fit()

    first, second = run(Overtaken()), run()
    first.fit()
    assert [each.path.parent.name for each in (first, second)] == ["version_0", "version_1"]
    assert {path.parent.name for path in Path("runs").rglob("config.yaml")} == {
        "version_0",
        "version_1",
    }
