"""Training and scoring on recordings."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.signal import max_len_seq
from support.commands import QUICK_RECEIVER, TINY, last_ckpt
from support.recordings import CODE, coded, read, through

from onn_polar import (
    InputError,
    PolarCode,
    fit,
    load_decoder,
    read_frames,
    read_results,
    simulate,
    theory,
)
from onn_polar.training.recorded import RecordedSet
from onn_polar.workflows.score import score

pytestmark = pytest.mark.usefixtures("short_fits")

OPTIONS = [*QUICK_RECEIVER, "--model.n", 64, "--model.construction", "5g"]


@pytest.mark.parametrize(("kind", "size"), [("messages", 1), ("messages", 10), ("sent", 250)])
def test_a_short_loop_is_not_trained_on(kind, size, caplog):
    shape = (size, 32) if kind == "messages" else (size,)
    loop = np.concatenate([np.random.default_rng(0).integers(2, size=shape)] * 100)
    data = {"received": through(CODE.encode(loop) if kind == "messages" else loop), kind: loop}
    read(**data)
    assert "again and again" in caplog.text
    with pytest.raises(InputError, match="by heart"):
        fit("configs/receiver.yaml", model={"n": 64, "construction": "5g"}, data=data)


@pytest.mark.parametrize("kind", ["messages", "sent"])
def test_held_out_frames_share_no_bits_with_the_training_frames_of_a_loop(kind):
    shape = (80, 32) if kind == "messages" else (5000,)
    loop = np.concatenate([np.random.default_rng(0).integers(2, size=shape)] * 10)
    bits = CODE.encode(loop) if kind == "messages" else loop
    data = {"received": through(bits), kind: loop}
    samples = RecordedSet(read(**data), 8, 10_000, seed=0)
    training = bytes(samples.some(10_000)[1].flatten().tolist())
    held_out = samples.recording.stretch(samples.held_out.start, len(samples.held_out))[1]
    assert (len(held_out) >= 7, samples.size > 600) == (True, True)
    assert not any(bytes(frame.tolist()) in training for frame in held_out)

    model = {"n": 64, "construction": "5g", "window": 2, "memory": 1}
    path = fit("configs/receiver.yaml", model=model, data=data, trainer={"max_steps": 1})
    order = np.random.default_rng(1).permutation(len(loop)) if kind == "messages" else slice(None)
    with pytest.raises(InputError, match="looped bits that the decoder was trained on"):
        score(path, data={"received": through(bits[order], seed=5), kind: loop[order]})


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
        assert "only frames 451 to 1500" in cli(command, *path, *files).err
        assert "no others" in cli(command, *path, *files, "--data.frames=400", status=2).err
    assert "no others" in cli("validate", *path, "--data.frames=400", status=2).err
    done = cli("predict", *path, "--input=all.npz", "--reference=all.npz", "--output=b.npy")
    wrong = (np.load("b.npy") != messages)[450:].any(1).sum()
    assert f"Block errors: {wrong} of 1,050" in done.out
    decoder = load_decoder(path[1])
    with pytest.raises(InputError, match="name a `channel`"):
        simulate(CODE, {"mine": decoder}, 3)
    with pytest.raises(InputError, match="name a `channel`"):
        theory.certify(decoder, 3)
    assert "needs other frames" in cli("test", *path, status=2).err
    assert "recorded frames" in cli("simulate", "--decoders", path[1], "--ebno_db", 3, status=2).err
    assert "50" in cli("validate", *path).out

    np.save("m.npy", messages[1200:])
    wrong = (decoder(3000 * y + 500) != messages)[1200:].any(1).sum()
    for samples in (12_000 * y + 2000, 3000 * y + 3000, 500 - 3000 * y):
        np.save("y.npy", samples[1200:])
        done = cli("predict", *path, "--input=y.npy", "--reference=m.npy", "--output=b.npy")
        assert (np.load("b.npy") != messages[1200:]).any(1).sum() <= 1.3 * wrong + 1
        assert "warning" not in done.err


def test_a_run_that_resumes_on_another_channel_refits_its_baselines():
    y, messages = coded(600, taps=(1, 0.5), deviation=0.6)
    data = {"received": coded(600, taps=(1, -0.6), deviation=0.6)[0], "messages": messages}
    model = {"n": 64, "construction": "5g", "window": 3, "memory": 2}
    first = fit("configs/receiver.yaml", model=model, data=data, trainer={"max_steps": 2})
    path = fit(ckpt_path=first, data=data | {"received": 50 * y}, trainer={"max_steps": 4})
    rows = score(path, stage="validate", data=data | {"received": 50 * y}).rows
    found = {row["decoder"]: row["bler"] for row in rows}
    assert found["linear-search8"] < 0.1 < found["receiver"]
    assert load_decoder(path).detector.scaling.deviation == pytest.approx(50 * y.std(), rel=0.02)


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
    assert np.array_equal(read_frames("iq.csv", 64, values=4, columns="1,2"), both.view(np.float32))
    assert "trained on arrays" in cli("fit", "--ckpt_path", path, status=2).err


@pytest.mark.slow
def test_a_prbs_gives_the_error_rate_of_any_code_behind_a_scrambler(cli):
    """Without one the rate differs, since an echo treats some patterns of bits worse."""
    rng = np.random.default_rng(0)
    bits = max_len_seq(31, rng.integers(2, size=31), 300_000)[0]
    np.save("x.npy", bits), np.save("y.npy", through(bits, deviation=0.7))
    files = ["--data.received=y.npy", "--data.sent=x.npy"]
    cli("fit --data.frames=600 --trainer.max_steps=50", *OPTIONS, *files)
    path = "runs/receiver/version_0/last.ckpt"
    for n, k in ((64, 32), (32, 12)):
        code, data = PolarCode.construct(n, k, "5g"), {"received": "y.npy", "sent": "x.npy"}
        rows = score(path, model={"n": n, "k": k}, data=data | {"skip_frames": 600 * 64 // n}).rows
        messages, scrambler = (rng.integers(2, size=(8000, size)) for size in (k, n))
        y = through(code.encode(messages) ^ scrambler, deviation=0.7, seed=1)
        real = (load_decoder(path, code=code)(y, scrambler=scrambler) != messages).any(axis=1)
        assert rows[0]["bler"] == pytest.approx(real.mean(), rel=0.25)
    assert "no codewords" in cli("fit", *TINY, *files, status=2).err


def test_a_short_prbs_narrows_the_window(cli):
    bits = max_len_seq(7, length=20_000)[0]
    np.save("x.npy", 1 - bits), np.save("y.npy", through(1 - bits))
    files = ["--data.received=y.npy", "--data.sent=x.npy", "--trainer.max_steps=1"]
    assert "--model.window is 2" in cli("fit", "-c", "configs/receiver.yaml", *files).err
    assert "may read low" in cli("fit", *OPTIONS, *files).err
    assert "longer PRBS" in cli("fit", *OPTIONS, *files, "--model.memory=7", status=2).err


@pytest.mark.slow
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
    path = last_ckpt()
    best = float(shown.err.partition("loss rose from ")[2].split()[0])
    assert torch.load(path)["global_step"] < 1000
    assert score(path, stage="validate").metrics["val/loss"] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(
    "option", ["channel=dicode", "ebno_db=3", "train_size=100", "labels=exact"]
)
def test_settings_of_simulated_frames_are_refused(cli, option):
    files = ["--data.received", "y.npy", "--data.messages", "m.npy"]
    assert "is for simulated" in cli("fit", *OPTIONS, *files, f"--data.{option}", status=2).err
