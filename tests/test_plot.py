import io
from pathlib import Path

import numpy as np
import pytest

from onn_polar import InputError, MLDecoder, plot, read_results, simulate, workflows
from onn_polar.files.results.published import read_published
from onn_polar.report.legend import short_names


def row(decoder="a", level=1.0, bler=0.1, **more):
    ends = {"bler_low": bler / 2, "bler_high": 2 * bler or 1e-3}
    return {"decoder": decoder, "ebno_db": level, "bler": bler, **ends, **more}


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def points(figure):
    return [np.array(line.get_xydata(), float).tolist() for line in figure.axes[0].lines]


@pytest.fixture
def drawn(monkeypatch, empty_folder):
    """The figure that the command would save."""
    figures = []
    monkeypatch.setattr(workflows.plot, "save_figure", lambda figure, _: figures.append(figure))
    return figures


def test_counts_estimates_and_limits_look_different():
    figure = plot([row(), row(level=2, bler=1e-5, method="rare"), row(level=3, bler=0)])
    line, estimates, limits = figure.axes[0].lines
    assert line.get_markevery() == [True, False, True]
    assert (estimates.get_markevery(), estimates.get_mfc()) == ([False, True, False], "white")
    assert limits.get_xydata().tolist() == [[3, 1e-3]]
    assert legend(figure) == ["a", "open: estimate", "no errors: limit"]


def test_a_pdf_has_no_type_3_fonts_and_is_as_wide_as_asked():
    pdf = io.BytesIO()
    plot([row()], width=3.25, title="t").savefig(pdf, format="pdf")
    assert b"/Type3" not in pdf.getvalue()
    assert b"/FontFile2" in pdf.getvalue()
    assert b"/MediaBox [ 0 0 234 " in pdf.getvalue()


def test_long_and_odd_names_stay_text_and_inside_the_figure():
    names = ["_first", "$\\x$", "word " * 40, *(f"decoder {i}" for i in range(9))]
    figure = plot([row(name) for name in names], title="$\\y$")
    figure.draw_without_rendering()
    assert legend(figure)[:2] == names[:2]
    box = figure.legends[0].get_window_extent()
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
    assert figure.axes[0].bbox.height > 1.8 * figure.dpi


def test_the_surest_row_of_a_level_is_drawn(caplog):
    rows = [row(level=2, bler=0), row(), row(level=2, bler=1e-5, method="rare")]
    assert points(plot(rows))[0] == [[1, 0.1], [2, 1e-5]]
    assert not caplog.text
    plot([row(), row(bler=1e-3)])
    assert "disagree" in caplog.text


def test_short_names_stay_distinct():
    paths = ["x/a/last.ckpt", "y/a/last.ckpt", "/runs/b/best.ckpt", "last.ckpt", "sc.ckpt", "sc"]
    assert short_names(paths) == ["x/a", "y/a", "best", "last", "sc.ckpt", "sc"]


def test_labels_and_choice():
    rows = [row("a"), row("runs/b/last.ckpt"), row("c")]
    assert legend(plot(rows)) == ["a", "b", "c"]
    assert legend(plot(rows, only=["c", "b"], labels=["C", "B"])) == ["C", "B"]
    assert legend(plot(rows, labels={"runs/b/last.ckpt": "net"})) == ["a", "net", "c"]


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([], {}, "no rows"),
        ([{"bler": 0.1}], {}, "decoder"),
        ("results.csv", {}, "read_results"),
        ([row()], {"labels": ["x", "y"]}, "1 different names, for the curves a"),
        ([row()], {"labels": {"z": "y"}}, "no curve 'z'"),
        ([row()], {"axis": "snr"}, "names no code"),
        ([row()], {"rate": "ber"}, "curves"),
        ([row()], {"width": 88}, "inches"),
    ],
)
def test_mistakes_are_named(rows, options, cause):
    with pytest.raises(InputError, match=cause):
        plot(rows, **options)


def test_the_command_merges_levels_and_keeps_codes_apart(cli, code, drawn):
    for name, options in {"a.csv": "0", "b.json": "1", "c.csv": "0 --k 4"}.items():
        cli(*f"simulate --decoders ml --n 16 --output {name} --plot --ebno_db {options}".split())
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
    cli(*f"{run} union-bound --labels ml UB --output a.csv".split())
    cli(*f"{run} --systematic --output b.csv".split())
    cli("plot", "a.csv", "b.csv", "--references", "union-bound", "--output", "f.pdf")
    assert legend(drawn[0]) == ["ml", "ml systematic", "union-bound"]


def test_the_command_draws_a_test_and_keeps_an_earlier_figure(cli, checkpoint):
    cli("test", "--ckpt_path", checkpoint, "--data.test_size", 50, "--output", "t.csv")
    Path("f.pdf").write_text("old")
    cli("plot", "t.csv", "--axis", "snr", "--rate", "both", "--output", "f.pdf")
    assert b"/Type3" not in Path("f.pdf").read_bytes()
    assert Path("f.1.pdf").read_text() == "old"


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
