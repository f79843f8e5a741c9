"""The vector type, and how an instruction on it is defined and emitted as LLVM IR."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

LANES = 8
# Numba keys its cache on these same features, so a cached kernel never meets another value.
FEATURES = (
    get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
).split(",")
WIDE_LANES = 16 if "+avx512f" in FEATURES else LANES

I32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"float32x{lanes}")
        self.lanes = lanes


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, floats(vector_type.lanes))


def floats(lanes: int = LANES) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


def ints(value: int, lanes: int = LANES) -> Any:
    return ir.Constant(ir.VectorType(I32, lanes), [value] * lanes)


def _lower(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    """An array as its data pointer, a float as a vector of copies, an integer as an index."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.intp)
    if isinstance(kind, types.Float):
        single = context.cast(builder, value, kind, types.float32)
        first = builder.insert_element(ir.Constant(floats(lanes), ir.Undefined), single, I32(0))
        return builder.shuffle_vector(first, first, ints(0, lanes))
    return value


def instruction(result: Any = None, lanes: int = LANES) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *operands)` callable from kernels, without the builder.

    It returns `result`, or else a vector as long as its operands', or of `lanes` if it has none.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def infer(_: Any, *operands: Any) -> Any:
            vector = next((o for o in operands if isinstance(o, VectorType)), VectorType(lanes))

            def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                given = cgutils.unpack_tuple(builder, arguments[0])
                pairs = zip(given, signature.args[0], strict=True)
                value = emit(builder, *(_lower(context, builder, *p, vector.lanes) for p in pairs))
                return context.get_dummy_value() if value is None else value

            kind = vector if result is None else result
            return kind(types.StarArgTuple.from_types(operands)), generate  # type: ignore[attr-defined]

        return intrinsic(infer)

    return define


def as_ints(builder: Any, value: Any, lanes: int = WIDE_LANES) -> Any:
    """A vector's lanes as integers, or as many copies of an integer."""
    kind = ints(0, lanes).type
    if isinstance(value.type, ir.VectorType):
        return builder.bitcast(value, kind)
    first = builder.insert_element(kind(ir.Undefined), builder.trunc(value, I32), I32(0))
    return builder.shuffle_vector(first, first, ints(0, lanes))


def on_bits(builder: Any, name: str, a: Any, b: Any) -> Any:
    both = (as_ints(builder, each, a.type.count) for each in (a, b))
    return builder.bitcast(getattr(builder, name)(*both), a.type)


def compare_bits(builder: Any, relation: str, a: Any, b: Any) -> Any:
    return builder.icmp_signed(relation, *(as_ints(builder, each, a.type.count) for each in (a, b)))


def address_of(builder: Any, array: Any, index: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(array, [index]), floats(lanes).as_pointer())


def call_llvm(builder: Any, name: str, *operands: Any) -> Any:
    kind = operands[0].type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    full_name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), operands
    )
