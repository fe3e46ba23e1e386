"""Initial PD gains of low bandwidth, which are stable along the path from home to a target."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError

# The fraction of the allowed sag that is added to the travel distance, to avoid a division by zero.
MIN_TRAVEL_SAG_FRACTION = 0.1


@dataclass(frozen=True)
class GainDesignConfig:
    """Parameters of `design_pd_gains`. A value in rad is multiplied by each joint's `unit_scale`.

    Attributes:
        bandwidth_rad_s: the closed-loop bandwidth, which is low so that early episodes are slow.
        max_bandwidth_per_period: the largest bandwidth, in rad per control period.
        max_sag_rad, min_sag_rad: the bounds on the steady-state error allowed under gravity.
        load_error_fraction: the assumed relative error of the URDF's gravity torque.
        max_damping_per_period: the largest kd * period / inertia. A higher value would oscillate
            with delayed commands.
        speed_fraction: the speed of the motion to the target, as a fraction of the speed limit.
        unstable_stiffness_factor: the smallest ratio of kp to gravity's negative stiffness.
        path_sample_count: the number of configurations that are sampled from home to the target.
        margin_offset_rad: the offset that keeps the distance to a position limit nonzero.
    """

    bandwidth_rad_s: float = 3.0
    max_bandwidth_per_period: float = 0.1
    max_sag_rad: float = 0.2
    min_sag_rad: float = 0.02
    load_error_fraction: float = 0.2
    max_damping_per_period: float = 0.25
    speed_fraction: float = 0.4
    unstable_stiffness_factor: float = 1.5
    path_sample_count: int = 9
    margin_offset_rad: float = 0.01


DEFAULT_GAIN_CONFIG = GainDesignConfig()


def design_pd_gains(
    robot: CommandedRobot, target: Array, config: GainDesignConfig = DEFAULT_GAIN_CONFIG
) -> tuple[Array, Array]:
    """Return the (driven,) gains kp and kd that move the robot to a (joints,) `target`.

    The gains assume a constant feedforward effort that holds the robot at home.

    Raises:
        BpeError: if the gravity torque at home exceeds a joint's effort limit.
    """
    driven_count = robot.driven_count
    limits = robot.driven_limits
    period = robot.control_period
    friction = robot.nominal_dynamics.friction[:driven_count]
    damping = robot.nominal_dynamics.damping[:driven_count]
    path = _analyze_path(robot, target, config)
    distance = abs(target - robot.home)[:driven_count]
    speed = config.speed_fraction * limits.speed
    bandwidth = min(config.bandwidth_rad_s, config.max_bandwidth_per_period / period)
    max_kd = config.max_damping_per_period * path.min_inertia / period + damping / 2

    # The stiffness that holds the load, as far as the speed limit and the control rate allow.
    disturbance = path.uncompensated_load + friction
    limit_distance = compute_limit_distance(robot, target, config)
    sag = np.minimum(config.max_sag_rad * limits.unit_scale, limit_distance / 2)
    sag = sag.clip(config.min_sag_rad * limits.unit_scale)
    speed_limited_kp = ((max_kd + damping) * speed + 2 * friction) / (distance + sag)
    rate_limited_kp = config.max_bandwidth_per_period * (max_kd + damping) / period
    rate_limited_kp += friction / (distance + MIN_TRAVEL_SAG_FRACTION * sag)
    holding_kp = np.minimum(np.minimum(disturbance / sag, speed_limited_kp), rate_limited_kp)
    holding_kp = np.maximum(holding_kp, config.unstable_stiffness_factor * path.unstable_stiffness)
    kp = np.maximum(path.min_inertia * bandwidth**2 + damping * bandwidth / 2, holding_kp)

    critical_kd = 2 * np.sqrt(kp * path.max_inertia)
    speed_limiting_kd = (kp * distance + disturbance) / speed - damping
    kd = np.minimum(np.maximum(critical_kd, speed_limiting_kd), max_kd)
    max_kp = (kd + damping) * speed / (distance + 1e-9)  # avoids a division by zero
    return np.maximum(np.minimum(kp, max_kp), holding_kp), kd


def compute_limit_distance(
    robot: CommandedRobot, position: Array, config: GainDesignConfig = DEFAULT_GAIN_CONFIG
) -> Array:
    """Return the (driven,) distance from a (joints,) `position` to the nearer position limit."""
    distance = np.minimum(position - robot.limits.lower, robot.limits.upper - position)
    offset = config.margin_offset_rad * robot.driven_limits.unit_scale
    return distance[: robot.driven_count] + offset


@dataclass(frozen=True, eq=False)
class _PathExtrema:
    """The (driven,) worst cases along a straight path in joint space.

    Attributes:
        min_inertia: the smallest inertia of each joint, with the other joints free.
        max_inertia: the largest inertia of each joint, with the other joints locked.
        unstable_stiffness: the largest negative stiffness of gravity.
        uncompensated_load: the gravity torque that the feedforward effort does not cancel.
    """

    min_inertia: Array
    max_inertia: Array
    unstable_stiffness: Array
    uncompensated_load: Array


def _analyze_path(robot: CommandedRobot, target: Array, config: GainDesignConfig) -> _PathExtrema:
    driven_count = robot.driven_count
    dynamics = robot.rigid_body_dynamics
    positions = np.linspace(robot.home, target, config.path_sample_count)
    mass_matrices = dynamics.compute_mass_matrix(positions)
    loads = dynamics.compute_gravity_torque(positions)[:, :driven_count]
    _validate_home_load(robot, loads[0])
    inertias = [dynamics.compute_effective_inertia(position) for position in positions]
    stiffnesses = [dynamics.compute_gravity_stiffness(q).diagonal() for q in positions]
    load_change = abs(loads - loads[0]).max(axis=0)
    return _PathExtrema(
        min_inertia=np.min(inertias, axis=0)[:driven_count],
        max_inertia=np.diagonal(mass_matrices, axis1=1, axis2=2).max(axis=0)[:driven_count],
        unstable_stiffness=-np.min(stiffnesses, axis=0)[:driven_count],
        uncompensated_load=load_change + config.load_error_fraction * abs(loads).max(axis=0),
    )


def _validate_home_load(robot: CommandedRobot, load: Array) -> None:
    limits = robot.driven_limits
    max_load = limits.effort + robot.nominal_dynamics.friction[: robot.driven_count]
    overloaded_indices = np.flatnonzero((abs(load) > max_load) & ~limits.is_continuous)
    if overloaded_indices.size:
        index = overloaded_indices[0]
        raise BpeError(
            f"gravity pulls {limits.names[index]} from home with an effort of "
            f"{abs(load[index]):.3g}, over its effort limit of {limits.effort[index]:.3g}"
        )
