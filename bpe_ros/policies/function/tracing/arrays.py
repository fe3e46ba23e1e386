"""NumPy arrays whose elements may be symbols."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bpe_ros.policies.function.tracing.errors import UntraceablePathError
from bpe_ros.policies.function.tracing.scalar_functions import UFUNCS
from bpe_ros.policies.function.tracing.symbol import (
    NumberKind,
    Symbol,
    convert_to_real,
    promote_kinds,
)

REDUCTION_METHODS = ("reduce", "accumulate")


class SymbolicArray(np.ndarray):
    """Replaces every float array, so that a symbol can be assigned to any of its elements.

    The dtype is `object`. Unlike on a plain object array, ufuncs record no branches.
    """

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return apply_ufunc(ufunc, method, *inputs, **options)

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(_resolve_index(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(_resolve_index(index), value)

    def astype(self, dtype: Any) -> Any:  # type: ignore[override]
        if dtype is not convert_to_real:
            raise UntraceablePathError("converts an array to a type other than float")
        return map_elements(convert_to_real, self)


def wrap_array(value: Any) -> Any:
    """Return a float or object array as a `SymbolicArray`, and any other `value` as it is."""
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype == np.float64:
        elements = np.array(list(value.flat), object)  # NumPy scalars, as indexing gives
        return elements.reshape(value.shape).view(SymbolicArray)
    if value.dtype == object:
        return value.view(SymbolicArray)
    if value.dtype.kind not in "bi":  # boolean or signed integer
        raise UntraceablePathError(f"uses an array of {value.dtype}")
    return value


def convert_to_object_array(value: Any) -> np.ndarray:
    """Return a number, a nested sequence or an array as a plain object array."""
    return np.asarray(value, dtype=object)


def map_elements(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply a scalar `function` to broadcast `operands`. The result for scalars is a scalar."""
    ufunc = np.frompyfunc(function, len(operands), 1)
    return wrap_array(ufunc(*map(convert_to_object_array, operands)))


def apply_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    """Apply `ufunc` to inputs that may be symbolic. This implements `__array_ufunc__`."""
    if options.pop("where", True) is not True:
        raise UntraceablePathError(f"calls numpy.{ufunc.__name__} with where")
    if ufunc is np.matmul:
        output = wrap_array(np.matmul(*map(convert_to_object_array, inputs)))
    elif method == "__call__" and len(inputs) == ufunc.nin and options.get("dtype") is None:
        output = map_elements(partial(_apply_scalar_ufunc, ufunc), *inputs)
    elif method in REDUCTION_METHODS:
        output = _reduce_array(ufunc, method, convert_to_object_array(inputs[0]), options)
    else:
        raise UntraceablePathError(f"calls numpy.{ufunc.__name__} in a form that is not supported")
    if out is None:
        return output
    target = out[0] if isinstance(out, tuple) else out
    target[...] = output
    return target


def _apply_scalar_ufunc(ufunc: np.ufunc, *operands: Any) -> Any:
    if not any(isinstance(operand, Symbol) for operand in operands):
        return ufunc(*operands)
    if ufunc.__name__ not in UFUNCS:
        raise UntraceablePathError(f"calls numpy.{ufunc.__name__}")
    # The operator of a NumPy scalar would call the ufunc again.
    numbers = [value.item() if isinstance(value, np.generic) else value for value in operands]
    return UFUNCS[ufunc.__name__](*numbers)


def _reduce_array(ufunc: np.ufunc, method: str, array: np.ndarray, options: dict[str, Any]) -> Any:
    """Start from the identity of `ufunc`, so that a sum counts booleans and `any` gives one."""
    elementwise = np.frompyfunc(partial(_apply_scalar_ufunc, ufunc), 2, 1, identity=None)
    options = options | {"dtype": object}
    if method == "reduce" and ufunc.identity is not None:
        options.setdefault("initial", ufunc.identity)
    return wrap_array(getattr(elementwise, method)(array, **options))


def _resolve_index(index: Any) -> Any:
    """Return the NumPy `index` with each symbol replaced by its value on the current path."""
    if isinstance(index, tuple):
        return tuple(_resolve_index(element) for element in index)
    if isinstance(index, Symbol):
        return bool(index) if index.kind is NumberKind.BOOLEAN else operator.index(index)
    if not isinstance(index, SymbolicArray):
        return index
    elements = index.ravel().tolist()
    if promote_kinds(*elements) is NumberKind.BOOLEAN:
        return np.array([bool(element) for element in elements], bool).reshape(index.shape)
    return np.array([operator.index(element) for element in elements]).reshape(index.shape)
