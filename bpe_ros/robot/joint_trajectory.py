"""Joint trajectories for a robot's trajectory controller."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.robot.limits import JointLimits
from bpe_ros.robot.s_curve import MIN_JERK_WIDTHS, compute_s_curve


@dataclass(frozen=True)
class JointTrajectoryConfig:
    """How joint trajectories are generated.

    Attributes:
        max_slice_point_count: the maximum number of points that are sent to the safety monitor and
            checked at once, so that it remains responsive.
        max_slice_value_count: the maximum of those points times the number of joints.
        max_request_travel_rad: the total travel of all joints after which a slice is split for
            the safety monitor. Checking detailed meshes takes about 10 ms for each radian.
        linear_point_count: the number of points in a linear trajectory. One more than a multiple
            of 4 puts a point on every change in the jerk of an S-curve.
        min_linear_duration_s: the minimum duration of a linear trajectory.
        linear_acceleration_fraction: the fraction of the acceleration limit that a linear
            trajectory may use.
    """

    max_slice_point_count: int = 500
    max_slice_value_count: int = 2600
    max_request_travel_rad: float = 2.0
    linear_point_count: int = 21
    min_linear_duration_s: float = 0.5
    linear_acceleration_fraction: float = 0.95


DEFAULT_TRAJECTORY_CONFIG = JointTrajectoryConfig()


@dataclass(frozen=True, eq=False)
class JointTrajectory:
    """Waypoints, which a controller joins by cubic splines.

    Attributes:
        time: (points,) the time from the start, in s.
        position: (points, joints) the joint positions, in rad or m.
        velocity: (points, joints) the joint velocities, in rad/s or m/s.
    """

    time: Array
    position: Array
    velocity: Array

    @property
    def has_several_slices(self) -> bool:
        return len(self.list_slices()) > 1

    def list_slices(self, config: JointTrajectoryConfig = DEFAULT_TRAJECTORY_CONFIG) -> list[slice]:
        """Return the consecutive ranges of points in which the trajectory is sent and checked."""
        point_count, joint_count = self.position.shape
        size = min(config.max_slice_point_count, config.max_slice_value_count // joint_count)
        return [
            slice(start, min(start + size, point_count)) for start in range(0, point_count, size)
        ]

    def list_request_slices(
        self, config: JointTrajectoryConfig = DEFAULT_TRAJECTORY_CONFIG
    ) -> list[slice]:
        """Return `list_slices`, split further so that a check for collisions remains short."""
        travel = np.cumsum(abs(np.diff(self.position, axis=0)).sum(axis=1))
        # The first slice keeps at least two points, since a check needs a segment.
        is_split = np.diff(travel // config.max_request_travel_rad) > 0
        starts = {rows.start for rows in self.list_slices(config)}
        starts.update((np.flatnonzero(is_split) + 2).tolist())
        boundaries = [*sorted(starts), len(self.time)]
        return [slice(start, stop) for start, stop in itertools.pairwise(boundaries)]

    def select_points(self, rows: slice) -> "JointTrajectory":
        """Return views of the points at `rows`."""
        return JointTrajectory(self.time[rows], self.position[rows], self.velocity[rows])

    def interpolate_position(self, time: float | Array) -> Array:
        """Return the (..., joints) positions at (...) `time`, by linear interpolation."""
        return self._interpolate_columns(self.position, time)

    def interpolate_velocity(self, time: float | Array) -> Array:
        """Return the (..., joints) velocities at (...) `time`, by linear interpolation."""
        return self._interpolate_columns(self.velocity, time)

    def _interpolate_columns(self, values: Array, time: float | Array) -> Array:
        return np.stack([np.interp(time, self.time, column) for column in values.T], axis=-1)


def create_spline_trajectory(path: Array, period: float, limits: JointLimits) -> JointTrajectory:
    """Return a trajectory that follows `path` from rest, and then brakes.

    The trajectory is the quadratic B-spline of `path`, so it does not exceed the range, speed or
    acceleration of `path`. It lags `path` by `compute_spline_delay`.

    Args:
        path: (steps + 1, joints) positions.
        period: the time between two samples, in s.
        limits: the limits of the joints in `path`, which determine the braking time.
    """
    path = _append_smooth_braking(path, period, limits)
    step_count = len(path) - 1
    previous_path = np.vstack([path[:1], path[:-1]])
    position = (previous_path + path) / 2
    velocity = (path - previous_path) / period
    braking_time = _compute_braking_time(velocity[-1], period, limits)
    end_time = period * step_count + braking_time
    end_position = position[-1] + velocity[-1] * braking_time / 2
    return JointTrajectory(
        time=np.append(period * np.arange(step_count + 1), end_time),
        position=np.vstack([position, end_position]),
        velocity=np.vstack([velocity, 0 * velocity[-1]]),
    )


def _compute_braking_time(velocity: Array, period: float, limits: JointLimits) -> float:
    return max(period, float(limits.compute_braking_time(velocity).max()))


def _append_smooth_braking(path: Array, period: float, limits: JointLimits) -> Array:
    """Extend `path` to rest, if a constant deceleration would exceed a jerk limit."""
    velocity = (path[-1] - path[-2]) / period
    braking_time = _compute_braking_time(velocity, period, limits)
    max_jerk = limits.config.braking_fraction * limits.jerk
    if not np.isfinite(velocity).all() or (abs(velocity) / braking_time / period <= max_jerk).all():
        return path
    # The velocity follows a cubic, which peaks at 1.5 velocity / duration in acceleration, and at
    # 6 velocity / duration² in jerk. A speed over its limit is refused in any case.
    speed = np.minimum(abs(velocity), limits.speed)
    acceleration_time = 1.5 * _compute_braking_time(speed, period, limits)
    duration = max(acceleration_time, np.sqrt(6 * speed / max_jerk).max())
    phase = np.linspace(0, 1, math.ceil(duration / period) + 1)[1:, None]
    braking_velocity = velocity * (1 - phase**2 * (3 - 2 * phase))
    return np.vstack([path, path[-1] + period * np.cumsum(braking_velocity, axis=0)])


def compute_spline_delay(trajectory: JointTrajectory) -> float:
    """Return the seconds by which a result of `create_spline_trajectory` lags its path."""
    return float(trajectory.time[1]) / 2


def create_linear_trajectory(
    start: Array,
    displacement: Array,
    max_speed: Array,
    limits: JointLimits,
    config: JointTrajectoryConfig = DEFAULT_TRAJECTORY_CONFIG,
) -> JointTrajectory:
    """Return a motion from rest to rest along a line in joint space. Arrays are (joints,).

    The motion is one cubic, or an S-curve if a joint has a jerk limit.
    """
    if np.isfinite(limits.jerk).any():
        return _create_s_curve_trajectory(start, displacement, max_speed, limits, config)
    travel_time = compute_travel_time(displacement, max_speed, limits, config)
    duration = max(config.min_linear_duration_s, travel_time)
    phase = np.linspace(0, 1, config.linear_point_count)[:, None]
    return JointTrajectory(
        time=duration * phase[:, 0],
        position=start + displacement * phase**2 * (3 - 2 * phase),
        velocity=displacement * 6 * phase * (1 - phase) / duration,
    )


def _create_s_curve_trajectory(
    start: Array,
    displacement: Array,
    max_speed: Array,
    limits: JointLimits,
    config: JointTrajectoryConfig,
) -> JointTrajectory:
    bounds = np.array([max_speed, _compute_linear_acceleration(limits, config), limits.jerk])
    peaks = abs(displacement) / np.cumprod(MIN_JERK_WIDTHS)[:, None]  # for a duration of 1 s
    derivative_orders = np.array([[1], [2], [3]])
    travel_time = ((peaks / bounds) ** (1 / derivative_orders)).max()
    duration = max(config.min_linear_duration_s, travel_time)
    phase = np.linspace(0, 1, config.linear_point_count)[:, None]
    return JointTrajectory(
        time=duration * phase[:, 0],
        position=start + displacement * compute_s_curve(phase, MIN_JERK_WIDTHS),
        velocity=displacement * compute_s_curve(phase, MIN_JERK_WIDTHS, 1) / duration,
    )


def _compute_linear_acceleration(limits: JointLimits, config: JointTrajectoryConfig) -> Array:
    return np.minimum(
        config.linear_acceleration_fraction * limits.acceleration, limits.default_acceleration
    )


def compute_travel_time(
    displacement: Array,
    max_speed: Array,
    limits: JointLimits,
    config: JointTrajectoryConfig = DEFAULT_TRAJECTORY_CONFIG,
) -> float:
    """Return the seconds that a cubic from rest to rest needs for a (joints,) `displacement`.

    The cubic respects `max_speed`, the default acceleration, and the acceleration and jerk limits.
    """
    max_acceleration = _compute_linear_acceleration(limits, config)
    distance = abs(displacement)
    # The cubic peaks at 1.5 distance / duration in speed, and 6 distance / duration² in
    # acceleration.
    speed_time = 1.5 * distance / max_speed
    acceleration_time = np.sqrt(6 * distance / max_acceleration)
    # The initial acceleration is reached within one interval between waypoints.
    jerk_time = np.cbrt(6 * distance * (config.linear_point_count - 1) / limits.jerk)
    return float(np.max([speed_time, acceleration_time, jerk_time]))


def compute_jerk(acceleration: Array, interval: float) -> Array:
    """Return the (..., intervals + 1, joints) jerk of a motion that starts and ends at rest.

    `acceleration` is the (..., intervals, joints) mean over each `interval` seconds.
    """
    return np.diff(acceleration, axis=-2, prepend=0, append=0) / interval
