"""`Lanes`: a numba type for a SIMD vector of floats, one for each episode of a block.

Compiled code is written as for one episode, and each operation on `Lanes` is one vector
instruction. Lanes are independent, so an episode's result does not depend on the rest of its batch.
A comparison gives 1.0 or 0.0 in each lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bpe_ros.kernels.lane_arrays import LANE_COUNT

Lanes = Any
Emitter = Callable[..., Any]
"""Emits LLVM instructions, given an IR builder and vector operands."""

_VECTOR = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_ZEROS = _VECTOR(None)  # None is LLVM's `zeroinitializer`
_ONES = _VECTOR([1.0] * LANE_COUNT)


class _LanesType(types.Type):
    pass


LANES_TYPE = _LanesType("Lanes")


@register_model(_LanesType)
def _create_data_model(manager: Any, numba_type: Any) -> Any:
    return models.PrimitiveModel(manager, numba_type, _VECTOR)


def _emit_broadcast(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == LANES_TYPE:
        return value
    scalar = context.cast(builder, value, numba_type, types.float64)
    vector = builder.insert_element(_ZEROS, scalar, cgutils.int32_t(0))
    zero_indices = ir.VectorType(cgutils.int32_t, LANE_COUNT)(None)
    return builder.shuffle_vector(vector, vector, zero_indices)


def _infer_result_type(*operand_types: Any) -> Any:
    is_numeric = all(
        operand_type == LANES_TYPE or isinstance(operand_type, types.Number)
        for operand_type in operand_types
    )
    return LANES_TYPE if is_numeric and LANES_TYPE in operand_types else None


# By arity, because numba requires a typer with a fixed signature.
_TYPERS: dict[int, Callable[..., Any]] = {
    1: lambda a: _infer_result_type(a),
    2: lambda a, b: _infer_result_type(a, b),
    3: lambda a, b, c: _infer_result_type(a, b, c),
}


def _register_operation(functions: list[Any], arity: int, emit: Emitter) -> None:
    """Overload `functions` for `Lanes` operands, which may be mixed with scalars."""

    def lower_call(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        vectors = [
            _emit_broadcast(context, builder, operand, operand_type)
            for operand, operand_type in zip(operands, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    for function in functions:
        type_callable(function)(lambda context: _TYPERS[arity])
        for lanes_index in range(arity):
            leading_types = [types.Number] * lanes_index
            trailing_types = [types.Any] * (arity - lanes_index - 1)
            lower_builtin(function, *leading_types, _LanesType, *trailing_types)(lower_call)


def _create_arithmetic_emitter(instruction: str) -> Emitter:
    """Return an emitter of `instruction`, whose `contract` flag allows fused multiply-adds."""
    return lambda builder, x, y: getattr(builder, instruction)(x, y, flags=("contract",))


def _create_intrinsic_emitter(name: str) -> Emitter:
    def emit(builder: Any, value: Any) -> Any:
        function_type = ir.FunctionType(_VECTOR, [_VECTOR])
        symbol = f"llvm.{name}.v{LANE_COUNT}f64"
        function = cgutils.get_or_insert_function(builder.module, function_type, symbol)
        return builder.call(function, [value])

    return emit


def _create_comparison_emitter(predicate: str) -> Emitter:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.select(builder.fcmp_ordered(predicate, x, y), _ONES, _ZEROS)

    return emit


def _create_extremum_emitter(predicate: str) -> Emitter:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.select(builder.fcmp_ordered(predicate, y, x), y, x)

    return emit


def _emit_where(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(builder.fcmp_ordered("!=", condition, _ZEROS), if_true, if_false)


def _emit_sign(builder: Any, value: Any) -> Any:
    is_positive = _create_comparison_emitter(">")(builder, value, _ZEROS)
    is_negative = _create_comparison_emitter("<")(builder, value, _ZEROS)
    return builder.fsub(is_positive, is_negative)


_register_operation([operator.add, operator.iadd], 2, _create_arithmetic_emitter("fadd"))
_register_operation([operator.sub, operator.isub], 2, _create_arithmetic_emitter("fsub"))
_register_operation([operator.mul, operator.imul], 2, _create_arithmetic_emitter("fmul"))
_register_operation([operator.truediv], 2, lambda builder, x, y: builder.fdiv(x, y))
_register_operation([operator.neg], 1, lambda builder, x: builder.fneg(x))
_register_operation([operator.lt], 2, _create_comparison_emitter("<"))
_register_operation([operator.gt], 2, _create_comparison_emitter(">"))
_register_operation([operator.eq], 2, _create_comparison_emitter("=="))
_register_operation([np.minimum], 2, _create_extremum_emitter("<"))
_register_operation([np.maximum], 2, _create_extremum_emitter(">"))
_register_operation([np.where], 3, _emit_where)
_register_operation([np.sign], 1, _emit_sign)
_register_operation([np.abs], 1, _create_intrinsic_emitter("fabs"))
_register_operation([np.sqrt], 1, _create_intrinsic_emitter("sqrt"))
_register_operation([np.rint], 1, _create_intrinsic_emitter("rint"))


def _define_broadcast(typing_context: Any, scalar: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_broadcast(context, builder, arguments[0], signature.args[0])

    return LANES_TYPE(scalar), emit


def _define_extract_lane(typing_context: Any, vector: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float64(LANES_TYPE, types.intp), emit


def _define_insert_lane(typing_context: Any, vector: Any, scalar: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.insert_element(*arguments)

    return LANES_TYPE(LANES_TYPE, types.float64, types.intp), emit


broadcast: Any = intrinsic(_define_broadcast)
"""`broadcast(scalar)` returns `Lanes` with that value in every lane."""

extract_lane: Any = intrinsic(_define_extract_lane)
"""`extract_lane(vector, index)` returns the value of one lane."""

insert_lane: Any = intrinsic(_define_insert_lane)
"""`insert_lane(vector, scalar, index)` returns a copy of `vector` with one lane replaced."""
