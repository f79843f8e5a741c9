"""Whether the bits sent are predictable, so that a net could learn them in place of the channel."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

_REGISTER_BITS = 512  # that are searched for a shift register
_CONTEXT = 64


def linear_complexity(bits: list[int]) -> int:
    """The length of the shortest shift register that makes these bits (Berlekamp and Massey).

    >>> linear_complexity([0, 0, 1, 0, 1, 1, 1] * 4)
    3
    """
    taps, before, length, gap, recent = 1, 1, 0, 1, 0
    for seen, bit in enumerate(bits):
        recent = recent << 1 | bit
        if (taps & recent).bit_count() & 1:
            taps, old = taps ^ before << gap, taps
            if 2 * length <= seen:
                before, length, gap = old, seen + 1 - length, 0
        gap += 1
    return length


def shift_register(bits: Tensor) -> int | None:
    """The length of the register behind a PRBS, inverted or not, if the bits are one."""
    # The middle, since a stream may begin with a preamble.
    run = bits.flatten()[max(0, bits.numel() - _REGISTER_BITS) // 2 :][:_REGISTER_BITS]
    register = min(linear_complexity(each.tolist()) for each in (run, 1 - run))
    return register if register <= min(_CONTEXT, len(run) // 4) else None


def repeated_words(messages: Tensor) -> int | None:
    """How many different messages there are, if under half of what random ones would give.

    >>> import torch
    >>> repeated_words(torch.eye(8, dtype=torch.int8).repeat(10, 1))
    8
    """
    count, k = messages.shape
    words = 2.0 ** min(k, _CONTEXT)
    found = len(np.unique(np.packbits(messages.numpy(), axis=1), axis=0))
    return found if 2 * found < -words * np.expm1(count * np.log1p(-1 / words)) else None


def contexts(bits: Tensor) -> NDArray[np.uint64]:
    """The 64 bits from each bit of a stream on. Near the end, they are its last 64."""
    run = np.pad(bits.flatten().numpy(), (0, max(0, _CONTEXT - bits.numel())))
    packed = np.packbits(sliding_window_view(run, _CONTEXT), axis=1)
    words = np.ascontiguousarray(packed).view(np.uint64)[:, 0]
    return np.pad(words, (0, bits.numel() - len(words)), mode="edge")


def repeated_bits(bits: Tensor) -> int | None:
    """The length of a pattern that makes up most of a stream of bits, if there is one."""
    found = len(np.unique(contexts(bits)))
    return found if 2 * found <= bits.numel() - _CONTEXT else None
