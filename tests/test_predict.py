"""`predict` on every file format, and its refusals and warnings."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from conftest import frames, run_process
from scipy.io import loadmat, savemat

from onn_polar import InputError, MLDecoder, PolarCode, load_decoder
from onn_polar.files import frames as frame_files
from onn_polar.files.info_sets import code_from_settings
from onn_polar.workflows import predict

CODE = PolarCode.construct(16, 8)
Y, SENT, _ = (part.numpy() for part in frames(CODE, 600, 5.0))
BITS = MLDecoder(CODE)(Y)
NOISE = 10**-0.25 * np.random.default_rng(1).normal(size=Y.shape)
ML = ["predict", "--decoder", "ml", "--n", 16]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(predict, "_BLOCK_SAMPLES", 16 * 250)
    monkeypatch.setattr(frame_files, "_PIECE", 1000)


def bits_of(result):
    return np.loadtxt(result.out.splitlines(), delimiter=",", ndmin=2)


def save_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = array.T
    with Path(path).open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")


def save_sigmf(path, samples, datatype):
    samples.tofile(Path(path).with_suffix(".sigmf-data"))
    meta = {
        "global": {"core:datatype": datatype, "core:version": "1.0.0"},
        "captures": [],
        "annotations": [],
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
    "complex.txt": lambda p: np.savetxt(p, Y + 1j * NOISE),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_bits(cli, name):
    SAVERS[name](name)
    result = cli(*ML, "--input", name)
    assert np.array_equal(bits_of(result), BITS)
    assert [line.split()[1:3] for line in result.err.splitlines()[:-1]] == [["read", "as"]]


def test_outputs_in_every_format(cli, checkpoint):
    np.save("y.npy", Y)
    decoder = load_decoder(checkpoint, 2)
    readers = {
        "npy": lambda p, _: np.load(p),
        "csv": lambda p, _: np.loadtxt(p, "f4", delimiter=","),
        "mat": lambda p, name: loadmat(p)[name],
    }
    for suffix, read in readers.items():
        outputs = ["--output", f"new/b.{suffix}", "--soft_output", f"s.{suffix}"]
        cli("predict", "--ckpt_path", checkpoint, "--list_size", 2, "--input", "y.npy", *outputs)
        assert np.array_equal(read(f"new/b.{suffix}", "bits"), decoder(Y))
        assert np.array_equal(read(f"s.{suffix}", "soft"), decoder.soft(Y))


def test_standard_input_to_standard_output():
    done = run_process(*ML, "--input", "-", input=" ".join(map(str, Y[:3].ravel())))
    assert np.array_equal(np.loadtxt(done.stdout.splitlines(), delimiter=","), BITS[:3])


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


@pytest.mark.parametrize(("kind", "sign"), [("llr", 1), ("logits", -1)])
def test_llrs_and_logits(cli, checkpoint, kind, sign):
    llr = 2 * Y.astype(float) / 10**-0.5
    llr[0] = np.inf * (1 - 2 * CODE.encode(SENT[0]))
    np.save("llr.npy", sign * llr)
    args = ["predict", "--ckpt_path", checkpoint, "--input", "llr.npy"]
    result = cli(*args, "--input_type", kind, "--ebno_db", 5)
    assert np.array_equal(bits_of(result), [SENT[0], *load_decoder(checkpoint)(Y[1:])])
    assert "16 infinite values" in result.err
    assert "warning" not in result.err
    assert "--ebno_db" in cli(*args, "--input_type", kind, status=2).err
    assert "frame 1, value 1 is" in cli(*args, status=2).err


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


def test_an_input_is_never_overwritten(cli):
    np.save("y.npy", Y)
    np.save("m.npy", SENT[:-1])
    Path("link.npy").symlink_to("y.npy")
    for output in ("./y.npy", "link.npy", "m.npy"):
        assert (
            "also an input"
            in cli(
                *ML, "--input", "y.npy", "--reference", "m.npy", "--output", output, status=2
            ).err
        )
    assert (
        "600 frames, but the reference has 599"
        in cli(*ML, "--input", "y.npy", "--reference", "m.npy", status=2).err
    )


@pytest.mark.parametrize(
    ("samples", "warning"),
    [
        (6.3 * Y, "--input_type llr"),
        (0.1 * Y, "--scale"),
        (1.0 - 2 * CODE.encode(SENT), "noiseless"),
        (frames(CODE, 600, -8.0).y.numpy(), "warning"),
        ((Y + 1j * NOISE) * np.exp(0.5j), "phase error of about 2"),
        (Y + 1j * Y[::-1], "QPSK"),
    ],
)
def test_warnings_about_the_signal(cli, checkpoint, samples, warning):
    np.save("y.npy", samples)
    assert warning in cli("predict", "--ckpt_path", checkpoint, "--input", "y.npy").err


@pytest.mark.parametrize(
    ("sender", "scale", "name", "remedy"),
    [
        ([], -1, "opposite sign", ["--scale", -1]),
        (["--bit_reversed"], 1, "other bit order", ["--bit_reversed", "true"]),
        (["--systematic"], 1, "systematic encoding", ["--systematic"]),
    ],
)
def test_mix_ups_are_named_and_their_remedies_work(cli, checkpoint, sender, scale, name, remedy):
    cli(
        "transmit",
        "--n",
        16,
        "--ebno_db",
        11,
        "--frames",
        200,
        "--output",
        "y.npy",
        "--messages",
        "m.mat",
        *sender,
    )
    np.save("y.npy", scale * np.load("y.npy"))
    args = ["predict", "--ckpt_path", checkpoint, "--input", "y.npy", "--reference", "m.mat"]
    [warning] = [line for line in cli(*args).err.splitlines() if "reference fits" in line]
    assert name in warning
    assert " and " not in warning.replace("llr and logits", "")
    fixed = cli(*args, *remedy)
    assert "Block errors: 0 of 200" in fixed.err
    assert np.array_equal(bits_of(fixed), loadmat("m.mat")["messages"])


@pytest.mark.parametrize(
    ("text", "declared"),
    [
        ("3 5 6 7", "indices"),
        ("# positions\nindex\n4\n6\n7\n8\n", "indices1"),
        ("0,0,0,1,0,1,1,1", "info_mask"),
        ("00010111", "info_mask"),
        ("1.0\n1.0\n1.0\n0.0\n1.0\n0.0\n0.0\n0.0", "frozen_mask"),
        ("8\nawgn\n0.79\n7 6 5 3 4 2 1 0\n", "aff3ct"),
    ],
)
def test_information_sets_from_files(tmp_path, text, declared):
    (tmp_path / "set.txt").write_text(text)
    for name in (declared, None):
        assert code_from_settings(
            8, 4, info_set=str(tmp_path / "set.txt"), info_set_format=name
        ).info_set == [3, 5, 6, 7]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2 4 5", "info_set_format to one of indices, indices1"),
        ("n/a,5,6,7", "line 1, column 1"),
        ("about 3,5,6,7", "line 1, column 1"),
        ("8\nawgn\n0.79\n7 6 5 3 4 2 1 0", "give k"),
        ("3 9", "neither"),
        ("3.5 7", "whole"),
    ],
)
def test_an_unclear_information_set_is_refused(tmp_path, text, cause):
    (tmp_path / "set.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        code_from_settings(8, info_set=str(tmp_path / "set.txt"))


def test_a_bit_reversed_set_gets_a_warning(cli, checkpoint):
    np.save("y.npy", Y)
    assert (
        "looks bit-reversed"
        in cli(*ML, "--input", "y.npy", "--info_set", 3, 5, 7, 9, 11, 13, 14, 15).err
    )
    assert "warning" not in cli(*ML, "--input", "y.npy", "--info_set", *CODE.info_set).err
    shutil.copy(checkpoint, "c.ckpt")
    assert (
        "contradict"
        in cli("predict", "--ckpt_path", "c.ckpt", "--input", "y.npy", "--k", 7, status=2).err
    )
