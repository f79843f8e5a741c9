"""Signs that received frames are not what the decoder was told they are."""

import logging
import math
from collections.abc import Callable, Iterator
from itertools import product

from torch import Tensor

from onn_polar.coding.base import Code
from onn_polar.coding.polar import PolarCode, bit_reversal
from onn_polar.coding.systematic import systematic_data
from onn_polar.decoders.base import Decoder
from onn_polar.decoders.gain import Gain, is_like_noise, nearest_symbols
from onn_polar.detectors.scaling import Scaling
from onn_polar.inspection.other_codes import masked_crc

log = logging.getLogger(__name__)

_LEARNED_GAIN_RANGE = (0.7, 1.4)
_LEARNED_DRIFT = 0.15  # deviations, beyond what chance explains
_GAIN_RANGE = (0.6, 1.6)
_NOISIER_DB, _CLEANER_DB = 3.0, 10.0
_MAX_PHASE_DEGREES = 10.0
_FEW_PASSES = 0.2  # noise passes CRC-6 in a list of 8 with probability 0.12
_AS_LLR = (
    "these values look like LLRs, since their variance is twice their size. If they are, give "
    "`input_type=llr`, or `input_type=logits` for Sionna's and GNU Radio's, which have the other "
    "sign. The wrong sign can leave just one wrong bit in each frame."
)


def gain_warnings(gain: Gain, is_llr: bool, is_scaled: bool, is_corrected: bool) -> Iterator[str]:
    """`is_llr` and `is_scaled` say what the user has declared, which is not asked for again."""
    size = f"the {'LLRs make samples with' if is_llr else 'frames have'} a gain of {gain.value:.3g}"
    if is_corrected and gain.is_off:
        yield f"{size}, so they are divided by that. `scale=1` would take them as they are."
    elif gain.is_off or not _GAIN_RANGE[0] < gain.value < _GAIN_RANGE[1]:
        advice = ". If that is not noise, correct it with `scale`." * (not is_scaled)
        yield f"{size}{' after scaling' * is_scaled}, where 1 is expected{advice}"
    if gain.is_off and gain.is_like_llr and not is_llr:
        yield _AS_LLR
    if gain.varies:
        yield "the gain varies from frame to frame, so no one scale suits them all."
    if gain.has_spikes:
        yield "some samples are over 8 times the usual size. They can mislead a bank: clip them."


def warn_of_signal(code: Code, y: Tensor, gain: Gain, trained_db: list[float] | None) -> None:
    """Of real or complex frames, whose real part has this `gain`.

    `trained_db` is the Eb/N0 range that a bank was trained on. Decoding picks the nearest word,
    so at low SNR the noise reads low: these are alarms, not measurements.
    """
    if code.crc and (cause := masked_crc(code, y.real)):
        log.warning(cause)
    elif is_like_noise(code, y.real):
        log.warning(
            "the frames fit the code little or no better than random signs do. Unless they are "
            "nearly all noise, check the code, its bit order, and where each frame starts."
        )
    elif trained_db:
        ebno_db = 10 * math.log10(gain.value**2 / (2 * code.rate * gain.noise_var))
        low, high = trained_db
        if not low - _NOISIER_DB < ebno_db < high + _CLEANER_DB:
            level = f"about {ebno_db:.0f} dB" if ebno_db < 60 else "noiseless"
            log.warning(
                f"the frames look {level}, far from the {low:g} to {high:g} dB of training."
            )
    if y.is_complex():
        imaginary, symbols = y.imag.double(), nearest_symbols(code, y.real)
        power, leak = imaginary.square().mean().item(), (imaginary * symbols).mean().item()
        chance = 4 / math.sqrt(y.numel())  # four standard errors, per unit of deviation
        phase = math.degrees(math.atan2(leak, gain.value))
        rotated = abs(phase) > _MAX_PHASE_DEGREES and abs(leak) > chance * math.sqrt(power)
        if rotated or power > gain.noise_var * (1 + 2 * chance) + gain.value**2 / 4:
            cause = (
                f"a phase error of about {phase:.0f} degrees"
                if rotated
                else "a phase error, or QPSK: use `input_type=qpsk`"
            )
            log.warning(
                f"the imaginary part carries signal too ({cause}). Only the real part is decoded."
            )


def warn_of_failed_crcs(frames: int, passed: int) -> None:
    """A wrong k or CRC leaves frames that still fit the code, so only this shows it."""
    if passed + 1 < _FEW_PASSES * frames:
        log.warning(
            f"only {passed:,} of {frames:,} frames pass the CRC. If noise is not the cause, check "
            "`k`, the kind of code, and that 5G frames are descrambled."
        )


def learned_scaling(decoder: Decoder) -> Scaling | None:
    """How a decoder that has learned a channel scales its frames."""
    nets = getattr(decoder, "bank", None) or getattr(decoder, "model", None)
    return getattr(nets, "scaling", None)


def warn_of_gain(scaling: Scaling | None, y: Tensor) -> None:
    """A learned channel includes its gain and offset, so others are another channel's."""
    if not scaling or not scaling.fitted or y.numel() < 256 * scaling.values:
        return
    gain, allowed = scaling.gain(y), _LEARNED_DRIFT + 8 * (scaling.values / y.numel()) ** 0.5
    size = f"these frames are {gain:.3g} times the size of the training ones"
    is_usual = _LEARNED_GAIN_RANGE[0] < gain < _LEARNED_GAIN_RANGE[1]
    if not is_usual and gain and scaling.drift(y / gain) < allowed:
        log.warning(f"{size}. If the gain has changed, multiply them by {1 / gain:.3g}.")
    elif not is_usual or scaling.drift(y) > allowed:
        log.warning(
            f"{size}, and their mean is {y.double().mean():.3g} where that was "
            f"{scaling.mean.mean():.3g}. Bring them to the same gain and offset."
        )


def mix_up(
    code: Code,
    decode: Callable[[Tensor], Tensor],
    y: Tensor,
    sent: Tensor,
    systematic: bool,
    bit_reversed: bool,
    other_sign: str,
) -> str | None:
    """Name the other convention, if any, under which far fewer of these frames are wrong.

    `systematic` and `bit_reversed` are what the user declared; y is already in the code's order.
    `other_sign` says how to change the sign.
    """
    effect = ", which on AWGN makes only the last message bit wrong" * code.is_plain
    possible = (True, isinstance(code, PolarCode), code.is_plain)
    names = (
        f"the opposite sign{effect} (bit 0 must be +1: {other_sign})",
        f"the other bit order (use `bit_reversed={str(not bit_reversed).lower()}`)",
        "non-systematic encoding (drop `systematic`)"
        if systematic
        else "systematic encoding (add `systematic`)",
    )
    wrong = {}
    for changes in sorted(product(*((False, True)[: 1 + each] for each in possible)), key=sum):
        negate, reverse, toggle = changes
        samples = (
            y.unflatten(1, (code.n, -1))[:, list(bit_reversal(code.n))].flatten(1) if reverse else y
        )
        bits = decode(-samples if negate else samples)
        data = systematic_data(code, bits) if systematic != toggle else bits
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
