"""Encoding in N log N, and counting errors, on bits that are packed into SIMD lanes.

Each lane holds one frame, 32 bits to a word: see `simd/lanes.py`.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from onn_polar.coding.block import Block
from onn_polar.coding.gf2 import Bits, packed
from onn_polar.simd.lanes import get, pack, put, unpack
from onn_polar.simd.launch import Buffer, compiled, kernel, routine, share, thread_count
from onn_polar.simd.vectors import WIDE_LANES, Vector, count_ones, pack_32, splat_bits, times

_BITS_PER_THREAD = 2**18  # at least, or waking it costs more than it saves
_LOWER_HALVES = (0x55555555, 0x33333333, 0x0F0F0F0F, 0x00FF00FF, 0x0000FFFF)


def effects_of(sources: Sequence[int], matrix: Bits) -> Buffer:
    """A product with `matrix` as steps for `add_effect`. Its rows are for the rising `sources`.

    A step is its first and last source bit, a target word, and a factor. Bits that merely move side
    by side share one.

    >>> effects_of([4, 5, 6], np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1]], np.uint8)).tolist()
    [[4, 5, 0, 1], [6, 6, 0, 5]]
    """
    targets, is_lone = matrix.argmax(axis=1).tolist(), (matrix.sum(axis=1) == 1).tolist()
    words, steps = packed(matrix), []

    def run(row: int) -> tuple[int, ...]:
        source, target = sources[row], targets[row]
        return (source - row, target - row, source >> 5, target >> 5) if is_lone[row] else (row,)

    for _, members in groupby(range(len(sources)), run):
        rows = list(members)
        first, last, factors = sources[rows[0]], sources[rows[-1]], words[rows[0]]
        steps += [(first, last, word, factors[word]) for word in np.flatnonzero(factors)]
    return np.array(steps, np.int64).reshape(-1, 4)


@compiled
def add_effect(effects: Buffer, index: int, source: Vector, target: Buffer, lane: int) -> None:
    """Add one step to the words `target`, from the word that has its source bits."""
    first, last, row, factor = effects[np.uintp(index)]
    added = times(source >> (first & 31) & (2 << last - first) - 1, factor)
    put(target, row, lane, get(target, row, lane) ^ added)


@compiled
def transform_word(word: Vector, stages: int) -> Vector:
    """The polar transform of each run of 2^stages bits, or of all 32."""
    for stage in range(5):
        if stage < stages:
            word ^= word >> (1 << stage) & _LOWER_HALVES[stage]
    return word


class _Encoder(NamedTuple):
    message: Buffer  # int64 [2]: the first and end of this block's columns
    frame: Buffer
    effects: Buffer
    offset: Buffer  # uint32 [words]
    sent: Buffer  # int64; empty if the bits are sent as they are
    copies: Buffer  # uint32 [digits, words]: in binary, how often each bit is sent


@lru_cache(maxsize=32)
def _encoders(blocks: tuple[Block, ...]) -> list[_Encoder]:
    encoders, message, frame = [], np.zeros(2, np.int64), np.zeros(2, np.int64)
    for block in blocks:
        k, copies = len(block.positions), np.bincount(block.sent, minlength=block.size)
        message, frame = message[1] + np.array([0, k]), frame[1] + np.array([0, len(block.sent)])
        effects, offset = effects_of(range(k), block.rows[:k]), packed(block.offset[None])[0]
        sent = block.sent[:0] if np.array_equal(block.sent, range(block.size)) else block.sent
        digits = copies >> np.arange(int(copies.max()).bit_length())[:, None] & 1
        planes = packed(digits.astype(np.uint8))
        encoders.append(_Encoder(message, frame, effects, offset, sent, planes))
    return encoders


@compiled
def _encode_lanes(encoder: _Encoder, message: Buffer, x: Buffer, with_offset: bool) -> None:
    for row in range(len(x)):
        put(x, row, 0, splat_bits(encoder.offset[row] * with_offset))
    for index in range(len(encoder.effects)):
        add_effect(encoder.effects, index, get(message, encoder.effects[index, 0] >> 5, 0), x, 0)
    for row in range(len(x)):
        put(x, row, 0, transform_word(get(x, row, 0), 5))
    span = 1
    while span < len(x):
        for row in range(len(x)):
            if not row & span:
                put(x, row, 0, get(x, row, 0) ^ get(x, row + span, 0))
        span *= 2


@routine
def _encode_frames(
    encoder: _Encoder, messages: Buffer, frames: Buffer, words: Buffer, bits: Buffer
) -> None:
    (first, end), (start, stop), sent = encoder.message, encoder.frame, encoder.sent
    message, x = words[0], words[1]
    for group in range(0, len(messages), WIDE_LANES):
        count = min(WIDE_LANES, len(messages) - group)
        for lane in range(count):
            pack(messages[group + lane, first:end], message, lane)
        _encode_lanes(encoder, message, x, True)
        for lane in range(count):
            frame = frames[group + lane, start:stop]
            unpack(x, lane, bits if len(sent) else frame)
            for i in range(len(sent)):
                frame[i] = bits[np.uintp(sent[i])]


@kernel
def _encode(encoder: _Encoder, messages: Buffer, frames: Buffer, member: int, team: int) -> None:
    own, words = share(len(frames), member, team), len(encoder.offset)
    room, bits = np.zeros((2, words, WIDE_LANES), np.uint32), np.empty(32 * words, np.int8)
    _encode_frames(encoder, messages[own], frames[own], room, bits)


def _bytes(bits: Tensor) -> Buffer:
    return bits.to("cpu", torch.int8).contiguous().numpy().reshape(-1, bits.shape[-1])


def encode(blocks: tuple[Block, ...], n: int, messages: Tensor) -> Tensor:
    """Codewords [..., n] on the CPU. A bit that no block fills is 0."""
    frames = torch.empty(*messages.shape[:-1], n, dtype=torch.int8)
    given, made = _bytes(messages), _bytes(frames)
    for encoder in _encoders(blocks):
        _encode(encoder, given, made, team=made.size // _BITS_PER_THREAD)
    made[:, encoder.frame[1] :] = 0
    return frames


@compiled
def _differ(a: Buffer, b: Buffer, frame: int) -> bool:
    k, either = a.shape[1], 0
    for at in range(frame * k, frame * k + (k & -32), 32):
        either |= pack_32(a, at) ^ pack_32(b, at)
    for i in range(np.uintp(k & -32), np.uintp(k)):
        either |= a[np.uintp(frame), i] ^ b[np.uintp(frame), i]
    return either != 0


@routine
def _count_frames(
    encoder: _Encoder,
    a: Buffer,
    b: Buffer,
    rows: Buffer,
    wrong: Buffer,
    per_bit: Buffer,
    words: Buffer,
) -> None:
    (first, end), copies = encoder.message, encoder.copies
    ours, theirs, x = words[0], words[1], words[2]
    for group in range(0, len(rows), WIDE_LANES):
        frames = rows[group : group + WIDE_LANES]
        for lane, frame in enumerate(frames):
            pack(a[frame, first:end], ours, lane)
            pack(b[frame, first:end], theirs, lane)
        for row in range(len(x)):
            put(ours, row, 0, get(ours, row, 0) ^ get(theirs, row, 0))
        _encode_lanes(encoder, ours, x, False)
        for lane, frame in enumerate(frames):
            for row in range((end - first + 31) >> 5):
                wrong[0, frame] += count_ones(ours[row, lane])
            for digit, row in np.ndindex(copies.shape):
                wrong[1, frame] += count_ones(x[row, lane] & copies[digit, row]) << digit
            for i in range(np.uintp(first), np.uintp(end)):
                per_bit[i] += a[frame, i] ^ b[frame, i]


@kernel
def _count(
    encoder: _Encoder, a: Buffer, b: Buffer, wrong: Buffer, per_bit: Buffer, member: int, team: int
) -> None:
    own, count = share(len(a), member, team), 0
    rows = np.empty(own.stop - own.start, np.uintp)  # the few frames that differ
    for frame in range(own.start, own.stop):
        rows[count] = frame
        count += _differ(a, b, frame)
    room = np.zeros((3, len(encoder.offset), WIDE_LANES), np.uint32)
    _count_frames(encoder, a, b, rows[:count], wrong, per_bit[member], room)


def differences(blocks: tuple[Block, ...], a: Tensor, b: Tensor) -> tuple[Buffer, Buffer]:
    """Of messages [frames, k]: in how many bits they and their codewords differ, [2, frames], and
    in how many frames each bit does, [k]."""
    if a.shape != b.shape or a.shape[1:] != (sum(len(block.positions) for block in blocks),):
        raise ValueError(f"messages of shapes {list(a.shape)} and {list(b.shape)} do not compare")
    team = min(thread_count(), 1 + a.numel() // _BITS_PER_THREAD)
    wrong, per_bit = np.zeros((2, len(a)), np.int64), np.zeros((team, a.shape[1]), np.int64)
    for encoder in _encoders(blocks):
        _count(encoder, _bytes(a), _bytes(b), wrong, per_bit, team=team)
    return wrong, per_bit.sum(axis=0)
