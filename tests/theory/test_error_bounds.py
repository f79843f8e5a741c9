"""Margins and the bounds on error rates, against closed forms and trained nets."""

import math

import numpy as np
import pytest
import torch
from scipy.stats import norm
from support.frames import frames

from onn_polar import load_decoder, theory
from onn_polar.network.decoding import oracle_scores
from onn_polar.theory.decomposition import decompose, exact_targets


def test_ga_values_at_0_db(code):
    """Reference values from a separate implementation of (21) to (23)."""
    means = theory.ga_means(code, 0.0, phi="paper")
    expected = [6.587, 2.011, 2.744, 9.128, 3.789, 11.571, 13.508, 32]
    assert [mean.value for mean in means] == pytest.approx(expected, abs=6e-4)
    assert [mean.value for mean in theory.ga_means(code, 0.0)] == pytest.approx(expected, rel=0.01)
    assert theory.ga_error_rate(means[0]).value == pytest.approx(0.03478, abs=1e-5)
    alphas = [
        theory.GaussianMargins(means[i]).low_margin(rho)
        for i, rho in ((0, 0.6), (1, 0.2), (2, 0.2))
    ]
    assert [alpha.value for alpha in alphas] == pytest.approx([0.0619, 0.0976, 0.0697], abs=6e-5)
    assert (
        theory.bit_error_bound(0.01, 0.001, theory.GaussianMargins(means[0])).status
        == "approximate"
    )


def test_measured_margins_at_0_db(code):
    targets = exact_targets(code, frames(code, 200_000, 0.0))
    margins = [theory.MeasuredMargins(column) for column in targets.T]
    alphas = [margins[i].low_margin(rho).value for i, rho in ((0, 0.6), (1, 0.2), (2, 0.2))]
    assert alphas == pytest.approx([0.0596, 0.1047, 0.0777], abs=0.002)
    assert margins[0].map_error() == pytest.approx(0.03328, abs=0.001)


def test_measured_and_gaussian_margins_agree_on_gaussian_llrs():
    llr = np.random.default_rng(0).normal(2, 2, 400_000)
    measured, gaussian = theory.MeasuredMargins(np.tanh(llr / 2)), theory.GaussianMargins(2)
    assert measured.map_error() == pytest.approx(norm.sf(1), rel=0.01)
    for name, rho in [("low_margin", 0.3), ("shortfall", 0.3), ("shortfall", 1.5)]:
        assert getattr(measured, name)(rho).value == pytest.approx(
            getattr(gaussian, name)(rho).value, rel=0.02
        )


@pytest.mark.parametrize("ebno_db", [0.0, 4.0])
@pytest.mark.parametrize("trained", ["checkpoint", "guided_checkpoint"])
def test_48_and_the_sharp_bound_hold_on_trained_nets(request, trained, ebno_db):
    bank = load_decoder(request.getfixturevalue(trained)).bank
    batch = frames(bank.code, 20_000 if bank.code.k == 8 else 1500, ebno_db)
    estimates, targets = (
        bank.features.estimate(oracle_scores(bank, *batch[:2])),
        exact_targets(bank.code, batch),
    )
    counted = ((estimates >= 0) != batch.messages).double().mean(dim=0)
    for index, row in enumerate(decompose(estimates, targets)):
        assert row["error"] <= row["sharp_bound"].value <= row["paper_bound"].value
        assert row["sharp_bound"].value < row["paper_bound"].value or row["mse"] < 1e-9
        assert abs(counted[index] - row["error"]) < 4 * math.sqrt(
            row["error"] / len(targets)
        ) + 1 / len(targets)
        differ = ((estimates[:, index] >= 0) != (targets[:, index] >= 0)).double().mean()
        assert (
            differ
            <= theory.disagreement_bound(
                row["mse"], theory.MeasuredMargins(targets[:, index])
            ).value
        )


def test_the_sharp_bound_is_attained_by_flipping_the_smallest_margins():
    targets = torch.linspace(-1, 1, 20_000, dtype=torch.float64)[:, None]
    [row] = decompose(torch.where(targets.abs() < 0.3, -1e-9 * targets, targets), targets)
    assert row["error"] - row["map_error"] == pytest.approx(0.045, rel=1e-3)
    assert row["sharp_bound"].value == pytest.approx(row["error"], rel=1e-4)


def test_61_fails_for_sequential_decoding_and_its_replacement_holds(code):
    """With perfect regressors (M = 0), each of which is fed the earlier decisions."""
    batch = frames(code, 20_000, 0.0)
    margins = [theory.MeasuredMargins(column) for column in exact_targets(code, batch).T]
    bounds = [theory.bit_error_bound(m.map_error(), 0.0, m, rho=0.2) for m in margins]
    decided = torch.zeros_like(batch.messages)
    for bit in range(code.k):
        decided[:, bit] = exact_targets(code, batch._replace(messages=decided))[:, bit] >= 0
    wrong = (decided != batch.messages).double()
    assert theory.oracle_ber_bound(bounds).value == pytest.approx(0.0863, abs=0.002)
    assert wrong.mean() > 1.3 * theory.oracle_ber_bound(bounds).value
    replacement = theory.sequential_ber_bound(
        [theory.bit_error_bound(m.map_error(), 0.0, m) for m in margins]
    )
    assert wrong.mean() < replacement.value
    assert replacement.status == "rigorous"
    assert wrong.amax(dim=1).mean() < theory.bler_bound(bounds).value
