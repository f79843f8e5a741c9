"""The errors that users are shown, and the argument checks that raise them."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import SupportsInt, cast


class InputError(ValueError):
    """A wrong argument, setting or file. The command line prints it and exits with status 2.

    A message names a setting as `name` or `name=value`, which a command shows as its flag.
    """


class DamagedFile(Exception):
    """`receive` did not get the whole file. The command line prints it and exits with status 3.

    `lost` holds the ranges of bytes that are missing, unless nothing came at all.
    """

    def __init__(self, message: str, lost: list[range] | None = None) -> None:
        super().__init__(message)
        self.lost = lost


class MachineError(Exception):
    """A failure that no traceback helps with: of memory, a disk or another rank."""


class LostRank(MachineError):
    def __str__(self) -> str:
        return "another process of this run has died or cannot be reached. Saved files are whole."


def check_integer(name: str, value: object, low: int, high: int | None = None) -> int:
    """`value` as an int from `low` to `high`, both included.

    >>> check_integer("max_frames", 1e5, 1)
    100000
    """
    if isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0:
        whole = int(cast(SupportsInt, value))
        if low <= whole and (high is None or whole <= high):
            return whole
    span = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    raise InputError(f"{name} must be a whole number {span}, not {value!r}")


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float from `low` to `high`, both included."""
    if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if not low <= float(value) <= high:
        span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be {span}, not {value!r}")
    return float(value)


def check_positive(name: str, value: object, below: float = math.inf) -> float:
    """`value` as a finite float strictly between 0 and `below`."""
    number = check_number(name, value)
    if not 0 < number < below:
        span = "above 0" if below == math.inf else f"above 0 and below {below:g}"
        raise InputError(f"{name} must be {span}, not {value!r}")
    return number


def check_flag(name: str, value: object) -> bool:
    """`value`, which must be true or false."""
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def check_choice(name: str, value: object, choices: Iterable[str]) -> str:
    """`value`, which must be one of `choices`."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value
