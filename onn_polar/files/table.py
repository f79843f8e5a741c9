"""The numbers of a delimited text table, without its title, header, comments and index."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.dialect import sniff
from onn_polar.files.paths import as_text

_HEAD_LINES = 60
_BLOCK_CHARACTERS = 2**22
_WHOLE = re.compile(r"\d+")
_NAME = re.compile(r"(?!NA$)[^\W\d][^\d/]*")
_NUMBERED_NAME = re.compile(r"(\D+)(\d+)\W?")


class Table:
    """Rows of `width` numbers. `length`, if known, is the width that the caller expects.

    `notes` says what was left out, and `declared` is the (frames, length) of an AFF3CT header.
    """

    def __init__(self, name: str, stream: IO[str], length: int | None, bits: bool = False) -> None:
        self.name, self._stream = name, stream
        self._head = self._read_head()
        self.dialect = sniff([line[:20_000] for line in self._head[-_HEAD_LINES:]], length, bits)
        self.notes: list[str] = []
        self.declared: tuple[int, int] | None = None
        rows = [(n, self.dialect.cells(line)) for n, line in enumerate(self._head, 1)]
        rows = [(n, cells) for n, cells in rows if cells]
        self._preamble: list[list[str]] = []
        self._first_line = 1
        data = self._skip_preamble(rows, length, bits)
        self._cells = Counter(map(len, data)).most_common(1)[0][0]
        if length and self._cells < length and any(len(cells) == length for cells in data):
            self._cells = length
        self._labelled = False
        self._index: int | None = None
        self._columns = self._data_columns([c for c in data if len(c) == self._cells], length)
        self.width = len(self._columns)
        self._footer: InputError | None = None

    def _read_head(self) -> list[str]:
        head: list[str] = []
        with_digits = 0
        while with_digits < _HEAD_LINES and (line := self._stream.readline()):
            if "\0" in line:
                raise InputError(
                    f"{self.name} is not text or another known format. "
                    "For raw samples give `format=float32` or `format=complex64`."
                )
            head.append(line)
            with_digits += bool(re.match(r"[^#%]*\d\W*$", line[-200:])) and line[0] not in "#%"
        return head

    def _counts_up(self, cells: list[str]) -> bool:
        """Whether the cells are consecutive whole numbers, however they are spelled."""
        values = [self.dialect.number(cell) for cell in cells]
        first = values[0]
        if not isinstance(first, float) or first < 0 or not first.is_integer():
            return False
        return all(value == first + index for index, value in enumerate(values))

    def _is_title(self, cells: list[str], width: int) -> bool:
        numbers = sum(self.dialect.number(cell) is not None for cell in cells)
        has_text = numbers < sum(map(bool, cells))
        # `Eb/N0;3` is a title, and a row of data with a typing error is not.
        return has_text and (not self.dialect.is_data(cells) or 2 * len(cells) <= width + 1)

    def _skip_preamble(
        self, rows: list[tuple[int, list[str]]], length: int | None, bits: bool
    ) -> list[list[str]]:
        widths = Counter(len(cells) for _, cells in rows if self.dialect.is_data(cells))
        if not widths:
            raise InputError(f"{self.name} holds no rows of numbers" + ", only text" * bool(rows))
        width = max(widths, key=lambda size: (widths[size], size))
        start = next(i for i, (_, cells) in enumerate(rows) if not self._is_title(cells, width))
        first, rest = rows[start][1], [cells for _, cells in rows[start + 1 :]]
        if length and rest and (sizes := self._aff3ct_sizes([first, *rest], length)):
            start += 3 - len(first)
            self.declared = sizes
        elif rest and self._is_numbering(first, rest, bits, length):
            start += 1
        self._preamble = [cells for _, cells in rows[:start]]
        self._first_line = rows[start][0]
        if start and not self.declared:
            self.notes.append(f"{start} title or header line{'s' * (start > 1)} skipped")
        return [cells for _, cells in rows[start:]]

    def _aff3ct_sizes(self, rows: list[list[str]], length: int) -> tuple[int, int] | None:
        """The frame count and length, if they stand alone ahead of the values."""
        lines = 3 - len(rows[0])
        sizes = list(chain(*rows[:lines]))
        if len(sizes) != 2 or len(rows) <= lines or not all(map(_WHOLE.fullmatch, sizes)):
            return None
        frames, stated = map(int, sizes)
        several_to_a_line = len(rows[lines]) > len(rows[0])
        return (frames, stated) if several_to_a_line or stated == length > 2 else None

    def _is_numbering(
        self, cells: list[str], rest: list[list[str]], bits: bool, length: int | None
    ) -> bool:
        """Whether the first row numbers the columns from 0 or 1, as pandas does."""
        corner = self.dialect.number(cells[0]) is None and len(cells) > 1
        numbers = [cell for cell in cells[corner:] if cell]
        if self.dialect.number(numbers[0]) not in (0, 1) or not self._counts_up(numbers):
            return False
        if len(numbers) > 2 or (corner and rest[0][0] and _WHOLE.fullmatch(rest[0][0])):
            return True
        whole = all(re.fullmatch(r"[-+]?\d*", cell) for cell in rest[0])
        return bool(length) and not bits and not whole and numbers[0] == "0"

    def _header(self) -> list[str]:
        """A name for each cell of a row, or nothing."""
        header = self._preamble[-1] if self._preamble and not self.declared else []
        header = [""] * (self._cells - len(header) == 1) + header  # R leaves out the corner
        return header if len(header) == self._cells else []

    def _named_columns(self, length: int | None) -> list[int] | None:
        """The columns of a header such as `snr, y0, y1, ...` that make up a frame, in order."""
        groups: dict[str, dict[int, int]] = {}
        for column, name in enumerate(self._header()):
            if match := _NUMBERED_NAME.fullmatch(name):
                groups.setdefault(match[1], {})[int(match[2])] = column
        frames = [group for group in groups.values() if len(group) == length]
        return [column for _, column in sorted(frames[0].items())] if len(frames) == 1 else None

    def _header_has_corner(self, first: int) -> bool:
        """Whether the header numbers every column but the first."""
        numbered = [bool(re.fullmatch(r"\D*\d+", name)) for name in self._header()[first:]]
        return len(numbered) > 1 and all(numbered[1:]) and not numbered[0]

    def _data_columns(self, rows: list[list[str]], length: int | None) -> list[int]:
        first = min(next(i for i, cell in enumerate(cells) if cell) for cells in rows)
        if named := self._named_columns(length):
            if left_out := self._cells - first - len(named):
                self.notes.append(f"{left_out} other column{'s' * (left_out > 1)} skipped")
            return named
        leading = [cells[first] for cells in rows]
        others = self._cells - first - 1
        fractions = any(not re.fullmatch(r"[-+]?\d*", c) for row in rows for c in row[first + 1 :])
        whole = all(map(_WHOLE.fullmatch, leading))
        self._labelled = all(cell and self.dialect.number(cell) is None for cell in leading)
        if len(rows) == 1 and not length:
            # Nothing else tells the name of a lone row from a spoilt first value.
            self._labelled &= bool(_NAME.fullmatch(leading[0]))
        is_index = self._header_has_corner(first) or (
            (self._labelled and (others != (length or 0) - 1 or len(rows) > 1))
            or (self._counts_up(leading) and (len(rows) > 2 or others == length))
            or (whole and others == length and len(set(leading)) == len(rows) and fractions)
        )
        if others and is_index:
            self.notes.append("index column skipped")
            first += 1
            self._index = first - 1
        return list(range(first, self._cells))

    def _parse_line(self, number: int, line: str) -> list[float | complex] | None:
        cells = self.dialect.cells(line)
        if not cells or self._repeats_header(cells):
            return None
        place = f"{self.name}, line {number}"
        if len(cells) != self._cells and not self.declared:
            found = len(cells) - self._cells + self.width
            error = InputError(
                f"{place}: {max(found, 0)} values where other rows have {self.width}"
            )
            if not self._is_title(cells, self._cells):
                raise error
            # Text may follow the table, but not interrupt it.
            self._footer = self._footer or InputError(f"{place}: text in the middle of the data")
            return None
        if self._footer:
            raise self._footer
        columns = range(len(cells)) if self.declared else self._columns
        checked = [self._index] if self._index is not None and not self._labelled else []
        values = []
        for column in chain(checked, columns):
            value = self.dialect.number(cells[column])
            if value is None or value != value:
                cause = (
                    f"{cells[column][:40]!r} is not a number" if cells[column] else "it is empty"
                )
                cause = "the value is NaN" if value is not None else cause
                raise InputError(f"{place}, column {column + 1}: {cause}")
            values.append(value)
        return values[len(checked) :]

    def _parse_block(self, lines: list[str], first_line: int) -> NDArray[Any]:
        # NumPy's parser takes tidy blocks quickly; anything else goes line by line.
        if not self._footer and self.dialect.is_data(cells := self.dialect.cells(lines[0])):
            with suppress(ValueError, TypeError):
                commas = self.dialect.decimal_comma and self.dialect.separator != ","
                text = [line.replace(",", ".") for line in lines] if commas else lines
                block = np.loadtxt(text, delimiter=self.dialect.separator, comments=None, ndmin=2)
                tidy = block.shape[1] == self._cells == len(cells) and not np.isnan(block).any()
                header = self._head[self._first_line - 2] if self._preamble else None
                if tidy and header not in lines:
                    return block[:, self._columns]
        parsed = (self._parse_line(number, line) for number, line in enumerate(lines, first_line))
        rows = [row for row in parsed if row]
        values = np.array(list(chain(*rows)))
        return values.reshape(-1, 1 if self.declared else self.width)

    def _repeats_header(self, cells: list[str]) -> bool:
        """Whether the header comes again, as in files that were joined. A lone `0` is data."""
        could_be_data = len(cells) < 3 and self.dialect.is_data(cells)
        return cells in self._preamble and not could_be_data and not self.declared

    def blocks(self) -> Iterator[NDArray[Any]]:
        """The rows, a bounded number at a time. After an AFF3CT header, of any width."""
        number = self._first_line
        rest = iter(lambda: self._stream.readlines(_BLOCK_CHARACTERS), [])
        for lines in chain([self._head[number - 1 :]], rest):
            if len(block := self._parse_block(lines, number)):
                yield block
            number += len(lines)


def read_table(path: Path) -> list[float]:
    """All the numbers of a small table, row by row."""
    with path.open("rb") as stream:
        table = Table(str(path), as_text(stream), None, bits=True)
        return [float(value.real) for block in table.blocks() for value in block.ravel()]
