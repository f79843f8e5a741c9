"""The whole numbers in a file that describes a code. Each one counts, so none is passed over."""

import logging
import re
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples import containers
from onn_polar.files.samples.dialect import Dialect, sniff
from onn_polar.files.samples.formats import RAW, format_of
from onn_polar.files.samples.printed import is_printed, printed_arrays
from onn_polar.files.text import read_text

log = logging.getLogger(__name__)

_MAX_BYTES = 2**25  # a matrix of 1024 x 1024, as np.savetxt writes it, is 26 MB
_MAX_VALUES = 2**22
_AFF3CT = re.compile(r"\s*(?:(\d+)\s+)?(?:awgn|bec|bsc)\s+\S+\s+([\d\s]+)", re.IGNORECASE)
_BRACES = str.maketrans("{}", "[]")  # those of C and of a set, not those of JSON
_NAME = re.compile(r"(?!NA$|(?i:true|false)$)[^\d/]+")
# Little more than a number, or a spreadsheet's failed cell, or a letter that looks like a digit.
_SPOILT = re.compile(r"\W*\d+\w?\W*|#.*|[Nn]/?[Aa]|[lO]+")
_LAST_NUMBER = re.compile(r"(?<![\w./:-])(\d+)\s*([,;]?)$")

_Rows: TypeAlias = list[tuple[int, list[str]]]  # line numbers and cells


def _hides_a_position(title: str, rows: _Rows, n: int) -> bool:
    """A title may end in a number if that is a size, or could not go on with the list."""
    if last := _LAST_NUMBER.search(title):
        goes_on = last[2] or all(len(cells) == 1 for _, cells in rows)
        return bool(goes_on) and int(last[1]) < n and not re.search(r"\b[Kk]\W+\d+$", title)
    return bool(_SPOILT.fullmatch(title))


def _rows(
    path: Path, lines: list[str], dialect: Dialect, n: int, knows_k: bool
) -> tuple[_Rows, list[str]]:
    """The rows without the titles above and below, and the cells of the line that heads them."""
    rows = [(line, cells) for line, text in enumerate(lines, 1) if (cells := dialect.cells(text))]
    if not (widths := [len(cells) for _, cells in rows if dialect.is_data(cells)]):
        raise InputError(f"{path} holds no rows of numbers")
    data = [i for i, (_, cells) in enumerate(rows) if not dialect.is_title(cells, max(widths))]
    above, kept, below = rows[: data[0]], rows[data[0] : data[-1] + 1], rows[data[-1] + 1 :]
    for line, _ in [] if knows_k else above[-1:] + below[:1]:
        is_adjacent, text = line in (kept[0][0] - 1, kept[-1][0] + 1), lines[line - 1].strip()
        if is_adjacent and _hides_a_position(text, kept, n):
            raise InputError(
                f"{path}, line {line}: {text[:40]!r} is not a number. If it is a title, start it "
                "with #, or give k."
            )
    if skipped := [str(line) for line, _ in above + below]:
        log.info("%s: skipped the text on line %s", path, ", ".join(skipped[:9]))
    return kept, above[-1][1] if above else []


def _numbers_columns(first: list[str], second: list[str], dialect: Dialect, n: int) -> bool:
    """Frozen positions also start 0, 1, 2, but repeat none and go on without the last."""
    is_named = dialect.number(first[0]) is None and dialect.number(second[0]) is not None
    has_corner = is_named or not first[0] or len(second) > len(first)
    numbers = [cell for cell in first if dialect.number(cell) is not None]
    if not numbers or dialect.number(numbers[0]) not in (0, 1) or not dialect.counts_up(numbers):
        return False
    telling = {*map(dialect.number, numbers), n - 1, n}
    return has_corner or (len(numbers) > 2 and not telling.isdisjoint(map(dialect.number, second)))


def _without_labels(rows: _Rows, header: list[str], dialect: Dialect, n: int) -> tuple[_Rows, int]:
    """The rows below any numbering of the columns, and the number of cells that label each."""
    (_, first), *rest = rows
    is_aligned = rest and len(rest[0][1]) - len(first) in (0, 1)
    if is_aligned and _numbers_columns(first, rest[0][1], dialect, n):
        header, rows = first, rest
    margin = min(next(i for i, cell in enumerate(cells) if cell) for _, cells in rows)
    first, leading = rows[0][1], [cells[margin] for _, cells in rows]
    names = ([""] * len(first) + header)[margin - len(first) :] if header else []
    numbered = [name[-1:].isdigit() for name in names]
    if (
        len(numbered) > 1
        and all(numbered[1:])
        and not numbered[0]
        and len(header) >= len(first) - 1
    ):
        return rows, margin + 1
    if len(rows) == 1:
        return rows, margin + len(list(takewhile(_NAME.fullmatch, first[margin:])))
    are_pairs = all(len(cells) == margin + 2 for _, cells in rows)
    are_names = all(dialect.number(cell) is None for cell in leading)
    return rows, margin + (
        are_pairs and (are_names or (len(rows) > 2 and dialect.counts_up(leading)))
    )


def _from_table(path: Path, lines: list[str], n: int, knows_k: bool) -> NDArray[Any]:
    dialect = sniff([line[:2000] for line in lines[:60]], None, bits=True)
    if dialect.decimal_comma and any(re.fullmatch(r"\d+,0*[1-9]\d*\s*", line) for line in lines):
        dialect = Dialect(",", False)  # no position has a fraction
    rows, labels = _without_labels(*_rows(path, lines, dialect, n, knows_k), dialect, n)
    values = []
    for line, cells in rows:
        values.append(row := [dialect.number(cell) for cell in cells[labels:]])
        if None in row:
            column = labels + row.index(None)
            cause = f"{cells[column][:40]!r} is not a number"
            raise InputError(f"{path}, line {line}, column {column + 1}: {cause}")
    if len(values) > 1 and len(values[1]) > 1 and values[0] == [sum(map(len, values[1:]))]:
        log.info("%s: the first line is the count of the numbers below", path)
        del values[0]
    # Pandas heads a lone column with 0, which shows as one too many.
    is_mask = all(row in ([0], [1]) for row in values)
    if values[0] == [0] and (len(values) == n + 1 if is_mask else [0] in values[1:]):
        log.info("%s: the first 0 is a header", path)
        del values[0]
    is_wrapped = len(set(map(len, values))) > 1
    return np.array([value for row in values for value in row] if is_wrapped else values)


def _only_array(path: Path, arrays: containers.Named) -> NDArray[Any]:
    """Scalars beside it, such as N and K, do not count."""
    names = [name for name, array in arrays.items() if np.prod(array.shape) > 1] or list(arrays)
    if len(names) != 1:
        raise InputError(f"{path} must hold one array, and has {', '.join(names) or 'none'}")
    if np.prod(arrays[names[0]].shape, dtype=float) > _MAX_VALUES:
        raise InputError(f"{path} has over {_MAX_VALUES:,} values, too many for a code")
    return arrays[names[0]].load()


def read_numbers(path: Path, n: int, knows_k: bool) -> tuple[NDArray[np.int64], bool]:
    """The numbers, and whether they follow AFF3CT's header. A known k would show a lost one."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES:,} bytes, too large for an information set")
    kind, header = format_of(path), None
    if kind in containers.READERS:
        with containers.open_arrays(str(path), path, kind) as arrays:
            values = _only_array(path, arrays)
    elif kind in RAW:
        values = np.fromfile(path, kind)
    elif kind != "text" or re.search(r"[\0-\6]", text := read_text(path)):
        raise InputError(f"{path} must be text, or a .npy, .npz, .mat, .pt or HDF5 file")
    elif header := _AFF3CT.fullmatch(text):
        values = np.array(header[2].split(), float)
        if header[1] and not n <= int(header[1]) == len(values):
            raise InputError(f"{path} ranks {len(values)} bits of N = {header[1]}, and n is {n}")
    elif is_printed((text := text if '"' in text else text.translate(_BRACES)).splitlines(True)):
        values = _only_array(path, printed_arrays(str(path), text)[0])
    else:
        lines = re.sub("[()]", " ", text).splitlines()
        values = _from_table(path, lines, n, knows_k)
    if not values.size or not (np.abs(values) < 2**31).all() or (values != values.real // 1).any():
        raise InputError(f"{path} must hold whole numbers: positions, or zeros and ones")
    return values.real.astype(np.int64).squeeze(), bool(header)
