"""The training labels, against the posterior over all codewords."""

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from support.codes import SMALL_CODES, codebook, each_precoded, log_likelihoods, other_prefix
from support.frames import frames

from onn_polar import PolarCode, soft_targets
from onn_polar.decoders import quick_targets

pytestmark = pytest.mark.usefixtures("two_threads")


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


@each_precoded
def test_soft_targets_are_the_posterior_over_codewords(code):
    y, sent, noise_var = frames(code, 40, 0.0)
    messages, words = codebook(code)
    logs = -2 * (y / noise_var[:, None]).double() @ words.T
    expected = torch.empty(40, code.k)
    for bit in range(code.k):
        weights = logs.masked_fill(other_prefix(code, messages, sent, bit), -torch.inf).softmax(1)
        expected[:, bit] = weights @ (2.0 * messages[:, bit].double() - 1)
    close = {"atol": 2e-4, "rtol": 0}
    torch.testing.assert_close(soft_targets(code, y, sent, noise_var), expected, **close)
    torch.testing.assert_close(quick_targets.exact(code, y, sent, noise_var), expected, **close)
    last = np.argsort(code.positions)[-9:]  # those for which a list of 256 holds every word
    listed = soft_targets(code, y, sent, noise_var, list_size=256)
    torch.testing.assert_close(listed[:, last], expected[:, last], **close)
