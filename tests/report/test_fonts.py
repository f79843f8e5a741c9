"""Labels in any script are drawn with a font that has them, or spelled out."""

import io

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.font_manager import fontManager
from support.figures import legend

from onn_polar import plot

# No real font has these, which Unicode has not assigned.
LETTER, OTHER = "\u0378", "\u0379"
pytestmark = pytest.mark.filterwarnings("error:Glyph")


def drawn(label, kind):
    figure = plot([{"decoder": label, "ebno_db": 1.0, "bler": 0.1}], title=label)
    figure.savefig(contents := io.BytesIO(), format=kind)
    return figure, contents.getvalue()


@pytest.fixture(params=[400, 500], ids=["regular", "medium"])
def installed(request, monkeypatch, tmp_path):
    """The name of a font with one letter, which matplotlib has not listed yet."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((300, 700))
    pen.lineTo((600, 0))
    pen.closePath()
    glyphs, name = (
        {".notdef": TTGlyphPen(None).glyph(), "letter": pen.glyph()},
        f"Own{request.param}",
    )
    font = FontBuilder(1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap({ord(LETTER): "letter"})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (600, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": name, "styleName": "Regular", "psName": name})
    font.setupOS2(usWeightClass=request.param)
    font.setupPost()
    font.save(tmp_path / "own.ttf")
    (tmp_path / "broken.ttf").write_text("no font")
    paths = [str(tmp_path / each) for each in ("own.ttf", "broken.ttf")]
    monkeypatch.setattr("onn_polar.report.fonts.findSystemFonts", lambda: paths)
    monkeypatch.setattr(fontManager, "ttflist", list(fontManager.ttflist))
    return name


def test_an_installed_font_draws_what_the_usual_one_lacks(installed, caplog):
    figure, pdf = drawn(f"SC {LETTER}", "pdf")
    assert legend(figure) == [f"SC {LETTER}"]
    assert installed.encode() in pdf
    assert not caplog.text


def test_without_a_font_there_is_one_message_and_no_box(caplog):
    figure, _ = drawn(f"SC\t{OTHER}é", "png")
    assert legend(figure) == ["SC \\u0379é"]
    [message] = caplog.messages
    assert "no installed font" in message
