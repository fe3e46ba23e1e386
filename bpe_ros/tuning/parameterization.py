"""Other nodes' ROS parameters, as a vector to optimize. The zero vector is the original values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization, SearchSpace
from bpe_ros.core.value_range import (
    DEFAULT_RANGE_SEARCH_CONFIG,
    RangeSearchConfig,
    create_range_search_space,
)
from bpe_ros.storage.file_names import PARAMETERS_FILE
from bpe_ros.tuning.parameter_range import ParameterRange
from bpe_ros.tuning.values import ParameterValues, format_parameter_file


@dataclass(frozen=True)
class TunableParameters(Parameterization):
    """One coordinate for each `ParameterRange`. An ensemble is decoded at its members' mean.

    Attributes:
        range_rows: the stored form of `ranges`.
        original_rows: each parameter's node, name and value before tuning, with arrays as tuples.
    """

    stored_kind = "Tunable"
    stored_keys = {"dials": "range_rows", "originals": "original_rows"}

    range_rows: tuple[tuple[Any, ...], ...] = ()
    original_rows: tuple[tuple[Any, ...], ...] = ()
    config: RangeSearchConfig = field(
        default=DEFAULT_RANGE_SEARCH_CONFIG, compare=False, repr=False, kw_only=True
    )

    @classmethod
    def from_ranges(
        cls, ranges: Iterable[ParameterRange], original_values: ParameterValues
    ) -> Self:
        """`original_values` must have the complete array of each array element in `ranges`."""
        original_rows = []
        for node, node_values in original_values.items():
            for name, value in node_values.items():
                stored_value = tuple(value) if isinstance(value, list) else value
                original_rows.append((node, name, stored_value))
        range_rows = tuple(tuned_range.to_stored_row() for tuned_range in ranges)
        return cls(range_rows=range_rows, original_rows=tuple(original_rows))

    @cached_property
    def ranges(self) -> tuple[ParameterRange, ...]:
        return tuple(ParameterRange.from_stored_row(row) for row in self.range_rows)

    @property
    def parameter_count(self) -> int:
        return len(self.range_rows)

    def get_search_space(self, rng: np.random.Generator) -> SearchSpace:
        return create_range_search_space(self.ranges, self.config)

    def decode_elements(self, members: Array) -> list[Any]:
        """Return the value of each of the n `ranges` for the (M, n) ensemble `members`."""
        coordinates = members.mean(axis=0).tolist()
        return [
            tuned_range.decode_coordinate(coordinate)
            for tuned_range, coordinate in zip(self.ranges, coordinates, strict=True)
        ]

    def decode_values(self, members: Array) -> ParameterValues:
        """Return the parameter values, with complete arrays, for the (M, n) ensemble `members`."""
        parameter_values = self.get_original_values()
        for tuned_range, element in zip(self.ranges, self.decode_elements(members), strict=True):
            node_values = parameter_values[tuned_range.node]
            if tuned_range.element_index is None:
                node_values[tuned_range.name] = element
            else:
                node_values[tuned_range.name][tuned_range.element_index] = element
        return parameter_values

    def get_original_values(self) -> ParameterValues:
        """Return the parameter values, with complete arrays, from the start of the run."""
        original_values: ParameterValues = {}
        for node, name, stored_value in self.original_rows:
            value = list(stored_value) if isinstance(stored_value, tuple) else stored_value
            original_values.setdefault(node, {})[name] = value
        return original_values

    def validate_untuned_elements(self, current_values: ParameterValues) -> None:
        """Raise `BpeError` if an array element that is not tuned differs from its original.

        An array is set as a whole, so each trial and the result would undo that change.
        """
        for node, node_originals in self.get_original_values().items():
            for name, original in node_originals.items():
                current = current_values[node][name]
                is_array = isinstance(original, list)
                if is_array and self._has_untuned_change(node, name, original, current):
                    raise BpeError(
                        f"{node} {name} is {current}, but was {original} when the run began, and "
                        "trials would overwrite that change: set it back, or start a new run"
                    )

    def format_parameters(self, members: Array) -> list[str]:
        return [
            f"{tuned_range.label}: {element} (originally {tuned_range.original})"
            for tuned_range, element in zip(self.ranges, self.decode_elements(members), strict=True)
        ]

    def format_result_files(self, members: Array) -> dict[str, str]:
        return {PARAMETERS_FILE: format_parameter_file(self.decode_values(members))}

    def _has_untuned_change(
        self, node: str, name: str, original: list[Any], current: list[Any]
    ) -> bool:
        if len(current) != len(original):
            return True
        tuned_indices = {
            tuned_range.element_index
            for tuned_range in self.ranges
            if (tuned_range.node, tuned_range.name) == (node, name)
        }
        untuned_indices = [index for index in range(len(original)) if index not in tuned_indices]
        return any(current[index] != original[index] for index in untuned_indices)
