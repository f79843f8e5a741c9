"""The whole numbers in a file that describes a code. Each one counts, so none is passed over."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files import containers
from onn_polar.files.dialect import Dialect, sniff
from onn_polar.files.formats import RAW, format_of
from onn_polar.files.paths import read_text
from onn_polar.files.printed import is_printed, printed_arrays

log = logging.getLogger(__name__)

_MAX_BYTES = 2**25  # a matrix of 1024 x 1024, as np.savetxt writes it, is 26 MB
_MAX_VALUES = 2**22
_AFF3CT = re.compile(r"\s*(?:(\d+)\s+)?(?:awgn|bec|bsc)\s+\S+\s+([\d\s]+)", re.IGNORECASE)
_BRACES = str.maketrans("{}", "[]")  # those of C and of a set, not those of JSON
_NAME = re.compile(r"(?!NA$)[^\d/]+")
# A title may hold numbers, but one that ends in a number, or is little more, may be a position.
# So may a spreadsheet's failed cell.
_LIKE_A_POSITION = re.compile(r"^\W*\d+\w?\W*$|(?<![\d./:-])\d+[\s,;]*$|^(#.*|[Nn]/?[Aa]|[lO]+)$")


def _rows(path: Path, lines: list[str], dialect: Dialect, n: int | None) -> list[tuple[int, Any]]:
    """Line numbers and cells, without the titles above and below. `n` is None if k is known."""
    rows = [(line, cells) for line, text in enumerate(lines, 1) if (cells := dialect.cells(text))]
    widths = [len(cells) for _, cells in rows if dialect.is_data(cells)]
    if not widths:
        raise InputError(f"{path} holds no rows of numbers")
    data = [i for i, (_, cells) in enumerate(rows) if not dialect.is_title(cells, max(widths))]
    for line in (rows[data[0]][0] - 1, rows[data[-1]][0] + 1) if n else ():
        text = lines[line - 1].strip() if line in dict(rows) else ""
        if _LIKE_A_POSITION.search(text) and not re.search(rf"\b{n}\b.*\d", text):
            raise InputError(
                f"{path}, line {line}: {text[:40]!r} is not a number. If it is a title, start it "
                "with #, or give k."
            )
    if skipped := [str(line) for line, _ in rows[: data[0]] + rows[data[-1] + 1 :]]:
        log.info("%s: skipped the text on line %s", path, ", ".join(skipped[:9]))
    return rows[data[0] : data[-1] + 1]


def _without_labels(rows: list[tuple[int, Any]], dialect: Dialect) -> tuple[list[Any], int]:
    """The rows below any numbering of the columns, and the number of cells that label each."""
    first, *rest = (cells for _, cells in rows)
    margin = min(next(i for i, cell in enumerate(cells) if cell) for _, cells in rows)
    has_corner = bool(rest) and dialect.number(first[margin]) is None
    numbers = first[margin + has_corner :]
    if rest and len(rest[0]) == len(first) and numbers and dialect.counts_up(numbers):
        values = set(map(dialect.number, numbers))
        repeats = len(numbers) > 2 and not values.isdisjoint(map(dialect.number, rest[0]))
        if dialect.number(numbers[0]) in (0, 1) and (has_corner or repeats):
            return rows[1:], margin + has_corner
    leading = [cells[margin] for _, cells in rows]
    is_pairs = len(rows) > 2 and all(len(cells) == margin + 2 for _, cells in rows)
    while not rest and dialect.number(first[margin]) is None and _NAME.fullmatch(first[margin]):
        margin += 1
    return rows, margin + (is_pairs and dialect.counts_up(leading))


def _from_table(path: Path, lines: list[str], n: int | None) -> NDArray[Any]:
    dialect = sniff([line[:2000] for line in lines[:60]], None, bits=True)
    if dialect.decimal_comma and any(re.search(r"^\d+,0*[1-9]", line) for line in lines):
        dialect = Dialect(",", False)  # no position has a fraction
    rows, labels = _without_labels(_rows(path, lines, dialect, n), dialect)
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
        values = _from_table(path, lines, None if knows_k else n)
    if not values.size or not (np.abs(values) < 2**31).all() or (values != values.real // 1).any():
        raise InputError(f"{path} must hold whole numbers: positions, or zeros and ones")
    return values.real.astype(np.int64).squeeze(), bool(header)
