"""The symbolic equivalents of NumPy's ufuncs and of the `math` module, for scalar operands.

Each function here is called only if at least one of its operands is a `Symbol`.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from bpe_ros.kernels.program import Opcode
from bpe_ros.policies.function.tracing.symbol import (
    Symbol,
    apply_arithmetic,
    apply_opcode,
    compute_power,
    convert_to_boolean,
    convert_to_real,
    divide_and_floor,
    promote_kinds,
    require_finite,
    select_value,
    truncate_value,
)

ScalarFunction = Callable[..., Any]

_COMMON_OPCODES = {  # by the function name, which is the same in `math` and NumPy
    "sqrt": Opcode.SQRT,
    "fabs": Opcode.ABS,
    "sin": Opcode.SIN,
    "cos": Opcode.COS,
    "tan": Opcode.TAN,
    "sinh": Opcode.SINH,
    "cosh": Opcode.COSH,
    "tanh": Opcode.TANH,
    "exp": Opcode.EXP,
    "expm1": Opcode.EXPM1,
    "log1p": Opcode.LOG1P,
    "log2": Opcode.LOG2,
    "log10": Opcode.LOG10,
    "copysign": Opcode.COPYSIGN,
    "fmod": Opcode.FMOD,
}


def select_extremum(opcode: Opcode, x: Any, y: Any) -> Any:
    """Return `min(x, y)` or `max(x, y)`, as Python does. Both numbers may be constant."""
    if isinstance(x, Symbol) or isinstance(y, Symbol):
        return apply_opcode(opcode, x, y, kind=promote_kinds(x, y))
    return min(x, y) if opcode is Opcode.MIN else max(x, y)


def _select_extremum_or_nan(opcode: Opcode, x: Any, y: Any) -> Any:
    """Return the extremum, or NaN if `x` or `y` is NaN. `select_extremum` propagates only `x`."""
    is_y_a_number = y == y  # false only for NaN
    return select_value(is_y_a_number, select_extremum(opcode, x, y), y)


def _clip_value(value: Any, lower: Any, upper: Any) -> Any:
    bounded_value = _select_extremum_or_nan(Opcode.MAX, value, lower)
    return _select_extremum_or_nan(Opcode.MIN, bounded_value, upper)


def _apply_to_truth_values(operation: ScalarFunction, *operands: Any) -> Any:
    return operation(*map(convert_to_boolean, operands))


def _compute_logarithm(value: Any, base: Any = None) -> Any:
    if base is not None:
        return _compute_logarithm(value) / _compute_logarithm(base)
    if not isinstance(value, Symbol):
        return math.log(value)
    return require_finite(apply_opcode(Opcode.LOG, value))


def _compute_hypotenuse(*coordinates: Any) -> Any:
    symbols = [value for value in coordinates if isinstance(value, Symbol)]
    constants = [value for value in coordinates if not isinstance(value, Symbol)]
    return abs(reduce(partial(apply_opcode, Opcode.HYPOT), symbols + constants))


def _compute_ieee_remainder(dividend: Any, divisor: Any) -> Any:
    return dividend - apply_opcode(Opcode.RINT, dividend / divisor) * divisor


def _add_finiteness_check(function: ScalarFunction) -> ScalarFunction:
    """Return `function` with a finiteness check: `math` raises where NumPy gives NaN or inf."""
    return lambda *operands: require_finite(convert_to_real(function(*operands)))


_COMMON_FUNCTIONS: dict[str, ScalarFunction] = {
    **{name: partial(apply_opcode, opcode) for name, opcode in _COMMON_OPCODES.items()},
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
    "hypot": _compute_hypotenuse,
}
_CLASSIFICATIONS: dict[str, ScalarFunction] = {
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
}
_RAISING_FUNCTIONS: dict[str, ScalarFunction] = {
    **_COMMON_FUNCTIONS,
    "asin": partial(apply_opcode, Opcode.ASIN),
    "acos": partial(apply_opcode, Opcode.ACOS),
    "atan": partial(apply_opcode, Opcode.ATAN),
    "atan2": partial(apply_opcode, Opcode.ATAN2),
    "log": _compute_logarithm,
    "pow": compute_power,
    "remainder": _compute_ieee_remainder,
}

MATH_FUNCTIONS: dict[str, ScalarFunction] = {
    **{name: _add_finiteness_check(function) for name, function in _RAISING_FUNCTIONS.items()},
    **_CLASSIFICATIONS,
}
"""The symbolic `math` functions by name. `floor`, `ceil` and `trunc` are methods of `Symbol`."""

UFUNCS: dict[str, ScalarFunction] = {
    **_COMMON_FUNCTIONS,
    **_CLASSIFICATIONS,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": partial(apply_opcode, Opcode.DIVIDE),
    "reciprocal": partial(apply_opcode, Opcode.DIVIDE, 1.0),
    "floor_divide": divide_and_floor,
    "remainder": partial(apply_arithmetic, Opcode.MODULO),
    "power": compute_power,
    "square": lambda x: x * x,
    "negative": operator.neg,
    "positive": operator.pos,
    "conjugate": operator.pos,
    "absolute": operator.abs,
    "sign": partial(apply_arithmetic, Opcode.SIGN),
    "floor": partial(apply_opcode, Opcode.FLOOR),
    "ceil": lambda x: -apply_opcode(Opcode.FLOOR, -x),
    "trunc": truncate_value,
    "rint": partial(apply_opcode, Opcode.RINT),
    "arcsin": partial(apply_opcode, Opcode.ASIN),
    "arccos": partial(apply_opcode, Opcode.ACOS),
    "arctan": partial(apply_opcode, Opcode.ATAN),
    "arctan2": partial(apply_opcode, Opcode.ATAN2),
    "log": partial(apply_opcode, Opcode.LOG),
    "rad2deg": _COMMON_FUNCTIONS["degrees"],
    "deg2rad": _COMMON_FUNCTIONS["radians"],
    "minimum": partial(_select_extremum_or_nan, Opcode.MIN),
    "maximum": partial(_select_extremum_or_nan, Opcode.MAX),
    "clip": _clip_value,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "logical_and": partial(_apply_to_truth_values, operator.and_),
    "logical_or": partial(_apply_to_truth_values, operator.or_),
    "logical_xor": partial(_apply_to_truth_values, operator.xor),
    "logical_not": partial(_apply_to_truth_values, operator.invert),
}
"""The symbolic ufuncs, by `ufunc.__name__`."""
