"""Markov moves among the frames on which a decoder fails.

Each proposal is reversible under the law of all frames. Keeping it only if the decoder still fails
therefore leaves the law of the failing frames unchanged, whatever the decoder is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from onn_polar.coding.gf2 import multiply_mod2
from onn_polar.evaluation.rare.latent_frames import GaussianLink, LatentFrames, normals


class Failures(NamedTuple):
    """Failing frames before a move."""

    link: GaussianLink
    latent: LatentFrames
    wrong: Tensor  # int8 [frames, k]: the message bits in error
    rng: np.random.Generator


class Move(NamedTuple):
    propose: Callable[[Failures, Tensor], LatentFrames]  # by a size from 0 to 1 for each frame
    # A proposal that depends on the errors can be undone only if they stay the same.
    keeps_errors: bool = False


def _turn(now: Failures, size: Tensor) -> LatentFrames:
    """Rotate all the numbers towards fresh ones (preconditioned Crank-Nicolson)."""
    share, (messages, old) = size[:, None, None], now.latent
    return LatentFrames(messages, (1 - share**2).sqrt() * old + share * normals(old.shape, now.rng))


def _sidestep(now: Failures, size: Tensor) -> LatentFrames:
    """Turn all but the noise along the line from the word sent to the word decoded.

    That one component mostly decides the error, so the rest can often be drawn afresh. This cuts
    the variance for a given number of decodings about tenfold.
    """
    messages, old = now.latent
    quiet = old.clone()
    quiet[:, :, 0] = 0
    sent, decoded = (
        now.link.receive(LatentFrames(words, quiet), 1.0, 1.0).reshape(*old.shape[:2], -1)[:, :, 0]
        for words in (messages, messages ^ now.wrong)
    )
    line = torch.nn.functional.normalize(decoded - sent, dim=1)
    new = _turn(now, size).normals
    new[:, :, 0] += line * (line * (old - new)[:, :, 0]).sum(dim=1, keepdim=True)
    # The line depends on the fades under it, so they stay.
    new[:, :, 1:] = torch.where(line[:, :, None] == 0, new[:, :, 1:], old[:, :, 1:])
    return LatentFrames(messages, new)


def _change_message(now: Failures, size: Tensor) -> LatentFrames:
    """Redraw a share of the message, and mirror the noise of each symbol that changes."""
    messages, old = now.latent
    chance = torch.from_numpy(now.rng.random(messages.shape, dtype=np.float32))
    flips, new = (chance < size[:, None] / 2).to(torch.int8), old.clone()
    new[:, :, 0] *= 1 - 2 * multiply_mod2(flips, now.link.code.generator())
    return LatentFrames(messages ^ flips, new)


_SIDESTEP = Move(_sidestep, keeps_errors=True)
MOVES = (Move(_turn), _SIDESTEP, Move(_change_message), Move(_turn), _SIDESTEP)
