"""`simulate` as a command, and the files that it writes."""

import json
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
import torch
from support.commands import read_rows

from onn_polar import MLDecoder, read_results, simulate
from onn_polar.report.legend import named_curves


def test_command_writes_rows_and_plots(cli, checkpoint):
    names = [
        "sc-minsum",
        "scl4",
        "ml",
        "ml-bound",
        checkpoint,
        f"{checkpoint}@oracle",
        f"{checkpoint}@list2",
    ]
    levels = ["--ebno_db", "-1:0:0.5", "15", "--max_frames", "3e3"]
    out = cli(
        "simulate", "--decoders", *names, *levels, "--output", "r.csv", "--plot", "a.svg", "a.pdf"
    ).out
    rows = read_rows("r.csv")
    assert [float(row["ebno_db"]) for row in rows[::7]] == [-1, -0.5, 0, 15]
    assert [row["decoder"] for row in rows[:7]] == [
        str(name) for name in names if name != "ml-bound"
    ] + ["ml-bound"]
    assert rows[3]["block_errors"] == rows[4]["block_errors"]
    assert int(rows[5]["block_errors"]) < int(rows[3]["block_errors"])
    assert (rows[0]["info_set"], rows[0]["seed"]) == ("7 9 10 11 12 13 14 15", "0")
    assert "--ebno_db -1:0:0.5" in rows[0]["command"]
    assert "0 in 3,000, below 1.2e-03" in out
    assert ET.parse("a.svg").getroot().tag.endswith("svg")
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")


def test_an_interruption_keeps_the_finished_levels(cli, monkeypatch):
    def decode(self, y, noise_var):
        if noise_var < 0.9:
            raise KeyboardInterrupt
        return torch.zeros(len(y), 8, dtype=torch.int8)

    monkeypatch.setattr(MLDecoder, "__call__", decode)
    cli("simulate --decoders ml --n 16 --snr_db -1:3 --output r.json", status=130)
    result = json.loads(Path("r.json").read_text())
    assert [row["snr_db"] for row in result["rows"]] == [-1, 0]
    assert (result["format_version"], result["axis"], result["code"]["k"]) == (1, "snr", 8)


@pytest.mark.parametrize("decoder", ["ml", "ml-bound", "bcjr-scl8", "true-search8"])
def test_what_needs_a_likelihood_is_refused_without_one(cli, decoder):
    options = ["--n", 16, "--ebno_db", 3, "--channel", "support.own_classes.Quadrature"]
    assert "likelihood" in cli("simulate", "--decoders", "sc", decoder, *options, status=2).err


def test_result_files_keep_the_code_apart_from_its_plain_twin(cli):
    run = ["simulate", "--decoders", "scl2", "--ebno_db=2", "--n=32", "--construction=rm"]
    cli(*run, "--output=plain.csv")
    cli(*run, "--convolution=133", "--output=pac.csv")
    assert "undetected" in cli(*run, "--crc=0x61", "--output=crc.csv").out
    assert read_results("pac.csv").about["code"]["convolution"] == "133"
    assert "cannot be resumed" in cli(*run, "--output=pac.csv", "--resume", status=2).err
    [before] = read_results("crc.csv")
    cli(*run, "--crc=CRC6", "--output=crc.csv", "--resume", "--target_errors=2000")
    cli(*run, "--crc=crc6", "--output=whole.json", "--target_errors=2000")
    [after], [whole] = read_results("crc.csv"), read_results("whole.json")
    assert before["undetected_errors"] < after["undetected_errors"] == whole["undetected_errors"]
    results = map(read_results, ("plain.csv", "pac.csv"))
    rows = [each.about["code"] | each[0] for each in results]
    assert list(named_curves(rows, "ebno")) == ["scl2", "scl2 PAC 133"]
    cli("plot", "pac.csv", "--references", "union-bound", "--output", "pac.png")


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_the_command_marks_estimates_and_its_file_reads_back(cli, code, suffix):
    options = f"--decoders ml --n 16 --ebno_db 8 --method rare --max_frames 1e5 --output r.{suffix}"
    assert "estimate" in cli("simulate", *options.split(), "--plot").out
    [row] = read_results(f"r.{suffix}")
    [expected] = simulate(code, {"ml": MLDecoder(code)}, 8, method="rare", max_frames=100_000)
    assert row.items() >= expected.items()


def test_a_list_size_that_no_decoder_takes_is_refused(cli):
    assert "scl8" in cli("simulate --decoders sc --n 16 --ebno_db 1 --list_size 8", status=2).err
