"""What a fitted detector looks at. A receiver's net and its baselines share it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from onn_polar.modulation.base import Modulation
from onn_polar.modulation.bpsk import BPSK

WINDOW_BITS, MAX_WINDOW = 12, 64
MEMORY_BITS = 4
MAX_REACH = 128
NEIGHBOURS = 8  # symbols on either side of a stream's frame, over which its trellis goes on


class Shape(NamedTuple):
    """All distances are in symbols, to either side."""

    values: int = 1  # real numbers received for each symbol
    window: int = WINDOW_BITS  # of the net's inputs
    memory: int = MEMORY_BITS  # of the trellis
    modulation: Modulation = BPSK
    reach: int = 0  # of the front end
    stream: bool = False  # whether the frames follow each other without a pause

    @classmethod
    def of(cls, settings: Mapping[str, Any], modulation: Modulation) -> Self:
        """From a model's settings. The defaults span as many bits under every modulation."""
        size = modulation.bits
        shape = cls(1, WINDOW_BITS // size, MEMORY_BITS // size, modulation)
        names = (name for name in cls._fields if name != "modulation")
        return shape._replace(**{n: settings[n] for n in names if settings.get(n) is not None})

    @property
    def has_front_end(self) -> bool:
        return self.reach > 0 or self.modulation != BPSK

    @property
    def margin(self) -> int:
        """The symbols beside a frame that bear on it."""
        return max(self.reach, self.window) + self.window + NEIGHBOURS if self.stream else 0
