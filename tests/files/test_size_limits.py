"""A small file that unpacks to a large one takes no more memory than it needs."""

import gzip
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import torch
from scipy.io import savemat

from onn_polar import InputError, read_frames
from onn_polar.files.samples import formats

Y = np.random.default_rng(0).normal(size=(4, 16))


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
