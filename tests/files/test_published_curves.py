"""Curves from papers, as people save them."""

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
        ("1,0.2,0.1\n2,0.1,0.05\n", "line 1: a published curve has two numbers"),
        ("x,y\n1,0.2\n2,n/a\n3,0.1\n", "line 3"),
        ("1,0.2\n1,0.1\n", "a level twice"),
        ("x,y\n", "no lines"),
        ("dB,BLER (%)\n1,0.5\n", "per cent"),
        ("dB,BLER %\n1,0.5\n", "per cent"),
        ("1,0.5 %\n2,0.1 %\n", "per cent"),
    ],
)
def test_an_unclear_published_curve_is_refused(tmp_path, text, cause):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_published(tmp_path / "p.csv", "ebno", "bler")
