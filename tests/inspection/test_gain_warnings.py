"""A bank needs unit gain, so `predict` corrects another or warns of it."""

import re

import numpy as np
import pytest
import torch
from support.frames import block_errors, frames

from onn_polar import PolarCode, load_decoder
from onn_polar.workflows import predict

CODE = PolarCode.construct(16, 8)


@pytest.fixture
def decode(cli, checkpoint):
    def run(values, *options):
        np.save("y.npy", values)
        err = cli(
            "predict", "--ckpt_path", checkpoint, "--input=y.npy", "--output=b.npy", *options
        ).err
        return torch.from_numpy(np.load("b.npy")), err

    return run


@pytest.mark.parametrize("ebno_db", [2.0, 6.0, 100.0])
def test_predict_makes_the_errors_of_unit_gain_at_any_gain(decode, checkpoint, ebno_db):
    y, messages, _ = frames(CODE, 10_000, ebno_db)
    bits, err = decode(y)
    assert torch.equal(bits, load_decoder(checkpoint)(y))
    assert "gain" not in err
    for gain in (0.01, 0.5, 1.5, 8, 1000):
        corrected, err = decode(gain * y)
        assert block_errors(corrected, messages) <= 1.1 * block_errors(bits, messages)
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
    assert block_errors(bits, messages) == 0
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
    assert block_errors(bits, messages) <= 1.1 * block_errors(decode(y)[0], messages)


@pytest.mark.parametrize(("ebno_db", "size"), [(2, np.inf), (2, 1e4), (14, 100), (14, 1e30)])
@pytest.mark.parametrize("share", [0.1, 0.7])
def test_known_bits_never_add_errors(decode, ebno_db, size, share):
    y, messages, noise_var = frames(CODE, 3000, float(ebno_db))
    llr, symbols = 2 * y / noise_var[:, None], 1.0 - 2 * CODE.encode(messages)
    options = "--input_type", "llr", "--ebno_db", ebno_db
    before = block_errors(decode(llr, *options)[0], messages)
    at_random = torch.rand(y.shape, generator=torch.manual_seed(1)) < share
    the_largest = y * symbols > (y * symbols).quantile(1 - share)
    for known in (at_random, the_largest):
        bits, err = decode(torch.where(known, size * symbols, llr), *options)
        assert block_errors(bits, messages) <= before
        assert "divided" not in err or known is the_largest


def test_a_bank_that_was_trained_on_the_users_frames_keeps_their_gain(decode, checkpoint):
    contents = torch.load(checkpoint)
    contents["onn_polar"] |= {"channel": None, "data": None}
    torch.save(contents, "own.ckpt")
    y = 5 * frames(CODE, 200, 4.0).y
    bits, err = decode(y, "--ckpt_path", "own.ckpt")
    assert torch.equal(bits, load_decoder(checkpoint).verdicts(y).bits)
    assert "gain" not in err


def test_frames_that_are_no_codewords_get_a_warning(decode):
    y = frames(CODE, 2000, 6.0).y
    assert "no better than random signs" in decode(y.T.reshape(-1, 16))[1]
    assert "random signs" not in decode(frames(CODE, 2000, 0.0).y)[1]
