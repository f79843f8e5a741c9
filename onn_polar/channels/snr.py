"""Signal-to-noise ratios: their units, and lists and ranges as people type them."""

import math
import re
from collections.abc import Iterable
from typing import Any, TypeVar

from onn_polar.errors import InputError, check_choice, check_number

MAX_DB = 100.0
MAX_POINTS = 1000
AXIS_LABELS = {"ebno": "Eb/N0 (dB)", "esno": "Es/N0 (dB)", "snr": "1/variance (dB)"}

_Level = TypeVar("_Level", float, Any)


def noise_variance(ebno_db: _Level, rate: float) -> _Level:
    """1 / (2 R Eb/N0) per real sample, for values of unit energy that carry R bits each.

    >>> noise_variance(0.0, rate=0.25)
    2.0
    """
    return 10.0 ** (-ebno_db / 10) / (2 * rate)  # type: ignore[no-any-return]


def axis_offset_db(axis: str, rate: float, is_complex: bool = False) -> float:
    """What to add to Eb/N0 to get Es/N0 (`esno`) or 1/variance = 2 R Eb/N0 (`snr`).

    Es/N0 is per symbol: R Eb/N0 if they are real, and twice that if they are complex.

    >>> round(axis_offset_db("snr", rate=22 / 64), 3), axis_offset_db("esno", 0.5, True)
    (-1.627, 0.0)
    """
    factors = {"ebno": 1.0, "esno": 2 * rate if is_complex else rate, "snr": 2 * rate}
    return 10 * math.log10(factors[check_choice("axis", axis, factors)])


def level_columns(
    level: float, axis: str, rate: float, is_complex: bool = False
) -> dict[str, float]:
    """A level that is given on one axis, on all three.

    >>> level_columns(0.0, "snr", rate=0.5)
    {'ebno_db': 0.0, 'esno_db': -3.010299956639812, 'snr_db': 0.0}
    """
    ebno = level - axis_offset_db(axis, rate, is_complex)
    columns = {f"{name}_db": ebno + axis_offset_db(name, rate, is_complex) for name in AXIS_LABELS}
    return columns | {f"{axis}_db": level}


def check_db(name: str, value: object) -> float:
    """A level in dB, given as a number or as text."""
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            raise InputError(f"{name} must be a level in dB, not {value!r}") from None
    return check_number(name, value, -MAX_DB, MAX_DB)


def _items(value: Any, separators: str) -> list[Any]:
    if isinstance(value, str):
        text = re.sub(r"\s*:\s*", ":", value)
        return [item for item in re.split(separators, text.strip("[] ")) if item]
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Iterable):
        return [item for part in value for item in _items(part, separators)]
    return [value]


def _expand(name: str, text: str) -> list[float]:
    parts = [check_db(name, part) for part in text.split(":")]
    start, stop, step = (*parts, 1.0)[:3]
    if len(parts) > 3 or step == 0 or (stop - start) / step < 0:
        raise InputError(f"{name}: {text!r} is no range; write start:stop:step, such as 0:10:0.5")
    if len(parts) == 3 and 0 < stop - start < step:
        hint = f"; did you mean {start:g}:{step:g}:{stop:g}?" if stop > 0 else ""
        raise InputError(
            f"{name}: {text!r} steps past its stop. The order is start:stop:step{hint}"
        )
    steps = (stop - start) / step + 1e-9
    if steps >= MAX_POINTS:
        raise InputError(f"{name}: {text!r} has more than {MAX_POINTS} points")
    return [round(start + index * step, 9) + 0.0 for index in range(int(steps) + 1)]


def parse_points(name: str, value: object) -> list[float]:
    """Distinct levels in dB from a number, a list, or `start:stop[:step]` with its end included.

    >>> parse_points("ebno_db", ["-1:0:0.5", 3])
    [-1.0, -0.5, 0.0, 3.0]
    """
    points: list[float] = []
    for item in _items(value, r"[,\s]+"):
        is_range = isinstance(item, str) and ":" in item
        points += _expand(name, item) if is_range else [check_db(name, item)]
    if not points:
        raise InputError(f"{name} is empty")
    return list(dict.fromkeys(points))


def parse_interval(name: str, value: object) -> tuple[float, float]:
    """The ends of an interval in dB, from one level, `[low, high]` or `low:high`.

    >>> parse_interval("ebno_db", "-1:5")
    (-1.0, 5.0)
    """
    ends = [check_db(name, item) for item in _items(value, r"[,:\s]+")]
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise InputError(f"{name} must be one level or a range low:high, not {value!r}")
    return ends[0], ends[-1]
