"""Frames of bits in whole bytes or hex digits, with the first bit highest."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onn_polar.errors import InputError
from onn_polar.files.samples.shapes import Blocks, Framing, regroup

_SURE_ZEROS = 24  # this many bits are all zero by chance once in 17 million times
_FRAMES = 2**12


def padded_frames(framing: Framing, bits: Iterable[NDArray[Any]], size: int) -> Blocks:
    """Frames that are each filled up with zeros to `size` bits."""
    before = 0
    for block in regroup(bits, size * _FRAMES):
        if len(block) % size:
            raise InputError(f"{framing.name} is truncated in the middle of its last frame")
        rows = block.reshape(-1, size)
        if len(spoilt := np.flatnonzero(rows[:, framing.length :].any(axis=1))):
            raise InputError(
                f"{framing.name}, frame {before + spoilt[0] + 1}: its {framing.length} bits must "
                f"come first, and be filled up to {size} with zeros at the end"
            )
        before += len(rows)
        yield rows[:, : framing.length]


def packed_frames(framing: Framing, bits: Iterable[NDArray[Any]]) -> Blocks:
    """Frames with no gaps, and zeros to fill up the last byte. This sets `framing.spare`.

    Frames that are each filled up, as by `packbits` along an axis, show that by their zeros.
    """
    length, size = framing.length, -(-framing.length // 8) * 8
    blocks = regroup(bits, size * _FRAMES)
    last, count = next(blocks, np.zeros(0, np.uint8)), 0
    frames, padding = np.hsplit(last[: len(last) // size * size].reshape(-1, size), [length])
    if padding.size >= _SURE_ZEROS and not padding.any() and frames.any():
        if frames.mean() < 0.2:
            raise InputError(
                f"{framing.name} has so few ones that it does not show whether each frame is "
                "filled up to whole bytes. Save it as hex, with a frame on each line."
            )
        framing.notes.append("each frame filled up to whole bytes")
        yield from padded_frames(framing, chain([last], blocks), size)
        return
    for block in blocks:
        yield last
        last, count = block, count + len(last)
    extra = (count + len(last)) % length
    zeros = 7 - len(np.trim_zeros(last[-7:], "b"))
    if extra <= zeros:  # or else the caller refuses it, if it needs whole frames
        last, framing.spare = last[: len(last) - extra], (zeros - extra) // length
    yield last
