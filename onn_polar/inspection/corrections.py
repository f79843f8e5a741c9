"""What `predict` puts right by itself, and says: a capture's gain, offset, phase and sign."""

import cmath
import logging
import math

import torch
from torch import Tensor

from onn_polar.coding.systematic import systematic_data
from onn_polar.decoders.base import Decoder, Verdicts
from onn_polar.inspection.evidence import Declared
from onn_polar.modulation.bpsk import mean_amplitude

log = logging.getLogger(__name__)

_TRIED_FRAMES = 200
_GAIN_TOLERANCE = 1.25
_PHASE_TOLERANCE = math.radians(3)


class Corrections:
    """For the consecutive blocks of one file. A `scale` from the user fixes the sign."""

    def __init__(self, decoder: Decoder, declared: Declared) -> None:
        self._decoder, self._declared, self._follower = decoder, declared, decoder.follower()
        self.sign, self._phase, self._gain = 1, 0.0, 1.0

    def __call__(self, block: Tensor) -> Tensor:
        """The block as it is to be decoded."""
        y, declared = block if self.sign == 1 else -block, self._declared
        if self._follower:
            return self._follower(y)
        y = self._in_phase(y) if y.is_complex() else y
        if self._decoder.needs_noise_var and declared.scale is None and not declared.is_llr:
            return self._at_unit_gain(y)
        return y

    def _in_phase(self, y: Tensor) -> Tensor:
        """Squaring takes the bits out of BPSK. Of the two phases that fit, the nearer is taken."""
        squares = (y / y.abs().max().clamp(min=1e-30)).square()
        mean, error = complex(squares.mean()), float(squares.std()) / y.numel() ** 0.5
        turn = cmath.phase(mean * cmath.exp(-2j * self._phase)) / 2
        if abs(mean) > 4 * error and abs(turn) > max(_PHASE_TOLERANCE, 2 * error / abs(mean)):
            self._phase += turn
            log.info(
                "The carrier's phase is %.0f degrees, or the opposite, and the frames are turned "
                "back by that.",
                math.degrees(self._phase),
            )
        return y * cmath.exp(-1j * self._phase)

    def _at_unit_gain(self, y: Tensor) -> Tensor:
        """Exact updates need true LLRs, and so samples at the gain that the noise level is for."""
        assert self._declared.noise_var
        sizes = y.real.abs()
        if count := int(sizes.count_nonzero()):
            gain = float(sizes.sum()) / count / mean_amplitude(self._declared.noise_var)
            if abs(math.log(gain / self._gain)) > math.log(_GAIN_TOLERANCE) + 3 / count**0.5:
                self._gain = gain
                log.info("The frames have a gain of %.3g, so they are divided by that.", gain)
        return y if self._gain == 1 else y / self._gain

    def _right(self, found: Verdicts, sent: Tensor | None) -> Tensor:
        """Which frames the reference shows to be right, or else the CRC."""
        if sent is None:
            return torch.ones(len(found.bits)) if found.passed is None else found.passed
        code, is_systematic = self._decoder.code, self._declared.systematic
        bits = systematic_data(code, found.bits) if is_systematic else found.bits
        return (bits == sent[: len(bits)]).all(dim=1)

    def changes_sign(self, block: Tensor, found: Verdicts, sent: Tensor | None) -> bool:
        """Take the opposite sign from this block on, if far more frames are right with it."""
        right = self._right(found, sent)[:_TRIED_FRAMES]
        needed = max(3 + 3 * int(right.sum()), len(right) / 5)
        if self._declared.scale is not None or needed > len(right):
            return False
        y, follower = block[:_TRIED_FRAMES] * (-self.sign / self._gain), self._decoder.follower()
        y = y * cmath.exp(-1j * self._phase) if y.is_complex() else y
        y = follower(y) if follower else y
        other = int(self._right(self._declared.decode(self._decoder, y), sent).sum())
        if other < needed:
            return False
        self.sign, self._follower = -self.sign, self._decoder.follower()
        log.info(
            "The frames have the opposite sign, so it is changed: %d of %d then %s, and %d before.",
            other,
            len(right),
            "pass the CRC" if sent is None else "match the reference",
            right.sum(),
        )
        return True

    def summarise(self) -> None:
        if self._follower:
            self._follower.summarise()
