"""LLRs for a stream: from `detect`, beside `test` and `predict`, and from an exported receiver."""

import os
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from scipy.io import loadmat
from support.links import BRIEF, captured, over_audio, over_radio, random_symbols

from onn_polar import detect, load_decoder, probe, read_results
from onn_polar.files.samples.recording import RecordingFiles, read_recording
from onn_polar.files.samples.writers import _text
from onn_polar.link.margins import with_margins
from onn_polar.workflows.predict import predict


def pam4(seed, count=12_800):
    bits, symbols = random_symbols("pam4", count, seed)
    taps = [-0.5, -0.6, -0.2, *[0] * 37, -0.15]
    return bits, symbols, captured(symbols.repeat(2), 1, 0, taps, 0.3, seed=seed)[: 2 * count]


@pytest.fixture(scope="session")
def optical(train_once, tmp_path_factory):
    """A receiver of aligned PAM4 at two samples a symbol, with a long echo."""
    folder = tmp_path_factory.mktemp("optical")
    _, symbols, y = pam4(0)
    np.savez(path := folder / "link.npz", tx=symbols, rx=y)
    files = [
        f"--data.received={path}",
        f"--data.sent={path}",
        "--data.key=rx",
        "--data.bits_key=tx",
    ]
    return train_once("optical", *BRIEF, *files)


def test_detect_test_and_predict_agree(cli, optical, small_blocks):
    bits, _, y = pam4(1)
    np.save("y.npy", y)
    np.save("bits.npy", bits)
    cli("test --data.received y.npy --data.sent bits.npy --output r.csv --ckpt_path", optical)
    cli("detect --input y.npy --output llr.npy --plot eye.png --ckpt_path", optical)
    cli("predict --input y.npy --output m.npy --llr_output by_frame.npy --ckpt_path", optical)
    row, llr = read_results("r.csv")[0], np.load("llr.npy")
    signed = llr * (1 - 2 * bits)
    assert row["raw_bits"] == len(llr) == len(bits)
    assert 20 < row["raw_bit_errors"] == pytest.approx((signed < 0).sum(), abs=2)
    assert row["gmi"] == pytest.approx(
        2 - 2 * np.logaddexp(0, -signed).mean() / np.log(2), abs=1e-3
    )
    for found in (np.load("by_frame.npy"), load_decoder(optical).llr(y.reshape(-1, 64, 2))):
        np.testing.assert_allclose(found.ravel()[400:-400], llr[400:-400], atol=0.02)
    assert Path("eye.png").stat().st_size > 10_000

    np.save("y.npy", 0.2 * y[:-6] + 1)
    assert (
        "Corrected a gain" in cli("detect --input y.npy --output llr.npy --ckpt_path", optical).err
    )
    assert ((np.load("llr.npy") < 0) != bits[:-6]).sum() < 1.3 * row["raw_bit_errors"]


@pytest.mark.parametrize("link", ["audio", "radio"])
def test_detect_follows_a_raw_capture_from_its_preamble(request, link):
    checkpoint = request.getfixturevalue(f"{link}_receiver")
    x, y = ("x.wav", "y.wav") if link == "audio" else ("x.cf32", "y.cf32")
    waveform = (
        {"sample_rate": 8000}
        if link == "audio"
        else {"modulation": "16qam", "samples_per_symbol": 2}
    )
    probe(x, symbols=36_000, seed=1, **waveform)
    (over_audio if link == "audio" else partial(over_radio, turn=-0.04))(x, y, 80, -0.5)
    detect(y, "llr.npy", ckpt_path=checkpoint)
    sent = read_recording(
        load_decoder(checkpoint).code, RecordingFiles(received=x, sent=x)
    ).capture.bits
    bits, llr = sent.read(0, len(sent)), np.load("llr.npy")
    assert len(llr) == pytest.approx(len(bits), abs=40)
    assert ((llr[: len(bits) - 40] < 0) != bits[:-40]).mean() < 0.002


@pytest.mark.parametrize(
    ("damage", "said"), [(None, None), ("slip", "jumps"), ("gap", "more follows")]
)
def test_detect_says_where_it_loses_a_signal(cli, radio_receiver, damage, said):
    probe("x.cf32", symbols=9000, modulation="16qam", samples_per_symbol=2)
    over_radio("x.cf32", "y.cf32")
    y = np.fromfile("y.cf32", np.complex64)
    y[15_000:16_000] *= damage != "gap"
    np.delete(y, [15_000] if damage == "slip" else []).tofile("y.cf32")
    err = cli("detect --input y.cf32 --output llr.npy --ckpt_path", radio_receiver).err
    assert said in err if said else "warning" not in err


def test_detect_does_not_guess_where_the_symbols_are(cli, audio_receiver):
    soundfile.write("y.wav", 0.2 * captured(random_symbols("bpsk", 5000)[1], 6), 48_000)
    assert "no preamble" in cli("detect --input y.wav --ckpt_path", audio_receiver, status=2).err
    found = cli("detect --input y.wav --sync false --ckpt_path", audio_receiver, status=2)
    assert "6 samples a symbol" in found.err


@pytest.mark.parametrize("workflow", [detect, predict])
@pytest.mark.parametrize("is_named", [False, True])
def test_a_pipe_is_answered_while_it_is_open(optical, monkeypatch, workflow, is_named):
    y, (reading, writing), answered = pam4(1)[2], os.pipe(), threading.Event()
    monkeypatch.setattr(
        "onn_polar.files.samples.writers._text", lambda *a: answered.set() or _text(*a)
    )
    early = []

    def feed():
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(y[:10_000].tobytes())
            pipe.flush()
            early.append(answered.wait(60))
            pipe.write(y[10_000:].tobytes())

    with os.fdopen(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        (feeder := threading.Thread(target=feed)).start()
        source = f"/dev/fd/{reading}" if is_named else "-"
        found = workflow(source, "-", ckpt_path=optical, format="float32")
        feeder.join()
    assert early == [True]
    assert getattr(found, "frames", found) == (200 if workflow is predict else 25_600)


def by_the_manual(w, y):
    """Branch weights [symbols, histories, points] of a stream, less its margins."""
    y, reach, window = (y - w["mean"]) / w["deviation"], int(w["reach"]), int(w["window"])
    spans = np.stack([y[t - reach : t + reach + 1].ravel() for t in range(reach, len(y) - reach)])
    two, three = (
        spans[:, (spans.shape[1] - len(part)) // 2 :][:, : len(part)].clip(-4, 4)
        for part in (w["front_second"], w["front_third"])
    )
    s = (
        w["front_bias"]
        + spans @ w["front_taps"]
        + np.einsum("ti,tj,ijo->to", two, two, w["front_second"])
    )
    s += np.einsum("ti,tj,tk,ijko->to", three, three, three, w["front_third"])
    v = np.hstack([y[reach:-reach], s])
    v = np.hstack([v, np.abs(v) - 0.8])
    weights = []
    for t in range(window, len(v) - window):
        shared = np.concatenate([v[t - window : t + window + 1].ravel(), [1], np.zeros(8)])
        z = np.hstack([np.tile(shared, (len(w["histories"]), 1)), w["histories"]])
        f = z @ w["linear"].T + np.maximum(z @ w["first_layer"].T, 0) @ w["second_layer"].T
        weights.append(f @ w["to_weights"] - w["source"])
    return np.array(weights)


def test_exported_weights_give_the_trellis(cli, optical):
    net, y = load_decoder(optical).detector, pam4(1)[2][:2000].reshape(-1, 2)
    for name in ("w.npz", "w.mat"):
        cli("export --output", name, "--ckpt_path", optical)
    arrays = np.load("w.npz")
    assert np.array_equal(loadmat("w.mat")["first_layer"], arrays["first_layer"])
    found = by_the_manual(arrays, y)[8:-8].reshape(-1, 64)
    expected = net.trellis(torch.from_numpy(y)[None], None, 2 * len(found)).weights[0, 1::2, :, 0]
    np.testing.assert_allclose(found[2:-1], expected[2:-1], atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["optical", "receiver"])
def test_onnx_gives_the_trellis(cli, request, name):
    from onnxruntime import InferenceSession

    cli("export --output d.onnx --ckpt_path", path := request.getfixturevalue(name))
    decoder = load_decoder(path)
    frames = torch.from_numpy(pam4(1)[2]).view(-1, decoder.code.symbols, decoder.values)[:50]
    y = with_margins(frames, decoder.margin)
    [found] = InferenceSession("d.onnx").run(["weights"], {"y": y.numpy()})
    expected = decoder.detector.trellis(y, None, decoder.code.n).weights[..., 0]
    np.testing.assert_allclose(found, expected, atol=0.01)
