"""Combines the setting `tune` with the constraints that nodes declare for their parameters."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bpe_ros.core.errors import BpeError
from bpe_ros.tuning.parameter_range import ParameterRange
from bpe_ros.tuning.parameterization import TunableParameters
from bpe_ros.tuning.values import ParameterValues

MAX_TUNED_ELEMENT_COUNT = 50
MAX_RANGE_SPAN = 1e300  # nodes declare an unbounded range with the extremes of a double
INDEXED_NAME_PATTERN = re.compile(r"(.+)\[(\d+)\]")  # such as weights[1]

Bounds = tuple[float, float]
ElementBounds = dict[int | None, Bounds | None]
"""The user's bounds by element index.

The key None selects the whole parameter. The value None selects the range that the node declares.
"""
ParameterSelection = dict[str, dict[str, ElementBounds]]
"""Element bounds by absolute node name, and then by parameter name."""


@dataclass(frozen=True)
class ParameterDescription:
    """A parameter's value, with the constraints in its node's descriptor.

    Attributes:
        value: a scalar, or a list for an array.
        step: the spacing of valid values, or 0 if the node declares no step.
    """

    value: Any
    lower: float = -math.inf
    upper: float = math.inf
    step: float = 0
    is_read_only: bool = False


def parse_selection(tune: Mapping[str, Mapping[str, Bounds | None]]) -> ParameterSelection:
    """Group the setting `tune` by parameter. Raises `BpeError` for a duplicate or empty range."""
    selection: ParameterSelection = {}
    for node, node_bounds in tune.items():
        node_selection = selection.setdefault("/" + node.lstrip("/"), {})
        for key, bounds in node_bounds.items():
            if bounds is not None:
                _validate_bounds(key, bounds)
            name, element_index = _parse_element_name(key)
            element_bounds = node_selection.setdefault(name, {})
            if element_index in element_bounds:
                raise BpeError(f"tune names {node} {key} twice")
            element_bounds[element_index] = bounds
    return selection


def create_parameterization(
    selection: ParameterSelection, descriptions: Mapping[str, Mapping[str, ParameterDescription]]
) -> TunableParameters:
    """Return the parameterization of `selection`, or raise `BpeError` if it cannot be tuned.

    Args:
        selection: the result of `parse_selection`.
        descriptions: the description of each selected parameter, by node and parameter name.
    """
    ranges: list[ParameterRange] = []
    original_values: ParameterValues = {}
    for node, node_selection in selection.items():
        for name, element_bounds in node_selection.items():
            description = descriptions[node][name]
            ranges += _create_ranges(node, name, element_bounds, description)
            original_values.setdefault(node, {})[name] = description.value
    if len(ranges) > MAX_TUNED_ELEMENT_COUNT:
        raise BpeError(f"tune accepts at most {MAX_TUNED_ELEMENT_COUNT} numbers, not {len(ranges)}")
    return TunableParameters.from_ranges(ranges, original_values)


def _validate_bounds(key: str, bounds: Bounds) -> None:
    lower, upper = bounds
    if not lower < upper:
        raise BpeError(f"tune must give {key} as [lowest, highest], not {list(bounds)}")


def _parse_element_name(key: str) -> tuple[str, int | None]:
    match = INDEXED_NAME_PATTERN.fullmatch(key)
    if match is None:
        return key, None
    return match[1], int(match[2])


def _create_ranges(
    node: str, name: str, element_bounds: ElementBounds, description: ParameterDescription
) -> list[ParameterRange]:
    elements = _get_elements(f"{node} {name}", description)
    for index in element_bounds:
        if index is not None and index not in elements:
            is_array = isinstance(description.value, list)
            reason = f"has {len(elements)} elements" if is_array else "is not an array"
            raise BpeError(f"there is no {node} {name}[{index}]: {name} {reason}")
    ranges = []
    for index, original in elements.items():
        if index in element_bounds or None in element_bounds:
            declared_range = ParameterRange(
                node=node,
                name=name,
                element_index=index,
                original=original,
                lower=description.lower,
                upper=description.upper,
                step=description.step,
            )
            bounds = element_bounds.get(index, element_bounds.get(None))
            ranges.append(_restrict_range(declared_range, bounds))
    return ranges


def _get_elements(label: str, description: ParameterDescription) -> dict[int | None, Any]:
    """Return the parameter's elements by index. A scalar has one element, with the index None."""
    if description.is_read_only:
        raise BpeError(f"{label} is read-only")
    elements: dict[int | None, Any] = {None: description.value}
    if isinstance(description.value, list):
        elements = dict(enumerate(description.value))
    if not elements or not all(isinstance(element, int | float) for element in elements.values()):
        raise BpeError(f"{label} is {description.value!r}; only numbers and booleans can be tuned")
    return elements


def _restrict_range(declared_range: ParameterRange, bounds: Bounds | None) -> ParameterRange:
    """Return the intersection of the node's range and the user's `bounds`."""
    label = declared_range.label
    original = declared_range.original
    lower = declared_range.lower
    upper = declared_range.upper
    if isinstance(original, bool):
        lower = 0
        upper = 1
    if bounds is not None:
        selected_lower, selected_upper = bounds
        lower = max(lower, selected_lower)
        upper = min(upper, selected_upper)
    if not upper - lower < MAX_RANGE_SPAN:
        raise BpeError(f"{label} has no declared range; give one as [lowest, highest]")
    if not lower <= original <= upper or lower == upper:
        raise BpeError(
            f"{label} is {original}; its range of {lower:g} to {upper:g} must contain that value "
            "and have a nonzero width"
        )
    default_step = 1 if isinstance(original, int) else 0
    return replace(
        declared_range, lower=lower, upper=upper, step=declared_range.step or default_step
    )
