"""A bounded number to optimize, and the map between its values and the optimizer's coordinate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import SearchSpace

# Stored coordinates depend on these constants.
MIN_LOG_SCALE_RATIO = 10.0  # the smallest `upper / lower` that selects a logarithmic scale
LOG_OFFSET_DIVISOR = 4  # `original / log_offset`, for a logarithmic scale that includes 0
SIGNIFICANT_DIGITS = 6
STEP_TOLERANCE = 1e-9  # in steps, so that rounding does not exclude a bound
MAX_EXPONENT = 700.0  # `math.exp` overflows above about 709


@dataclass(frozen=True)
class RangeSearchConfig:
    """Hyperparameters that set the initial standard deviation of each coordinate.

    Attributes:
        initial_range_fraction: the standard deviation, as a fraction of the range.
        max_initial_factor: on a logarithmic scale, the largest factor by which one standard
            deviation may change a value.
    """

    initial_range_fraction: float = 0.1
    max_initial_factor: float = 2.0


DEFAULT_RANGE_SEARCH_CONFIG = RangeSearchConfig()


@dataclass(frozen=True, kw_only=True)
class ValueRange:
    """A number between `lower` and `upper`. The coordinate 0 is its original value.

    Attributes:
        original: the value before the search. All values have its type: bool, int or float.
        step: the spacing of the valid values, from `original`; 0 if the range is continuous.
    """

    original: float
    lower: float
    upper: float
    step: float = 0

    @property
    def log_offset(self) -> float | None:
        """The offset added to a value before the logarithm, or None if the scale is linear."""
        if self.lower > 0 and self.upper >= MIN_LOG_SCALE_RATIO * self.lower:
            return 0.0
        if self.lower == 0 and 0 < MIN_LOG_SCALE_RATIO * self.original <= self.upper:
            return self.original / LOG_OFFSET_DIVISOR
        return None

    def encode_value(self, value: float) -> float:
        """Return the coordinate of `value`."""
        offset = self.log_offset
        if offset is None:
            return float(value - self.original)
        return math.log((value + offset) / (self.original + offset))

    def decode_coordinate(self, coordinate: float) -> Any:
        """Return the valid value that is nearest to `coordinate`."""
        if coordinate == 0:
            return self.original
        offset = self.log_offset
        if offset is None:
            value = self.original + coordinate
        else:
            value = (self.original + offset) * math.exp(min(coordinate, MAX_EXPONENT)) - offset
        if self.step:
            return self._round_to_step(value)
        rounded_value = float(f"{value:.{SIGNIFICANT_DIGITS}g}")
        return float(min(max(rounded_value, self.lower), self.upper))

    def compute_initial_sigma(
        self, config: RangeSearchConfig = DEFAULT_RANGE_SEARCH_CONFIG
    ) -> float:
        """Return the coordinate's initial standard deviation, which is at least one `step`."""
        coordinate_span = self.encode_value(self.upper) - self.encode_value(self.lower)
        sigma = config.initial_range_fraction * coordinate_span
        if self.log_offset is not None:
            sigma = min(sigma, math.log(config.max_initial_factor))
        return max(sigma, self.encode_value(self.original + self.step))

    def _round_to_step(self, value: float) -> Any:
        min_step_count = -math.floor((self.original - self.lower) / self.step + STEP_TOLERANCE)
        max_step_count = math.floor((self.upper - self.original) / self.step + STEP_TOLERANCE)
        step_count = round((value - self.original) / self.step)
        step_count = min(max(step_count, min_step_count), max_step_count)
        return type(self.original)(self.original + self.step * step_count)


def create_range_search_space(
    ranges: Sequence[ValueRange], config: RangeSearchConfig
) -> SearchSpace:
    """Return a search space with one coordinate for each of `ranges`, and a mean of zero."""
    bounds = [
        (value_range.encode_value(value_range.lower), value_range.encode_value(value_range.upper))
        for value_range in ranges
    ]
    return SearchSpace(
        mean=np.zeros(len(ranges)),
        sigma=np.array([value_range.compute_initial_sigma(config) for value_range in ranges]),
        bounds=np.transpose(bounds),
        quantize=partial(quantize_coordinates, ranges),
    )


def quantize_coordinates(ranges: Sequence[ValueRange], coordinates: Array) -> Array:
    """Return (N, n) `coordinates`, with those of discrete `ranges` rounded to a step."""
    quantized = coordinates.copy()
    for column, value_range in zip(quantized.T, ranges, strict=True):
        if value_range.step:
            values = [value_range.decode_coordinate(coordinate) for coordinate in column]
            column[:] = [value_range.encode_value(value) for value in values]
    return quantized
