"""Frames as functions of their messages and Gaussian numbers, so that each can be moved."""

import math
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from onn_polar.coding.base import check_bpsk
from onn_polar.errors import InputError
from onn_polar.link.simulated import Link
from onn_polar.simd.draws import normals


class LatentFrames(NamedTuple):
    """All that decides what is received."""

    messages: Tensor  # int8 [frames, k]
    normals: Tensor  # N(0, 1) [frames, c, n]: the noise over its deviation, then two for a fade


class Cause(NamedTuple):
    """What mostly decides an error: the noise towards the word decoded, and the fades there."""

    axes: Tensor  # orthonormal [frames, axes, n]
    fades: Tensor  # bool [frames, 1, n]: where the samples of the two words differ

    def part_of(self, normals: Tensor) -> Tensor:
        """Their projection [frames, c, n] on it."""
        along = (self.axes * normals[:, :1]).sum(dim=2, keepdim=True)
        noise = (self.axes * along).sum(dim=1, keepdim=True)
        return torch.cat([noise, normals[:, 1:] * self.fades], dim=1)

    def dimensions(self, normals: Tensor) -> Tensor:
        return self.axes.shape[1] + (normals.shape[1] - 1) * self.fades.sum(dim=(1, 2))


def _sizes(pairs: Tensor) -> Tensor:
    """Rayleigh numbers [frames, n] of scale 1, from normal ones [frames, 2, n]."""
    return torch.hypot(pairs[:, 0], pairs[:, 1])


class _Fades:
    """Stands in for the generator of a fading channel, and gives it fades that are known."""

    def __init__(self, normals: Tensor) -> None:
        self.normals = normals

    def rayleigh(self, scale: float, _shape: object) -> Any:
        return (scale * _sizes(self.normals)).numpy()


class GaussianLink:
    """A link whose channel draws nothing at random besides its noise and Rayleigh fades."""

    def __init__(self, link: Link) -> None:
        self.link, self.code = link, link.code
        check_bpsk(link.code, "the rare-event method")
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
            torch.from_numpy(messages), normals((count, self._columns, self.code.n), rng)
        )

    def receive(self, latent: LatentFrames, variance: float, told: float) -> Tensor:
        """The frames under noise of this variance, from a channel that is told another."""
        noise, fades = latent.normals[:, 0] * math.sqrt(variance), latent.normals[:, 1:]
        source = cast(np.random.Generator, _Fades(fades) if self._columns > 1 else None)
        levels = torch.full((len(noise),), told)
        return self.link.receive(self.link.symbols(latent.messages), noise, levels, source)

    def _quiet(self, frames: int) -> Tensor:
        """Normals for no noise, and for equal fades."""
        quiet = torch.ones(1, self._columns, self.code.n)
        quiet[:, 0] = 0
        return quiet.expand(frames, -1, -1)

    def _samples(self, messages: Tensor, normals: Tensor) -> Tensor:
        y = self.receive(LatentFrames(messages, normals), 1.0, 1.0)
        return y.reshape(len(y), self.code.n, -1)[:, :, 0]

    @cached_property
    def _colouring(self) -> Tensor:
        """Two matrices [2, n, n] from a difference of samples to white noise.

        They give the noise that would make that difference, which misleads a decoder that knows
        the correlation, and the noise that goes furthest along it, which misleads any other.
        """
        n = self.code.n
        messages, impulses = torch.zeros(n, self.code.k, dtype=torch.int8), self._quiet(n).clone()
        impulses[:, 0] = torch.eye(n)
        response = self._samples(messages, impulses) - self._samples(messages, self._quiet(n))
        return torch.stack([response.double().pinverse(), response.double().T])

    def cause(self, latent: LatentFrames, wrong: Tensor) -> Cause:
        """It is the same after any change but one to the ratios of its own fades."""
        words = torch.cat([latent.messages, latent.messages ^ wrong])
        sent, decoded = self._samples(words, self._quiet(len(words))).chunk(2)
        line = (decoded - sent) * (_sizes(latent.normals[:, 1:]) if self._columns > 1 else 1)
        if getattr(self.link.channel, "correlation", 0):
            axes = torch.linalg.qr((line.double() @ self._colouring).permute(1, 2, 0)).Q.mT.float()
        else:
            axes = torch.nn.functional.normalize(line, dim=1)[:, None]
        return Cause(axes, (decoded != sent)[:, None])
