"""The linear system of a dynamic movement primitive, and its inverse.

q'' = ALPHA (BETA (goal - q) - q') + FORCE_GAIN x sum(psi theta) / sum(psi), with the phase
x = exp(-ALPHA t / 3) and Gaussian kernels psi(x). Stored weights depend on these constants.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bpe_ros.core.arrays import Array

REFERENCE_DURATION_S = 0.5  # motions are integrated over this duration, and then scaled in time
ALPHA = 25.0  # the damping coefficient, in 1/s
BETA = 6.25  # the stiffness divided by the damping, in 1/s; ALPHA / 4 gives critical damping
FORCE_GAIN = 30.0
KERNEL_SIGMA_FRACTION = 0.55  # a kernel's standard deviation, divided by the kernel spacing
MIN_INTEGRATION_STEP_COUNT = 250
JERK_ERROR_WEIGHT = 1e-4  # relative to a position error, for a motion of unit duration


@dataclass(frozen=True, eq=False)
class UnitResponses:
    """The motion due to a unit value of each weight and, in the last column, of the goal.

    Attributes:
        position, velocity: (steps + 1, kernels + 1) the responses over `REFERENCE_DURATION_S`.
    """

    position: Array
    velocity: Array


@lru_cache(maxsize=8)
def compute_unit_responses(step_count: int, kernel_count: int) -> UnitResponses:
    substep_count = math.ceil(MIN_INTEGRATION_STEP_COUNT / step_count)
    dt = REFERENCE_DURATION_S / (step_count * substep_count)
    phase = np.exp(-ALPHA / 3 * dt * np.arange(step_count * substep_count))[:, None]
    centers = np.exp(-ALPHA / 3 * np.linspace(0, REFERENCE_DURATION_S, kernel_count))
    spacings = -np.diff(centers)
    sigmas = KERNEL_SIGMA_FRACTION * np.append(spacings, spacings[-1])
    psi = np.exp(-0.5 * ((phase - centers) / sigmas) ** 2)
    kernel_forces = FORCE_GAIN * phase * psi / psi.sum(axis=1, keepdims=True)
    forces = np.column_stack([kernel_forces, np.full(len(phase), ALPHA * BETA)])

    position = np.zeros((len(forces) + 1, kernel_count + 1))
    velocity = np.zeros_like(position)
    for step, force in enumerate(forces):
        acceleration = force - ALPHA * (BETA * position[step] + velocity[step])
        velocity[step + 1] = velocity[step] + dt * acceleration
        position[step + 1] = position[step] + dt * velocity[step + 1]
    return UnitResponses(
        position=position[::substep_count].copy(), velocity=velocity[::substep_count].copy()
    )


def solve_weights(forced_paths: Array, kernel_count: int) -> Array:
    """Return the (kernels, N) weights whose forced responses are (steps + 1, N) `forced_paths`.

    The least-squares fit uses a time grid that is fine enough to determine every weight, so the
    motion is smooth between steps.
    """
    step_count = len(forced_paths) - 1
    min_step_count = max(MIN_INTEGRATION_STEP_COUNT, 2 * kernel_count)
    fine_step_count = step_count * math.ceil(min_step_count / step_count)
    phase = np.linspace(0, 1, step_count + 1)
    fine_paths = resample_rows(forced_paths, phase, np.linspace(0, 1, fine_step_count + 1))
    return _invert_position_responses(fine_step_count, kernel_count) @ fine_paths


def solve_smooth_weights(forced_paths: Array, kernel_count: int) -> Array:
    """Like `solve_weights`, but fit the jerk too, which would ripple between the kernels."""
    step_count = len(forced_paths) - 1
    if step_count <= 2 * kernel_count:  # the steps do not resolve the ripple
        return solve_weights(forced_paths, kernel_count)
    return _invert_jerk_responses(step_count, kernel_count) @ _append_weighted_jerk(forced_paths)


def resample_rows(rows: Array, times: Array, new_times: Array) -> Array:
    """Interpolate `rows` from `times` to `new_times` with a cubic spline."""
    if np.array_equal(times, new_times):
        return rows
    from scipy.interpolate import CubicSpline

    unique_times, indices = np.unique(times, return_index=True)
    return np.asarray(CubicSpline(unique_times, rows[indices])(new_times), float)


@lru_cache(maxsize=8)
def _invert_position_responses(step_count: int, kernel_count: int) -> Array:
    weight_responses = compute_unit_responses(step_count, kernel_count).position[:, :-1]
    return np.asarray(np.linalg.pinv(weight_responses), float)


@lru_cache(maxsize=8)
def _invert_jerk_responses(step_count: int, kernel_count: int) -> Array:
    weight_responses = compute_unit_responses(step_count, kernel_count).position[:, :-1]
    return np.asarray(np.linalg.pinv(_append_weighted_jerk(weight_responses)), float)


def _append_weighted_jerk(paths: Array) -> Array:
    """Append the jerk to the rows of (steps + 1, N) `paths`, which start and end at rest."""
    padded_paths = np.pad(paths, ((2, 2), (0, 0)), mode="edge")
    jerk = np.diff(padded_paths, 3, axis=0) * (len(paths) - 1) ** 3
    return np.vstack([paths, JERK_ERROR_WEIGHT * jerk])
