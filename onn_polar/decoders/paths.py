"""The paths of a group of frames, one to a SIMD lane, and how a list keeps its best.

A frame has `stride` lanes, a power of two or a whole number of vectors. A path that it has not yet
found costs infinity, and a lane beyond its list minus infinity, so that it is never the worst.

LLRs are a buffer [2n, lanes]: stage s, a node of 2^s values, lives in rows 2^s to 2^(s+1). A path
that is copied over another moves none of them. `origin[s, lane]` names the lane in which that path
was when stage s was computed, and the one step that reads older LLRs picks them by it.
"""

from typing import NamedTuple

import numpy as np

from onn_polar.decoders.plans import Plan
from onn_polar.simd.lanes import Square, aligned, get, new_square, put
from onn_polar.simd.launch import Buffer, allocating, compiled
from onn_polar.simd.vectors import (
    WIDE_LANES,
    Vector,
    any_less,
    count_from,
    first_integer,
    gather,
    greatest,
    is_below,
    least,
    minimum,
    permute,
    plus,
    splat_bits,
    splat_wide,
    trailing_zeros,
    where_less,
    where_same,
)

# The rows of `node`. A path's cost and its codeword of this node; both again with one more flip;
# and, in the lanes of the node's LLRs: their signs, their places that were tried, the size and
# place of the least of the others, and the size and place of the least of all.
COST, WORD, OTHER, OTHER_WORD, HARD, TRIED, NEXT, NEXT_BIT, WEAKEST, WEAKEST_BIT, PARENT = range(11)
MOST_RANKED = 8  # paths
_MOST_VECTORS = 4  # of a list, past which single loads beat a shuffle of each


class Paths(NamedTuple):
    llr: Buffer
    origin: Buffer  # [stages + 1, lanes]
    sums: Buffer  # [n / 32, lanes]: each finished node's codeword, in the place of its leaves
    state: Buffer  # [words, lanes]: see `plans.py`
    given: Buffer  # [n / 32, lanes]: the bits of v that are not to be decided
    leaves: Buffer  # [n, lanes]: each leaf's LLR, signed to be positive if it agrees with its bit
    node: Buffer
    largest: Buffer  # [1, wide]: the sizes of the largest values received, or NaN
    square: Square
    starts: Buffer  # int64 [lanes]: where each lane's frame starts


def stride_of(paths: int) -> int:
    return min(1 << (paths - 1).bit_length(), -(-paths // WIDE_LANES) * WIDE_LANES)


@allocating
def new_paths(plan: Plan, lanes: int, with_leaves: bool) -> Paths:
    n = len(plan.nodes)
    words = -(-n // 32)
    return Paths(
        aligned(2 * n, lanes),
        aligned(trailing_zeros(n) + 1, lanes),
        aligned(words, lanes),
        aligned(plan.start.shape[1], lanes),
        aligned(words, lanes),
        aligned(n * with_leaves, lanes),
        aligned(PARENT + 1, lanes),
        aligned(1, WIDE_LANES),
        new_square(),
        np.zeros(lanes, np.int64),
    )


@compiled
def pick(buffer: Buffer, row: int, lane: int, places: Vector, stride: int) -> Vector:
    """A row's values in the lanes `places`, which are of the same frames as those from `lane`."""
    if stride <= WIDE_LANES:
        return permute(get(buffer, row, lane), places)
    if stride > _MOST_VECTORS * WIDE_LANES:
        return gather(buffer, row * buffer.shape[1], places)
    found = permute(get(buffer, row, 0), places)
    for first in range(WIDE_LANES, _MOST_VECTORS * WIDE_LANES, WIDE_LANES):  # so it is unrolled
        if first < stride:
            there = permute(get(buffer, row, first), places)
            found = where_same(places & -WIDE_LANES, first, there, found)
    return found


@compiled
def _least_of_all(values: Vector) -> Vector:
    for span in (1, 2, 4, 8):
        if span < WIDE_LANES:
            values = least(values, permute(values, count_from(0) ^ span))
    return values


@compiled
def _first_with(node: Buffer, row: int, value: Vector) -> np.uintp:
    none = found = splat_bits(node.shape[1])
    for lane in range(0, node.shape[1], WIDE_LANES):
        found = least(found, where_same(get(node, row, lane), value, count_from(lane), none))
    return np.uintp(first_integer(_least_of_all(found)))


@compiled
def _prune(node: Buffer) -> bool:
    """While the frame's best flip beats its worst path, it takes that lane. `PARENT` says whose.

    A path whose flip wins is never the worst afterwards, so its lane can be read in any order.
    """
    lanes, infinite, copied = node.shape[1], splat_wide(np.inf), False
    parents = node[PARENT].view(np.int32)
    for lane in range(0, lanes, WIDE_LANES):
        put(node, PARENT, lane, count_from(lane))
    while True:
        low, high = infinite, splat_wide(-np.inf)
        for lane in range(0, lanes, WIDE_LANES):
            low, high = least(low, get(node, OTHER, lane)), greatest(high, get(node, COST, lane))
        low, high = _least_of_all(low), _least_of_all(high ^ -1) ^ -1
        if not any_less(low, high):
            return copied
        copied, best, worst = True, _first_with(node, OTHER, low), _first_with(node, COST, high)
        node[COST, worst], parents[worst] = node[OTHER, best], best
        node[OTHER, best] = node[OTHER, worst] = np.inf


@compiled
def _ranks(keys: Vector, stride: int) -> Vector:
    """Minus each integer's place in its frame's rising order. Of equals, the first lane leads."""
    lanes, ranks = count_from(0), splat_bits(0)
    for other in range(1, MOST_RANKED):
        if other < stride:
            theirs = plus(permute(keys, lanes ^ other), is_below(lanes ^ other, lanes))
            ranks = plus(ranks, is_below(theirs, keys))
    return ranks


@compiled
def _prune_at_once(node: Buffer, stride: int) -> bool:
    """The same for a short list, with no step that waits for another.

    The best flip meets the worst path, the second best the second worst, and so on.
    """
    lanes, zero, copied = count_from(0), splat_bits(0), False
    for lane in range(0, node.shape[1], WIDE_LANES):
        cost, flip, own = get(node, COST, lane), get(node, OTHER, lane), count_from(lane)
        of_paths, of_flips, rival = _ranks(cost ^ -1, stride), _ranks(flip, stride), own
        for other in range(1, MOST_RANKED):
            if other < stride:
                theirs = permute(of_flips, lanes ^ other)
                rival ^= where_same(theirs, of_paths, splat_bits(other), zero)
        flip = permute(flip, rival)
        put(node, COST, lane, minimum(flip, cost))
        put(node, PARENT, lane, where_less(flip, cost, rival, own))
        copied |= any_less(flip, cost)
    return copied


@compiled
def _inherit(buffer: Buffer, first: int, end: int, node: Buffer, stride: int) -> None:
    for lane in range(0, node.shape[1], WIDE_LANES):
        parent = get(node, PARENT, lane)
        for row in range(first, end):
            put(buffer, row, lane, pick(buffer, row, lane, parent, stride))


@compiled
def keep_best(paths: Paths, leaf: int, stage: int, stride: int) -> bool:
    """Keep the best of each frame's `WORD`s and `OTHER_WORD`s, and say whether any path changed.

    Past `MOST_RANKED` paths, the lanes must be one frame.
    """
    node = paths.node
    if not (_prune_at_once(node, stride) if stride <= MOST_RANKED else _prune(node)):
        return False
    for lane in range(0, node.shape[1], WIDE_LANES):
        parent = get(node, PARENT, lane)
        flipped = pick(node, OTHER_WORD, lane, parent, stride)
        put(node, WORD, lane, where_same(parent, count_from(lane), get(node, WORD, lane), flipped))
    _inherit(paths.origin, stage, len(paths.origin), node, stride)
    _inherit(paths.sums, 0, (leaf + 31) >> 5, node, stride)
    _inherit(paths.state, 0, len(paths.state), node, stride)
    return True
