"""Whether the bits of a recording line up with its samples, and what is wrong if not."""

import logging
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np
from torch import Tensor

from onn_polar.channels.registry import as_channel
from onn_polar.coding.base import Code
from onn_polar.coding.polar import STAGES, PolarCode, bit_reversal
from onn_polar.coding.systematic import systematic_messages
from onn_polar.errors import InputError
from onn_polar.inspection.evidence import Evidence, Finding
from onn_polar.link.correlation import (
    REACH,
    SURE,
    Floats,
    Look,
    Match,
    Response,
    compare,
    look_at,
    response_to,
    signature,
    standard_samples,
    symbols_of,
)
from onn_polar.link.frames import TrainingRecord
from onn_polar.link.recording import Recording
from onn_polar.link.simulated import Link
from onn_polar.seeds import Stream, random_source

log = logging.getLogger(__name__)

_MISALIGNED = "the bits do not line up with the samples"
_PLACES = 5
_MODULATION_SYMBOLS = 2**12
_MODULATIONS = {2: "PAM4 or QPSK", 3: "PAM8", 4: "16-QAM", 6: "64-QAM"}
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
        if code.stages == 1:
            yield "the other bit order (`bit_reversed`)", bits[:, list(bit_reversal(code.n))]
        in_order = bits[:, code.blocks[0].sent.argsort()]
        for stages in (s for s in STAGES if s <= code.n and s != code.stages):
            yield f"`stages={stages}`", in_order.unflatten(1, (stages, -1)).mT.flatten(1)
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
        for name, other in (_other_conventions(code, bits) if code.modulation.bits == 1 else ())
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


def _expected(trained: TrainingRecord, recording: Recording) -> Floats | None:
    """The signature of the frames that a decoder was trained on, if it can be compared."""
    like = np.array(trained.signature)
    if trained.channel and trained.ebno_db:
        code = PolarCode(64, range(64)).sent_as(recording.code.modulation)
        link = Link(code, as_channel(trained.channel))
        y, messages, _ = link.draw(256, trained.ebno_db[1], random_source(0, Stream.PROBE))
        signs = code.encode(messages)[:, :: code.modulation.bits]
        like = signature(standard_samples(y.view(256, code.symbols, -1)), signs)
    return like.reshape(2, -1) if like.size == len(recording.signature) else None


def _as_trained(recording: Recording, look: Look, like: Floats) -> tuple[Match, int, int]:
    """How it differs from the training frames, and the delay and offset that undo the shift."""
    match = compare(
        look.samples, recording.opening()[1], like, look.response.delay, recording.width
    )
    per_symbol, given = recording.values // recording.width, recording.placement
    return match, *divmod((given.delay or 0) * per_symbol + given.offset + match.shift, per_symbol)


def _lag(delay: int) -> str:
    periods = f"{abs(delay):,} {'symbol' if abs(delay) == 1 else 'symbols'}"
    return f"the samples {'lag' if delay >= 0 else 'lead'} the bits by a delay of {periods}"


def _shifted(shift: int) -> str:
    return f"the samples come {abs(shift):,} {'later' if shift > 0 else 'earlier'} than in training"


def realigned(recording: Recording, trained: TrainingRecord) -> Recording:
    """With the timing and sign that a decoder was trained on, or for a new one without a delay.

    A delay or offset that the user gave is kept.
    """
    look, given = look_at(*recording.opening()), recording.placement
    if not look.response.found:
        return recording
    is_open = recording.capture.template or (given.delay is None and not given.offset)
    if (like := _expected(trained, recording)) is None:
        if given.delay is None and abs(delay := look.response.delay) > _HARMLESS:
            log.info("%s, so `data.delay=%d` is used.", _lag(delay), delay)
            return recording.placed(delay=delay)
        return recording
    match, delay, offset = _as_trained(recording, look, like)
    if match.shift and is_open:
        used = f"`data.delay={delay}`" + (f" with `data.offset={offset}`" if offset else "")
        log.info("%s, so %s is used.", _shifted(match.shift), used)
        recording = recording.placed(delay=delay, offset=offset)
    if match.likeness < -_ALIKE:
        log.info("the samples have the opposite sign to those of training, so it is changed.")
        recording = recording.placed(is_inverted=not given.is_inverted)
    return recording


def _check_delay(found: int, given: int | None) -> Iterator[Finding]:
    if found:
        total = found + (given or 0)
        yield _timing(
            f"{_lag(total)}; give `data.delay={total}`",
            abs(found) > REACH,
            ", unless that is the channel's own",
        )


def _check_as_trained(recording: Recording, look: Look, like: Floats) -> Iterator[Finding]:
    match, delay, offset = _as_trained(recording, look, like)
    if match.shift and not recording.capture.template:
        also = f" and `data.offset={offset}`" if offset or recording.placement.offset else ""
        is_whole_bit = abs(match.shift) >= recording.values // recording.width
        yield _timing(f"{_shifted(match.shift)}; give `data.delay={delay}`{also}", is_whole_bit)
    if match.likeness < _ALIKE:
        yield Finding(
            "the samples do not follow the bits as they did in training. "
            "Has the carrier phase or the channel changed?"
        )


def _bits_per_symbol(recording: Recording) -> int | None:
    """Under PAM or QAM a symbol's samples follow its first bit, and not its last."""
    y, bits = recording.opening()
    stream, sent = y.reshape(1, -1, recording.width), bits.flatten()

    def follows(sample: int, bit: int, step: int, size: int) -> float:
        count = min(stream.shape[1] // step, len(sent) // size, _MODULATION_SYMBOLS)
        if count < 64:
            return 0.0
        samples = standard_samples(stream[:, sample::step][:, :count])
        return float(response_to(samples, symbols_of(sent[bit::size][:count], False)).sizes.max())

    for sizes in product((1, 2, 3, 4, 8), _MODULATIONS):
        step, size = sizes
        is_led = all(follows(sample, 0, *sizes) > 2 * SURE for sample in {0, step // 2})
        if is_led and follows(0, size - 1, *sizes) < SURE > follows(step - 1, size - 1, *sizes):
            return size
    return None


def _check_steady(recording: Recording, size: int, transitions: bool) -> Iterator[Finding]:
    """Compare stretches of `size` frames, all through the recording, with the first."""

    def look(first: int) -> tuple[Floats, Tensor, Response]:
        y, bits = recording.signs(first, size)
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


def _misalignments(recording: Recording, trained: TrainingRecord) -> Iterator[Finding]:
    code, (y, bits) = recording.code, recording.opening()
    count, look = len(bits), look_at(y, bits)
    samples, transitions, response = look
    if code.modulation.bits == 1 and (size := _bits_per_symbol(recording)):
        yield _timing(
            f"each symbol carries {size} bits, as in {_MODULATIONS[size]}. Name it with "
            "`data.modulation`",
            is_refusal=True,
        )
    if not response.found:
        symptom = f"in the first {count:,} frames they are uncorrelated at every delay"
        yield _mismatch(code, samples, bits, symptom)
    if (like := _expected(trained, recording)) is not None:
        yield from _check_as_trained(recording, look, like)
    elif not recording.capture.template:
        yield from _check_delay(response.delay, recording.placement.delay)
    # In a loop, a position's bit may hardly ever change.
    if abs(response.peak) < code.symbols // 2 and not recording.pattern:
        deaf = _deaf_positions(samples, symbols_of(bits, transitions), code.symbols, response.peak)
        if deaf >= max(2, code.symbols // 32):
            symptom = f"at {deaf} of a frame's {code.symbols} positions they are unrelated"
            yield _mismatch(code, samples, bits, symptom)
    # Each place is just long enough to be sure of a response like the first one's.
    enough = int(count * (3 * SURE / response.at(response.peak)) ** 2) + 1
    yield from _check_steady(recording, min(count, max(enough, count // 16)), transitions)


def check_alignment(evidence: Evidence) -> Iterator[Finding]:
    """Refuse a recording whose samples do not follow its bits, at its start or further on."""
    if not (recording := evidence.recording):
        return
    capture = recording.capture
    is_usual = capture.sample_count == recording.sent_symbols and recording.values == 1
    for text, is_refusal, _ in _misalignments(recording, evidence.trained):
        if is_refusal and not is_usual:
            text += f" {recording.sizes}, taken as {recording.values} real for each."
            if "uncorrelated" in text:
                text += (
                    " A weak raw capture is found more easily in a .wav or SigMF file that states "
                    "its rate. Are I and Q swapped, or is `data.modulation` missing?"
                )
        yield Finding(text, is_refusal)
