"""Whether frames have the size that their decoder expects."""

from collections.abc import Iterator

from torch import Tensor

from onn_polar.decoders.base import Decoder
from onn_polar.decoders.gain import Gain, gain_of_llr, measure_gain
from onn_polar.inspection.evidence import Declared, Evidence, Finding

_GAIN_RANGE = (0.6, 1.6)
_LEARNED_GAIN_RANGE = (0.7, 1.4)
_LEARNED_DRIFT = 0.15  # deviations, beyond what chance explains
_AS_LLR = (
    "these values look like LLRs, since their variance is twice their size. If they are, give "
    "`input_type=llr`, or `input_type=logits` for Sionna's and GNU Radio's, which have the other "
    "sign. The wrong sign can leave just one wrong bit in each frame."
)


class GainFollower:
    """Measures a file's gain block by block, and for a bank divides by it unless told a scale."""

    def __init__(self, decoder: Decoder, declared: Declared) -> None:
        self._decoder, self._declared = decoder, declared
        self._corrects = decoder.takes_unit_gain and declared.scale is None
        # A decoder that is indifferent to the gain has only its first block looked at.
        self._is_due = decoder.takes_unit_gain or not (decoder.values or decoder.wants_samples)
        self.divisor = 1.0
        self._troubles: tuple[bool, ...] | None = None

    def _measure(self, y: Tensor) -> Gain | None:
        code, declared = self._decoder.code, self._declared
        if declared.is_llr and declared.noise_var:
            return gain_of_llr(code, y, declared.noise_var)
        return measure_gain(code, declared.samples(y).real)

    def follow(self, block: Tensor) -> tuple[Tensor, Gain | None]:
        """The block as it is to be decoded, and the gain that it came with, if that is news."""
        gain = self._measure(block / self.divisor) if self._is_due else None
        self._is_due, news = self._decoder.takes_unit_gain, None
        if gain:
            as_given = gain.times(self.divisor)
            news = None if gain.troubles == self._troubles else as_given
            self.divisor = as_given.value if self._corrects and gain.is_off else self.divisor
            self._troubles = gain.is_off and not self._corrects, *gain.troubles[1:]
        return block / self.divisor, news


def _gain_texts(gain: Gain, declared: Declared, needs_unit_gain: bool) -> Iterator[str]:
    """What the user has declared is not asked for again."""
    subject = "the LLRs make samples with" if declared.is_llr else "the frames have"
    size = f"{subject} a gain of {gain.value:.3g}"
    is_unusual = gain.is_off or not _GAIN_RANGE[0] < gain.value < _GAIN_RANGE[1]
    if is_unusual and declared.scale is not None:
        yield f"{size} after scaling, where 1 is expected"
    elif gain.is_off and needs_unit_gain:
        yield f"{size}, so they are divided by that. `scale=1` would take them as they are."
    elif is_unusual:
        yield f"{size}, where 1 is expected. If that is not noise, correct it with `scale`."
    if gain.is_off and gain.is_like_llr and not declared.is_llr:
        yield _AS_LLR
    if gain.varies:
        yield "the gain varies from frame to frame, so no one scale suits them all."
    if gain.has_spikes:
        yield "some samples are over 8 times the usual size. They can mislead a bank: clip them."


def check_gain(evidence: Evidence) -> Iterator[Finding]:
    """Of frames that are taken for AWGN's. LLRs have a gain only at a known noise level."""
    gain, decoder, declared = evidence.gain, evidence.decoder, evidence.declared
    if gain and decoder and (declared.noise_var or not declared.is_llr):
        for text in _gain_texts(gain, declared, decoder.takes_unit_gain):
            yield Finding(evidence.place + text)


def check_learned_level(evidence: Evidence) -> Iterator[Finding]:
    """A learned channel includes its gain and offset, so others are another channel's."""
    scaling, y = evidence.scaling, evidence.y
    if evidence.start or not scaling or not scaling.fitted or y.numel() < 256 * scaling.values:
        return
    gain, allowed = scaling.gain(y), _LEARNED_DRIFT + 8 * (scaling.values / y.numel()) ** 0.5
    size = f"these frames are {gain:.3g} times the size of the training ones"
    is_usual = _LEARNED_GAIN_RANGE[0] < gain < _LEARNED_GAIN_RANGE[1]
    if not is_usual and gain and scaling.drift(y / gain) < allowed:
        yield Finding(f"{size}. If the gain has changed, multiply them by {1 / gain:.3g}.")
    elif not is_usual or scaling.drift(y) > allowed:
        yield Finding(
            f"{size}, and their mean is {y.double().mean():.3g} where that was "
            f"{scaling.mean.mean():.3g}. Bring them to the same gain and offset."
        )


def check_silence(evidence: Evidence) -> Iterator[Finding]:
    """A learned channel may well give zeros, and a very short frame may be erased by chance."""
    if not evidence.decoder or evidence.decoder.values or evidence.code.n <= 4:
        return
    if silent := int((evidence.y == 0).all(dim=1).sum()):
        text = f"{silent:,} frames are all zeros, so their bits mean nothing"
        yield Finding(evidence.place + text)
