"""The samples of a capture, and their values at any times in between."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import map_coordinates

Values: TypeAlias = NDArray[Any]  # real or complex

_ZEROS = 48  # of the low-pass filter, on either side
_DENSE = 8  # points in a cycle of the highest frequency, at which a cubic spline is good to -60 dB


class Samples(Protocol):
    def read(self, start: int, count: int) -> Values:
        """So many from `start`, which is not negative, or as many as there are."""


class Arriving:
    """Samples that are taken from a stream as they are asked for, and kept until forgotten."""

    def __init__(self, runs: Iterable[Values]) -> None:
        self._runs, self._first = iter(runs), 0
        self._held = next(self._runs)
        self.is_complex = np.iscomplexobj(self._held)

    @property
    def count(self) -> int:
        """How many have come so far."""
        return self._first + len(self._held)

    def read(self, start: int, count: int) -> Values:
        assert start >= self._first
        parts, lacking = [self._held], start + count - self.count
        while lacking > 0 and (run := next(self._runs, None)) is not None:
            parts.append(run)
            lacking -= len(run)
        self._held = np.concatenate(parts) if len(parts) > 1 else self._held
        return self._held[start - self._first :][:count]

    def forget(self, before: float) -> None:
        dropped = max(0, min(int(before), self.count) - self._first)
        self._held, self._first = self._held[dropped:], self._first + dropped


def filtered(values: Values, taps: Values) -> Values:
    """Their whole convolution. `scipy.signal` has it too, but takes a second or two to import."""
    count, is_real = len(values) + len(taps) - 1, np.isrealobj(values) and np.isrealobj(taps)
    forward, back = (fft.rfft, fft.irfft) if is_real else (fft.fft, fft.ifft)
    size = fft.next_fast_len(count, is_real)
    return np.asarray(back(forward(values, size) * forward(taps, size), size)[:count])


@lru_cache(maxsize=8)
def _low_pass(band: float, reach: int, up: int) -> Values:
    times = np.arange(-reach * up, reach * up + 1) / up
    return np.asarray(2 * band * np.sinc(2 * band * times) * np.kaiser(len(times), 6), np.float32)


def at_times(samples: Samples, times: Values, band: float) -> Values:
    """The signal's part below `band` cycles a sample. Outside the capture it is the mean."""
    band = min(0.5, float(f"{band:.3g}"))
    up, reach = math.ceil(_DENSE * band), math.ceil(_ZEROS / (2 * band))
    first, end = math.floor(times.min()) - reach, math.ceil(times.max()) + reach
    start = min(max(first, 0), end)
    given = samples.read(max(start, 0), end - start)
    dense = np.zeros((end - first) * up, given.dtype)
    mean = given.mean() if len(given) else 0
    dense[(start - first) * up :: up][: len(given)] = given - mean
    dense = filtered(dense, _low_pass(band, reach, up))[reach * up :][: len(dense)]
    step = max(1, int(1 / (_DENSE * band)))
    return np.asarray(map_coordinates(dense[::step], [(times - first) * up / step]) + mean)
