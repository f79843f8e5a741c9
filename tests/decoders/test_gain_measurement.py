"""Measuring the gain of frames, which leaves a gain of 1 alone."""

import warnings

import pytest
import torch
from support.frames import frames

from onn_polar import PolarCode, load_decoder
from onn_polar.decoders.gain import measure_gain

CODE = PolarCode.construct(16, 8)
CODES = [
    CODE,
    PolarCode.construct(64, 8, "5g"),
    PolarCode.construct(256, 200, "5g", bit_reversed=True),
]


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
