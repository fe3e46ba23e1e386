"""The check of a joint trajectory against limits, which simulation and the safety monitor share."""

from collections.abc import Callable

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.robot.joint_trajectory import JointTrajectory, compute_jerk
from bpe_ros.robot.limits import JointLimits

ROUNDING_TOLERANCE = 1e-6
VIOLATION_CONTEXT = "the trajectory violates a limit"

# The fault code of each magnitude field of `JointLimits`.
MAGNITUDE_FAULT_CODES = {
    "speed": FaultCode.SPEED_LIMIT,
    "acceleration": FaultCode.ACCELERATION_LIMIT,
    "effort": FaultCode.EFFORT_LIMIT,
    "jerk": FaultCode.JERK_LIMIT,
}

InverseDynamics = Callable[[Array, Array, Array], Array]
"""Returns the efforts for (..., joints) positions, velocities and accelerations."""


def check_trajectory_limits(
    trajectory: JointTrajectory,
    limits: JointLimits,
    compute_efforts: InverseDynamics,
    is_start: bool = True,
    is_end: bool = True,
) -> Fault | None:
    """Return a fault if `trajectory` is malformed or exceeds a limit at or between its points.

    The tolerances for measurement noise do not apply.

    Args:
        is_start, is_end: whether the first and the last point are those of the whole motion, at
            which the robot must rest.
    """
    fault = _check_structure(trajectory, is_start, is_end)
    if fault is not None:
        return fault
    segments = _CubicSegments(trajectory)
    fault = (
        _check_position(segments.compute_position_extrema(), limits)
        or _check_magnitude("speed", segments.compute_velocity_extrema(), limits)
        or _check_magnitude("acceleration", segments.compute_acceleration_extrema(), limits)
        or _check_magnitude("effort", segments.compute_mean_efforts(compute_efforts), limits)
        or _check_magnitude("jerk", segments.compute_mean_jerk(is_start, is_end), limits)
    )
    if fault is None:
        return None
    return fault.with_context(VIOLATION_CONTEXT)


class _CubicSegments:
    """The cubic polynomials between the points of a trajectory. Arrays are (segments, joints)."""

    def __init__(self, trajectory: JointTrajectory) -> None:
        self._trajectory = trajectory
        duration = np.diff(trajectory.time)[:, None]
        start_velocity = trajectory.velocity[:-1]
        end_velocity = trajectory.velocity[1:]
        slope = np.diff(trajectory.position, axis=0) / duration
        self._duration = duration
        self._start_position = trajectory.position[:-1]
        self._start_velocity = start_velocity
        self._start_acceleration = (6 * slope - 4 * start_velocity - 2 * end_velocity) / duration
        self._end_acceleration = (2 * start_velocity + 4 * end_velocity - 6 * slope) / duration
        self._mean_acceleration = (end_velocity - start_velocity) / duration
        self._jerk = (self._end_acceleration - self._start_acceleration) / duration

    def compute_position_extrema(self) -> Array:
        """Return the positions at the points, and near each zero of the velocity."""
        time = self._find_zero_crossing(self._start_velocity, self._mean_acceleration)
        velocity_change = time * (self._start_acceleration / 2 + time * self._jerk / 6)
        interior_position = self._start_position + time * (self._start_velocity + velocity_change)
        return np.vstack([self._trajectory.position, interior_position])

    def compute_velocity_extrema(self) -> Array:
        """Return the velocities at the points, and at each zero of the acceleration."""
        time = self._find_zero_crossing(self._start_acceleration, self._jerk)
        velocity_change = time * (self._start_acceleration + time * self._jerk / 2)
        return np.vstack([self._trajectory.velocity, self._start_velocity + velocity_change])

    def compute_acceleration_extrema(self) -> Array:
        return np.vstack([self._start_acceleration, self._end_acceleration])

    def compute_mean_efforts(self, compute_efforts: InverseDynamics) -> Array:
        return compute_efforts(self._start_position, self._start_velocity, self._mean_acceleration)

    def compute_mean_jerk(self, is_start: bool, is_end: bool) -> Array:
        jerk = compute_jerk(self._mean_acceleration, self._duration.min())
        if not is_start:
            jerk[0] = 0
        if not is_end:
            jerk[-1] = 0
        return jerk

    def _find_zero_crossing(self, initial_value: Array, slope: Array) -> Array:
        """Return the time within each segment at which a linear function is nearest to zero."""
        nonzero_slope = np.where(slope, slope, np.inf)  # a constant function gives the time 0
        return np.clip(-initial_value / nonzero_slope, 0, self._duration)


def _check_structure(trajectory: JointTrajectory, is_start: bool, is_end: bool) -> Fault | None:
    arrays = (trajectory.time, trajectory.position, trajectory.velocity)
    is_finite = all(np.isfinite(array).all() for array in arrays)
    if not is_finite or (np.diff(trajectory.time) <= 0).any():
        message = "the trajectory is not finite, or its times do not increase"
        return Fault(FaultCode.INVALID_TRAJECTORY, message)
    if (is_start and trajectory.velocity[0].any()) or (is_end and trajectory.velocity[-1].any()):
        return Fault(FaultCode.INVALID_TRAJECTORY, "the trajectory does not start and end at rest")
    return None


def _check_position(position: Array, limits: JointLimits) -> Fault | None:
    excess = abs(position - np.clip(position, limits.lower, limits.upper))
    violations = np.argwhere(excess > ROUNDING_TOLERANCE)
    if not len(violations):
        return None
    row, joint_index = violations[0]
    return limits.create_position_fault(joint_index, position[row, joint_index])


def _check_magnitude(field_name: str, joint_samples: Array, limits: JointLimits) -> Fault | None:
    """Compare (samples, joints) `joint_samples` with the named field of `limits`."""
    peak = abs(joint_samples).max(axis=0)
    limit = getattr(limits, field_name)
    joint_indices = np.flatnonzero(peak > limit * (1 + ROUNDING_TOLERANCE))
    if not len(joint_indices):
        return None
    index = joint_indices[0]
    return Fault(
        MAGNITUDE_FAULT_CODES[field_name],
        f"{limits.names[index]} needs {field_name} {peak[index]:.4g}, "
        f"over its limit of {limit[index]:.4g}",
    )
