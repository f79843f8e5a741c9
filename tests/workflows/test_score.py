"""`validate` and `test`."""

import json
from pathlib import Path

import pytest
from support.commands import TINY, last_ckpt
from support.frames import errors_by_decoder

from onn_polar import PolarCode, load_decoder, read_results

SHORT = [*TINY, "--trainer.max_steps", "4"]
CODE = PolarCode.construct(16, 8)


def test_the_data_follows_the_models_code_and_a_checkpoint_needs_no_config(cli):
    cli("fit", *SHORT, "--model.n", 8, "--model.info_set", 3, 5, 7, "--model.bit_reversed", "true")
    path = last_ckpt()
    assert load_decoder(path).code == PolarCode(8, [3, 5, 7], bit_reversed=True)
    assert "Validation MSE" in cli("validate", "--ckpt_path", path).out
    assert (
        "0 in 10,000, below" in cli("test", "--ckpt_path", path, "--data.test_ebno_db", -1, 20).out
    )
    cli("test", "--ckpt_path", path, "--output", "table.json")
    rows = json.loads(Path("table.json").read_text())["rows"]
    assert [row["ebno_db"] for row in rows[::3]] == list(range(11))
    assert [row["block_errors"] for row in rows[::3]] == [row["block_errors"] for row in rows[1::3]]
    assert [path.name for path in Path("runs/smoke").iterdir()] == ["version_0"]


def test_a_bank_of_some_bits_is_scored_on_them_and_cannot_decode(cli):
    cli("fit", *SHORT, "--model.bits", 14, 15)
    path = last_ckpt()
    cli("test", "--ckpt_path", path, "--data.test_ebno_db", 0, "--output", "t.json")
    [row] = json.loads(Path("t.json").read_text())["rows"]
    assert row["ber"] == pytest.approx(sum(row["errors_per_bit"]) / (2 * row["frames"]))
    assert "only" in cli("simulate", "--decoders", path, "--ebno_db", 1, status=2).err


def test_scoring_needs_a_checkpoint_of_the_same_shape(cli, checkpoint):
    assert "--ckpt_path is required" in cli("test", "--config", "configs/smoke.yaml", status=2).err
    assert (
        "cannot change to 64"
        in cli("test", "--ckpt_path", checkpoint, "--model.width", 64, status=2).err
    )


def test_test_and_certify_use_the_checkpoints_channel(cli, receiver):
    cli("test --data.test_size=1000 --data.test_ebno_db=6 --output=t.csv", "--ckpt_path", receiver)
    assert set(errors_by_decoder(read_results("t.csv"))) == {
        *("receiver", "net-scl8", "scl8", "equaliser-scl8"),
        *("linear-search8", "volterra-search8", "bcjr-scl8", "true-search8"),
    }
    shown = cli(
        "certify", "--ckpt_path", receiver, "--ebno_db", 6, "--frames", 2000, "--output", "c.json"
    )
    certificate = json.loads(Path("c.json").read_text())
    [point] = certificate["points"]
    assert (certificate["channel"], certificate["list_size"]) == ("nonlinear", 8)
    assert 0 < point["bler"] < point["bler_upper"] < 0.1
    assert "excess" not in point
    assert "above ML" not in shown.out
