"""The constants that are learned: keyword arguments of the user's function, and their ranges."""

import inspect
import math
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bpe_ros.core.errors import BpeError
from bpe_ros.core.value_range import ValueRange

VALUE_TYPES: dict[str, type] = {"bool": bool, "int": int, "float": float}  # by stored name
SEQUENCE_TYPES = (tuple, list, np.ndarray)


@dataclass(frozen=True, kw_only=True)
class LearnedConstant(ValueRange):
    """A scalar argument, or one element of a sequence. Its `original` value is the default.

    Attributes:
        element_index: the element's index in the sequence, or None for a scalar argument.
    """

    name: str
    element_index: int | None

    @classmethod
    def from_stored_row(cls, row: Sequence[Any]) -> Self:
        """Invert `to_stored_row`. Raises `KeyError`, `TypeError` or `ValueError`."""
        name, element_index, type_name, default, lower, upper = row
        value_type = VALUE_TYPES[type_name]
        is_valid_index = element_index is None or isinstance(element_index, int)
        is_valid_range = -math.inf < lower <= default <= upper < math.inf and lower < upper
        if not (isinstance(name, str) and is_valid_index and is_valid_range):
            raise ValueError(f"{reprlib.repr(row)} is not a constant with a range")
        return cls(
            name=name,
            element_index=element_index,
            original=value_type(default),
            lower=lower,
            upper=upper,
            step=0 if value_type is float else 1,
        )

    def to_stored_row(self) -> tuple[Any, ...]:
        type_name = self.value_type.__name__
        return self.name, self.element_index, type_name, self.original, self.lower, self.upper

    @property
    def value_type(self) -> type:
        return type(self.original)

    @property
    def label(self) -> str:
        """The argument's name, with the index for an element of a sequence."""
        return self.name if self.element_index is None else f"{self.name}[{self.element_index}]"


def group_values(constants: Sequence[LearnedConstant], values: Sequence[Any]) -> dict[str, Any]:
    """Return the `values` of `constants` by argument name, with a list for a sequence."""
    arguments: dict[str, Any] = {}
    for constant, value in zip(constants, values, strict=True):
        if constant.element_index is None:
            arguments[constant.name] = value
        else:
            arguments.setdefault(constant.name, []).append(value)
    return arguments


def select_constants(
    function_name: str,
    parameters: Mapping[str, inspect.Parameter],
    ranges: Mapping[str, tuple[float, float]],
) -> list[LearnedConstant]:
    """Return the constants of the setting `policy_parameters`, or raise `BpeError`.

    Args:
        parameters: the function's keyword parameters, which all have a default.
        ranges: the value of `policy_parameters`: the lower and upper bound by argument name.
    """
    if not ranges:
        raise BpeError(_format_missing_ranges_message(function_name, parameters))
    for name in ranges:
        if name not in parameters:
            raise BpeError(
                f"policy_parameters names {name}, which is not a keyword argument of "
                f"{function_name}; it has {', '.join(parameters) or 'none'}"
            )
    constants = []
    for name, parameter in parameters.items():
        if name in ranges:
            constants += _create_constants(function_name, parameter, *ranges[name])
    return constants


def _create_constants(
    function_name: str, parameter: inspect.Parameter, lower: float, upper: float
) -> list[LearnedConstant]:
    name = parameter.name
    range_text = f"[{lower:g}, {upper:g}]"
    if not -math.inf < lower < upper < math.inf:
        raise BpeError(f"policy_parameters must give {name} as [lower, upper], not {range_text}")
    defaults = _list_numeric_defaults(parameter.default)
    if not defaults:
        raise BpeError(
            f"policy_parameters names {name}, whose default in {function_name} is "
            f"{reprlib.repr(parameter.default)}; it must be a number or a flat sequence of numbers"
        )
    constants = []
    for element_index, default in defaults.items():
        if not lower <= default <= upper:
            raise BpeError(
                f"the default {default} of {name} in {function_name} is outside its range "
                f"{range_text} in policy_parameters"
            )
        value_type = _select_value_type(parameter, default)
        if value_type is bool and (lower, upper) != (0, 1):
            raise BpeError(f"{name} is a boolean, so its range is [0, 1], not {range_text}")
        if value_type is int and math.floor(upper) <= math.ceil(lower):
            raise BpeError(
                f"{name} is an integer, but its range {range_text} contains fewer than two integers"
            )
        row = (name, element_index, value_type.__name__, default, lower, upper)
        constants.append(LearnedConstant.from_stored_row(row))
    return constants


def _list_numeric_defaults(default: Any) -> dict[int | None, Any]:
    """Return the numbers in `default` by element index, or an empty dict if it is not numeric."""
    if isinstance(default, np.ndarray | np.generic):
        default = default.tolist()
    defaults: dict[int | None, Any] = {None: default}
    if type(default) in SEQUENCE_TYPES:
        defaults = dict(enumerate(default))
    is_numeric = all(isinstance(value, int | float | np.number) for value in defaults.values())
    return defaults if is_numeric else {}


def _select_value_type(parameter: inspect.Parameter, default: Any) -> type:
    """A gain is often written as `kp=5`, so only the annotation `int` selects integers."""
    if isinstance(default, bool):
        return bool
    if isinstance(default, int) and parameter.annotation in (int, "int"):
        return int
    return float


def _format_missing_ranges_message(
    function_name: str, parameters: Mapping[str, inspect.Parameter]
) -> str:
    names = [
        name for name, parameter in parameters.items() if _list_numeric_defaults(parameter.default)
    ]
    if not names:
        return (
            f"{function_name} has no constant to learn: make its constants keyword arguments, as "
            f"in {function_name}(state, kp=5.0), and set policy_parameters: {{kp: [1, 100]}}"
        )
    return (
        f"set policy_parameters to the arguments of {function_name} to learn and their ranges, as "
        f"in policy_parameters: {{{names[0]}: [LOWER, UPPER]}}; it has {', '.join(names)}"
    )
