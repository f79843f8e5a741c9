"""Frames in every file format give the same bits, and a damaged file is refused."""

import bz2
import gzip
import json
import lzma
import tarfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import torch
from scipy.io import mmwrite, savemat
from support.commands import bits_of
from support.samples import BITS, CODE, ML, NOISE, SENT, Y

from onn_polar import read_frames

pytestmark = pytest.mark.usefixtures("small_blocks")


def save_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = array.T
    with Path(path).open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")


def save_v73_cells(path):
    save_v73(path)
    with h5py.File(path, "r+") as file:
        rows = [file.create_dataset(f"#refs#/{i}", data=y[:, None]).ref for i, y in enumerate(Y)]
        file.create_dataset("y", data=[rows], dtype=h5py.ref_dtype).attrs["MATLAB_class"] = "cell"


def cells_of(items):
    cells = np.empty(len(items), object)
    cells[:] = list(items)
    return cells


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/y", data=Y, compression="gzip")
        file["run/sent"], file["snr"], file["note"] = CODE.encode(SENT), 5.0, "text"


def save_sheets(path, **sheets):
    book = openpyxl.Workbook()
    book.active.append(["Taken at", 5, "dB"])
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in [["Capture 3"], [], *rows.tolist()]:
            sheet.append(row)
    book.save(path)


def save_packed(path, module):
    SAVERS[inner := Path(path).stem](inner)
    Path(path).write_bytes(module.compress(Path(inner).read_bytes()))


def save_with_headers(path):
    Path("raw.dat").write_bytes(b"".join(b"header" + part.tobytes() for part in np.split(Y, 3)))
    captures = [{"core:sample_start": 3200 * i, "core:header_bytes": 6} for i in range(3)]
    fields = {"core:datatype": "rf32_le", "core:version": "1.2.0", "core:dataset": "raw.dat"}
    Path(path).write_text(json.dumps({"global": fields, "captures": captures, "annotations": []}))


def save_archive(path, *names):
    with tarfile.open(path, "w") as archive:
        for name in names:
            save_sigmf(name, Y, "rf32_le")
            for suffix in (".sigmf-data", ".sigmf-meta"):
                archive.add(name + suffix, f"{name}/{name}{suffix}")


def save_sigmf(path, samples, datatype, annotations=(), offset=0):
    samples.tofile(Path(path).with_suffix(".sigmf-data"))
    meta = {
        "global": {"core:datatype": datatype, "core:version": "1.0.0", "core:offset": offset},
        "captures": [],
        "annotations": list(annotations),
    }
    Path(path).with_suffix(".sigmf-meta").write_text(json.dumps(meta))


SAVERS = {
    "plain.npy": lambda p: np.save(p, Y),
    "big_endian_columns.npy": lambda p: np.save(p, Y.T.astype(">f8")),
    "batch_axes.npy": lambda p: np.save(p, Y.reshape(6, 1, 100, 16)),
    "vector.npy": lambda p: np.save(p, Y.reshape(-1, 1)),
    "with_messages.npz": lambda p: np.savez(
        p, m=SENT, x=CODE.encode(SENT), y=Y, snr=5, note={"a": 1}
    ),
    "tensor.pt": lambda p: torch.save(torch.tensor(Y, requires_grad=True), p),
    "rows.pt": lambda p: torch.save(list(torch.tensor(Y)), p),
    "unnamed.npz": lambda p: np.savez(p, *Y),
    "part.sigmf-meta": lambda p: save_sigmf(
        p, Y, "rf32_le", [{"core:sample_start": 500, "core:sample_count": Y.size}], 500
    ),
    "dict.pt": lambda p: torch.save({"step": 3, "rx": {"y": torch.tensor(Y)}}, p),
    "columns.mat": lambda p: savemat(p, {"y": Y.T, "note": "text", "N": 16}),
    "pages.mat": lambda p: savemat(p, {"run": {"y": Y.T.reshape(16, 100, 6, order="F")}}),
    "v73.mat": lambda p: save_v73(p, y=Y),
    "v73_complex.mat": lambda p: save_v73(
        p, y=np.rec.fromarrays([Y.T, NOISE.T], names="real,imag")
    ),
    "sink.f32": lambda p: Y.tofile(p),
    "sink.cfile": lambda p: (Y + 1j * NOISE).astype("<c8").tofile(p),
    "capture.sigmf-meta": lambda p: save_sigmf(p, (Y + 1j * NOISE).astype("<c8"), "cf32_le"),
    "capture.sigmf-data": lambda p: save_sigmf(p, Y.astype(">f4"), "rf32_be"),
    "table.txt": lambda p: np.savetxt(p, Y, header="received"),
    "text.mat": lambda p: np.savetxt(p, Y),
    "frames_last.mat": lambda p: savemat(p, {"y": Y.reshape(100, 6, 16, order="F")}),
    "cells.mat": lambda p: savemat(p, {"y": cells_of(Y), "names": cells_of(["a", "b"])}),
    "v73_cells.mat": save_v73_cells,
    "run.h5": save_hdf5,
    "book.xlsx": lambda p: save_sheets(p, rx=Y),
    "columns.json": lambda p: Path(p).write_text(json.dumps(Y.T.tolist())),
    "printed.txt": lambda p: Path(p).write_text(np.array2string(Y, threshold=Y.size)),
    "table.txt.gz": lambda p: save_packed(p, gzip),
    "plain.npy.xz": lambda p: save_packed(p, lzma),
    "sink.f32.bz2": lambda p: save_packed(p, bz2),
    "sink.f64": lambda p: Y.astype(float).tofile(p),
    "aff3ct.chn": lambda p: Path(p).write_bytes(np.uint32(Y.shape).tobytes() + Y.tobytes()),
    "headers.sigmf-meta": save_with_headers,
    "archive.sigmf": lambda p: save_archive(p, "a"),
    "complex.txt": lambda p: np.savetxt(p, Y + 1j * NOISE),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_bits(cli, name):
    SAVERS[name](name)
    result = cli(*ML, "--input", name)
    assert np.array_equal(bits_of(result), BITS)
    assert [line.split()[1:3] for line in result.err.splitlines()[:-1]] == [["read", "as"]]


@pytest.mark.parametrize(("name", "gain"), [("y.i8", 32), ("y.i16", 4000), ("y.i32", 1e6)])
def test_raw_integers(name, gain):
    whole = (gain * Y).clip(-3 * gain, 3 * gain).astype(f"int{name[3:]}")
    whole.tofile(name)
    assert np.array_equal(read_frames(name, 16), whole)


@pytest.mark.parametrize("name", ["sent.u8", "sent.bin"])
def test_messages_as_one_byte_a_bit(name):
    SENT.tofile(name)
    assert np.array_equal(read_frames(name, 8, input_type="bits"), SENT)


def test_columns_and_sheets_can_be_chosen(cli):
    np.save("wide.npy", np.c_[np.arange(16) % 3, Y[:16]])
    assert "or pick --columns" in cli(*ML, "--input", "wide.npy", status=2).err
    assert np.array_equal(bits_of(cli(*ML, "--input", "wide.npy", "--columns", "2:17")), BITS[:16])
    save_sheets("two.xlsx", a=Y[:3], b=Y[3:5])
    assert "choose one with --key" in cli(*ML, "--input", "two.xlsx", status=2).err
    assert np.array_equal(bits_of(cli(*ML, "--input", "two.xlsx", "--key", "b")), BITS[3:5])


def test_a_truncated_array_is_not_passed_over_for_another(cli):
    np.savez("near.npz", y=Y.ravel()[:-3], x=np.sign(Y))
    assert "'y' [9597] of near.npz is truncated" in cli(*ML, "--input", "near.npz", status=2).err


def test_empty_frames_get_a_warning(cli):
    with h5py.File("part.h5", "w") as file:
        file.create_dataset("run/y", (200, 16), "f4")[:20] = Y[:20]
    assert "180 frames are all zeros" in cli(*ML, "--input", "part.h5", "--key", "/run/y").err


def test_offset_scale_and_a_declared_format(cli):
    np.r_[np.zeros(1203), Y.ravel() / 64].astype("f4").tofile("sink.bin")
    assert "--format" in cli(*ML, "--input", "sink.bin", status=2).err
    result = cli(*ML, "--input", "sink.bin", "--format", "float32", "--offset", 1203, "--scale", 64)
    assert np.array_equal(bits_of(result), BITS)
    assert "warning" not in result.err


def test_square_arrays_are_rows_except_from_matlab(cli):
    np.save("square.npy", Y[:16])
    savemat("square.mat", {"y": Y[:16].T})
    assert np.array_equal(bits_of(cli(*ML, "--input", "square.npy")), BITS[:16])
    assert "--layout" in cli(*ML, "--input", "square.mat", status=2).err
    assert np.array_equal(
        bits_of(cli(*ML, "--input", "square.mat", "--layout", "columns")), BITS[:16]
    )


def _cut(name, size):
    SAVERS[name](name)
    Path(name).write_bytes(Path(name).read_bytes()[:-size])


@pytest.mark.parametrize(
    ("name", "save", "cause"),
    [
        ("sink.f32", lambda p: _cut(p, 2), "truncated"),
        ("sink.f32", lambda p: _cut(p, 12), "599 whole frames are followed by 13"),
        ("plain.npy", lambda p: _cut(p, 64), "truncated"),
        ("with_messages.npz", lambda p: _cut(p, 64), "cannot read"),
        ("columns.mat", lambda p: _cut(p, 999), "cannot read"),
        ("tensor.pt", lambda p: _cut(p, 64), "cut short"),
        ("capture.sigmf-data", lambda p: _cut(p, 1), "truncated"),
        (
            "late_nan.npy",
            lambda p: np.save(p, np.r_[Y, [[1, np.nan] * 8]]),
            "frame 601, value 2 is NaN",
        ),
        ("bits.npy", lambda p: np.save(p, CODE.encode(SENT)), "hard 0/1 bits"),
        ("length_20.npy", lambda p: np.save(p, Y.reshape(-1, 20)), "frame length 16"),
        ("empty.npy", lambda p: np.save(p, Y[:0]), "no frames"),
        ("two.npz", lambda p: np.savez(p, a=Y, b=-Y), "(a, b); choose one with --key"),
        ("table.txt.gz", lambda p: _cut(p, 99), "truncated"),
        ("run.h5", lambda p: _cut(p, 99), "truncated"),
        ("book.xlsx", lambda p: _cut(p, 99), "cannot read"),
        ("aff3ct.chn", lambda p: _cut(p, 64), "truncated"),
        ("aff3ct.chn", lambda p: _cut(p, Y.nbytes // 2), "truncated"),
        ("y.tar", lambda p: save_archive(p, "a"), "tar archive"),
        ("two.sigmf", lambda p: save_archive(p, "a", "b"), "several recordings"),
        (
            "short.sigmf-meta",
            lambda p: save_sigmf(p, Y, "rf32_le", [{"core:sample_start": 9601}]),
            "annotations go on past",
        ),
        ("offset.u8", lambda p: (128 + 30 * Y).astype("u1").tofile(p), "unsigned"),
        (
            "twice.npy",
            lambda p: np.save(p, Y) or Path(p).write_bytes(2 * Path(p).read_bytes()),
            "repeated np.save",
        ),
        ("iq.npy", lambda p: np.save(p, Y[:32].reshape(16, 16, 2)), "I and Q"),
        ("y.mtx", lambda p: mmwrite(p, Y), "Matrix Market"),
        ("object.pt", lambda p: torch.save(CODE, p), "could run code"),
    ],
)
def test_a_refused_input_leaves_the_old_output_alone(cli, name, save, cause):
    save(name)
    Path("out.csv").write_text("old")
    before = set(Path().iterdir())
    assert cause in cli(*ML, "--input", name, "--output", "out.csv", status=2).err
    assert cli(*ML, "--input", name, status=2).out == ""
    assert (Path("out.csv").read_text(), set(Path().iterdir())) == ("old", before)
