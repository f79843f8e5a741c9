"""What every channel does."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch import Tensor


class Channel(ABC):
    """Turns BPSK symbols, +1 for bit 0 and -1 for bit 1, into received values."""

    @property
    def name(self) -> str:
        """What checkpoints and results call it."""
        return f"{type(self).__module__}.{type(self).__qualname__}"

    @property
    def parameters(self) -> dict[str, Any]:
        """The plain values that are recorded with the name."""
        return {}

    @abstractmethod
    def transmit(
        self, symbols: Tensor, noise: Tensor, noise_var: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """Received float32 frames [frames, n] for float32 `symbols` [frames, n].

        `noise` [frames, n] is white and Gaussian, with each frame's variance `noise_var` [frames].
        Anything else that is random must come from `rng`, so that a seed keeps its frames.
        """
