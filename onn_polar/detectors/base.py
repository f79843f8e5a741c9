"""What every detector does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from torch import Tensor

from onn_polar.channels.trellis import Trellis
from onn_polar.modulation.base import Modulation

_BITS_PER_PIECE = 2**16


class Detector(ABC):
    """A model of a channel, which gives the likelihood of any bits under received frames.

    `bcjr.py` turns that trellis into LLRs, and `word_scores.py` scores words on it.
    """

    values: int  # the real numbers received for each symbol
    modulation: Modulation
    needs_noise_var: bool
    margin = 0  # the symbols on either side of a frame that it uses; see `link/margins.py`

    @abstractmethod
    def trellis(self, y: Tensor, noise_var: Tensor | None, n: int | None = None) -> Trellis:
        """Of the n bits of frames [frames, symbols * values], with noise variances [frames].

        Without `n`, the frames have no margins and all their symbols are whole.
        """

    def rough_trellis(self, y: Tensor, noise_var: Tensor | None, n: int) -> Trellis:
        """One that is quicker to get, and near enough for the frames that leave no doubt."""
        return self.trellis(y, noise_var, n)

    def trellises(
        self, y: Tensor, noise_var: Tensor | None, n: int, rough: bool = False
    ) -> Iterator[tuple[slice, Trellis]]:
        """The same for any number of frames, in small pieces on the CPU, each with its rows."""
        size, trellis = max(1, _BITS_PER_PIECE // n), self.rough_trellis if rough else self.trellis
        for first in range(0, len(y), size):
            rows = slice(first, first + size)
            found = trellis(y[rows], None if noise_var is None else noise_var[rows].cpu(), n)
            yield rows, found._replace(weights=found.weights.cpu())
