"""The built-in channels: interference, distortion, fading and several noises, in any mix."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from onn_polar.channels.base import Channel
from onn_polar.channels.trellis import Trellis, branch_symbols, most_memory, recent_symbols
from onn_polar.errors import InputError, check_number, check_positive
from onn_polar.modulation.base import parts

MAX_TAPS = 64
_LARGEST = 1e6

PRESETS: dict[str, dict[str, Any]] = {
    "awgn": {},
    "rayleigh": {"fading": True},
    "dicode": {"taps": [0.5**0.5, -(0.5**0.5)]},
    "epr4": {"taps": [0.5, 0.5, -0.5, -0.5]},
    "proakis_b": {"taps": [0.407, 0.815, 0.407]},
    "nonlinear": {"taps": [0.3482, 0.8704, 0.3482], "polynomial": [1.0, 0.2, -0.1]},
    "correlated": {"correlation": 0.8},
    "bursty": {"burst_variance": 30.0, "burst_enter": 0.01, "burst_leave": 0.1},
    "student_t": {"degrees_of_freedom": 3.0},
}


def _coefficients(name: str, given: object, most: int) -> list[float]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    numbers = [check_number(f"each of {name}", value, -_LARGEST, _LARGEST) for value in values]
    if not any(numbers) or len(numbers) > most:
        raise InputError(f"{name} must be a list of 1 to {most} numbers, not all 0, not {given!r}")
    return numbers


class StandardChannel(Channel):
    """y_t = a_t g(sum_d h_d s_(t-d)) + sqrt(v) w_t, with bits of 0 before the frame.

    The noise is w_0 = e_0 and w_t = r w_(t-1) + sqrt(1 - r^2) e_t. Bursts and heavy tails shape
    the e_t, so every mix has a likelihood.

    Args:
        name: What it is recorded as.
        taps: h, as given: it is not scaled to unit energy.
        polynomial: The coefficients of a, a^2 and so on in g(a). For complex symbols they are
            those of a, a|a|, a|a|^2 and so on.
        fading: Whether a_t is independent Rayleigh with E a^2 = 1, rather than 1. It is then the
            last of the values received for each symbol.
        correlation: r.
        burst_variance: The variance of e_t in a burst. Elsewhere it is 1.
        burst_enter: The probability, at each sample, that a burst starts.
        burst_leave: The probability, at each sample, that a burst ends.
        degrees_of_freedom: Makes e_t Student's t of the same variance, rather than Gaussian.
    """

    def __init__(
        self,
        name: str,
        taps: Iterable[float] = (1.0,),
        polynomial: Iterable[float] = (1.0,),
        fading: bool = False,
        correlation: float = 0.0,
        burst_variance: float = 1.0,
        burst_enter: float = 0.01,
        burst_leave: float = 0.1,
        degrees_of_freedom: float | None = None,
    ) -> None:
        self._name = name
        self.taps = _coefficients("taps", taps, MAX_TAPS)
        self.polynomial = _coefficients("polynomial", polynomial, 9)
        if fading not in (True, False):
            raise InputError(f"fading must be True or False, not {fading!r}")
        self.fading = bool(fading)
        self.correlation = check_number("correlation", correlation, -0.9999, 0.9999)
        self.burst_variance = check_positive("burst_variance", burst_variance, _LARGEST)
        self.burst_enter = check_positive("burst_enter", burst_enter, 1)
        self.burst_leave = check_number("burst_leave", burst_leave, 1e-9, 1)
        self.degrees_of_freedom = degrees_of_freedom
        if degrees_of_freedom is not None:
            self.degrees_of_freedom = check_number("degrees_of_freedom", degrees_of_freedom)
            if self.degrees_of_freedom <= 2:
                raise InputError("degrees_of_freedom must be above 2, for a finite variance")

    @property
    def name(self) -> str:
        return self._name

    @property
    def parameters(self) -> dict[str, Any]:
        """Those that differ from what its name stands for."""
        named = StandardChannel("", **preset_parameters(self.name))
        return {
            key: value
            for key, value in vars(self).items()
            if key not in ("_name", "modulation") and value != getattr(named, key)
        }

    @property
    def memory(self) -> int:
        """How many earlier symbols a branch of its trellis depends on."""
        return len(self.taps) - 1 + bool(self.correlation)

    @property
    def has_likelihood(self) -> bool:
        # A trellis moves its hidden state at every bit, and a burst lasts for whole symbols.
        has_one_step = self.burst_variance == 1 or self.modulation.bits == 1
        return has_one_step and self.memory <= most_memory(self.modulation)

    @property
    def _burst_share(self) -> float:
        return self.burst_enter / (self.burst_enter + self.burst_leave)

    def _signal(self, recent: Tensor) -> Tensor:
        """g(sum_d h_d s_(t-d)), from symbols [..., taps], the newest first."""
        # Autocast or TF32 would round a matrix product, and so change the channel.
        level = reduce(torch.add, (h * recent[..., d] for d, h in enumerate(self.taps)))
        size = level.abs() if level.is_complex() else level
        return reduce(torch.add, (c * level * size**p for p, c in enumerate(self.polynomial)))

    def _bursts(self, shape: torch.Size, rng: np.random.Generator) -> Any:
        chance, inside = rng.random(shape[::-1]), np.empty(shape[::-1], bool)
        inside[0] = chance[0] < self._burst_share
        for t in range(1, len(inside)):
            inside[t] = chance[t] < np.where(inside[t - 1], 1 - self.burst_leave, self.burst_enter)
        return inside.T

    def _shaped(self, noise: Tensor, rng: np.random.Generator) -> Tensor:
        variance: Any = np.ones(1)
        if self.burst_variance != 1:
            variance = np.where(self._bursts(noise.shape, rng), self.burst_variance, 1.0)
        if freedom := self.degrees_of_freedom:
            variance = variance * ((freedom - 2) / rng.chisquare(freedom, noise.shape))
        noise = noise * torch.from_numpy(np.sqrt(variance)).to(noise)
        if r := self.correlation:
            noise[:, 1:] *= math.sqrt(1 - r**2)
            for t in range(1, noise.shape[1]):
                noise[:, t] += r * noise[:, t - 1]
        return noise

    def transmit(
        self, symbols: Tensor, noise: Tensor, noise_var: Tensor, rng: np.random.Generator
    ) -> Tensor:
        signal = self._signal(recent_symbols(self.modulation, symbols, len(self.taps) - 1))
        noise = self._shaped(noise, rng)
        if not self.fading:
            return signal + noise
        gain = torch.from_numpy(rng.rayleigh(0.5**0.5, symbols.shape)).to(symbols.real)
        if symbols.is_complex():
            return torch.cat([parts(gain * signal + noise), gain[..., None]], dim=2)
        return torch.view_as_real(torch.complex(gain * signal + noise, gain))  # faster than a stack

    def _samples_and_gains(self, y: Tensor) -> tuple[Tensor, Tensor]:
        values = y.view(*y.shape[:2], -1)
        samples = (
            torch.complex(y[..., 0], y[..., 1]) if self.modulation.is_complex else values[..., 0]
        )
        return samples, values[..., -1] if self.fading else torch.ones_like(samples.real)

    def trellis(self, y: Tensor, noise_var: Tensor) -> Trellis:
        if not self.has_likelihood:
            raise InputError(
                f"the likelihood of {self} depends on {self.memory} earlier symbols, and a trellis "
                f"of {self.modulation} is limited to {most_memory(self.modulation)}, with bursts "
                "for BPSK only"
            )
        samples, gains = (part[:, :, None] for part in self._samples_and_gains(y))
        symbols = branch_symbols(self.modulation, self.memory).to(samples)
        errors = samples - gains * self._signal(symbols[:, : len(self.taps)])
        if r := self.correlation:
            before = samples[:, :-1] - gains[:, :-1] * self._signal(symbols[:, 1:])
            errors[:, 1:] = (errors[:, 1:] - r * before) / math.sqrt(1 - r**2)
        has_bursts = self.burst_variance != 1
        variances = y.new_tensor([1, self.burst_variance][: 1 + has_bursts])
        axes = self.modulation.axes
        squares = (errors.abs() if errors.is_complex() else errors).square_()[..., None]
        squares = squares / (noise_var.to(y)[:, None, None, None] * variances / axes)
        if freedom := self.degrees_of_freedom:
            squares = squares.div_(freedom - 2).log1p_().mul_(freedom + axes)
        weights = squares.add_(variances.log()).mul_(-0.5)
        if not has_bursts:
            return Trellis(weights)
        enter, leave, share = self.burst_enter, self.burst_leave, self._burst_share
        return Trellis(weights, (1 - share, share), ((1 - enter, enter), (leave, 1 - leave)))

    def as_awgn(self, y: Tensor) -> Tensor:
        """Aligned to the first of the largest taps, and weighted by it and by a known gain.

        Symbols with several levels are divided by those instead.
        """
        tap = max(self.taps, key=abs)
        delay = min(self.taps.index(tap), y.shape[1])
        samples, gains = self._samples_and_gains(y)
        weight = tap * self.polynomial[0] * gains
        if self.modulation.bits > self.modulation.axes:
            weight = weight / weight.square().clamp(min=1e-12)
        return parts(pad((weight * samples)[:, delay:], (0, delay))).flatten(1)


def preset_parameters(name: str) -> dict[str, Any]:
    """The parameters of a preset, or of several joined by `+`.

    >>> preset_parameters("rayleigh+correlated")
    {'fading': True, 'correlation': 0.8}
    """
    parameters: dict[str, Any] = {}
    for part in name.split("+"):
        if part not in PRESETS:
            raise InputError(
                f"unknown channel {part!r}; choose from {', '.join(PRESETS)}, several of them "
                "joined by +, ising, or your own subclass as module.Class"
            )
        if both := parameters.keys() & PRESETS[part].keys():
            raise InputError(f"two parts of the channel {name} set {min(both)}; give it yourself")
        parameters |= PRESETS[part]
    return parameters
