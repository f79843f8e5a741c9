"""Result files. Each carries a format version, and what is needed to repeat it."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onn_polar import __version__
from onn_polar.channels.base import Channel
from onn_polar.coding.base import Code
from onn_polar.errors import InputError
from onn_polar.evaluation.rows import Rows
from onn_polar.evaluation.tally import Row
from onn_polar.files.outputs import write_text
from onn_polar.files.paths import PathLike, check_suffix, existing_file
from onn_polar.files.results.columns import FORMULA, TEXTS, from_csv, typed
from onn_polar.files.text import read_text
from onn_polar.link.recording import RECORDED, Recording

# Version 2 adds `modulation`, and changes a 5G code's `esno_db`. Other files are still version 1.
FORMAT_VERSION = 2


def code_columns(code: Code) -> dict[str, Any]:
    sizes = {"n": code.n, "k": code.k, "info_set": code.info_set}
    return sizes | {"bit_reversed": code.bit_reversed} | code.parameters


def provenance(
    code: Code, seed: int, command: str, source: Channel | Recording | None = None
) -> dict[str, Any]:
    """`source` is where the frames came from, by default AWGN."""
    origin = {"channel": str(source or "awgn")}
    if isinstance(source, Recording):
        origin = {"channel": RECORDED, "recording": source.name}
    return {
        "format_version": FORMAT_VERSION if code.is_sent_as_qpsk or code.modulation.bits > 1 else 1,
        "onn_polar_version": __version__,
        "command": command,
        "seed": seed,
        **origin,
        "code": code_columns(code),
    }


def _cell(value: object) -> object:
    if isinstance(value, list):
        return " ".join(map(str, value))
    # A spreadsheet would run text that starts like a formula.
    if isinstance(value, str) and value.startswith(FORMULA):
        return f"'{value}"
    return value


def write_csv(path: PathLike, rows: Sequence[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    write_text(path, text.getvalue())


def write_json(path: PathLike, contents: Mapping[str, Any], own: bool = False) -> None:
    write_text(path, json.dumps(contents, indent=1, allow_nan=False) + "\n", own)


def write_rows(path: PathLike, rows: Sequence[Row], about: Mapping[str, Any], **extra: Any) -> None:
    """JSON, or CSV with `about` repeated in each row so that any CSV reader takes it."""
    if check_suffix(path, (".csv", ".json")) == ".json":
        write_json(path, {**about, "rows": rows, **extra})
    else:
        columns = {name: value for name, value in about.items() if name != "code"}
        write_csv(path, [{**row, **about["code"], **columns} for row in rows])


class Results(Rows):
    """A result file's rows. `about` holds the rest of it, such as the command, seed and code."""

    def __init__(
        self, rows: Sequence[Row], about: Mapping[str, Any], is_whole: bool = True
    ) -> None:
        super().__init__(rows)
        self.about = dict(about)
        self.is_whole = is_whole  # False if the file also has a title, notes or a total


def _text(value: object) -> str:
    words = value if isinstance(value, list) else [] if value is None else [value]
    return " ".join(map(str, words)).strip()


def _checked(place: str, row: object) -> Row:
    """A JSON row whose values mean what they would in a CSV."""
    if not isinstance(row, dict):
        raise InputError(f"{place} is not an object")
    texts = {column: _text(value) for column, value in row.items()}
    # A column that this release does not know comes back as its text.
    return row | {c: v for c, v in typed(place, texts).items() if v != texts[c] or c in TEXTS}


def _from_json(path: PathLike, text: str) -> dict[str, Any]:
    contents = json.loads(text)
    if not isinstance(contents, dict):
        return {}
    numbers = {name: contents[name] for name in ("format_version", "seed") if name in contents}
    contents |= _checked(str(path), numbers)
    if "code" in contents:
        contents["code"] = _checked(f"{path}, code", contents["code"])
    if isinstance(rows := contents.get("rows"), list):
        contents["rows"] = [_checked(f"{path}, row {i}", row) for i, row in enumerate(rows, 1)]
    return contents


def read_results(path: PathLike) -> Results:
    """The rows of a .csv or .json file from `simulate`, `test` or `validate`, as they were made.

    The rows of a certificate are its points, and those of study.json its runs.
    """
    text = read_text(existing_file("result file", path))
    is_json = Path(path).suffix.lower() == ".json"
    try:
        about, is_whole = (_from_json(path, text), True) if is_json else from_csv(path, text)
    except (json.JSONDecodeError, RecursionError, csv.Error) as error:
        raise InputError(
            f"cannot read {path} as {'JSON' if is_json else 'CSV'}: {error}"
        ) from error
    key = next(
        (key for key in ("rows", "points", "runs") if isinstance(about.get(key), list)), None
    )
    if key is None or not isinstance(about.get("format_version"), int):
        raise InputError(
            f"{path} is no result file: it needs rows, and a whole number as format_version"
        )
    if about["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format version {about['format_version']}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade onn-polar."
        )
    rows = Results(about.pop(key), about, is_whole)
    for row in rows:
        # Version 1 gave Es/N0 per bit. That of a QPSK symbol equals 1/variance.
        if (
            key == "rows"
            and (about.get("code", {}) | row).get("nr")
            and about["format_version"] == 1
            and {"esno_db", "snr_db"} <= row.keys()
        ):
            row["esno_db"] = row["snr_db"]
    return rows
