"""A 5G code's Es/N0 is per QPSK symbol, wherever it is shown."""

import math
import shutil
from pathlib import Path

import pytest
from support.commands import ROOT, read_rows
from support.figures import points

from onn_polar import NRCode, SCLDecoder, plot, read_results, simulate

RELEASED = ROOT / "tests/released/76eed52"
UCI = "--nr uci --k 20 --n 80"  # two bits a symbol at rate 1/4 put Es/N0 3.01 dB under Eb/N0


def test_the_bch_meets_its_published_curve():
    code = NRCode("bch")
    decoders = {"list": SCLDecoder(code, 8, min_sum=True)}
    [row] = simulate(code, decoders, -9, axis="esno", max_frames=1000)
    assert row["ebno_db"] == pytest.approx(-9 + 10 * math.log10(432 / 32))
    # robmaunder/polar-3gpp-matlab has 0.121, from 1,000 errors.
    assert row["bler_low"] < 0.121 < row["bler_high"]


def test_rows_formulas_gaps_and_plots_agree(cli, drawn):
    run = f"simulate {UCI} --decoders sc normal-approximation --gap_bler 0.5 --max_frames 300"
    out = cli(f"{run} --esno_db -3 3 0 --output r.csv --plot").out
    rows = read_results("r.csv")
    assert rows.about["format_version"] == 2
    for row in read_rows("r.csv"):
        assert float(row["ebno_db"]) - float(row["esno_db"]) == pytest.approx(3.0103)
    low, high = (row["bler"] for row in rows if row["decoder"] == "sc" and row["esno_db"] <= 0)
    assert f" {-3 + 3 * math.log(low / 0.5) / math.log(low / high):.2f} " in out
    cli("plot r.csv --axis esno --references normal-approximation --output f.pdf")
    *counted, formula = (line for line in points(drawn[0]) if len(line) > 1)
    assert [counted[0][0][0], formula[0][0], formula[-1][0]] == pytest.approx([-3, -3, 3], abs=1e-5)
    assert formula[0][1] == pytest.approx(rows[1]["bler"], rel=1e-4)


def test_a_row_that_has_only_ebno_is_converted_by_its_code():
    row = {"decoder": "a", "ebno_db": 1.0, "bler": 0.1, "n": 80, "k": 40}
    levels = [points(plot([row | code], axis="esno"))[0][0][0] for code in ({}, {"nr": "uci"})]
    assert levels == pytest.approx([1 - 3.0103, 1])


def test_a_result_with_esno_per_bit_keeps_its_noise_when_drawn_and_resumed(cli, drawn):
    shutil.copy(RELEASED / "results/simulate_dci.csv", "r.csv")
    shutil.copy(RELEASED / "guided_dci.ckpt", ".")
    stored = read_rows("r.csv")[0]
    assert stored["esno_db"] == "-3.0"
    cli("plot r.csv --axis esno --output f.pdf")
    assert points(drawn[0])[0] == [pytest.approx([0.0103, float(stored["bler"])], abs=1e-6)]
    resume = "simulate --decoders ascl4-minsum --output r.csv --plot --resume --max_frames 20"
    assert "QPSK" in cli(f"{resume} --esno_db -3").err
    new, _, old, _ = read_rows("r.csv")
    assert (old["ebno_db"], old["block_errors"]) == (stored["ebno_db"], stored["block_errors"])
    assert [float(row["esno_db"]) for row in (new, old)] == pytest.approx([-3, 0.0103], abs=1e-6)
    assert float(old["ebno_db"]) - float(new["ebno_db"]) == pytest.approx(3.0103)
    assert Path("r.1.csv").read_bytes() == (RELEASED / "results/simulate_dci.csv").read_bytes()
