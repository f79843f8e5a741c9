"""NumPy's random bits, normal numbers and uniform numbers, several times as fast.

A `Generator` makes one indirect call for each number, on one thread. These are the same numbers
from the same state: PCG64's words, a half at a time, and the float32 ziggurat of 256 layers.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba.np.random import _constants as ziggurat

from onn_polar.simd.launch import Buffer, compiled, kernel, routine
from onn_polar.simd.vectors import high_product

# The halves of the state and of the increment, whether half a word is left, and that half.
_State: TypeAlias = tuple[Any, Any, Any, Any, Any, Any]

_HIGH, _LOW = map(np.uint64, divmod(0x2360ED051FC65DA44385DF649FCCF645, 2**64))  # PCG's multiplier
_WIDTHS = np.concatenate([ziggurat.wi_float, -ziggurat.wi_float])  # by sign and layer
_INSIDE, _HEIGHTS = ziggurat.ki_float, ziggurat.fi_float
_EDGE, _OVER_EDGE = ziggurat.ziggurat_nor_r_f, ziggurat.ziggurat_nor_inv_r_f


@compiled
def _word(state: _State) -> tuple[_State, int]:
    high, low, step_high, step_low, has_half, half = state
    if has_half:
        return (high, low, step_high, step_low, np.uint64(0), half), np.int64(half)  # type: ignore[return-value]
    high = high * _LOW + low * _HIGH + high_product(low, _LOW) + step_high
    low = low * _LOW + step_low
    high += np.uint64(low < step_low)
    mixed, turn = high ^ low, high >> np.uint64(58)
    both = mixed >> turn | mixed << (-turn & np.uint64(63))
    state = high, low, step_high, step_low, np.uint64(1), both >> np.uint64(32)
    return state, np.int64(np.uint32(both))  # type: ignore[return-value]


@compiled
def _uniform(state: _State) -> tuple[_State, Any]:
    state, word = _word(state)
    return state, np.float32(word >> 8) * np.float32(2.0**-24)


@compiled
def _tail(state: _State) -> tuple[_State, Any]:
    while True:
        state, first = _uniform(state)
        state, second = _uniform(state)
        x, y = -_OVER_EDGE * math.log1p(-first), -math.log1p(-second)
        if y + y > x * x:
            return state, _EDGE + x


@compiled
def _normal(state: _State) -> tuple[_State, Any]:
    while True:
        state, word = _word(state)
        layer, size = word & 255, word >> 9
        x = np.float32(size) * _WIDTHS[word & 511]
        if size < _INSIDE[layer]:
            return state, x
        if not layer:
            state, x = _tail(state)
            return state, -x if size & 256 else x
        state, place = _uniform(state)
        if (_HEIGHTS[layer - 1] - _HEIGHTS[layer]) * place + _HEIGHTS[layer] < math.exp(
            -0.5 * x * x
        ):
            return state, x


@routine
def _fill(saved: Buffer, bits: Buffer, normal: Buffer, uniform: Buffer) -> None:
    state = saved[0], saved[1], saved[2], saved[3], saved[4], saved[5]
    for i in range(len(bits)):  # four at a time
        state, word = _word(state)
        bits[i] = word >> 7 & 0x01010101
    for i in range(len(normal)):
        state, normal[i] = _normal(state)
    for i in range(len(uniform)):
        state, uniform[i] = _uniform(state)
    for i in range(6):
        saved[i] = state[i]


@kernel
def _fill_all(
    states: Buffer,
    edges: Buffer,
    bits: Buffer,
    normal: Buffer,
    uniform: Buffer,
    member: int,
    team: int,
) -> None:
    for i in range(member, len(states), team):
        a, b = edges[i], edges[i + 1]
        _fill(states[i], bits[a[0] : b[0]], normal[a[1] : b[1]], uniform[a[2] : b[2]])


class Draws(NamedTuple):
    bits: Buffer  # int8 [rows, bits]: `integers(2, dtype=np.int8)`
    normal: Buffer  # float32 [rows, normals]: then `standard_normal(dtype=np.float32)`
    uniform: Buffer  # float32 [rows]: then `random(dtype=np.float32)`


def _saved(source: np.random.Generator) -> list[int]:
    saved: Any = source.bit_generator.state
    if saved["bit_generator"] != "PCG64":
        raise TypeError(f"frames are drawn from PCG64, not from {saved['bit_generator']}")
    halves = [half for name in ("state", "inc") for half in divmod(saved["state"][name], 2**64)]
    return [*halves, saved["has_uint32"], saved["uinteger"]]


def draw_rows(
    sources: Sequence[np.random.Generator], rows: Sequence[int], bits: int, normals: int
) -> list[Draws]:
    """So many rows from each generator, which is moved on. Each gets a thread."""
    states = np.array([_saved(source) for source in sources], np.uint64)
    sizes = [np.array([-(-count * bits // 4), count * normals, count]) for count in rows]
    edges = np.array(list(accumulate(sizes, initial=np.zeros(3, np.int64))))
    kinds = zip(edges[-1], ("<u4", "f4", "f4"), strict=True)
    words, normal, uniform = (np.empty(size, kind) for size, kind in kinds)
    _fill_all(states, edges, words, normal, uniform, team=len(sources))
    for source, (high, low, _, _, has_half, half) in zip(sources, states.tolist(), strict=True):
        saved: Any = source.bit_generator.state
        saved["state"]["state"] = high << 64 | low
        source.bit_generator.state = saved | {"has_uint32": has_half, "uinteger": half}
    return [
        Draws(
            words[a[0] : b[0]].view(np.int8)[: count * bits].reshape(count, bits),
            normal[a[1] : b[1]].reshape(count, normals),
            uniform[a[2] : b[2]],
        )
        for count, (a, b) in zip(rows, pairwise(edges), strict=True)
    ]
