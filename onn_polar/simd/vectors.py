"""Vectors of 32-bit lanes for numba kernels.

LLVM's auto-vectoriser neither keeps a tile of accumulators in registers nor vectorises `exp`,
so the kernels name their vectors. The IR is generic: eight lanes become one AVX register or two
NEON registers. Indices are flat offsets into C-contiguous arrays, and are not checked.

Arithmetic takes a lane for a float32. The bitwise operators, and the instructions that say so, take
it for an integer. The `wide` instructions make sixteen lanes where one register holds that many.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import overload

from onn_polar.simd import emitting
from onn_polar.simd.emitting import (
    FEATURES,
    I32,
    VectorType,
    address_of,
    as_ints,
    call_llvm,
    compare_bits,
    floats,
    instruction,
    ints,
    on_bits,
)

LANES, WIDE_LANES = emitting.LANES, emitting.WIDE_LANES
Vector: TypeAlias = Any


@instruction()
def splat(_: Any, value: Any) -> Any:
    """Eight copies of a float. The other instructions do this to float operands themselves."""
    return value


@instruction(lanes=WIDE_LANES)
def splat_wide(_: Any, value: Any) -> Any:
    return value


@instruction()
def load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(address_of(builder, array, index, LANES), align=4)


@instruction(lanes=WIDE_LANES)
def load_wide(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(address_of(builder, array, index, WIDE_LANES), align=4)


@instruction(types.float32)
def item(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(builder.gep(array, [index]))


@instruction(types.void)
def store(builder: Any, array: Any, index: Any, value: Any) -> None:
    builder.store(value, address_of(builder, array, index, value.type.count), align=4)


@instruction(lanes=WIDE_LANES)
def splat_bits(builder: Any, integer: Any) -> Any:
    return builder.bitcast(as_ints(builder, integer), floats(WIDE_LANES))


@instruction(lanes=WIDE_LANES)
def count_from(builder: Any, first: Any) -> Any:
    """The integers `first + lane`."""
    steps = ir.Constant(ints(0, WIDE_LANES).type, list(range(WIDE_LANES)))
    return builder.bitcast(builder.add(as_ints(builder, first), steps), floats(WIDE_LANES))


def _by_lane(builder: Any, places: Any, value_at: Callable[[Any], Any]) -> Any:
    result = places.type(ir.Undefined)
    integers = as_ints(builder, places, places.type.count)
    for lane in map(I32, range(places.type.count)):
        value = value_at(builder.extract_element(integers, lane))
        result = builder.insert_element(result, value, lane)
    return result


@instruction()
def gather(builder: Any, array: Any, index: Any, places: Any) -> Any:
    """`array[index + place]` for each lane's integer."""
    row = builder.bitcast(builder.gep(array, [index]), ir.FloatType().as_pointer())
    return _by_lane(builder, places, lambda place: builder.load(builder.gep(row, [place])))


@instruction()
def permute(builder: Any, a: Any, places: Any) -> Any:
    """Lane `place` of `a` for each lane's integer, of which only the lowest bits count."""
    lanes = a.type.count
    if "+avx2" not in FEATURES:
        return _by_lane(
            builder,
            places,
            lambda at: builder.extract_element(a, builder.and_(at, I32(lanes - 1))),
        )
    name = "llvm.x86.avx2.permps" if lanes == LANES else "llvm.x86.avx512.permvar.sf.512"
    integers = as_ints(builder, places, lanes)
    signature = ir.FunctionType(a.type, [a.type, integers.type])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [a, integers])


@instruction(types.containers.UniTuple(VectorType(WIDE_LANES), 4))
def four_columns(builder: Any, source: Any, starts: Any, first: Any, offset: Any) -> Any:
    """Four wide vectors. Vector i has `source[starts[first + lane] + offset + i]` in each lane.

    The loads place groups of four, so no shuffle has to cross between those, which is slow.
    """

    def shuffled(a: Any, b: Any, places: list[int]) -> Any:
        return builder.shuffle_vector(a, b, ints(0, len(places)).type(places))

    def row(lanes: range) -> Any:
        if len(lanes) > 1:
            halves = lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :]
            return shuffled(row(halves[0]), row(halves[1]), list(range(4 * len(lanes))))
        start = builder.load(builder.gep(starts, [builder.add(first, first.type(lanes[0]))]))
        return builder.load(address_of(builder, source, builder.add(start, offset), 4), align=4)

    rows = [row(range(i, WIDE_LANES, 4)) for i in range(4)]
    woven = [(lane & -4) + lane % 4 // 2 + lane % 2 * WIDE_LANES for lane in range(WIDE_LANES)]
    for _ in range(2):
        pairs = zip(rows[:2], rows[2:], strict=True)
        rows = [shuffled(a, b, [at + half for at in woven]) for a, b in pairs for half in (0, 2)]
    return cgutils.pack_array(builder, rows)


@instruction(types.void)
def prefetch(builder: Any, array: Any, index: Any) -> None:
    """Start to bring this item into the second cache. The index may lie outside the array."""
    address = builder.bitcast(builder.gep(array, [index]), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, I32(0), I32(2), I32(1)])


@instruction(types.void)
def align_stack(builder: Any) -> None:
    """For a routine with more vectors than registers, which keeps some on the stack.

    By the luck of each process, they would otherwise lie across cache lines.
    """
    if "+avx" in FEATURES:
        builder.function.attributes.alignstack = 64
        builder.function.attributes.add("noinline")


_BYTES = ir.VectorType(ir.IntType(8), 32)


@instruction(types.uint32)
def pack_32(builder: Any, array: Any, index: Any) -> Any:
    """The lowest bits of 32 bytes, as one word."""
    loaded = builder.load(
        builder.bitcast(builder.gep(array, [index]), _BYTES.as_pointer()), align=1
    )
    return builder.bitcast(builder.trunc(loaded, ir.VectorType(ir.IntType(1), 32)), I32)


@instruction(types.void)
def unpack_32(builder: Any, array: Any, index: Any, word: Any) -> None:
    """The inverse."""
    bits = builder.bitcast(builder.trunc(word, I32), ir.VectorType(ir.IntType(1), 32))
    address = builder.bitcast(builder.gep(array, [index]), _BYTES.as_pointer())
    builder.store(builder.zext(bits, _BYTES), address, align=1)


@instruction()
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`."""
    return call_llvm(builder, "fmuladd", a, b, c)


@instruction()
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """The larger operand, or `b` if either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@instruction()
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """The smaller operand, or `b` if either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@instruction()
def where_less(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), yes, no)


@instruction()
def where_same(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """By the equality of integers."""
    return builder.select(compare_bits(builder, "==", a, b), yes, no)


def _extreme(builder: Any, relation: str, a: Any, b: Any) -> Any:
    both = [as_ints(builder, each, a.type.count) for each in (a, b)]
    return builder.bitcast(builder.select(builder.icmp_signed(relation, *both), *both), a.type)


@instruction()
def least(builder: Any, a: Any, b: Any) -> Any:
    """The smaller signed integer. For floats that are not both below 0, a quicker `minimum`."""
    return _extreme(builder, "<", a, b)


@instruction()
def greatest(builder: Any, a: Any, b: Any) -> Any:
    return _extreme(builder, ">", a, b)


@instruction(types.boolean)
def any_less(builder: Any, a: Any, b: Any) -> Any:
    lanes = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
    return builder.icmp_unsigned("!=", lanes, lanes.type(0))


@instruction()
def plus(builder: Any, a: Any, b: Any) -> Any:
    """The sum of integers."""
    return on_bits(builder, "add", a, b)


@instruction()
def is_below(builder: Any, a: Any, b: Any) -> Any:
    """The integer -1 where a is the smaller integer, and 0 elsewhere."""
    below = builder.sext(compare_bits(builder, "<", a, b), ints(0, a.type.count).type)
    return builder.bitcast(below, a.type)


@instruction()
def times(builder: Any, a: Any, b: Any) -> Any:
    """The product of integers."""
    return on_bits(builder, "mul", a, b)


@instruction()
def magnitude(builder: Any, a: Any) -> Any:
    return call_llvm(builder, "fabs", a)


@instruction()
def copysign(builder: Any, size: Any, sign: Any) -> Any:
    return call_llvm(builder, "copysign", size, sign)


@instruction()
def floor(builder: Any, a: Any) -> Any:
    return call_llvm(builder, "floor", a)


@instruction()
def square_root(builder: Any, a: Any) -> Any:
    return call_llvm(builder, "sqrt", a)


@instruction()
def as_float(builder: Any, a: Any) -> Any:
    """The float that is nearest to a signed integer."""
    return builder.sitofp(as_ints(builder, a, a.type.count), a.type)


@instruction()
def power_of_two(builder: Any, whole: Any) -> Any:
    """`2 ** whole`, for whole numbers from -126 to 127."""
    lanes = whole.type.count
    biased = builder.add(builder.fptosi(whole, ints(0, lanes).type), ints(127, lanes))
    return builder.bitcast(builder.shl(biased, ints(23, lanes)), whole.type)


@instruction()
def exponent(builder: Any, positive: Any) -> Any:
    """`floor(log2(positive))`."""
    lanes = positive.type.count
    biased = builder.lshr(as_ints(builder, positive, lanes), ints(23, lanes))
    return builder.sitofp(builder.sub(biased, ints(127, lanes)), positive.type)


@instruction(types.float32)
def lane_sum(builder: Any, a: Any) -> Any:
    """The sum of the lanes, by halves."""
    for span in (4, 2, 1):
        upper = ir.Constant(ints(0).type, [(lane + span) % LANES for lane in range(LANES)])
        a = builder.fadd(a, builder.shuffle_vector(a, a, upper))
    return builder.extract_element(a, I32(0))


@instruction(types.uint32)
def first_integer(builder: Any, a: Any) -> Any:
    return builder.extract_element(as_ints(builder, a, a.type.count), I32(0))


@instruction(types.int64)
def sign_bits(builder: Any, a: Any) -> Any:
    """A number whose bit `lane` is set where that lane is negative."""
    zeros = ints(0, a.type.count)
    negative = builder.icmp_signed("<", builder.bitcast(a, zeros.type), zeros)
    return builder.zext(builder.bitcast(negative, ir.IntType(a.type.count)), ir.IntType(64))


@instruction(types.int64)
def trailing_zeros(builder: Any, integer: Any) -> Any:
    return builder.cttz(integer, ir.IntType(1)(False))


@instruction(types.int64)
def count_ones(builder: Any, integer: Any) -> Any:
    return builder.ctpop(integer)


@instruction(types.int64)
def take_turn(builder: Any, counter: Any) -> Any:
    """The next of 0, 1, 2 and so on from `counter`, int64 [1]. No two threads get the same."""
    return builder.atomic_rmw("add", counter, ir.IntType(64)(1), "monotonic")


def _define_operator(name: str, *symbols: Any) -> None:
    @instruction()
    def apply(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, name)(a, b) if name[0] == "f" else on_bits(builder, name, a, b)

    def implement(a: Any, b: Any) -> Any:
        has_vector = isinstance(a, VectorType) or isinstance(b, VectorType)
        return (lambda a, b: apply(a, b)) if has_vector else None

    for symbol in symbols:
        overload(symbol, strict=False)(implement)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)
_define_operator("and_", operator.and_, operator.iand)
_define_operator("or_", operator.or_, operator.ior)
_define_operator("xor", operator.xor, operator.ixor)
_define_operator("shl", operator.lshift, operator.ilshift)
_define_operator("lshr", operator.rshift, operator.irshift)
