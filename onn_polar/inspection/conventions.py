"""Whether frames are of the code, sign and bit order that their decoder was told."""

import math
from collections.abc import Iterator
from itertools import product

from torch import Tensor

from onn_polar.coding.polar import PolarCode, bit_reversal
from onn_polar.coding.systematic import systematic_data
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.gain import is_like_noise, nearest_symbols
from onn_polar.inspection.evidence import Declared, Evidence, Finding
from onn_polar.inspection.other_codes import masked_crc, other_code

_TRIED_FRAMES = 2000
_NOISIER_DB, _CLEANER_DB = 3.0, 10.0
_MAX_PHASE_DEGREES = 10.0
_NEARLY_ALL = 0.9
_FEW_PASSES = 0.2  # noise passes CRC-6 in a list of 8 with probability 0.12


def _soft_bits(evidence: Evidence, decoder: Decoder) -> Tensor | None:
    """Of the first frames: a value for each bit sent, whose sign gives it."""
    y = evidence.y[:_TRIED_FRAMES]
    if decoder.gives_llr:
        return decoder.llr(y)
    return None if decoder.values else evidence.declared.samples(y).real


def check_fit_to_code(evidence: Evidence) -> Iterator[Finding]:
    """Decoding picks the nearest word, so at low SNR the noise reads low: these are alarms only."""
    code, decoder, gain = evidence.code, evidence.decoder, evidence.gain
    if evidence.start or not decoder or not (gain or decoder.gives_llr):
        return
    soft = _soft_bits(evidence, decoder) if code.crc else None
    if soft is not None and (cause := masked_crc(code, soft)):
        yield Finding(cause)
    elif gain and is_like_noise(code, evidence.declared.samples(evidence.y).real):
        yield Finding(
            "the frames fit the code little or no better than random signs do. Unless they are "
            "nearly all noise, check the code, its bit order, and where each frame starts."
        )
    elif gain and evidence.trained.ebno_db:
        ebno_db = 10 * math.log10(gain.value**2 / (2 * code.rate * gain.noise_var))
        low, high = evidence.trained.ebno_db
        if not low - _NOISIER_DB < ebno_db < high + _CLEANER_DB:
            level = f"about {ebno_db:.0f} dB" if ebno_db < 60 else "noiseless"
            yield Finding(
                f"the frames look {level}, far from the {low:g} to {high:g} dB of training."
            )


def check_imaginary_part(evidence: Evidence) -> Iterator[Finding]:
    y, gain = evidence.y * evidence.divided_by, evidence.gain
    if evidence.start or not gain or not y.is_complex():
        return
    imaginary, symbols = y.imag.double(), nearest_symbols(evidence.code, y.real)
    power, leak = imaginary.square().mean().item(), (imaginary * symbols).mean().item()
    chance = 4 / math.sqrt(y.numel())  # four standard errors, per unit of deviation
    phase = math.degrees(math.atan2(leak, gain.value))
    if abs(phase) > _MAX_PHASE_DEGREES and abs(leak) > chance * math.sqrt(power):
        cause = f"a phase error of about {phase:.0f} degrees"
    elif power > gain.noise_var * (1 + 2 * chance) + gain.value**2 / 4:
        cause = "a phase error, or QPSK: use `input_type=qpsk`"
    else:
        return
    yield Finding(
        f"the imaginary part carries signal too ({cause}). Only the real part is decoded."
    )


def _other_sign(declared: Declared) -> str:
    """How the user can change the sign."""
    if declared.is_llr:
        other = "logits" if declared.input_type == "llr" else "llr"
        return f"they are not {declared.input_type} but {other}"
    return "change the sign of the scale" if declared.scale else "use `scale=-1`"


def _mix_up(decoder: Decoder, declared: Declared, y: Tensor, sent: Tensor) -> str | None:
    """Name the other convention, if any, under which far fewer of these frames are wrong."""
    code = decoder.code
    effect = ", which on AWGN makes only the last message bit wrong" if code.is_plain else ""
    possible = (True, isinstance(code, PolarCode), code.is_plain)
    names = (
        f"the opposite sign{effect} (bit 0 must be +1: {_other_sign(declared)})",
        f"the other bit order (use `bit_reversed={str(not declared.bit_reversed).lower()}`)",
        "non-systematic encoding (drop `systematic`)"
        if declared.systematic
        else "systematic encoding (add `systematic`)",
    )
    wrong = {}
    for changes in sorted(product(*({False, each} for each in possible)), key=sum):
        negate, reverse, toggle = changes
        frames = (
            y.unflatten(1, (code.n, -1))[:, list(bit_reversal(code.n))].flatten(1) if reverse else y
        )
        bits = declared.decode(decoder, -frames if negate else frames).bits
        data = systematic_data(code, bits) if declared.systematic != toggle else bits
        wrong[changes] = int((data != sent).any(dim=1).sum())
        if not any(changes) and 3 * wrong[changes] < len(y):
            return None
    best = min(wrong, key=lambda changes: wrong[changes] + 0.05 * len(y) * sum(changes))
    if not any(best) or 3 * wrong[best] > 2 * wrong[False, False, False]:
        return None
    found = " and ".join(name for name, changed in zip(names, best, strict=True) if changed)
    return (
        f"the reference fits {found}: that way {wrong[best]:,} of the first {len(y):,} frames "
        f"are wrong, not {wrong[False, False, False]:,}."
    )


def check_reference(evidence: Evidence) -> Iterator[Finding]:
    decoder, declared, decoded = evidence.decoder, evidence.declared, evidence.decoded
    if evidence.start or not decoder or decoded is None or evidence.sent is None:
        return
    sent = evidence.sent[:_TRIED_FRAMES]
    cause = _mix_up(decoder, declared, evidence.y[:_TRIED_FRAMES], sent)
    bler = (decoded != evidence.sent).any(dim=1).double().mean()
    is_unexplained = not cause and not declared.systematic and bler >= _NEARLY_ALL
    if is_unexplained and (soft := _soft_bits(evidence, decoder)) is not None:
        cause = other_code(evidence.code, soft, sent, _other_sign(declared))
    if cause:
        yield Finding(cause)


def check_crcs(evidence: Evidence) -> Iterator[Finding]:
    """A wrong k or CRC leaves frames that still fit the code, so only this shows it."""
    if evidence.passed is not None:
        frames = evidence.start + len(evidence.y)
        if evidence.passed + 1 < _FEW_PASSES * frames:
            yield Finding(
                f"only {evidence.passed:,} of {frames:,} frames pass the CRC. If noise is not the "
                "cause, check `k`, the kind of code, and that 5G frames are descrambled."
            )
