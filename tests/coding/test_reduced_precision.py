"""What is exact stays so when a user's own nets run at a lower precision."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from support import standard
from support.frames import frames

from onn_polar import MLDecoder, PolarCode, SCDecoder, SCLDecoder, simulate, soft_targets
from onn_polar.channels.registry import as_channel
from onn_polar.coding.gf2 import multiply_mod2
from onn_polar.coding.systematic import systematic_data, systematic_messages


@contextmanager
def coarse_products():
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@pytest.fixture(params=["bfloat16", "float16", "products"])
def reduced(request):
    if request.param == "products":
        return coarse_products
    return partial(torch.autocast, "cpu", getattr(torch, request.param))


def test_sums_of_more_bits_than_a_short_float_holds(reduced):
    with reduced():
        found = multiply_mod2(torch.ones(2100, 2100).tril()[-60:], torch.ones(2100, 1))
    assert found[:, 0].tolist() == [1, 0] * 30


def test_a_long_code_encodes_and_splits(reduced):
    messages = torch.from_numpy(np.random.default_rng(0).integers(2, size=(8, 1000), dtype=np.int8))
    u = np.pad(messages.numpy(), [(0, 0), (24, 0)])
    expected = torch.tensor([standard.transformed(row.tolist()) for row in u], dtype=torch.int8)
    with reduced():
        code = PolarCode(1024, range(24, 1024))
        assert torch.equal(code.encode(messages), expected)
        assert torch.equal(code.split(expected)[0], messages)
        assert torch.equal(systematic_data(code, messages), expected[:, 24:])
        assert torch.equal(systematic_messages(code, expected[:, 24:]), messages)


def test_a_channel_with_echoes_is_the_same(reduced):
    channel, symbols = as_channel("nonlinear"), torch.tensor([[1.0, -1, -1]])
    with reduced():
        y = channel.transmit(symbols, torch.zeros(1, 3), torch.ones(1), None)
    level = np.array([1.5668, 0.8704, -0.8704])
    assert y[0].tolist() == pytest.approx(level + 0.2 * level**2 - 0.1 * level**3, abs=1e-6)


def test_classical_decoders_and_labels_are_the_same(reduced):
    code = PolarCode.construct(32, 8, crc="crc6")
    y, messages, noise_var = frames(code, 300, 0.0)
    decoders = {"ml": MLDecoder(code), "sc": SCDecoder(code), "scl": SCLDecoder(code, 4)}

    def results():
        labels = [soft_targets(code, y, messages, noise_var, size).tolist() for size in (None, 4)]
        options = {"max_frames": 300, "ml_bound": True}
        return labels, [simulate(code, decoders, 0, channel=c, **options) for c in (None, "dicode")]

    with reduced():
        found = results()
    assert found == results()
