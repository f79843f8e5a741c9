"""Curves from papers, as people save them."""

from pathlib import Path

import pytest

from onn_polar import InputError
from onn_polar.files.results.published import read_published


@pytest.mark.parametrize(
    "text",
    [
        "1,0.25\n2.5,1e-3\n",
        "\ufeffEb/N0 (dB);FER\r\n1;0,25\r\n2,5;1,00E-03\r\n;\r\n",
        '# from a paper\nFigure 3\n"snr"\t"block error rate"\n1\t.25\n\n2.5\t0.001',
        "BLER,EbN0\n0.25,1\n0.001,2.5\n",
        "% bars are 95%\nSNR per bit,theirs\n1,0.25 % a note\n2.5,0.001\n",
        "  1.0  2.5e-01\n  2.5  1.0e-03\n",
        "[1 0.25;\n2.5 1.0D-03];\n",
        "N = 128 K = 64\n1,0 0,25\n2,5 0,001\n",
        "sep=;\nCode;128;64\nEbN0;FER;remark\n1 dB;0,25;ok\n2,5 dB;0,001\nTotal;0,251\n",
        "| Eb/N0 | FER |\n|--:|--:|\n| 1 | 0.25 |\n| 2.5 | 0.001 |\n| 4 | - |\n",
        ",EbN0,frames,FER\n0,1,400,0.25\n1,2.5,400,0.001\n2,4,400,NaN\n",
        "EbN0,FER\n1,0.25\n# 2,0.9\n# the next day\n2.5,0.001\nFrom a thesis, 2020\n",
        "EbN0,FER\n1,0.25\nEbN0,FER\n2.5,0.001\n",
    ],
)
def test_a_published_curve_as_people_save_it(tmp_path, text):
    (tmp_path / "p.csv").write_text(text, encoding="utf-8")
    rows = read_published(tmp_path / "p.csv", "ebno", "bler")
    assert [(r["ebno_db"], r["bler"]) for r in rows] == [(1, 0.25), (2.5, 1e-3)]


def test_a_line_of_units_leaves_the_names_in_force(tmp_path):
    (tmp_path / "p.csv").write_text("Es/N0,BER\n(dB),-\n1,0.25\n")
    [point] = read_published(tmp_path / "p.csv", "ebno", "bler")
    assert (point["esno_db"], point["ber"]) == (1, 0.25)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.25,1.5\n0.001,2.5\n", "line 1: expected a level"),
        ("1,0.2,0.1\n2,0.1,0.05\n", "line 1: no column is headed BLER"),
        ("x,y\n1,0.2\n2,n/a\n3,0.1\n", "line 3"),
        ("1,0.2\n1,0.1\n", "a level twice"),
        ("x,y\n", "no lines"),
        ("x,y\nabout 1,0.2\n2,0.1\n", "line 2.*'about 1'"),
        ("1,0.2\n#DIV/0!,0.1\n", "line 2"),
        ("EbN0,SER\n1,0.1\n", "no column is headed"),
        ("sigma,BER\n0.7,0.1\n", "must be in dB"),
        ("EbN0 BER FER\n1 0.1 0.2\n2 0.1\n", "line 3: 2 values"),
        ("EbN0,BER\n1,1,0.1\n2,2,0.01\n", "no column is headed"),
        ("width,ebno_db,predicted\n8,0,0.5\n", "no column is headed"),
        ("BER and FER of SC\n1,0.1\n", "which rate"),
        ("dB,BLER\n,%\n1,0.5\n", "per cent"),
        ("dB,BLER (%)\n1,0.5\n", "per cent"),
        ("dB,BLER %\n1,0.5\n", "per cent"),
        ("1,0.5 %\n2,0.1 %\n", "per cent"),
    ],
)
def test_an_unclear_published_curve_is_refused(tmp_path, text, cause):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_published(tmp_path / "p.csv", "ebno", "bler")


def curves(text, axis="ebno"):
    Path("p.txt").write_text(text, encoding="utf-8")
    found = {}
    for row in read_published("p.txt", axis, "bler"):
        for rate in {"bler", "ber"} & row.keys():
            found.setdefault((row["decoder"], rate), []).append((row[f"{axis}_db"], row[rate]))
    return found


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize(
    ("heading", "rate"),
    [
        ("BER (reference)", "ber"),
        ("BER lower bound", "ber"),
        ("BER (block length 16)", "ber"),
        ("Bit error rate per frame", "ber"),
        ("berSC", "ber"),
        ("BERML", "ber"),
        ("误比特率", "ber"),
        ("Berlekamp", "bler"),
        ("SC (BER)", "ber"),
        ("BLER (8 bit LLRs)", "bler"),
        ("Frame error rate of Gruber", "bler"),
        ("fiber link", "bler"),
    ],
)
def test_a_heading_is_read_by_its_words(heading, rate, separator):
    text = f"Eb/N0 (dB),{heading}\n1,0.25\n".replace(",", separator)
    assert curves(text) == {("p", rate): [(1, 0.25)]}


@pytest.mark.parametrize("title", ["BER vs Eb/N0", "# Figure 3: the bit error rate"])
def test_a_title_names_the_rate_of_columns_without_headings(title):
    assert curves(f"{title}\n2 0.25\n") == {("p", "ber"): [(2, 0.25)]}


@pytest.mark.parametrize(
    "text",
    [
        "EbN0;FER SC;FER SCL-8\n1;0,2;0,1\n2;0,02;0,01\n",
        "EbN0 FER SC FER SCL-8\n1 0.2 0.1\n2 0.02 0.01\n",
        "SNR,SC,SCL-8\n1,0.2,0.1\n2,0.02,0.01\n",
        "SC,,SCL-8,\nX,Y,X,Y\n1,0.2,,\n2,0.02,1,0.1\n,,2,0.01\n",
        "EbN0,BLER,decoder\n1,0.2,SC\n1,0.1,SCL-8\n2,0.02,SC\n2,0.01,SCL-8\n",
        "N,which,EbN0,FER,frames\n8,SC,1,0.2,9\n8,SC,2,0.02,9\n8,SCL-8,1,0.1,9\n8,SCL-8,2,0.01,99\n",
        "# SC\n1 0.2\n2 0.02\n\n# SCL-8\n1 0.1\n2 0.01\n",
        "SC\nEbN0,FER\n1,0.2\n2,0.02\n\nSCL-8\nEbN0,FER\n1,0.1\n2,0.01\n",
    ],
)
def test_several_curves_in_one_file(text):
    assert curves(text) == {
        ("SC", "bler"): [(1, 0.2), (2, 0.02)],
        ("SCL-8", "bler"): [(1, 0.1), (2, 0.01)],
    }


def test_a_heading_may_have_two_rows_and_a_number_may_name_a_curve():
    assert curves(",A,,B,\nEbN0,BER,FER,BER,FER\n1,0.1,0.2,0.3,0.4\n") == {
        ("A", "ber"): [(1, 0.1)],
        ("A", "bler"): [(1, 0.2)],
        ("B", "ber"): [(1, 0.3)],
        ("B", "bler"): [(1, 0.4)],
    }
    found = curves("L,EbN0,FER\n1,0,0.4\n1,1,0.3\n8,0,0.2\n8,1,0.1\n")
    assert found["L=8", "bler"] == [(0, 0.2), (1, 0.1)]


# Laid out as AFF3CT's Terminal_std does. Its monitor gives the rate of one error where it saw none.
AFF3CT = """[metadata]
command=aff3ct -C POLAR -K 8 -N 32 -m 1 -M 9
[trace]
#    ** Code rate = 0.25
# ---------------------||------------------------------------------------------||----------
#  Signal Noise Ratio  ||   Bit Error Rate (BER) and Frame Error Rate (FER)    ||  Global
# ----------|----------||----------|----------|----------|----------|----------||----------
#     Es/N0 |    Eb/N0 ||      FRA |       BE |       FE |      BER |      FER ||     ET/RT
#      (dB) |     (dB) ||          |          |          |          |          ||  (hhmmss)
# ----------|----------||----------|----------|----------|----------|----------||----------
      -5.02 |     1.00 ||      500 |      300 |      100 | 7.50e-02 | 2.00e-01 || 00h00'00
       2.98 |     9.00 ||     1000 |        0 |        0 | 1.25e-04 | 1.00e-03 || 00h00'01  x
# End of the simulation.
"""


@pytest.mark.parametrize(("axis", "first", "last"), [("ebno", 1, 9), ("esno", -5.02, 2.98)])
def test_the_table_of_aff3ct(axis, first, last):
    assert curves(AFF3CT, axis) == {
        ("p", "ber"): [(first, 0.075), (last, 0)],
        ("p", "bler"): [(first, 0.2), (last, 0)],
    }
    assert {name for name, _ in curves(2 * AFF3CT, axis)} == {"p 1", "p 2"}
