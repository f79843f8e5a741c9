"""Lost rows, as they show in an evenly spaced index or time column."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Spacing:
    """Follows a column that opens with the values `first`, where a frame has `period` rows.

    `step` is 0 if the column has none to hold it to. A clock starts again after its `cycle`.
    """

    def __init__(self, first: NDArray[Any], period: int, cycle: float = 0) -> None:
        self._cycle = cycle
        steps = np.diff(first)
        usual = np.median(steps) if len(steps) else 0
        # Frames may come at any time. Samples come at even times, which are printed rounded.
        is_usual = np.abs(steps - usual) < usual * (0.01 if period == 1 else 0.5)
        self.step = float(steps[is_usual].mean()) if is_usual.sum() > 0.8 * len(steps) else 0.0
        self._period, self._first, self._last, self._rows = (
            period,
            first[0],
            first[0] - self.step,
            0,
        )

    def gap(self, values: NDArray[Any]) -> tuple[int, str] | None:
        """The first of the next rows that does not follow the one before it, and how."""
        times = np.r_[self._last, values]
        times = np.unwrap(times, period=self._cycle) if self._cycle else times
        errors = np.nan_to_num(np.abs(np.diff(times) - self.step), posinf=0)
        is_off = errors > self.step / 2 + 2 * np.spacing(np.abs(values))
        for row in np.flatnonzero(is_off).tolist() if self.step else ():
            if values[row] == self._first and (self._rows + row) % self._period == 0:
                continue  # files that were joined
            unit = 10.0 ** (math.floor(math.log10(1.001 * errors[row])) + 1)
            near = times[: row + 13][-12:]
            if (np.abs(near - unit * np.round(near / unit)) > self.step / 100).any():
                jump = f"from {times[row]:.10g} to {times[row + 1]:.10g}"
                return row, f"It goes {jump} where its step is {self.step:.6g}"
            self.step = 0.0  # its digits have become too few to show a step
            break
        self._last, self._rows = times[-1], self._rows + len(values)
        return None
