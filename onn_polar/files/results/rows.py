"""Result files. Each carries a format version, and what is needed to repeat it."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from onn_polar import __version__
from onn_polar.channels.base import Channel
from onn_polar.coding.base import Code
from onn_polar.coding.saved import EXTRAS
from onn_polar.errors import InputError
from onn_polar.evaluation.tally import Row
from onn_polar.files.outputs import write_text
from onn_polar.files.paths import PathLike, check_suffix, existing_file
from onn_polar.files.text import read_text
from onn_polar.link.recording import RECORDED, Recording

# Version 2 differs only in a 5G code's `esno_db`, so files of other codes are still version 1.
FORMAT_VERSION = 2

_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_CODE_COLUMNS = ("n", "k", "info_set", "bit_reversed", *EXTRAS)
_SOURCE_COLUMNS = ("onn_polar_version", "command", "channel", "recording", "assumption")
_ABOUT_COLUMNS = ("format_version", "seed", "systematic", *_SOURCE_COLUMNS)
_TEXT_COLUMNS = ("decoder", "stopped_by", "source", "identity", "warning", *_SOURCE_COLUMNS)
_COUNT_COLUMNS = ("frames", "max_frames", "repeats", "n", "k", "rnti", "seed", "format_version")


def provenance(
    code: Code, seed: int, command: str, source: Channel | Recording | None = None
) -> dict[str, Any]:
    """`source` is where the frames came from, by default AWGN."""
    origin = {"channel": str(source or "awgn")}
    if isinstance(source, Recording):
        origin = {"channel": RECORDED, "recording": source.name}
    return {
        "format_version": FORMAT_VERSION if code.is_sent_as_qpsk else 1,
        "onn_polar_version": __version__,
        "command": command,
        "seed": seed,
        **origin,
        "code": {
            "n": code.n,
            "k": code.k,
            "info_set": code.info_set,
            "bit_reversed": code.bit_reversed,
            **code.parameters,
        },
    }


def _cell(value: object) -> object:
    if isinstance(value, list):
        return " ".join(map(str, value))
    # A spreadsheet would run text that starts like a formula.
    if isinstance(value, str) and value.startswith(_FORMULA):
        return f"'{value}"
    return value


def write_csv(path: PathLike, rows: Sequence[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    write_text(path, text.getvalue())


def write_json(path: PathLike, contents: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(contents, indent=1, allow_nan=False) + "\n")


def write_rows(path: PathLike, rows: Sequence[Row], about: Mapping[str, Any], **extra: Any) -> None:
    """JSON, or CSV with `about` repeated in each row so that any CSV reader takes it."""
    if check_suffix(path, (".csv", ".json")) == ".json":
        write_json(path, {**about, "rows": rows, **extra})
    else:
        columns = {name: value for name, value in about.items() if name != "code"}
        write_csv(path, [{**row, **about["code"], **columns} for row in rows])


class Results(list[Row]):
    """A result file's rows. `about` holds the rest of it, such as the command, seed and code."""

    def __init__(self, rows: Sequence[Row], about: Mapping[str, Any]) -> None:
        super().__init__(rows)
        self.about = dict(about)


def _value(column: str, cell: str, decimal_comma: bool) -> Any:
    """The inverse of `_cell`."""
    if column in _TEXT_COLUMNS and cell:
        return cell[1:] if cell[0] == "'" and cell[1:].startswith(_FORMULA) else cell
    if not (cell := cell.strip()):
        return None
    if column in ("info_set", "errors_per_bit"):
        return [int(word) for word in cell.split()]
    if column == "convolution":
        return cell.removesuffix(".0")
    if column in ("bit_reversed", "systematic"):
        return {"true": True, "false": False}[cell.lower()]
    if column in _COUNT_COLUMNS or column.endswith(("_errors", "_squares")):
        return int(cell.removesuffix(".0"))  # as pandas saves a column that has gaps
    if column.endswith(("_db", "_low", "_high", "ber", "bler", "precision")):
        return float(cell.replace(",", ".") if decimal_comma else cell)
    return cell


def _from_csv(path: PathLike, text: str) -> dict[str, Any]:
    """What the JSON form holds. A column that differs between rows, as in joined files, stays."""
    # A spreadsheet may have saved it with another separator.
    separator = max(",;\t", key=text.partition("\n")[0].count)
    lines = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    header = [name.strip() for name in next(lines, [])]
    rows: list[Row] = []
    if not {"decoder", "format_version"} <= set(header):
        raise InputError(f"{path} is no result file: line 1 must name decoder and format_version")
    for cells in lines:
        if not any(map(str.strip, cells)) or cells == header:
            continue
        place = f"{path}, line {lines.line_num}"
        if len(cells) != len(header):
            raise InputError(f"{place}: {len(cells)} values where the header has {len(header)}")
        row: Row = {}
        rows.append(row)
        for column, cell in zip(header, cells, strict=True):
            try:
                row |= {column: _value(column, cell, separator != ",")} if column else {}
            except (ValueError, KeyError):
                raise InputError(f"{place}: {column} cannot be {cell!r}") from None
    if not rows:
        raise InputError(f"{path} holds no rows")

    def shared(columns: Sequence[str]) -> dict[str, Any]:
        same = [c for c in columns if c in header and all(r[c] == rows[0][c] for r in rows)]
        return {column: row.pop(column) for row in rows for column in same}

    version = max(row["format_version"] or 0 for row in rows)
    about = shared(_ABOUT_COLUMNS) | {"code": shared(_CODE_COLUMNS), "format_version": version}
    return about | {"rows": rows}


def read_results(path: PathLike) -> Results:
    """The rows of a .csv or .json file from `simulate`, `test` or `validate`, as they were made.

    The rows of a certificate are its points, and those of study.json its runs.
    """
    text = read_text(existing_file("result file", path))
    try:
        is_json = check_suffix(path, (".csv", ".json")) == ".json"
        contents = json.loads(text) if is_json else _from_csv(path, text)
    except (json.JSONDecodeError, RecursionError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    about = contents if isinstance(contents, dict) else {}
    key = next(
        (key for key in ("rows", "points", "runs") if isinstance(about.get(key), list)), None
    )
    if key is None or not isinstance(about.get("format_version"), int):
        raise InputError(f"{path} is not an onn-polar result file")
    if about["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format version {about['format_version']}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade onn-polar."
        )
    rows = Results(about.pop(key), about)
    for row in rows:
        # Version 1 gave Es/N0 per bit. That of a QPSK symbol equals 1/variance.
        if (about.get("code", {}) | row).get("nr") and {"esno_db", "snr_db"} <= row.keys():
            row["esno_db"] = row["snr_db"]
    return rows
