"""How a line of text is cut into cells, and how a cell spells a number."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

LAST_ROWS = 12  # a table is judged by this many rows, since titles come first
_SEPARATORS = ";\t|, :"
_ENDS = 2048  # cells at each end of a row, which are enough to judge it by
# A spreadsheet's #DIV/0!, #N/A or ##### stands for a value, and must not hide its row.
_FAILED_CELL = r"[^\Wa-z][^\sa-z,;]*[!?]|N/?[AVD]\b|#+[,;\t][-+]?\d"
_COMMENT = re.compile(rf"(^|\s)(#(?!{_FAILED_CELL})|%|//).*", re.DOTALL)
_LIST = re.compile(r"\[ *((?=[-+(.\d]|inf)(?:[^\s,\]]++[\s,]++){3}[^\[\]]++)\]")
_TIDY = str.maketrans({"\N{MINUS SIGN}": "-", "[": None, "]": None, "\ufeff": None, "\x1a": None})
_UNSIGNED = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_IMAGINARY = re.compile(rf"(?<=[\d.]) *\+? *([-+]) *({_UNSIGNED})[ij]\b", re.IGNORECASE)
# What was meant as a number: a missing one, or one with a typing error or a unit. A date is not.
_SPOILT = re.compile(
    r"#\S*|n/?a|none|null|(?!\d\d?\.\d\d\.\d\d)[-+(]*\.?\d[\d., ]*+(e[-+]?\d*)?[^\s:]?",
    re.IGNORECASE,
)
_HUNDREDS = re.compile(r"(?<![\d,.])\d{3}(?![\d.]|,\d)")
_TIME_OF_DAY = re.compile(r"(?<![\d.:])\d\d?(:\d\d){1,2}(?![\d:])")


def uncommented(line: str) -> str:
    return _COMMENT.sub("", line) if "#" in line or "%" in line or "//" in line else line


def with_complex_joined(text: str) -> str:
    """Complex numbers as Python spells them, with no spaces inside.

    >>> with_complex_joined("1.0 - 2.5i   3+-4i")
    '1.0-2.5j   3-4j'
    """
    return _IMAGINARY.sub(r"\1\2j", text) if "i" in text or "j" in text else text


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of white space
    decimal_comma: bool = False

    def cells(self, line: str) -> list[str]:
        """The cells of a line, or of the one list in it, without a comment and empty last cells."""
        lists = _LIST.findall(text := uncommented(line).replace(",]", "]"))
        text = (lists[0] if len(lists) == 1 else text).translate(_TIDY).rstrip().removesuffix(";")
        text = " ".join(with_complex_joined(text).split()) if self.separator == " " else text
        try:
            cells = next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        except csv.Error:  # a cell is too long for it
            cells = [text]
        cells = [cell.strip().strip("'") for cell in cells]
        while cells and not cells[-1].strip(",;|: \t"):
            cells.pop()
        return cells

    def number(self, cell: str) -> float | complex | None:
        """The value of a cell, or None if it is not a number."""
        text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell)
        text = text.lower().replace("d", "e").replace("_", "?")  # Fortran's exponent; a name
        text = text.replace(",", ".") if self.decimal_comma and text == text.strip(",") else text
        try:
            return float(text)
        except ValueError:
            if not re.search(r"[\d.][ij]\)?$", text):
                return {"true": 1.0, "false": 0.0}.get(text)
        try:
            return complex(with_complex_joined(text).replace("i", "j"))
        except ValueError:
            return None

    def kind(self, cell: str) -> str:
        """`v` for a value, even a spoilt one, `w` for words and `_` for an empty cell."""
        if not cell:
            return "_"
        return "v" if self.number(cell) is not None or _SPOILT.fullmatch(cell) else "w"

    def kinds(self, cells: Sequence[str]) -> str:
        """The `kind` of each cell. An empty one between two values is a missing value."""
        inner = max(0, len(cells) - 2 * _ENDS)
        ends = ("".join(map(self.kind, end)) for end in (cells[:_ENDS], cells[_ENDS + inner :]))
        return re.sub("(?<=v)_(?=v)", "v", ("v" * inner).join(ends))


def _are_fractions(lines: Sequence[str]) -> bool:
    """Whether lines such as `179,149` each hold one number, and not two whole ones."""
    rows = [line for line in lines if re.fullmatch(r"\s*[-+]?\d[-+\d,eE]*[\s;]*", line)]
    if any(re.search(r"-0,|,0\d|\d[eE]", row) for row in rows):
        return True
    above = [line for line in lines[: lines.index(rows[0])] if line.strip()] if rows else []
    if not rows or (above and above[-1].count(",") == 1):
        return False
    return any("-" in row or "," not in row for row in rows) or all(",0" in row for row in rows)


def sniff(lines: Sequence[str], length: int | None = None) -> Dialect:
    """The dialect under which most digits of the last lines are in numbers."""
    lines = [line[:2000] for line in lines]
    filled = [line for line in lines if re.search(r"(?i)\d|inf|true|false", uncommented(line))]
    last = [_TIME_OF_DAY.sub("time", line) for line in filled[-LAST_ROWS:]]

    def digits(dialect: Dialect) -> int:
        cells = (cell for line in last for cell in dialect.cells(line))
        return sum(sum(map(str.isalnum, c)) for c in cells if dialect.number(c) is not None)

    # Commas that always have three digits after them, beside whole hundreds, may mark thousands.
    text = "".join(last)
    may_group = not re.search(r"\b0,|\d,(?!\d{3}\b)", text) and _HUNDREDS.search(text)
    dialects = [Dialect(s, comma) for comma in (False, not may_group) for s in _SEPARATORS]
    merits = {dialect: digits(dialect) for dialect in dialects}
    best, one_column = max(merits, key=merits.__getitem__), Dialect(";", True)
    is_tied = best.separator == "," and merits[best] == merits.get(one_column) and length != 2
    return one_column if is_tied and _are_fractions(lines) else best
