"""Which columns of a table or a matrix hold the signal."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples.gaps import Spacing

JUDGED_ROWS = 300
_RISES = 11  # twelve samples are in order once in 479 million times
_MAX_COLUMN = 2**24
_NUMBERED = re.compile(r"(\D*)(\d+)\W?")


def parse_columns(option: str, given: object) -> list[int]:
    """Places from 0, for columns that are counted from 1.

    >>> parse_columns("columns", "2:4, 7")
    [1, 2, 3, 6]
    """
    places: list[int] = []
    for part in str(given).strip("[]()").split(","):
        ends = re.fullmatch(r" *(\d+)(?::(\d+))? *", part)
        if not ends or not 0 < int(ends[1]) <= int(ends[2] or ends[1]) <= _MAX_COLUMN:
            raise InputError(f"{option} counts from 1, as in 5, 2:17 or 2,4, and is not {given!r}")
        places += range(int(ends[1]) - 1, int(ends[2] or ends[1]))
    return places


def outer(columns: Sequence[int]) -> list[int]:
    """Those among which an index or a time is looked for."""
    return [*columns[:8], *columns[-8:]]


def _is_axis(values: NDArray[Any], is_first: bool, is_spare: bool) -> bool:
    """Whether these index or time the rows. A few rows show that only of the first column."""
    steps = np.diff(values)
    if (rises := (steps > 0).sum()) >= _RISES:
        return bool((steps < 0).sum() <= rises // 20)
    if not is_first or rises < len(steps) or not np.allclose(steps, steps[:1], 0.01, 0):
        return False
    if is_spare:  # so the frames are whole without it
        return len(steps) > 2 or (len(values) > 0 and bool((values % 1 == 0).all()))
    return len(steps) > 1 and bool(steps[0] == 1)


def _named_frame(names: Sequence[str], length: int) -> list[int]:
    """The columns that a header such as `snr, y0, y1, ...` gives to the frame, in their order."""
    groups: dict[str, dict[int, int]] = {}
    for column, name in enumerate(names):
        if match := _NUMBERED.fullmatch(name):
            groups.setdefault(match[1], {})[int(match[2])] = column
    whole = [group for group in groups.values() if length > 1 and len(group) % length == 0]
    frames = [group for group in whole if len(group) == length] or whole
    return [column for _, column in sorted(frames[0].items())] if len(frames) == 1 else []


class Columns:
    """Of the `numeric` columns of `source`, those `picked`, or else all but an index or a time.

    `opening` has the first values of the `outer` ones.
    """

    def __init__(
        self,
        source: str,
        length: int,
        picked: list[int] | None,
        numeric: Sequence[int],
        opening: Mapping[int, NDArray[Any]],
        names: Sequence[str] = (),
    ) -> None:
        is_spare = len(numeric) == length + 1
        opening = {column: first[np.isfinite(first)] for column, first in opening.items()}
        axes = {c for c, first in opening.items() if _is_axis(first, c == numeric[0], is_spare)}
        self.kept = picked or _named_frame(names, length) or [c for c in numeric if c not in axes]
        if not self.kept:
            raise InputError(f"{source} has no column of numbers but an index or a time")
        if max(self.kept) > numeric[-1]:
            raise InputError(f"{source} has no numbers past column {numeric[-1] + 1}")
        self.names = [names[c] if c < len(names) else "" for c in self.kept[:8]]
        self.notes = [f"column {c + 1} skipped" for c in sorted(axes - {*self.kept})]
        self._period = 1 if len(self.kept) >= length else length
        # To pick a frame's columns is to ask for the frames as they are.
        self._heeds_gaps = not (picked and self._period == 1)
        self.spacings: dict[int, Spacing] = {}
        self._source, self._rows = source, 0
        self.axes = [c for c in sorted(axes - {*self.kept}) if self.follow(c, opening[c])]

    def follow(self, column: int, opening: NDArray[Any], cycle: float = 0) -> bool:
        """Hold a column that opens with these values to its step, unless gaps do not matter."""
        if self._heeds_gaps:
            self.spacings[column] = Spacing(opening, self._period, cycle)
        return self._heeds_gaps

    def check(self, column: int, values: NDArray[Any], lines: Sequence[int]) -> None:
        if gap := self.spacings[column].gap(values):
            place = f"line {lines[gap[0]]}" if lines else f"row {self._rows + gap[0] + 1}"
            raise InputError(
                f"{self._source}, {place}: column {column + 1} has a gap. {gap[1]}, so later "
                "frames would shift. Cut the file there or, if no row is lost, drop the column."
            )

    def take(self, block: NDArray[Any], lines: Sequence[int] = ()) -> NDArray[Any]:
        """The signal in the next rows, which are on these `lines` if the source is text."""
        for column in self.axes:
            self.check(column, block[:, column].real, lines)
        self._rows += len(block)
        return block if self.kept == list(range(block.shape[1])) else block[:, self.kept]
