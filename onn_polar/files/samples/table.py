"""The numbers of a delimited text table, without its title, header, comments and labels."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, takewhile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples.dialect import labelled_list, sniff

MAX_LINE = 2**28
_HEAD_LINES = 60
_BLOCK_CHARACTERS = 2**22
_RISING_ROWS = 12  # this many samples are in order once in 479 million times
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")  # without Ctrl-Z and a terminal's escape
_MISSING = re.compile(r"#.*|n/?a|none|null", re.IGNORECASE)
_WHOLE = re.compile(r"\d+")
_NUMBERED = re.compile(r"\D*\d+")
_NUMBERED_NAME = re.compile(r"(\D+)(\d+)\W?")
# A closing note is a rule, or opens with a word as `End` and `(6 rows)` do. A cut row does neither.
_NOTE = re.compile(
    r"[-+]?([-=*_~`])\1\1|\W*(\d+ +)?(?!(in|na|tru?|fal?s?)\W*$|inf\b|nan\b)[^\W\d_]{2}",
    re.IGNORECASE,
)


def read_head(name: str, stream: IO[str], advice: str) -> list[str]:
    """The lines by which a text is judged. `advice` is for a file that is no text."""
    head: list[str] = []
    with_digits = 0
    while with_digits < _HEAD_LINES and (line := stream.readline(MAX_LINE)):
        if _CONTROL.search(line[:4096]):
            raise InputError(f"{name} is not text or another known format. {advice}")
        if len(line) == MAX_LINE:
            raise InputError(f"{name} has a line of over {MAX_LINE:,} characters, the limit")
        head.append(line)
        with_digits += bool(re.search(r"\d", line[:200])) and line[0] not in "#%"
    return head


def _is_even(values: list[float | complex | None]) -> bool:
    """Whether four or more real numbers rise in equal steps."""
    if len(values) < 4 or not all(isinstance(v, float) and math.isfinite(v) for v in values):
        return False
    steps = np.diff(np.array(values))
    return bool(np.ptp(steps) < 0.01 * steps[0])


def _counted(count: int, what: str) -> list[str]:
    return [f"{count} {what}{'s' * (count > 1)} skipped"] * bool(count)


class Table:
    """Rows of `width` numbers, from `head` and then `stream`. The caller expects `length`.

    `columns` are the cells to take, if the user chose them. `notes` says what was left out, and
    `declared` is the (frames, length) of an AFF3CT header.
    """

    def __init__(
        self,
        name: str,
        head: list[str],
        stream: IO[str],
        length: int,
        bits: bool = False,
        columns: range | None = None,
    ) -> None:
        self.name, self._head, self._stream, self._length = name, head, stream, length
        self.dialect = sniff([line[:20_000] for line in head[-_HEAD_LINES:]], length, bits)
        self.notes: list[str] = []
        self.declared: tuple[int, int] | None = None
        rows = [(n, cells) for n, line in enumerate(head, 1) if (cells := self.dialect.cells(line))]
        start = self._preamble_lines([cells for _, cells in rows], bits)
        self._preamble, self._first_line = [cells for _, cells in rows[:start]], rows[start][0]
        self.notes += _counted(0 if self.declared else start, "title or header line")
        self.notes += ["labels skipped"] * bool(labelled_list(head[self._first_line - 1]))
        data = [cells for _, cells in rows[start:]]
        for number, cells in rows[:start]:
            if len(cells) == len(data[0]) > 1 and all(map(_MISSING.fullmatch, cells)):
                raise InputError(f"{name}, line {number}: every value is missing")
        self._cells = Counter(map(len, data)).most_common(1)[0][0]
        if self._cells < length and any(len(cells) == length for cells in data):
            self._cells = length
        if columns and columns.stop > self._cells:
            raise InputError(f"{name} has only {self._cells} columns")
        self._labels: set[str] = set()  # at the start of the rows, without their digits
        self.names: list[str] = []  # of the columns, if a header gives them
        self._index: list[int] = []
        self._columns = columns or self._data_columns([c for c in data if len(c) == self._cells])
        self.width, taken = len(self._columns), self._columns
        self._taken = slice(taken.start, taken.stop) if isinstance(taken, range) else list(taken)
        # Pandas heads a lone column with 0, and only the count tells that from a sample.
        self.starts_with_zero = data[0] == ["0"] and (bits or self._has_fractions(data[1:]))
        self.gaps: list[int] = []  # the first lines among the rows with a comment or empty cells
        self.closing: list[int] = []  # the numbers of the lines of text after the last row

    def _has_fractions(self, rows: list[list[str]]) -> bool:
        return any(not re.fullmatch(r"[-+]?\d*", cell) for cells in rows for cell in cells[:40])

    def _preamble_lines(self, rows: list[list[str]], bits: bool) -> int:
        dialect = self.dialect
        if not (widths := Counter(len(cells) for cells in rows if dialect.is_data(cells))):
            raise InputError(f"{self.name} holds no rows of numbers" + ", only text" * bool(rows))
        width = max(widths, key=lambda size: (widths[size], size))
        start = next(i for i, cells in enumerate(rows) if not dialect.is_title(cells, width))
        first, *rest = rows[start:]
        # AFF3CT puts the frame count and the length alone ahead of the values.
        lines = 3 - len(first)
        sizes = list(chain(*rows[start : start + lines])) if 0 < lines <= len(rest) else []
        if len(sizes) == 2 and all(map(_WHOLE.fullmatch, sizes)):
            frames, stated = map(int, sizes)
            if len(rest[lines - 1]) > len(first) or stated == self._length > 2:
                self.declared = frames, stated
                return start + lines
        # Pandas numbers the columns, and an instrument gives their times.
        corner = dialect.number(first[0]) is None and len(first) > 1
        numbers = [cell for cell in first[corner:] if cell]
        if rest and len(numbers) >= 8 and _is_even(list(map(dialect.number, numbers[:40]))):
            return start + 1
        if not rest or dialect.number(numbers[0]) not in (0, 1) or not dialect.counts_up(numbers):
            return start
        is_plain = len(numbers) > 2 or (corner and _WHOLE.fullmatch(rest[0][0]))
        is_short = numbers == ["0", "1"] and not bits and self._has_fractions(rest[:1])
        is_series = numbers == ["0"] and len(rest[0]) > 1
        return start + bool(is_plain or is_short or is_series)

    def _is_index(self, rows: list[list[str]], names: list[str], columns: range) -> bool:
        """Whether the first of these columns numbers or times the rows."""
        cells = [row[columns.start] for row in rows]
        numbered = [bool(_NUMBERED.fullmatch(name)) for name in names[columns.start :]]
        if len(numbered) > 2 and all(numbered[1:]) and not numbered[0]:
            return True
        is_extra, values = len(columns) == self._length + 1, list(map(self.dialect.number, cells))
        if self.dialect.counts_up(cells) and (len(rows) > 2 or is_extra):
            return True
        if not all(isinstance(value, float) for value in values):
            return False
        rises = len(rows) >= _RISING_ROWS and (np.diff(np.array(values)) > 0).all()
        if rises or (is_extra and _is_even(values)):
            return True
        are_ids = all(map(_WHOLE.fullmatch, cells)) and len(set(cells)) == len(rows)
        others = [row[columns.start + 1 :] for row in rows]
        are_bits = all(cell in ("0", "1") for row in others for cell in row)
        unlike = self._has_fractions(others) or (are_bits and not set(cells) <= {"0", "1"})
        return is_extra and are_ids and unlike

    def _data_columns(self, rows: list[list[str]]) -> Sequence[int]:
        names = self._preamble[-1] if self._preamble and not self.declared else []
        if len(rows) == 1 and len(names) > self._cells and all(map(_NUMBERED.fullmatch, names[1:])):
            place = f"{self.name}, line {self._first_line}"
            raise InputError(f"{place}: the row is shorter than its header")
        names = [""] * (self._cells - len(names) == 1) + names  # R leaves out the corner
        names = names if len(names) == self._cells else []
        first = min(next(i for i, cell in enumerate(cells) if cell) for cells in rows)

        def is_text(column: int) -> bool:
            return all(row[column] and self.dialect.number(row[column]) is None for row in rows)

        self.names = names
        self._labels = {_WHOLE.sub("", row[first]) for row in rows} if is_text(first) else set()
        groups: dict[str, dict[int, int]] = {}
        for column, name in enumerate(names):
            if match := _NUMBERED_NAME.fullmatch(name):
                groups.setdefault(match[1], {})[int(match[2])] = column
        frames = [group for group in groups.values() if len(group) == self._length]
        columns: Sequence[int] = (filled := range(first, self._cells))
        if len(frames) == 1:  # as in `snr, y0, y1, ...`
            columns = [column for _, column in sorted(frames[0].items())]
        elif len(rows) > 1 or len(filled) != self._length:
            left, right = (len(list(takewhile(is_text, filled[::step]))) for step in (1, -1))
            # A column of failed cells is no label, unless the frames are whole without it.
            is_series = not self.dialect.counts_up([row[first] for row in rows])
            right *= len(filled) - left - right in (is_series, self._length, self._length + 1)
            right *= len(rows) > 1 or bool(re.fullmatch(r"[^\W\d][\w ]*", rows[0][-1]))
            columns = kept = filled[left : len(filled) - right] or filled
            if len(kept) > 1 and (not left or len(kept) == self._length + 1):
                self._index = [kept.start] * self._is_index(rows, names, kept)
                columns = kept[len(self._index) :]
        self.notes += _counted(len(filled) - len(columns), "label, index or time column")
        return columns

    def _parse_line(self, number: int, line: str) -> list[float | complex] | None:
        cells, place = self.dialect.cells(line), f"{self.name}, line {number}"
        is_cut = not line.endswith("\n")
        if not cells and is_cut and self._begins_a_row(line):
            raise InputError(f"{place}: the file is truncated at the start of a row")
        if not cells and line.strip() and len(self.gaps) < 5:
            self.gaps.append(number)
        # The header comes again in files that were joined. A lone `0` is data.
        if not cells or (cells in self._preamble and not self._could_be_data(cells)):
            return None
        is_ragged = len(cells) != self._cells and not self.declared
        is_note = self.dialect.is_title(cells, self._cells) and _NOTE.match(line)
        is_label = any(label.startswith(_WHOLE.sub("", cells[0])) for label in self._labels)
        is_label |= is_cut and len(self._labels) > 1
        if is_ragged and is_note and not is_label:
            self.closing.append(number)
            return None
        if self.closing:
            raise InputError(f"{self.name}, line {self.closing[0]}: text in the middle of the data")
        if is_ragged:
            found = max(len(cells) - self._cells + self.width, 0)
            cause = f"{found} values where other rows have {self.width}"
            raise InputError(f"{place}: {cause}" + "; the file is truncated" * is_cut)
        values = []
        for column in chain(self._index, range(len(cells)) if self.declared else self._columns):
            value = self.dialect.number(cell := cells[column])
            if value is None or value != value:
                cause = f"{cell[:40]!r} is not a number" if cell else "it is empty"
                cause = "the value is NaN" if value is not None else cause
                raise InputError(f"{place}, column {column + 1}: {cause}")
            values.append(value)
        return values[len(self._index) :]

    def _could_be_data(self, cells: list[str]) -> bool:
        return bool(self.declared) or (len(cells) < 3 and self.dialect.is_data(cells))

    def _begins_a_row(self, line: str) -> bool:
        """Whether a last line with no cells is like the margin, quote or bracket of the rows."""
        return any(
            row.startswith(line) and self.dialect.is_data(self.dialect.cells(row[:2000]))
            for row in self._head[self._first_line - 1 :]
        )

    def _parse_block(self, lines: list[str], first_line: int) -> NDArray[Any]:
        # NumPy's parser takes tidy blocks quickly; anything else goes line by line.
        dialect, header = self.dialect, self._head[: self._first_line - 1][-1:]
        is_plain = dialect.separator != "" and not dialect.packed and not self.closing
        if is_plain and lines[-1].strip() and not any(line in lines for line in header):
            with suppress(ValueError, TypeError):
                commas = dialect.decimal_comma and dialect.separator != ","
                text = [line.replace(",", ".") for line in lines] if commas else lines
                block = np.loadtxt(text, delimiter=dialect.separator, comments=None, ndmin=2)
                if not np.isnan(block).any() and self.declared:
                    return block.reshape(-1, 1)
                if not np.isnan(block).any() and block.shape[1] == self._cells:
                    return block[:, self._taken]
        parsed = (self._parse_line(number, line) for number, line in enumerate(lines, first_line))
        values = np.array(list(chain.from_iterable(filter(None, parsed))))
        return values.reshape(-1, 1 if self.declared else self.width)

    def blocks(self) -> Iterator[NDArray[Any]]:
        """The rows, a bounded number at a time. After an AFF3CT header, of any width."""
        number = self._first_line
        rest = iter(lambda: self._stream.readlines(_BLOCK_CHARACTERS), [])
        for lines in chain([self._head[number - 1 :]], rest):
            if len(block := self._parse_block(lines, number)):
                yield block
            number += len(lines)
