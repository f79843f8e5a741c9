"""The decisions at one node of the tree, which has a closed form: see the kinds in `plans.py`.

A node's codeword is one word of bits for each path. A frozen or repeated node of more than 32 bits
has the same word throughout.

In these nodes no frozen bit follows a free one. A min-sum leaf then costs what the best codeword
behind it does, so a list that goes leaf by leaf ends the node with the best codewords of all its
paths. Flipping the least sure values first finds the same ones.
"""

import numpy as np

from onn_polar.decoders.paths import (
    COST,
    HARD,
    NEXT,
    NEXT_BIT,
    OTHER,
    OTHER_WORD,
    TRIED,
    WEAKEST,
    WEAKEST_BIT,
    WORD,
    Paths,
    keep_best,
    pick,
)
from onn_polar.decoders.plans import PARITY, REPEATED
from onn_polar.simd.lanes import get, put
from onn_polar.simd.launch import Buffer, compiled
from onn_polar.simd.llr_math import doubt
from onn_polar.simd.vectors import (
    WIDE_LANES,
    Vector,
    least,
    magnitude,
    maximum,
    splat_bits,
    splat_wide,
    where_less,
    where_same,
)


@compiled
def _all_ones(size: int) -> Vector:
    return splat_bits((1 << min(size, 32)) - 1)


@compiled
def _find_next(llr: Buffer, node: Buffer, size: int, lane: int, tried: Vector) -> None:
    """The least sure value of those that are not yet `tried`."""
    low, place, bit = splat_wide(np.inf), splat_bits(0), splat_bits(1)
    for row in range(size, 2 * size):
        value = where_same(tried & bit, 0, magnitude(get(llr, row, lane)), np.inf)
        low, place = least(value, low), where_less(value, low, bit, place)
        bit <<= 1
    put(node, NEXT, lane, low)
    put(node, NEXT_BIT, lane, place)
    put(node, TRIED, lane, tried | place)


@compiled
def decide(paths: Paths, kind: int, size: int) -> None:
    """Give each path its likeliest `WORD` at a node with free bits. An LLR of 0 counts as bit 0."""
    llr, node, zero = paths.llr, paths.node, splat_bits(0)
    for lane in range(0, node.shape[1], WIDE_LANES):
        if kind == REPEATED:
            total = get(llr, size, lane)
            for row in range(size + 1, 2 * size):
                total += get(llr, row, lane)
            put(node, NEXT, lane, magnitude(total))
            put(node, WORD, lane, where_less(total, 0.0, _all_ones(size), zero))
            continue
        word, odd, bit = zero, zero, splat_bits(1)
        for row in range(size, 2 * size):
            is_one = where_less(get(llr, row, lane), 0.0, splat_bits(-1), zero)
            word, odd, bit = word | is_one & bit, odd ^ is_one, bit << 1
        put(node, HARD, lane, word)
        put(node, TRIED, lane, zero)
        if kind == PARITY:
            _find_next(llr, node, size, lane, zero)
            put(node, WEAKEST, lane, get(node, NEXT, lane))
            put(node, WEAKEST_BIT, lane, get(node, NEXT_BIT, lane))
            word ^= odd & get(node, NEXT_BIT, lane)
        put(node, WORD, lane, word)


@compiled
def charge(paths: Paths, size: int, exact: bool) -> None:
    """Add the -log probability of its `WORD` to each path."""
    llr, node = paths.llr, paths.node
    for lane in range(0, node.shape[1], WIDE_LANES):
        word, paid = get(node, WORD, lane), splat_wide(0.0)
        for row in range(size):
            value = get(llr, size + row, lane)
            paid += maximum(value ^ (word >> (row & 31) ^ 1) << 31, 0.0)
            if exact:
                paid += doubt(value)
        put(node, COST, lane, get(node, COST, lane) + paid)


@compiled
def _offer_flip(paths: Paths, kind: int, stage: int, lane: int, stride: int) -> None:
    node = paths.node
    origin, word = get(paths.origin, stage, lane), get(node, WORD, lane)
    extra = pick(node, NEXT, lane, origin, stride)
    flip = _all_ones(1 << stage) if kind == REPEATED else pick(node, NEXT_BIT, lane, origin, stride)
    if kind == PARITY:  # the least sure value changes too, one way or the other
        weakest = pick(node, WEAKEST, lane, origin, stride)
        bit = pick(node, WEAKEST_BIT, lane, origin, stride)
        is_flipped = (word ^ pick(node, HARD, lane, origin, stride)) & bit
        extra, flip = where_same(is_flipped, 0, extra + weakest, extra - weakest), flip | bit
    put(node, OTHER, lane, magnitude(get(node, COST, lane)) + extra)
    put(node, OTHER_WORD, lane, word ^ flip)


@compiled
def branch(paths: Paths, kind: int, leaf: int, stage: int, stride: int) -> None:
    """Offer the list ever dearer flips, until it takes none."""
    node, size = paths.node, 1 << stage
    for _ in range(1 if kind == REPEATED else size - (kind == PARITY)):
        if kind != REPEATED:
            for lane in range(0, node.shape[1], WIDE_LANES):
                _find_next(paths.llr, node, size, lane, get(node, TRIED, lane))
        for lane in range(0, node.shape[1], WIDE_LANES):
            _offer_flip(paths, kind, stage, lane, stride)
        if not keep_best(paths, leaf, stage, stride):
            return
