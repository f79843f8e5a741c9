"""Confidence intervals and gaps in dB, against scipy and by their coverage."""

import numpy as np
import pytest
from scipy.stats import binomtest

from onn_polar.evaluation.gaps import gaps_db
from onn_polar.evaluation.intervals import bit_error_interval, clopper_pearson


@pytest.mark.parametrize(("errors", "trials"), [(0, 50), (1, 50), (230, 5000), (50, 50)])
def test_clopper_pearson_equals_scipys_exact_interval(errors, trials):
    expected = tuple(binomtest(errors, trials).proportion_ci())
    assert clopper_pearson(errors, trials) == pytest.approx(expected)
    assert bit_error_interval(8 * errors, 64 * errors, trials, 8) == pytest.approx(expected)


@pytest.mark.parametrize("blocks", [3, 30, 300])
def test_ber_interval_covers_bursty_errors_without_being_idle(blocks):
    source, sizes = np.random.default_rng(0), np.array([1, 2, 16, 24])
    rate = blocks / 1e4 * sizes.mean() / 32
    bursts = [source.choice(sizes, source.binomial(10_000, blocks / 1e4)) for _ in range(1000)]
    low, high = np.transpose(
        [bit_error_interval(b.sum(), (b**2).sum(), 10_000, 32) for b in bursts]
    )
    assert np.mean((rate < low) | (rate > high)) < 0.06
    assert np.mean(high - low) < 8 * rate * np.sqrt(1.8 / blocks)


def test_gaps_interpolate_in_log_bler():
    curves = {"a": [0.1, 0.001], "b": [0.1, 0.01], "c": [0.5, 0.2]}
    rows = [
        {"decoder": n, "ebno_db": 2 * i, "bler": p}
        for n, c in curves.items()
        for i, p in enumerate(c)
    ]
    found = [(gap["ebno_db"], gap["gap_db"]) for gap in gaps_db(rows, 0.01)]
    assert found == [(pytest.approx(1), 0), (2, pytest.approx(1)), (None, None)]
