"""`plot` draws result files and published curves together."""

import json
from pathlib import Path

import pytest
from support.commands import ROOT
from support.figures import legend, points

from onn_polar import MLDecoder, plot, read_results, simulate
from onn_polar.files.results.rows import write_csv
from onn_polar.report.study.layout import Layout
from onn_polar.report.study.rates import rate_sheets


def test_the_command_merges_levels_and_keeps_codes_apart(cli, code, drawn):
    for name, options in {"a.csv": "0", "b.json": "1", "c.csv": "0 --k 4"}.items():
        cli(f"simulate --decoders ml --n 16 --output {name} --plot --ebno_db {options}")
    Path("ml.csv").write_text("Eb/N0,BER\n0,0.12\n")
    cli("plot", "a.csv", "b.json", "ml.csv", "--rate=ber", "--output=f.pdf")
    both = simulate(code, {"ml": MLDecoder(code)}, [0, 1])
    assert points(drawn[0]) == [[[r["ebno_db"], r["ber"]] for r in both], [[0, 0.12]]]
    assert legend(drawn[0]) == ["ml", "ml (published)"]
    cli("plot", "a.csv", "c.csv", "--axis=esno", "--output=f.pdf")
    assert legend(drawn[1]) == ["ml (16,8)", "ml (16,4)"]
    assert [line[0][0] for line in points(drawn[1])] == pytest.approx([-3.0103, -6.0206])
    assert len(points(plot(both + read_results("a.csv")))) == 1

    references = ["--references", "union-bound", "--output", "f.pdf"]
    cli("plot", "a.csv", "b.json", *references)
    assert legend(drawn[2]) == ["ml", "union-bound"]
    cli("plot", "a.csv", "ml.csv", "--only", "ml", *references)
    assert legend(drawn[3]) == ["ml", "union-bound"]
    assert "one code" in cli("plot", "a.csv", "c.csv", *references, status=2).err


def test_a_labelled_bound_is_drawn_once_and_a_systematic_code_is_named(cli, drawn):
    run = "simulate --n 16 --ebno_db 0 --plot --decoders ml"
    cli(f"{run} union-bound --labels ml UB --output a.csv")
    cli(f"{run} --systematic --output b.csv")
    cli("plot", "a.csv", "b.csv", "--references", "union-bound", "--output", "f.pdf")
    assert legend(drawn[0]) == ["ml", "ml systematic", "union-bound"]


def test_the_command_draws_a_test_and_keeps_an_earlier_figure(cli, checkpoint):
    cli("test", "--ckpt_path", checkpoint, "--data.test_size", 50, "--output", "t.csv")
    Path("f.pdf").write_text("old")
    cli("plot", "t.csv", "--axis", "snr", "--rate", "both", "--output", "f.pdf")
    assert b"/Type3" not in Path("f.pdf").read_bytes()
    assert Path("f.1.pdf").read_text() == "old"


def test_each_curve_is_drawn_as_the_rate_that_it_holds(cli, drawn):
    Path("bits.csv").write_text("Eb/N0,BER (reference)\n1,0.01\n")
    Path("their_ber.csv").write_text("1,0.02\n")
    Path("blocks.csv").write_text("1,0.1\n")
    cli("plot bits.csv their_ber.csv --output f.pdf")
    cli("plot bits.csv blocks.csv --output f.pdf")
    labels = [[axes.get_ylabel() for axes in figure.axes] for figure in drawn]
    assert labels == [["bit error rate"], ["block error rate", "bit error rate"]]
    assert points(drawn[0]) == [[[1, 0.01]], [[1, 0.02]]]
    assert "only a BER" in cli("plot bits.csv --rate bler --output f.pdf", status=2).err


def test_a_studys_csv_has_a_curve_for_each_net(cli, drawn):
    study = json.loads((ROOT / "tests/released/76eed52/results/study.json").read_text())
    [run] = study["runs"]
    study["runs"].append(run | {"width": 16})
    *_, sheet = rate_sheets(Layout(study))
    write_csv("fig10.csv", sheet.rows)
    cli("plot fig10.csv --output f.pdf")
    assert legend(drawn[0]) == ["SC", "ML", "tuned B=8 sequential", "tuned B=16 sequential"]
    counted = [[r["ebno_db"], r["bler"]] for r in run["curves"] if r["decoder"] == "sequential"]
    assert points(drawn[0])[2] == counted


def test_the_tests_of_two_checkpoints_are_two_curves(cli, drawn):
    text = (ROOT / "tests/released/76eed52/results/test.csv").read_text()
    Path("a.csv").write_text(text)
    Path("b.csv").write_text(text.replace("bank.ckpt", "runs/wide/version_0/last.ckpt"))
    Path("c.csv").write_text(text.replace(",2.0,", ",3.0,"))
    cli("plot a.csv b.csv c.csv --only sequential --output f.pdf")
    assert legend(drawn[0]) == ["sequential of bank", "sequential of wide"]
    assert [[level for level, _ in line] for line in points(drawn[0])] == [[2, 3], [2]]
