"""A smooth map onto a box, under which an optimum on a bound is an unconstrained optimum."""

import numpy as np

from bpe_ros.core.arrays import Array


class BoxTransform:
    """The identity inside the bounds, quadratic in a margin at each bound, and reflected beyond."""

    def __init__(self, bounds: Array, margin: Array) -> None:
        """`bounds` is (2, n). The (n,) `margin` is limited to half of each parameter's range."""
        self._lower, self._upper = bounds
        self._margin = np.minimum(margin, (self._upper - self._lower) / 2)
        self._is_bounded = bool(np.isfinite(bounds).any())

    def map_to_box(self, points: Array) -> Array:
        """Return the points within the bounds that (..., n) unconstrained `points` represent."""
        if not self._is_bounded:
            return points
        lower_vertex = self._lower - self._margin
        upper_vertex = self._upper + self._margin
        points = np.where(points < lower_vertex, 2 * lower_vertex - points, points)
        points = np.where(points > upper_vertex, 2 * upper_vertex - points, points)
        points = np.maximum(points, lower_vertex)
        lower_depth = self._compute_lower_depth(points)
        upper_depth = self._compute_upper_depth(points)
        points = points + (lower_depth**2 - upper_depth**2) / (4 * self._margin)
        return points.clip(self._lower, self._upper)

    def map_from_box(self, points: Array) -> Array:
        """Return the inverse of `map_to_box`, for (..., n) `points` within the bounds."""
        lower_offset = self._compute_inverse_offset(self._compute_lower_depth(points))
        upper_offset = self._compute_inverse_offset(self._compute_upper_depth(points))
        return points - lower_offset + upper_offset

    def _compute_lower_depth(self, points: Array) -> Array:
        """Return the distance by which `points` penetrate the margin of the lower bound."""
        return np.maximum(self._lower + self._margin - points, 0)

    def _compute_upper_depth(self, points: Array) -> Array:
        return np.maximum(points - self._upper + self._margin, 0)

    def _compute_inverse_offset(self, depth: Array) -> Array:
        distance_to_bound = np.maximum(self._margin - depth, 0)
        return 2 * self._margin - depth - 2 * np.sqrt(self._margin * distance_to_bound)
