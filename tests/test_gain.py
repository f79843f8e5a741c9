"""A bank needs unit gain: other gains are found, corrected or warned of, and 1 is left alone."""

import json
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import frames

from onn_polar import PolarCode, load_decoder
from onn_polar.decoders.gain import measure_gain
from onn_polar.workflows import predict

CODE = PolarCode.construct(16, 8)
CODES = [
    CODE,
    PolarCode.construct(64, 8, "5g"),
    PolarCode.construct(256, 200, "5g", bit_reversed=True),
]


@pytest.fixture
def decode(cli, checkpoint):
    def run(values, *options):
        np.save("y.npy", values)
        err = cli(
            "predict", "--ckpt_path", checkpoint, "--input=y.npy", "--output=b.npy", *options
        ).err
        return torch.from_numpy(np.load("b.npy")), err

    return run


def errors(bits, messages):
    return int((bits != messages).any(dim=1).sum())


@pytest.mark.parametrize("code", [*CODES, PolarCode(8, [0, 3, 5, 6])], ids=str)
@pytest.mark.parametrize("ebno_db", [-6.0, 0.0, 4.0, 40.0, (-2.0, 8.0)], ids=str)
def test_unit_gain_is_never_taken_for_another(code, ebno_db):
    for seed, count in enumerate([1, 2, 5, 30, 2**16 // code.n] * 2):
        gain = measure_gain(code, frames(code, count, ebno_db, seed).y)
        assert not any(gain.troubles)


@pytest.mark.parametrize("code", CODES, ids=str)
@pytest.mark.parametrize("value", [1e-20, 0.01, 0.8, 1.25, 1000, 1e20])
def test_another_gain_is_measured(code, value):
    gain = measure_gain(code, value * frames(code, 2**15 // code.n, 4.0).y)
    assert gain.is_off
    assert gain.value == pytest.approx(value, rel=0.03)
    assert gain.noise_var == pytest.approx(value**2 / (2 * code.rate * 10**0.4), rel=0.1)


def test_erasures_glitches_silence_and_hard_decisions_are_no_gain():
    y = frames(CODE, 2000, 5.0).y
    glitched, noise = y.clone(), 0.5 * torch.randn(500, 16, generator=torch.manual_seed(0))
    glitched[3, 4] = 1e25
    for values in (y * (torch.arange(16) % 4 > 0), glitched, y.sign(), torch.cat([0 * y, y])):
        assert not measure_gain(CODE, values).is_off
    after_noise = measure_gain(CODE, torch.cat([noise, y]))
    assert after_noise.varies
    assert after_noise.value == pytest.approx(1, abs=0.06)
    assert measure_gain(CODE, 0 * y) is None


@pytest.mark.parametrize("ebno_db", [2.0, 6.0, 100.0])
def test_predict_makes_the_errors_of_unit_gain_at_any_gain(decode, checkpoint, ebno_db):
    y, messages, _ = frames(CODE, 10_000, ebno_db)
    bits, err = decode(y)
    assert torch.equal(bits, load_decoder(checkpoint)(y))
    assert "gain" not in err
    for gain in (0.01, 0.5, 1.5, 8, 1000):
        corrected, err = decode(gain * y)
        assert errors(corrected, messages) <= 1.1 * errors(bits, messages)
        stated = re.search(r"gain of (\S+), so they are divided", err)[1]
        assert float(stated) == pytest.approx(gain, rel=0.02)


def test_an_explicit_scale_wins_and_is_not_asked_for(decode, checkpoint):
    y = 3 * frames(CODE, 500, 9.0).y
    bits, err = decode(y, "--scale", 1)
    assert torch.equal(bits, load_decoder(checkpoint).verdicts(y).bits)
    assert "after scaling, where 1 is expected" in err
    assert "--scale" not in err


def test_a_gain_that_changes_within_the_file_is_followed(decode, monkeypatch):
    monkeypatch.setattr(predict, "_BLOCK_SAMPLES", 16 * 200)
    y, messages, _ = frames(CODE, 1000, 12.0)
    bits, err = decode(y * torch.tensor([1, 50, 50, 0.1, 1]).repeat_interleave(200)[:, None])
    assert errors(bits, messages) == 0
    assert re.findall(r"from about frame (\d+)", err) == ["201", "601", "801"]
    assert "varies from frame to frame" in decode(y * (1 + torch.arange(1000) % 2)[:, None])[1]


def test_spikes_and_a_few_loud_frames_get_a_warning(decode):
    y = frames(CODE, 1000, 5.0).y
    y[:5] *= 100
    assert "clip them" in decode(y)[1]
    y = frames(CODE, 1000, 12.0).y
    y[-20:] *= 2
    assert "varies" in decode(y)[1]


def test_logits_as_symbols_are_named_and_a_given_type_is_not_asked_for(decode):
    y, messages, noise_var = frames(CODE, 1000, 4.0)
    llr = 2 * y / noise_var[:, None]
    _, err = decode(-llr)
    assert "--input_type logits for Sionna's" in err
    assert "far from" not in err
    assert "look like LLRs" not in decode(30 * y)[1]
    bits, err = decode(20 * llr, "--input_type", "llr", "--ebno_db", 4)
    assert "--input_type" not in err
    assert errors(bits, messages) <= 1.1 * errors(decode(y)[0], messages)


@pytest.mark.parametrize(("ebno_db", "size"), [(2, np.inf), (2, 1e4), (14, 100), (14, 1e30)])
@pytest.mark.parametrize("share", [0.1, 0.7])
def test_known_bits_never_add_errors(decode, ebno_db, size, share):
    y, messages, noise_var = frames(CODE, 3000, float(ebno_db))
    llr, symbols = 2 * y / noise_var[:, None], 1.0 - 2 * CODE.encode(messages)
    options = "--input_type", "llr", "--ebno_db", ebno_db
    before = errors(decode(llr, *options)[0], messages)
    at_random = torch.rand(y.shape, generator=torch.manual_seed(1)) < share
    the_largest = y * symbols > (y * symbols).quantile(1 - share)
    for known in (at_random, the_largest):
        bits, err = decode(torch.where(known, size * symbols, llr), *options)
        assert errors(bits, messages) <= before
        assert "divided" not in err or known is the_largest


def test_a_call_warns_of_a_gain_and_of_llrs(checkpoint):
    decoder, (y, _, noise_var) = load_decoder(checkpoint), frames(CODE, 200, 4.0)
    with pytest.warns(UserWarning, match=r"gain of about 1\.5") as caught:
        decoder(1.5 * y.numpy())
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="decode_llr"):
        decoder(2 * y / noise_var[:, None], noise_var)
    with pytest.warns(UserWarning, match="1e\\+200"):
        decoder(1e200 * y.double().sign())
    with pytest.warns(UserWarning, match="uneven"):
        decoder(y * torch.tensor([30] + [1] * 15))
    with warnings.catch_warnings(action="error"):
        decoder(y)


def test_a_bank_that_was_trained_on_the_users_frames_keeps_their_gain(decode, checkpoint):
    contents = torch.load(checkpoint)
    contents["onn_polar"] |= {"channel": None, "data": None}
    torch.save(contents, "own.ckpt")
    y = 5 * frames(CODE, 200, 4.0).y
    bits, err = decode(y, "--ckpt_path", "own.ckpt")
    assert torch.equal(bits, load_decoder(checkpoint).verdicts(y).bits)
    assert "gain" not in err


def test_test_and_certify_expose_a_fragile_bank(cli, checkpoint, guided_checkpoint):
    contents = torch.load(checkpoint)
    contents["state_dict"]["bank.weight"][:, :, :16] *= 4  # as if its frames had that gain
    torch.save(contents, checkpoint := "fragile.ckpt")
    words = torch.tensor([[i >> bit & 1 for bit in range(8)] for i in range(256)])
    wrong = errors(load_decoder(checkpoint).verdicts(2 - 4.0 * CODE.encode(words)).bits, words)
    assert wrong
    for command in (["test", "--data.test_size=9"], ["certify", "--ebno_db=3", "--frames=9"]):
        out = cli(*command, "--ckpt_path", checkpoint, "--output", "r.json").out
        assert re.search(f"fragile to gain .*{wrong} wrong at 2", out)
        found = json.loads(Path("r.json").read_text())["gain_range"]
        assert found["block_errors"][found["gains"].index(2)] == wrong
        assert found["low"] <= 1 <= found["high"] < 2
        assert "from 0.1 to 10.\n" in cli(*command, "--ckpt_path", guided_checkpoint).out


def test_frames_that_are_no_codewords_get_a_warning(decode):
    y = frames(CODE, 2000, 6.0).y
    assert "no better than random signs" in decode(y.T.reshape(-1, 16))[1]
    assert "random signs" not in decode(frames(CODE, 2000, 0.0).y)[1]
