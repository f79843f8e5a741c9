"""Markov moves among the frames on which a decoder fails.

Each proposal is reversible under the law of all frames. Keeping it only if the decoder still fails
therefore leaves the law of the failing frames unchanged, whatever the decoder is.

The weights depend on the energy of the noise alone, so that is what the moves have to renew, both
in the part that causes the error and in the rest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from onn_polar.evaluation.rare.latent_frames import GaussianLink, LatentFrames
from onn_polar.simd.draws import normals


class Failures(NamedTuple):
    """Failing frames before a move."""

    link: GaussianLink
    latent: LatentFrames
    wrong: Tensor  # int8 [frames, k]: the message bits in error
    variance: float
    rng: np.random.Generator


class Move(NamedTuple):
    propose: Callable[[Failures, Tensor], LatentFrames]  # by a size from 0 to 1 for each frame
    # A proposal that depends on the errors can be undone only if they stay the same.
    keeps_errors: bool = False


def _turned(old: Tensor, share: Tensor, rng: np.random.Generator) -> Tensor:
    """Normal numbers rotated towards fresh ones (preconditioned Crank-Nicolson)."""
    return normals(old.shape, rng).mul_(share).addcmul_((1 - share**2).sqrt(), old)


def _stretches(energy: Tensor, count: Tensor, size: Tensor, rng: np.random.Generator) -> Tensor:
    """The factors by which `_turned` would lengthen so many normal numbers of this energy."""
    across = torch.from_numpy(2 * rng.standard_gamma((count.numpy() - 1) / 2, len(size))).float()
    turned = _turned(energy.sqrt(), size, rng) ** 2 + size**2 * across
    return (turned / energy.clamp(min=torch.finfo(energy.dtype).tiny)).sqrt()


def _turn(now: Failures, size: Tensor) -> LatentFrames:
    """Turn all the numbers. A fade that causes an error is no larger than the noise."""
    messages, old = now.latent
    shares = size[:, None, None].repeat(1, old.shape[1], 1)
    shares[:, 1:] *= min(now.variance, 1) ** 0.5
    return LatentFrames(messages, _turned(old, shares, now.rng))


def _stretch(now: Failures, size: Tensor) -> LatentFrames:
    """Scale the noise. In a long frame, a turn that keeps the failure hardly changes its energy."""
    new = now.latent.normals.clone()
    noise = new[:, 0]
    count = torch.tensor(noise.shape[1])
    noise *= _stretches(noise.square().sum(dim=1), count, size, now.rng)[:, None]
    return LatentFrames(now.latent.messages, new)


def _sidestep(now: Failures, _size: Tensor) -> LatentFrames:
    """Keep the cause of the error, and draw all the rest afresh."""
    (messages, old), cause = now.latent, now.link.cause(now.latent, now.wrong)
    new = normals(old.shape, now.rng)
    return LatentFrames(messages, new.sub_(cause.part_of(new)).add_(cause.part_of(old)))


def _slide(now: Failures, size: Tensor) -> LatentFrames:
    """Scale the cause of the error, its noise and its fades by one factor.

    Under fading, an error needs that noise to outweigh those fades, whatever the size of both. As
    the noise is lowered the fades have to deepen with it, which steps that ignore this cannot do.
    """
    (messages, old), cause = now.latent, now.link.cause(now.latent, now.wrong)
    part = cause.part_of(old)
    factors = _stretches(part.square().sum(dim=(1, 2)), cause.dimensions(old), size, now.rng)
    return LatentFrames(messages, (old - part).addcmul_(factors[:, None, None], part))


def _change_message(now: Failures, size: Tensor) -> LatentFrames:
    """Redraw a share of the message, and mirror the noise of each symbol that changes."""
    messages, old = now.latent
    chance = torch.from_numpy(now.rng.random(messages.shape, dtype=np.float32))
    flips, new = (chance < size[:, None] / 2).to(torch.int8), old.clone()
    code = now.link.code
    new[:, 0] *= 1 - 2 * (code.words(flips) ^ code.offset())
    return LatentFrames(messages ^ flips, new)


MOVES = (
    Move(_turn),
    Move(_sidestep, keeps_errors=True),
    Move(_stretch),
    Move(_change_message),
    Move(_slide, keeps_errors=True),
    Move(_turn),
    Move(_stretch),
)
