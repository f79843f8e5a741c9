"""A channel's likelihood, as the weights of the branches of a trellis."""

from typing import NamedTuple

import torch
from torch import Tensor

from onn_polar.modulation.base import Modulation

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
    """The symbols [branches, memory + 1] of each branch, the newest first.

    >>> from onn_polar.modulation.bpsk import BPSK
    >>> branch_symbols(BPSK, 1).tolist()
    [[1.0, 1.0], [-1.0, 1.0], [1.0, -1.0], [-1.0, -1.0]]
    """
    return modulation.symbols(torch.arange(2 << memory)[:, None] >> torch.arange(memory + 1) & 1)


def recent_symbols(modulation: Modulation, symbols: Tensor, memory: int) -> Tensor:
    """The same for each position of frames [frames, n]: [frames, n, memory + 1]."""
    padded = torch.nn.functional.pad(symbols, (memory, 0), value=modulation.idle)
    return padded.unfold(1, memory + 1, 1).flip(2)


def branches_of(bits: Tensor, memory: int) -> Tensor:
    """The branch that words [frames, n] take at each position.

    >>> branches_of(torch.tensor([[1, 0, 1, 1]]), memory=1).tolist()
    [[1, 2, 1, 3]]
    """
    recent = torch.nn.functional.pad(bits.long(), (memory, 0)).unfold(1, memory + 1, 1)
    return (recent << torch.arange(memory, -1, -1, device=bits.device)).sum(dim=2)
