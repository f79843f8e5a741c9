import itertools
import json
from pathlib import Path

import pytest
import torch
from conftest import frames

from onn_polar import MLDecoder, NRCode, PolarCode, SCDecoder, SCLDecoder, load_decoder, simulate
from onn_polar.decoders.adapters import OracleAided
from onn_polar.decoders.walks import complete
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder
from onn_polar.network.guided import Guided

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
        bank = kind(Guided(code), 6)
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
    features, (y, sent, _) = Guided(code), frames(code, 40, 0.0)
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
    found = BankDecoder(Bank(Guided(CODE), 4))(y)
    assert torch.equal(found, complete(CODE, y)[0][:, CODE.positions])
    # SC's shortcuts may settle a tie another way than its leaves do.
    assert torch.equal(found[500:], SCDecoder(CODE, min_sum=True)(y[500:]))


def test_inputs_do_not_depend_on_the_codeword_sent():
    bank, (y, messages, _) = Bank(Guided(CODE), 4), frames(CODE, 1000, 0.0)
    as_zero = bank.queries(y * (1 - 2 * CODE.encode(messages)), 0 * messages)
    assert sum(len(query.z) for query in as_zero) > 100
    for query, twin in zip(bank.queries(y, messages), as_zero, strict=True):
        assert torch.equal(query.z, twin.z)


def test_a_guess_that_asks_no_net_lies_on_the_likeliest_word_with_its_prefix():
    features, (y, sent, _) = Guided(CODE), frames(CODE, 300, -1.0)
    features.gate = float("inf")
    messages = torch.tensor(list(itertools.product([0, 1], repeat=CODE.k)), dtype=torch.int8)
    distances = y @ CODE.encode(messages).float().T
    for index, query in enumerate(Bank(features, 4).queries(y, sent)):
        other_prefix = (messages[:, :index] != sent[:, None, :index]).any(dim=2)
        best = messages[distances.masked_fill(other_prefix, torch.inf).argmin(dim=1), index]
        wrong = ((query.prior >= 0) != best).nonzero()[:, 0]
        assert set(wrong.tolist()) <= set(query.rows.tolist())
        assert len(query.rows) < len(y) / 2


@pytest.mark.parametrize("size", [1, 3])
def test_screening_changes_no_decision(size, monkeypatch):
    bank, y = Stepwise(Guided(CODE), 8), frames(CODE, 3000, 1.0).y
    bank.initialize(0, 5.0, paired=False)
    y[:500] = y[:500].round()  # ties
    screened, (by_sc, rows) = BankDecoder(bank, size)(y), bank.features.screen(y)
    assert 0 < (screened != by_sc).any(dim=1).sum() <= len(rows) < len(y) / 2
    monkeypatch.setattr(Guided, "screen", lambda *_: None)
    assert torch.equal(screened, BankDecoder(bank, size)(y))


def test_a_long_list_is_ml_whatever_the_nets_say():
    features, y = Guided(CODE), frames(CODE, 200, -1.0).y
    features.gate = float("inf")
    bank = Bank(features, 4)
    bank.initialize(0, 1.0, paired=False)
    assert torch.equal(BankDecoder(bank, 256)(y), MLDecoder(CODE)(y))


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


@pytest.mark.parametrize(("n", "k"), [(16, 1), (16, 16), (256, 200)])
def test_any_code_goes_through_every_command(cli, n, k):
    small = [
        "--trainer.max_steps=2",
        "--trainer.val_check_interval=2",
        "--data.batch_size=64",
        "--data.val_size=50",
    ]
    cli("fit", "--config", "configs/guided.yaml", "--model.n", n, "--model.k", k, *small)
    path = "runs/guided/version_0/last.ckpt"
    assert (
        "sequential"
        in cli("test", "--ckpt_path", path, "--data.test_size=20", "--data.test_ebno_db=3").out
    )
    cli(
        "transmit",
        "--ckpt_path",
        path,
        "--ebno_db",
        14,
        "--frames",
        9,
        "--output",
        "y.npy",
        "--messages",
        "m.csv",
    )
    assert (
        cli("predict", "--ckpt_path", path, "--input", "y.npy", "--list_size", 2).out
        == Path("m.csv").read_text()
    )
    cli("certify", "--ckpt_path", path, "--ebno_db", 14, "--frames", 50, "--output", "c.json")
    [point] = json.loads(Path("c.json").read_text())["points"]
    assert point["bler"] == 0 < point["bler_upper"] < 0.2
    assert ("excess_upper" in point) == (k <= 20)


def test_a_checkpoint_keeps_the_constants_that_give_its_weights_their_meaning(
    cli, guided_checkpoint, monkeypatch
):
    before = load_decoder(guided_checkpoint)
    y = frames(before.code, 200, 1.0).y
    soft = before.soft(y)
    monkeypatch.delattr("onn_polar.network.guided._level_of_bler")
    assert torch.equal(load_decoder(guided_checkpoint).soft(y), soft)
    assert (
        "at Eb/N0"
        in cli(
            "fit",
            "--ckpt_path",
            guided_checkpoint,
            "--trainer.max_steps=201",
            "--trainer.default_root_dir=more",
        ).err
    )
    assert (
        load_decoder("more/version_0/last.ckpt").bank.features.slope == before.bank.features.slope
    )
