"""Successive cancellation, with or without a list, as one walk of the code's tree.

Each SIMD lane holds one path, so a group of frames and their lists advance together. A buffer
is [2n, lanes]: stage s, a node of 2^s values, lives in rows 2^s to 2^(s+1). `llr` holds the
nodes on the way to the current leaf, and `left` the codewords of finished left children, as
+1 for bit 0 and -1 for bit 1.

A path that is copied over another moves no data. `origin[s, lane]` names the lane in which that
path was when stage s was last entered, and the two steps that read older values gather by it.

With precoding (see `coding/block.py`) a path also has one bit of `state` for each position. Behind
the current leaf it is v, and ahead of it the sum that the bits so far have added to u.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from onn_polar.channels.awgn import MAX_LLR
from onn_polar.decoders.llr_math import check_exact, check_min_sum, doubt
from onn_polar.simd import (
    LANES,
    Buffer,
    Vector,
    compiled,
    fma,
    gather,
    kernel,
    load,
    magnitude,
    maximum,
    splat,
    store,
    where_less,
)

MAX_LIST = 256
FROZEN, DEPENDENT, FREE = range(3)  # u is 0, is a sum of earlier bits, or is to be decided
_GROUP_LANES = 32


@compiled
def _older(buffer: Buffer, row: int, lane: int, origin: Buffer, stage: int, moved: bool) -> Vector:
    lanes = origin.shape[1]
    if moved:
        return gather(buffer, row * lanes, origin, stage * lanes + lane)
    return load(buffer, row * lanes + lane)


@compiled
def _receive(
    llr: Buffer, cost: Buffer, channel: Buffer, sent: Buffer, known: Buffer, paths: int
) -> None:
    """The channel values start in each frame's first lane, and so does its only path."""
    n, lanes, limit = len(known), len(cost), np.float32(MAX_LLR)
    for i in range(n):
        for lane in range(0, lanes, LANES):
            store(llr, (n + i) * lanes + lane, splat(known[i]))
    for frame in range(len(channel)):
        first = np.uintp(frame * paths)
        cost[first] = 0
        for i in range(len(sent)):
            llr[np.uintp(n + sent[i]), first] += min(max(channel[frame, i], -limit), limit)


@compiled
def _descend(
    llr: Buffer, left: Buffer, origin: Buffer, moved: Buffer, leaf: int, exact: bool
) -> None:
    """Compute the LLRs from the deepest node shared with the previous leaf down to this one."""
    lanes = origin.shape[1]
    top = 0
    while top < len(origin) - 1 and not leaf >> top & 1:
        top += 1
    for stage in range(top, -1, -1):
        size = 1 << stage
        span = size * lanes
        if leaf >> stage & 1:
            for row in range(size, 2 * size):
                for lane in range(0, lanes, LANES):
                    a = _older(llr, row + size, lane, origin, stage, moved[stage])
                    b = _older(llr, row + 2 * size, lane, origin, stage, moved[stage])
                    store(llr, row * lanes + lane, fma(load(left, row * lanes + lane), a, b))
        elif exact:
            for at in range(span, 2 * span, LANES):
                store(llr, at, check_exact(load(llr, at + span), load(llr, at + 2 * span)))
        else:
            for at in range(span, 2 * span, LANES):
                store(llr, at, check_min_sum(load(llr, at + span), load(llr, at + 2 * span)))
        if moved[stage]:
            moved[stage] = False
            for lane in range(lanes):
                origin[stage, lane] = lane


@compiled
def _ascend(left: Buffer, origin: Buffer, moved: Buffer, leaf: int) -> None:
    """Encode every node that this leaf completes. Its decisions are in row 0 of `left`."""
    lanes = origin.shape[1]
    finished = 0
    while leaf >> finished & 1:
        finished += 1
    end = 2 << finished
    for lane in range(0, lanes, LANES):
        store(left, (end - 1) * lanes + lane, load(left, lane))
    for stage in range(finished):
        size = 1 << stage
        for row in range(size):
            at = (end - 2 * size + row) * lanes
            for lane in range(0, lanes, LANES):
                first = _older(left, size + row, lane, origin, stage, moved[stage])
                store(left, at + lane, first * load(left, at + size * lanes + lane))


@compiled
def _prune(
    signs: Buffer,
    cost: Buffer,
    other: Buffer,
    origin: Buffer,
    state: Buffer,
    first: int,
    paths: int,
) -> bool:
    """Keep the best of one frame's 2L extensions, given each path's likelier one in place.

    While the best flipped extension beats the worst kept one, it takes that lane.
    """
    copied = False
    while True:
        best = worst = np.uintp(first)
        low, high = other[best], cost[worst]
        for lane in range(first + 1, first + paths):
            at = np.uintp(lane)
            if other[at] < low:
                best, low = at, other[at]
            if cost[at] > high:
                worst, high = at, cost[at]
        if not low < high:
            return copied
        copied = True
        cost[worst], signs[0, worst] = low, -signs[0, best]
        other[best] = other[worst] = np.inf
        for stage in range(len(origin)):
            origin[stage, worst] = origin[stage, best]
        for word in range(len(state)):
            state[word, worst] = state[word, best]


@compiled
def _charge(llr: Buffer, left: Buffer, cost: Buffer, other: Buffer, exact: bool) -> None:
    """Add this leaf's -log probability to each path; `other` is the cost of the opposite bit."""
    lanes = len(cost)
    for lane in range(0, lanes, LANES):
        value = load(llr, lanes + lane)
        total = load(cost, lane) + maximum(0.0 - value * load(left, lane), 0.0)
        if exact:
            total = total + doubt(value)
        store(cost, lane, total)
        store(other, lane, total + magnitude(value))


@compiled
def _invert(left: Buffer) -> None:
    """Turn the finished codewords into u, in place: the transform is its own inverse."""
    end = left.size
    span = left.shape[1]
    while 4 * span <= end:
        for block in range(end // 2, end, 2 * span):
            for at in range(block, block + span, LANES):
                store(left, at, load(left, at) * load(left, at + span))
        span *= 2


@compiled
def _apply_sums(left: Buffer, state: Buffer, leaf: int) -> None:
    """Turn this leaf's v into u, by adding what each path's earlier bits give it."""
    word, bit = state[leaf >> 5], np.uint32(1 << (leaf & 31))
    for lane in range(len(word)):
        left[0, lane] = -left[0, lane] if word[lane] & bit else left[0, lane]


@compiled
def _pass_on(left: Buffer, state: Buffer, effects: Buffer, is_one: Buffer, leaf: int) -> None:
    """Put v in the place of this leaf's sum and, where it is 1, add its row to the later sums."""
    word, bit = state[leaf >> 5], np.uint32(1 << (leaf & 31))
    for lane in range(len(word)):
        word[lane] ^= bit if left[0, lane] < 0 else np.uint32(0)
        is_one[lane] = ~np.uint32(0) if word[lane] & bit else np.uint32(0)
    for index in range(leaf >> 5, len(state)):
        effect = effects[leaf, index]
        if effect:
            for lane in range(len(word)):
                state[index, lane] ^= effect & is_one[lane]


@compiled
def _finish(left: Buffer, state: Buffer, checks: Buffer, fails: Buffer) -> None:
    """Leave each path's v in the last n rows of `left`, and mark those that fail the CRC."""
    n, lanes = len(left) // 2, len(fails)
    fails.fill(False)
    if not len(state):
        _invert(left)
        return
    for i in range(n):
        word, bit = state[i >> 5], np.uint32(1 << (i & 31))
        for lane in range(lanes):
            left[n + i, lane] = np.float32(-1 if word[lane] & bit else 1)
    for index in range(len(state)):
        for lane in range(lanes):
            fails[lane] |= state[index, lane] & checks[index] != 0


@compiled
def _best(cost: Buffer, fails: Buffer, first: int, paths: int) -> int:
    """The cheapest of a frame's paths that pass the CRC, or else of those that fail it."""
    best = first
    for lane in range(first + 1, first + paths):
        if fails[lane] == fails[best] or cost[lane] == np.inf or cost[best] == np.inf:
            best = lane if cost[lane] < cost[best] else best
        elif fails[best]:
            best = lane
    return best


class Plan(NamedTuple):
    """A block as the kernel takes it. A set of positions is packed 32 to a word."""

    sent: Buffer  # int64 [bits received]: the row that each is added to
    known: Buffer  # float32 [n]: each row's LLR before that
    roles: Buffer  # int8 [n]
    effects: Buffer  # uint32 [n, words]: the later bits of u that each v is added to
    offset: Buffer  # uint32 [words]. Without precoding there are no words.
    checks: Buffer  # uint32 [words]


@kernel
def walk(
    channel: Buffer,
    sent: Buffer,
    known: Buffer,
    roles: Buffer,
    effects: Buffer,
    offset: Buffer,
    checks: Buffer,
    prefix: Buffer,
    paths: int,
    exact: bool,
    charged: bool,
    wanted: Buffer,
    v: Buffer,
    costs: Buffer,
    leaves: Buffer,
    team: int,
) -> None:
    """Fill `v` [frames, kept, wanted] and `costs` with each frame's best paths, in order."""
    frames, n, words = len(channel), len(roles), len(offset)
    stages = int(np.log2(n) + 0.5)
    group = max(1, _GROUP_LANES // paths)
    lanes = -(-group * paths // LANES) * LANES
    groups = -(-frames // group)
    for member in prange(team):
        llr = np.empty((2 * n, lanes), np.float32)
        left = np.empty((2 * n, lanes), np.float32)
        cost, other = np.empty(lanes, np.float32), np.empty(lanes, np.float32)
        origin = np.empty((stages, lanes), np.int32)
        moved = np.empty(stages, np.bool_)
        state, is_one = np.empty((words, lanes), np.uint32), np.empty(lanes, np.uint32)
        fails = np.empty(lanes, np.bool_)
        llr.fill(0)
        for index in range(groups * member // team, groups * (member + 1) // team):
            start = index * group
            count = min(group, frames - start)
            moved.fill(True)
            cost.fill(np.inf)
            for lane in range(lanes):
                origin[:, lane] = lane
                for word in range(words):
                    state[word, lane] = offset[word]
            _receive(llr, cost, channel[start : start + count], sent, known, paths)
            for leaf in range(n):
                _descend(llr, left, origin, moved, leaf, exact)
                role = roles[leaf]
                free = role == FREE and leaf >= prefix.shape[1]
                for lane in range(0, lanes, LANES):
                    hard = where_less(load(llr, lanes + lane), 0.0, -1.0, 1.0)
                    store(left, lane, hard if free else splat(1.0))
                if role == FREE and not free:
                    for frame in range(count):
                        left[0, frame * paths] = 1 - 2 * prefix[start + frame, leaf]
                if words and role != FROZEN and not free:
                    _apply_sums(left, state, leaf)
                if len(leaves):
                    for frame in range(count):
                        leaves[start + frame, leaf] = llr[1, frame] * left[0, frame]
                if charged:
                    _charge(llr, left, cost, other, exact)
                if paths > 1 and free:
                    for frame in range(count):
                        if _prune(left, cost, other, origin, state, frame * paths, paths):
                            moved.fill(True)
                if words and role != FROZEN:
                    _pass_on(left, state, effects, is_one, leaf)
                _ascend(left, origin, moved, leaf)
            _finish(left, state, checks, fails)
            for frame in range(count):
                for place in range(v.shape[1]):
                    best = _best(cost, fails, frame * paths, paths)
                    bits = v[start + frame, place]
                    for i in range(len(wanted)):
                        bits[i] = left[np.uintp(n + wanted[i]), np.uintp(best)] < 0
                    costs[start + frame, place], cost[best] = cost[best], np.inf
