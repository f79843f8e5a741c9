"""Following the clock, carrier and level of a capture, by the symbols that are known in it.

Those are a recording's, or else a preamble and the frames that have been decoded. One sample a
symbol leaves no spare bandwidth, so a blind timing detector would have nothing to work on.

Each block of known symbols is regressed on what the template expects there and on its slope. That
measures the block's time, phase, gain and offset. Each of these then gets the smooth course that a
Kalman smoother would give it, which also bridges the blocks that are not known yet.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import fft, fftfreq, ifft
from scipy.linalg import solveh_banded

from onn_polar.sync.samples import Samples, Values, at_times
from onn_polar.sync.template import REACH, Template, cutoff

BLOCK = 128  # symbols
TIME, PHASE, GAIN = range(3)  # then the offset's two parts. Time is in symbols, and gain is a log.
# From one block to the next: how far the slope of each of the first two may wander, and the others.
_WANDER = (2e-4, 2e-3, 4e-3, 1e-3, 1e-3)
_TURN_DOUBT = 4e-3  # of a fix, in radians a symbol
_SPARE = 4  # blocks before the first symbol and after the last, for margins
_AROUND = 256  # blocks around new measurements whose course is found again
_FEWEST = 32  # known symbols in a block
_CLEAR = 3.0  # standard errors, by which a block's gain must differ from 0
_LEAST_NOISE = 1e-4


class Fix(NamedTuple):
    """Where one symbol is in a capture, and how the signal goes on from there."""

    symbol: int
    time: float  # in samples
    ratio: float  # samples a symbol
    turn: float = 0.0  # of the carrier, in radians a symbol
    gain: complex = 1.0  # with the carrier's phase, or the sign
    offset: complex = 0.0
    doubt: float = 2e-3  # by what share its ratio may be off


class Lateness(NamedTuple):
    symbols: float
    doubt: float


def _smoothed(seen: Values, weights: Values, order: int, wander: float, slope: Values) -> Values:
    """Whittaker's smoother. `slope` holds the weight with which each step is expected to be 0."""
    steps, bands = np.diff(np.eye(order + 1), order)[:, 0] / wander, np.zeros((3, len(seen)))
    for i in range(order + 1):
        for j in range(i + 1):
            bands[i - j, j : len(seen) - order + j] += steps[i] * steps[j]
    bands[0] += weights + slope + np.roll(slope, 1)
    bands[1] -= slope
    return np.asarray(solveh_banded(bands, weights * seen, lower=True))


class Track:
    """The course of `count` symbols through a capture. It starts as the straight line of a fix."""

    def __init__(self, samples: Samples, template: Template, count: int, start: Fix) -> None:
        self.samples, self.template, self.start = samples, template, start
        self.places = BLOCK * (np.arange(-_SPARE, count // BLOCK + 1 + _SPARE) + 0.5) - 0.25
        # By how much each block differs from that line: as measured, how surely, and smoothed.
        self.seen, self.weights, self.course = np.zeros((3, len(_WANDER), len(self.places)))

    def _at(self, symbols: Values) -> tuple[Values, Values, Values]:
        """The time in samples, the gain and the offset."""
        start, since = self.start, symbols - self.start.symbol
        near = slice(
            *np.searchsorted(self.places, [symbols.min() - BLOCK, symbols.max() + BLOCK + 1])
        )
        time, phase, gain, real, imaginary = (
            np.interp(symbols, self.places[near], each[near]) for each in self.course
        )
        times = start.time + start.ratio * (since + time)
        if not self.template.is_complex:
            return times, start.gain * np.exp(gain), start.offset + abs(start.gain) * real
        gains = start.gain * np.exp(gain + 1j * (phase + start.turn * since))
        return times, gains, start.offset + abs(start.gain) * (real + 1j * imaginary)

    def fix(self, first: int, last: int) -> Fix:
        """At symbol `first`, with the mean clock and carrier up to `last`."""
        ends = np.array([first, last], float)
        times, gains, offsets = self._at(ends)
        phases = np.interp(ends, self.places, self.course[PHASE])
        ratio, turn = (float(np.diff(each)[0]) / (last - first) for each in (times, phases))
        turn += self.start.turn
        return Fix(first, times[0], ratio, turn, gains[0], offsets[0], self.start.doubt)

    def levelled(self, first: float, count: int, per_symbol: int) -> Values:
        """So many values for each of these symbols, at a gain of 1 and without an offset."""
        times, gains, offsets = self._at(first + np.arange(count * per_symbol) / per_symbol)
        band = cutoff(self.template.per_symbol) / self.start.ratio
        return np.asarray((at_times(self.samples, times, band) - offsets) / gains)

    def values(self, first: float, count: int) -> Values:
        """What the detector takes for these symbols: float32 [count, real values]."""
        template = self.template
        found = self.levelled(first, count, template.per_symbol) * template.gain + template.offset
        single = found.astype(np.complex64 if template.is_complex else np.float32)
        return single.view(np.float32).reshape(count, -1)

    def follow(self, first: int, symbols: Values, lateness: Lateness | None = None) -> Values:
        """Take in the symbols from `first`, with 0 for an unknown one. Says which blocks fit.

        Doubtful decisions lean towards the timing and gain that they were made at. With them
        comes a `lateness` that was found another way, and they leave the gain as it is.
        """
        symbols = np.pad(symbols, (first % BLOCK, -(first + len(symbols)) % BLOCK))
        first -= first % BLOCK
        blocks = slice(first // BLOCK + _SPARE, (first + len(symbols)) // BLOCK + _SPARE)
        fitted, variances = self._regressed(first, symbols)
        gains, slopes, offsets = fitted.T
        fits = np.abs(gains) ** 2 > _CLEAR**2 * variances[:, 0]
        fits &= self.template.is_complex | (gains.real > 0)
        gains, (by_gain, by_slope, by_offset) = np.where(fits, gains, 1), variances.T
        phases = np.zeros(len(gains))
        phases[fits] = np.unwrap(np.angle(gains[fits]))
        changes = (
            -(slopes / gains).real.clip(-0.5, 0.5),
            phases,
            np.log(abs(gains)),
            offsets.real,
            offsets.imag,
        )
        power = np.abs(gains) ** 2
        weights = power / by_slope, power / by_gain, power / by_gain, 1 / by_offset, 1 / by_offset
        self.seen[:, blocks] = self.course[:, blocks] + changes
        self.weights[:, blocks] = np.array(weights) * fits
        if lateness:
            self.seen[TIME, blocks] = self.course[TIME, blocks] + lateness.symbols
            self.weights[TIME, blocks] = lateness.doubt**-2 / len(fits)
            self.weights[GAIN, blocks] = _LEAST_NOISE
            self.seen[GAIN, blocks] = self.course[GAIN, blocks]
        self.smooth(slice(max(0, blocks.start - _AROUND), blocks.stop + _AROUND))
        return np.asarray(fits)

    def _regressed(self, first: int, symbols: Values) -> tuple[Values, Values]:
        """Each block's factors of the expected values, their slope and an offset, and variances."""
        y, expected = self.levelled(first, len(symbols), 2), self.template.expected(symbols)
        slope = ifft(fft(expected) * 2j * np.pi * fftfreq(len(y), 0.5))
        # The offset is the capture's own, so turning the carrier back makes a tone of it.
        offset = abs(self.start.gain) / self._at(first + np.arange(len(y)) / 2)[1]
        inputs = [expected, slope if self.template.is_complex else slope.real, offset]
        known = (symbols != 0).repeat(2).reshape(-1, 2 * BLOCK, 1)
        known = known & (known.sum(axis=1, keepdims=True) >= 2 * _FEWEST)
        z, y = np.stack(inputs, axis=1).reshape(-1, 2 * BLOCK, 3) * known, y.reshape(known.shape)
        adjoint = z.conj().swapaxes(1, 2)
        inverse = np.linalg.inv(adjoint @ z + 1e-6 * np.eye(3))
        fitted = inverse @ (adjoint @ y)
        noise = (np.abs(y - z @ fitted) ** 2 * known).sum(axis=1) / (known.sum(axis=1) + 1)
        # The two values of a symbol may have much the same noise.
        variances = 2 * (noise + _LEAST_NOISE) * inverse.diagonal(axis1=1, axis2=2).real
        return fitted[..., 0], variances

    def misfit(self, first: int, symbols: Values) -> float:
        """The largest mean power, over the blocks, of what these symbols leave unexplained."""
        rest = self.levelled(first, len(symbols), 2) - self.template.expected(symbols)
        rest[: 2 * REACH] = rest[-2 * REACH :] = 0  # where other symbols have their share
        return float((np.abs(rest) ** 2).reshape(-1, 2 * BLOCK).mean(axis=1).max())

    def move_on(self, symbols: int) -> None:
        """Forget so many at the start, and number the rest anew, so that it can go on for ever."""
        self.start, blocks = (
            self.start._replace(symbol=self.start.symbol - symbols),
            symbols // BLOCK,
        )
        for rows in (self.seen, self.weights, self.course):
            rows[:] = np.pad(rows[:, blocks:], [(0, 0), (0, blocks)])
        self.smooth()

    def smooth(self, blocks: slice = slice(None)) -> None:
        if not self.weights[:, blocks].any():
            return
        is_start = np.abs(self.places[blocks] - self.start.symbol) < BLOCK / 2
        is_start[-1] = False
        doubts = BLOCK * self.start.doubt, BLOCK * _TURN_DOUBT
        for row, wander in enumerate(_WANDER):
            order, slope = (2, is_start / doubts[row] ** 2) if row < GAIN else (1, 0 * is_start)
            seen, weights = self.seen[row, blocks], self.weights[row, blocks]
            self.course[row, blocks] = _smoothed(seen, weights, order, wander, slope)
