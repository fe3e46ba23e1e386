"""Smooths a path so that it starts and ends with no velocity and no acceleration."""

import numpy as np
from numpy.polynomial import legendre

from bpe_ros.core.arrays import Array

MIN_DEGREE = 3  # a jerk polynomial of a lower degree would change the final state
MAX_DEGREE = 60


def smooth_jerk(phase: Array, path: Array, jerk_weight: float) -> Array:
    """Return the polynomial that minimizes the squared error plus the weighted squared jerk.

    Args:
        phase: (samples,) times from 0 to 1.
        path: (samples, joints) positions, of which the first and the last are kept.
        jerk_weight: the factor on the RMS jerk, relative to the RMS error.
    """
    progress = phase**3 * (10 - 15 * phase + 6 * phase**2)
    minimum_jerk_path = path[0] + np.outer(progress, path[-1] - path[0])
    # The jerks of the basis are orthonormal, and orthogonal to that of `minimum_jerk_path`.
    degrees = np.arange(MIN_DEGREE, MAX_DEGREE + 1)
    jerk_series = np.eye(MAX_DEGREE + 1)[:, degrees] * np.sqrt(2 * degrees + 1)
    position_series = legendre.legint(jerk_series, 3, lbnd=-1, scl=0.5)
    basis = legendre.legval(2 * phase - 1, position_series).T
    penalty = len(phase) * jerk_weight**2 * np.eye(len(degrees))
    coefficients = np.linalg.solve(basis.T @ basis + penalty, basis.T @ (path - minimum_jerk_path))
    return np.asarray(minimum_jerk_path + basis @ coefficients)
