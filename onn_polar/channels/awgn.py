"""Additive white Gaussian noise."""

import numpy as np
import torch
from torch import Tensor

from onn_polar.channels.base import Channel
from onn_polar.channels.trellis import Trellis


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
        half = self.modulation.llr(y, noise_var) / 2
        return Trellis(torch.stack([half, -half], dim=2)[..., None])


def is_awgn(channel: Channel) -> bool:
    """Whether what holds for AWGN alone may be applied. A subclass may transmit anything."""
    return type(channel) is AWGN
