"""A table in text. Its data is the last run of rows that have numbers in the same columns.

The run is found among the first lines, and has to go on to the end of the file. Text above and
below it is skipped. Whatever could be one of its rows, but is not, is refused.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples.columns import JUDGED_ROWS, Columns, outer
from onn_polar.files.samples.dialect import LAST_ROWS, sniff

MAX_LINE = 2**28
_BLOCK_CHARACTERS = 2**20
# Without Ctrl-Z, a terminal's escape, and the zero bytes that may end a word.
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1f]|(?<![\w\0])\0")
_SUMMARY = r"[ \"]*(?i:totals?|sum|mean|average)\b"
_NO_ROW = re.compile(rf"\n(?:{_SUMMARY}| *(?:#|%|//))")
_PROSE = re.compile(rf"{_SUMMARY}|\W*[\d.]+ +[^\W\d]{{2}}")  # as in `16 samples` or `(6 rows)`
_DIGITS = re.compile(r"\d+")
_DAY = 86_400
_CLOCK_TIME = re.compile(r"(?<![\d:])(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")


def _seconds(rows: list[str]) -> NDArray[Any]:
    """The time of day in each row, or NaN."""
    found = (match.groups() if (match := _CLOCK_TIME.search(row)) else ["nan"] * 3 for row in rows)
    return np.asarray(np.array(list(found), float) @ [3600, 60, 1])


def read_head(name: str, stream: IO[str], advice: str) -> list[str]:
    """The lines by which a text is judged. `advice` is for a file that is no text."""
    head: list[str] = []
    rows = size = 0
    while rows < (JUDGED_ROWS if size < _BLOCK_CHARACTERS else 2 * LAST_ROWS):
        if not (line := stream.readline(MAX_LINE)):
            break
        if _CONTROL.search(line[:4096]):
            raise InputError(f"{name} is not text or another known format. {advice}")
        if len(line) == MAX_LINE:
            raise InputError(f"{name} has a line of over {MAX_LINE:,} characters, the limit")
        head.append(line)
        size += len(line)
        rows += bool(line.strip()) and line[0] not in "#%"
    return head


class Table:
    """The rows of `head` and then `stream`, for a caller who expects frames of `length`."""

    def __init__(
        self, name: str, head: list[str], stream: IO[str], length: int, picked: list[int] | None
    ) -> None:
        self.name, self._head, self._stream, self.dialect = name, head, stream, sniff(head, length)
        rows = {n: cells for n, line in enumerate(head, 1) if (cells := self.dialect.cells(line))}
        kinds = {n: self.dialect.kinds(cells) for n, cells in rows.items()}
        if not (last := [each for each in kinds.values() if "v" in each][-LAST_ROWS:]):
            raise InputError(f"{name} holds no rows of numbers" + (", only text" if rows else ""))
        self._form = max(last, key=lambda form: (last.count(form) * form.count("v"), len(form)))
        self._numeric = [column for column, kind in enumerate(self._form) if kind == "v"]
        self.first_line = self._start(rows, kinds)
        self._titles = [cells for n, cells in rows.items() if n < self.first_line]
        data = [cells for n, cells in rows.items() if n >= self.first_line and self._fits(kinds[n])]
        if not data:
            raise InputError(f"{name} holds no rows of numbers, only a header")
        # Units may stand below the names, and R leaves out the corner.
        names = max(self._titles[:-3:-1], key=lambda cells: len(set(cells)), default=[])
        names = ["", *names] if len(names) == len(self._form) - 1 == self._numeric[-1] else names
        opening = {c: self._reals([row[c] for row in data]) for c in outer(self._numeric)}
        self.columns = Columns(name, length, picked, self._numeric, opening, names)
        self._clock = self._clock_column(data)
        self._needed = [*self.columns.kept, *self.columns.axes]
        self.starts_with_zero = data[0] == ["0"]
        self.closing: int | None = None  # the first line of the text below the rows

    def _clock_column(self, data: list[list[str]]) -> int | None:
        """Times of day are text, but if they always advance they too show where rows are lost."""
        for column, cell in enumerate(data[0][:8] if len(data) > 2 else ()):
            if _CLOCK_TIME.search(cell):
                times = np.unwrap(_seconds([",".join(row) for row in data]), period=_DAY)
                is_followed = (np.diff(times) > 0).all() and self.columns.follow(
                    column, times, _DAY
                )
                return column if is_followed else None
        return None

    def _reals(self, cells: list[str]) -> NDArray[Any]:
        return np.array(list(map(self.dialect.number, cells)), complex).real

    def _values(self, kinds: str) -> int:
        return sum(kinds[column : column + 1] == "v" for column in self._numeric)

    def _fits(self, kinds: str) -> bool:
        is_long = len(kinds) > len(self._form) and kinds[self._numeric[-1] + 1] == "v"
        return not (is_long or self._is_setting(kinds)) and self._values(kinds) == len(
            self._numeric
        )

    def _is_setting(self, kinds: str) -> bool:
        """Whether this has a name where the rows have an empty cell before their values."""
        return self._form.startswith("_v") and kinds.startswith("w")

    def _is_text(self, kinds: str, line: str) -> bool:
        """Whether this is a title or a note, and no row with a cell that is lost or mistyped."""
        most = 0 if self._form.lstrip("_")[0] == "w" else len(self._numeric) // 2
        most = most if kinds.lstrip("_")[0] == "w" else 0
        is_wordy = "w" in kinds and self._values(kinds) <= most
        return is_wordy or self._is_setting(kinds) or bool(_PROSE.match(line))

    def _is_header(self, cells: list[str], kinds: str, after: str) -> bool:
        """Whether these numbers rise in equal steps, as pandas's names of columns and times do.

        `0,1` does so only as the first line, and if the cell `after` it has a fraction.
        """
        values = np.sort(self._reals(cells[kinds[0] != "v" : 2**11]))
        if not np.isfinite(values).all():
            return False
        if len(steps := np.diff(values)) >= 7 and np.ptp(steps) < 0.01 * steps[0]:
            return True
        is_pair = cells == ["0", "1"] and bool(re.search(r"[.,]\d*[1-9]", after))
        counts = values[:1].tolist() in ([0], [1]) and bool((steps == 1).all())
        return counts and (len(values) > 2 or is_pair or not (values[0] or self._fits(kinds)))

    def _start(self, rows: dict[int, list[str]], kinds: dict[int, str]) -> int:
        """The line on which the data starts, be it with a damaged row."""
        lines = [*rows, len(self._head) + 1]
        fitting = [place for place, line in enumerate(rows) if self._fits(kinds[line])]
        # A setting such as `Points,1000` fits where the rows have labels. It has no digit first.
        sure = (i for i in fitting if _DIGITS.search(next(filter(None, rows[lines[i]]))))
        start = next(sure, fitting[0])
        while start - 1 in fitting:
            start -= 1
        for place in (start, start - 1)[: start + 1]:
            line, below = lines[place], lines[place + 1]
            is_title = place < start and self._is_text(kinds[line], self._head[line - 1])
            after = "" if place else rows.get(below, [""])[0]
            if is_title or self._is_header(rows[line], kinds[line], after):
                return below
        return line

    def _is_cut(self, number: int, line: str) -> bool:
        """Whether a line with no value is only the margin, the sign or the label of a row."""
        rows = (row[:200] for row in self._head[self.first_line - 1 : number - 1])
        start = _DIGITS.sub("", line.rstrip("\n"))
        starts = chain(["-", "+", '"-', '"+'], filter(_DIGITS.search, rows))
        return any(_DIGITS.sub("", row).startswith(start) for row in starts)

    def _parse_line(self, number: int, line: str) -> list[float | complex] | None:
        cells, place = self.dialect.cells(line), f"{self.name}, line {number}"
        kinds, is_last = self.dialect.kinds(cells), not line.endswith("\n")
        is_whole = self._fits(kinds) and not re.match(_SUMMARY, line)
        if cells in self._titles and (len(cells) > 2 or not is_whole):
            return None  # the header comes again in files that were joined
        if not is_whole and (not cells or self._is_text(kinds, line)):
            if (cells or is_last) and not self.closing and self._is_cut(number, line):
                raise InputError(f"{place}: the file is truncated at the start of a row")
            self.closing = self.closing or (number if cells else None)
            return None
        if self.closing:
            raise InputError(f"{self.name}, line {self.closing}: text in the middle of the data")
        if len(cells) <= max(self._needed) or (not is_whole and len(cells) > len(self._form)):
            cause = f"{len(cells)} cells where other rows have {len(self._form)}"
            raise InputError(f"{place}: {cause}" + ("; the file is truncated" if is_last else ""))
        values: list[float | complex] = [0.0] * (self._numeric[-1] + 1)
        for column in self._needed:
            if (value := self.dialect.number(cell := cells[column])) is None or value != value:
                cause = f"{cell[:40]!r} is not a number" if cell else "it is empty"
                cause = "the value is NaN" if value is not None else cause
                raise InputError(f"{place}, column {column + 1}: {cause}")
            values[column] = value
        return values

    def _parse_tidy(self, lines: list[str]) -> NDArray[Any] | None:
        """By NumPy's parser, which is many times quicker, if each line is a plain row."""
        separator, above = self.dialect.separator, self._head[: self.first_line - 1][-1:]
        if self.closing or not lines[-1].strip() or any(line in lines for line in above):
            return None
        if self._numeric[0] and _NO_ROW.search("\n" + "".join(lines)):
            return None
        if self.dialect.decimal_comma and separator != ",":
            lines = [line.replace(",", ".") for line in lines]
        delimiter = separator.strip(" ") or None
        words: Any = dict.fromkeys({*range(len(lines[0].split(delimiter)))} - {*self._needed}, len)
        with suppress(ValueError, TypeError):
            block = np.loadtxt(lines, float, None, delimiter, words, ndmin=2, quotechar='"')
            first = self.dialect.kinds(self.dialect.cells(lines[0]))
            is_whole = len(block) == len(lines) and self._fits(first)
            if is_whole and not np.isnan(block[:, self._needed]).any():
                return block
        return None

    def blocks(self) -> Iterator[NDArray[Any]]:
        """The columns that are kept, a bounded number of rows at a time."""
        first = self.first_line
        rest = iter(lambda: self._stream.readlines(_BLOCK_CHARACTERS), [])
        for lines in chain([self._head[first - 1 :]], rest):
            numbers: Sequence[int] = range(first, first + len(lines))
            first += len(lines)
            if (block := self._parse_tidy(lines)) is None:
                parsed = zip(numbers, map(self._parse_line, numbers, lines), strict=True)
                rows = {number: row for number, row in parsed if row}
                block, numbers = np.array(list(rows.values())), list(rows)
            if len(block):
                if self._clock is not None:
                    times = _seconds([lines[number - first + len(lines)] for number in numbers])
                    self.columns.check(self._clock, times, numbers)
                yield self.columns.take(block, numbers)
