"""The calling convention that every decoder shares."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from onn_polar.coding.arrays import Array, SameArray, as_noise_var, as_samples, same_kind
from onn_polar.coding.code import PolarCode
from onn_polar.errors import InputError


class Decoder(ABC):
    """Maps received frames [..., n] to message bits [..., k], as int8 zeros and ones.

    Tensors come back on their own device, and NumPy arrays as NumPy arrays. `noise_var` is a
    number or one value per frame; it may be left out unless `needs_noise_var` is true.
    """

    needs_noise_var = False

    def __init__(self, code: PolarCode) -> None:
        if not isinstance(code, PolarCode):
            raise InputError(f"code must be a PolarCode, not {code!r}")
        self.code = code

    def __call__(self, y: SameArray, noise_var: float | Array | None = None) -> SameArray:
        samples = as_samples(y, self.code.n)
        if noise_var is None and self.needs_noise_var:
            raise InputError(
                f"{type(self).__name__} with exact updates needs noise_var; min_sum=True does not"
            )
        levels = None if noise_var is None else as_noise_var(noise_var, samples)
        frames = samples.reshape(-1, self.code.n)
        with torch.no_grad():
            bits = self._decode(frames, levels) if len(frames) else frames.to(torch.int8)
        return same_kind(bits.reshape(*samples.shape[:-1], self.code.k), y)

    @abstractmethod
    def _decode(self, y: Tensor, noise_var: Tensor | None) -> Tensor:
        """Bits [frames, k] for at least one checked frame [frames, n]."""
