"""The union bound, the normal approximation and the predictor."""

import numpy as np
import pytest
import torch
from support.frames import frames

from onn_polar import InputError, MLDecoder, NRCode, PolarCode, SCDecoder, theory
from onn_polar.decoders.codebook import message_bits
from onn_polar.decoders.targets import posterior_log_odds
from onn_polar.theory.prediction import boundary_mse, measured_excess


@pytest.mark.parametrize(("n", "k"), [(2, 1), (8, 8), (16, 8), (16, 11), (16, 15), (64, 12)])
@pytest.mark.parametrize("bit_reversed", [False, True])
def test_the_weight_enumerator_equals_brute_force(n, k, bit_reversed):
    positions = np.random.default_rng(n + k).permutation(n)[:k]
    code = PolarCode(n, info_set=sorted(positions), bit_reversed=bit_reversed)
    weights = code.encode(message_bits(torch.arange(2**k), k)).sum(dim=1)
    assert list(theory.weight_enumerator(code)) == np.bincount(weights, minlength=n + 1).tolist()


def test_the_weights_of_reed_muller_codes():
    found = theory.weight_enumerator(PolarCode.construct(32, 16, "rm"))
    assert found[8:17:4] == (620, 13888, 36518)
    # The extended Hamming code has n (n - 1) (n - 2) / 24 words of weight 4.
    hamming = PolarCode.construct(1024, 1013, "rm")
    assert theory.weight_enumerator(hamming)[:5] == (1, 0, 0, 0, 1024 * 1023 * 1022 // 24)
    assert theory.union_bound(hamming, 0).status == "vacuous"
    with pytest.raises(InputError, match="at most 24"):
        theory.union_bound(PolarCode.construct(128, 64), 3)


def test_the_union_bound(code):
    found = [theory.union_bound(code, level).value for level in (6, 8, 10, 12)]
    assert found == pytest.approx([9.2e-4, 7.09e-6, 3.56e-9, 2.37e-14], rel=0.006)


def test_the_normal_approximation_is_one_half_where_the_rate_meets_capacity():
    # The capacity of BPSK is 1/2 at Es/N0 = -2.823 dB, and 517 = 1024 / 2 + log2(1024) / 2.
    code = PolarCode.construct(1024, 517)
    [row] = theory.reference_rows("normal-approximation", code, -2.823, axis="esno")
    assert row["bler"] == pytest.approx(0.5, abs=0.005)
    ends = [theory.normal_approximation(code, level).value for level in (-100, 100)]
    assert ends == pytest.approx([1, 0])


def test_the_normal_approximation_equals_a_published_table():
    # From barryu9/PAC-codes, for (128,64).
    code, table = PolarCode.construct(128, 64), {1.01342: 1e-1, 2.47599: 1e-3, 3.27712: 1e-5}
    found = {level: theory.normal_approximation(code, level).value for level in table}
    assert found == pytest.approx(table, rel=0.01)


def test_the_boundary_mse_ignores_the_scale_and_the_far_frames():
    rng = torch.Generator().manual_seed(0)
    exact = 6 * torch.randn(50_000, generator=rng)
    scores = 0.2 * (exact + 0.5 * torch.randn(50_000, generator=rng))
    assert boundary_mse(scores.clamp(-1.2, 1.2), exact) == pytest.approx(0.25, rel=0.05)
    assert boundary_mse(-scores, exact) == np.inf


@pytest.mark.parametrize("level", [0, 3, 5])
def test_the_predictor_on_a_decoder_with_known_errors(code, level):
    sample = frames(code, 100_000, level)
    exact = posterior_log_odds(code, *sample, None)
    scores = exact + torch.from_numpy(np.random.default_rng(1).normal(0, 2, exact.shape))
    wrong = [((s >= 0) != sample.messages).any(dim=1).double().mean() for s in (scores, exact)]
    found = theory.predicted_excess(code, level, scores, exact, sample.messages)
    assert found.status == "approximate"
    assert 1 / 1.5 < found.value / float(wrong[0] - wrong[1]) < 1.5


def test_the_measured_excess_equals_a_count(code):
    sample = frames(code, 50_000, 1.0)
    best, hard = MLDecoder(code)(sample.y), SCDecoder(code, True)(sample.y.sign())
    count = [(each != sample.messages).any(dim=1).double().mean().item() for each in (hard, best)]
    excess, error = measured_excess(code, sample, hard, best)
    assert excess == pytest.approx(count[0] - count[1], rel=0.04)
    assert 0 < error < 0.01 * excess
    assert measured_excess(code, sample, best, best) == (0, 0)


def test_a_5g_codes_references_have_es_n0_per_qpsk_symbol():
    code = NRCode("uci", 20, 80)
    [row] = theory.reference_rows("normal-approximation", code, 1.0, axis="esno")
    assert row["ebno_db"] == pytest.approx(1.0 + 3.0103, abs=1e-4)
