"""Additive white Gaussian noise, on which a sample y and its LLR 2y / variance are equivalent."""

import numpy as np
import torch
from torch import Tensor

from onn_polar.channels.base import Channel
from onn_polar.channels.trellis import Trellis
from onn_polar.simd.launch import Buffer, kernel, share

MAX_LLR = 1e30  # 1024 of them still add up in float32
_CERTAIN_LLR = 100.0  # wrong with probability 4e-44
_SURE_LLR = 20.0  # the least that people give a known bit; wrong with probability 2e-9
_LARGEST_SAMPLE = 4.0
_DEVIATIONS = 4.5  # noise goes this far once in 300,000 samples


class AWGN(Channel):
    """y = s + noise."""

    @property
    def name(self) -> str:
        return "awgn" if is_awgn(self) else super().name

    def transmit(
        self, symbols: Tensor, noise: Tensor, noise_var: Tensor, rng: np.random.Generator
    ) -> Tensor:
        return noise.add_(symbols)

    def trellis(self, y: Tensor, noise_var: Tensor) -> Trellis:
        half = llr_of_samples(y, noise_var) / 2
        return Trellis(torch.stack([half, -half], dim=2)[..., None])


def is_awgn(channel: Channel) -> bool:
    """Whether what holds for AWGN alone may be applied. A subclass may transmit anything."""
    return type(channel) is AWGN


@kernel
def _add_symbols(y: Buffer, deviations: Buffer, x: Buffer, member: int, team: int) -> None:
    own = share(len(y), member, team)
    for frame in range(own.start, own.stop):
        deviation = deviations[frame]
        for i in range(y.shape[1]):
            y[frame, i] = y[frame, i] * deviation + np.float32(1 - 2 * x[frame, i])


def add_symbols(noise: Tensor, deviations: Tensor, x: Tensor) -> None:
    """Turn N(0, 1) noise on the CPU into what `AWGN` makes of the codewords x, in one pass."""
    _add_symbols(noise.numpy(), deviations.numpy(), x.numpy())


def llr_of_samples(y: Tensor, noise_var: Tensor) -> Tensor:
    """log P(0)/P(1) of samples [frames, n], in their precision, given `noise_var` [frames].

    >>> llr_of_samples(torch.tensor([[0.5, -1.0]]), torch.tensor([0.25]))
    tensor([[ 4., -8.]])
    """
    return y * (2 / noise_var.double()).clamp(max=MAX_LLR).to(y.dtype)[:, None]


def are_certain(llr: Tensor, noise_var: Tensor | None) -> Tensor:
    """Which LLRs [frames, n] are of known bits: far beyond what noise could make of one."""
    sizes = llr.double().abs()
    if noise_var is None:
        usual = sizes.masked_fill(sizes == 0, torch.nan).nanmedian(dim=1, keepdim=True).values
        return (sizes > _CERTAIN_LLR) | ((sizes >= _SURE_LLR) & (sizes >= _LARGEST_SAMPLE * usual))
    variance = noise_var.double()[:, None]
    largest = (1 + _DEVIATIONS * variance.sqrt()).clamp(max=_LARGEST_SAMPLE)
    return (sizes >= _SURE_LLR) & (sizes * variance / 2 >= largest)


def samples_of_llr(llr: Tensor, noise_var: Tensor | None) -> Tensor:
    """The samples at unit gain that LLRs [frames, n] stand for.

    A bit that is certain becomes its noiseless symbol.
    Without `noise_var` each frame gives its own: the LLRs are N(+-m, 2m) with m = 2 / variance,
    so their mean square is m^2 + 2m.

    >>> samples_of_llr(torch.tensor([[4.0, -torch.inf]]), torch.tensor([0.25]))
    tensor([[ 0.5000, -1.0000]])
    """
    values, certain = llr.double(), are_certain(llr, noise_var)
    if noise_var is None:
        count = (~certain & (values != 0)).sum(dim=1).clamp(min=1)  # an LLR of 0 is an erasure
        power = values.masked_fill(certain, 0).square().sum(dim=1) / count
        mean = (power / ((1 + power).sqrt() + 1)).clamp(min=1e-300)
        y = values / mean[:, None]
    else:
        y = values * (noise_var.double() / 2)[:, None]
    return torch.where(certain, values.sign(), y).to(llr.dtype)
