"""Other people's text files, as tables: runs of rows with numbers, each under its headings."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from onn_polar.files.results.cells import is_summary, number, records
from onn_polar.files.results.headings import is_units, kind, level_named

_SEPARATORS = "\t;| ,:"
_HASH = r"#(?![A-Z/0]+[!?]|N/A)"  # a spreadsheet's #DIV/0! stands for a value
_COMMENT = re.compile(rf"({_HASH}|%|//)+\s*")
_REMARK = re.compile(rf"(?<=\d)[^\S\n]+({_HASH}|//|%(?= *[a-z])).*", re.IGNORECASE)


@dataclass
class Table:
    above: list[list[str]]  # the lines of text since the previous table
    is_spaced: bool  # so that no cell can be empty, and a heading may be several cells
    rows: dict[int, list[str]] = field(default_factory=dict)  # by line number
    is_after_comment: bool = False  # and after no other text

    @cached_property
    def width(self) -> int:
        return max(i + 1 for cells in self.rows.values() for i, cell in enumerate(cells) if cell)

    def _fitted(self, cells: list[str]) -> list[str] | None:
        """A line's cells, if they could be the headings."""
        if {"vs", "vs.", "versus"} & set(" ".join(cells).lower().split()):
            return None
        if not self.is_spaced:
            return cells if len(cells) >= self.width and sum(map(bool, cells)) > 1 else None
        words = re.findall(r"\S+(?: [(\[][^)\]]{0,80}[)\]])*", " ".join(cells))
        if len(words) != self.width:
            starts = [i for i, word in enumerate(words) if not i or (kind(word) and word != "dB")]
            words = [
                " ".join(words[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=False)
            ]
        return words if len(words) == self.width else None

    def headings(self) -> list[str]:
        """The nearest line above that names a level or a rate, or else the nearest that fits.

        Where it repeats a heading, the line over it tells those columns apart.
        """
        lines = [
            fit for cells in self.above if not is_units(cells) and (fit := self._fitted(cells))
        ]
        named = [index for index, cells in enumerate(lines) if any(map(kind, cells))]
        if not lines:
            return []
        index = named[-1] if named else len(lines) - 1
        own = lines[index]
        if not index or max(Counter(filter(None, own)).values()) == 1:
            return own
        groups: Iterator[str] = accumulate(lines[index - 1], lambda before, cell: cell or before)
        return [
            f"{cell} {group}".strip() if cell and not level_named(cell) else cell
            for cell, group in zip(own, groups, strict=False)
        ]


def _widths(text: str, separator: str) -> Counter[int]:
    """How many rows with two numbers or more have each number of cells."""
    widths: Counter[int] = Counter()
    for _, cells in records(text, separator):
        words = [cell for cell in cells if number(cell) is None]
        is_split_wrongly = separator == " " and any("," in word for word in words)
        if len(cells) - len(words) > 1 and not is_split_wrongly:
            widths[len(cells)] += 1
    return widths


def read_tables(text: str) -> list[Table]:
    """The separator is the first that splits most of the rows of numbers into equal parts."""
    text = _REMARK.sub("", text)
    usual = {each: (_widths(text, each).most_common(1) or [(0, 0)])[0] for each in _SEPARATORS}
    most = max(rows for _, rows in usual.values())
    separator = next((each for each, (_, rows) in usual.items() if 2 * rows > most), ",")
    tables = [Table([], separator == " ")]
    for line, cells in records(text, separator):
        values = [value for value in map(number, cells) if value is not None]
        if mark := _COMMENT.match(cells[0]):
            first = cells[0][mark.end() :]
            cells = [first, *cells[1:]] if first or separator != " " else cells[1:]
            if not any(cells) or number(cells[0]) is not None:  # a point that was struck out
                continue
        elif is_summary(cells):
            continue
        elif _is_data(cells, values, len(cells) == usual[separator][0], bool(tables[-1].rows)):
            tables[-1].rows[line] = cells
            continue
        if tables[-1].rows:
            tables.append(Table([], separator == " "))
        tables[-1].is_after_comment = bool(mark) and not tables[-1].above
        tables[-1].above.append(cells)
    return [table for table in tables if table.rows]


def _is_data(cells: list[str], values: list[float], has_usual_width: bool, follows: bool) -> bool:
    """A row with a spoilt cell is data too, so that it is refused and not skipped."""
    if number(cells[0]) is not None:
        return True
    has_rate = any(0 < value < 1 for value in values)
    fits = (has_usual_width and len(values) > 1) or (has_rate and (has_usual_width or follows))
    return fits and not level_named(cells[0])
