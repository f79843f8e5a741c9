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

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
# Numba keys its cache on these same features, so a cached kernel never meets another value.
_FEATURES = (
    get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
).split(",")
WIDE_LANES = 16 if "+avx512f" in _FEATURES else LANES

Vector: TypeAlias = Any
_I32 = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"float32x{lanes}")
        self.lanes = lanes


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _floats(vector_type.lanes))


def _floats(lanes: int = LANES) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


def _ints(value: int, lanes: int = LANES) -> Any:
    return ir.Constant(ir.VectorType(_I32, lanes), [value] * lanes)


def _lower(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    """An array as its data pointer, a float as a vector of copies, an integer as an index."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.intp)
    if isinstance(kind, types.Float):
        single = context.cast(builder, value, kind, types.float32)
        first = builder.insert_element(ir.Constant(_floats(lanes), ir.Undefined), single, _I32(0))
        return builder.shuffle_vector(first, first, _ints(0, lanes))
    return value


def instruction(result: Any = None, lanes: int = LANES) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *operands)` callable from kernels, without the builder.

    It returns `result`, or else a vector as long as its operands', or of `lanes` if it has none.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def infer(_: Any, *operands: Any) -> Any:
            vector = next((o for o in operands if isinstance(o, _VectorType)), _VectorType(lanes))

            def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                given = cgutils.unpack_tuple(builder, arguments[0])
                pairs = zip(given, signature.args[0], strict=True)
                value = emit(builder, *(_lower(context, builder, *p, vector.lanes) for p in pairs))
                return context.get_dummy_value() if value is None else value

            kind = vector if result is None else result
            return kind(types.StarArgTuple.from_types(operands)), generate  # type: ignore[attr-defined]

        return intrinsic(infer)

    return define


def _bits(builder: Any, value: Any, lanes: int = WIDE_LANES) -> Any:
    """A vector's lanes as integers, or as many copies of an integer."""
    kind = _ints(0, lanes).type
    if isinstance(value.type, ir.VectorType):
        return builder.bitcast(value, kind)
    first = builder.insert_element(kind(ir.Undefined), builder.trunc(value, _I32), _I32(0))
    return builder.shuffle_vector(first, first, _ints(0, lanes))


def _on_bits(builder: Any, name: str, a: Any, b: Any) -> Any:
    both = (_bits(builder, each, a.type.count) for each in (a, b))
    return builder.bitcast(getattr(builder, name)(*both), a.type)


def _compare_bits(builder: Any, relation: str, a: Any, b: Any) -> Any:
    return builder.icmp_signed(relation, *(_bits(builder, each, a.type.count) for each in (a, b)))


def _address(builder: Any, array: Any, index: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(array, [index]), _floats(lanes).as_pointer())


def _call(builder: Any, name: str, *operands: Any) -> Any:
    kind = operands[0].type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    full_name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), operands
    )


@instruction()
def splat(_: Any, value: Any) -> Any:
    """Eight copies of a float. The other instructions do this to float operands themselves."""
    return value


@instruction(lanes=WIDE_LANES)
def splat_wide(_: Any, value: Any) -> Any:
    return value


@instruction()
def load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_address(builder, array, index, LANES), align=4)


@instruction(lanes=WIDE_LANES)
def load_wide(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_address(builder, array, index, WIDE_LANES), align=4)


@instruction(types.float32)
def item(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(builder.gep(array, [index]))


@instruction(types.void)
def store(builder: Any, array: Any, index: Any, value: Any) -> None:
    builder.store(value, _address(builder, array, index, value.type.count), align=4)


@instruction(lanes=WIDE_LANES)
def splat_bits(builder: Any, integer: Any) -> Any:
    return builder.bitcast(_bits(builder, integer), _floats(WIDE_LANES))


@instruction(lanes=WIDE_LANES)
def count_from(builder: Any, first: Any) -> Any:
    """The integers `first + lane`."""
    steps = ir.Constant(_ints(0, WIDE_LANES).type, list(range(WIDE_LANES)))
    return builder.bitcast(builder.add(_bits(builder, first), steps), _floats(WIDE_LANES))


def _by_lane(builder: Any, places: Any, value_at: Callable[[Any], Any]) -> Any:
    result = places.type(ir.Undefined)
    integers = _bits(builder, places, places.type.count)
    for lane in map(_I32, range(places.type.count)):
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
    if "+avx2" not in _FEATURES:
        return _by_lane(
            builder,
            places,
            lambda at: builder.extract_element(a, builder.and_(at, _I32(lanes - 1))),
        )
    name = "llvm.x86.avx2.permps" if lanes == LANES else "llvm.x86.avx512.permvar.sf.512"
    integers = _bits(builder, places, lanes)
    signature = ir.FunctionType(a.type, [a.type, integers.type])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [a, integers])


@instruction(types.void)
def transpose(builder: Any, source: Any, starts: Any, offset: Any, square: Any) -> None:
    """Make column `lane` of a wide square the vector at `source[starts[lane] + offset]`."""
    size = WIDE_LANES
    at = (builder.load(builder.gep(starts, [_I32(lane)])) for lane in range(size))
    addresses = (_address(builder, source, builder.add(each, offset), size) for each in at)
    rows = [builder.load(address, align=4) for address in addresses]
    woven = [lane // 2 + lane % 2 * size for lane in range(size)]
    halves = [_ints(0, size).type([lane + half for lane in woven]) for half in (0, size // 2)]
    for _ in range(size.bit_length() - 1):
        pairs = zip(rows, rows[size // 2 :], strict=False)
        rows = [builder.shuffle_vector(a, b, half) for a, b in pairs for half in halves]
    for index, row in enumerate(rows):
        builder.store(row, _address(builder, square, _I32(index * size), size), align=4)


_BYTES = ir.VectorType(ir.IntType(8), 32)


@instruction(types.uint32)
def pack_32(builder: Any, array: Any, index: Any) -> Any:
    """The lowest bits of 32 bytes, as one word."""
    loaded = builder.load(
        builder.bitcast(builder.gep(array, [index]), _BYTES.as_pointer()), align=1
    )
    return builder.bitcast(builder.trunc(loaded, ir.VectorType(ir.IntType(1), 32)), _I32)


@instruction(types.void)
def unpack_32(builder: Any, array: Any, index: Any, word: Any) -> None:
    """The inverse."""
    bits = builder.bitcast(builder.trunc(word, _I32), ir.VectorType(ir.IntType(1), 32))
    address = builder.bitcast(builder.gep(array, [index]), _BYTES.as_pointer())
    builder.store(builder.zext(bits, _BYTES), address, align=1)


@instruction()
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`."""
    return _call(builder, "fmuladd", a, b, c)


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
    return builder.select(_compare_bits(builder, "==", a, b), yes, no)


@instruction()
def least(builder: Any, a: Any, b: Any) -> Any:
    """The smaller signed integer. For floats that are not both below 0, a quicker `minimum`."""
    return builder.select(_compare_bits(builder, "<", a, b), a, b)


@instruction()
def greatest(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare_bits(builder, ">", a, b), a, b)


@instruction(types.boolean)
def any_less(builder: Any, a: Any, b: Any) -> Any:
    lanes = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
    return builder.icmp_unsigned("!=", lanes, lanes.type(0))


@instruction()
def times(builder: Any, a: Any, b: Any) -> Any:
    """The product of integers."""
    return _on_bits(builder, "mul", a, b)


@instruction()
def magnitude(builder: Any, a: Any) -> Any:
    return _call(builder, "fabs", a)


@instruction()
def copysign(builder: Any, size: Any, sign: Any) -> Any:
    return _call(builder, "copysign", size, sign)


@instruction()
def floor(builder: Any, a: Any) -> Any:
    return _call(builder, "floor", a)


@instruction()
def power_of_two(builder: Any, whole: Any) -> Any:
    """`2 ** whole`, for whole numbers from -126 to 127."""
    lanes = whole.type.count
    biased = builder.add(builder.fptosi(whole, _ints(0, lanes).type), _ints(127, lanes))
    return builder.bitcast(builder.shl(biased, _ints(23, lanes)), whole.type)


@instruction()
def exponent(builder: Any, positive: Any) -> Any:
    """`floor(log2(positive))`."""
    lanes = positive.type.count
    biased = builder.lshr(_bits(builder, positive, lanes), _ints(23, lanes))
    return builder.sitofp(builder.sub(biased, _ints(127, lanes)), positive.type)


@instruction(types.float32)
def lane_sum(builder: Any, a: Any) -> Any:
    """The sum of the lanes, by halves."""
    for span in (4, 2, 1):
        upper = ir.Constant(_ints(0).type, [(lane + span) % LANES for lane in range(LANES)])
        a = builder.fadd(a, builder.shuffle_vector(a, a, upper))
    return builder.extract_element(a, _I32(0))


@instruction(types.int64)
def sign_bits(builder: Any, a: Any) -> Any:
    """A number whose bit `lane` is set where that lane is negative."""
    zeros = _ints(0, a.type.count)
    negative = builder.icmp_signed("<", builder.bitcast(a, zeros.type), zeros)
    return builder.zext(builder.bitcast(negative, ir.IntType(a.type.count)), ir.IntType(64))


@instruction(types.int64)
def trailing_zeros(builder: Any, integer: Any) -> Any:
    return builder.cttz(integer, ir.IntType(1)(False))


@instruction(types.int64)
def count_ones(builder: Any, integer: Any) -> Any:
    return builder.ctpop(integer)


@instruction(types.uint64)
def high_product(builder: Any, a: Any, b: Any) -> Any:
    """The upper half of the product of two uint64."""
    long = ir.IntType(128)
    whole = builder.mul(builder.zext(a, long), builder.zext(b, long))
    return builder.trunc(builder.lshr(whole, long(64)), a.type)


def _define_operator(name: str, *symbols: Any) -> None:
    @instruction()
    def apply(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, name)(a, b) if name[0] == "f" else _on_bits(builder, name, a, b)

    def implement(a: Any, b: Any) -> Any:
        has_vector = isinstance(a, _VectorType) or isinstance(b, _VectorType)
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
