"""The replacements of built-in, `math` and NumPy functions, which accept symbols."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from bpe_ros.kernels.program import Opcode
from bpe_ros.policies.function.tracing.arrays import (
    SymbolicArray,
    apply_ufunc,
    convert_to_object_array,
    map_elements,
    wrap_array,
)
from bpe_ros.policies.function.tracing.errors import UntraceablePathError
from bpe_ros.policies.function.tracing.scalar_functions import MATH_FUNCTIONS, select_extremum
from bpe_ros.policies.function.tracing.symbol import (
    Symbol,
    convert_to_real,
    get_number_kind,
    select_value,
)

Function = Callable[..., Any]

# Built-in functions without side effects, which use a symbol only through its operators.
_TRANSPARENT_BUILTINS: tuple[Function, ...] = (
    *(abs, all, any, bool, dict, divmod, enumerate, filter, frozenset, iter, len, list, map),
    *(next, pow, range, reversed, round, set, slice, sorted, str, sum, tuple, zip),
)
# NumPy functions that depend on the type of their argument, or on the file system.
_OPAQUE_NUMPY_NAMES = ("isscalar", "load", "loadtxt", "genfromtxt", "fromfile", "save", "savetxt")


def find_library_function(function: Any) -> Function | None:
    """Return the replacement of a function or class, or None if it is not a supported one."""
    if id(function) in _REPLACEMENTS:
        return _REPLACEMENTS[id(function)]
    if isinstance(function, np.ufunc):
        return partial(apply_ufunc, function, "__call__")
    module_name = getattr(function, "__module__", None)
    if isinstance(function, BuiltinFunctionType) and module_name == "math":
        return partial(_call_math_function, function)
    is_numpy_function = module_name in ("numpy", "numpy.linalg") and not isinstance(function, type)
    if is_numpy_function and getattr(function, "__name__", "") not in _OPAQUE_NUMPY_NAMES:
        return partial(_call_numpy_function, function)
    return None


def _call_math_function(function: Function, *arguments: Any, **options: Any) -> Any:
    has_symbol = any(isinstance(argument, Symbol) for argument in arguments)
    if has_symbol and function.__name__ in MATH_FUNCTIONS:
        return MATH_FUNCTIONS[function.__name__](*arguments, **options)
    return function(*arguments, **options)


def _call_numpy_function(function: Function, *arguments: Any, **options: Any) -> Any:
    """Call `function` with object arrays, or with float arrays if it raises `TypeError`."""
    try:
        return_value = _call_with_conversion(function, _convert_to_symbolic, arguments, options)
    except TypeError:
        return_value = _call_with_conversion(function, _convert_to_constant, arguments, options)
    if type(return_value) in (tuple, list):
        return type(return_value)(map(wrap_array, return_value))
    return wrap_array(return_value)


def _call_with_conversion(
    function: Function, convert: Function, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    converted_options = {name: convert(value) for name, value in options.items()}
    return function(*map(convert, arguments), **converted_options)


def _convert_to_symbolic(argument: Any) -> Any:
    if argument is convert_to_real:  # as a dtype
        return object
    if isinstance(argument, list):
        is_vector = all(get_number_kind(element) is not None for element in argument)
        if is_vector and any(isinstance(element, Symbol) for element in argument):
            return wrap_array(convert_to_object_array(argument))
    return argument


def _convert_to_constant(argument: Any) -> Any:
    if argument is convert_to_real:
        return float
    if argument is _convert_to_integer:
        return int
    if isinstance(argument, SymbolicArray):
        return np.array(argument.tolist(), float)
    return argument


def _convert_to_integer(value: Any) -> Any:
    return math.trunc(value) if isinstance(value, Symbol) else int(value)


def _find_extremum(function: Function, opcode: Opcode, *arguments: Any, **options: Any) -> Any:
    """Evaluate `function`, which is `min` or `max`, without a branch for each comparison."""
    values = list(arguments[0] if len(arguments) == 1 else arguments)
    if options or not values or any(get_number_kind(value) is None for value in values):
        return function(values, **options)
    return reduce(partial(select_extremum, opcode), values)


def _clip_array(values: Any, a_min: Any = None, a_max: Any = None) -> Any:
    if a_min is not None:
        values = apply_ufunc(np.maximum, "__call__", values, a_min)
    if a_max is not None:
        values = apply_ufunc(np.minimum, "__call__", values, a_max)
    return values


def _compute_norm(values: Any) -> Any:
    elements = wrap_array(convert_to_object_array(values))
    return np.sqrt((elements * elements).sum())


def _interpolate_linearly(queries: Any, knots: Any, knot_values: Any) -> Any:
    if len(knots) != len(knot_values):
        raise UntraceablePathError("calls numpy.interp with arrays of different lengths")

    def interpolate_scalar(query: Any) -> Any:
        is_number = query == query  # false only for NaN
        interpolated_value = select_value(is_number, knot_values[0], query)
        for start, end in pairwise(range(len(knots))):
            slope = np.divide(knot_values[end] - knot_values[start], knots[end] - knots[start])
            segment_value = slope * (query - knots[start]) + knot_values[start]
            interpolated_value = select_value(
                query >= knots[start], segment_value, interpolated_value
            )
        return convert_to_real(
            select_value(query >= knots[-1], knot_values[-1], interpolated_value)
        )

    return map_elements(interpolate_scalar, queries)


_REPLACEMENT_PAIRS: list[tuple[Any, Any]] = [
    *((builtin, builtin) for builtin in _TRANSPARENT_BUILTINS),
    (deque, deque),
    (float, convert_to_real),
    (int, _convert_to_integer),
    (min, partial(_find_extremum, min, Opcode.MIN)),
    (max, partial(_find_extremum, max, Opcode.MAX)),
    (np.float64, convert_to_real),
    (np.clip, _clip_array),
    (np.interp, _interpolate_linearly),
    (np.linalg.norm, _compute_norm),
    (np.where, partial(map_elements, select_value)),
]
# The keys are object identities, since the user's objects may be unhashable.
_REPLACEMENTS: dict[int, Function] = {
    id(original): replacement for original, replacement in _REPLACEMENT_PAIRS
}
