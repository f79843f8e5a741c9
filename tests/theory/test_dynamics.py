"""Gram matrices and the paper's theorem, against closed forms and real gradient descent."""

import math

import numpy as np
import pytest
import torch
from support.frames import frames

from onn_polar import theory
from onn_polar.theory.descent import descend, small_problem


@pytest.fixture(scope="module")
def problem(code):
    return small_problem(code, 64, 0.0, seed=0)


def test_h0_approaches_h_infinity_like_one_over_root_width(code):
    z = 3 * frames(code, 40, 0.0).y
    limit, source = theory.h_infinity(z), torch.Generator().manual_seed(0)
    neurons = [torch.randn(width, 16, generator=source) for width in (256, 4096, 65536)]
    errors = [float((theory.empirical_gram(z, w) - limit).norm() / limit.norm()) for w in neurons]
    assert errors[0] > 2.5 * errors[1] > 6.25 * errors[2]
    assert errors[2] < 0.01
    assert theory.gram_conditions(z, neurons[2], neurons[2]) == dict.fromkeys(
        ["72", "73", "77", "78"], True
    )
    assert not any(theory.gram_conditions(z, neurons[0][:2], neurons[0][2:4]).values())


def test_gram_of_special_inputs():
    assert theory.lambda0(2 * np.eye(3)) == pytest.approx(2)
    assert theory.stable_step(2 * np.eye(3)).value == pytest.approx(3)
    assert theory.lambda0(np.array([[1.0, 2], [2, 4], [0, 0]])) == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("share", [None, 0.1, 0.5], ids=["(29)", "a tenth of the limit", "half"])
def test_full_batch_descent_obeys_theorem_3_1_and_its_linearisation(code, problem, share):
    z, targets = problem
    step = (
        share * theory.stable_step(z).value
        if share
        else theory.allowed_step(64, theory.lambda0(z)).value
    )
    rows = descend(code, z, targets, 32768, step, 100, seed=0)
    for row in rows[1:]:
        assert row["mse"] < row["mse_bound"] < rows[0]["mse"]
        assert 0 < row["drift"] < row["drift_radius"]
        assert abs(10 * math.log10(row["mse"] / row["mse_linearised"])) < 1


def test_past_the_step_limit_the_mse_rises_and_30_fails(code, problem):
    rows = descend(code, *problem, 32768, 1.1 * theory.stable_step(problem[0]).value, 60, seed=0)
    assert max(row["mse"] for row in rows) > rows[0]["mse"]
    assert any(row["mse"] > 1.01 * row["mse_bound"] for row in rows)


def test_the_frobenius_drift_does_not_shrink_and_leaves_the_ball_of_35(code):
    z, targets = small_problem(code, 8, 0.0, seed=0)
    rows = descend(code, z, targets, 65536, 0.5 * theory.stable_step(z).value, 150, seed=0)
    assert rows[-1]["drift"] < rows[-1]["drift_radius"] < rows[-1]["frobenius_drift"]


def test_linearisation_of_a_diagonal_gram_matrix():
    linear = theory.Linearisation.of(torch.diag(torch.tensor([1.0, 4.0])), torch.tensor([3.0, 8.0]))
    assert linear.mse(2, 0.25).value == pytest.approx((9 * 0.875**4 + 64 * 0.5**4) / 2)
    assert linear.frobenius_drift().value == pytest.approx(5)


def test_conditions_by_hand_and_at_the_size_of_table_i():
    assert (
        theory.required_width(2, 0.5, delta=0.5, constant=3, norm=2).value == 3 * 64 * 256 * 16 * 8
    )
    assert theory.allowed_step(10, 0.5, norm=2).value == 0.5 / 160
    assert theory.concentration_width(4, 0.5, delta=0.5).value == pytest.approx(64 * math.log(8))
    assert theory.stability_radius(10, 0.5, delta=0.1).value == pytest.approx(5e-4)
    assert theory.mse_bound(4.0, 3, 1.0, 1.0, 1).value == pytest.approx(0.5)
    assert theory.drift_radius(0.25, 0.5, 4, 16).value == 4 * 2 * 1 / (4 * 0.5)
    small = theory.generalization_gap(1e-3, 100, 10**4, delta=math.exp(-1), constants=(1, 2, 3))
    assert small.value == pytest.approx(1e-4 + 2 * math.sqrt(100 * math.log(100)) * 1e-4 + 0.03)
    assert theory.population_bound(0.1, small).status == "approximate"
    width = theory.required_width(2_000_000, 0.051)
    assert (width.value, width.status) == (pytest.approx(7.6e46, rel=0.01), "vacuous")
    gap = theory.generalization_gap(
        theory.drift_radius(1.0, 0.051, 2_000_000, 32768), 32768, 2_000_000
    )
    assert (
        theory.bit_error_bound(
            0.0, theory.population_bound(0.0, gap), theory.GaussianMargins(9)
        ).status
        == "vacuous"
    )
