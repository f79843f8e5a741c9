"""Successive cancellation, with or without a list, as one walk of the code's tree.

Each SIMD lane holds one path, so a group of frames and their lists advance together. A buffer
is [2n, lanes]: stage s, a node of 2^s values, lives in rows 2^s to 2^(s+1). `llr` holds the
nodes on the way to the current leaf, and `left` the codewords of finished left children, as
+1 for bit 0 and -1 for bit 1.

A path that is copied over another moves no data. `origin[s, lane]` names the lane in which that
path was when stage s was last entered, and the two steps that read older values gather by it.
"""

from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from onn_polar.channels.awgn import MAX_LLR
from onn_polar.coding.code import PolarCode, bit_reversal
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
    threads,
    where_less,
)

MAX_LIST = 256
_GROUP_LANES = 32


@compiled
def _older(buffer: Buffer, row: int, lane: int, origin: Buffer, stage: int, moved: bool) -> Vector:
    lanes = origin.shape[1]
    if moved:
        return gather(buffer, row * lanes, origin, stage * lanes + lane)
    return load(buffer, row * lanes + lane)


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
    signs: Buffer, cost: Buffer, other: Buffer, origin: Buffer, first: int, paths: int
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


@kernel
def _walk(
    channel: Buffer,
    order: Buffer,
    frozen: Buffer,
    prefix: Buffer,
    paths: int,
    exact: bool,
    charged: bool,
    u: Buffer,
    costs: Buffer,
    leaves: Buffer,
    team: int,
) -> None:
    frames, n = channel.shape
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
        llr.fill(0)
        for index in range(groups * member // team, groups * (member + 1) // team):
            start = index * group
            count = min(group, frames - start)
            # The channel values start in each frame's first lane, and so does its only path.
            moved.fill(True)
            cost.fill(np.inf)
            for lane in range(lanes):
                origin[:, lane] = lane
            for frame in range(count):
                cost[frame * paths] = 0
                for i in range(n):
                    value = channel[start + frame, order[i]]
                    llr[n + i, frame * paths] = min(max(value, -MAX_LLR), MAX_LLR)
            for leaf in range(n):
                _descend(llr, left, origin, moved, leaf, exact)
                free = not frozen[leaf] and leaf >= prefix.shape[1]
                for lane in range(0, lanes, LANES):
                    hard = where_less(load(llr, lanes + lane), 0.0, -1.0, 1.0)
                    store(left, lane, hard if free else splat(1.0))
                if not frozen[leaf] and not free:
                    for frame in range(count):
                        left[0, frame * paths] = 1 - 2 * prefix[start + frame, leaf]
                if len(leaves):
                    for frame in range(count):
                        leaves[start + frame, leaf] = llr[1, frame] * left[0, frame]
                if charged:
                    _charge(llr, left, cost, other, exact)
                if paths > 1 and free:
                    for frame in range(count):
                        if _prune(left, cost, other, origin, frame * paths, paths):
                            moved.fill(True)
                _ascend(left, origin, moved, leaf)
            _invert(left)
            for frame in range(count):
                for place in range(u.shape[1]):
                    first = best = frame * paths
                    for lane in range(first + 1, first + paths):
                        if cost[lane] < cost[best]:
                            best = lane
                    for i in range(n):
                        u[start + frame, place, i] = left[n + i, best] < 0
                    costs[start + frame, place], cost[best] = cost[best], np.inf


class Walk(NamedTuple):
    u: Tensor  # int8 [frames, kept, n]: the cheapest paths in order, frozen bits included
    costs: Tensor  # float32 [frames, kept]
    leaves: Tensor  # float32 [frames, n]: each leaf's LLR, positive where it agrees with u


def walk(
    code: PolarCode,
    llr: Tensor,
    exact: bool,
    list_size: int = 1,
    prefix: Tensor | None = None,
    *,
    keep: int | None = None,
    leaves: bool = False,
) -> Walk:
    """Decode LLRs [frames, n] on the CPU, with the first bits of u fixed to `prefix`.

    Updates are min-sum unless `exact`. Up to `keep` paths come back. With None it is one, and a
    list of 1 then saves the work of its cost, which reads 0. `leaves`, for a list of 1, is empty
    unless asked for. A zero LLR gives bit 0.
    """
    frames, n = llr.shape
    fixed = np.empty((frames, 0), np.int8) if prefix is None else prefix.cpu().contiguous().numpy()
    paths = min(list_size, 2 ** sum(i >= fixed.shape[1] for i in code.info_set))
    kept = min(keep or 1, paths)
    frozen = np.ones(n, np.bool_)
    frozen[code.info_set] = False
    result = Walk(
        torch.empty(frames, kept, n, dtype=torch.int8),
        torch.empty(frames, kept, dtype=torch.float32),
        torch.empty(frames * leaves, n, dtype=torch.float32),
    )
    with threads() as team:
        _walk(
            llr.cpu().float().contiguous().numpy(),
            np.array(bit_reversal(n)) if code.bit_reversed else np.arange(n),
            frozen,
            fixed,
            paths,
            exact,
            paths > 1 or keep is not None,
            result.u.numpy(),
            result.costs.numpy(),
            result.leaves.numpy(),
            team,
        )
    return Walk(*(part.to(llr.device) for part in result))
