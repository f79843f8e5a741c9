"""Other people's curves: any table with a column of levels in dB and columns of error rates."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from onn_polar.errors import InputError
from onn_polar.evaluation.tally import Row
from onn_polar.files.paths import PathLike, existing_file
from onn_polar.files.results import headings
from onn_polar.files.results.cells import number
from onn_polar.files.results.tables import Table, read_tables
from onn_polar.files.text import read_text

log = logging.getLogger(__name__)

MAX_BYTES = 2**20
_MAX_COLUMNS = _MAX_TABLES = 256
_RATES = ("bler", "ber")
_NO_POINT = ("", "-", "nan", "\N{EN DASH}", "\N{EM DASH}")
_NAME = re.compile("decoder|curve|name|label|method|algorithm|scheme|series", re.IGNORECASE)
_ERRORS = re.compile(r"[FB]E|((frame|block|bit)[_ ]?)?errors", re.IGNORECASE)

_Curves = dict[str, dict[float, Row]]  # by name, and then by level


class _Columns:
    """A table, with the headings and the title that are in force for it."""

    def __init__(self, path: PathLike, table: Table, names: list[str], title: str) -> None:
        self.path, self.table, self.title = path, table, title
        if (width := table.width) > _MAX_COLUMNS:
            raise self.refusal(f"a table of curves is limited to {_MAX_COLUMNS} columns")
        for line, cells in table.rows.items():
            if table.is_spaced and len(cells) < width:
                raise self.refusal(f"{len(cells)} values where another row has {width}", line)
        self.names = [*names, *[""] * width][:width]
        self.kinds = list(map(headings.kind, self.names))
        every = [["".join(row[i : i + 1]) for row in table.rows.values()] for i in range(width)]
        self.cells = {i: cells for i, cells in enumerate(every) if any(cells)}
        self.numeric = [
            i for i in self.cells if any(number(c.rstrip("%")) is not None for c in self.cells[i])
        ]

    def refusal(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self.path}, line {line or min(self.table.rows)}: {cause}")

    def _levels(self, axis: str) -> list[int]:
        """The columns on the figure's axis, or else those that can best stand in for them."""
        for wanted in ("any" if axis == "snr" else axis, "ebno", "esno", "any"):
            if found := [i for i in self.numeric if self.kinds[i] == wanted]:
                return found
        others = [i for i in self.numeric if not self.kinds[i]]
        if len(others) == 1 or (others and not any(self.kinds)):
            return others[:1]
        raise self.refusal("no column of numbers is headed Eb/N0, Es/N0 or SNR")

    def _rates(self, levels: list[int]) -> list[int]:
        """The columns that are headed by a rate or, if none is, all others that hold numbers."""
        if named := [i for i in self.cells if self.kinds[i] in _RATES]:
            return named
        others = [i for i in self.numeric if i not in levels and not self.kinds[i]]
        others = [i for i in others if not headings.is_other_quantity(self.names[i])]
        are_rates = all(0 <= (number(cell) or 0) <= 1 for i in others for cell in self.cells[i])
        if len(others) == 1 or (others and are_rates and all(self.names[i] for i in others)):
            return others
        raise self.refusal("no column is headed BLER, FER or BER; head each one that holds a rate")

    def _row_names(self, level: int, rates: list[int]) -> list[str]:
        """A column may name each row's curve. Where levels repeat, those before them do too."""
        count = len(self.table.rows)
        values = {i: len(set(self.cells[i])) for i in self.cells if i not in (level, *rates)}
        varied = [i for i in values if values[i] > 1 and not self.kinds[i]]
        headed = {i for i in varied if _NAME.fullmatch(self.names[i])}
        # A column whose values all differ only counts the rows.
        before = {i for i in varied if i < level and values[i] < count}
        words = {i for i in varied if i not in self.numeric and values[i] < count}
        for keys in (headed, headed | before, headed | before | words):
            labels = {i: f"{self.names[i]}=" if i in self.numeric else "" for i in sorted(keys)}
            names = [" ".join(labels[i] + self.cells[i][n] for i in labels) for n in range(count)]
            places = [place for place in zip(names, self.cells[level], strict=True) if place[1]]
            if len(set(places)) == len(places):
                break
        return names

    def _points(self, level: int, rate: int) -> Iterator[tuple[float, float] | None]:
        if headings.is_not_in_db(self.names[level]):
            raise self.refusal(f"the levels must be in dB, and {self.names[level]!r} is not")
        units = [c[rate] for c in self.table.above if headings.is_units(c) and len(c) > rate]
        if any(map(headings.is_per_cent, [self.names[rate], *units, *self.cells[rate]])):
            raise self.refusal("give rates from 0 to 1, not in per cent")
        counts = [self.cells[i] for i in self.numeric if _ERRORS.fullmatch(self.names[i])]
        rows = zip(self.cells[level], self.cells[rate], *counts, strict=True)
        for line, cells in zip(self.table.rows, rows, strict=True):
            x, y, *errors = map(number, cells)
            if cells[1].lower() in _NO_POINT:
                yield None
            elif x is None or y is None or abs(x) > 100 or not 0 <= y <= 1:
                found = f"not {cells[0]!r} and {cells[1]!r}"
                raise self.refusal(f"expected a level in dB and a rate from 0 to 1, {found}", line)
            else:
                # Where AFF3CT has seen no error, it prints the rate that one error would give.
                yield x, 0.0 if {*errors} == {0} else y

    def _rate(self, heading: str, row_name: str, default: str | None) -> str:
        named = headings.rates_named(f"{heading}, {row_name}")[:1] or headings.rates_named(
            self.title
        )
        if len(named) > 1 or not (rate := next(iter(named), default)):
            raise self.refusal("it does not say which rate it holds; head the column BLER or BER")
        return rate

    def curves(self, axis: str, default_rate: str | None) -> _Curves:
        levels = self._levels(axis)
        rates = self._rates(levels)
        curves: _Curves = {}
        for column in rates:
            # Curves side by side may each have levels of their own.
            level = max((i for i in levels if i < column), default=levels[0])
            said = self.kinds[level] or headings.level_named(self.title)
            place = f"{said if said in ('ebno', 'esno') else axis}_db"
            heading = self.names[column]
            own = headings.curve_name(heading) if self.kinds[column] or len(rates) > 1 else ""
            if self.names.count(heading) > 1 and len(rates) > 1:
                own += f" column {column + 1}"
            row_names = self._row_names(level, rates)
            rate_of = {name: self._rate(heading, name, default_rate) for name in set(row_names)}
            rows = zip(self.table.rows, row_names, self._points(level, column), strict=True)
            for line, name, point in rows:
                if point:
                    row = curves.setdefault(f"{name} {own}".strip(), {}).setdefault(point[0], {})
                    if rate_of[name] in row:
                        raise self.refusal("a curve has a level twice; name each curve", line)
                    row |= {place: point[0], rate_of[name]: point[1]}
        return curves


def _columns(path: PathLike) -> list[_Columns]:
    file = existing_file("curve", path)
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is no result file, and a published curve is limited to 1 MiB")
    try:
        tables = read_tables(read_text(file))
    except csv.Error as error:
        raise InputError(f"cannot read {path}: {error}") from error
    if len(tables) > _MAX_TABLES:
        raise InputError(f"{path} has more than {_MAX_TABLES} tables between lines of text")
    own = [table.headings() for table in tables]
    # Numbers above the first headings are part of the title.
    first = next((i for i, names in enumerate(own) if any(map(headings.kind, names))), 0)
    found: list[_Columns] = []
    for table, names in zip(tables[first:], own[first:], strict=True):
        title = " ".join(cell for cells in table.above for cell in cells)
        if found and not any(map(headings.kind, names)):
            names = found[-1].names
        if found and not headings.kind(title):
            title = found[-1].title
        found.append(_Columns(path, table, names, title))
    return found


def _curves(path: PathLike, axis: str, rate: str | None) -> _Curves:
    """Each table has curves of its own, unless it goes on from the one before with new levels."""
    groups: list[tuple[str, _Curves]] = []
    for each in _columns(path):
        own, before = each.curves(axis, rate), groups[-1][1] if groups else {}
        is_new = all(not own[name].keys() & before.get(name, {}).keys() for name in own)
        if groups and is_new and (each.table.is_after_comment or each.table.above == [each.names]):
            before |= {name: before.get(name, {}) | points for name, points in own.items()}
            continue
        titles = [" ".join(cells).strip() for cells in each.table.above if cells != each.names]
        groups.append((titles[0] if len(titles) == 1 else "", own))
    uses = Counter(name for _, own in groups for name in own)
    has_titles = len({title for title, _ in groups} - {""}) == len(groups)
    curves: _Curves = {}
    for index, (title, own) in enumerate(groups, 1):
        prefix = title if has_titles else f"{Path(path).stem} {index}"
        curves |= {
            f"{prefix} {name}".strip() if uses[name] > 1 else name: own[name] for name in own
        }
    return curves


def read_published(path: PathLike, axis: str, rate: str | None) -> list[Row]:
    """Rows for `plot`. The columns are on `axis` and of `rate`, unless the file says otherwise."""
    if not (curves := _curves(path, axis, rate)):
        raise InputError(f"{path} holds no lines of a level and a rate")
    about = {"method": "published", "identity": str(Path(path).expanduser().resolve())}
    rows = [
        {"decoder": name if name and len(curves) > 1 else Path(path).stem, **about, **row}
        for name, points in curves.items()
        for row in points.values()
    ]
    if zeros := sum(0 in (row.get("bler"), row.get("ber")) for row in rows):
        log.warning("%s has no errors at %d of its points, which are left out", path, zeros)
    return rows
