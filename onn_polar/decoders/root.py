"""Bringing received frames to the root of the tree, as LLRs of at most `MAX_LLR`."""

import numpy as np

from onn_polar.decoders.paths import Paths
from onn_polar.decoders.plans import Plan
from onn_polar.modulation.base import MAX_LLR
from onn_polar.simd.lanes import get, put
from onn_polar.simd.launch import Buffer, compiled
from onn_polar.simd.vectors import (
    WIDE_LANES,
    Vector,
    any_less,
    four_columns,
    greatest,
    item,
    least,
    magnitude,
    maximum,
    minimum,
    splat_wide,
)


@compiled
def _column(paths: Paths, channel: Buffer, column: int, lane: int) -> Vector:
    for i in range(WIDE_LANES):
        paths.square.values[0, i] = item(channel, paths.starts[np.uintp(lane + i)] + column)
    return get(paths.square.values, 0, 0)


@compiled
def _limited(llr: Vector) -> Vector:
    return minimum(maximum(llr, -MAX_LLR), MAX_LLR)


@compiled
def _take(llr: Buffer, plan: Plan, column: int, lane: int, value: Vector, adding: bool) -> None:
    row = len(plan.nodes) + plan.sent[np.uintp(column)]
    put(llr, row, lane, _limited(value) + get(llr, row, lane) if adding else value)


@compiled
def _take_all(paths: Paths, plan: Plan, channel: Buffer, lane: int, adding: bool) -> Vector:
    """Returns the largest size in each lane."""
    columns, largest = len(plan.sent), splat_wide(0.0)
    for first in range(0, columns - 3, 4):
        for i, value in enumerate(four_columns(channel, paths.starts, lane, first)):
            _take(paths.llr, plan, first + i, lane, value, adding)
            largest = greatest(largest, magnitude(value))
    for column in range(columns & -4, columns):
        value = _column(paths, channel, column, lane)
        _take(paths.llr, plan, column, lane, value, adding)
        largest = greatest(largest, magnitude(value))
    return largest


@compiled
def receive(paths: Paths, plan: Plan, channel: Buffer) -> None:
    """Give each path the frame of `channel` at its start. Repeated bits add up."""
    llr, n = paths.llr, len(plan.nodes)
    for lane in range(0, llr.shape[1], WIDE_LANES):
        if len(plan.known):
            for row in range(n):
                put(llr, n + row, lane, splat_wide(plan.known[row]))
            largest = _take_all(paths, plan, channel, lane, True)
        else:
            largest = _take_all(paths, plan, channel, lane, False)
            if any_less(splat_wide(MAX_LLR), least(largest, splat_wide(np.inf))):
                for row in range(n, 2 * n):
                    put(llr, row, lane, _limited(get(llr, row, lane)))
        put(paths.largest, 0, 0, greatest(largest, get(paths.largest, 0, 0)))
