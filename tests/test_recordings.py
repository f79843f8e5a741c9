"""Reading recordings, and knowing their frames and patterns again."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.io import savemat
from scipy.signal import lfilter, max_len_seq

from onn_polar import InputError, PolarCode
from onn_polar.files.samples.recording import RecordingFiles, read_recording
from onn_polar.inspection.evidence import Evidence
from onn_polar.inspection.findings import findings, report
from onn_polar.link.frames import TrainingRecord
from onn_polar.link.patterns import linear_complexity

pytestmark = pytest.mark.usefixtures("empty_folder")

CODE = PolarCode.construct(64, 32, "5g")


def through(bits, taps=(0.5, 0.8, 0.3), deviation=0.5, seed=0):
    """One continuous stream, so that each frame hears the end of the one before."""
    signal = lfilter(taps, 1, 1.0 - 2 * bits.ravel())
    noise = np.random.default_rng(seed).normal(0, deviation, bits.size)
    return (signal + noise).astype(np.float32).reshape(bits.shape)


def coded(frames=300, code=CODE, seed=1, **channel):
    messages = np.random.default_rng(seed).integers(2, size=(frames, code.k), dtype=np.int8)
    return through(code.encode(messages), seed=seed, **channel), messages


def read(code=CODE, trained=(), seen=(), **files):
    """A recording, inspected as a command would."""
    recording = read_recording(code, RecordingFiles.of(files))
    record = TrainingRecord(fingerprints=seen, signature=trained)
    y = recording.opening()[0]
    report(findings(Evidence(code, y, trained=record, recording=recording, is_scored=True)))
    return recording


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
    recording = read(received=name, messages=messages, layout=layout)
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


@pytest.mark.parametrize("shape", [(20_011,), (200, 100)])
def test_any_bits_are_cut_into_frames_of_any_code(shape):
    bits = np.random.default_rng(0).integers(2, size=shape)
    recording = read(received=through(bits), sent=bits)
    found = recording.take([311])
    assert (len(recording), recording.is_coded) == (312, False)
    assert np.array_equal(
        (CODE.encode(found.messages) ^ found.scrambler)[0], bits.ravel()[311 * 64 : 312 * 64]
    )


def test_a_capture_may_run_far_past_the_bits():
    y, messages = coded(600)
    idle = np.random.default_rng(0).normal(0, 0.5, 30_000)
    assert read(received=np.append(y, idle), messages=messages).values == 1
    assert len(read(received=y, messages=messages[:200])) == 200
    with pytest.raises(InputError, match=r"`data\.delay=30000`"):
        read(received=np.append(idle, y), messages=messages)
    assert len(read(received=np.append(idle, y), messages=messages, delay=30_000)) == 600


def test_bits_on_one_line():
    bits = np.random.default_rng(0).integers(2, size=30_000)
    Path("x.txt").write_text("".join(map(str, bits)))
    assert np.array_equal(
        read(received=through(bits), sent="x.txt").stretch(0, 468)[1].ravel(), bits[: 468 * 64]
    )


def test_training_frames_are_known_at_any_block_length(caplog):
    bits = np.random.default_rng(0).integers(2, size=60_000)
    y = through(bits).round()
    known = read(received=y[:30_016], sent=bits[:30_016]).fingerprints(range(400))
    for n in (8, 64, 256):
        for start, seen in ((0, True), (30_016, False)):
            caplog.clear()
            read(PolarCode.construct(n, 4), received=y[start:], sent=bits[start:], seen=known)
            assert ("was trained on" in caplog.text) == seen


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


@pytest.mark.parametrize("register", [7, 15, 31])
def test_the_length_of_a_shift_register(register):
    assert linear_complexity(max_len_seq(register, length=200)[0].tolist()) == register
