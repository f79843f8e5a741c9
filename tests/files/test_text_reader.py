"""Text as people save it reads as the clean table does, and a damaged table is refused."""

import codecs
import io
import re

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from onn_polar import InputError
from onn_polar.files.samples import table
from onn_polar.files.samples.dialect import Dialect
from onn_polar.files.samples.frames import FrameReader

N = 8
OCTAVE = "# name: {}\n# type: matrix\n# rows: {}\n# columns: {}\n{}\n\n\n"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def read(data, length=N, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
        patch.setattr(table, "_BLOCK_CHARACTERS", 500)
        return np.concatenate(list(FrameReader("-", length, **options)))


@st.composite
def tables(
    draw, shapes=("rows", "columns", "one line", "one per line"), counts=(1, 2, 3, N, N + 1, 90)
):
    """Frames, their cells as text, and a function that saves such cells in some style."""

    def pick(*options):
        return draw(st.sampled_from(options))

    count, shape = pick(*counts), pick(*shapes)
    y = np.random.default_rng(draw(st.integers(0, 99))).normal(size=(count, N)).round(3)
    shape = "rows" if count in (N, N + 1) and shape == "columns" else shape
    values = {
        "rows": y,
        "columns": y.T,
        "one line": y.reshape(1, -1),
        "one per line": y.reshape(-1, 1),
    }[shape]
    separator, style = (
        pick(",", ", ", ";", "\t", " ", "   ", "|"),
        pick("%.3f", "%+.3f", "%.6e", "%.6E"),
    )
    decimal_comma = pick(False, True)
    quote = '"' if pick(False, False, True) or (decimal_comma and "," in separator) else ""
    cells = [
        [quote + (style % v).replace(".", ".,"[decimal_comma]) + quote for v in row]
        for row in values
    ]
    index, header = pick(None, 0, 1), pick(None, "y{}", "{}", "Größe_{}")
    titles = pick(
        [], ["Capture 3 of the März run"], ["# 1.5, 2.5", ""], ["% rx", "Eb/N0 = 3 dB", ""]
    )
    index = None if shape == "one line" and not header else index
    gap, trailing = pick(None, "", separator * 3, "# note"), pick("", separator)
    newline, encoding = pick("\n", "\r\n", "\r"), pick("utf-8", "utf-8-sig", "utf-16", "cp1252")

    def save(cells):
        rows = [[str(i + index), *row] if index is not None else row for i, row in enumerate(cells)]
        names = (
            [["frame"] * (index is not None) + [header.format(i) for i in range(values.shape[1])]]
            if header
            else []
        )
        lines = [separator.join(row) + trailing for row in names + rows]
        lines[2:2] = [] if gap is None else [gap]
        return newline.join(titles + lines).encode(encoding)

    save.has_index = index is not None
    return y, cells, save


@seeded
@given(tables())
def test_any_style_gives_the_same_frames(case):
    y, cells, save = case
    assert np.array_equal(read(save(cells)), y)


@seeded
@given(
    tables(shapes=["rows"]),
    st.integers(0, 10**6),
    st.sampled_from(["NaN", "n/a", "1.2.3", "#N/A", "#DIV/0!", "#WERT!", None]),
)
def test_one_bad_or_missing_cell_is_never_read_past(case, place, bad):
    y, cells, save = case
    row, column = divmod(place % y.size, N)
    cells[row][column : column + 1] = [bad] if bad else []
    # A lone row has no other to compare with, and its index can pass for the missing value.
    assume(bad or len(y) > 1 or not save.has_index)
    cause = r"line \d+|rows of|frame length" + "|truncated|past column" * (len(y) == 1)
    with pytest.raises(InputError, match=cause):
        read(save(cells))


@pytest.mark.slow
@settings(seeded, max_examples=25)
@given(tables(counts=(1, 2, 3, N + 1)))
def test_a_last_row_cut_at_any_byte_is_refused_unless_it_is_still_whole(case):
    y, cells, save = case
    whole = save(cells)
    encoding = "utf-16" if whole.startswith(codecs.BOM_UTF16) else "latin-1"
    text = whole.decode(encoding).replace("\r", "\n")
    # Past the first digit of its last number, a row is whole.
    row, last = text.rfind("\n") + 1, text.rindex(cells[-1][-1])
    digit = last + re.search(r"\d", cells[-1][-1]).end()
    start, whole_from = (len(text[:end].encode(encoding)) for end in (row, digit))
    # One line of several frames cannot show a cut between two of them.
    is_stream = len(cells) == 1 and len(y) > 1
    assume(len(cells) > 1 or not save.has_index)
    if len(cells) == 1 and text.startswith('"', row):  # the next test has the cut after that quote
        start = len(text[: row + 1].encode(encoding)) + (encoding == "utf-16")
    for end in range(start + 1, len(whole), 1 + len(cells[-1]) // 20):
        try:
            found = read(whole[:end])
        except InputError:
            continue
        assert end >= whole_from or is_stream, whole[start:end]
        assert found.shape == y.shape or is_stream
        assert np.array_equal(found.ravel()[:-1], y.ravel()[: found.size - 1])


def test_a_lone_row_cut_after_its_first_quote_is_refused():
    with pytest.raises(InputError):
        read(b'0,1,2,3,4,5,6,7\n"')


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2\n4\n1 2 3 4 5 6 7 8\n", [[1, 2, 3, 4], [5, 6, 7, 8]]),
        ("1.5\n2\n,,,\n3\n4", [[1.5, 2, 3, 4]]),
        ("0.0e+00 1.5 2 3 4\n1.0e+00 5 6 7 8", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("2 4\n1 2 3\n4 5 6 7 8", [[1, 2, 3, 4], [5, 6, 7, 8]]),
        ("[[1.5, -2, 3, 4],\n [5, 6, 7, 8]]", [[1.5, -2, 3, 4], [5, 6, 7, 8]]),
        ("\N{MINUS SIGN}1.5 .5 1D-1 2.\n", [[-1.5, 0.5, 0.1, 2]]),
        ("(1+2j),3-4i,5,6\n", [[1 + 2j, 3 - 4j, 5, 6]]),
        ("snr,y1,y0,y2,y3\n3.0,1.5,2,3,4\n", [[2, 1.5, 3, 4]]),
        ('"V1","V2","V3","V4"\n"1",0.5,2,3,4\n"2",5,6,7,8\n', [[0.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("12:00:01,0.5,2,3,4\n12:00:02,5,6,7,8\n", [[0.5, 2, 3, 4], [5, 6, 7, 8]]),
        (";;\n;;1,5;2;3;4\n;;5;6;7;8\nEnd of data\n", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("a,b,c,d\n0.5,2,3,4\na,b,c,d\n5,6,7,8\n", [[0.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("12,-7,30,5\n-9,14,2,8\n", [[12, -7, 30, 5], [-9, 14, 2, 8]]),
        ("0\n1.5\n2\n3\n", [[0, 1.5, 2, 3]]),
        ("0\n1.5\n2\n3\n4\n", [[1.5, 2, 3, 4]]),
        ("1.5,2,3,4,north\n5,6,7,8,south east\n", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("1.5,2,3,4,north\n", [[1.5, 2, 3, 4]]),
        ("0,1.5,2,3,4,ok\n1,5,6,7,8,ok\n", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        (
            "2026-01-05 12:00:01 .5 2 3 4\n2026-01-05 12:00:02 5 6 7 8",
            [[0.5, 2, 3, 4], [5, 6, 7, 8]],
        ),
        (
            "".join(f"{t / 4 + 0.1},{t},-2,3,4\n" for t in range(4)),
            [[t, -2, 3, 4] for t in range(4)],
        ),
        ("1.5 2 3 4\n5 6 7 8\n(2 rows)", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("```\n1.5 2 3 4\n```\n", [[1.5, 2, 3, 4]]),
        ('[["1.5", "5"], ["2", "6"], ["3", "7"], ["4", "8"]]', [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("y[0] = [1.5, 2, 3, 4]\ny[1] = [5, 6, 7, 8]", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("[12:00:01] rx: [1.5 2 3 4]\n[12:00:02] rx: [5 6 7 8]", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ('id,y\n0,"[1.5, 2, 3, 4]"\n1,"[5, 6, 7, 8]"', [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("[array([ 1.5, 2,\n 3, 4]), array([ 5, 6,\n 7, 8])]", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ('[{"y": [1.5, 2, 3, 4]}, {"y": [5, 6, 7, 8]}]', [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("snr = [3, 4]\n1.5 2 3 4\n", [[1.5, 2, 3, 4]]),
        ("[data]\n[[1.5, 2, 3, 4]]", [[1.5, 2, 3, 4]]),
        ("[1.5;2;3;4]\n[5;6;7;8]", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("SNR: 3\n12:00:00, 1, 9, 3, 4\n12:00:01, 5, 6, 7, 8", [[1, 9, 3, 4], [5, 6, 7, 8]]),
        ("Run 3\n1.5,5\n2.0,9\n-3.0,7\n4.0,8", [[1.5, 2, -3, 4], [5, 9, 7, 8]]),
        ("a\t1,5\nb\t2,0\nc\t3,0\nd\t4,0", [[1.5, 2, 3, 4]]),
        ("12:00:00 1.5\n12:00:01 2\n12:00:02 3\n12:00:03 4", [[1.5, 2, 3, 4]]),
        ("  0\n0 1.5\n1 2\n2 3\n3 4", [[1.5, 2, 3, 4]]),
        ("f0,1.5,2,3,4\nf1,5,6,7,8\nEnd", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("[1.5, 2, 3, 4]\n[5, 6, 7, 8]\n", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("[[1.5, 5], [2, 6], [3, 7], [4, 8]]", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ('{"snr": 3, "rx": {"y": [[1.5, 2, 3, -Infinity]]}}', [[1.5, 2, 3, -np.inf]]),
        ("[[1.5 2.\n  3.  4. ]\n [5.  6.\n  7.  8. ]]\n", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("[1.5 2.\n 3.  4.\n 5.  6.\n 7.  8. ]\n", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("[1.5 2.\n 3.  4.]\n[5.  6.\n 7.  8. ]\n", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("At 3 dB\narray([[1.5, 2.,\n  3., 4.]], dtype=float32)", [[1.5, 2, 3, 4]]),
        ("tensor([[1.5, 2., 3., 4.]], device='cuda:0')", [[1.5, 2, 3, 4]]),
        ("[np.float32(1.5), np.float32(2), np.float32(3), np.float32(4)]", [[1.5, 2, 3, 4]]),
        ("[[1. +2.j 3.5-4.j 5. +0.j 6. +0.j]]", [[1 + 2j, 3.5 - 4j, 5, 6]]),
        ("[1.5 5;2 6;3 7;4 8]", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("m = [0 1 1 0];\ny = [1.5 5\n2 6\n3 ...\n7\n4 8];\n", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        (OCTAVE.format("y", 4, 2, " 1.5 5\n 2 6\n 3 7\n 4 8"), [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        (
            "# name: y\n# type: complex matrix\n# rows: 1\n# columns: 4\n (1,2) (3,-4) (5,0) (6,0)",
            [[1 + 2j, 3 - 4j, 5, 6]],
        ),
        (
            "# name: y\n# type: int8 matrix\n# ndims: 2\n 2 4\n 1\n 5\n 2\n 6\n 3\n 7\n 4\n 8\n",
            [[1, 2, 3, 4], [5, 6, 7, 8]],
        ),
        (
            "     [,1] [,2] [,3] [,4]\n[1,] 1.5 2 3 4\n[2,] 5 6 7 8\n",
            [[1.5, 2, 3, 4], [5, 6, 7, 8]],
        ),
        ("f0,1.5,2,3,4\nf1,5,6,7,8\nTotal,6.5,8,10,12\n", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        (
            "t,v\n0,1\n" + "".join(f"{t / 8},-1\n" for t in range(1, 12)),
            [[1, -1, -1, -1], *[[-1] * 4] * 2],
        ),
        ("inf,-Inf,1,2\n", [[np.inf, -np.inf, 1, 2]]),
    ],
)
def test_other_habits(text, expected):
    assert read(text.encode(), 4).tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n1,0\n",
        ",0,1\n0,0,1\n1,1,0\n",
        "False,True\nTrue,False\n",
        "0\n1\n1\n0\n",
        "01\n10\n",
        "0\n0\n1\n1\n0\n",
        "id,bits\n0,01\n1,10\n",
        "17 '01'\n4 '10'\n",
        "0,01,ok\n1,10,ok\n",
        "m0;m1\n0,0;1,0\n1,0;0,0",
    ],
)
def test_messages_are_not_taken_for_a_header_or_an_index(text):
    assert read(text.encode(), 2, bits=True).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("y0,y1,y2,y3\n", "only text"),
        ("1.5,2,3,4\n\n5,6,7\n1,2,3,4\n", "line 3: 3 cells where other rows have 4"),
        ("1.5,2,3\n5,6,7,8\n", "line 1: 3 cells"),
        ("1.5,2,3,4\n5,,7,8\n", "line 2, column 2: it is empty"),
        ("1.5,2,3,4\n" * 200 + "5,6,nan,8\n", "line 201, column 3: the value is NaN"),
        ("1.5,2,3,4\nlost sync\n1,2,3,4\n", "line 2: text in the middle"),
        ("0,.1,.2,.3\n1,.1,.2,.3\n2,.1,.2,.3\n", "frame length 4"),
        ("1.5,2\n" * 6, "rows of 2 values"),
        ("1.5\n" * 7, "truncated"),
        ("1.5,2,3,4\n5,-", "line 2: 2 cells where other rows have 4; the file is truncated"),
        ("1.5,2,3,4\n5,oops\n", "line 2: 2 cells"),
        ("frame,a0,a1,a2,a3\n0,1.5,2,3", "no numbers past column 4"),
        ("inf,2,3,4\nin", "line 2: the file is truncated"),
        ("frame a,1.5,2,3,4\nframe b,5,6,7,8\nfra", "line 3: the file is truncated"),
        (" 1.5 2 3 4\n 5 6 7 8\n ", "line 3: the file is truncated"),
        ("".join(f"{snr},1.5,-2,3,4\n" for snr in (3.1, -2.9, 3.3, 2.8)), "layout=columns"),
        ("".join(f"1.5,-2,3,{t},9,{t * t}\n" for t in (1, -3, 2, 5)), "layout=columns"),
        ("1.5,2,3,4,-9\n-1.5,2,3,4,-9\n", "`columns=2:5`"),
        ("[[1.5, 2, 3, 4],\n [5, 6, 7, 8]", "truncated"),
        ("y = [1.5 2 3 4]';", "computes"),
        ("y = -[1.5 2 3 4];", "computes"),
        ("y = reshape([1.5 2 3 4], 2, 2);", "computes"),
        ("np.array([[1.5, 2, 3, 4]]).T", "computes"),
        ("0,a b\n1,a c\n2,a d\n3,a e\n", "but an index"),
        ("NA,NA,NA,NA\n1.5,2,3,4\n", "line 1, column 1"),
        ("f0,1.5,2,3,4\nf1,5,6,7,8\nf2,\n", "line 3"),
        ("tx,rx\n" + "1.0,0.9\n-1.0,-1.2\n" * 2, "pick `columns`"),
        ("[[null, 2, 3, 4]]", "'null' is not a number"),
        ("[[1.5, 2, 3, 4], [5, 6, 7]]", "row 2 has 3 values"),
        ('{"y": [[1.5, 2, 3, 4], [5, 6, 7]], "h": [9, 2, 3, 4]}', "row 2 has 3 values"),
        ("[[1.5 2 3 4]\n ...\n [5 6 7 8]]", "in place of most values"),
        ("[[1.5 2 3 4]]\n5 6 7 8\n", "outside the brackets"),
        ("[[1.5 2 3 4]\n [5 6 7 8]]\n" * 2, r"\(0, 1\); choose one with `key`"),
        (OCTAVE.format("y", 1, 4, "1 2 3 4") + OCTAVE.format("w", 1, 4, "5 6 7 8"), r"\(y, w\)"),
        (OCTAVE.format("y", 2, 4, "1.5 2 3 4"), "truncated"),
        ("3\n4\n1 2 3 4 5 6 7 8\n", "truncated"),
        ("1\n8\n1 2 3 4 5 6 7 8\n", "declares frames of 8"),
        ("\x01\x02\x03\x04\0\0", "`format`: one of float32"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_give_the_place_and_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text.encode(), 4)


def test_the_options_that_settle_an_ambiguous_text():
    table = np.random.default_rng(0).normal(size=(4, 5)).round(3)
    text = "\n".join(",".join(map(str, row)) for row in table).encode()
    assert np.array_equal(read(text, 4, layout="columns"), table.T)
    assert np.array_equal(read(text, 4, columns="1:4"), table[:, :4])
    square = str(table[:, 1:].tolist()).encode()
    assert np.array_equal(read(square, 4, layout="columns"), table[:, 1:].T)
    two = OCTAVE.format("y", 1, 4, "1 2 3 4") + OCTAVE.format("w", 1, 4, "5 6 7 8")
    assert read(two.encode(), 4, key="w").tolist() == [[5, 6, 7, 8]]


def test_the_cells_of_a_long_line_are_not_parsed_one_by_one(monkeypatch):
    parsed, number = [], Dialect.number
    monkeypatch.setattr(Dialect, "number", lambda *args: parsed.append(1) or number(*args))
    y = np.random.default_rng(0).normal(size=(20_000, N)).round(3)
    for separator in (" ", ",", ", "):
        assert np.array_equal(read(separator.join(map(str, y.ravel())).encode()), y)
    assert 0 < len(parsed) < y.size / 4


def test_a_first_row_of_times_is_a_header():
    y = np.random.default_rng(0).normal(size=(3, N)).round(3)
    text = "\n".join(",".join(map(str, row)) for row in [np.arange(N) * 1e-6, *y])
    assert np.array_equal(read(text.encode()), y)


def test_bit_strings_on_one_line():
    assert read(b'["0110", "1011"]', 4, bits=True).tolist() == [[0, 1, 1, 0], [1, 0, 1, 1]]


@pytest.mark.parametrize("gap", [",,,", "# noise", ""])
def test_lines_with_no_values_are_passed_over(gap):
    assert len(read(f"# y\n1.5,2,3,4\n{gap}\n5,6,7,8\n".encode(), 4)) == 2
