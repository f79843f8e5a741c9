"""BPSK: bit 0 is sent as +1 and bit 1 as -1. On AWGN a sample y has the LLR 2y / variance."""

import math

from torch import Tensor

from onn_polar.modulation.base import MAX_LLR, Modulation


class _BPSK(Modulation):
    """The same as any other modulation, in fewer steps.

    >>> import torch
    >>> BPSK.symbols(torch.tensor([0, 1]))
    tensor([ 1., -1.])
    >>> BPSK.llr(torch.tensor([[0.5, -1.0]]), noise_var=torch.tensor([0.25]))
    tensor([[ 4., -8.]])
    """

    def symbols(self, bits: Tensor) -> Tensor:
        return 1 - 2 * bits.float()

    def llr(self, y: Tensor, noise_var: Tensor | None) -> Tensor:
        if noise_var is None:
            return y
        return y * (2 / noise_var.double()).clamp(max=MAX_LLR).to(y.dtype)[:, None]


BPSK = _BPSK("bpsk", bits=1, axes=1)


def samples_of_qpsk(pairs: Tensor) -> Tensor:
    """QPSK is BPSK on each axis: I and Q [..., m, 2] of unit energy give samples [..., 2m].

    The symbols' N0 is the samples' noise variance.
    """
    return pairs.flatten(-2) * math.sqrt(2)


def mean_amplitude(noise_var: float) -> float:
    """The mean of |y| on AWGN.

    >>> round(mean_amplitude(1.0), 4), mean_amplitude(1e-6)
    (1.1666, 1.0)
    """
    spread = math.sqrt(2 * noise_var)
    return spread / math.sqrt(math.pi) * math.exp(-(spread**-2)) + math.erf(1 / spread)
