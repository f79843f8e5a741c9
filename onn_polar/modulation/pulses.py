"""Root-raised-cosine pulses, for waveforms with several samples a symbol."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

ROLL_OFF = 0.35
REACH = 12  # symbols on either side of a pulse's peak
MAX_SAMPLES = 64  # a symbol


def root_raised_cosine(per_symbol: int, roll_off: float = ROLL_OFF) -> NDArray[np.float64]:
    """Taps that give symbols of unit energy a waveform of unit power.

    >>> taps = root_raised_cosine(4)
    >>> abs(np.convolve(taps, taps)[len(taps) - 1 :: 4][:3] / 4).round(3).tolist()
    [1.0, 0.0, 0.0]
    """
    if per_symbol == 1:
        return np.pad([1.0], REACH)
    size = 64 * REACH * per_symbol
    edge = (np.fft.rfftfreq(size, 1 / per_symbol) - 0.5) / roll_off + 0.5
    pulse = np.fft.irfft(np.cos(np.pi / 2 * edge.clip(0, 1)), size)
    taps = np.roll(pulse, REACH * per_symbol)[: 2 * REACH * per_symbol + 1]
    return np.asarray(taps * np.sqrt(per_symbol) / np.linalg.norm(taps))


def shaped(runs: Iterable[NDArray[Any]], per_symbol: int) -> Iterator[NDArray[Any]]:
    """The waveform of all but the first and last `REACH` symbols, each peak at its first sample."""
    taps, held = root_raised_cosine(per_symbol), None
    for run in runs:
        held = run if held is None else np.concatenate([held[-2 * REACH :], run])
        waveform = scipy.signal.upfirdn(taps, held, per_symbol)
        yield waveform[2 * REACH * per_symbol : len(held) * per_symbol].astype(run.dtype)
