"""Result files read back as they were made, also after a spreadsheet has saved them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from support.commands import ROOT, read_rows

from onn_polar import InputError, MLDecoder, SCDecoder, load_decoder, read_results, simulate
from onn_polar.files.results.rows import write_csv
from onn_polar.report.plot import error_figure

RELEASE = ROOT / "tests/released/f99196f/results"


@pytest.mark.parametrize("name", ["r.csv", "r.json"])
def test_read_results_gives_back_the_rows_of_simulate(cli, code, checkpoint, name):
    Path("=1.ckpt").write_bytes(checkpoint.read_bytes())
    decoders = ["sc", "=1.ckpt", "ml-bound"]
    cli("simulate", "--decoders", *decoders, "--ebno_db", -1, 2, "--output", name, "--plot")
    named = {"sc": SCDecoder(code), "=1.ckpt": load_decoder(checkpoint)}
    rows = read_results(name)
    # A file also says what each label stands for, so that it can be resumed.
    assert [row.pop("source") for row in rows] == decoders * 2
    assert len({row.pop("identity") for row in rows}) == len(decoders)
    assert rows == simulate(code, named, [-1, 2], ml_bound=True)
    assert (rows.about["seed"], rows.about["code"]["info_set"]) == (0, code.info_set)


def test_read_results_of_resaved_and_wrong_files():
    text = (RELEASE / "test.csv").read_text()
    Path("excel.csv").write_text(text.replace(",", ";").replace(".", ",") + ";;\n", "utf-8-sig")
    assert read_results("excel.csv") == read_results(RELEASE / "test.csv")
    cases = {
        "cut.csv": (text[: text.rindex(",")], "line 4"),
        "count.csv": (text.replace(",500,", ",many,", 1), "line 2: frames cannot be 'many'"),
        "other.csv": ("1,2\n", "no result file"),
        "newer.json": ('{"format_version": 9, "rows": []}', "Upgrade"),
        "nan.csv": (text.replace(",0.262,", ",NaN,"), "line 2: bler cannot be 'NaN'"),
        "rate.json": ('{"format_version": 1, "rows": [{"bler": 7}]}', "row 1: bler cannot be '7'"),
        "cut.json": ('{"format_version": 1, "ro', "cannot read"),
    }
    for name, (contents, cause) in cases.items():
        Path(name).write_text(contents)
        with pytest.raises(InputError, match=cause):
            read_results(name)


def respelled(rows):
    return [rows[0], *([*row[:2], f"{int(row[2]):.3E}", *row[3:]] for row in rows[1:])]


def total(rows, name):
    return [name, "6", str(sum(int(row[2]) for row in rows[1:])), *[""] * (len(rows[0]) - 3)]


RESAVED = {
    "a title": lambda rows: [["Run 3", "", ""], [], ["# decoder: mine"], *rows],
    "sep=": lambda rows: [["sep=", ""], *rows],
    "capitals": lambda rows: [[name.upper() for name in rows[0]], *rows[1:]],
    "words": lambda rows: [[name.replace("_", " ").title() for name in rows[0]], *rows[1:]],
    "units": lambda rows: [rows[0], ["", "dB", "-"], *rows[1:]],
    "a total": lambda rows: [*rows, total(rows, "Total")],
    "a total in German": lambda rows: [*rows, total(rows, "Summe")],
    "a closing note": lambda rows: [*rows, ["checked on Monday"]],
    "exponents": respelled,
    "joined": lambda rows: [*rows[:2], *(row[::-1] for row in (rows[0], *rows[2:]))],
}


@pytest.mark.parametrize("change", RESAVED)
def test_a_resaved_file_gives_the_same_rows(change):
    with (RELEASE / "test.csv").open() as given, Path("r.csv").open("w", newline="") as saved:
        csv.writer(saved).writerows(RESAVED[change](list(csv.reader(given))))
    clean, found = read_results(RELEASE / "test.csv"), read_results("r.csv")
    assert (found, found.about) == (clean, clean.about)


def test_json_whose_numbers_became_text_gives_the_same_rows():
    text = (RELEASE / "simulate.json").read_text()
    Path("r.json").write_text(json.dumps(json.loads(text, parse_int=str, parse_float=str)))
    clean, found = read_results(RELEASE / "simulate.json"), read_results("r.json")
    assert (found, found.about["code"]) == (clean, clean.about["code"])


def test_names_stay_text_and_zeros_stay_off_log_axes(code, tmp_path):
    rows = simulate(code, {"=1+$\\x$": MLDecoder(code)}, [0, 15], max_frames=500)
    write_csv(tmp_path / "r.csv", rows)
    assert read_rows(tmp_path / "r.csv")[0]["decoder"] == "'=1+$\\x$"
    figure = error_figure(rows, "title")
    figure.savefig(tmp_path / "r.png")
    assert np.isnan(figure.axes[0].lines[0].get_ydata()[1])
