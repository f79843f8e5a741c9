"""What a symbol is: Gray-coded PAM on one axis, or on each of two."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

MAX_LLR = 1e30  # 1024 of them still add up in float32


def labels(bits: int) -> Tensor:
    """The numbers below 2^bits as int8 rows, with the highest bit first."""
    return (torch.arange(1 << bits)[:, None] >> torch.arange(bits - 1, -1, -1) & 1).to(torch.int8)


def parts(symbols: Tensor) -> Tensor:
    """Symbols [...] as real numbers [..., axes]."""
    return torch.view_as_real(symbols) if symbols.is_complex() else symbols[..., None]


@dataclass(frozen=True)
class Modulation:
    """Maps bits to symbols of unit mean energy, and says what white noise leaves of each bit.

    PAM's first bit is the most significant, and its labels run from the highest level down. QAM
    follows TS 38.211 clause 5.1: its bits go to I and Q in turn. `noise_var` is always the noise
    power in one symbol, which is N0 / 2 for real symbols and N0 for complex ones.

    >>> pam4 = Modulation("pam4", bits=2, axes=1)
    >>> (pam4.symbols(torch.tensor([0, 0, 0, 1, 1, 1, 1, 0])) * 5**0.5).round()
    tensor([ 3.,  1., -1., -3.])
    """

    name: str
    bits: int  # in a symbol
    axes: int

    def __str__(self) -> str:
        return self.name.upper().replace("QAM", "-QAM")

    @property
    def is_complex(self) -> bool:
        return self.axes == 2

    @cached_property
    @torch.inference_mode(False)
    def levels(self) -> Tensor:
        """Of one axis, float64, by the number that its bits spell."""
        signs = 1.0 - 2 * labels(self.bits // self.axes).double()
        size = torch.ones(len(signs), dtype=torch.float64)
        for depth, sign in enumerate(signs.T[1:].flip(0), 1):
            size = 2**depth + (-sign if self.is_complex else sign) * size
        return signs[:, 0] * size / (self.axes * size.square().mean()).sqrt()

    @property
    def points(self) -> Tensor:
        """All the symbols, by the number that their bits spell."""
        return self.symbols(labels(self.bits))[:, 0]

    def length(self, n: int) -> int:
        """How many symbols carry n bits."""
        return -(-n // self.bits)

    def filled(self, bits: Tensor) -> Tensor:
        """Frames whose last symbol is filled up, by starting the frame again."""
        n = bits.shape[-1]
        if n % self.bits == 0:
            return bits
        return bits[..., torch.arange(self.length(n) * self.bits) % n]

    def symbols(self, bits: Tensor) -> Tensor:
        """The float32 or complex64 symbols of zeros and ones, along the last axis."""
        depth = self.bits // self.axes
        by_axis = self.filled(bits).long().unflatten(-1, (-1, depth, self.axes))
        numbers = (by_axis << torch.arange(depth - 1, -1, -1).to(by_axis)[:, None]).sum(dim=-2)
        values = self.levels.float().to(bits.device)[numbers]
        return torch.view_as_complex(values) if self.is_complex else values[..., 0]

    def llr(self, y: Tensor, noise_var: Tensor | None) -> Tensor:
        """log P(0)/P(1) of each bit, for frames [frames, symbols * axes] with I and Q in turn.

        It is exact for noise of variance [frames]. Without one it is max-log, at no fixed scale.
        """
        depth, levels = self.bits // self.axes, self.levels.to(y.device)
        scores = levels * (y.double()[..., None] - levels / 2)
        if noise_var is not None:
            scores *= (self.axes / noise_var.double()).clamp(max=MAX_LLR)[:, None, None]
        total = torch.amax if noise_var is None else torch.logsumexp
        each = [
            total(scores[..., bit == 0], -1) - total(scores[..., bit == 1], -1)
            for bit in labels(depth).T
        ]
        by_symbol = torch.stack(each, dim=-1).unflatten(1, (-1, self.axes))
        return torch.clamp(by_symbol.mT.flatten(1), -MAX_LLR, MAX_LLR).to(y.dtype)

    def nearest(self, symbols: Tensor) -> Tensor:
        """The int8 bits of the symbols [count] that are nearest to these."""
        return (self.llr(parts(symbols).reshape(1, -1), None)[0] < 0).to(torch.int8)

    def noise(self, normals: Tensor, noise_var: Tensor) -> Tensor:
        """From N(0, 1) values [frames, symbols * axes], which are overwritten."""
        values = normals.mul_(noise_var.sqrt()[:, None] / math.sqrt(self.axes))
        return (
            torch.view_as_complex(torch.unflatten(values, 1, (-1, 2)))
            if self.is_complex
            else values
        )
