"""How a link answers one symbol. A checkpoint keeps that, and later captures are aligned to it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from onn_polar.sync.samples import Values, filtered

REACH = 16  # symbols on either side
_TAPS = 2 * (2 * REACH + 1)
_NARROW = 0.55  # cycles a symbol, below which one value a symbol holds all of a signal
_EXCESS = 0.005  # the share of energy above that which is worth a second value
_FINE = 32


def fitted_response(values: Values, symbols: Values) -> tuple[Values, complex]:
    """The least-squares taps from symbols to two values for each, and the values' offset."""
    windows = sliding_window_view(np.pad(symbols, REACH), 2 * REACH + 1)[REACH:-REACH, ::-1]
    inputs = np.column_stack([windows, np.ones(len(windows))])
    moments = inputs.conj().T @ inputs + 1e-6 * len(inputs) * np.eye(inputs.shape[1])
    fitted = np.linalg.solve(moments, inputs.conj().T @ values.reshape(-1, 2)[REACH:-REACH])
    return fitted[:-1].ravel(), fitted[-1].mean()


def peak_of(response: Values) -> tuple[float, complex]:
    """By how many symbols its largest value comes late, and that value."""
    fine = scipy.signal.resample(response, _FINE * len(response))
    place = int(np.abs(fine).argmax())
    return place / (2 * _FINE) - REACH, fine[place]


def values_needed(response: Values) -> int:
    power = np.abs(np.fft.fft(response, 1024)) ** 2
    return (
        2 if power[np.abs(np.fft.fftfreq(1024, 0.5)) > _NARROW].sum() > _EXCESS * power.sum() else 1
    )


def cutoff(per_symbol: int) -> float:
    """In cycles a symbol, of the filter before so many samples are taken of each."""
    return max(_NARROW, per_symbol / 2)


class Template(NamedTuple):
    """A detector's values are about `offset + gain * (response * symbols)`."""

    response: tuple[complex, ...]  # two taps a symbol, of mean power 1 under random symbols
    gain: float
    offset: complex
    per_symbol: int  # the samples that the detector takes
    ratio: float  # the samples a symbol in the recording that it was trained on
    symbol_rate: float | None  # in a second, if a file said so
    is_resampled: bool  # whether that recording had to be

    @classmethod
    def of(cls, response: Values, offset: complex, *rest: Any) -> Self:
        gain = float(np.linalg.norm(response)) / 2**0.5 or 1.0
        return cls(tuple((response / gain).tolist()), gain, offset, *rest)

    def expected(self, symbols: Values) -> Values:
        """Two values for each symbol, at a gain of 1. Symbols that are not known may be 0."""
        spaced = np.zeros(2 * len(symbols), symbols.dtype)
        spaced[::2] = symbols
        return filtered(spaced, np.array(self.response))[2 * REACH :][: len(spaced)]

    def against(self, other: "Template") -> tuple[float, complex]:
        """By how many symbols its response comes later, and their complex cosine at that shift."""
        shift, peak = peak_of(np.correlate(self.response, other.response, "same"))
        return shift - 0.5, peak / 2

    @property
    def is_complex(self) -> bool:
        return isinstance(self.response[0], complex)

    def saved(self) -> dict[str, Any]:
        """As plain values, with complex numbers as their two parts in turn."""
        numbers = np.array([*self.response, self.offset]).view(float).tolist()
        rest = {name: np.array(getattr(self, name)).item() for name in ("gain", *self._fields[3:])}
        return {"response": numbers, **rest}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        numbers = np.array(saved["response"], float)
        *response, offset = (
            numbers.view(complex) if len(numbers) > _TAPS + 1 else numbers
        ).tolist()
        template = cls(tuple(response), saved["gain"], offset, *(saved[n] for n in cls._fields[3:]))
        sizes = template.gain, template.per_symbol, template.ratio, template.symbol_rate or 1
        if len(response) != _TAPS or not np.isfinite([*numbers, *sizes]).all() or min(sizes) <= 0:
            raise ValueError("its template is out of range")
        return template
