"""The whole numbers in a file that describes a code. Each one counts, so none is passed over."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile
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

_MAX_BYTES = 2**25  # a matrix of 1024 x 1024, as np.savetxt writes it, is 26 MB
_MAX_VALUES = 2**22
_AFF3CT = re.compile(r"\s*(?:(\d+)\s+)?(?:awgn|bec|bsc)\s+\S+\s+([\d\s]+)", re.IGNORECASE)
_BRACES = str.maketrans("{}", "[]")  # those of C and of a set, not those of JSON
_NAME = re.compile(r"(?!NA$|(?i:true|false)$)[^\d/#]*")
_BITS = re.compile(r"\s*[01]{5,}\s*")
# A title that ends in a number other than K, or letters that look like digits.
_DOUBTFUL = re.compile(r"(?!.*\b[Kk]\W+\d+$).*(?<![\w./:-])(\d+) *([,;]?)|[lO]+")

_Rows: TypeAlias = dict[int, list[str]]  # the cells of each line, by its number


def _run(path: Path, lines: list[str], dialect: Dialect, n: int, knows_k: bool) -> _Rows:
    """The rows from the first to the last that is mostly numbers. No title may hide a position."""
    rows = {line: cells for line, text in enumerate(lines, 1) if (cells := dialect.cells(text))}
    kinds = {line: dialect.kinds(cells) for line, cells in rows.items()}
    forms = Counter(kinds.values())
    data = [
        line
        for line, form in kinds.items()
        if form.count("v") > form.count("w") or ("v" in form and forms[form] > 2)
    ]
    if not data:
        raise InputError(f"{path} holds no rows of numbers")
    for line in {data[0] - 1, data[-1] + 1} & rows.keys() if not knows_k else ():
        found = _DOUBTFUL.fullmatch(text := lines[line - 1].strip())
        if found and int(found[1] or 0) < n and (found[2] or len(rows[data[0]]) == 1):
            raise InputError(
                f"{path}, line {line}: {text[:40]!r} is not a number. If it is a title, start it "
                "with #, or give k."
            )
    return {line: cells for line, cells in rows.items() if data[0] <= line <= data[-1]}


def _counts(dialect: Dialect, cells: Sequence[str]) -> bool:
    numbers = list(map(dialect.number, cells))
    return bool(cells) and numbers in ([*range(len(cells))], [*range(1, len(cells) + 1)])


def _without_labels(rows: _Rows, above: list[str], dialect: Dialect, n: int) -> _Rows:
    """Without a numbering of the columns or the rows, and without columns of words."""
    (_, first), *rest = rows.items()
    if rest and len(rest[0][1]) - len(first) in (0, 1):
        second = rest[0][1]
        has_corner = dialect.kind(first[0]) != dialect.kind(second[0]) or len(second) > len(first)
        # Frozen positions also start 0, 1, 2, but repeat none and go on without the last.
        is_met_again = len(first) > 2 and not {*first, str(n - 1), str(n)}.isdisjoint(second)
        if (has_corner or is_met_again) and _counts(
            dialect, first[dialect.kind(first[0]) != "v" :]
        ):
            above, rows = first, dict(rest)
    if len({*map(len, rows.values())}) > 1:  # a wrapped list
        return rows
    columns = list(zip(*rows.values(), strict=True))
    if len(rows) > 1:
        kept = [cells for cells in columns if "v" in dialect.kinds(cells)]
    else:
        kept = list(dropwhile(lambda cells: _NAME.fullmatch(cells[0]), columns))
    names = [name[-1:].isdigit() for name in ([""] * len(columns) + above)[-len(columns) :]]
    if len(names) > 1 and all(names[1:]) and not names[0] and columns[0] in kept:
        kept = kept[1:]
    elif len(kept) == 2 < len(rows) and any(are_ranks := [_counts(dialect, c) for c in kept]):
        kept = [kept[are_ranks[0]]]
    return dict(zip(rows, map(list, zip(*kept, strict=True)), strict=True))


def _from_table(path: Path, lines: list[str], n: int, knows_k: bool) -> NDArray[Any]:
    lines = [" ".join(line) if _BITS.fullmatch(line) else line for line in lines]
    dialect = sniff(lines)
    rows = _run(path, lines, dialect, n, knows_k)
    above = dialect.cells(["", *lines][min(rows) - 1])
    values = []
    for line, cells in _without_labels(rows, above, dialect, n).items():
        values.append(row := list(map(dialect.number, cells)))
        if None in row:
            cell = cells[row.index(None)]
            column = rows[line].index(cell) + 1
            raise InputError(f"{path}, line {line}, column {column}: {cell[:40]!r} is not a number")
    # The first line may count the numbers below it. Pandas heads a lone column with a 0 too many.
    is_count = len(values) > 1 < len(values[1]) and values[0] == [sum(map(len, values[1:]))]
    is_mask = all(row in ([0], [1]) for row in values)
    if is_count or (values[0] == [0] and (len(values) == n + 1 if is_mask else [0] in values[1:])):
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
