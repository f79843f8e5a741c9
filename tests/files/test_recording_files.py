"""Reading a recording, in every format and in bounded memory."""

import io
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.io import savemat
from support.recordings import CODE, coded, read, through

from onn_polar.files.checkpoints.reader import read_checkpoint
from onn_polar.files.samples.codecs import CODECS, through_codec
from onn_polar.files.samples.frames import FrameReader

WRITERS = {
    "y.npy": lambda y: np.save("y.npy", y),
    "flat.npy": lambda y: np.save("flat.npy", y.ravel()),
    "rows.npy": lambda y: np.save("rows.npy", y.reshape(len(y), -1)),
    "time.npy": lambda y: np.save("time.npy", y.reshape(len(y) * 64, -1)),
    "y.npz": lambda y: np.savez("y.npz", y=y, rate=8000),
    "y.mat": lambda y: savemat("y.mat", {"y": y}),
    "y.pt": lambda y: torch.save(torch.from_numpy(y), "y.pt"),
    "y.csv": lambda y: np.savetxt("y.csv", y.reshape(len(y), -1), delimiter=","),
    "time.txt": lambda y: np.savetxt("time.txt", y.reshape(len(y) * 64, -1)),
    "y.f32": lambda y: y.tofile("y.f32"),
}


@pytest.mark.parametrize("frames", [64, 90])
@pytest.mark.parametrize("values", [1, 3])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_frames(name, values, frames):
    y, messages = coded(frames)
    y = np.stack([y, -2 * y, y**2][:values], axis=2)
    WRITERS[name](y)
    layout = "rows" if name == "y.mat" and frames == 64 else None
    columns = f"1:{values}" if name.startswith("time") and values > 1 else None
    recording = read(received=name, messages=messages, layout=layout, columns=columns)
    found = recording.take([frames - 1, 3])
    assert (len(recording), recording.values, found.scrambler) == (frames, values, None)
    assert np.array_equal(found.y.view(2, 64, values), y[[-1, 3]])
    assert np.array_equal(found.messages, messages[[-1, 3]])


def test_columns_integers_complex_values_and_one_file_for_both():
    y, messages = coded()
    savemat("both.mat", {"y": (1000 * y).astype(np.int16).T, "u": messages.T})
    found = read(received="both.mat", messages="both.mat").take([5])
    assert np.array_equal(found.y[0], (1000 * y[5]).astype(np.int16))
    (y * (0.6 - 0.8j)).astype(np.complex64).tofile("y.cf32")
    recording = read(received="y.cf32", sent=CODE.encode(messages).ravel())
    assert (recording.values, recording.capture.is_complex, recording.is_coded) == (2, True, True)
    np.testing.assert_allclose(recording.take([5]).y[0], np.outer(y[5], [0.6, -0.8]), atol=1e-6)


def test_memory_does_not_grow_with_a_piped_table(monkeypatch):
    monkeypatch.setattr("onn_polar.files.samples.shapes.PIECE", 2**12)
    monkeypatch.setattr("onn_polar.files.samples.table._BLOCK_CHARACTERS", 2**14)
    peaks = []
    for rows in (2**13, 2**13, 2**16):
        text = "".join(f"{row},{(-1) ** row}.5,\n" for row in range(rows)).encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
        tracemalloc.start()
        assert sum(block.size for block in FrameReader("-", 16)) == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_bits_on_one_line():
    bits = np.random.default_rng(0).integers(2, size=30_000)
    Path("x.txt").write_text("".join(map(str, bits)))
    assert np.array_equal(
        read(received=through(bits), sent="x.txt").stretch(0, 468)[1].ravel(), bits[: 468 * 64]
    )


def test_memory_does_not_grow_with_the_recording():
    peaks = []
    for frames in (40_000, 200_000):
        for name, values in zip(("y.npy", "m.npy"), coded(frames), strict=True):
            np.save(name, values)
        read(received="y.npy", messages="m.npy")  # a kernel's first use takes memory too
        tracemalloc.start()
        assert len(read(received="y.npy", messages="m.npy")) == frames
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("codec", CODECS)
def test_a_codec_distorts_a_signal_and_keeps_it_in_place(codec):
    signal = np.random.default_rng(0).choice(np.int16([-6000, 6000]), 20_000)
    y = through_codec(signal, codec).astype(float)
    assert np.correlate(y, signal[300:-300]).argmax() == 300
    assert np.mean(y * signal <= 0) > 0.03


def test_one_table_holds_both_ends_of_the_link():
    y, messages = coded(40)
    table = np.c_[np.arange(y.size) / 8, CODE.encode(messages).ravel(), y.ravel()]
    np.savetxt("scope.csv", table, delimiter=",", header="Time,CH1,CH2", comments="")
    recording = read(received="scope.csv", columns=3, sent="scope.csv", bits_columns="2")
    found = recording.take([39, 3])
    assert np.array_equal(found.y, y[[39, 3]])
    assert np.array_equal(found.messages, messages[[39, 3]])


def test_columns_as_a_setting_of_fit(cli):
    y, messages = coded(40)
    np.save("both.npy", np.c_[CODE.encode(messages).ravel(), y.ravel()])
    args = ["fit", "-c", "configs/receiver.yaml", "--model.n=64", "--model.k=32"]
    args += ["--model.construction=5g", "--trainer.max_steps=1", "--trainer.accelerator=cpu"]
    args += ["--data.received=both.npy", "--data.sent=both.npy", "--data.bits_columns", 1]
    assert "as in --data.columns 2" in cli(*args, status=2).err
    cli(*args, "--data.columns", 2)
    [path] = Path().glob("runs/**/last.ckpt")
    assert read_checkpoint(path).data["columns"] in (2, "2")
    cli(*args, "--data.columns", "2:2")
