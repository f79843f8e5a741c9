"""Whether the bits of a recording line up with its samples, and what is wrong if not."""

import logging
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.coding.polar import PolarCode, bit_reversal
from onn_polar.coding.systematic import systematic_messages
from onn_polar.errors import InputError
from onn_polar.link.correlation import (
    REACH,
    SURE,
    Floats,
    Match,
    Response,
    compare,
    response_to,
    signature,
    standard_samples,
    symbols_of,
)

log = logging.getLogger(__name__)

# From (first, count) to values [count, n, d] and bits [count, n], with the user's timing applied.
Stretch: TypeAlias = Callable[[int, int], tuple[Tensor, Tensor]]

STRETCH_BITS = 2**17  # looked at in one place, which is also the longest delay found
_PLACES = 5
_HARMLESS = 2  # a delay that a net's window covers, at a small loss at the end of each frame
_ALIKE = 0.6  # the cosine of a phase error of 53 degrees


class Timing(NamedTuple):
    """What the user said, by settings whose names start with `prefix`."""

    delay: int | None
    offset: int
    width: int  # the real values in one sample: 2 if it is complex
    prefix: str


class _Look(NamedTuple):
    samples: Floats
    bits: Tensor
    transitions: bool
    response: Response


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


def _other_conventions(code: Code, bits: Tensor) -> Iterator[tuple[str, Tensor]]:
    messages, rest = code.split(bits)
    if isinstance(code, PolarCode):
        yield "the other bit order (`bit_reversed`)", bits[:, list(bit_reversal(code.n))]
    if code.is_plain and not rest.any():
        systematic = code.encode(systematic_messages(code, messages))
        yield "systematic encoding (give the codewords as the bits sent)", systematic
        for method in ("ga", "5g", "rm"):
            try:
                other = PolarCode.construct(code.n, code.k, method, bit_reversed=code.bit_reversed)
            except InputError:
                continue
            yield f"the {method} construction", other.encode(messages)


def _mismatch(code: Code, samples: Floats, bits: Tensor, finding: str) -> InputError:
    size = response_to(samples, symbols_of(bits, False)).sizes.max()
    sizes = {
        name: response_to(samples, symbols_of(other, False)).sizes.max()
        for name, other in _other_conventions(code, bits)
    }
    best = max(sizes, key=lambda name: sizes[name], default=None)
    variant = "RNTI" if "rnti" in code.parameters else "bit order"
    cause = (
        f"They fit {best}."
        if best and sizes[best] > max(SURE, 1.02 * size)
        else f"Check that the two files belong together, and the code and its {variant}."
    )
    return InputError(f"the bits do not line up with the samples: {finding}. {cause}")


def _check_delay(found: int, timing: Timing) -> None:
    total = found + (timing.delay or 0)
    message = (
        f"the samples {'lag' if total >= 0 else 'lead'} the bits by a delay of {abs(total):,} "
        f"bit period{'s' * (abs(total) != 1)}; give `{timing.prefix}delay={total}`"
    )
    if abs(found) > (_HARMLESS if timing.delay is None else REACH):
        raise InputError(f"the bits do not line up with the samples: {message}.")
    if found:
        log.warning("%s, unless that is the channel's own.", message)


def _check_as_trained(match: Match, values: int, timing: Timing) -> None:
    """A trained decoder needs the timing of its own recording, whatever that was."""
    per_bit, prefix = values // timing.width, timing.prefix
    delay, offset = divmod((timing.delay or 0) * per_bit + timing.offset + match.shift, per_bit)
    message = (
        f"the samples come {abs(match.shift):,} {'later' if match.shift > 0 else 'earlier'} than "
        f"in the training recording; give `{prefix}delay={delay}`"
        + f" and `{prefix}offset={offset}`"
        * bool(offset or timing.offset)
    )
    if abs(match.shift) >= per_bit:
        raise InputError(f"the bits do not line up with the samples: {message}.")
    if match.shift:
        log.warning("%s.", message)
    if match.likeness < _ALIKE:
        log.warning(
            "the samples do not follow the bits as they did in the training recording. Has the "
            + ("sign changed?" if match.likeness < -_ALIKE else "carrier phase or channel changed?")
        )


def _check_steady(
    stretch: Stretch, frames: int, size: int, transitions: bool, timing: Timing
) -> None:
    """Compare stretches of `size` frames, all through the recording, with the first."""

    def look(first: int) -> tuple[Floats, Tensor, Response]:
        y, bits = stretch(first, size)
        samples = standard_samples(y)
        return samples, bits, response_to(samples, symbols_of(bits, transitions))

    samples, bits, start = look(0)
    like = signature(samples, bits)

    def change(first: int) -> str:
        samples, bits, later = look(first)
        moved = compare(samples, bits, like, later.peak - start.peak, timing.width).shift
        if later.found and moved:
            return f"the samples slip by {moved:,}"
        return "they stop doing so" * (later.at(start.peak) < start.at(start.peak) / 4)

    places = np.linspace(0, frames - size, _PLACES).astype(int).tolist()
    for good, bad in pairwise(places):
        if finding := change(bad):
            first = good + bisect(range(good, bad), False, key=lambda at: bool(change(at)))
            raise InputError(
                f"the bits line up with the samples at the start, but between frames {first:,} "
                f"and {first + size:,} {finding}. Were samples or frames dropped? "
                f"`{timing.prefix}frames` keeps the first ones only."
            )


def _first_look(code: Code, stretch: Stretch, frames: int) -> _Look:
    y, bits = stretch(0, min(frames, STRETCH_BITS // code.n))
    samples = standard_samples(y)
    plain, changes = (response_to(samples, symbols_of(bits, kind)) for kind in (False, True))
    transitions = bool(changes.sizes.max() > 2 * plain.sizes.max())
    return _Look(samples, bits, transitions, changes if transitions else plain)


def are_related(code: Code, stretch: Stretch, frames: int) -> bool:
    """Whether the samples follow the bits at any delay."""
    return frames > 0 and _first_look(code, stretch, frames).response.found


def check_alignment(
    code: Code, stretch: Stretch, frames: int, timing: Timing, trained: Sequence[float] = ()
) -> list[float]:
    """Refuse a recording whose samples do not follow its bits, at its start or further on.

    A channel may also respond to changes of the bit alone. The result is the recording's
    signature, and `trained` is that of the one on which the decoder was trained, if any.
    """
    samples, bits, transitions, response = _first_look(code, stretch, frames)
    count, own = len(bits), signature(samples, bits)
    if not response.found:
        finding = f"in the first {count:,} frames they are uncorrelated at every delay"
        raise _mismatch(code, samples, bits, finding)
    if len(trained) == own.size:
        like = np.reshape(trained, own.shape)
        _check_as_trained(
            compare(samples, bits, like, response.delay, timing.width), samples.shape[1], timing
        )
    else:
        _check_delay(response.delay, timing)
    if abs(response.peak) < code.n // 2:
        deaf = _deaf_positions(samples, symbols_of(bits, transitions), code.n, response.peak)
        if deaf >= max(2, code.n // 32):
            finding = f"at {deaf} of a frame's {code.n} positions they are unrelated"
            raise _mismatch(code, samples, bits, finding)
    # Each place is just long enough to be sure of a response like the first one's.
    enough = int(count * (3 * SURE / response.at(response.peak)) ** 2) + 1
    _check_steady(stretch, frames, min(count, max(enough, count // 16)), transitions, timing)
    return [round(float(value), 2) for value in own.ravel()]
