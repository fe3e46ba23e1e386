"""The covariance function of the Gaussian processes."""

import numpy as np

from bpe_ros.core.arrays import Array


def compute_matern_kernel(row_points: Array, column_points: Array) -> Array:
    """Return the (N, M) Matérn 5/2 kernel of length scale 1, for (N, n) and (M, n) points."""
    squared_norms = (row_points**2).sum(axis=1)[:, None] + (column_points**2).sum(axis=1)
    squared_distances = squared_norms - 2 * row_points @ column_points.T
    r = np.sqrt(5 * squared_distances.clip(0))
    return (1 + r + r**2 / 3) * np.exp(-r)
