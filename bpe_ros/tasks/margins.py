"""Computes the smallest normalized margin of planned motions to their limits and obstacles."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.policies.base import TrajectoryPolicy
from bpe_ros.robot.joint_trajectory import compute_jerk, create_spline_trajectory


@dataclass(frozen=True)
class MarginConfig:
    """Constants of `compute_limit_margins`.

    Attributes:
        usable_fraction: the fraction of a limit at which the margin is zero. It is below 1 because
            the trajectory check samples a motion differently.
        clearance_m: the distance to keep from any collision.
        max_clearance_margin_m: the distance beyond `clearance_m` at which measurement stops.
        clearance_scale_m: the distance that corresponds to a margin of 1.
    """

    usable_fraction: float = 0.99
    clearance_m: float = 0.005
    max_clearance_margin_m: float = 0.005
    clearance_scale_m: float = 0.05


DEFAULT_MARGIN_CONFIG = MarginConfig()


def compute_limit_margins(
    robot: CommandedRobot,
    policy: TrajectoryPolicy,
    candidates: Array,
    config: MarginConfig = DEFAULT_MARGIN_CONFIG,
) -> Array:
    """Return the (N,) smallest remaining fraction of any limit, for (N, n) `candidates`."""
    limits = robot.driven_limits
    driven_count = robot.driven_count
    period = robot.control_period
    driven_position = policy.bind_parameters(candidates[:, None]).position  # one member each
    position = robot.append_passive_positions(driven_position)
    velocity = np.zeros(position[:, 1:].shape)
    velocity[..., :driven_count] = np.diff(driven_position, axis=1) / period
    acceleration = np.diff(velocity, axis=1, prepend=0) / period
    effort = robot.rigid_body_dynamics.compute_inverse_dynamics(
        position[:, :-1], velocity - acceleration * period, acceleration
    )

    def compute_margin(signal: Array, limit: Array) -> Array:
        return config.usable_fraction - abs(signal[..., :driven_count]).max(axis=1) / limit

    margins = [
        compute_margin(velocity, limits.speed),
        compute_margin(acceleration, limits.acceleration),
        compute_margin(effort, limits.effort),
        (driven_position.min(axis=1) - limits.lower) / limits.unit_scale,
        (limits.upper - driven_position.max(axis=1)) / limits.unit_scale,
    ]
    if np.isfinite(limits.jerk).any():
        peak_jerk = np.array(
            [abs(_compute_jerk(robot, path)).max(axis=0) for path in driven_position]
        )
        margins.append(config.usable_fraction - peak_jerk / limits.jerk)
    if robot.corridor is not None:
        peak_deviation = robot.corridor.compute_deviation(position).max(axis=1, keepdims=True)
        margins.append(config.usable_fraction - peak_deviation / robot.corridor.radius_m)
    if robot.scene.can_collide:
        clearance_margins = robot.scene.collision_checker.compute_margins(
            position, config.clearance_m, config.max_clearance_margin_m
        )
        margins.append(clearance_margins[:, None] / config.clearance_scale_m)
    return np.hstack(margins).min(axis=1)


def _compute_jerk(robot: CommandedRobot, path: Array) -> Array:
    """Return the jerk of a (steps + 1, driven) `path`, including the braking that follows it."""
    trajectory = create_spline_trajectory(path, robot.control_period, robot.driven_limits)
    intervals = np.diff(trajectory.time)
    return compute_jerk(np.diff(trajectory.velocity, axis=0) / intervals[:, None], intervals.min())
