"""Frames as functions of their messages and Gaussian numbers, so that each can be moved."""

import math
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from onn_polar.errors import InputError
from onn_polar.link.simulated import Link


class LatentFrames(NamedTuple):
    """All that decides what is received."""

    messages: Tensor  # int8 [frames, k]
    normals: Tensor  # N(0, 1) [frames, n, c]: the noise over its deviation, then two for a fade


class _Fades:
    """Stands in for the generator of a fading channel, and gives it fades that are known."""

    def __init__(self, normals: Tensor) -> None:
        self.normals = normals

    def rayleigh(self, scale: float, _shape: object) -> Any:
        return (scale * self.normals.norm(dim=2)).numpy()


def normals(shape: torch.Size | tuple[int, ...], rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, dtype=np.float32))


class GaussianLink:
    """A link whose channel draws nothing at random besides its noise and Rayleigh fades."""

    def __init__(self, link: Link) -> None:
        self.link, self.code = link, link.code
        self._columns = 3 if getattr(link.channel, "fading", False) is True else 1
        probe = self.draw(16, np.random.default_rng(0))
        try:
            repeats = torch.equal(self.receive(probe, 1.0, 1.0), self.receive(probe, 1.0, 1.0))
        except (AttributeError, TypeError):
            link.draw(16, 0.0, np.random.default_rng(0))  # raises if the channel itself is at fault
            repeats = False
        if not repeats:
            raise InputError(
                f"the rare-event method needs Gaussian noise, and the channel {link.channel} "
                "draws other random numbers too; count its errors instead"
            )

    def draw(self, count: int, rng: np.random.Generator) -> LatentFrames:
        messages = rng.integers(2, size=(count, self.code.k), dtype=np.int8)
        return LatentFrames(
            torch.from_numpy(messages), normals((count, self.code.n, self._columns), rng)
        )

    def receive(self, latent: LatentFrames, variance: float, told: float) -> Tensor:
        """The frames under noise of this variance, from a channel that is told another."""
        noise, fades = latent.normals[:, :, 0] * math.sqrt(variance), latent.normals[:, :, 1:]
        source = cast(np.random.Generator, _Fades(fades) if self._columns > 1 else None)
        levels = torch.full((len(noise),), told)
        return self.link.receive(self.link.symbols(latent.messages), noise, levels, source)
