"""The nets: their values against autograd, their inputs and their start."""

import pytest
import torch
from support.banks import LAYOUTS, random_bank
from support.codes import BOTH, CRC, EVERY_KIND, PAC, SMALL_CODES, STANDARD
from support.frames import frames

from onn_polar.network.bank import Bank
from onn_polar.network.features import Binary, Coset, Signed
from onn_polar.network.ops import cpu, reference, tiled
from onn_polar.network.ops.choice import check_path
from onn_polar.network.ops.layout import Layout

pytestmark = pytest.mark.usefixtures("two_threads")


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


@pytest.mark.parametrize("kind", [Binary, Signed])
@pytest.mark.parametrize("code", [code for code in EVERY_KIND if code.k < 100], ids=str)
@pytest.mark.parametrize(("some", "values"), [(slice(None), None), (slice(0, 9, 4), 2)])
def test_stacked_inputs_are_each_nets_own(kind, code, some, values):
    bank = Bank(kind(code), 1, code.positions[some], values=values)
    y, messages = torch.randn(5, code.n * (values or 1)), torch.randint(2, (5, code.k))
    stacked = bank.features.stacked_inputs(y, messages, tuple(bank.bits))
    assert stacked.shape == (len(bank.bits), 5, max(bank.sizes))
    for z, query, size in zip(stacked, bank.queries(y, messages), bank.sizes, strict=True):
        assert torch.equal(z[:, :size], query.z)
        assert not z[:, size:].any()


@pytest.mark.parametrize("kind", [Binary, Signed])
def test_a_subclass_is_trained_on_its_own_inputs(code, kind):
    class Doubled(kind):
        def inputs(self, y, prefix):
            return 2 * super().inputs(y, prefix)

    batch, plain, doubled = frames(code, 9, 1.0)[:2], Bank(kind(code), 8), Bank(Doubled(code), 8)
    for bank in (plain, doubled):
        bank.initialize(seed=0, scale=1.0, paired=False)
    torch.testing.assert_close(doubled(*batch), 2 * plain(*batch))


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


def test_results_do_not_depend_on_the_thread_count(code, threads):
    bank, batch, results = random_bank(Signed(code), 2050), frames(code, 100, 1.0)[:2], []
    for count in (1, 2):
        threads(count)
        outputs = bank(*batch)
        results.append((outputs, torch.autograd.grad(outputs.square().sum(), bank.weight)))
        assert torch.get_num_threads() == count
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


@pytest.mark.parametrize("code", [SMALL_CODES[1], CRC, PAC, BOTH, *STANDARD], ids=str)
def test_coset_inputs_cancel_the_codeword_of_the_prefix(code):
    y, sent, _ = frames(code, 50, 0.0)
    for position, query in zip(code.positions, Bank(Coset(code), 4).queries(y, sent), strict=True):
        prefix = sent * (torch.tensor(code.positions) < position)
        assert torch.equal(query.z, y * (1 - 2 * code.encode(prefix)))
