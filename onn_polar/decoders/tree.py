"""Successive cancellation, with or without a list, as one walk of the code's tree.

Each SIMD lane holds one path, so a group of frames and their lists advance together: `paths.py` has
the layout. The walk stops at the nodes of its plan, and never visits what lies under them.
"""

from typing import NamedTuple

import numpy as np

from onn_polar.coding.packed import add_effect, transform_word
from onn_polar.decoders.nodes import branch, charge, decide
from onn_polar.decoders.paths import COST, MOST_RANKED, WORD, Paths, new_paths, pick
from onn_polar.decoders.plans import DEPENDENT, FREE, FROZEN, REPEATED, Plan
from onn_polar.decoders.root import receive
from onn_polar.simd.lanes import get, pack, put, to_rows, unpack
from onn_polar.simd.launch import Buffer, compiled, kernel, routine, share
from onn_polar.simd.llr_math import check_exact, check_min_sum
from onn_polar.simd.vectors import (
    WIDE_LANES,
    Vector,
    count_from,
    load_wide,
    permute,
    prefetch,
    splat_bits,
    store,
    trailing_zeros,
)

MAX_LIST = 256
_CACHE_LINE = 16  # values
_GROUP_LANES = 32  # several vectors, so that one's work hides another's latency


@compiled
def _left_child(llr: Buffer, stage: int, exact: bool) -> None:
    span = llr.shape[1] << stage
    if exact:
        for at in range(span, 2 * span, WIDE_LANES):
            store(llr, at, check_exact(load_wide(llr, at + span), load_wide(llr, at + 2 * span)))
    else:
        for at in range(span, 2 * span, WIDE_LANES):
            store(llr, at, check_min_sum(load_wide(llr, at + span), load_wide(llr, at + 2 * span)))


@compiled
def _right_child(paths: Paths, leaf: int, stage: int, stride: int) -> None:
    llr, size, lanes = paths.llr, 1 << stage, paths.llr.shape[1]
    span = lanes << stage
    for first in range(0, size, 32):
        sibling, count = leaf - size + first, min(size, 32)
        for lane in range(0, lanes, WIDE_LANES):
            origin = get(paths.origin, stage + 1, lane)
            word = get(paths.sums, sibling >> 5, lane) >> (sibling & 31)
            at = (size + first) * lanes + lane
            for row in range(size + first, size + first + count):
                if stride > WIDE_LANES:
                    a = pick(llr, row + size, lane, origin, stride)
                    b = pick(llr, row + 2 * size, lane, origin, stride)
                else:
                    a, b = load_wide(llr, at + span), load_wide(llr, at + 2 * span)
                    if stride > 1:
                        a, b = permute(a, origin), permute(b, origin)
                store(llr, at, b + (a ^ word << 31))
                word, at = word >> 1, at + lanes


@compiled
def _descend(paths: Paths, leaf: int, last: int, stride: int, exact: bool) -> None:
    """Compute the LLRs from the deepest node shared with the previous leaf down to stage `last`."""
    top = trailing_zeros(leaf) if leaf else len(paths.origin) - 2
    for stage in range(top, last - 1, -1):
        if leaf >> stage & 1:
            _right_child(paths, leaf, stage, stride)
        else:
            _left_child(paths.llr, stage, exact)
        if stride > 1:
            for lane in range(0, paths.llr.shape[1], WIDE_LANES):
                put(paths.origin, stage, lane, count_from(lane))


@compiled
def _ascend(sums: Buffer, word: Vector, leaf: int, stage: int, lane: int) -> None:
    """Keep a node's codeword, and encode every node that it completes."""
    index = leaf >> 5
    for row in range(index + 1, index + (1 << stage >> 5)):
        put(sums, row, lane, word)
    word <<= leaf & 31
    if leaf & 31:
        word |= get(sums, index, lane)
    while stage < 5 and leaf >> stage & 1:
        size = 1 << stage
        leaf, stage = leaf - size, stage + 1
        word ^= word >> size & (1 << size) - 1 << (leaf & 31)
    put(sums, index, lane, word)
    while leaf >> stage & 1:
        size = 1 << stage
        leaf, stage = leaf - size, stage + 1
        for row in range(leaf >> 5, leaf + size >> 5):
            put(sums, row, lane, get(sums, row, lane) ^ get(sums, row + (size >> 5), lane))


@compiled
def _pass_on(state: Buffer, plan: Plan, word: Vector, leaf: int, stage: int, lane: int) -> None:
    """Turn a node's codeword into its bits of u, and add those to the state."""
    u = transform_word(word, stage) << (leaf & 31)
    for index in range(plan.leaves[leaf, 2], plan.leaves[leaf + (1 << stage) - 1, 3]):
        add_effect(plan.effects, index, u, state, lane)


@compiled
def _follow(paths: Paths, kind: int, leaf: int, slot: int) -> None:
    """Give each path the `WORD` of a node at which it has no choice."""
    for lane in range(0, paths.node.shape[1], WIDE_LANES):
        word = splat_bits(0)
        if kind != FROZEN:
            word = get(paths.state, slot >> 5, lane) >> (slot & 31)
        if kind == REPEATED:
            word ^= get(paths.given, leaf >> 5, lane) >> (leaf & 31)
        put(paths.node, WORD, lane, word & 1)


@compiled
def restart(paths: Paths, plan: Plan) -> None:
    """Give every path the state of one that has decided nothing."""
    for lane in range(0, paths.node.shape[1], WIDE_LANES):
        for row in range(len(paths.state)):
            put(paths.state, row, lane, splat_bits(plan.start[0, row]))


@routine
def traverse(
    paths: Paths, plan: Plan, channel: Buffer, fixed: int, stride: int, exact: bool, charged: bool
) -> None:
    """Go on from `paths.state` through the LLRs at `paths.starts`. `fixed` bits are given."""
    node, lanes = paths.node, paths.node.shape[1]
    receive(paths, plan, channel)
    for lane in range(0, lanes, WIDE_LANES):
        put(paths.origin, len(paths.origin) - 1, lane, count_from(lane))
    leaf, frames = 0, lanes // stride
    # The next frames are likely to follow these, and are fetched a little at each node.
    fetched = paths.starts[-1] + channel.shape[1]
    last = fetched + frames * channel.shape[1]
    while leaf < len(plan.nodes):
        kind, stage = plan.nodes[np.uintp(leaf)]
        for _ in range(frames if fetched < last else 0):
            prefetch(channel, fetched)
            fetched += _CACHE_LINE
        if leaf < fixed and kind != FROZEN:
            kind, stage = plan.leaves[leaf, 0], 0
        is_open = kind > DEPENDENT and leaf >= fixed
        is_seen = is_open or charged or len(paths.leaves) > 0
        _descend(paths, leaf, stage if is_seen else stage + 1, stride, exact)
        if is_open:
            decide(paths, kind, 1 << stage)
        else:
            _follow(paths, kind, leaf, plan.leaves[np.uintp(leaf), 1])
        if charged and (exact or kind != FREE):
            charge(paths, 1 << stage, exact)
        if is_open and stride > 1:
            branch(paths, kind, leaf, stage, stride)
        for lane in range(0, lanes, WIDE_LANES):
            word = get(node, WORD, lane)
            if len(paths.leaves):
                put(paths.leaves, leaf, lane, get(paths.llr, 1, lane) ^ word << 31)
            if kind > DEPENDENT:
                _pass_on(paths.state, plan, word, leaf, stage, lane)
            _ascend(paths.sums, word, leaf, stage, lane)
        leaf += 1 << stage


@compiled
def _best(cost: Buffer, state: Buffer, checks: Buffer, first: int, size: int) -> int:
    """The cheapest of a frame's paths that pass the CRC, or else of those that fail it."""
    best, best_rank = first, 3
    for lane in range(first, first + size):
        wrong = 0
        for row in range(len(checks)):
            wrong |= state[row, np.uintp(lane)] & checks[row]
        rank = 2 if cost[lane] == np.inf else int(wrong != 0)
        if rank < best_rank or (rank == best_rank and cost[lane] < cost[best]):
            best, best_rank = lane, rank
    return best


class Job(NamedTuple):
    size: int  # of each frame's list
    stride: int
    exact: bool
    charged: bool


@compiled
def lanes_for(job: Job) -> int:
    return _GROUP_LANES if job.stride <= MOST_RANKED else job.stride


class Found(NamedTuple):
    v: Buffer  # int8 [frames, kept, wanted]: each frame's best paths, in order
    costs: Buffer  # [frames, kept]
    leaves: Buffer  # [frames or 0, n]
    is_finite: Buffer  # bool [1]: cleared if a value received is not


@routine
def _start_group(
    paths: Paths, plan: Plan, job: Job, channel: Buffer, prefix: Buffer, frames: Buffer
) -> None:
    cost, given = paths.node[COST], paths.given.view(np.uint32)
    for index in range(len(cost) // job.stride):
        frame, first = frames[np.uintp(min(index, len(frames) - 1))], index * job.stride
        for lane in range(np.uintp(first), np.uintp(first + job.stride)):
            paths.starts[lane] = frame * channel.shape[1]
            cost[lane] = 0 if lane == first else np.inf if lane < first + job.size else -np.inf
            if prefix.shape[1]:
                pack(prefix[frame], given, lane)
    restart(paths, plan)


@routine
def _finish_group(paths: Paths, plan: Plan, job: Job, found: Found, frames: Buffer) -> None:
    cost, state = paths.node[COST], paths.state.view(np.uint32)
    for index in range(len(frames)):
        frame, best = np.uintp(frames[index]), index * job.stride
        for place in range(found.v.shape[1]):
            if job.size > 1:
                best = _best(cost, state, plan.start[1], index * job.stride, job.size)
            unpack(state, best, found.v[frame, place])
            found.costs[frame, place], cost[best] = cost[best], np.inf
    if len(found.leaves):
        to_rows(paths.leaves, paths.square, found.leaves, frames)


@kernel
def walk(
    plan: Plan, job: Job, channel: Buffer, prefix: Buffer, found: Found, member: int, team: int
) -> None:
    """Decode LLRs [frames, bits sent]. `prefix` [frames, any] gives the first bits of v."""
    lanes = lanes_for(job)
    paths, group = new_paths(plan, lanes, len(found.leaves) > 0), lanes // job.stride
    own = share(len(channel), member, team)
    frames = np.arange(own.start, own.stop)
    for first in range(0, len(frames), group):
        some = frames[first : first + group]
        _start_group(paths, plan, job, channel, prefix, some)
        # Called from here, since each function in between would compile it once more.
        traverse(paths, plan, channel, prefix.shape[1], job.stride, job.exact, job.charged)
        _finish_group(paths, plan, job, found, some)
    for size in paths.largest[0]:
        if not size < np.inf:
            found.is_finite[0] = False
