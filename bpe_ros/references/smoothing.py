"""Estimates and removes the noise of a recorded path, in time that is linear in its length.

Positions are (points, coordinates), in rad or in a unit of similar size.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.linalg import cho_solve_banded, cholesky_banded

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.references.config import SmoothingConfig

SPLINE_DEGREE = 5
JERK_STENCIL = (-1.0, 3.0, -3.0, 1.0)
UNPENALIZED_COUNT = 3  # the jerk penalty does not affect quadratics
MEDIAN_ABSOLUTE_NORMAL = 0.6745


def is_densely_sampled(time: Array, config: SmoothingConfig) -> bool:
    """Return whether there are enough points to distinguish noise from motion."""
    interval = float(np.median(np.diff(time)))
    return len(time) >= config.min_point_count and interval <= config.max_interval_s


def estimate_noise(time: Array, position: Array, config: SmoothingConfig) -> float:
    """Return the standard deviation of white noise in the noisiest coordinate, or else 0.

    The median of high-order divided differences ignores a smooth motion and isolated corners.
    """
    if not is_densely_sampled(time, config):
        return 0.0
    window_size = config.difference_order + 1
    times = sliding_window_view(time, window_size)
    offsets = (times[:, :, None] - times[:, None, :]) / np.ptp(times, axis=1)[:, None, None]
    weights = 1 / (offsets + np.eye(window_size)).prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    windows = sliding_window_view(position, window_size, axis=0)
    differences = abs(np.einsum("wk,wck->cw", weights, windows))
    is_changing = np.ptp(windows, axis=2).T > 0  # an encoder at rest has no noise
    medians = [
        np.median(column[is_selected])
        for column, is_selected in zip(differences, is_changing, strict=True)
        if is_selected.sum() > window_size
    ]
    noise = float(max(medians, default=0.0)) / MEDIAN_ABSOLUTE_NORMAL
    return noise if noise > config.min_noise_rad else 0.0


def find_motion(time: Array, position: Array, noise: float, config: SmoothingConfig) -> Mask:
    """Return which points remain without the idle time at the ends of a recording."""
    threshold = max(config.idle_noise_factor * noise, config.min_motion_rad)
    has_started = (abs(position - position[0]) > threshold).any(axis=1)
    has_not_ended = (abs(position - position[-1]) > threshold).any(axis=1)
    if not has_started.any() or not has_not_ended.any():
        return np.ones(len(time), bool)
    is_kept = np.ones(len(time), bool)
    for idle_time in (time[has_started][0] - time, time - time[has_not_ended][-1]):
        if idle_time.max() > config.max_idle_s:
            is_kept &= idle_time <= config.idle_margin_s
    return is_kept


def smooth_points(
    time: Array, position: Array, is_end_fixed: Mask, config: SmoothingConfig
) -> tuple[Array, Array]:
    """Return evenly spaced times, and the positions of a P-spline at those times.

    The weight of each coordinate's jerk penalty maximizes its marginal likelihood.

    Args:
        is_end_fixed: (2,) whether the first and the last point must be kept exactly. Any other
            end is at rest, unless the points clearly move there.
    """
    knot_interval = max(np.median(np.diff(time)), config.min_knot_interval_s)
    interval_count = int(np.clip(np.ptp(time) / knot_interval + 0.5, 1, 4 * len(time)))
    knots = np.arange(-SPLINE_DEGREE, interval_count + SPLINE_DEGREE + 1.0)
    phase = (time - time[0]) / np.ptp(time) * interval_count
    weights = np.ones(len(time))
    weights[[0, -1]] = np.where(is_end_fixed, np.sqrt(config.fixed_point_weight), 1)
    design_matrix = sparse.diags(weights) @ BSpline.design_matrix(phase, knots, SPLINE_DEGREE)
    targets = weights[:, None] * (position - position[0])
    spline = BSpline(knots, _fit_coefficients(design_matrix, targets, config), SPLINE_DEGREE)
    speed = np.linalg.norm(spline(phase, nu=1), axis=1)
    is_at_rest = ~is_end_fixed & (speed[[0, -1]] < config.max_rest_speed_fraction * speed.max())
    if is_at_rest.any():
        rest_phase = phase[[0, -1]][is_at_rest]
        rest_rows = _create_slope_matrix(rest_phase, knots)
        design_matrix = sparse.vstack(
            [design_matrix, np.sqrt(config.fixed_point_weight) * rest_rows]
        )
        targets = np.pad(targets, ((0, len(rest_phase)), (0, 0)))
        spline = BSpline(knots, _fit_coefficients(design_matrix, targets, config), SPLINE_DEGREE)
    smooth_position = position[0] + spline(np.arange(interval_count + 1))
    end_indices = np.array([0, -1])[is_end_fixed]
    smooth_position[end_indices] = position[end_indices]
    return np.linspace(time[0], time[-1], interval_count + 1), smooth_position


def _create_slope_matrix(phase: Array, knots: Array) -> sparse.spmatrix:
    """Return the design matrix of a spline's derivative, for knots that are 1 apart."""
    basis = BSpline.design_matrix(phase, knots[1:-1], SPLINE_DEGREE - 1)
    basis_count = basis.shape[1]
    return basis @ sparse.diags((-1.0, 1.0), (0, 1), (basis_count, basis_count + 1))


def _fit_coefficients(
    design_matrix: sparse.spmatrix, targets: Array, config: SmoothingConfig
) -> Array:
    """Return the (basis functions, coordinates) coefficients under the most likely penalties."""
    row_count, coefficient_count = design_matrix.shape
    penalized_count = coefficient_count - UNPENALIZED_COUNT
    jerk_matrix = sparse.diags(JERK_STENCIL, range(4), (penalized_count, coefficient_count))
    gram_bands = _to_upper_bands(design_matrix.T @ design_matrix)
    penalty_bands = _to_upper_bands(jerk_matrix.T @ jerk_matrix)
    projections = design_matrix.T @ targets
    best_coefficients = np.zeros_like(projections)
    min_deviance = np.full(targets.shape[1], np.inf)
    for penalty in np.logspace(
        config.min_log_penalty, config.max_log_penalty, config.penalty_count
    ):
        factor = cholesky_banded(gram_bands + penalty * penalty_bands)
        coefficients = cho_solve_banded((factor, False), projections)
        squares = ((design_matrix @ coefficients - targets) ** 2).sum(axis=0)
        squares += penalty * ((jerk_matrix @ coefficients) ** 2).sum(axis=0)
        complexity = 2 * np.log(factor[-1]).sum() - penalized_count * np.log(penalty)
        deviance = (row_count - UNPENALIZED_COUNT) * np.log(squares + 1e-300) + complexity
        is_better = deviance < min_deviance
        min_deviance[is_better] = deviance[is_better]
        best_coefficients[:, is_better] = coefficients[:, is_better]
    return best_coefficients


def _to_upper_bands(matrix: sparse.spmatrix) -> Array:
    """Return a symmetric matrix in the storage format of `cholesky_banded`."""
    offsets = range(SPLINE_DEGREE, -1, -1)
    return np.array([np.pad(matrix.diagonal(offset), (offset, 0)) for offset in offsets])
