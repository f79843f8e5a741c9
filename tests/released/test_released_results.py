"""Each release's result files read back whole, are drawn, and resume. See record.py."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from support.commands import read_rows
from support.figures import points

from onn_polar import read_results
from onn_polar.link.simulated import Link
from onn_polar.report.certificates import print_certificate
from onn_polar.report.study.layout import Layout
from onn_polar.report.study.page import sheets

HERE = Path(__file__).parent


def each(*patterns):
    paths = sorted(path for pattern in patterns for path in HERE.glob(f"*/results/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parts[-3]}/{p.name}")


@each("*.json")
def test_json_reads_back_with_every_field(path):
    key = {"certify": "points", "study": "runs"}.get(path.stem.split("_")[0], "rows")
    rows = read_results(path)
    assert rows
    assert rows.about | {key: rows} == json.loads(path.read_text())


def as_cell(value):
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "" if value is None else str(value)


@each("*.csv")
def test_csv_reads_back_with_every_field_and_its_numbers_as_numbers(path):
    rows = read_results(path)
    about = rows.about | rows.about["code"]
    del about["code"]
    stored = read_rows(path)
    if about.get("nr"):  # its Es/N0 was per bit, and is read per QPSK symbol
        stored = [row | {"esno_db": row["snr_db"]} for row in stored]
    assert [{k: as_cell(v) for k, v in (about | row).items()} for row in rows] == stored
    for row in rows:
        assert isinstance(row["bler"], float)
        assert row["block_errors"] is None or row["block_errors"] / row["frames"] == row["bler"]


@each("simulate*", "validate*", "test.csv", "test_pac.json")
def test_every_point_of_a_curve_is_drawn(cli, path, drawn):
    cli("plot --output f.pdf", path)
    shown = {tuple(point) for line in points(drawn[0]) for point in line}
    rows = [row for row in read_results(path) if row["ebno_db"] is not None]
    assert shown >= {(row["ebno_db"], row["bler"] or row["bler_high"]) for row in rows} != set()


@each("certify*")
def test_a_certificate_is_printed(path, capsys):
    certificate = json.loads(path.read_text())
    print_certificate(certificate)
    assert f"{certificate['points'][0]['frames']:,}" in capsys.readouterr().out


@each("study.json")
def test_a_study_gives_the_papers_figures(path):
    rows = {sheet.name[:5]: sheet.rows for sheet in sheets(Layout(json.loads(path.read_text())))}
    assert rows["width"]
    assert all(rows[f"fig{number:02d}"] for number in range(2, 11))


def by_place(rows):
    return {(row["decoder"], round(row["ebno_db"], 9)): row for row in rows}


@each("simulate*")
def test_a_simulation_resumes_and_loses_no_frame(cli, path, monkeypatch):
    shutil.copytree(path.parents[1], ".", dirs_exist_ok=True)
    before, output = read_results(path), f"results/{path.name}"
    command = before.about["command"].replace("--esno_db -3", f"--esno_db {before[0]['esno_db']}")
    again = [*shlex.split(command)[3:], "--resume"]
    starts, blocks = [], Link.blocks

    def watched(link, count, ebno_db, seed, stream, start=0):
        starts.append(start)
        return blocks(link, count, ebno_db, seed, stream, start)

    monkeypatch.setattr(Link, "blocks", watched)
    # The first release kept no sums of squares, which its frames are decoded again to find.
    goes_on = "bit_squares" in before[0]
    if goes_on:
        cli(*again)
        assert (read_results(output), starts) == ([pytest.approx(row) for row in before], [])
    most = 2 * max(row["frames"] or 0 for row in before)
    cli(*again, "--max_frames", most, "--target_errors", most)
    after = by_place(read_results(output))
    assert after.keys() == by_place(before).keys()
    for place, row in by_place(before).items():
        if row.get("precision"):
            assert after[place]["frames"] >= row["frames"]
        elif row["frames"]:
            assert after[place]["frames"] == most
            assert after[place]["block_errors"] >= row["block_errors"]
            assert not goes_on or min(starts) > 0
