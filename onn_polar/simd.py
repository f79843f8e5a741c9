"""A vector of eight floats for numba kernels, and the settings that all kernels share.

LLVM's auto-vectoriser neither keeps a tile of accumulators in registers nor vectorises `exp`,
so the kernels name their vectors. The IR is generic: it becomes one AVX register or two NEON
registers. Indices are flat offsets into C-contiguous float32 arrays, and are not checked.

`load_wide` and `splat_wide` make vectors of sixteen floats where one register holds that many.
"""

import operator
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numba
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

LANES = 8
# Numba keys its cache on these same features, so a cached kernel never meets another value.
_FEATURES = (
    get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
)
WIDE_LANES = 16 if "+avx512f" in _FEATURES.split(",") else LANES

Vector: TypeAlias = Any
Buffer: TypeAlias = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile a helper that kernels call. It cannot allocate.

    With the runtime on, counting references to the arguments takes most of an SC decoder's time.
    """
    options = {"error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(_Function, numba.njit(function, **options))


_one_launch_at_a_time = threading.RLock()
_has_launched = _is_serial = False


def _after_fork() -> None:
    """GNU OpenMP's threads are gone in a forked child: torch would hang there, and numba abort."""
    global _one_launch_at_a_time, _is_serial
    _one_launch_at_a_time, _is_serial = threading.RLock(), _has_launched
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def kernel(function: _Function) -> _Function:
    """Compile a threaded entry point and cache it on disk. Call it inside `threads()`."""

    @cache
    def build(serial: bool) -> Any:
        # Numba's cache goes by a function's name, whatever the options.
        twin = FunctionType(function.__code__, function.__globals__)
        twin.__qualname__ = function.__qualname__ + "_serial" * serial
        dispatcher = numba.njit(twin, parallel=not serial, nogil=True, error_model="numpy")
        with suppress(RuntimeError):  # with no folder to write to, each process compiles anew
            dispatcher.enable_caching()
        return dispatcher

    return cast(_Function, wraps(function)(lambda *arguments: build(_is_serial)(*arguments)))


@contextmanager
def threads() -> Iterator[int]:
    """Give numba as many threads as torch has, and yield that number.

    Numba's fallback threading layer aborts the process on concurrent launches, hence the lock.
    """
    global _has_launched
    if _is_serial:
        yield 1
        return
    _has_launched, wanted = True, torch.get_num_threads()
    count = min(wanted, numba.config.NUMBA_NUM_THREADS)
    with _one_launch_at_a_time:
        numba.set_num_threads(count)
        try:
            yield count
        finally:
            # Numba's OpenMP layer writes to the setting that torch reads.
            if torch.get_num_threads() != wanted:
                torch.set_num_threads(wanted)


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


def _instruction(result: Any = None, lanes: int = LANES) -> Callable[[Callable[..., Any]], Any]:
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


def _address(builder: Any, array: Any, index: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(array, [index]), _floats(lanes).as_pointer())


def _call(builder: Any, name: str, *operands: Any) -> Any:
    kind = operands[0].type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    full_name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), operands
    )


@_instruction()
def splat(_: Any, value: Any) -> Any:
    """Eight copies of a float. The other instructions do this to float operands themselves."""
    return value


@_instruction(lanes=WIDE_LANES)
def splat_wide(_: Any, value: Any) -> Any:
    return value


@_instruction()
def load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_address(builder, array, index, LANES), align=4)


@_instruction(lanes=WIDE_LANES)
def load_wide(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_address(builder, array, index, WIDE_LANES), align=4)


@_instruction(types.void)
def store(builder: Any, array: Any, index: Any, value: Any) -> None:
    builder.store(value, _address(builder, array, index, value.type.count), align=4)


@_instruction()
def gather(builder: Any, array: Any, base: Any, offsets: Any, index: Any) -> Any:
    """`array[base + offsets[index + lane]]` for each lane."""
    row = builder.gep(array, [base])
    result = ir.Constant(_floats(), ir.Undefined)
    for lane in range(LANES):
        offset = builder.load(builder.gep(offsets, [builder.add(index, index.type(lane))]))
        value = builder.load(builder.gep(row, [offset]))
        result = builder.insert_element(result, value, _I32(lane))
    return result


@_instruction()
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`."""
    return _call(builder, "fmuladd", a, b, c)


@_instruction()
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """The larger operand, or `b` if either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_instruction()
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """The smaller operand, or `b` if either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_instruction()
def where_less(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), yes, no)


@_instruction()
def magnitude(builder: Any, a: Any) -> Any:
    return _call(builder, "fabs", a)


@_instruction()
def copysign(builder: Any, size: Any, sign: Any) -> Any:
    return _call(builder, "copysign", size, sign)


@_instruction()
def floor(builder: Any, a: Any) -> Any:
    return _call(builder, "floor", a)


@_instruction()
def power_of_two(builder: Any, whole: Any) -> Any:
    """`2 ** whole`, for whole numbers from -126 to 127."""
    biased = builder.add(builder.fptosi(whole, _ints(0).type), _ints(127))
    return builder.bitcast(builder.shl(biased, _ints(23)), whole.type)


@_instruction()
def exponent(builder: Any, positive: Any) -> Any:
    """`floor(log2(positive))`."""
    biased = builder.lshr(builder.bitcast(positive, _ints(0).type), _ints(23))
    return builder.sitofp(builder.sub(biased, _ints(127)), positive.type)


@_instruction(types.float32)
def lane_sum(builder: Any, a: Any) -> Any:
    """The sum of the lanes, by halves."""
    for span in (4, 2, 1):
        upper = ir.Constant(_ints(0).type, [(lane + span) % LANES for lane in range(LANES)])
        a = builder.fadd(a, builder.shuffle_vector(a, a, upper))
    return builder.extract_element(a, _I32(0))


@_instruction(types.int64)
def sign_bits(builder: Any, a: Any) -> Any:
    """A number whose bit `lane` is set where that lane is negative."""
    zeros = _ints(0, a.type.count)
    negative = builder.icmp_signed("<", builder.bitcast(a, zeros.type), zeros)
    return builder.zext(builder.bitcast(negative, ir.IntType(a.type.count)), ir.IntType(64))


def _define_operator(name: str, *symbols: Any) -> None:
    apply = _instruction()(lambda builder, a, b: getattr(builder, name)(a, b))

    def implement(a: Any, b: Any) -> Any:
        has_vector = isinstance(a, _VectorType) or isinstance(b, _VectorType)
        return (lambda a, b: apply(a, b)) if has_vector else None

    for symbol in symbols:
        overload(symbol, strict=False)(implement)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)
