import itertools
import json
from pathlib import Path

import pytest
import torch
from conftest import frames

from onn_polar import MLDecoder, PolarCode, SCDecoder, SCLDecoder, load_decoder, simulate
from onn_polar.network.bank import Bank
from onn_polar.network.decoding import BankDecoder, OracleAided
from onn_polar.network.guided import Guided

CODE = PolarCode.construct(32, 10, bit_reversed=True)


def test_without_its_nets_it_is_min_sum_sc():
    y = frames(CODE, 3000, 0.0).y
    y[:500] = y[:500].round()  # ties
    assert torch.equal(BankDecoder(Bank(Guided(CODE), 4))(y), SCDecoder(CODE, min_sum=True)(y))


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
    bank, y = Bank(Guided(CODE), 8), frames(CODE, 3000, 1.0).y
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
    decoders |= {"one": one, "two": two, "oracle": OracleAided(one.bank)}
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
