"""Reading recordings, noticing those that do not line up, and training and scoring on them."""

import json
import logging
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import QUICK_RECEIVER, TINY
from scipy.io import savemat
from scipy.signal import lfilter, max_len_seq

from onn_polar import InputError, PolarCode, fit, load_decoder, read_frames, read_results
from onn_polar.evaluation.patterns import linear_complexity
from onn_polar.files.recording import Recording, RecordingFiles
from onn_polar.workflows.score import score

CODE = PolarCode.construct(64, 32, "5g")
OPTIONS = [*QUICK_RECEIVER, "--model.n", 64, "--model.construction", "5g"]


def through(bits, taps=(0.5, 0.8, 0.3), deviation=0.5, seed=0):
    """One continuous stream, so that each frame hears the end of the one before."""
    signal = lfilter(taps, 1, 1.0 - 2 * bits.ravel())
    noise = np.random.default_rng(seed).normal(0, deviation, bits.size)
    return (signal + noise).astype(np.float32).reshape(bits.shape)


def coded(frames=300, code=CODE, seed=1, **channel):
    messages = np.random.default_rng(seed).integers(2, size=(frames, code.k), dtype=np.int8)
    return through(code.encode(messages), seed=seed, **channel), messages


def read(code=CODE, trained=(), **files):
    return Recording(code, RecordingFiles.of(files, "data."), "data.", trained)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
    assert (recording.values, recording.is_complex, recording.is_coded) == (2, True, True)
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


@pytest.mark.parametrize("delay", [3, 37, 64, 1000, -5, -70])
def test_a_delay_is_named_and_can_be_given(delay):
    y, messages = coded()
    late = np.roll(y.ravel(), delay).reshape(y.shape)
    with pytest.raises(InputError, match=f"`data.delay={delay}`"):
        read(received=late, messages=messages)
    found = read(received=late, messages=messages, delay=delay).take([0])
    first = max(0, -(delay // 64))
    assert np.array_equal(found.y[0], y[first])
    assert np.array_equal(found.messages[0], messages[first])


@pytest.mark.parametrize("taps", [(1,), (1, 0.5), (0.4, 0.8, 0.4), (0.7, -0.7)])
@pytest.mark.parametrize(("place", "by"), [(100, -1), (312, 1), (500, -5)])
def test_a_slip_is_found_and_placed(taps, place, by):
    y, messages = coded(600, taps=taps, deviation=0.7)
    y[place:] = np.roll(y[place:].ravel(), by).reshape(-1, 64)
    with pytest.raises(InputError, match="between frames") as refusal:
        read(received=y, messages=messages)
    first, last = map(int, re.findall(r"\d+", str(refusal.value))[:2])
    assert first <= place <= last < first + 64


@pytest.mark.parametrize("phase", [1, 0.6 + 0.8j])
@pytest.mark.parametrize("per_bit", [1, 3])
def test_a_second_recording_is_held_to_the_firsts_timing(caplog, per_bit, phase):
    def capture(seed, late, turn=1, **settings):
        messages = coded(seed=seed)[1]
        y = through(CODE.encode(messages).repeat(per_bit, axis=1), seed=seed).ravel()
        return {"received": np.roll(y * phase * turn, late), "messages": messages, **settings}

    trained = read(**capture(1, 2 * per_bit)).signature
    caplog.clear()
    read(trained=trained, **capture(2, 2 * per_bit))
    for shift in (-per_bit, per_bit, 10 * per_bit + 1, -200):
        delay, offset = divmod(shift, per_bit)
        advice = f"`data.delay={delay}`" + f" and `data.offset={offset}`" * bool(offset)
        with pytest.raises(InputError, match=advice):
            read(trained=trained, **capture(2, 2 * per_bit + shift))
        moved = capture(2, 2 * per_bit + shift, delay=delay, offset=offset, skip_frames=5)
        wanted = read(trained=trained, **capture(2, 2 * per_bit)).take([5])
        assert torch.equal(read(trained=trained, **moved).take([0]).y, wanted.y)
    assert "training recording" not in caplog.text
    read(trained=trained, **capture(2, 2 * per_bit, -1))
    assert "Has the sign changed" in caplog.text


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


@pytest.mark.parametrize(("kind", "size"), [("messages", 1), ("messages", 10), ("sent", 250)])
def test_a_short_loop_is_not_trained_on(kind, size, caplog):
    shape = (size, 32) if kind == "messages" else (size,)
    loop = np.concatenate([np.random.default_rng(0).integers(2, size=shape)] * 100)
    data = {"received": through(CODE.encode(loop) if kind == "messages" else loop), kind: loop}
    read(**data)
    assert "again and again" in caplog.text
    with pytest.raises(InputError, match="by heart"):
        fit("configs/receiver.yaml", model={"n": 64, "construction": "5g"}, data=data)


def test_training_frames_are_known_at_any_block_length(caplog):
    bits = np.random.default_rng(0).integers(2, size=60_000)
    y = through(bits).round()
    known = read(received=y[:30_016], sent=bits[:30_016]).fingerprints(range(400))
    for n in (8, 64, 256):
        for start, seen in ((0, True), (30_016, False)):
            caplog.clear()
            read(PolarCode.construct(n, 4), received=y[start:], sent=bits[start:]).warn_if_seen(
                known
            )
            assert ("was trained on" in caplog.text) == seen


def test_a_small_delay_gets_a_warning(caplog):
    y, messages = coded(taps=(0, 1))
    read(received=y, messages=messages)
    assert "`data.delay=1`" in caplog.text


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (PolarCode.construct(64, 32, "5g", bit_reversed=True), "other bit order"),
        (
            PolarCode(
                64, [22, *CODE.info_set[1:]] if 22 not in CODE.info_set else [0, *CODE.info_set[1:]]
            ),
            "do not line up",
        ),
        (PolarCode(64, range(32, 64)), "do not line up"),
    ],
)
def test_another_code_is_noticed(other, cause):
    y, messages = coded(1000, other)
    with pytest.raises(InputError, match=cause):
        read(received=y, messages=messages)


def test_other_mix_ups_are_named():
    y, messages = coded(3000)
    slipped = np.delete(np.append(y, np.zeros(20)), range(150_000, 150_020))
    cases = {
        "swapped": {"received": messages, "messages": y},
        "uncorrelated at every delay": {"received": y, "messages": coded(3000, seed=2)[1]},
        "samples slip by -20": {"received": slipped, "messages": messages},
        "such as the time": {
            "received": np.stack([np.arange(y.size) / 8000, y.ravel()], axis=1),
            "messages": messages,
        },
        "never change": {"received": y, "messages": 0 * messages},
        "only 0 and 1": {"received": y, "sent": y},
        "one of `data.messages`": {"received": y},
        "give `data.received`": {"messages": messages},
        "leaves 3,000 frames": {"received": y, "messages": messages, "frames": 3001},
        "is NaN": {"received": np.where(y > 3, np.nan, y), "messages": messages},
    }
    for cause, files in cases.items():
        with pytest.raises(InputError, match=cause):
            read(**files)


@pytest.mark.parametrize(
    "taps", [(1,), (-1,), (0.7, -0.7), (0.5, 0.5, -0.5, -0.5), (0.4, 0.8, 0.4)]
)
def test_good_recordings_pass_in_silence(taps, caplog):
    sizes = [(16, 8, 50), (16, 3, 5000), (128, 64, 20), (128, 20, 3000), (1024, 512, 10)]
    for seed, ((n, k, frames), order) in enumerate((s, o) for s in sizes for o in (False, True)):
        code = PolarCode.construct(n, k, bit_reversed=order)
        y, messages = coded(frames, code, seed, taps=taps, deviation=0.9)
        assert len(read(code, received=1e-9 * y + 3e-9, messages=messages)) == frames
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_memory_does_not_grow_with_the_recording():
    peaks = []
    for frames in (40_000, 200_000):
        for name, values in zip(("y.npy", "m.npy"), coded(frames), strict=True):
            np.save(name, values)
        tracemalloc.start()
        assert len(read(received="y.npy", messages="m.npy")) == frames
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("register", [7, 15, 31])
def test_the_length_of_a_shift_register(register):
    assert linear_complexity(max_len_seq(register, length=200)[0].tolist()) == register


def test_from_a_recording_to_scores_on_a_second_one(cli):
    y, messages = coded(1500)
    np.savez("all.npz", y=(3000 * y + 500).astype(np.int16)[..., None], messages=messages)
    files = ["--data.received", "all.npz", "--data.messages", "all.npz"]
    shown = cli("fit", *OPTIONS, *files, "--data.frames", 500, "--trainer.max_steps", 100)
    assert "on 450 frames of all.npz; 50 more are held out" in shown.err
    assert all(name in shown.out for name in ("held-out", "awgn-scl8", "equaliser-scl8"))
    path, rest = ["--ckpt_path", "runs/receiver/version_0/last.ckpt"], ["--data.skip_frames", 500]

    shown = cli("test", *path, *files, *rest, "--output", "t.csv")
    rows = read_results("t.csv")
    found = {row["decoder"]: row["block_errors"] for row in rows}
    assert found["receiver"] < found["equaliser-scl8"] / 2 < found["awgn-scl8"] / 2
    assert (rows[0]["frames"], rows.about["channel"]) == (1000, "recorded")
    assert "independent" in shown.out
    assert "warning" not in shown.err
    assert "independent" in cli("certify", *path, *files, *rest, "--output", "c.json").out
    [point] = json.loads(Path("c.json").read_text())["points"]
    cli("predict", *path, "--input", "all.npz", "--output", "b.npy")
    assert (
        point["block_errors"]
        == found["receiver"]
        == (np.load("b.npy") != messages)[500:].any(1).sum()
    )

    for command in ("test", "certify"):
        assert "was trained on, so" in cli(command, *path, *files).err
    assert "needs other frames" in cli("test", *path, status=2).err
    assert "recorded frames" in cli("simulate", "--decoders", path[1], "--ebno_db", 3, status=2).err
    assert "50" in cli("validate", *path).out

    np.save("m.npy", messages)
    changed = {
        "multiply them by 0.2": 12_000 * y + 2000,
        "same gain and offset": 3000 * y + 3000,
        "the opposite sign": 500 - 3000 * y,
    }
    for warning, samples in changed.items():
        np.save("y.npy", samples)
        assert warning in cli("predict", *path, "--input", "y.npy", "--reference", "m.npy").err


def test_a_run_that_resumes_on_another_channel_refits_its_baselines():
    y, messages = coded(600, taps=(1, 0.5), deviation=0.6)
    data = {"received": -y, "messages": messages}
    model = {"n": 64, "construction": "5g", "window": 3, "memory": 2}
    first = fit("configs/receiver.yaml", model=model, data=data, trainer={"max_steps": 2})
    path = fit(ckpt_path=first, data=data | {"received": y}, trainer={"max_steps": 4})
    rows = score(path, stage="validate", data=data | {"received": y}).rows
    found = {row["decoder"]: row["bler"] for row in rows}
    assert found["linear-search8"] < 0.1 < found["receiver"]


def test_complex_frames_with_two_values_for_each_bit(cli):
    y, messages = coded(600)
    both = np.stack([y * 1j, through(CODE.encode(messages), seed=9) * (1 + 1j)], axis=2)
    np.save("y.npy", both)
    data = {"received": both[:300], "messages": messages[:300]}
    path = fit(
        "configs/receiver.yaml",
        model={"n": 64, "construction": "5g", "window": 3, "memory": 2},
        data=data,
        trainer={"max_steps": 30},
    )
    decoded = load_decoder(path)(both)
    assert (decoded != messages).any(axis=1).sum() < 6
    both.astype(np.complex64).tofile("y.cf32")
    for name in ("y.npy", "y.cf32"):
        cli("predict", "--ckpt_path", path, "--input", name, "--output", "b.npy")
        assert np.array_equal(np.load("b.npy"), decoded)
    np.save("real.npy", both.real)
    assert (
        "trained on complex"
        in cli("predict", "--ckpt_path", path, "--input", "real.npy", status=2).err
    )
    np.savetxt("iq.csv", both.reshape(-1, 1).view(np.float32), delimiter=",", header="I,Q")
    assert np.array_equal(read_frames("iq.csv", 64, values=4), both.view(np.float32))
    assert "trained on arrays" in cli("fit", "--ckpt_path", path, status=2).err


def test_a_prbs_gives_the_error_rate_of_any_code(cli):
    bits = max_len_seq(31, np.random.default_rng(0).integers(2, size=31), 200_000)[0]
    np.save("x.npy", bits), np.save("y.npy", through(bits, deviation=0.7))
    files = {"received": "y.npy", "sent": "x.npy"}
    cli(
        "fit",
        *OPTIONS,
        "--data.received=y.npy",
        "--data.sent=x.npy",
        "--data.frames=600",
        "--trainer.max_steps=50",
    )
    path = "runs/receiver/version_0/last.ckpt"
    for n, k in ((64, 32), (32, 12)):
        code = PolarCode.construct(n, k, "5g")
        row = score(path, model={"n": n, "k": k}, data=files | {"skip_frames": 600 * 64 // n}).rows[
            0
        ]
        y, messages = coded(8000, code, deviation=0.7)
        real = (load_decoder(path, code=code)(y) != messages).any(axis=1).mean()
        assert row["bler"] == pytest.approx(real, rel=0.25)
    assert (
        "no codewords"
        in cli("fit", *TINY, "--data.received=y.npy", "--data.sent=x.npy", status=2).err
    )


def test_a_short_prbs_narrows_the_window(cli):
    bits = max_len_seq(7, length=20_000)[0]
    np.save("x.npy", 1 - bits), np.save("y.npy", through(1 - bits))
    files = ["--data.received=y.npy", "--data.sent=x.npy", "--trainer.max_steps=1"]
    assert "--model.window is 2" in cli("fit", "-c", "configs/receiver.yaml", *files).err
    assert "may read low" in cli("fit", *OPTIONS, *files).err
    assert "longer PRBS" in cli("fit", *OPTIONS, *files, "--model.memory=7", status=2).err


def test_a_short_prbs_gives_the_error_rate_of_random_messages():
    bits = max_len_seq(7, length=170_000)[0]
    data = {"received": through(bits, (1, 0.5), 0.8), "sent": bits}
    model, steps = {"n": 64, "construction": "5g"}, {"max_steps": 400, "val_check_interval": 0.5}
    path = fit("configs/receiver.yaml", model=model, data=data | {"frames": 600}, trainer=steps)
    y, messages = coded(2000, taps=(1, 0.5), deviation=0.8)
    real = (load_decoder(path)(y) != messages).any(axis=1).mean()
    assert score(path, data=data | {"skip_frames": 600}).rows[0]["bler"] == pytest.approx(
        real, rel=0.4
    )


def test_overfitting_is_stopped_and_undone(cli):
    code = PolarCode.construct(16, 8)
    y, messages = coded(200, code, deviation=0.8)
    np.save("y.npy", 100 * y), np.save("m.npy", messages)
    options = [
        "--model.width=256",
        "--model.lr=0.1",
        "--trainer.max_steps=2000",
        "--trainer.val_check_interval=20",
    ]
    shown = cli("fit", *TINY, "--data.received", "y.npy", "--data.messages", "m.npy", *options)
    path = "runs/smoke/version_0/last.ckpt"
    best = float(shown.err.partition("loss rose from ")[2].split()[0])
    assert torch.load(path)["global_step"] < 1000
    assert score(path, stage="validate").metrics["val/loss"] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(
    "option", ["channel=dicode", "ebno_db=3", "train_size=100", "labels=exact"]
)
def test_settings_of_simulated_frames_are_refused(cli, option):
    files = ["--data.received", "y.npy", "--data.messages", "m.npy"]
    assert "is for simulated" in cli("fit", *OPTIONS, *files, f"--data.{option}", status=2).err
