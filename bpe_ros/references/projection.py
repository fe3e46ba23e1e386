"""Moves a sampled motion by as little as possible, so that it satisfies the kinematic limits."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from bpe_ros.core.arrays import Array
from bpe_ros.robot.limits import JointLimits

DERIVATIVE_FIELDS = ("speed", "acceleration", "jerk")
REST_SAMPLE_COUNT = 2  # before and after a motion, for its third difference


def project_onto_limits(
    position: Array, period: float, limits: JointLimits, max_deviation: float
) -> Array | None:
    """Return the nearest motion within the position, speed, acceleration and jerk limits.

    Each joint is one linear program, which minimizes the sum of absolute changes, and so changes
    only the samples near a violation. The first and last samples are kept.

    Args:
        position: (steps + 1, joints) a motion from rest to rest, sampled every `period` seconds.
        max_deviation: the maximum change of a sample, in rad.

    Returns:
        None if no such motion is within `max_deviation`.
    """
    derivatives = _create_derivative_matrices(len(position), period)
    projected_position = position.copy()
    for index, column in enumerate(position.T):
        blocks = [
            matrix / getattr(limits, name)[index]
            for name, matrix in zip(DERIVATIVE_FIELDS, derivatives, strict=True)
            if np.isfinite(getattr(limits, name)[index])
        ]
        deviation = max_deviation * limits.unit_scale[index]
        lower = np.maximum(-deviation, limits.lower[index] - column)
        upper = np.minimum(deviation, limits.upper[index] - column)
        change = _solve_change(sparse.vstack(blocks).tocsr(), column, lower, upper)
        if change is None:
            return None
        projected_position[:, index] += change
    return projected_position


def _create_derivative_matrices(sample_count: int, period: float) -> list[sparse.spmatrix]:
    """Return the first three differences of a motion that is extended by rest at both ends."""
    indices = np.pad(np.arange(sample_count), REST_SAMPLE_COUNT, mode="edge")
    matrix = sparse.identity(sample_count, format="csr")[indices]
    derivatives = []
    for _ in DERIVATIVE_FIELDS:
        matrix = (matrix[1:] - matrix[:-1]) / period
        derivatives.append(matrix)
    return derivatives


def _solve_change(
    matrix: sparse.spmatrix, position: Array, lower: Array, upper: Array
) -> Array | None:
    """Return the least change within its bounds for which `abs(matrix @ position) <= 1`."""
    utilization = matrix @ position
    if abs(utilization).max() <= 1 and lower.max() <= 0 <= upper.min():
        return np.zeros_like(position)
    # The variables are the increases and the decreases, in a unit that scales `matrix` to 1.
    unit = 1 / abs(matrix).max()
    bounds = np.column_stack([np.append(lower, -upper), np.append(upper, -lower)]).clip(0) / unit
    sample_count = len(position)
    bounds[[0, sample_count - 1, sample_count, -1], 1] = bounds[
        [0, sample_count - 1, sample_count, -1], 0
    ]
    solution = linprog(
        np.ones(2 * sample_count),
        A_ub=unit * sparse.bmat([[matrix, -matrix], [-matrix, matrix]]),
        b_ub=np.append(1 - utilization, 1 + utilization),
        bounds=bounds,
    )
    if not solution.success:
        return None
    increase, decrease = np.split(solution.x, 2)
    return unit * (increase - decrease)
