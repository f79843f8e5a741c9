"""What every modulation does."""

from abc import ABC, abstractmethod

from torch import Tensor

MAX_LLR = 1e30  # 1024 of them still add up in float32


class Modulation(ABC):
    """Maps bits to symbols of unit mean energy, and says what white noise leaves of each bit."""

    idle: float  # the symbol of bit 0, which is taken to have been sent before a frame

    @abstractmethod
    def symbols(self, bits: Tensor) -> Tensor:
        """The float32 symbols of zeros and ones, along the last axis."""

    @abstractmethod
    def llr(self, y: Tensor, noise_var: Tensor) -> Tensor:
        """log P(0)/P(1) of each bit in frames of symbols plus noise of variance [frames]."""

    def with_noise(self, bits: Tensor, normals: Tensor, deviations: Tensor) -> Tensor:
        """The symbols plus noise, for N(0, 1) `normals`, which are overwritten."""
        return normals.mul_(deviations[:, None]).add_(self.symbols(bits))
