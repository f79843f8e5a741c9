"""The baselines and the labels, against Sionna, brute force and published curves."""

import itertools

import numpy as np
import pytest
import torch
from conftest import frames
from scipy.special import logsumexp
from sionna.phy.fec.polar import PolarSCDecoder

from onn_polar import (
    InputError,
    MLDecoder,
    PolarCode,
    SCDecoder,
    SCLDecoder,
    simulate,
    soft_targets,
)
from onn_polar.decoders import quick_targets
from onn_polar.decoders.walks import complete

CRISP_64_22 = [27, 29, 30, 31, 39, 43, 45, 46, 47, *range(51, 64)]
SMALL_CODES = [
    PolarCode.construct(16, 8),
    PolarCode.construct(32, 6, bit_reversed=True),
    PolarCode.construct(16, 12),
    PolarCode(8, [0, 2, 5]),
    PolarCode(2, [0, 1]),
]


def log_likelihoods(code, y, noise_var):
    messages = np.array(list(itertools.product([0, 1], repeat=code.k)))
    distances = ((y.double().numpy()[:, None] - (1 - 2 * code.encode(messages))) ** 2).sum(axis=2)
    return messages, -distances / (2 * noise_var.double().numpy()[:, None])


def plain_list_decoder(code, llr, size, min_sum):
    """SCL by the book: every path recomputes its leaf from the channel, in float64."""

    def encode(u):
        return (
            u
            if len(u) == 1
            else np.r_[encode(u[: len(u) // 2] ^ u[len(u) // 2 :]), encode(u[len(u) // 2 :])]
        )

    def leaf(llr, u):
        if len(llr) == 1:
            return llr[0]
        a, b = np.split(llr, 2)
        if len(u) >= len(a):
            return leaf(b + (1 - 2 * encode(u[: len(a)])) * a, u[len(a) :])
        exact = np.logaddexp(0, a + b) - np.logaddexp(a, b)
        return leaf(np.sign(a * b) * np.minimum(abs(a), abs(b)) if min_sum else exact, u)

    paths = [(0.0, np.zeros(0, int))]
    for i in range(code.n):
        grown = []
        for cost, u in paths:
            value = leaf(llr, u)
            for bit in (0, 1) if i in code.info_set else (0,):
                against = (2 * bit - 1) * value
                grown.append(
                    (
                        cost + (max(against, 0) if min_sum else np.logaddexp(0, against)),
                        np.r_[u, bit],
                    )
                )
        paths = sorted(grown, key=lambda path: path[0])[:size]
    return paths[0][1][code.info_set], logsumexp([-cost for cost, _ in paths])


@pytest.mark.parametrize(("n", "k"), [(16, 8), (64, 22), (256, 128)])
def test_exact_sc_equals_sionna(n, k):
    code = PolarCode.construct(n, k)
    y, messages, noise_var = frames(code, 10_000, 1.5)
    sionna = PolarSCDecoder(np.setdiff1d(np.arange(n), code.info_set), n)
    ours = SCDecoder(code)(y, noise_var)
    differ = (ours != sionna(-2 * y / noise_var[:, None])).any(dim=1)
    assert (ours != messages).any(dim=1).sum() > 1000
    # Sionna clips LLRs at 30, which shows only once a frame is lost anyway.
    assert differ.sum() <= 3
    assert (ours != messages).any(dim=1)[differ].all()


@pytest.mark.parametrize("min_sum", [False, True])
@pytest.mark.parametrize("size", [1, 2, 3, 8, 40])
def test_list_decoder_equals_a_plain_one(size, min_sum):
    code = PolarCode(32, [3, 6, 7, 9, 11, 13, 14, 15, 19, 21, 23, 26, 27, 29, 30])
    y, _, noise_var = frames(code, 35 if size < 10 else 4, 0.0, seed=size)
    llr = (y if min_sum else 2 * y / noise_var[:, None]).double().numpy()
    bits, mass = zip(*(plain_list_decoder(code, row, size, min_sum) for row in llr), strict=True)
    assert np.array_equal(SCLDecoder(code, size, min_sum)(y, noise_var), bits)
    found = SCLDecoder(code, size, min_sum).candidates(llr).costs
    np.testing.assert_allclose((-found.double()).logsumexp(dim=1), mass, rtol=1e-5)


def test_exact_check_node_keeps_its_digits_at_every_scale():
    sizes = torch.logspace(-6, 6, 49)
    y = torch.cartesian_prod(sizes, -sizes)
    a, b = y.double().abs().T
    expected = torch.where(
        torch.minimum(a, b) < 5,
        2 * torch.atanh(torch.tanh(a / 2) * torch.tanh(b / 2)),
        torch.logaddexp(a + b, torch.zeros(1)) - torch.logaddexp(a, b),
    )
    found = complete(PolarCode(2, [1]), y, exact=True)[1][:, 0]
    torch.testing.assert_close(found.double(), -expected, rtol=2e-6, atol=0)


@pytest.mark.parametrize("code", SMALL_CODES, ids=str)
def test_ml_is_the_nearest_codeword(code):
    y, _, noise_var = frames(code, 300, 0.0)
    messages, logs = log_likelihoods(code, y, noise_var)
    assert np.array_equal(MLDecoder(code)(y), messages[logs.argmax(axis=1)])


@pytest.mark.parametrize("min_sum", [False, True])
def test_sc_is_a_plain_list_of_one_and_a_full_list_is_ml(code, min_sum):
    y, _, noise_var = frames(code, 10_000, 1.0)
    llr = (2 * y / noise_var[:, None]).double().numpy()
    plain = [plain_list_decoder(code, row, 1, min_sum)[0] for row in llr[:300]]
    assert np.array_equal(SCDecoder(code, min_sum)(y, noise_var)[:300], plain)
    assert torch.equal(SCLDecoder(code, 256, min_sum)(y, noise_var), MLDecoder(code)(y))


def test_ml_at_its_limit_and_past_it():
    code = PolarCode.construct(32, 20)
    y, _, noise_var = frames(code, 30, 1.0)
    assert torch.equal(MLDecoder(code)(y), SCLDecoder(code, 256)(y, noise_var))
    with pytest.raises(InputError, match=r"limited to 20.*SCL"):
        MLDecoder(PolarCode.construct(32, 21))


def test_sc_on_a_rate_one_code_is_the_hard_decision():
    code = PolarCode(1024, range(1024))
    y, _, noise_var = frames(code, 20, -3.0)
    assert torch.equal(code.encode(SCDecoder(code)(y, noise_var)), (y < 0).to(torch.int8))


@pytest.mark.parametrize("code", SMALL_CODES, ids=str)
def test_soft_targets_equal_brute_force(code):
    y, sent, noise_var = frames(code, 60, (-3.0, 6.0))
    messages, logs = log_likelihoods(code, y, noise_var)
    expected = np.empty(sent.shape)
    for frame, bit in np.ndindex(*sent.shape):
        agree = (messages[:, :bit] == sent[frame, :bit].numpy()).all(axis=1)
        one = logsumexp(logs[frame, agree & (messages[:, bit] == 1)])
        expected[frame, bit] = 2 * np.exp(one - logsumexp(logs[frame, agree])) - 1
    np.testing.assert_allclose(soft_targets(code, y, sent, noise_var), expected, atol=1e-6)
    np.testing.assert_allclose(quick_targets.exact(code, y, sent, noise_var), expected, atol=1e-5)
    if code.k <= 8:
        np.testing.assert_allclose(soft_targets(code, y, sent, noise_var, 256), expected, atol=1e-5)


@pytest.mark.parametrize("list_size", [None, 1, 8])
def test_targets_are_the_bits_at_60_db(code, list_size):
    y, messages, noise_var = frames(code, 100, 60.0)
    assert torch.equal(soft_targets(code, y, messages, noise_var, list_size), 2.0 * messages - 1)


def test_training_targets_are_the_bits_at_60_db(code):
    batch = frames(code, 101, 60.0)
    assert torch.equal(quick_targets.exact(code, *batch), 2.0 * batch.messages - 1)


def test_list_labels_are_never_certain_and_improve_with_the_list():
    code = PolarCode.construct(32, 16)
    batch = frames(code, 200, 0.0)
    exact = soft_targets(code, *batch)
    labels = [soft_targets(code, *batch, list_size=size) for size in (1, 8, 64)]
    errors = [(label - exact).square().mean() for label in labels]
    assert errors[0] > 3 * errors[1] > 9 * errors[2]
    assert (labels[0][:, 0].abs() < 1).float().mean() > 0.99


def test_ml_agrees_with_gruber(code):
    """Frame errors in 100,000: gruberto/DL-ChannelDecoding, results_polar_map_16_8.txt."""
    published = {0.0: 29498, 2.018: 10081, 3.9933: 1737, 5.0: 438}
    options = {"max_frames": 200_000, "target_errors": 10**9}
    for row in simulate(code, {"ml": MLDecoder(code)}, list(published), **options):
        theirs = published[row["ebno_db"]] / 1e5
        assert abs(row["bler"] - theirs) < 3.5 * np.sqrt(theirs * (1 - theirs) * 1.5e-5)


def test_sc_agrees_with_crisp():
    """BER against 1/variance, from the (64,22) plot of hebbarashwin/neural_polar_decoder."""
    code, published = PolarCode(64, CRISP_64_22), {-2: 0.182, 0: 0.0408, 2: 0.0021}
    for row in simulate(
        code, {"sc": SCDecoder(code)}, list(published), axis="snr", target_errors=3000
    ):
        assert row["ber"] == pytest.approx(published[row["snr_db"]], rel=0.18)
        assert row["ebno_db"] == pytest.approx(row["snr_db"] + 1.627, abs=1e-3)
