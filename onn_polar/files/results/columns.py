"""The columns of a result file: what each may hold, and how they are found again in a CSV."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from onn_polar.coding.saved import EXTRAS
from onn_polar.errors import InputError
from onn_polar.evaluation.tally import Row
from onn_polar.files.paths import PathLike
from onn_polar.files.results.cells import is_summary, number, plain, records

FORMULA = ("=", "+", "-", "@", "\t", "\r")

_CODE = ("n", "k", "info_set", "bit_reversed", *EXTRAS)
_SOURCE = ("onn_polar_version", "command", "channel", "recording", "assumption")
_ABOUT = ("format_version", "seed", "systematic", *_SOURCE)
TEXTS = ("decoder", "source", "identity", "warning", "recipe", *_SOURCE)
_COUNTS = ("frames", "max_frames", "repeats", "n", "k", "rnti", "width", "seed", "format_version")
_KEYWORDS = ("method", "stopped_by", "nr", "modulation")
_RATES = ("ber", "bler")
_NUMBER_ENDINGS = ("_db", "_low", "_high", "precision", "_ber", "_bler", "_rate", "gmi")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:([,. ])\d{3})(?:\1\d{3})*")
_SEPARATORS = ",;\t"


def _whole(text: str, decimal_comma: bool = False) -> int:
    """A spreadsheet may have written it as 1,024, as 1024.0 or as 1.024E+3."""
    text = plain(text)
    if (match := _THOUSANDS.fullmatch(text)) and match[1] != ("," if decimal_comma else "."):
        text = text.replace(match[1], "")
    if not 0 <= (number(text) or 0) < 1e30 or (exact := Decimal(text.replace(",", "."))) % 1:
        raise ValueError
    return int(exact)


def _value(column: str, text: str, decimal_comma: bool) -> Any:
    if not text:
        return None
    if column in TEXTS:
        text = unicodedata.normalize("NFC", text)
        return text[1:] if text[0] == "'" and text[1:].startswith(FORMULA) else text
    if column in _KEYWORDS:
        return plain(text).lower()
    if column in ("info_set", "errors_per_bit"):
        return list(map(_whole, text.split()))
    if column == "convolution":
        return text.removesuffix(".0")
    if column in ("bit_reversed", "scrambled", "systematic"):
        return {"true": True, "false": False}[text.lower()]
    if column in _COUNTS or column.endswith(("_errors", "_squares", "stages", "raw_bits")):
        return _whole(text, decimal_comma)
    if column.endswith(_NUMBER_ENDINGS) or column in _RATES:
        value = number(text)
        if value is None or not math.isfinite(value) or (column in _RATES and not 0 <= value <= 1):
            raise ValueError
        return value
    return text


def typed(place: str, cells: dict[str, str], decimal_comma: bool = False) -> Row:
    """A row from the text of its cells."""
    row: Row = {}
    for column, text in cells.items():
        try:
            row[column] = _value(column, text, decimal_comma)
        except (ValueError, KeyError, ArithmeticError):
            raise InputError(f"{place}: {column} cannot be {text!r}") from None
    if "decoder" in row and not row["decoder"]:
        raise InputError(f"{place}: the decoder has no name")
    return row


def _names(cells: list[str]) -> list[str]:
    return ["_".join(plain(cell).lower().split()) for cell in cells]


class _Header(NamedTuple):
    lines_above: int
    separator: str


def find_header(text: str) -> _Header | None:
    """The first line that names the columns of results, or of the curves in a study's CSV."""
    for index, line in enumerate(text.split("\n")):
        for separator in _SEPARATORS if "decoder" in line.lower() else ():
            names = set(_names(line.replace('"', "").split(separator)))
            if "decoder" in names and names & {"format_version", "stopped_by"}:
                return _Header(index, separator)
    return None


def _is_total(cells: list[str], own: dict[str, str], frames_above: int) -> bool:
    """A sum leaves empty the text that every result has."""
    if own.get("onn_polar_version") or own.get("method"):
        return False
    return (
        is_summary(cells) or not own.get("ebno_db") or number(own.get("frames", "")) == frames_above
    )


def _rows(path: PathLike, text: str, header: _Header) -> Iterator[Row | None]:
    """None stands for a line that is no result: a note, a line of units or a total."""
    table = text.split("\n", header.lines_above)[-1]
    (_, first), *lines = records(table, header.separator)
    names, frames = _names(first), 0
    for line, cells in lines:
        place = f"{path}, line {header.lines_above + line}"
        own = {name: cell for name, cell in zip(names, cells, strict=False) if name}
        if {"decoder", "bler"} <= set(_names(cells)):  # files that were joined
            names = _names(cells)
        elif all(number(cell) is None for cell in cells):
            yield None
        elif len(cells) != len(names) and not is_summary(cells):
            raise InputError(f"{place}: {len(cells)} values where the header has {len(names)}")
        elif _is_total(cells, own, frames):
            yield None
        else:
            yield (row := typed(place, own, decimal_comma="," in own.get("bler", "")))
            frames += row.get("frames") or 0


def from_csv(path: PathLike, text: str) -> tuple[dict[str, Any], bool]:
    """What the JSON form holds, and whether that is all that the file does.

    A column that differs between rows, as in joined files, stays in the rows.
    """
    if not (header := find_header(text)):
        raise InputError(f"{path} is no result file: no line names decoder and format_version")
    lines = list(_rows(path, text, header))
    if not (rows := list(filter(None, lines))):
        raise InputError(f"{path} holds no rows")

    def shared(columns: Sequence[str]) -> dict[str, Any]:
        same = [c for c in columns if all(c in row and row[c] == rows[0][c] for row in rows)]
        return {column: row.pop(column) for row in rows for column in same}

    version = max(row.get("format_version") or 1 for row in rows)
    about = shared(_ABOUT) | {"code": shared(_CODE), "format_version": version}
    return about | {"rows": rows}, not header.lines_above and None not in lines
