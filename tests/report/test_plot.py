"""What a figure of error rates shows."""

import io

import pytest
from support.figures import legend, points

from onn_polar import InputError, plot
from onn_polar.report.legend import short_names


def row(decoder="a", level=1.0, bler=0.1, **more):
    ends = {"bler_low": bler / 2, "bler_high": 2 * bler or 1e-3}
    return {"decoder": decoder, "ebno_db": level, "bler": bler, **ends, **more}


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
    assert points(plot([row(), row(bler=1e-3)])) == [[[1, 0.1], [1, 1e-3]]]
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
        ([row()], {"rate": "ber"}, "no BER, only a BLER"),
        ([row()], {"width": 88}, "inches"),
    ],
)
def test_mistakes_are_named(rows, options, cause):
    with pytest.raises(InputError, match=cause):
        plot(rows, **options)
