"""What `predict` puts right by itself, and says: a capture's gain, offset, phase and sign."""

import cmath
import logging
import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from onn_polar.coding.systematic import systematic_data
from onn_polar.decoders.agreement import aligned
from onn_polar.decoders.base import Decoder, Verdicts
from onn_polar.inspection.evidence import Declared
from onn_polar.inspection.fit import Fit, fit_to
from onn_polar.modulation.bpsk import mean_amplitude

log = logging.getLogger(__name__)

_TRIED_FRAMES, _TRIED_VALUES = 200, 2**14
_LEVELS_TOLERANCE = 0.03
_GAIN_TOLERANCE, _OFFSET_TOLERANCE = 1.25, 0.03
_PHASE_TOLERANCE = math.radians(3)


def _turn(y: Tensor) -> float:
    """The phase of complex BPSK, if it clearly is not 0. Squaring takes the bits out."""
    squares = (y / y.abs().max().clamp(min=1e-30)).square()
    mean, error = complex(squares.mean()), float(squares.std()) / y.numel() ** 0.5
    turn = cmath.phase(mean) / 2
    is_clear = abs(mean) > 4 * error and abs(turn) > max(_PHASE_TOLERANCE, 2 * error / abs(mean))
    return turn if is_clear else 0.0


class Corrections:
    """For the consecutive blocks of one file. A `scale` from the user fixes the sign."""

    def __init__(self, decoder: Decoder, declared: Declared) -> None:
        self._decoder, self._declared, self._follower = decoder, declared, decoder.follower()
        self.sign, self._phase, self._gain = 1, 0.0, 1.0
        self._offset: complex = 0

    def __call__(self, block: Tensor) -> Tensor:
        """The block as it is to be decoded."""
        declared = self._declared
        if declared.is_llr or self._decoder.values:
            y = self._plain(block)
            return self._follower(y) if self._follower else y
        if self._decoder.code.modulation.bits > 1:
            self._find_gain_of_symbols(block)
            return self._plain(block)
        self._find_offset(block)
        if block.is_complex() and (turn := _turn(self._plain(block))):
            self._phase += turn
            log.info(
                "The carrier's phase is %.0f degrees, or the opposite, and the frames are turned "
                "back by that.",
                math.degrees(self._phase),
            )
        if self._decoder.needs_noise_var and declared.scale is None:
            self._find_gain(self._plain(block) * self._gain)
        return self._plain(block)

    def _plain(self, block: Tensor) -> Tensor:
        """With the sign, offset, gain and phase that have been found so far."""
        if (self._offset, self.sign, self._gain, self._phase) == (0, 1, 1, 0):
            return block
        y = (block - self._offset) * (self.sign / self._gain)
        return y * cmath.exp(-1j * self._phase) if y.is_complex() else y

    def _find_offset(self, block: Tensor) -> None:
        """Messages with many zeros have a mean too, but they fit the code best with it."""
        mean, code, tried = block.mean().item(), self._decoder.code, block[:_TRIED_FRAMES]
        least = float(tried.abs().mean()) * (_OFFSET_TOLERANCE + 5 / block.numel() ** 0.5)
        if len(tried) < 2 or not abs(mean - self._offset) > least:
            return

        def samples(offset: complex) -> Tensor:
            y = tried - offset
            return (y * cmath.exp(-1j * _turn(y))).real if y.is_complex() else y

        def noise(offset: complex) -> float:
            size = float(aligned(code, samples(offset)).mean())
            return float((tried - offset).abs().square().mean()) - size**2

        if noise(mean) < noise(self._offset) and fit_to(code, samples(mean)).beats(Fit(0, 0)):
            self._offset = mean
            log.info("The samples have an offset of %s, which is removed.", f"{mean:.3g}")

    def _find_gain(self, y: Tensor) -> None:
        """Exact updates need true LLRs, and so samples at the gain that the noise level is for."""
        assert self._declared.noise_var
        sizes = y.real.abs()
        if count := int(sizes.count_nonzero()):
            gain = float(sizes.sum()) / count / mean_amplitude(self._declared.noise_var)
            if abs(math.log(gain / self._gain)) > math.log(_GAIN_TOLERANCE) + 3 / count**0.5:
                self._gain = gain
                log.info("The frames have a gain of %.3g, so they are divided by that.", gain)

    def _find_gain_of_symbols(self, y: Tensor) -> None:
        """Several levels can be told apart at unit gain only. Unless given, it is the likeliest."""
        modulation, noise = self._decoder.code.modulation, self._declared.noise_var
        values = y.flatten()[:_TRIED_VALUES].double()
        if self._declared.scale is not None or not values.any():
            return
        size, levels = float(values.square().mean() * modulation.axes) ** 0.5, modulation.levels
        # All the power that is not the signal's is noise, so one number describes both.
        shares = torch.linspace(0.3, 0.9999, 200).double() ** 0.25
        shares = shares if noise is None else torch.tensor([(1 + noise) ** -0.5])

        def likelihood(gain: float) -> float:
            variance = (
                noise * gain**2 if noise else max(size**2 - gain**2, 1e-4 * size**2)
            ) / modulation.axes
            squares = (values[:, None] - gain * levels).square() / (2 * variance)
            return float((-squares).logsumexp(dim=1).sum()) - len(values) * math.log(variance) / 2

        gain = max((size * shares).tolist(), key=likelihood)
        if abs(math.log(gain / self._gain)) > _LEVELS_TOLERANCE + 3 / len(values) ** 0.5:
            self._gain = gain
            log.info("The frames have a gain of %.3g, so they are divided by that.", gain)

    def _right(self, found: Verdicts, sent: Tensor | None) -> Tensor:
        """Which frames the reference shows to be right, or else the CRC."""
        if sent is None:
            return torch.ones(len(found.bits)) if found.passed is None else found.passed.float()
        code, is_systematic = self._decoder.code, self._declared.systematic
        bits = systematic_data(code, found.bits) if is_systematic else found.bits
        return (bits == sent).all(dim=1).float()

    def sign_change(self, block: Tensor, found: Verdicts, sent: Tensor | None) -> int | None:
        """The frame from which far more are right with the opposite sign, if there is one."""
        everywhere = self._right(found, sent)
        start = int(pad((everywhere - 0.5).cumsum(dim=0), (1, 0)).argmax())
        rows = slice(start, start + _TRIED_FRAMES)
        needed = max(3 + 3 * int(everywhere[rows].sum()), len(block[rows]) / 5)
        if self._declared.scale is not None or needed > len(block[rows]):
            return None
        y, follower = -self._plain(block[rows]), self._decoder.follower()
        other = self._declared.decode(self._decoder, follower(y) if follower else y)
        is_better = self._right(other, None if sent is None else sent[rows]).sum() >= needed
        return start if is_better else None

    def change_sign(self, frame: int, has_reference: bool) -> None:
        self.sign, self._follower = -self.sign, self._decoder.follower()
        log.info(
            "From frame %d on, the %s shows the opposite sign, so it is changed.",
            frame + 1,
            "reference" if has_reference else "CRC",
        )

    def summarise(self) -> None:
        if self._follower:
            self._follower.summarise()
