"""The built-in channels, against closed forms and scipy's distributions."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from support.channels import draw, noiseless

from onn_polar import MLDecoder, PolarCode, SCLDecoder, simulate
from onn_polar.channels.registry import as_channel


def noise_of(name, count=3000):
    link, frames = draw(name, count, 64, ebno_db=0.0)
    return (frames.y.numpy() - noiseless(link.channel, link.code.encode(frames.messages))) * 2**0.5


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dicode", np.array([-2, 2, -2, 0]) / 2**0.5),
        ("epr4", [-1, -1, 0, -1]),
        ("proakis_b", [0.815, -0.001, 0.001, -0.815]),
        ("nonlinear", [a + 0.2 * a**2 - 0.1 * a**3 for a in (0.8704, -0.174, 0.174, -0.8704)]),
    ],
)
def test_the_presets_without_noise(name, expected):
    symbols = torch.tensor([[-1.0, 1, -1, -1]])
    y = as_channel(name).transmit(symbols, torch.zeros(1, 4), torch.ones(1), None)
    np.testing.assert_allclose(y[0], expected, atol=1e-6)


def test_the_noises_have_their_distributions():
    w = noise_of("correlated")
    assert w.var(axis=0) == pytest.approx(np.ones(64), abs=0.12)
    assert [(w[:, d:] * w[:, :-d]).mean() for d in (1, 3)] == pytest.approx([0.8, 0.512], abs=0.02)
    assert stats.kstest(noise_of("student_t").ravel() * 3**0.5, stats.t(3).cdf).pvalue > 0.001
    power = noise_of("bursty", 20_000) ** 2
    assert power[:, [0, -1]].mean(axis=0) == pytest.approx([40 / 11] * 2, rel=0.1)
    # A two-state chain forgets by 1 - 0.01 - 0.1 at each step.
    covariance = (power[:, 5:] * power[:, :-5]).mean() - power.mean() ** 2
    assert covariance == pytest.approx(29**2 * 10 / 121 * 0.89**5, rel=0.08)


@pytest.mark.parametrize(("n", "ebno_db"), [(2, 5.0), (4, 3.0)])
def test_rayleigh_fading_matches_maximal_ratio_combining(n, ebno_db):
    code, snr = PolarCode(n, [n - 1]), 10 ** (ebno_db / 10) / n
    p = (1 - math.sqrt(snr / (1 + snr))) / 2
    exact = p**n * sum(math.comb(n - 1 + i, i) * (1 - p) ** i for i in range(n))
    decoders = {"ml": MLDecoder(code), "sc": SCLDecoder(code, 1)}
    rows = simulate(code, decoders, ebno_db, channel="rayleigh", target_errors=10_000)
    assert [row["bler"] for row in rows] == pytest.approx([exact] * 2, rel=0.03)
