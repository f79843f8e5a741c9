"""Information rates, against closed forms and published values."""

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from onn_polar import InputError, PolarCode
from onn_polar.channels.registry import as_channel
from onn_polar.detectors.known import KnownChannel
from onn_polar.evaluation.information import aided_llr, frame_rates, rate_columns
from onn_polar.link.simulated import Link


def rates(channel, esno_db, stages, count=256):
    link = Link(PolarCode(1024, range(1024)), as_channel(channel))
    y, messages, noise_var = link.draw(count, esno_db, np.random.default_rng(0))
    llr = aided_llr(KnownChannel(link), y, link.code.encode(messages), noise_var, stages)
    return frame_rates(llr).numpy()


@pytest.mark.parametrize("esno_db", [-8.0, -2.823, 3.0])
def test_on_awgn_it_is_the_capacity_in_any_stages(esno_db):
    mean = 4 * 10 ** (esno_db / 10)  # of the LLR, whose variance is twice that
    density = stats.norm(mean, (2 * mean) ** 0.5).pdf
    lost = integrate.quad(lambda llr: density(llr) * np.logaddexp(0, -llr), -60, 80)[0]
    found = rates("awgn", esno_db, [1, 4])
    row = rate_columns(np.pad(found, [(0, 0), (0, 1)]), 1024, 1024, 4, are_consecutive=False)
    assert row["information_rate"] == pytest.approx(1 - lost / np.log(2), abs=0.004)
    np.testing.assert_allclose(found[:, 0], found[:, 1], atol=1e-5)


def test_dicode_carries_half_a_bit_where_it_is_published_to():
    # Pfister, Soriaga and Siegel (Globecom 2001): with uniform bits, 1/2 at an Eb/N0 of 0.82 dB.
    bitwise, staged = rates("dicode", 0.823 + 10 * np.log10(0.5), [1, 16]).mean(axis=0)
    assert staged == pytest.approx(0.5, abs=0.004)
    assert bitwise < 0.45


def test_ising_rises_to_its_published_rate():
    # 0.4502 with uniform bits: Aharoni, Huleihel, Pfister and Permuter, neural polar decoders.
    found = rates("ising", 0.0, [1, 2, 4, 16]).mean(axis=0)
    assert (np.diff(found) > 0.004).all()
    assert found[-1] == pytest.approx(0.4502, abs=0.003)


def test_ising_gives_this_bit_or_the_last_whatever_the_noise_level():
    link = Link(PolarCode(64, range(64)), as_channel("ising"))
    y, messages, _ = link.draw(500, -5.0, np.random.default_rng(0))
    now = 1.0 - 2 * link.code.encode(messages)
    last = torch.nn.functional.pad(now, (1, -1), value=1.0)
    assert ((y == now) | (y == last)).all()
    assert (y == now)[now != last].float().mean() == pytest.approx(0.5, abs=0.015)
    for mix in ("ising+bursty", "ising(taps=[1])"):
        with pytest.raises(InputError, match="no parameters"):
            as_channel(mix)


@pytest.mark.parametrize("run", [1, 40])
def test_intervals_cover_even_if_neighbouring_frames_are_alike(run):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        values = rng.normal(0.6, 0.05, (2000 // run, 3)).repeat(run, axis=0)
        row = rate_columns(values, 64, 64, 4, are_consecutive=run > 1)
        covered += row["information_rate_low"] <= 0.6 <= row["information_rate_high"]
    assert 365 <= covered <= 395
