"""The cells of a table of results, and the numbers in them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII)
_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average", re.IGNORECASE)


def records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is not empty. A space stands for any blanks."""
    if separator == " ":
        text = re.sub(r"[^\S\n]", " ", text)
    lines = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for cells in lines:
        cells = [cell.strip() for cell in cells if cell or separator != " "]
        if any(cells):
            yield lines.line_num, cells


def plain(cell: str) -> str:
    """Without the full-width and typographic forms of characters."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")


def number(cell: str) -> float | None:
    """The value of a cell, if it is a number.

    >>> number("2,5 dB"), number("1.0D-03"), number("about 2")
    (2.5, 0.001, None)
    """
    text = plain(cell).lower().strip("[]; ").removesuffix("db").rstrip()
    text = re.sub(r"(?<=\d),(?=\d)", ".", text).replace("d", "e")
    return float(text) if _NUMBER.fullmatch(text) else None


def is_summary(cells: list[str]) -> bool:
    """Whether a row calls itself a total."""
    return bool(_SUMMARY.fullmatch(next(filter(None, cells), "").rstrip(":")))
