"""What every detector does."""

from abc import ABC, abstractmethod

from torch import Tensor

from onn_polar.channels.trellis import Trellis


class Detector(ABC):
    """A model of a channel, which gives the likelihood of any bits under received frames.

    `bcjr.py` turns that trellis into an LLR for each bit, or a score for each of some words.
    """

    values: int  # the real numbers received for each bit
    needs_noise_var: bool

    @abstractmethod
    def trellis(self, y: Tensor, noise_var: Tensor | None) -> Trellis:
        """Of frames [frames, n * values], whose noise variances are `noise_var` [frames]."""
