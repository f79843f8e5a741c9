"""How a text file separates and spells its numbers, inferred from its first lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import multimode

# A spreadsheet's #DIV/0!, #N/A or ##### stands for a value, and must not hide its row.
_FAILED_CELL = r"[^\Wa-z][^\sa-z,;]*[!?]|N/?[AVD]\b|#+[,;\t][-+]?\d"
_COMMENT = re.compile(rf"(^|\s)(#(?!{_FAILED_CELL})|%|//).*", re.DOTALL)
_UNSIGNED = r"(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)"
_REAL = re.compile(rf"[-+]?{_UNSIGNED}", re.ASCII)
_COMPLEX = re.compile(rf"\(?[-+]?(?:{_UNSIGNED}[-+])?{_UNSIGNED}[ij]\)?", re.ASCII)
_BLANK_ROW = re.compile(r"[\s,;|:]*")
_BIT_STRING = re.compile(r"\s*[01]+")
_BITS = re.compile(r"(?<![\w.])[01]{2,}(?![\w.])")
_LIST = re.compile(r" *(?=[-+(.\d]|inf)(?:[^\s,\]]++[\s,]++){3}[^\]]++\]")
_SPACE = re.compile(r"\s")
_JUDGED = 40
# What a line counts for, with a 1 for each number and a 0 for each other cell. The last is little,
# and enough to find a spoilt cell.
_SHARES = {"1+": 1.0, "0+1+": 0.5, "0*1+0+": 0.4, "[01]+": 0.02}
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


def labelled_list(line: str) -> str | None:
    """The list of a line such as `y[3] = [1, 2, 3, 4]`, if it has one such list and a label."""
    label, bracket, rest = line.rpartition("[")
    if not bracket or not label.strip(" [") or _LIST.match(label.rpartition("[")[2]):
        return None
    return rest.partition("]")[0] if _LIST.fullmatch(rest.rstrip("\"';, \n")) else None


@dataclass(frozen=True)
class Dialect:
    separator: str | None  # None is any run of white space; '' is none, for strings of bits
    decimal_comma: bool
    packed: int = 0  # a cell of this many zeros and ones, as in `id,0110`, is that many cells

    def cells(self, line: str) -> list[str]:
        """The cells of a line, without its comment and trailing empty cells."""
        has_comment = any(mark in line for mark in ("#", "%", "//"))
        text = _COMMENT.sub("", line) if has_comment else line
        text = (labelled_list(text) or text).translate(_TIDY).rstrip().removesuffix(";")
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
        if any(mark in text for mark in "\"'") or (self.separator and _SPACE.search(text)):
            cells = [cell.strip().strip("\"'") for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return self._unpacked(cells) if self.packed else cells

    def _unpacked(self, cells: list[str]) -> list[str]:
        """Only the last string of a line holds bits, unless all do: `10` may be an id."""
        places = [i for i, c in enumerate(cells) if len(c) == self.packed and _BITS.fullmatch(c)]
        if self.packed > 2 and len(places) == len(cells):
            return list("".join(cells))
        return [part for i, c in enumerate(cells) for part in (c if i in places[-1:] else [c])]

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

    def _are_numbers(self, cells: Sequence[str]) -> list[bool]:
        """For the filled cells at the start of a line, which are enough to judge it by."""
        return [self.number(cell) is not None for cell in islice(filter(None, cells), _JUDGED)]

    def is_data(self, cells: Sequence[str]) -> bool:
        """Whether at least half of the filled cells are numbers."""
        numeric = self._are_numbers(cells)
        return bool(numeric) and 2 * sum(numeric) >= len(numeric)

    def is_title(self, cells: Sequence[str], width: int) -> bool:
        """`Eb/N0;3` is a title to rows of `width` cells, and a row with a typing error is not."""
        has_text = not all(self._are_numbers(cells))
        return has_text and (not self.is_data(cells) or 2 * len(cells) <= width + 1)

    def counts_up(self, cells: Sequence[str]) -> bool:
        """Whether the cells are consecutive whole numbers, however they are spelled."""
        first = self.number(cells[0])
        if not isinstance(first, float) or first < 0 or not first.is_integer():
            return False
        return all(self.number(cell) == first + index for index, cell in enumerate(cells))

    def __str__(self) -> str:
        if self.packed:
            return "strings of bits"
        text = f"separated by {_NAMES[self.separator]}"
        return f"{text}, decimal commas" if self.decimal_comma else text


def sniff(lines: Sequence[str], length: int | None, bits: bool) -> Dialect:
    """The dialect under which most lines are runs of numbers, with labels at the ends at most.

    Ties go to one that gives rows of `length`, and then to the fewest cells: `1,5` on each line
    is a column of numbers with decimal commas.
    """

    def merit(dialect: Dialect) -> tuple[float, int, int]:
        rows = []  # the width of each, and what it counts for
        for cells in filter(dialect.is_data, map(dialect.cells, lines)):
            pattern = "".join("01"[each] for each in dialect._are_numbers(cells))
            share = next(s for kind, s in _SHARES.items() if re.fullmatch(kind, pattern))
            # A cell with another separator in it is no label.
            share /= 1 + any("\t" in cell or ";" in cell for cell in (cells[0], cells[-1]))
            rows.append((sum(map(bool, cells)), share))
        width = max(multimode(size for size, _ in rows), default=0)
        # A line with text counts only if it is as wide as the rest, which a title is not.
        share = sum(each for size, each in rows if each == 1 or size == width)
        is_unpacked = dialect.packed and width >= dialect.packed and width % dialect.packed < 3
        fits = 2 if is_unpacked else width == length
        return share, fits, -width

    dialects = [Dialect(separator, comma) for comma in (False, True) for separator in _NAMES]
    dialects = [dialect for dialect in dialects if dialect.separator != ""]
    # `0110` is four bits where bits are expected, but `10` may be a position.
    strings = [text for line in lines if bits for text in _BITS.findall(line)]
    if length and length > 1 and any(len(text) == length for text in strings):
        dialects += [replace(each, packed=length) for each in dialects if not each.decimal_comma]
    best = max(dialects, key=merit)
    is_packed = any(len(text) > 4 for text in strings) and not best.packed
    unspaced = Dialect("", False)
    return unspaced if is_packed and merit(unspaced)[0] >= merit(best)[0] else best
