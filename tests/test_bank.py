"""The nets: fast paths against autograd, inputs, the start, and the decoding rules."""

import itertools

import numpy as np
import pytest
import torch
from conftest import frames

from onn_polar import MLDecoder, PolarCode, load_decoder
from onn_polar.decoders.adapters import OracleAided
from onn_polar.decoders.base import Trial
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.features import Binary, Coset, Signed
from onn_polar.network.ops import cpu, reference, tiled
from onn_polar.network.ops.choice import check_path
from onn_polar.network.ops.layout import Layout
from onn_polar.network.registry import BUILT_IN

LAYOUTS = [
    (1, Layout((1,), (1,))),
    (37, Layout((50, 0, 23, 24), (17, 3, 24, 5))),
    (2050, Layout((7, 100), (61, 25))),
    (8, Layout((0, 0), (2, 2))),
]


def random_bank(features, width=16):
    bank = Bank(features, width)
    bank.initialize(seed=1, scale=1.0, paired=False)
    return bank


@pytest.mark.parametrize("small_buffers", [False, True])
@pytest.mark.parametrize("path", [cpu, tiled])
@pytest.mark.parametrize(("width", "layout"), LAYOUTS)
def test_fast_paths_equal_autograd(path, width, layout, small_buffers, monkeypatch):
    if small_buffers:
        monkeypatch.setattr(cpu, "_MAX_MASK_BYTES", 8 * width)
        monkeypatch.setattr(tiled, "_CPU_TILE", 9 * width)
    check_path(path, torch.device("cpu"), width, layout)


def test_the_bank_equals_autograd_on_real_frames(code):
    bank, (y, messages, _) = random_bank(Signed(code), 300), frames(code, 77, 1.0)
    nets = zip(bank.queries(y, messages), bank.weight, bank.signs, strict=True)
    plain = torch.stack([torch.relu(q.z @ w[:, : q.z.shape[1]].T) @ a for q, w, a in nets], dim=1)
    outputs = bank(y, messages), plain / 300**0.5
    found, expected = ((v, torch.autograd.grad(v.square().mean(), bank.weight)) for v in outputs)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


def test_a_neuron_at_exactly_zero_is_active_in_the_gradient():
    weight = torch.tensor([[[1.0, -1.0]]], requires_grad=True)
    z = torch.tensor([[2.0, 2.0]])
    reference.outputs(weight, torch.ones(1, 1), z, Layout((1,), (2,))).backward()
    assert weight.grad.tolist() == [[[2, 2]]]


def test_reference_is_equation_2():
    weight, signs = (
        torch.tensor([[[1.0, 2], [-1, 0], [0, 1], [3, 0]]]),
        torch.tensor([[1.0, 1, -1, 1]]),
    )
    found = reference.outputs(weight, signs, torch.tensor([[1.0, 2]]), Layout((1,), (2,)))
    assert found.item() == (5 + 0 - 2 + 3) / 2


def test_results_do_not_depend_on_the_thread_count(code):
    bank, batch = random_bank(Signed(code), 2050), frames(code, 100, 1.0)[:2]
    before, results = torch.get_num_threads(), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        outputs = bank(*batch)
        results.append((outputs, torch.autograd.grad(outputs.square().sum(), bank.weight)))
        assert torch.get_num_threads() == threads
    torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("kind", "literal"), [(Binary, lambda u: u), (Signed, lambda u: 1 - 2 * u)]
)
def test_merged_frozen_bits_keep_every_inner_product(code, kind, literal):
    y, messages, _ = frames(code, 30, 2.0)
    u = torch.zeros(30, 16)
    u[:, code.info_set] = messages.float()
    for bit, query in zip(code.info_set, Bank(kind(code), 1).queries(y, messages), strict=True):
        z = torch.cat([y, literal(u[:, :bit])], dim=1)
        torch.testing.assert_close(query.z @ query.z.T, z @ z.T)


def test_coset_inputs_cancel_the_prefix():
    code = PolarCode.construct(16, 5, bit_reversed=True)
    y, messages, _ = frames(code, 30, 2.0)
    for index, query in enumerate(Bank(Coset(code), 1).queries(y, messages)):
        assert torch.equal(query.z, y * (1 - 2 * code.encode(messages * (torch.arange(5) < index))))


def test_the_papers_start_has_the_variance_of_equation_93(code):
    y, messages, _ = frames(code, 1, 0.0)
    bank, squares = Bank(Binary(code), 32), []
    for seed in range(500):
        bank.initialize(seed, scale=1.0, paired=False)
        squares.append(bank(y, messages).detach()[0] ** 2)
    norms = torch.cat([query.z.square().sum(dim=1) for query in bank.queries(y, messages)])
    assert (torch.stack(squares) / norms).mean() == pytest.approx(0.5, rel=0.07)


@pytest.mark.parametrize("width", [64, 33])
def test_a_paired_start_is_the_zero_function(code, width):
    bank = Bank(Signed(code), width)
    bank.initialize(0, scale=0.1, paired=True)
    assert bank(*frames(code, 50, 0.0)[:2]).abs().max() < 1e-6
    assert bank.weight[-1].std().item() == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("name", [*BUILT_IN, "trained"])
def test_both_modes_fail_on_the_same_frames(name, code, checkpoint):
    bank = load_decoder(checkpoint).bank if name == "trained" else random_bank(BUILT_IN[name](code))
    y, messages, _ = frames(code, 20_000, 1.0)
    sequential, aided = (
        BankDecoder(bank)(y),
        OracleAided(BankDecoder(bank)).trial(Trial(y, messages)).bits,
    )
    failed = (sequential != messages).any(dim=1)
    assert torch.equal(failed, (aided != messages).any(dim=1))
    assert 0 < failed.sum() < len(y)
    assert not torch.equal(sequential, aided)


def test_soft_outputs_agree_with_the_bits(checkpoint, code):
    decoder, y = load_decoder(checkpoint), frames(code, 500, 1.0).y.numpy()
    soft = decoder.soft(y)
    assert np.array_equal(soft >= 0, decoder(y))
    assert abs(soft).max() == 1
    assert abs(soft).min() < 0.1


@pytest.mark.parametrize("kind", [Binary, Signed, Coset])
def test_a_list_of_every_message_is_ml_whatever_the_nets_say(kind, code):
    y = frames(code, 40, 0.0).y
    assert torch.equal(BankDecoder(random_bank(kind(code)), 256)(y), MLDecoder(code)(y))


@pytest.mark.parametrize("size", [2, 3])
def test_list_decoding_equals_a_plain_beam_search(checkpoint, code, size):
    decoder, y = load_decoder(checkpoint, size), frames(code, 40, -2.0).y
    for frame, found in zip(y, decoder(y), strict=True):
        beam = [(0.0, [])]
        for index in range(code.k):
            grown = []
            for (cost, bits), bit in itertools.product(beam, (0, 1)):
                padded = torch.tensor([bits + [0] * (code.k - index)], dtype=torch.int8)
                odds = decoder.bank.features.log_odds(decoder.bank(frame[None], padded)[0, index])
                grown.append((cost + np.logaddexp(0, (1 - 2 * bit) * odds.item()), [*bits, bit]))
            beam = sorted(grown)[:size]
        nearest = min(
            (bits for _, bits in beam),
            key=lambda bits: (code.encode(torch.tensor(bits)) * frame).sum(),
        )
        assert found.tolist() == nearest
