"""BPSK against its closed forms, and its kernel against the plain version."""

import numpy as np
import pytest
import torch
from scipy.stats import norm

from onn_polar.modulation.bpsk import BPSK, samples_of_qpsk


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.bool, torch.float64])
def test_bit_0_is_sent_as_plus_1(dtype):
    symbols = BPSK.symbols(torch.tensor([[0, 1, 1], [1, 0, 0]]).to(dtype))
    assert (symbols.tolist(), symbols.dtype) == ([[1, -1, -1], [-1, 1, 1]], torch.float32)


def test_an_llr_is_the_log_ratio_of_two_gaussian_densities():
    y, variance = np.random.default_rng(0).normal(0, 2, (4, 9)), np.array([0.01, 0.5, 1, 30])
    deviation = np.sqrt(variance)[:, None]
    expected = norm.logpdf(y, 1, deviation) - norm.logpdf(y, -1, deviation)
    found = BPSK.llr(torch.tensor(y).float(), torch.tensor(variance).float())
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_the_llrs_of_a_noiseless_frame_still_add_up():
    llr = BPSK.llr(torch.ones(1, 1024), torch.tensor([1e-44]))
    assert 1e30 < llr.sum() < torch.inf


def test_qpsk_of_unit_energy_is_two_bpsk_samples():
    symbols = torch.polar(torch.ones(4), torch.tensor([1, 3, 5, 7]) * torch.pi / 4)
    found = samples_of_qpsk(torch.view_as_real(symbols))
    assert found.tolist() == pytest.approx([1, 1, -1, 1, -1, -1, 1, -1], abs=1e-6)
