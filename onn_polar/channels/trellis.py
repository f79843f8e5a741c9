"""A channel's likelihood, as the weights of the branches of a trellis."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from onn_polar.modulation.base import Modulation, labels

MAX_MEMORY = 8


class Trellis(NamedTuple):
    """Log-weights whose sum along a word is its log-likelihood, up to a constant for each frame.

    The branch of a word x at position t is x_t + 2 x_(t-1) + ... + 2^m x_(t-m), where m is the
    memory and the bits before the frame are 0. A channel may also have a hidden Markov state,
    which is summed over.
    """

    weights: Tensor  # [frames, n, 2^(m+1), hidden states]
    start: tuple[float, ...] = (1.0,)  # the probability of each hidden state at position 0
    moves: tuple[tuple[float, ...], ...] = ((1.0,),)  # moves[a][b]: from hidden state a to b


def branch_symbols(modulation: Modulation, memory: int) -> Tensor:
    """The symbols [branches, memory + 1] of each branch of a trellis of symbols, the newest first.

    >>> from onn_polar.modulation.bpsk import BPSK
    >>> branch_symbols(BPSK, 1).tolist()
    [[1.0, 1.0], [-1.0, 1.0], [1.0, -1.0], [-1.0, -1.0]]
    """
    return modulation.symbols(labels(modulation.bits * (memory + 1))).flip(1)


def most_memory(modulation: Modulation) -> int:
    """How many earlier symbols a trellis can hold."""
    return (MAX_MEMORY + 1) // modulation.bits - 1


def recent_symbols(modulation: Modulation, symbols: Tensor, memory: int) -> Tensor:
    """`branch_symbols` for each position of frames: [frames, symbols, memory + 1]."""
    idle = modulation.points[:1].to(symbols).expand(len(symbols), memory)
    return torch.cat([idle, symbols], dim=1).unfold(1, memory + 1, 1).flip(2)


def by_bit(weights: Tensor, modulation: Modulation, n: int) -> Tensor:
    """From the weights [frames, symbols, branches] of a trellis of symbols to those of its n bits.

    A symbol's weights stand at its last bit. Bits that only fill up the last symbol are summed out.
    """
    if (size := modulation.bits) == 1:
        return weights
    if spare := -n % size:
        last = weights[:, -1].unflatten(1, (-1, 1 << spare)).logsumexp(dim=2)
        weights = weights[:, :-1]
    spread = pad(weights[:, :, None], (0, 0, size - 1, 0)).flatten(1, 2)
    if not spare:
        return spread
    return torch.cat([spread, pad(last.tile(1 << spare)[:, None], (0, 0, size - spare - 1, 0))], 1)


def branches_of(bits: Tensor, memory: int) -> Tensor:
    """The branch that words [frames, n] take at each position.

    >>> branches_of(torch.tensor([[1, 0, 1, 1]]), memory=1).tolist()
    [[1, 2, 1, 3]]
    """
    recent = pad(bits.long(), (memory, 0)).unfold(1, memory + 1, 1)
    return (recent << torch.arange(memory, -1, -1, device=bits.device)).sum(dim=2)
