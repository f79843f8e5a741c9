"""The gain of received AWGN frames, measured with a decoder that does not depend on it.

Min-sum SC picks a codeword for each frame, and the gain is the mean of the samples times its
symbols. Wrong words bias that at low SNR. So a gain is clearly off only if the reading also differs
from what frames of unit gain and the same power would give, which a short simulation shows.
"""

import math
from dataclasses import dataclass, replace

import torch
from scipy.special import bdtrc, stdtrit
from torch import Tensor

from onn_polar.channels.snr import noise_variance
from onn_polar.coding.base import Code
from onn_polar.decoders.walks import search
from onn_polar.modulation.bpsk import BPSK, are_certain
from onn_polar.seeds import Stream, random_source

_TOLERANCE = 1.05
_MAX_SPREAD = 0.2
_LOUD, _LOUD_SHARE = 1.25, 0.002
_FALSE_ALARMS = 1e-4
_OUTLIER = 8.0  # times the median size
_HOPELESS_DB = -10.0  # more power than noise has at this Eb/N0 is taken for gain
_FEWEST_SAMPLES = 8
_SIMULATED_SAMPLES = 2**15


@dataclass(frozen=True)
class Gain:
    value: float
    noise_var: float  # at that gain, not at 1
    is_off: bool  # clearly not 1
    varies: bool  # from frame to frame, by more than noise explains
    has_spikes: bool  # samples that neither the gain nor the noise explains
    samples: int

    @property
    def troubles(self) -> tuple[bool, bool, bool]:
        return self.is_off, self.varies, self.has_spikes

    def times(self, factor: float) -> "Gain":
        return replace(self, value=self.value * factor, noise_var=self.noise_var * factor**2)

    @property
    def is_like_llr(self) -> bool:
        """True LLRs have a variance of twice their mean."""
        allowed = 0.3 + 3 * math.sqrt(2 / self.samples)
        return self.value > 1 and abs(math.log(self.noise_var / (2 * self.value))) < allowed


def nearest_symbols(code: Code, y: Tensor) -> Tensor:
    """The words that min-sum SC finds, as +1 and -1, with their CRC bits as it decides them."""
    messages, _, syndromes = search(code, y, exact=False)
    return BPSK.symbols(code.words(messages[:, 0], syndromes[:, 0]))


def _aligned(code: Code, y: Tensor) -> Tensor:
    return y * nearest_symbols(code, y)


def _reading_at_unit_gain(code: Code, power: Tensor, usable: Tensor) -> float:
    """The gain that frames of these mean powers would read as, if all above 1 were noise."""
    count = _SIMULATED_SAMPLES // code.n
    rows = torch.arange(count) * len(power) // count
    noise = random_source(0, Stream.PROBE).standard_normal((len(rows), code.n))
    y = 1 + torch.from_numpy(noise) * (power[rows] - 1).clamp(min=0).sqrt()[:, None]
    y *= BPSK.symbols(code.offset())
    return float(_aligned(code, y * usable[rows])[usable[rows]].mean())


def _spread(means: Tensor, power: Tensor, counts: Tensor) -> float:
    """The relative deviation of the frames' means, less what the noise within them explains."""
    by_chance = float(((power - means**2) / (counts - 1).clamp(min=1)).mean())
    allowance = 6 / math.sqrt(len(means)) + 100 / float(counts.sum())
    excess = float(means.var(correction=0)) - by_chance * (1 + allowance)
    return math.sqrt(max(excess, 0)) / float(means.abs().mean().clamp(min=1e-300))


def is_like_noise(code: Code, y: Tensor) -> bool:
    """Whether real frames are hardly nearer to codewords than they are with random signs."""
    y = y.cpu().double() / y.abs().max().clamp(min=1e-30)
    # At a low rate, frames that decode well are still far from any codeword.
    if code.crc:
        passed = int(search(code, y, exact=False).passed.sum())
        if bdtrc(passed - 1, len(y), 0.5 ** len(code.checks)) < _FALSE_ALARMS:
            return False
    signs = 1 - 2 * torch.from_numpy(random_source(0, Stream.PROBE).integers(2, size=y.shape))
    own, random = (_aligned(code, each).mean(dim=1) for each in (y, y * signs))
    most = float((y.abs().mean(dim=1) - random).mean())  # what exact codewords would gain
    gained = own - random
    return len(y) > 8 and float(gained.mean() + 3 * gained.std() / len(y) ** 0.5) < 0.15 * most


def measure_gain(code: Code, y: Tensor) -> Gain | None:
    """Of real frames [frames, n], without zeros, infinities and outliers. None if too few are left.

    >>> from onn_polar import PolarCode
    >>> gain = measure_gain(PolarCode(4, [1, 3]), torch.tensor([[-3.0, -3.0, 3.0, 3.0]] * 2))
    >>> gain.value, gain.is_off
    (3.0, True)
    """
    y = y.cpu().double()
    usable = y.isfinite() & (y != 0)
    if usable.sum() < _FEWEST_SAMPLES:
        return None
    typical = float(y[usable].abs().median())
    largest = float(y[usable].abs().max())
    usable &= y.abs() < _OUTLIER * typical
    y, usable = y[usable.any(dim=1)], usable[usable.any(dim=1)]
    aligned = _aligned(code, (y / typical).clamp(-_OUTLIER, _OUTLIER)) * typical * usable
    counts, samples = usable.sum(dim=1), int(usable.sum())
    means, power = aligned.sum(dim=1) / counts, aligned.square().sum(dim=1) / counts
    # SC's mistakes spread the one, and a mix of noise levels the other.
    spread = min(
        _spread(each, power, counts) for each in (means, aligned.abs().sum(dim=1) / counts)
    )
    # Where frames differ, as when some are silence, most of them decide.
    value = float(means.median() if spread > _MAX_SPREAD / 2 else aligned.sum() / samples)
    # Hard decisions have their gain as their size, however many of them are wrong.
    value = max(value, float(aligned[usable].abs().min()))
    noise_var = max(float((aligned[usable] - value).square().mean()), 1e-12 * value * value)
    doubt = -stdtrit(max(samples - 1, 1), _FALSE_ALARMS) * math.sqrt(noise_var / samples)

    def is_beyond(expected: float) -> bool:
        high, low = max(expected, 1) * _TOLERANCE, min(expected, 1) / _TOLERANCE
        return not low - doubt <= value <= high + doubt

    # The frames may each have their own noise level, or share one.
    powers = power, power.mean().expand(len(power))
    is_off = float(power.median()) > 1 + noise_variance(_HOPELESS_DB, code.rate) or (
        is_beyond(1) and all(is_beyond(_reading_at_unit_gain(code, p, usable)) for p in powers)
    )
    # A few loud frames hardly move the spread.
    errors = (power - means**2).clamp(min=noise_var).div(counts).sqrt()
    are_loud = (means > _LOUD * value + 4.5 * errors).double().mean() > _LOUD_SHARE
    varies = spread > _MAX_SPREAD or bool(are_loud)
    has_spikes = largest > _OUTLIER * max(typical, math.sqrt(power.mean()))
    return Gain(value, noise_var, is_off, varies, has_spikes, samples)


def gain_of_llr(code: Code, llr: Tensor, noise_var: float) -> Gain | None:
    """Of the samples that LLRs stand for at this noise level, without the known bits."""
    # LLRs on too large a scale look certain too, but known bits have the largest size of all.
    sizes = llr.abs().nan_to_num(posinf=0)
    known = llr.isinf() | (are_certain(llr, torch.tensor([noise_var])) & (sizes == sizes.max()))
    gain = measure_gain(code, torch.where(known, llr * torch.inf, llr.double() * noise_var / 2))
    # If it is the largest LLRs that have saturated, the rest are weak and noisy at any gain.
    if gain and known.any() and gain.value < min(1, math.sqrt(gain.noise_var / (2 * noise_var))):
        return replace(gain, is_off=False)
    return gain
