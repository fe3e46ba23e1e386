"""Fits a smooth path, from rest to rest, to recorded joint positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline, CubicSpline
from scipy.linalg import eigh, null_space

from bpe_ros.core.arrays import Array, Indices, Mask

JERK_DERIVATIVE_ORDER = 3


@dataclass(frozen=True)
class SmoothingConfig:
    """The hyperparameters of `fit_smooth_path`.

    Attributes:
        max_keyframe_count: the maximum number of rows of a recording that is interpolated, not
            smoothed.
        spline_degree, spline_interval_count: the degree and the number of knot intervals of the
            B-spline basis.
        min_log_penalty, max_log_penalty: the range of the base-10 logarithm of the jerk penalty's
            weight.
        penalty_count: the number of penalty weights that are compared.
        sample_count: the number of samples in the resulting path.
        max_rest_speed_fraction: the speed below which an end of the recording is at rest, as a
            fraction of the peak speed.
        ramp_duration_fraction: the duration of the speed ramp at an end that is not at rest, as a
            fraction of the motion's duration.
    """

    max_keyframe_count: int = 20
    spline_degree: int = 5
    spline_interval_count: int = 120
    min_log_penalty: float = -4.0
    max_log_penalty: float = 10.0
    penalty_count: int = 57
    sample_count: int = 1001
    max_rest_speed_fraction: float = 0.2
    ramp_duration_fraction: float = 0.1


DEFAULT_SMOOTHING_CONFIG = SmoothingConfig()


@dataclass(frozen=True, eq=False)
class SmoothPath:
    """A path that starts and ends at rest.

    Attributes:
        phase: (samples,) evenly spaced times from 0 to 1.
        position: (samples, joints) the smoothed joint positions.
        noise: (joints,) the RMS difference between the recording and the path.
    """

    phase: Array
    position: Array
    noise: Array


def fit_smooth_path(
    phase: Array,
    position: Array,
    resolution: float,
    config: SmoothingConfig = DEFAULT_SMOOTHING_CONFIG,
) -> SmoothPath:
    """Return the smoothest path that is consistent with a recording.

    Args:
        phase: (rows,) non-decreasing times from 0 to 1.
        position: (rows, joints) the recorded positions in rad, or in a unit of similar size.
        resolution: the position error that is acceptable even if the recording has no noise.
    """
    grid = np.linspace(0, 1, config.sample_count)
    unique_phase, unique_indices = np.unique(phase, return_index=True)
    if len(unique_phase) <= config.max_keyframe_count:
        interpolant = CubicSpline(unique_phase, position[unique_indices], bc_type="clamped")
        return SmoothPath(phase=grid, position=interpolant(grid), noise=np.zeros(position.shape[1]))

    unconstrained_spline = _fit_spline(phase, position, resolution, config, rest_phases=[])
    speed = np.linalg.norm(unconstrained_spline(grid, nu=1), axis=1)
    is_moving_at_ends = speed[[0, -1]] > config.max_rest_speed_fraction * speed.max()
    phase = _add_speed_ramps(phase, grid, is_moving_at_ends, config)
    spline = _fit_spline(phase, position, resolution, config, rest_phases=[0, 1])
    noise = np.sqrt(np.mean((spline(phase) - position) ** 2, axis=0))
    return SmoothPath(phase=grid, position=spline(grid), noise=noise)


def _add_speed_ramps(phase: Array, grid: Array, needs_ramp: Mask, config: SmoothingConfig) -> Array:
    """Retime `phase` to start or to end at rest, according to the (2,) mask `needs_ramp`."""
    end_distances = np.minimum(np.array([grid, 1 - grid]) / config.ramp_duration_fraction, 1)
    ramps = end_distances**2 * (3 - 2 * end_distances)  # smoothstep
    speed = ramps[needs_ramp].prod(axis=0)
    progress = np.append(0, np.cumsum(speed[1:] + speed[:-1]))
    return np.interp(phase, progress / progress[-1], grid)


def _fit_spline(
    phase: Array,
    position: Array,
    resolution: float,
    config: SmoothingConfig,
    rest_phases: Sequence[float],
) -> BSpline:
    """Return a P-spline whose velocity is zero at `rest_phases`.

    The weight of each joint's jerk penalty maximizes that joint's marginal likelihood, unless a
    larger weight keeps the error within `resolution`.
    """
    degree = config.spline_degree
    knot_indices = np.arange(-degree, config.spline_interval_count + degree + 1)
    knots = knot_indices / config.spline_interval_count
    design_matrix = BSpline.design_matrix(phase, knots, degree)
    row_count, coefficient_count = design_matrix.shape
    feasible_basis = np.eye(coefficient_count)
    if rest_phases:
        basis_functions = BSpline(knots, np.eye(coefficient_count), degree)
        feasible_basis = null_space(basis_functions(rest_phases, nu=1))
    basis, leverage = _diagonalize_penalty(
        (design_matrix.T @ design_matrix).toarray(), feasible_basis
    )

    mean_position = position.mean(axis=0)
    centered_position = position - mean_position
    projections = basis.T @ (design_matrix.T @ centered_position)
    penalties = np.logspace(config.min_log_penalty, config.max_log_penalty, config.penalty_count)
    diagonals = leverage + penalties[:, None] * (1 - leverage)  # (penalties, basis vectors)
    coefficients = basis @ (projections / diagonals[..., None]) + mean_position

    # The penalty does not affect quadratics, or with rest at both ends, constants.
    unpenalized_count = JERK_DERIVATIVE_ORDER - len(rest_phases)
    max_likelihood_indices = _maximize_marginal_likelihood(
        centered_position, projections, diagonals, penalties, unpenalized_count
    )
    row_indices = np.linspace(0, row_count - 1, min(row_count, config.sample_count)).astype(int)
    errors = design_matrix[row_indices].toarray() @ coefficients - position[row_indices]
    max_accurate_indices = (abs(errors).max(axis=1) <= resolution).sum(axis=0) - 1
    penalty_indices = np.maximum(max_likelihood_indices, max_accurate_indices)
    joint_indices = np.arange(position.shape[1])
    return BSpline(knots, coefficients[penalty_indices, :, joint_indices].T, degree)


def _diagonalize_penalty(gram_matrix: Array, feasible_basis: Array) -> tuple[Array, Array]:
    """Return a basis of the feasible coefficients, and the leverage of each basis vector.

    In that basis, the Gram matrix is `diag(leverage)` and the jerk penalty `diag(1 - leverage)`.
    """
    gram_matrix = feasible_basis.T @ gram_matrix @ feasible_basis
    jerk = np.diff(feasible_basis, JERK_DERIVATIVE_ORDER, axis=0)
    leverage, eigenvectors = eigh(gram_matrix, gram_matrix + jerk.T @ jerk)
    return feasible_basis @ eigenvectors, leverage.clip(0, 1)


def _maximize_marginal_likelihood(
    centered_position: Array,
    projections: Array,
    diagonals: Array,
    penalties: Array,
    unpenalized_count: int,
) -> Indices:
    """Return the index of the most likely of `penalties`, for each joint."""
    total_squares = (centered_position**2).sum(axis=0)
    penalized_squares = np.maximum(total_squares - (1 / diagonals) @ projections**2, 1e-300)
    penalized_count = diagonals.shape[1] - unpenalized_count
    complexity = np.log(diagonals).sum(axis=1) - penalized_count * np.log(penalties)
    degrees_of_freedom = len(centered_position) - unpenalized_count
    deviance = degrees_of_freedom * np.log(penalized_squares) + complexity[:, None]
    return deviance.argmin(axis=0)
