"""A sheet of an Excel workbook, as the CSV text that Excel would save."""

import csv
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from onn_polar.errors import InputError
from onn_polar.files.samples.containers import reading_as
from onn_polar.files.samples.formats import check_unpacked

_SAMPLED_ROWS = 1000


def _numbers(sheet: Any) -> int:
    rows = islice(sheet.values, _SAMPLED_ROWS)
    return sum(isinstance(cell, int | float) for row in rows for cell in row)


@contextmanager
def sheet_text(
    name: str, path: Path, key: str | None, option: str, least: int, notes: list[str]
) -> Iterator[IO[str]]:
    """The sheet named `key`, which `option` sets, or else the only one with `least` numbers."""
    import openpyxl

    with tempfile.TemporaryFile("w+", encoding="utf-8") as text:
        with reading_as(name, "xlsx"), path.open("rb") as stream:
            members = zipfile.ZipFile(stream).infolist()
            check_unpacked(name, sum(member.file_size for member in members), path)
            with (
                warnings.catch_warnings(action="ignore"),
                closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
            ):
                sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
                for sheet in sheets.values():
                    sheet.reset_dimensions()  # some programs declare too few rows
                filled = [title for title in sheets if _numbers(sheets[title]) >= least]
                chosen = [key] if key else filled or list(sheets)
                if len(chosen) != 1 or chosen[0] not in sheets:
                    titles = ", ".join(sheets)
                    raise InputError(f"{name} has the sheets {titles}; choose one with {option}")
                notes += [f"sheet {chosen[0]!r}"] * (len(sheets) > 1)
                csv.writer(text, lineterminator="\n").writerows(sheets[chosen[0]].values)
        text.seek(0)
        yield text
