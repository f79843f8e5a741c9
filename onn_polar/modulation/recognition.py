"""Reading the modulation and the bits from symbols or a waveform that was sent, at any scale."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy
import torch
from numpy.typing import NDArray

from onn_polar.modulation.base import Modulation, parts
from onn_polar.modulation.pulses import MAX_SAMPLES, REACH, ROLL_OFF, root_raised_cosine

Values: TypeAlias = NDArray[Any]
Read: TypeAlias = Callable[[int, int], Values]  # so many values from a place, or those there are

_JUDGED = 2048  # symbols
_ROLL_OFFS = (ROLL_OFF, 0.25, 0.5, 0.2, 0.15, 0.1, 1.0)
_TOLERANCE = 0.08  # of the distance between two levels, which nearly all values must keep to
_PIECE = 2**18


class Sampling(NamedTuple):
    """Symbol i is at value `first + i * per_symbol`, after the matched filter of any `roll_off`."""

    first: int
    per_symbol: int = 1
    roll_off: float | None = None

    def values(self, read: Read, total: int, start: int, count: int) -> Values:
        """At so many values from `start`. The waveform is taken to be a loop, as `probe`'s is."""
        if self.roll_off is None:
            return read(start, count)
        reach, count = REACH * self.per_symbol, min(count, total - start)
        before, after = max(0, reach - start), max(0, start + count + reach - total)
        middle = read(start - reach + before, count + 2 * reach - before)
        looped = np.concatenate([read(max(0, total - before), before), middle, read(0, after)])
        taps = root_raised_cosine(self.per_symbol, self.roll_off)
        return np.asarray(scipy.signal.oaconvolve(looped, taps, "valid"))


class Reading(NamedTuple):
    modulation: Modulation
    sampling: Sampling
    centre: complex
    scale: float

    def symbols(self, read: Read, total: int, end: int) -> Iterator[Values]:
        """Those before value `end`, at unit energy."""
        step = self.sampling.per_symbol
        for start in range(self.sampling.first, end, _PIECE * step):
            values = self.sampling.values(read, total, start, min(_PIECE * step, end - start))
            yield (values[::step] - self.centre) / self.scale


def nearest(modulation: Modulation, symbols: Values) -> tuple[Values, Values]:
    """The bits of the nearest symbols, and how far those are, in steps between levels."""
    given = torch.from_numpy(np.ascontiguousarray(symbols))
    bits, levels = modulation.nearest(given), modulation.levels
    misses = parts(given - modulation.symbols(bits)).abs().amax(dim=1)
    return bits.numpy(), (misses / (2 * levels.abs().min())).numpy()


def _fitted(
    values: Values, modulations: Sequence[Modulation], sampling: Sampling
) -> Reading | None:
    """The outer levels show the centre and the scale, and the decisions then refine both."""
    values = values[len(values) // 64 : len(values) - len(values) // 64]
    if len(values) < 8:
        return None
    axes = values[:, None].view(values.real.dtype)
    low, high = np.quantile(axes, [0.02, 0.98], axis=0)
    centre = ((low + high) / 2).astype(axes.dtype).view(values.dtype)[0]
    for modulation in (each for each in modulations if each.axes == axes.shape[1]):
        if not (scale := float(np.mean(high - low) / 2 / modulation.levels.max())):
            return None
        bits = torch.from_numpy(nearest(modulation, (values - centre) / scale)[0])
        points = modulation.symbols(bits).numpy()
        scale = float(np.vdot(points, values - centre).real / np.vdot(points, points).real)
        misses = nearest(modulation, (values - centre) / scale)[1]
        is_used = 2 * len(np.unique(points)) > min(1 << modulation.bits, len(points) // 4)
        if is_used and np.quantile(misses, 0.95) < _TOLERANCE:
            return Reading(modulation, sampling, centre, scale)
    return None


def recognised(
    read: Read, total: int, signal: range, modulations: Sequence[Modulation]
) -> Reading | None:
    """Of `total` values, of which `signal` are not silent.

    They may be symbols, rectangular or Nyquist pulses, or root-raised-cosine ones.
    """
    opening = read(signal.start, min(len(signal), _JUDGED * MAX_SAMPLES))
    steps = np.abs(np.diff(opening))
    changes = np.flatnonzero(steps > 0.04 * steps.max(initial=0))
    held = max(1, int(np.gcd.reduce(np.diff(changes))))  # the length of rectangular pulses
    if held <= MAX_SAMPLES and (
        found := _fitted(opening[::held], modulations, Sampling(signal.start, held))
    ):
        return found
    for roll_off, size in product((None, *_ROLL_OFFS), range(2, MAX_SAMPLES + 1)):
        sampling = Sampling(signal.start, size, roll_off)
        values = sampling.values(read, total, signal.start, min(len(signal), _JUDGED * size))
        by_phase = values[: len(values) // size * size].reshape(-1, size)
        if len(by_phase) < 64:
            continue
        # Between the symbols, several of them add up to something more like a Gaussian.
        powers = np.abs(by_phase - by_phase.mean()) ** 2
        phase = int(((powers**2).mean(axis=0) / (powers.mean(axis=0) ** 2 + 1e-300)).argmin())
        sampling = sampling._replace(first=signal.start + phase)
        if found := _fitted(by_phase[:, phase], modulations, sampling):
            return found
    return None
