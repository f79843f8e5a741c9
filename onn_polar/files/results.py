"""Result files. Each carries a format version, and what is needed to repeat it."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onn_polar import __version__
from onn_polar.coding.code import PolarCode
from onn_polar.errors import InputError
from onn_polar.evaluation.counts import Row
from onn_polar.files.paths import PathLike, write_text

FORMAT_VERSION = 1


def provenance(code: PolarCode, seed: int, command: str) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "onn_polar_version": __version__,
        "command": command,
        "seed": seed,
        "code": {
            "n": code.n,
            "k": code.k,
            "info_set": code.info_set,
            "bit_reversed": code.bit_reversed,
        },
    }


def check_suffix(path: PathLike, suffixes: Sequence[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"the name of {path} must end in one of {', '.join(suffixes)}")
    return suffix


def _cell(value: object) -> object:
    if isinstance(value, list):
        return " ".join(map(str, value))
    # A spreadsheet would run text that starts like a formula.
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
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
