"""Finding known symbols in a capture, by correlation over times, carrier offsets and rates."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.fft import fft, ifft, next_fast_len

from onn_polar.sync.samples import Samples, Values, at_times
from onn_polar.sync.template import REACH, Template, cutoff
from onn_polar.sync.tracking import Fix

SPAN = 512  # symbols in one correlation
MOST_TURN = 0.25  # radians a symbol
LEAST_RATIO, MOST_RATIO = 0.95, 64.0
_RATIO_STEP = 0.002  # at which `SPAN` symbols slip by one
_SURE = 7.0  # standard errors
KEPT = 2048  # symbols before a place in a capture that its filters and margins may still read
_SEARCHED = 4096  # symbols at a time


class _Matches(NamedTuple):
    likeness: Values  # at each lag, a cosine
    turns: Values  # the carrier offset that gives it


def turns_near(turn: float, by: float) -> Values:
    """Carrier offsets that are so close that `SPAN` symbols turn by at most 90 degrees more."""
    step = np.pi / SPAN
    return turn + step * np.arange(-int(by / step), int(by / step) + 1)


def _matches(long: Values, short: Values, turns: Values) -> _Matches:
    """Of two values a symbol, where `long` turns faster than `short`."""
    count, size = len(long) - len(short) + 1, next_fast_len(len(long))
    long, short = long - long.mean(), short - short.mean()
    spectrum, best = fft(long.astype(np.complex64), size), _Matches(*np.zeros((2, count)))
    for turn in turns:
        turned = (short * np.exp(0.5j * turn * np.arange(len(short)))).astype(np.complex64)
        sums = np.abs(ifft(spectrum * fft(turned, size).conj())[:count])
        best.turns[sums > best.likeness] = turn
        np.maximum(best.likeness, sums, out=best.likeness)
    totals = np.pad((np.abs(long).astype(float) ** 2).cumsum(), (1, 0))
    energies = np.maximum(totals[len(short) :] - totals[:count], 1e-6 * totals[-1])
    scale = np.sqrt(energies) * np.linalg.norm(short) + 1e-300
    return best._replace(likeness=best.likeness / scale)


def _two_a_symbol(samples: Samples, time: float, ratio: float, count: int, band: float) -> Values:
    return at_times(samples, time + ratio * np.arange(2 * count) / 2, band / ratio)


def ratios_around(likeliest: float) -> Values:
    """All the ratios that are searched, the nearest first."""
    logs = np.arange(np.log(LEAST_RATIO), np.log(MOST_RATIO), _RATIO_STEP)
    return np.asarray(np.exp(logs[np.abs(logs - np.log(likeliest)).argsort()]))


def locate(
    samples: Samples, time: float, symbols: Values, ratios: Iterable[float], turns: Values
) -> Fix | None:
    """Which of the symbols is at this time, under the first of the ratios that shows any."""
    spaced = np.zeros(2 * len(symbols), symbols.dtype)
    spaced[::2] = symbols

    def tried(ratio: float, turns: Values) -> tuple[float, Fix]:
        values = _two_a_symbol(samples, time, ratio, SPAN, cutoff(1))
        likeness, found = _matches(spaced, values, -turns)
        # Of a loop's equal peaks, the first leaves the most symbols.
        lag = int((likeness >= 0.99 * likeness.max()).argmax())
        usual = np.sqrt(np.mean(likeness**2)) / (1 + np.log(len(turns))) ** 0.5 + 1e-300
        return likeness[lag] / usual, Fix(
            lag // 2, time - ratio * (lag % 2) / 2, ratio, -found[lag]
        )

    for ratio in ratios:
        size, fix = tried(ratio, turns)
        if size > _SURE:
            turn = turns_near(fix.turn, 2 * np.pi / SPAN) if len(turns) > 1 else turns
            nearby = (tried(ratio * (1 + step * _RATIO_STEP / 2), turn) for step in range(-3, 4))
            return max(nearby, key=lambda found: found[0])[1]
    return None


def _levelled(fix: Fix, values: Values, expected: Values) -> Fix:
    if np.iscomplexobj(values):
        expected = expected * np.exp(0.5j * fix.turn * np.arange(len(values)))
    inputs = np.column_stack([expected, np.ones(len(values))])
    gain, offset = np.linalg.lstsq(inputs, values, rcond=None)[0]
    return fix._replace(gain=gain or 1.0, offset=offset)


def matched(samples: Samples, template: Template, fix: Fix, symbols: Values) -> Fix:
    """With the time, gain and offset under which the `symbols` from there fit the template."""
    expected, time = template.expected(symbols), fix.time - 2 * REACH * fix.ratio
    band = cutoff(template.per_symbol)
    values = _two_a_symbol(samples, time, fix.ratio, len(symbols) + 4 * REACH, band)
    lag = int(_matches(values, expected, np.array([fix.turn])).likeness.argmax())
    moved = fix._replace(time=time + fix.ratio * lag / 2)
    return _levelled(moved, values[lag:][: len(expected)], expected)


def search(
    samples: Samples, template: Template, preamble: Values, ratio: float
) -> Iterator[Fix | float]:
    """Through a whole capture: each preamble, or the time that has been reached."""
    expected, time = template.expected(preamble), -len(preamble) * ratio / 4
    turns = turns_near(0, MOST_TURN if template.is_complex else 0)
    # Other symbols have the same spectrum, so they match by chance more than white noise does.
    power = np.abs(fft(np.array(template.response), 256)) ** 2
    least = _SURE * np.sqrt(np.mean(power**2) / np.mean(power) ** 2 / len(expected))
    while len(samples.read(max(0, int(time)), 1)):
        count = _SEARCHED + len(preamble) + 2 * REACH
        values = _two_a_symbol(samples, time, ratio, count, cutoff(template.per_symbol))
        likeness, found = _matches(values, expected, turns)
        if not len(above := np.flatnonzero(likeness[: 2 * _SEARCHED] > min(least, 0.8))):
            yield (time := time + ratio * _SEARCHED)
            continue
        lag = above[0] + int(likeness[above[0] :][: 4 * REACH].argmax())
        fix = Fix(0, time + ratio * lag / 2, ratio, found[lag])
        yield _levelled(fix, values[lag:][: len(expected)], expected)
        time = fix.time + ratio * len(preamble) / 2
