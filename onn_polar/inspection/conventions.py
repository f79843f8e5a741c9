"""Whether frames are of the code, sign and bit order that their decoder was told."""

import math
from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from onn_polar.coding.polar import PolarCode, bit_reversal
from onn_polar.coding.systematic import systematic_data
from onn_polar.decoders.agreement import aligned
from onn_polar.decoders.base import Decoder
from onn_polar.inspection.evidence import Declared, Evidence, Finding
from onn_polar.inspection.other_codes import masked_crc, other_code

_TRIED_FRAMES = 2000
_NEARLY_ALL = 0.9
_FEW_PASSES = 0.2  # noise passes CRC-6 in a list of 8 with probability 0.12


def check_crc_mask(evidence: Evidence) -> Iterator[Finding]:
    if evidence.start or not evidence.decoder or not evidence.code.crc:
        return
    if cause := masked_crc(evidence.code, evidence.soft_bits(slice(_TRIED_FRAMES))):
        yield Finding(cause)


def check_input_type(evidence: Evidence) -> Iterator[Finding]:
    """Of frames that are taken for BPSK on AWGN."""
    decoder, y = evidence.decoder, evidence.y[:_TRIED_FRAMES]
    if evidence.start or not decoder or decoder.values or evidence.declared.is_llr:
        return
    if y.numel() < 16 or evidence.code.modulation.bits > 1:
        return
    variance, size = map(float, torch.var_mean(aligned(evidence.code, y.real).double()))
    chance = 4 / math.sqrt(y.numel())
    if (
        y.is_complex()
        and y.imag.double().square().mean() > variance * (1 + 2 * chance) + size**2 / 4
    ):
        yield Finding(
            "the imaginary part carries signal too, and only the real part is decoded. Either the "
            "carrier's phase drifts, or these are QPSK symbols: use `input_type=qpsk`."
        )
    # Decoders do not mind the gain of LLRs, but logits have the other sign.
    elif size > 2 and variance and abs(math.log(variance / (2 * size))) < 0.3 + chance:
        yield Finding(
            "these values look like LLRs, since their variance is twice their size. If they are, "
            "give `input_type=llr`, or `input_type=logits` for Sionna's and GNU Radio's, which "
            "have the other sign. The wrong sign can leave just one wrong bit in each frame."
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
    may_reverse = isinstance(code, PolarCode) and code.stages == 1 and code.modulation.bits == 1
    possible = (True, may_reverse, code.is_plain)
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
    if not cause and not declared.systematic and bler >= _NEARLY_ALL:
        soft = evidence.soft_bits(slice(_TRIED_FRAMES))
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
