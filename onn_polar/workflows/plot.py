"""`plot`: draw result files and published curves, without simulating."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from onn_polar.channels.snr import AXIS_LABELS
from onn_polar.coding.saved import saved_code
from onn_polar.errors import InputError, check_choice
from onn_polar.evaluation.tally import Row
from onn_polar.files.outputs import check_outputs
from onn_polar.files.paths import PathLike, check_suffix, existing_file
from onn_polar.files.results.columns import find_header
from onn_polar.files.results.headings import rates_named
from onn_polar.files.results.published import read_published
from onn_polar.files.results.rows import read_results
from onn_polar.files.text import read_text
from onn_polar.report import plot as drawing
from onn_polar.report.curves import RATE_LABELS, SUFFIXES, save_figure
from onn_polar.theory.references import reference_rows

_REFERENCE_POINTS = 41
_CHECKPOINT = re.compile(r"--ckpt_path[= ]('[^']*'|\S+)")


def _rows(path: PathLike, axis: str, rate: str | None) -> list[Row]:
    """A file's rows, each with the code and channel that it is of."""
    file = existing_file("result file", path)
    suffix = check_suffix(file, (".csv", ".json", ".tsv", ".txt", ".dat", ".log", ".md"))
    if suffix != ".json" and not find_header(read_text(file)):
        assumed = rate or "".join(rates_named(file.stem)) or "bler"
        return read_published(path, axis, assumed if assumed in RATE_LABELS else None)
    rows = read_results(path)
    if not rows or not all("decoder" in row for row in rows):
        raise InputError(
            f"{path} holds no curves, or a row has no decoder; plot takes files from simulate, "
            "test or validate, and the CSVs of a study's error rates"
        )
    about = {name: rows.about.get(name) for name in ("channel", "recording", "systematic")}
    # `test` and `validate` give every checkpoint's curves the same names.
    if "stopped_by" not in rows[0]:
        given = _CHECKPOINT.search(rows.about.get("command") or "")
        about["checkpoint"] = given[1].strip("'") if given else file.stem
    seeds = {row.get("seed") for row in rows if row.get("recipe")}
    for row in rows:
        if row.get("recipe"):  # a study's nets all go by the name of their mode
            seed = f" seed {row.get('seed')}" if len(seeds) > 1 else ""
            row["decoder"] = f"{row['recipe']} B={row.get('width')}{seed} {row['decoder']}"
    return [about | rows.about.get("code", {}) | row for row in rows]


def _references(names: Sequence[str], rows: list[Row]) -> list[Row]:
    """Over the levels of the rows, whose code they take."""
    ours = [row for row in rows if "info_set" in row and row.get("ebno_db") is not None]
    codes = {
        saved_code(row | {"bit_reversed": False, "stages": 1, "scrambled": False}) for row in ours
    }
    if len(codes) != 1 or any(row["channel"] not in (None, "awgn") for row in ours):
        raise InputError("`references` need result files that are all of one code on AWGN")
    [code] = codes
    levels = [
        row[f"{axis}_db"] - code.offset_db(axis)
        for row in rows
        for axis in AXIS_LABELS
        if row.get(f"{axis}_db") is not None
    ]
    points = np.linspace(min(levels), max(levels), _REFERENCE_POINTS).round(6)
    return [
        row | code.levels(row["ebno_db"])
        for name in names
        for row in reference_rows(name, code, points)
    ]


def plot(
    files: Sequence[PathLike],
    output: PathLike,
    *,
    references: Sequence[str] = (),
    only: Sequence[str] | None = None,
    rate: str | None = None,
    axis: str = "ebno",
    **options: Any,
) -> None:
    """`onn_polar.plot` of these files, saved as `output`."""
    check_suffix(output, SUFFIXES)
    check_outputs([output], files)
    if rate is not None:
        check_choice("`rate`", rate, drawing.RATES)
    check_choice("`axis`", axis, AXIS_LABELS)
    rows = [row for path in files for row in _rows(path, axis, rate)]
    simulated = {row["decoder"] for row in rows if row.get("method") != "published"}
    for row in rows:
        if row.get("method") == "published" and row["decoder"] in simulated:
            row["decoder"] += " (published)"
    if references:
        formulas = _references(references, rows)
        rows = [r for r in rows if (r.get("source") or r["decoder"]) not in references] + formulas
    only = [*only, *references] if only else None
    figure = drawing.plot(rows, rate=rate, axis=axis, only=only, **options)
    save_figure(figure, output)
