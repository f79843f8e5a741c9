"""The detector of a simulated channel, AWGN included, by that channel's own likelihood."""

from torch import Tensor

from onn_polar.channels.trellis import Trellis, by_bit
from onn_polar.detectors.base import Detector
from onn_polar.errors import InputError
from onn_polar.link.simulated import Link


def check_likelihood(link: Link, what: str, way_out: str = "") -> None:
    if not link.channel.has_likelihood:
        raise InputError(
            f"{what} needs the channel's likelihood, and {link} has none: it has no `trellis` "
            f"method for these symbols, or too long a memory for one. {way_out}".strip()
        )


class KnownChannel(Detector):
    needs_noise_var = True

    def __init__(self, link: Link) -> None:
        check_likelihood(link, "this baseline")
        self.channel, self.values = link.channel, link.values
        self.modulation = link.code.modulation

    def trellis(self, y: Tensor, noise_var: Tensor | None, n: int | None = None) -> Trellis:
        assert noise_var is not None
        frames = y.flatten(1).unflatten(1, (-1, self.values)).squeeze(2)
        trellis = self.channel.trellis(frames, noise_var)
        if not isinstance(trellis, Trellis) or trellis.weights.shape[:2] != frames.shape[:2]:
            raise InputError(f"{self.channel.name}.trellis must return a Trellis of these frames")
        if (size := self.modulation.bits) == 1:
            return trellis
        weights = by_bit(trellis.weights[..., 0], self.modulation, n or size * frames.shape[1])
        return Trellis(weights[..., None])
