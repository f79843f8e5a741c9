"""How the samples of a recording respond to its bits, measured by their correlation."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray
from torch import Tensor

from onn_polar.modulation.bpsk import BPSK

Floats: TypeAlias = NDArray[np.float64]

SURE = 6.0  # standard errors: chance reaches this once in 10^9 tries
REACH = 8  # the bits around its peak that count as the channel's own response
_CLEAR = 4.0  # standard errors by which a shift must improve a match


class Response(NamedTuple):
    """The correlation of the samples with the bits sent earlier, by lag."""

    lags: NDArray[Any]
    sizes: Floats  # in standard errors, of the value that has the largest

    @property
    def found(self) -> bool:
        return bool(self.sizes.max() > SURE)

    @property
    def peak(self) -> int:
        """The nearest of the highest peaks, of which a periodic pattern has many."""
        near = self.lags[self.sizes >= 0.8 * self.sizes.max()]
        return int(near[np.abs(near).argmin()])

    def at(self, lag: int) -> float:
        return float(self.sizes[self.lags == lag].sum())

    @property
    def delay(self) -> int:
        """The lag at which the response starts, or 0 if lag 0 is a part of it."""
        floor = max(self.sizes.max() / 4, SURE - 2)
        strong = self.lags[(np.abs(self.lags - self.peak) <= REACH) & (self.sizes >= floor)]
        return 0 if strong[0] <= 0 <= strong[-1] else int(strong[0])


def _standard(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    return centred / np.maximum(centred.std(axis=0), 1e-300)  # type: ignore[no-any-return]


def standard_samples(y: Tensor) -> Floats:
    """[bits, d], with impulses clipped, since one of them could drown all the rest."""
    values = y.flatten(0, 1).double().numpy()
    return _standard(values.clip(*np.quantile(values, [0.01, 0.99], axis=0)))


def symbols_of(bits: Tensor, transitions: bool) -> Floats:
    symbols = BPSK.symbols(bits).flatten().double().numpy()
    return _standard(symbols * np.roll(symbols, 1) if transitions else symbols)


def response_to(samples: Floats, symbols: Floats) -> Response:
    sums = np.abs(
        [scipy.signal.correlate(column, symbols, method="fft") for column in samples.T]
    ).max(axis=0)
    return Response(np.arange(1 - len(symbols), len(symbols)), sums / np.sqrt(len(symbols)))


class Look(NamedTuple):
    samples: Floats
    transitions: bool  # whether they respond to changes of the bit, rather than to the bit
    response: Response


def look_at(y: Tensor, bits: Tensor) -> Look:
    samples = standard_samples(y)
    plain, changes = (response_to(samples, symbols_of(bits, kind)) for kind in (False, True))
    transitions = bool(changes.sizes.max() > 2 * plain.sizes.max())
    return Look(samples, transitions, changes if transitions else plain)


def signature(samples: Floats, bits: Tensor, centre: int = 0, reach: int = REACH) -> Floats:
    """Signed correlations in standard errors, [bits or their changes, lags * d], in time order."""
    lags = range(centre - reach, centre + reach + 1)
    kinds = (symbols_of(bits, transitions) for transitions in (False, True))
    sums = np.array([[np.roll(symbols, lag) @ samples for lag in lags] for symbols in kinds])
    return sums.reshape(2, -1) / len(samples) ** 0.5  # type: ignore[no-any-return]


class Match(NamedTuple):
    shift: int  # in samples; 0 unless another clearly fits better
    likeness: float  # a cosine, at that shift


def compare(samples: Floats, bits: Tensor, like: Floats, near: int, width: int) -> Match:
    """The shift, about `near` bits, at which the signature is most like another one.

    A sample is `width` real values.
    """
    near, values, span = near * (abs(near) > REACH // 2), samples.shape[1], like.shape[1]
    wide = signature(samples, bits, near, 2 * REACH)
    shifts = {
        (start + (near - REACH) * values) // width: wide[:, start : start + span]
        for start in range(0, wide.shape[1] - span + 1, width)
    }
    scores = {shift: float((own * like).sum()) for shift, own in shifts.items()}
    best = max(scores, key=lambda shift: abs(scores[shift]))
    # Noise adds 1 to the square of each entry.
    sizes = [
        max(np.square(each).sum() - each.size, SURE**2) ** 0.5 for each in (shifts[best], like)
    ]
    if 0 in scores and abs(scores[best]) - abs(scores[0]) < _CLEAR * max(sizes):
        best = 0
    return Match(best, scores[best] / (sizes[0] * sizes[1]))
