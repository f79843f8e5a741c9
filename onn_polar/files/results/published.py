"""A published curve: a text file with a level and an error rate on each line."""

import logging
import re
from pathlib import Path

from onn_polar.errors import InputError
from onn_polar.evaluation.tally import Row
from onn_polar.files.paths import PathLike, existing_file
from onn_polar.files.samples.dialect import sniff
from onn_polar.files.text import read_text

log = logging.getLogger(__name__)

MAX_BYTES = 2**20
# What a column's heading may say, in its letters alone.
_AXES = {"ebno": "ebno|ebn(?![a-z])|ebndb", "esno": "esno|esn(?![a-z])|esndb"}
_RATES = {"bler": "bler|[fw]er(?!r)|block|frame", "ber": "ber(?!r)|bit"}
_PER_CENT = re.compile(r"[(\[]%[)\]]|per ?cent|[\w/]\s*%[\s\"',;]*$", re.IGNORECASE)


def _named(heading: str, kinds: dict[str, str]) -> str | None:
    letters = re.sub("[^a-z]", "", heading.lower())
    return next((kind for kind, pattern in kinds.items() if re.search(pattern, letters)), None)


def _has_rate_first(heading: list[str]) -> bool:
    return [bool(_named(each, _AXES | {"any": "snr|db"})) for each in heading] == [False, True]


def read_published(path: PathLike, axis: str, rate: str | None) -> list[Row]:
    """Rows for `plot`. The columns are on `axis` and of `rate`, unless their headings differ."""
    file = existing_file("curve", path)
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is no result file, and a published curve is limited to 1 MiB")
    lines = read_text(file).splitlines()
    dialect = sniff(lines[:200], 2, bits=False)
    heading: list[str] = []
    points: list[tuple[float, float]] = []
    for number, line in enumerate(lines, 1):
        cells = dialect.cells(line)
        if len(cells) == 2 and _PER_CENT.search(line):
            raise InputError(f"{path}, line {number}: give rates from 0 to 1, not in per cent")
        order = -1 if _has_rate_first(heading) else 1
        match [dialect.number(cell) for cell in cells[::order]]:
            case [float(level), float(value)] if abs(level) <= 100 and 0 <= value <= 1:
                points.append((level, value))
            case [float(), float()]:
                raise InputError(
                    f"{path}, line {number}: expected a level in dB, then a rate from 0 to 1"
                )
            case values if not points and not any(isinstance(v, float) for v in values[:1]):
                words = cells or dialect.cells(line.lstrip("#% "))
                # A line of units must not displace the names above it.
                is_units = len(heading) == 2 and not _named(" ".join(words), _AXES | _RATES)
                heading = heading if is_units else words or heading
            case values if values and cells != heading:
                raise InputError(
                    f"{path}, line {number}: a published curve has two numbers on each line, the "
                    "level and the rate; a result file names decoder and format_version in line 1"
                )
    if not points:
        raise InputError(f"{path} holds no lines of a level and a rate")
    if len({level for level, _ in points}) < len(points):
        raise InputError(f"{path} has a level twice; give each curve a file of its own")
    if zeros := sum(value == 0 for _, value in points):
        log.warning("%s has a rate of 0 at %d of its levels, which are left out", path, zeros)
    first, *rest = heading[::order] or [""]
    axis, rate = _named(first, _AXES) or axis, _named(" ".join(rest), _RATES) or rate
    if rate is None:
        raise InputError(f"{path} does not say which rate it holds; head its column BLER or BER")
    about = {"decoder": Path(path).stem, "method": "published", "identity": str(file.resolve())}
    return [about | {f"{axis}_db": level, rate: value} for level, value in points]
