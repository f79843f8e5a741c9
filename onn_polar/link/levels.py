"""The gain and offset of a run of frames, from their spread and their mean alone.

The run is cut wherever either of them steps or turns, and each stretch gets a smooth curve.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from onn_polar.link.correlation import Floats

_STRETCH_BITS = 2**15  # at most, which measures a gain to better than 1%
_CUT = 30.0  # how much better two lines must fit than one, in variances
_CLEAR = 3.0  # standard errors


class Levels(NamedTuple):
    """Of some frames: `(y - centre) / gain` has a mean of 0 and a deviation of 1."""

    gain: Floats  # [frames, 1, 1]
    centre: Floats  # [frames, 1, values]


def _scatter(steps: Floats, usual: float) -> Floats:
    """The deviation of each column, from its steps between frames, which a drift leaves alone."""
    if len(steps) < 8:
        return np.full(steps.shape[1], usual)
    return np.maximum(1.05 * np.median(np.abs(steps), axis=0), usual / 2)  # type: ignore[no-any-return]


def _explained(series: Floats) -> Floats:
    """The sum of squares that a line explains in the first 1, 2, 3... rows of all columns."""
    count = np.arange(1.0, len(series) + 1)[:, None]
    sums = series.cumsum(axis=0)
    moments = (series * count).cumsum(axis=0) - sums * (count + 1) / 2
    spread = np.maximum(count * (count**2 - 1) / 12, 1e-9)
    return (sums**2 / count + moments**2 / spread).sum(axis=1)  # type: ignore[no-any-return]


def _straight_parts(series: Floats, start: int) -> Iterator[slice]:
    """Of a series [frames, columns] with unit scatter, whose first frame has the number `start`."""
    series = series - series.mean(axis=0)
    before, after = _explained(series), _explained(series[::-1])[::-1]
    gained = before[:-1] + after[1:] - before[-1]
    if len(gained) and gained.max() > _CUT:
        cut = int(gained.argmax()) + 1
        yield from _straight_parts(series[:cut], start)
        yield from _straight_parts(series[cut:], start + cut)
    else:
        yield slice(start, start + len(series))


def _trend(series: Floats, scatter: Floats) -> Floats:
    """Each column's parabola, whose height, slope and bend are 0 unless they clearly are not."""
    line, time = np.zeros_like(series), np.arange(len(series)) - (len(series) - 1) / 2
    for shape in (np.ones(len(series)), time, time**2 - np.mean(time**2)):
        size = max(float(np.linalg.norm(shape)), 1e-9)
        along = shape @ series / size
        line += np.outer(shape / size, along * (np.abs(along) > _CLEAR * scatter))
    return line


def stretches(y: Floats) -> Iterator[tuple[slice, Levels]]:
    """Of frames [frames, n, values], none of them constant, that may have mean 0 and deviation 1.

    >>> y = np.random.default_rng(0).normal(size=(200, 128, 1))
    >>> y[150:] = 4 * y[150:] + 2
    >>> [(rows.stop, int(own.gain.mean().round())) for rows, own in stretches(y)]
    [(150, 1), (200, 4)]
    """
    count, n, values = y.shape
    means, powers = y.mean(axis=1), y.var(axis=1).mean(axis=1, keepdims=True)
    logs = np.log(powers) / 2
    # A median keeps steps, and drops a frame whose own bits or noise happen to stand out.
    steady_logs, steady_means = (median_filter(x, (5, 1), mode="nearest") for x in (logs, means))
    log_scatter = _scatter(np.diff(logs, axis=0), (2 * n * values) ** -0.5)
    mean_scatter = _scatter(np.diff(means, axis=0) / np.exp(steady_logs[1:]), n**-0.5)
    edges = np.linspace(0, count, -(-count * n // _STRETCH_BITS) + 1).astype(int).tolist()
    for first, end in pairwise(edges):
        for part in _straight_parts(steady_logs[first:end] / log_scatter, first):
            scatter = mean_scatter * np.exp(steady_logs[part].max())
            for rows in _straight_parts(steady_means[part] / scatter, part.start):
                centre = _trend(means[rows], scatter)
                power = powers[rows] + np.square(means[rows] - centre).mean(axis=1, keepdims=True)
                course = _trend(logs[rows] - logs[rows].mean(), log_scatter)
                height = np.log(np.mean(power / np.exp(2 * course))) / 2
                gain = np.exp(_trend(height + course, log_scatter))
                yield rows, Levels(gain[:, None], centre[:, None])
