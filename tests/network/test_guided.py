"""Guided inputs, against their definition, SC and brute force."""

import pytest
import torch
from support.banks import guided
from support.codes import BOTH, CRC, PAC, STANDARD, codebook, other_prefix
from support.frames import frames

from onn_polar import NRCode, PolarCode, SCDecoder, SCLDecoder, load_decoder, simulate
from onn_polar.decoders.adapters import OracleAided
from onn_polar.decoders.walks import complete
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.guided import Guided

pytestmark = pytest.mark.usefixtures("two_threads")

CODE = PolarCode.construct(32, 10, bit_reversed=True)


class Stepwise(Bank):
    """A subclass is asked bit by bit, and never in the compiled loop."""


CODES = [
    CODE,
    PolarCode(8, [1, 3, 5]),
    PolarCode.construct(64, 30, method="rm", convolution="133"),
    NRCode("dci", k=20, n=70, rnti=77),
    NRCode("uci", k=361, n=1089),
]


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("code", CODES, ids=str)
def test_the_compiled_loop_decides_as_the_stepwise_one(code, size):
    y, found = frames(code, 300 if code.n < 100 else 12, 1.0).y, []
    for kind in (Bank, Stepwise):
        bank = kind(guided(code), 6)
        bank.initialize(0, 1.0, paired=False)
        decoder = BankDecoder(bank, size)
        found.append((decoder.verdicts(y), decoder.candidates(y, 2.0)))
    (verdicts, lists), (expected, expected_lists) = found
    assert not torch.equal(verdicts.bits, SCDecoder(code, min_sum=True)(y))
    assert torch.equal(verdicts.bits, expected.bits)
    assert not code.crc or torch.equal(verdicts.passed, expected.passed)
    gaps = [each.costs - each.costs[:, :1] for each in (lists, expected_lists)]
    torch.testing.assert_close(*gaps, atol=1e-3, rtol=0)
    listed = lists.costs.isfinite()
    assert torch.equal(lists.messages[listed], expected_lists.messages[listed])


@pytest.mark.parametrize("code", CODES[:4], ids=str)
def test_inputs_equal_their_definition(code):
    features, (y, sent, _) = guided(code), frames(code, 40, 0.0)
    unit, is_message, is_check = features.slope / 4, *torch.zeros(2, code.size)
    is_message[code.positions] = is_check[code.checks] = 1
    end, asked = int((is_message == 0).nonzero().max()) + 1, 0

    def after(leaves):
        return leaves.clamp(max=0).cumsum(1) - leaves.clamp(max=0).sum(1, keepdim=True)

    for at, query in zip(code.positions, Bank(features, 1).queries(y, sent), strict=True):
        v, own = complete(code, y, code.place(sent)[:, :at])
        v[:, at] ^= 1
        both = own.double(), complete(code, y, v[:, : at + 1])[1].double()
        size = both[0][:, at].abs()
        rows = (size < after(both[0])[:, at].clamp(max=features.gate)).nonzero()[:, 0]
        plain = [leaves * (1 - is_check) for leaves in both]
        rests = [unit * after(leaves)[:, at] for leaves in plain]
        lead = (rests[0] - rests[1] - unit * size).clamp(-4, 4)
        summary = [2 * unit * size, *rests, 4 * lead, 4 * lead.relu(), 0 * size + 2]
        for leaves in both * bool(code.crc):
            paid = unit * after(leaves * is_check)[:, at]
            summary += [4 * (1 - paid).relu(), (paid / 2).clamp(max=4)]
        gains = [(unit * (after(x) * is_message - x))[:, at + 1 : end].clamp(0, 4) for x in plain]
        expected = torch.cat([torch.stack(summary, 1), *gains], 1)[rows]
        assert torch.equal(query.rows, rows)
        torch.testing.assert_close(query.z, expected.float(), atol=1e-4, rtol=1e-5)
        asked += len(rows)
    assert asked


def test_without_its_nets_it_is_min_sum_sc():
    y = frames(CODE, 3000, 0.0).y
    y[:500] = y[:500].round()  # ties
    found = BankDecoder(Bank(guided(CODE), 4), normalize=False)(y)
    assert torch.equal(found, complete(CODE, y)[0][:, CODE.positions])
    # SC's shortcuts may settle a tie another way than its leaves do.
    assert torch.equal(found[500:], SCDecoder(CODE, min_sum=True)(y[500:]))


@pytest.mark.parametrize("size", [1, 3])
def test_screening_changes_no_decision(size, monkeypatch):
    bank, y = Stepwise(guided(CODE), 8), frames(CODE, 3000, 1.0).y
    bank.initialize(0, 5.0, paired=False)
    y[:500] = y[:500].round()  # ties
    screened, (by_sc, rows) = BankDecoder(bank, size)(y), bank.features.screen(y)
    assert 0 < (screened != by_sc).any(dim=1).sum() <= len(rows) < len(y) / 2
    monkeypatch.setattr(Guided, "screen", lambda *_: None)
    assert torch.equal(screened, BankDecoder(bank, size)(y))


def test_training_range_of_a_repetition_code_is_where_bpsk_has_those_error_rates():
    # Q(sqrt(2 Eb/N0)) is 0.2 at -4.51 dB and 0.01 at 4.32 dB.
    assert Guided(PolarCode(16, [15])).training_ebno_db == (-4.5, 4.4)


def test_brief_training_closes_most_of_the_gap_and_a_list_beats_scl(guided_checkpoint):
    one, two = (load_decoder(guided_checkpoint, size) for size in (1, 2))
    decoders = {f"scl{size}": SCLDecoder(one.code, size, min_sum=True) for size in (1, 2, 32)}
    decoders |= {"one": one, "two": two, "oracle": OracleAided(one)}
    rows = simulate(one.code, decoders, 2.0, target_errors=3000)
    errors = {row["decoder"]: row["block_errors"] for row in rows}
    assert errors["one"] - errors["scl32"] < 0.15 * (errors["scl1"] - errors["scl32"])
    assert errors["two"] < errors["one"] == errors["oracle"] < errors["scl2"]


@pytest.mark.parametrize("code", [CODE, CRC, PAC, BOTH, *STANDARD], ids=str)
def test_a_guess_that_asks_no_net_lies_on_the_likeliest_codeword_with_its_prefix(code):
    features, (y, sent, _) = guided(code), frames(code, 200, 1.0)
    features.gate = float("inf")
    (messages, words), stood = codebook(code), 0
    distances = y.double() @ words.T
    for bit, query in enumerate(Bank(features, 4).queries(y, sent)):
        others = other_prefix(code, messages, sent, bit)
        nearest = distances.masked_fill(others, torch.inf).argmin(dim=1)
        wrong = ((query.prior >= 0) != messages[nearest, bit]).nonzero()[:, 0]
        assert set(wrong.tolist()) <= set(query.rows.tolist())
        stood += len(y) - len(query.rows)
    assert stood > 100


@pytest.mark.parametrize("code", [CODE, CRC, PAC, BOTH], ids=str)
def test_a_long_guided_list_is_ml_whatever_the_nets_say(code):
    features, y = guided(code), frames(code, 200, -1.0).y
    features.gate = float("inf")
    bank = Bank(features, 4)
    bank.initialize(0, 1.0, paired=False)
    (messages, words), decoder = codebook(code), BankDecoder(bank, 256)
    found = decoder.candidates(y * 2, noise_var=1.0)
    nearest = found.select(allowed=torch.ones_like(found.passed))
    assert torch.equal(nearest, messages[(y.double() @ words.T).argmin(dim=1)])
    assert code.crc or torch.equal(decoder(y), nearest)


@pytest.mark.parametrize("code", [CODE, CRC, PAC, BOTH, *STANDARD], ids=str)
def test_guided_inputs_do_not_depend_on_the_codeword_sent(code):
    bank, (y, sent, _) = Bank(guided(code), 4), frames(code, 1000, 0.0)
    as_zero = bank.queries(y * (1 - 2 * (code.encode(sent) ^ code.encode(0 * sent))), 0 * sent)
    assert sum(len(query.z) for query in as_zero) > 100
    for query, twin in zip(bank.queries(y, sent), as_zero, strict=True):
        assert torch.equal(query.z, twin.z)
