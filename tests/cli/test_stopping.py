"""Every command keeps its finished work when it is stopped, and never replaces earlier work."""

import errno
import re
import shutil
import signal
import subprocess
import time
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support.commands import STUDY, TINY, command, last_ckpt
from support.links import captured
from support.signals import closed_pipe, posix, signal_on_call

from onn_polar import read_results
from onn_polar.cli.main import COMMANDS, main
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.stopping import Stopped, stopping_on_signals

pytestmark = [posix, pytest.mark.usefixtures("heeded_signals")]
FIT = ["fit", *TINY, "--trainer.max_steps", "8", "--trainer.val_check_interval", "4"]
STEP, COUNT = (f"onn_polar.BitwiseONNModule.{name}" for name in ("training_step", "_count"))


def step(path):
    return read_checkpoint(path).step


def levels(path="out.json"):
    return len({row["ebno_db"] for row in read_results(path)})


def is_new(path):
    return Path(path).read_bytes() != b"old"


WRITES_OLD_NPY = "os.fsync", 1, lambda: is_new("old.npy"), False, True
# The options; the function on whose nth call the signal comes; and a measure of what is kept, with
# its value after that signal and after a whole run.
TABLE = {
    "fit": (" ".join(FIT[1:]), STEP, 5, lambda: step(last_ckpt()), 5, 8),
    "validate": ("--ckpt_path c --data.val_size 9 --output out.json", COUNT, 3, levels, 2, 7),
    "test": ("--ckpt_path c --data.test_size 9 --output out.json", COUNT, 3, levels, 2, 11),
    "simulate": (
        "--decoders ml c --ebno_db 1:4:1 --max_frames 9 --output out.json",
        *("onn_polar.evaluation.counting.count", 3),
        *(lambda: (levels(), Path("out.png").exists()), (2, True), (4, True)),
    ),
    "plot": ("curve.csv --output old.pdf", "os.fsync", 1, lambda: is_new("old.pdf"), False, True),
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
    "design": (
        "--data.channel ising --n 16 --k 4 --max_frames 9 --output code.yaml --plot old.pdf",
        *("os.fsync", 1, lambda: (Path("code.yaml").exists(), is_new("old.pdf"))),
        *((False, False), (True, True)),
    ),
    "predict": ("--ckpt_path c --input y.npy --soft_output old.npy", *WRITES_OLD_NPY),
    "transmit": ("--n 16 --ebno_db 1 --output - --messages old.npy", *WRITES_OLD_NPY),
    "probe": ("--symbols 99 --output old.npy", *WRITES_OLD_NPY),
    "send": ("--input y.npy --n 64 --output old.npy", *WRITES_OLD_NPY),
    "receive": ("--ckpt_path r --input rx.npy --n 64 --output old.npy", *WRITES_OLD_NPY),
    "detect": ("--ckpt_path r --input rx.npy --sync false --output old.npy", *WRITES_OLD_NPY),
    "export": (
        "--ckpt_path c --output old.npz",
        "os.fsync",
        1,
        lambda: is_new("old.npz"),
        False,
        True,
    ),
}


# `probe` and `send` print nothing to standard output.
# SIGHUP shares SIGTERM's handler, of which `fit` has one, and the other commands another.
@pytest.mark.parametrize(
    ("name", "stop"),
    [
        *product(COMMANDS, ["SIGINT", "SIGTERM"]),
        *((name, "SIGPIPE") for name in COMMANDS if name not in ("probe", "send")),
        ("fit", "SIGHUP"),
        ("simulate", "SIGHUP"),
    ],
)
def test_every_command_under_every_stop(
    cli, checkpoint, audio_receiver, no_study_figures, monkeypatch, name, stop
):
    options, target, nth, kept, when_stopped, when_whole = TABLE[name]
    shutil.copy(checkpoint, "c")
    np.save("y.npy", np.full((3, 16), -1.0))
    if "rx.npy" in options:
        shutil.copy(audio_receiver, "r")
        cli("send --input y.npy --n 64 --output tx.npy")
        np.save("rx.npy", captured(np.load("tx.npy"), 6))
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
    assert not list(Path().rglob(".*"))


@pytest.mark.slow
def test_real_pipes():
    """Only a process of its own reads a real standard input, and flushes its output as it ends."""
    args = ["--decoder=ml", "--n=16", "--crc=crc6", "--k=2", "--input=-", "--crc_output=ok.csv"]
    options = {"input": "0.9 " * 48, "stderr": subprocess.PIPE, "text": True, "timeout": 300}
    with closed_pipe() as pipe:
        done = subprocess.run(command("predict", *args), stdout=pipe, **options)
    assert done.returncode == 141
    assert not re.search("Traceback|BrokenPipe", done.stderr)
    assert Path("ok.csv").read_text().split() == ["1"] * 3


def test_a_waveform_into_a_closed_pipe(monkeypatch):
    with closed_pipe() as pipe, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", pipe)
        assert main(["probe", "--symbols=99999", "--output=-"]) == 141


def test_help_into_a_closed_pipe(monkeypatch):
    with closed_pipe() as pipe, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", pipe)
        assert main(["--help"]) == 141


def test_a_closed_pipe_as_windows_reports_it(monkeypatch):
    def invalid(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    with closed_pipe() as pipe, monkeypatch.context() as patch:
        patch.setattr(pipe, "write", invalid)
        patch.setattr("sys.stdout", pipe)
        assert main(["--help"]) == 141


def test_fit_stops_once_nobody_reads_its_progress(monkeypatch):
    with closed_pipe() as pipe, monkeypatch.context() as patch:
        pipe.reconfigure(line_buffering=True)
        patch.setattr("sys.stderr", pipe)
        assert main(FIT) == 141
    assert step(last_ckpt()) == 1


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
