"""Random bits and normal numbers from the counter-based generator Philox4x32-10.

It is that of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
Its four words are a function of a counter and a key, so each SIMD lane takes a counter, and any
thread can draw any part of an array.

A word gives two normal numbers by Box and Muller's transform, with 12 bits for the angle and 20
for the radius. A radius above 4 gets 31 more bits, so the tails go on to 8.5 deviations, past
which a normal law has 2e-17 of its mass.
"""

import math
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from torch import Tensor

from onn_polar.simd.emitting import I32, VectorType, floats, instruction, ints
from onn_polar.simd.lanes import aligned
from onn_polar.simd.launch import Buffer, compiled, kernel, routine, share
from onn_polar.simd.llr_math import series
from onn_polar.simd.vectors import (
    Vector,
    align_stack,
    any_less,
    as_float,
    exponent,
    fma,
    least,
    magnitude,
    square_root,
    store,
    unpack_32,
)

_LANES = 16  # on every processor, so that a seed has the same numbers on each
_WORDS = 4 * _LANES  # of a group of counters
NORMALS = 2 * _WORDS  # that a group gives
GROUPS_PER_THREAD = 256  # at least, or waking it costs more than it saves

_ROUNDS = 10
_FACTORS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)

_TAIL = 256.0  # of a radius's 2^20 values, those that are too coarse by themselves
_MANTISSA, _LN4 = 2**23 - 1, math.log(4)
_LOG = series(lambda p: -2 * np.log1p(-p / 2) / p, 8)
# Of t quarter turns, the cosine and the sine over t, as series in t^2.
_COSINE = series(lambda square: np.cos(np.pi / 2 * np.sqrt(square)), 5)
_SINE = series(lambda square: np.pi / 2 * np.sinc(np.sqrt(square) / 2), 5)


@instruction(types.containers.UniTuple(VectorType(_LANES), 4))
def philox(builder: Any, start: Any, group: Any) -> Any:
    """The words of a group of counters. `start` is uint32 [6]: a counter, and then the key.

    Each lane adds its own number, and 16 for each earlier group, to the counter's first word.
    """
    words, longs = ints(0, _LANES).type, ir.VectorType(ir.IntType(64), _LANES)

    def spread(word: Any) -> Any:
        first = builder.insert_element(words(ir.Undefined), word, I32(0))
        return builder.shuffle_vector(first, first, ints(0, _LANES))

    def halves(word: Any, factor: int) -> tuple[Any, Any]:
        product = builder.mul(builder.zext(word, longs), longs([factor] * _LANES))
        high = builder.trunc(builder.lshr(product, longs([32] * _LANES)), words)
        return high, builder.mul(word, ints(factor, _LANES))

    a, b, c, d, *keys = (spread(builder.load(builder.gep(start, [I32(i)]))) for i in range(6))
    offset = spread(builder.mul(builder.trunc(group, I32), I32(_LANES)))
    a = builder.add(a, builder.add(offset, words(list(range(_LANES)))))
    for _ in range(_ROUNDS):
        (high_a, low_a), (high_c, low_c) = halves(a, _FACTORS[0]), halves(c, _FACTORS[1])
        a, b = builder.xor(high_c, builder.xor(b, keys[0])), low_c
        c, d = builder.xor(high_a, builder.xor(d, keys[1])), low_a
        keys = [builder.add(keys[i], ints(_KEY_STEPS[i], _LANES)) for i in (0, 1)]
    return cgutils.pack_array(builder, [builder.bitcast(w, floats(_LANES)) for w in (a, b, c, d)])


@compiled
def _cubic(x: Vector, c: tuple[float, ...]) -> Vector:
    return fma(fma(x, c[3], c[2]), x * x, fma(x, c[1], c[0]))


@compiled
def put_normals(values: Buffer, at: int, word: Vector, fraction: Vector) -> None:
    """Two vectors of them. `fraction`, from 0 to 1, goes on where the radius's bits end."""
    uniform = as_float(word >> 12) + fraction
    # It is 2^(e + 1) (1 - p / 2), whose two logarithms have one sign, so no digit cancels.
    e, p = exponent(uniform), 2.0 - (uniform & _MANTISSA | 1.0)
    log = fma(_cubic(p, _LOG[4:]), (p * p) * (p * p), _cubic(p, _LOG[:4]))
    radius = square_root(magnitude(fma(p, log, (19.0 - e) * _LN4))) ^ word << 31
    t = fma(as_float(word & 0xFFE), 2.0**-11, 2.0**-11 - 1)
    store(values, at, radius * fma(_cubic(t * t, _COSINE[1:]), t * t, _COSINE[0]))
    store(values, at + _LANES, radius * t * fma(_cubic(t * t, _SINE[1:]), t * t, _SINE[0]))


@routine
def fill_normals(start: Buffer, values: Buffer, first: int, end: int) -> None:
    """Those groups of `values` [groups, NORMALS]. The tails take the counters below the start."""
    align_stack()
    for group in range(first, end):
        a, b, c, d = words = philox(start, group)
        smallest = as_float(least(least(a >> 12, b >> 12), least(c >> 12, d >> 12)))
        if any_less(smallest, _TAIL):
            for i, more in enumerate(philox(start, ~group)):
                fraction = fma(as_float(more >> 1), 2.0**-31, 2.0**-32)
                put_normals(values, group * NORMALS + 2 * i * _LANES, words[i], fraction)
        else:
            for i, word in enumerate(words):
                put_normals(values, group * NORMALS + 2 * i * _LANES, word, 0.5)


@kernel
def _normals(start: Buffer, values: Buffer, member: int, team: int) -> None:
    own = share(len(values), member, team)
    fill_normals(start, values, own.start, own.stop)


@kernel
def _bits(start: Buffer, bits: Buffer, member: int, team: int) -> None:
    words, own = np.empty(_WORDS, np.uint32), share(len(bits), member, team)
    for group in range(own.start, own.stop):
        for i, word in enumerate(philox(start, group)):
            store(words, i * _LANES, word)
        for i in range(_WORDS):
            unpack_32(bits, 32 * (group * _WORDS + i), words[i])


def new_start(source: np.random.Generator) -> Buffer:
    return source.integers(2**32, size=6, dtype=np.uint32)


def empty_normals(shape: tuple[int, ...]) -> tuple[Buffer, Buffer]:
    """Room for whole groups, and the array of this shape with which they begin."""
    count = math.prod(shape)
    groups = aligned(-(-count // NORMALS), NORMALS, cleared=False)
    return groups, groups.ravel()[:count].reshape(shape)


def normals(shape: tuple[int, ...], source: np.random.Generator) -> Tensor:
    """N(0, 1), as float32. `source` gives the key and the first counter, and so is moved on."""
    groups, values = empty_normals(shape)
    _normals(new_start(source), groups, team=len(groups) // GROUPS_PER_THREAD)
    return torch.from_numpy(values)


def bits(shape: tuple[int, ...], source: np.random.Generator) -> Tensor:
    """Zeros and ones, as int8."""
    count, size = math.prod(shape), 32 * _WORDS
    groups = np.empty((-(-count // size), size), np.int8)
    _bits(new_start(source), groups, team=len(groups) // GROUPS_PER_THREAD)
    return torch.from_numpy(groups.ravel()[:count].reshape(shape))
