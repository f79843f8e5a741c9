"""The fast random numbers."""

import numba
import numpy as np
import pytest
import torch
from scipy import stats

from onn_polar.link.randomness import CpuNumbers
from onn_polar.simd import draws
from onn_polar.simd.vectors import store

# The counter, the key and the result, from the known answers of Random123.
KNOWN_ANSWERS = [
    ("0 0 0 0 0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 6, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]


def from_hex(text):
    return np.array([int(word, 16) for word in text.split()], np.uint32)


@numba.njit
def words_of(start, groups):
    """[groups, 4, lanes]."""
    words = np.empty((len(groups), 4, 16), np.uint32)
    for row, group in enumerate(groups):
        for i, word in enumerate(draws.philox(start, group)):
            store(words, (4 * row + i) * 16, word)
    return words


@pytest.mark.parametrize(("given", "answer"), KNOWN_ANSWERS)
@pytest.mark.parametrize(("group", "lane"), [(0, 0), (3, 13), (-1, 7)])
def test_philox_gives_its_published_answers(given, answer, group, lane):
    start = from_hex(given)
    start[0] = (int(start[0]) - 16 * group - lane) % 2**32
    assert words_of(start, np.array([group]))[0, :, lane].tolist() == from_hex(answer).tolist()


def test_normal_numbers_are_box_and_mullers_in_double_precision():
    groups, start = np.arange(20_000), draws.new_start(np.random.default_rng(0))
    words, more = words_of(start, groups), words_of(start, ~groups)
    has_tail = (words >> 12).min(axis=(1, 2), keepdims=True) < 256
    uniform = ((words >> 12) + np.where(has_tail, ((more >> 1) + 0.5) / 2**31, 0.5)) / 2**20
    angle = np.pi * (((words & 0xFFE) + 1) / 4096 - 0.5 + (words & 1))
    pairs = np.sqrt(-2 * np.log(uniform)) * np.exp(1j * angle)
    drawn = draws.normals((len(groups), 4, 2, 16), np.random.default_rng(0)).numpy()
    errors = np.abs(drawn[:, :, 0] + 1j * drawn[:, :, 1] - pairs)
    assert np.abs(pairs).max() > 5
    assert errors[np.abs(pairs) > 0.1].max() < 3e-6
    assert errors.max() < 1e-4


@numba.njit
def largest_radius(fraction):
    values, zeros = np.empty(32, np.float32), draws.philox(np.zeros(6, np.uint32), 0)[0] & 0
    draws.put_normals(values, 0, zeros, fraction)
    return np.hypot(values[0], values[16])


@pytest.mark.parametrize("fraction", [0.5, 1e-3, 1e-6, 2.0**-32])
def test_the_furthest_tails_have_their_mass(fraction):
    mass = stats.rayleigh.sf(largest_radius(fraction))
    assert mass == pytest.approx(fraction / 2**20, rel=2e-5)


def test_normal_numbers_follow_their_law_and_are_uncorrelated():
    drawn = draws.normals((2**24,), np.random.default_rng(1))
    edges = np.array([-np.inf, *np.linspace(-4.5, 4.5, 91), np.inf])
    counts = np.histogram(drawn.numpy(), edges)[0]
    assert stats.chisquare(counts, len(drawn) * np.diff(stats.norm.cdf(edges))).pvalue > 1e-3
    for values in (drawn, (drawn.square() - 1) / 2**0.5):
        for lag in (1, 16, 32, 128):  # the next lane, the pair's other half, word and group
            assert abs(values[lag:] @ values[:-lag]) < 4 * len(drawn) ** 0.5


def test_bits_are_uniform_bytes():
    drawn = draws.bits((1001, 999), np.random.default_rng(2))
    assert drawn.unique().tolist() == [0, 1]
    assert stats.chisquare(np.bincount(np.packbits(drawn.numpy())[:-1])).pvalue > 1e-3


@pytest.mark.parametrize("shape", [(0, 4), (1, 1), (37, 101), (700, 101), (5000, 16), (300, 4099)])
def test_noisy_symbols_have_the_same_normal_numbers_on_any_threads(shape, threads):
    threads(1)
    x, deviations = draws.bits(shape, np.random.default_rng(3)), torch.rand(shape[0])
    expected = draws.normals(shape, np.random.default_rng(4)) * deviations[:, None] + (1 - 2 * x)
    for count in (1, 2):
        threads(count)
        assert torch.equal(CpuNumbers(np.random.default_rng(4)).noisy_bpsk(x, deviations), expected)
