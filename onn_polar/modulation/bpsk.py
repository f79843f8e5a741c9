"""BPSK: bit 0 is sent as +1 and bit 1 as -1. On AWGN a sample y has the LLR 2y / variance."""

import math

import numpy as np
import torch
from torch import Tensor

from onn_polar.modulation.base import MAX_LLR, Modulation
from onn_polar.simd.launch import Buffer, kernel, share

_CERTAIN_LLR = 100.0  # wrong with probability 4e-44
_SURE_LLR = 20.0  # the least that people give a known bit; wrong with probability 2e-9
_LARGEST_SAMPLE = 4.0
_DEVIATIONS = 4.5  # noise goes this far once in 300,000 samples


@kernel
def _add_symbols(y: Buffer, deviations: Buffer, x: Buffer, member: int, team: int) -> None:
    own = share(len(y), member, team)
    for frame in range(own.start, own.stop):
        deviation = deviations[frame]
        for i in range(y.shape[1]):
            y[frame, i] = y[frame, i] * deviation + np.float32(1 - 2 * x[frame, i])


class _BPSK(Modulation):
    """One real symbol for each bit.

    >>> BPSK.symbols(torch.tensor([0, 1]))
    tensor([ 1., -1.])
    >>> BPSK.llr(torch.tensor([[0.5, -1.0]]), noise_var=torch.tensor([0.25]))
    tensor([[ 4., -8.]])
    """

    idle = 1.0

    def symbols(self, bits: Tensor) -> Tensor:
        return 1 - 2 * bits.float()

    def llr(self, y: Tensor, noise_var: Tensor) -> Tensor:
        return y * (2 / noise_var.double()).clamp(max=MAX_LLR).to(y.dtype)[:, None]

    def with_noise(self, bits: Tensor, normals: Tensor, deviations: Tensor) -> Tensor:
        if not normals.is_cpu:
            return super().with_noise(bits, normals, deviations)
        _add_symbols(normals.numpy(), deviations.numpy(), bits.numpy())  # in one pass
        return normals


BPSK: Modulation = _BPSK()


def samples_of_qpsk(pairs: Tensor) -> Tensor:
    """QPSK is BPSK on each axis: I and Q [..., m, 2] of unit energy give samples [..., 2m].

    The symbols' N0 is the samples' noise variance.
    """
    return pairs.flatten(-2) * math.sqrt(2)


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
