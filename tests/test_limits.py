"""Input past a limit, and a machine that fails or differs, give a message and never a hang."""

import gzip
import os
import re
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import torch
from conftest import TINY, run_process
from scipy.io import savemat

from onn_polar import InputError, read_frames
from onn_polar.files.config import load_yaml, read_config
from onn_polar.files.samples import formats

pytestmark = pytest.mark.usefixtures("empty_folder")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX limits")
SHORT = ["fit", *TINY, "--trainer.max_steps", 3]
Y = np.random.default_rng(0).normal(size=(4, 16))


def run_python(script, **environment):
    options = {
        "capture_output": True,
        "text": True,
        "timeout": 300,
        "env": os.environ | environment,
    }
    done = subprocess.run([sys.executable, "-c", script], **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def growing(levels, copies):
    lines = (f"k{i + 1}: &k{i + 1} [{', '.join([f'*k{i}'] * copies)}]" for i in range(levels))
    return "\n".join(["k0: &k0 [0]", *lines])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (growing(30, 3), "20,000 values"),
        (growing(40, 1), "32 levels"),
        ("bits: " + "{a: " * 5000 + "}" * 5000, "32 levels"),
        ("bits: &loop [1, [*loop]]", r"\*loop is inside"),
        ("# a note\n" * 200_000, "1,048,576"),
    ],
    ids=["aliases", "chain", "nested", "loop", "long"],
)
def test_a_config_past_a_limit_is_refused_by_every_way_in(cli, text, cause):
    Path("big.yaml").write_text(text)
    Path("outer.yaml").write_text("model: big.yaml")
    for args in (
        ["fit", "--config", "big.yaml"],
        ["fit", "--data", "big.yaml"],
        ["fit", "--config", "outer.yaml"],
        ["study", "--config", "big.yaml", "--output", "out"],
    ):
        [line] = cli(*args, status=2).err.splitlines()
        assert re.search(cause, line), args


def test_a_config_is_refused_before_the_slow_imports():
    Path("big.yaml").write_text(growing(30, 3))
    script = """
import sys
from onn_polar.cli.main import main
for command in (["fit"], ["test", "--ckpt_path=c"], ["study", "--output=out"]):
    print(main([*command, "--config=big.yaml"]), "torch" in sys.modules)
"""
    assert run_python(script) == "2 False\n" * 3


def test_a_deep_flag_is_refused_and_ordinary_aliases_are_not(cli):
    assert "32 levels" in cli(*SHORT, "--model.bits", "[" * 900 + "a" + "]" * 900, status=2).err
    assert load_yaml("a: &a {x: 1}\nb: {<<: *a, y: 2}")["b"] == {"x": 1, "y": 2}


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("Prüfung", "cp1252"),
        ("März", "cp1252"),
        ("été", "utf-8"),
        ("测试结果", "gbk"),
        ("año", "utf-16"),
    ],
)
def test_a_configs_letters_survive_its_encoding(word, encoding):
    Path("c.yaml").write_bytes(f"trainer:\r\n  default_root_dir: runs/{word}\r\n".encode(encoding))
    assert read_config("c.yaml") == {"trainer": {"default_root_dir": f"runs/{word}"}}


@pytest.mark.parametrize("shape", [(2**26,), (2**22, 16), (2**13, 2**13)])
def test_an_array_that_is_not_chosen_is_never_held(shape):
    np.savez_compressed("y.npz", spare=np.zeros(shape, np.int8), y=Y)
    read_frames("y.npz", 16)
    tracemalloc.start()
    found = read_frames("y.npz", 16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(found, Y.astype("f4"))
    assert peak < 2**24


def _hdf5(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("y", values.shape, "f8", fillvalue=-1, compression="gzip")


def _zipped(path, values):
    torch.save(torch.from_numpy(values), "plain.pt")
    with zipfile.ZipFile("plain.pt") as plain, zipfile.ZipFile(path, "w", 8) as packed:
        for name in plain.namelist():
            packed.writestr(name, plain.read(name))


def _sheet(path, values):
    openpyxl.Workbook().save(path)
    with zipfile.ZipFile(path, "a", 8) as archive:
        archive.writestr("xl/sharedStrings.xml", values.tobytes())


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("y.npz", np.savez_compressed),
        ("y.mat", lambda path, y: savemat(path, {"y": y}, do_compression=True)),
        ("y.f64.gz", lambda path, y: Path(path).write_bytes(gzip.compress(y.tobytes()))),
        ("y.h5", _hdf5),
        ("y.pt", _zipped),
        ("y.xlsx", _sheet),
    ],
)
def test_a_file_that_unpacks_past_the_limit(monkeypatch, name, save):
    monkeypatch.setattr(formats, "_FREE_BYTES", 2**20)
    save(name, np.full((2**16, 16), -1.0))
    with pytest.raises(InputError, match="unpacks to over"):
        read_frames(name, 16)


@posix
def test_forked_workers_decode_after_their_parent_has():
    script = """
import multiprocessing, torch
from onn_polar import *
code = PolarCode.construct(16, 8)
y = torch.randn(20_000, 16)
def decode(_):
    return [kind(code)(y, 1.0).numpy().tobytes() for kind in (SCDecoder, MLDecoder)]
own = decode(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(decode, range(2)) == [own] * 2
options = {"num_workers": 1, "multiprocessing_context": "fork"}
assert list(torch.utils.data.DataLoader([0], collate_fn=decode, **options)) == [own]
print("decoded")
"""
    assert run_python(script) == "decoded\n"


def test_decoding_needs_no_folder_for_its_cache_and_no_binary_output():
    np.save("y.npy", -np.ones((1, 16)))
    script = """
import contextlib, io
from numba.core import caching
caching.CacheImpl._locator_classes = []
from onn_polar.cli.main import main
with contextlib.redirect_stdout(io.StringIO()) as notebook:
    assert main("predict --decoder sc-minsum --n 16 --input y.npy".split()) == 0
print(notebook.getvalue(), end="")
"""
    assert run_python(script) == "0,0,0,0,0,0,0,1\n"


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_running_out_of_memory_is_one_line(cli, monkeypatch, allocate):
    monkeypatch.setattr("onn_polar.BitwiseONNModule.training_step", lambda *_: allocate(2**58))
    assert cli(*SHORT, status=2).err.splitlines()[-1].startswith("error: out of memory")


TROUBLE = """
import errno, os
from lightning.pytorch import Callback
from tensorboard.summary.writer.record_writer import RecordWriter

class DeadRank(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_rank and trainer.global_step:
            os._exit(0)

class FullDisk(Callback):
    def on_train_batch_start(self, *_):
        def fail(*_):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        RecordWriter.write = fail
"""


@posix
@pytest.mark.parametrize(
    ("kind", "devices", "cause"), [("DeadRank", 2, "has died"), ("FullDisk", 1, "No space left")]
)
def test_a_dead_rank_and_a_full_disk_under_tensorboard(kind, devices, cause):
    Path("failing.py").write_text(TROUBLE)
    done = run_process(*SHORT, f"--trainer.callbacks+=failing.{kind}", "--trainer.devices", devices)
    assert done.returncode == 2, done.stderr
    assert cause in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_fit_names_its_device_and_a_gpu_that_torch_cannot_use(cli, monkeypatch):
    monkeypatch.setattr("torch.backends.cuda.is_built", lambda: False)
    monkeypatch.setattr("lightning.pytorch.accelerators.MPSAccelerator.is_available", lambda: True)
    for driver in (None, "nvidia-smi"):
        monkeypatch.setattr("shutil.which", lambda _, found=driver: found)
        err = cli(*SHORT, "--trainer.accelerator", "auto").err
        assert "Device: the CPU" in err
        assert ("install a CUDA build" in err) == bool(driver)
