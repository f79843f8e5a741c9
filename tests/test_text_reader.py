"""Text as people save it reads as the clean table does, and a damaged table is refused."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onn_polar import InputError
from onn_polar.files import table
from onn_polar.files.frames import FrameReader

N = 8
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=250)


def read(data, length=N, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
        patch.setattr(table, "_BLOCK_CHARACTERS", 500)
        return np.concatenate(list(FrameReader("-", length, **options)))


@st.composite
def tables(draw, shapes=("rows", "columns", "one line", "one per line")):
    """Frames, their cells as text, and a function that saves such cells in some style."""

    def pick(*options):
        return draw(st.sampled_from(options))

    count, shape = pick(1, 2, 3, N, N + 1, 90), pick(*shapes)
    y = np.random.default_rng(draw(st.integers(0, 99))).normal(size=(count, N)).round(3)
    shape = "rows" if (count, shape) == (N, "columns") else shape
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
    if len(y) > 1:
        with pytest.raises(InputError, match=r"line \d+|rows of|frame length"):
            read(save(cells))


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
        ("17,0.5,2,3,4\n3,5,6,7,8\n", [[0.5, 2, 3, 4], [5, 6, 7, 8]]),
        (";;\n;;1,5;2;3;4\n;;5;6;7;8\nEnd of data\n", [[1.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("a,b,c,d\n0.5,2,3,4\na,b,c,d\n5,6,7,8\n", [[0.5, 2, 3, 4], [5, 6, 7, 8]]),
        ("12,-7,30,5\n-9,14,2,8\n", [[12, -7, 30, 5], [-9, 14, 2, 8]]),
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
        ("1.5,2,3,4\n\n5,6,7\n1,2,3,4\n", "line 3: 3 values where other rows have 4"),
        ("1.5,2,3\n5,6,7,8\n", "line 1: 3 values"),
        ("1.5,2,3,4\n5,,7,8\n", "line 2, column 2: it is empty"),
        ("1.5,2,3,4\n" * 200 + "5,6,nan,8\n", "line 201, column 3: the value is NaN"),
        ("1.5,2,3,4\nlost sync\n1,2,3,4\n", "line 2: text in the middle"),
        ("0,.1,.2,.3\n1,.1,.2,.3\n2,.1,.2,.3\n", "frame length 4"),
        ("1.5,2\n" * 6, "rows of 2 values"),
        ("1.5\n" * 7, "truncated"),
        ("3\n4\n1 2 3 4 5 6 7 8\n", "truncated"),
        ("1\n8\n1 2 3 4 5 6 7 8\n", "declares frames of 8"),
        ("\x01\x02\x03\x04\0\0", "format=float32"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_give_the_place_and_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text.encode(), 4)
