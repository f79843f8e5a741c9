"""Additive white Gaussian noise."""

import numpy as np
from torch import Tensor

from onn_polar.channels.base import Channel
from onn_polar.channels.trellis import Trellis
from onn_polar.modulation.base import MAX_LLR, parts
from onn_polar.modulation.bpsk import BPSK


class AWGN(Channel):
    """y = s + noise."""

    @property
    def name(self) -> str:
        return "awgn" if type(self) is AWGN else super().name

    def transmit(
        self, symbols: Tensor, noise: Tensor, noise_var: Tensor, rng: np.random.Generator
    ) -> Tensor:
        return noise.add_(symbols)

    @property
    def has_likelihood(self) -> bool:
        return type(self) is AWGN or super().has_likelihood

    def trellis(self, y: Tensor, noise_var: Tensor) -> Trellis:
        points, axes = parts(self.modulation.points).to(y), self.modulation.axes
        energies = points.square().sum(dim=1)
        scores = (y.view(len(y), -1, 1, axes) * points).sum(dim=3) - (energies - energies[0]) / 2
        scale = (axes / noise_var.double()).clamp(max=MAX_LLR).to(y)
        return Trellis((scores * scale[:, None, None])[..., None])


def is_awgn(channel: Channel) -> bool:
    """Whether what holds for BPSK on AWGN may be applied. A subclass may transmit anything."""
    return type(channel) is AWGN and channel.modulation == BPSK
