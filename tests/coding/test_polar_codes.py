"""Polar codes and their constructions, against Sionna, Arikan and exact quadrature."""

import mpmath
import numpy as np
import pytest
import torch
from sionna.phy.fec.polar import PolarEncoder
from sionna.phy.fec.polar.utils import generate_5g_ranking, generate_rm_code
from support.codes import EVERY_KIND
from support.frames import frames

from onn_polar import InputError, PolarCode
from onn_polar.coding.gaussian_approximation import log_llr_means
from onn_polar.coding.packed import differences
from onn_polar.coding.systematic import systematic_data, systematic_messages

pytestmark = pytest.mark.usefixtures("two_threads")


def arikan_generator(n):
    """G_N = R_N (F (x) G_(N/2)), where R_N is the reverse shuffle (Arikan 2009, section VII)."""
    if n == 1:
        return np.ones((1, 1), int)
    shuffle = np.eye(n, dtype=int)[:, [*range(0, n, 2), *range(1, n, 2)]]
    return shuffle @ np.kron([[1, 0], [1, 1]], arikan_generator(n // 2))


@pytest.mark.parametrize(("n", "k"), [(16, 8), (64, 22), (1024, 700)])
def test_encoder_equals_sionna(n, k):
    code = PolarCode.construct(n, k)
    messages = frames(code, 50, 0.0).messages
    frozen = np.setdiff1d(np.arange(n), code.info_set)
    assert torch.equal(
        code.encode(messages), PolarEncoder(frozen, n)(messages.float()).to(torch.int8)
    )


@pytest.mark.parametrize("n", [2, 8, 32])
def test_bit_reversed_code_is_arikans(n):
    code = PolarCode(n, range(n), bit_reversed=True)
    assert np.array_equal(code.encode(np.eye(n)), arikan_generator(n))


@pytest.mark.parametrize(("n", "k"), [(32, 7), (128, 64), (1024, 333)])
def test_5g_equals_sionna(n, k):
    assert PolarCode.construct(n, k, "5g").info_set == list(generate_5g_ranking(k, n)[1])


@pytest.mark.parametrize(("order", "m"), [(1, 4), (2, 5), (3, 7)])
def test_reed_muller_equals_sionna(order, m):
    _, info_set, n, k, _ = generate_rm_code(order, m)
    assert PolarCode.construct(n, k, "rm").info_set == list(info_set)


@pytest.mark.parametrize("ebno_db", [-20, -10, -6, 0, 10, 40])
def test_ga_gives_the_papers_code_at_any_design_level(ebno_db):
    assert PolarCode.construct(16, 8, "ga", ebno_db).info_set == [7, 9, 10, 11, 12, 13, 14, 15]


@pytest.mark.parametrize("mu", [1e-3, 1.0, 10.1, 160.0])
def test_check_node_solves_equation_21_by_arbitrary_precision_quadrature(mu):
    def phi(x):
        density = lambda v: mpmath.npdf(v, x, mpmath.sqrt(2 * x)) * 2 / (1 + mpmath.exp(v))  # noqa: E731
        spread = 12 * mpmath.sqrt(2 * x)
        return mpmath.quad(density, mpmath.linspace(-spread, x + spread, 40))

    with mpmath.workdps(40):
        out = np.exp(log_llr_means(np.ones(2), 2 / mu))[0]
        goal = 1 - (1 - phi(mu)) ** 2
        found = phi(mpmath.mpf(out))
        assert float(found / (1 - found)) == pytest.approx(
            float(goal / (1 - goal)), rel=1e-7, abs=0
        )


@pytest.mark.parametrize("noise_var", [100.0, 1.0, 1e-4])
def test_ga_keeps_the_universal_partial_order_at_length_1024(noise_var):
    means, index = log_llr_means(np.ones(1024), noise_var), np.arange(1024)
    assert np.isfinite(means).all()
    for bit in range(10):
        unset = index[index >> bit & 1 == 0]
        assert (means[unset | 1 << bit] > means[unset]).all()
    for bit in range(9):
        movable = index[index >> bit & 3 == 1]
        assert (means[movable + (1 << bit)] > means[movable]).all()


@pytest.mark.parametrize("bit_reversed", [False, True])
def test_systematic_codewords_show_their_data(bit_reversed):
    code = PolarCode(8, [1, 3, 6, 7], bit_reversed)
    data = frames(code, 64, 0.0).messages
    messages = systematic_messages(code, data)
    places = [4, 6, 3, 7] if bit_reversed else [1, 3, 6, 7]
    assert torch.equal(code.encode(messages)[:, places], data)
    assert torch.equal(systematic_data(code, messages), data)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: PolarCode.construct(12, 6), "power of two"),
        (lambda: PolarCode.construct(2048, 6), "to 1024"),
        (lambda: PolarCode.construct(16, 17), "k must be"),
        (lambda: PolarCode.construct(16, 8, "bec"), "ga, 5g, rm"),
        (lambda: PolarCode.construct(16, 8, "ga", float("nan")), "finite"),
        (lambda: PolarCode(16, [3, 16]), "0 to 15"),
        (lambda: PolarCode(4, [0, 1, 1, 1]), "twice"),
        (lambda: PolarCode(4, []), "empty"),
        (lambda: PolarCode(4, [3]).encode(np.array([2])), "zeros and ones"),
    ],
)
def test_wrong_arguments_name_their_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize("code", EVERY_KIND, ids=str)
def test_packed_encoding_and_counting_equal_the_generator_matrix(code):
    a, b = torch.randint(2, (2, 37 + code.k, code.k), generator=torch.Generator().manual_seed(0))
    b[::3] = a[::3]
    b[37:] = a[37:] ^ torch.eye(code.k, dtype=torch.long)
    x, other = ((m.float() @ code.generator() + code.offset()) % 2 for m in (a, b))
    assert torch.equal(code.encode(a).float(), x)
    assert code.encode(a[:0]).shape == (0, code.n)
    wrong, per_bit = differences(code.blocks, a, b)
    assert np.array_equal(wrong, [(a != b).sum(dim=1), (x != other).sum(dim=1)])
    assert np.array_equal(per_bit, (a != b).sum(dim=0))


@pytest.mark.parametrize("bit_reversed", [False, True])
def test_any_word_is_a_codeword_plus_a_scrambler(bit_reversed):
    code = PolarCode.construct(32, 11, bit_reversed=bit_reversed)
    words = torch.randint(2, (50, 32), dtype=torch.int8)
    messages, scrambler = code.split(words)
    assert torch.equal(code.encode(messages) ^ scrambler, words)
    again, nothing = code.split(code.encode(messages))
    assert torch.equal(again, messages)
    assert not nothing.any()
