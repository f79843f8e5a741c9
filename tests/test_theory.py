"""The theory against closed forms and real training."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import frames
from scipy.stats import norm

from onn_polar import InputError, MLDecoder, SCDecoder, load_decoder, theory
from onn_polar.network.decoding import oracle_scores
from onn_polar.theory.certificate import betting_limit, count_limits, miss_per_claim
from onn_polar.theory.decomposition import decompose, exact_targets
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


@pytest.mark.parametrize("size", [300, 5000])
def test_1000_certificates_miss_at_most_5_percent_of_the_time(code, size):
    """The population is a pool of real frames, whose error rates are therefore known exactly."""
    batch = frames(code, 50_000, 2.0)
    sequential = SCDecoder(code)(batch.y, batch.noise_var) != batch.messages
    aided = (exact_targets(code, batch) >= 0) != batch.messages
    pool = torch.cat([sequential.any(dim=1, keepdim=True), sequential, aided], dim=1).numpy()
    patterns, counts = np.unique(pool, axis=0, return_counts=True)
    truth = [*pool.mean(axis=0), pool[:, 1:9].mean()]
    misses = {"joint": 0, "each at 5%": 0}
    for draw in np.random.default_rng(size).multinomial(size, counts / len(pool), 1000) @ patterns:
        for name, miss in zip(misses, (miss_per_claim(code, 1, 0.95), 0.05), strict=True):
            limits = count_limits(size, draw[0], draw[1:9], draw[9:], miss)
            upper = [
                limits["bler_upper"],
                *limits["sequential_upper"],
                *limits["oracle_upper"],
                limits["ber_upper"],
            ]
            misses[name] += (np.array(upper) < truth).any()
    print(misses)
    assert misses["joint"] <= 50 < misses["each at 5%"]


def test_the_betting_limit_covers_and_is_not_idle():
    source, limits = np.random.default_rng(0), []
    for _ in range(1000):
        limits.append(betting_limit(source.random(source.binomial(2000, 0.02)), 2000, 0.05))
    assert np.mean(np.array(limits) < 0.01) <= 0.05
    assert np.mean(limits) < 0.018
    assert betting_limit(np.ones(3), 3, 0.05) == 1


def test_certify_command(cli, checkpoint, code):
    out = cli(
        "certify",
        "--ckpt_path",
        checkpoint,
        "--ebno_db",
        -1,
        3,
        "--frames",
        40_000,
        "--output",
        "c.json",
    ).out
    certificate = json.loads(Path("c.json").read_text())
    assert (certificate["format_version"], certificate["confidence"]) == (1, 0.95)
    assert "vacuous" in out
    for point in certificate["points"]:
        y, messages, _ = frames(code, 400_000, point["ebno_db"])
        ours, ml = (
            (d(y) != messages).double() for d in (load_decoder(checkpoint), MLDecoder(code))
        )
        bler, ml_bler = ours.amax(dim=1).mean().item(), ml.amax(dim=1).mean().item()
        assert bler < point["bler_upper"] < 1.1 * bler
        assert ours.mean() < point["ber_upper"] < 1.3 * ours.mean()
        assert bler - ml_bler < point["excess_upper"] < 1.2 * (bler - ml_bler)
        assert point["excess"] == pytest.approx(bler - ml_bler, rel=0.06)
        assert bler / ml_bler < point["ml_ratio_upper"]


def test_any_decoder_can_be_certified(code):
    # At 4 dB both have a BLER near 0.0166.
    for decoder in (MLDecoder(code), SCDecoder(code)):
        [point] = theory.certify(decoder, 4, frames=50_000)["points"]
        assert 0.0166 < point["bler_upper"] < 0.02
    with pytest.raises(InputError, match="must be a Decoder"):
        theory.certify(lambda y, noise_var: y, 4)


def test_a_bound_at_sample_means_is_not_called_rigorous(checkpoint):
    [point] = theory.certify(load_decoder(checkpoint), 7, frames=5000)["points"]
    assert (point["paper_bler_status"], point["sharp_bler_status"]) == ("approximate",) * 2
