"""Whether the bits of a recording line up with its samples, and what is wrong if not."""

from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.coding.polar import PolarCode, bit_reversal
from onn_polar.coding.systematic import systematic_messages
from onn_polar.errors import InputError
from onn_polar.inspection.evidence import Evidence, Finding
from onn_polar.link.correlation import (
    REACH,
    SURE,
    Floats,
    Match,
    Response,
    compare,
    look_at,
    response_to,
    signature,
    standard_samples,
    symbols_of,
)
from onn_polar.link.recording import Recording

_MISALIGNED = "the bits do not line up with the samples"
_PLACES = 5
_HARMLESS = 2  # a delay that a net's window covers, at a small loss at the end of each frame
_ALIKE = 0.6  # the cosine of a phase error of 53 degrees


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


def _mismatch(code: Code, samples: Floats, bits: Tensor, symptom: str) -> Finding:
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
    return Finding(f"{_MISALIGNED}: {symptom}. {cause}", is_refusal=True)


def _timing(advice: str, is_refusal: bool, doubt: str = "") -> Finding:
    return Finding(f"{_MISALIGNED}: {advice}." if is_refusal else f"{advice}{doubt}.", is_refusal)


def _check_delay(found: int, given: int | None) -> Iterator[Finding]:
    if found:
        total = found + (given or 0)
        yield _timing(
            f"the samples {'lag' if total >= 0 else 'lead'} the bits by a delay of {abs(total):,} "
            f"bit {'period' if abs(total) == 1 else 'periods'}; give `data.delay={total}`",
            abs(found) > (_HARMLESS if given is None else REACH),
            ", unless that is the channel's own",
        )


def _check_as_trained(match: Match, recording: Recording) -> Iterator[Finding]:
    """A trained decoder needs the timing of its own recording, whatever that was."""
    per_bit, given = recording.values // recording.width, recording.placement
    delay, offset = divmod((given.delay or 0) * per_bit + given.offset + match.shift, per_bit)
    if match.shift:
        also = f" and `data.offset={offset}`" if offset or given.offset else ""
        yield _timing(
            f"the samples come {abs(match.shift):,} {'later' if match.shift > 0 else 'earlier'} "
            f"than in the training recording; give `data.delay={delay}`{also}",
            abs(match.shift) >= per_bit,
        )
    if match.likeness < _ALIKE:
        yield Finding(
            "the samples do not follow the bits as they did in the training recording. Has the "
            + ("sign changed?" if match.likeness < -_ALIKE else "carrier phase or channel changed?")
        )


def _check_steady(recording: Recording, size: int, transitions: bool) -> Iterator[Finding]:
    """Compare stretches of `size` frames, all through the recording, with the first."""

    def look(first: int) -> tuple[Floats, Tensor, Response]:
        y, bits = recording.stretch(first, size)
        samples = standard_samples(y)
        return samples, bits, response_to(samples, symbols_of(bits, transitions))

    samples, bits, start = look(0)
    like = signature(samples, bits)

    def change(first: int) -> str | None:
        samples, bits, later = look(first)
        moved = compare(samples, bits, like, later.peak - start.peak, recording.width).shift
        if later.found and moved:
            return f"the samples slip by {moved:,}"
        return "they stop doing so" if later.at(start.peak) < start.at(start.peak) / 4 else None

    places = np.linspace(0, len(recording) - size, _PLACES).astype(int).tolist()
    for good, bad in pairwise(places):
        if symptom := change(bad):
            first = good + bisect(range(good, bad), False, key=lambda at: bool(change(at)))
            yield Finding(
                f"the bits line up with the samples at the start, but between frames {first:,} "
                f"and {first + size:,} {symptom}. Were samples or frames dropped? "
                "`data.frames` keeps the first ones only.",
                is_refusal=True,
            )


def _misalignments(recording: Recording, trained: tuple[float, ...]) -> Iterator[Finding]:
    code, (y, bits) = recording.code, recording.opening()
    count, (samples, transitions, response) = len(bits), look_at(y, bits)
    if not response.found:
        symptom = f"in the first {count:,} frames they are uncorrelated at every delay"
        yield _mismatch(code, samples, bits, symptom)
    if len(trained) == len(recording.signature):
        like = np.reshape(trained, (2, -1))
        match = compare(samples, bits, like, response.delay, recording.width)
        yield from _check_as_trained(match, recording)
    else:
        yield from _check_delay(response.delay, recording.placement.delay)
    if abs(response.peak) < code.n // 2:
        deaf = _deaf_positions(samples, symbols_of(bits, transitions), code.n, response.peak)
        if deaf >= max(2, code.n // 32):
            symptom = f"at {deaf} of a frame's {code.n} positions they are unrelated"
            yield _mismatch(code, samples, bits, symptom)
    # Each place is just long enough to be sure of a response like the first one's.
    enough = int(count * (3 * SURE / response.at(response.peak)) ** 2) + 1
    yield from _check_steady(recording, min(count, max(enough, count // 16)), transitions)


def check_alignment(evidence: Evidence) -> Iterator[Finding]:
    """Refuse a recording whose samples do not follow its bits, at its start or further on."""
    if not (recording := evidence.recording):
        return
    capture = recording.capture
    is_usual = capture.sample_count == capture.bit_count and recording.values == 1
    for text, is_refusal in _misalignments(recording, evidence.trained.signature):
        if is_refusal and not is_usual:
            text += f" {recording.sizes}, taken as {recording.values} real for each."
        yield Finding(text, is_refusal)
