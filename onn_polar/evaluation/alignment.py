"""Whether the bits of a recording line up with its samples, judged by their correlation."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.signal import correlate
from torch import Tensor

from onn_polar.coding.code import PolarCode, bit_reversal
from onn_polar.coding.systematic import systematic_messages
from onn_polar.errors import InputError

log = logging.getLogger(__name__)

Floats: TypeAlias = NDArray[np.float64]

_STRETCH_BITS = 2**17  # looked at in one place, which is also the longest delay found
_PLACES = 5
_SURE = 6.0  # standard errors: chance reaches this once in 10^9 tries
_REACH = 8  # the bits around its peak that count as the channel's own response
_HARMLESS = 2  # a delay that a net's window covers, at a small loss at the end of each frame


class _Response(NamedTuple):
    """The correlation of the samples with the bits sent earlier, by lag."""

    lags: NDArray[Any]
    sizes: Floats  # in standard errors, of the value that has the largest

    @property
    def found(self) -> bool:
        return bool(self.sizes.max() > _SURE)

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
        floor = max(self.sizes.max() / 4, _SURE - 2)
        strong = self.lags[(np.abs(self.lags - self.peak) <= _REACH) & (self.sizes >= floor)]
        return 0 if strong[0] <= 0 <= strong[-1] else int(strong[0])


def _standard(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    return centred / np.maximum(centred.std(axis=0), 1e-300)  # type: ignore[no-any-return]


def _samples(y: Tensor) -> Floats:
    """[bits, d], with impulses clipped, since one of them could drown all the rest."""
    values = y.flatten(0, 1).double().numpy()
    return _standard(values.clip(*np.quantile(values, [0.01, 0.99], axis=0)))


def _symbols(bits: Tensor, transitions: bool) -> Floats:
    symbols = 1.0 - 2 * bits.flatten().double().numpy()
    return _standard(symbols * np.roll(symbols, 1) if transitions else symbols)


def _response(samples: Floats, symbols: Floats) -> _Response:
    sums = np.abs([correlate(column, symbols, method="fft") for column in samples.T]).max(axis=0)
    return _Response(np.arange(1 - len(symbols), len(symbols)), sums / np.sqrt(len(symbols)))


def _deaf_positions(samples: Floats, symbols: Floats, n: int, lag: int) -> int:
    """At how many positions of the frame the samples clearly do not follow the bits.

    One filter is fitted for all positions, and then each position's gain on its output.
    """
    near = np.stack([np.roll(symbols, lag + offset) for offset in range(-4, 5)], axis=1)
    fitted = near @ np.linalg.lstsq(near, samples, rcond=1e-6)[0]
    best = fitted.var(axis=0).argmax()
    # The first positions hear what came before the frame, which need not be the previous one.
    y, expected = (part[:, best].reshape(-1, n)[:, min(4, n // 2) :] for part in (samples, fitted))
    power = np.square(expected).sum(axis=0) + 1e-12
    gains, slack = (y * expected).sum(axis=0) / power, 3 / np.sqrt(power)
    typical = np.sort(gains - slack)[-len(gains) // 32 :].mean()
    return int((gains + slack < typical / 2).sum())


def _other_conventions(code: PolarCode, bits: Tensor) -> Iterator[tuple[str, Tensor]]:
    messages, rest = code.split(bits)
    yield "the other bit order (`bit_reversed`)", bits[:, list(bit_reversal(code.n))]
    if not rest.any():
        systematic = code.encode(systematic_messages(code, messages))
        yield "systematic encoding (give the codewords as the bits sent)", systematic
        for method in ("ga", "5g", "rm"):
            try:
                other = PolarCode.construct(code.n, code.k, method, bit_reversed=code.bit_reversed)
            except InputError:
                continue
            yield f"the {method} construction", other.encode(messages)


def _mismatch(code: PolarCode, samples: Floats, bits: Tensor, finding: str) -> InputError:
    size = _response(samples, _symbols(bits, False)).sizes.max()
    sizes = {
        name: _response(samples, _symbols(other, False)).sizes.max()
        for name, other in _other_conventions(code, bits)
    }
    best = max(sizes, key=lambda name: sizes[name])
    cause = (
        f"They fit {best}."
        if sizes[best] > max(_SURE, 1.02 * size)
        else "Check that the two files belong together, and the code and its bit order."
    )
    return InputError(f"the bits do not line up with the samples: {finding}. {cause}")


def _check_delay(found: int, given: int | None, prefix: str) -> None:
    total = found + (given or 0)
    message = (
        f"the samples {'lag' if total >= 0 else 'lead'} the bits by a delay of {abs(total):,} "
        f"bit period{'s' * (abs(total) != 1)}; give `{prefix}delay={total}`"
    )
    if abs(found) > (_HARMLESS if given is None else _REACH):
        raise InputError(f"the bits do not line up with the samples: {message}.")
    if found:
        log.warning("%s, unless that is the channel's own.", message)


def check_alignment(
    code: PolarCode,
    stretch: Callable[[int, int], tuple[Tensor, Tensor]],
    frames: int,
    delay: int | None,
    prefix: str,
) -> None:
    """Refuse a recording whose samples do not follow its bits, at its start or further on.

    `stretch(first, count)` gives values [count, n, d] and bits [count, n], with the user's `delay`
    already applied. A channel may also respond to changes of the bit alone.
    """
    count = min(frames, _STRETCH_BITS // code.n)
    y, bits = stretch(0, count)
    samples = _samples(y)
    responses = {kind: _response(samples, _symbols(bits, kind)) for kind in (False, True)}
    transitions = bool(responses[True].sizes.max() > 2 * responses[False].sizes.max())
    response = responses[transitions]
    if not response.found:
        finding = f"in the first {count:,} frames they are uncorrelated at every delay"
        raise _mismatch(code, samples, bits, finding)
    _check_delay(response.delay, delay, prefix)
    if abs(response.peak) < code.n // 2:
        deaf = _deaf_positions(samples, _symbols(bits, transitions), code.n, response.peak)
        if deaf >= max(2, code.n // 32):
            finding = f"at {deaf} of a frame's {code.n} positions they are unrelated"
            raise _mismatch(code, samples, bits, finding)

    # Each place is just long enough to be sure of a response like the first one's.
    per_frame = response.at(response.peak) / count**0.5
    short = min(count, max(int((3 * _SURE / per_frame) ** 2) + 1, count // 16))
    for first in torch.linspace(0, frames - short, _PLACES, dtype=torch.float64).long().tolist():
        y, bits = stretch(first, short)
        later = _response(_samples(y), _symbols(bits, transitions))
        if later.at(response.peak) < per_frame * short**0.5 / 4 or abs(later.delay) > _REACH:
            moved = later.peak - response.peak
            raise InputError(
                f"the bits line up with the samples at the start, but not at frame {first + 1:,}"
                + f", where the delay has changed by {moved:,}" * bool(later.found and moved)
                + f". Were samples or frames dropped? `{prefix}frames` keeps the first ones only."
            )


def linear_complexity(bits: list[int]) -> int:
    """The length of the shortest shift register that makes these bits (Berlekamp and Massey).

    >>> linear_complexity([0, 0, 1, 0, 1, 1, 1] * 4)
    3
    """
    taps, before, length, gap, recent = 1, 1, 0, 1, 0
    for seen, bit in enumerate(bits):
        recent = recent << 1 | bit
        if (taps & recent).bit_count() & 1:
            taps, old = taps ^ before << gap, taps
            if 2 * length <= seen:
                before, length, gap = old, seen + 1 - length, 0
        gap += 1
    return length
