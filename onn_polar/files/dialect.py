"""How a text file separates and spells its numbers, inferred from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

# A spreadsheet's #DIV/0!, #N/A or ##### stands for a value, and must not hide its row.
_FAILED_CELL = r"[^\Wa-z][^\sa-z,;]*[!?]|N/?[AVD]\b|#+[,;\t][-+]?\d"
_COMMENT = re.compile(rf"(^|\s)(#(?!{_FAILED_CELL})|%|//).*", re.DOTALL)
_UNSIGNED = r"(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)"
_REAL = re.compile(rf"[-+]?{_UNSIGNED}", re.ASCII)
_COMPLEX = re.compile(rf"\(?[-+]?(?:{_UNSIGNED}[-+])?{_UNSIGNED}[ij]\)?", re.ASCII)
_BLANK_ROW = re.compile(r"[\s,;|:]*")
_BIT_STRING = re.compile(r"\s*[01]+")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])d(?=[-+]?\d)")
_TIDY = str.maketrans({"\N{MINUS SIGN}": "-", "[": None, "]": None, "\ufeff": None, "\x1a": None})
_NAMES = {
    ";": "semicolons",
    "\t": "tabs",
    "|": "bars",
    None: "spaces",
    ",": "commas",
    ":": "colons",
    "": "nothing",
}


@dataclass(frozen=True)
class Dialect:
    separator: str | None  # None is any run of white space; '' is none, for strings of bits
    decimal_comma: bool

    def cells(self, line: str) -> list[str]:
        """The cells of a line, without its comment and trailing empty cells."""
        text = _COMMENT.sub("", line).translate(_TIDY).rstrip().removesuffix(";")
        if _BLANK_ROW.fullmatch(text):
            return []
        if self.separator is None:
            cells = text.split()
        elif not self.separator:
            cells = list(text.strip()) if _BIT_STRING.fullmatch(text) else [text]
        elif '"' in text:
            cells = next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        else:
            cells = text.split(self.separator)
        cells = [cell.strip().strip("\"'") for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def number(self, cell: str) -> float | complex | None:
        """The value of a cell, or None if it is not a number."""
        text = _FORTRAN_EXPONENT.sub("e", cell.lower())
        if self.decimal_comma:
            text = _DECIMAL_COMMA.sub(".", text)
        if _REAL.fullmatch(text):
            return float(text)
        if _COMPLEX.fullmatch(text := re.sub(r" ?([-+]) ?", r"\1", text)):
            return complex(text.strip("()")[:-1] + "j")
        return {"true": 1.0, "false": 0.0}.get(text)

    def is_data(self, cells: Sequence[str]) -> bool:
        """Whether at least half of the filled cells are numbers, so that this is no title."""
        filled = [cell for cell in cells if cell]
        return bool(filled) and 2 * sum(self.number(c) is not None for c in filled) >= len(filled)

    def __str__(self) -> str:
        return f"separated by {_NAMES[self.separator]}" + ", decimal commas" * self.decimal_comma


def sniff(lines: Sequence[str], length: int | None, bits: bool) -> Dialect:
    """The dialect under which most lines are rows of numbers, with at most a leading label.

    Ties go to one that gives rows of `length`, and then to the fewest cells: `1,5` on each line
    is a column of numbers with decimal commas.
    """

    def merit(dialect: Dialect) -> tuple[int, bool, int]:
        widths: Counter[int] = Counter()
        labelled = 0
        for line in lines:
            cells = [cell for cell in dialect.cells(line) if cell]
            numeric = [dialect.number(cell) is not None for cell in cells[:40]]
            if any(numeric) and all(numeric[1:]):
                widths[len(cells)] += 1
                labelled += not numeric[0]
        width = widths.most_common(1)[0][0] if widths else 0
        return 2 * widths.total() - labelled, width == length, -width

    dialects = [Dialect(separator, comma) for comma in (False, True) for separator in _NAMES]
    strings = {line.strip() for line in lines if _BIT_STRING.fullmatch(line.rstrip())}
    best = max((dialect for dialect in dialects if dialect.separator != ""), key=merit)
    # `0110` is four bits where bits are expected, but `10` may be a position.
    packed = bits and any(len(text) == length or len(text) > 4 for text in strings)
    return Dialect("", False) if packed and merit(Dialect("", False))[0] >= merit(best)[0] else best
