"""No command, and no two commands at once, lose a user's file."""

import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.commands import STUDY, TINY
from support.signals import posix

from onn_polar import InputError, read_results
from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.locks import partial_path
from onn_polar.workflows.simulate import simulate

FIT = f"fit {' '.join(TINY)} --trainer.max_steps 2 --trainer.val_check_interval 1"
COMMANDS = {
    "predict --ckpt_path c --input y.npy --output a.csv --soft_output b.mat": "a.csv b.mat",
    "transmit --n 16 --ebno_db 1 --output a.npy --messages b.npy": "a.npy b.npy",
    "export --ckpt_path c --output a.npz": "a.npz",
    "validate --ckpt_path c --data.val_size 9 --output a.csv": "a.csv",
    "certify --ckpt_path c --ebno_db 1 2 --frames 9 --output a.json": "a.json",
    "simulate --decoders ml --n 16 --ebno_db 1 2 --output a.csv --plot": (
        "a.csv a.csv.unfinished.json"
    ),
    "study --config study.yaml --output out": "out/study.json",
    "example --frames 100 --test_frames 10 --max_steps 2 --output out": (
        "out/y.npy out/messages.npy out/results.csv out/results.png"
    ),
    f"{FIT} --trainer.logger=TensorBoardLogger --trainer.logger.save_dir=. "
    "--trainer.logger.name=out --trainer.logger.version=v": "out/v/last.ckpt out/v/config.yaml",
}


@pytest.fixture
def as_on_windows(monkeypatch):
    """A file that this process has open or mapped can be neither renamed nor replaced."""

    def in_use():
        names = Path("/proc/self/maps").read_text().split()
        for descriptor in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                names.append(str(descriptor.readlink()))
        return names

    def strict(rename):
        def checked(*paths):
            assert not {os.path.realpath(path) for path in paths}.intersection(in_use())
            rename(*paths)

        return checked

    for name in ("rename", "replace") if sys.platform == "linux" else ():
        monkeypatch.setattr(os, name, strict(getattr(os, name)))


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
def test_every_command_keeps_the_earlier_files(
    cli, checkpoint, no_study_figures, short_fits, as_on_windows, command
):
    shutil.copy(checkpoint, "c")
    np.save("y.npy", np.full((3, 16), -1.0))
    Path("study.yaml").write_text(STUDY.replace("[8, 16]", "[8]"))
    paths = list(map(Path, COMMANDS[command].split()))
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    cli(*command.split())
    kept = {path: path.read_text() for path in Path().rglob("*.[0-9].*") if "tfev" not in path.name}
    assert kept == {path.with_stem(f"{path.stem}.1"): path.name for path in paths}
    assert paths[0].stat().st_size > len(paths[0].name)
    assert not list(Path().rglob(".*"))


@pytest.mark.parametrize("resume", [False, True])
def test_a_second_simulation_of_one_file_is_refused_while_the_first_runs(resume):
    options = {"n": 16, "max_frames": 50, "output": "r.csv", "plot": [], "resume": resume}
    second = []

    def meanwhile(_):
        if not second:
            with ThreadPoolExecutor(1) as pool:
                second.append(pool.submit(simulate, ["sc"], ebno_db=5, **options).exception())

    simulate(["ml"], ebno_db=[1, 2], progress=meanwhile, **options)
    assert isinstance(second[0], InputError)
    assert "another command is writing r.csv" in str(second[0])
    assert [row["ebno_db"] for row in read_results("r.csv")] == [1, 2]


@posix
@pytest.mark.parametrize("frames", [20, 5000], ids=["when it is flushed", "when it is written"])
def test_a_full_disk_names_the_file_and_leaves_the_earlier_pair(cli, frames):
    import resource

    send = "transmit --n 16 --ebno_db 1 --output y.npy --messages m.npy --frames"
    cli(send, frames)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    # There is room for the messages, and none for the samples.
    resource.setrlimit(resource.RLIMIT_FSIZE, (40 * frames, limits[1]))
    try:
        err = cli(send, frames, "--seed", 1, status=2).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert err.startswith("error: y.npy: ")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_fit_clears_the_folder_of_a_killed_run(cli):
    killed = Path("runs/smoke/version_0")
    killed.mkdir(parents=True)
    (killed / ".last.ckpt.onn-polar.lock").touch()
    partial_path(killed / "last.ckpt").write_text("half")
    cli(*FIT.split())
    assert not list(killed.iterdir())
    assert read_checkpoint("runs/smoke/version_1/last.ckpt").step == 2
