"""Detects a position that is exactly constant while its joint must have been moving."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Indices
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.checks.faults import FitFault, FitFaultCode
from bpe_ros.identification.regression.windows import DEFAULT_WINDOW_CONFIG, sample_windows
from bpe_ros.robot.limits import JointLimits


@dataclass(frozen=True)
class FrozenStateConfig:
    """Thresholds of the frozen state checks. A value in rad is scaled by the joint's `unit_scale`.

    Attributes:
        min_duration_s, min_row_count: the minimum duration and number of rows of an interval of
            constant position.
        min_motion_rad: the smallest displacement that is not attributed to noise, and the margin
            around an end stop.
        min_jump_ratio: the minimum ratio of the position step that ends the interval to the steps
            that follow.
        min_velocity_travel_rad: the minimum travel that the recorded velocity implies over the
            interval.
        max_velocity_duration_s: the maximum duration over which the recorded velocity is
            integrated.
        min_commanded_travel_rad: the minimum travel that a servo's commands request over the
            interval.
        min_effort_fraction: the minimum range of the effort, as a fraction of the effort limit. A
            smaller range may not overcome friction.
        min_passive_duration_s: the minimum duration of the interval for a passive joint.
        min_passive_acceleration_rad_s2: the minimum predicted acceleration of a passive joint,
            which exceeds what bearing friction could prevent.
        passive_acceleration_quantile: the quantile over time of the predicted acceleration that is
            compared with `min_passive_acceleration_rad_s2`.
        passive_friction_factor: the multiple of the nominal friction that may hold the joint.
    """

    min_duration_s: float = 0.15
    min_row_count: int = 5
    min_motion_rad: float = 0.03
    min_jump_ratio: float = 3.0
    min_velocity_travel_rad: float = 0.06
    max_velocity_duration_s: float = 1.0
    min_commanded_travel_rad: float = 0.09
    min_effort_fraction: float = 0.1
    min_passive_duration_s: float = 1.0
    min_passive_acceleration_rad_s2: float = 2.0
    passive_acceleration_quantile: float = 0.8
    passive_friction_factor: float = 2.0


DEFAULT_FROZEN_STATE_CONFIG = FrozenStateConfig()


def check_frozen_state(
    robot: CommandedRobot,
    trajectory: Trajectory,
    config: FrozenStateConfig = DEFAULT_FROZEN_STATE_CONFIG,
) -> FitFault | None:
    """Return a fault if neither rest, friction nor an end stop explains a constant position."""
    time = trajectory.time
    for joint_index, position in enumerate(trajectory.position.T):
        start_indices = _find_constant_interval_starts(position)
        end_indices = np.append(start_indices[1:], len(position))
        is_long = end_indices - start_indices >= config.min_row_count
        is_long &= time[end_indices - 1] - time[start_indices] >= config.min_duration_s
        for rows in map(slice, start_indices[is_long], end_indices[is_long]):
            if _is_frozen(robot, trajectory, joint_index, rows, config):
                return _create_frozen_fault(trajectory, joint_index, rows)
    return None


def check_passive_joints(
    robot: CommandedRobot,
    trajectory: Trajectory,
    config: FrozenStateConfig = DEFAULT_FROZEN_STATE_CONFIG,
) -> FitFault | None:
    """Return a fault if a passive joint ends stationary despite an accelerating torque."""
    for joint_index in range(robot.driven_count, robot.joint_count):
        position = trajectory.position[:, joint_index]
        start_index = _find_constant_interval_starts(position)[-1]
        if trajectory.time[-1] - trajectory.time[start_index] < config.min_passive_duration_s:
            continue
        clearance = _compute_limit_clearance(robot.limits, joint_index, position[-1])
        if clearance < DEFAULT_WINDOW_CONFIG.end_stop_margin_rad:
            continue
        if _is_under_accelerating_torque(robot, trajectory, joint_index, config):
            return _create_frozen_fault(trajectory, joint_index, slice(start_index, None))
    return None


def _find_constant_interval_starts(position: Array) -> Indices:
    return np.flatnonzero(np.append(True, np.diff(position) != 0))


def _compute_limit_clearance(limits: JointLimits, joint_index: int, position: float) -> float:
    return min(position - limits.lower[joint_index], limits.upper[joint_index] - position)


def _create_frozen_fault(trajectory: Trajectory, joint_index: int, rows: slice) -> FitFault:
    time = trajectory.time[rows]
    return FitFault(
        FitFaultCode.FROZEN_STATE,
        f"the position of {trajectory.joint_names[joint_index]} is frozen from {time[0]:.2f} s to "
        f"{time[-1]:.2f} s, when it should move; check its driver, encoder and brake",
    )


def _is_frozen(
    robot: CommandedRobot,
    trajectory: Trajectory,
    joint_index: int,
    rows: slice,
    config: FrozenStateConfig,
) -> bool:
    position = trajectory.position[:, joint_index]
    unit_scale = robot.limits.unit_scale[joint_index]
    min_motion = config.min_motion_rad * unit_scale

    # When updates resume, the recorded position jumps to the joint's actual position.
    later_steps = abs(np.diff(position[rows.stop - 1 : rows.stop + config.min_row_count]))
    if len(later_steps) > 1:
        min_jump = max(min_motion, config.min_jump_ratio * later_steps[1:].max())
        if later_steps[0] > min_jump:
            return True

    time = trajectory.time[rows]
    duration = min(time[-1] - time[0], config.max_velocity_duration_s)
    speed = np.median(abs(trajectory.velocity[rows, joint_index]))
    if speed * duration > config.min_velocity_travel_rad * unit_scale:
        return True

    clearance = _compute_limit_clearance(robot.limits, joint_index, position[rows.start])
    if clearance < min_motion or rows.stop < len(position):
        return False
    return _is_commanded_to_move(robot, trajectory, joint_index, rows, config)


def _is_commanded_to_move(
    robot: CommandedRobot,
    trajectory: Trajectory,
    joint_index: int,
    rows: slice,
    config: FrozenStateConfig,
) -> bool:
    """Return whether the joint's commands, or else its efforts, vary enough to move the joint.

    `rows` must extend to the end of the trajectory. A signal that is partly NaN gives False.
    """
    min_effort_span = config.min_effort_fraction * robot.limits.effort[joint_index]
    commands = trajectory.command[rows, joint_index]
    if np.isnan(commands).all():
        return bool(np.ptp(trajectory.effort[rows, joint_index]) > min_effort_span)
    interface = robot.command_interface
    command_span = interface.compute_command_span(commands, trajectory.time[rows])
    if interface.has_servo:
        return bool(
            command_span > config.min_commanded_travel_rad * robot.limits.unit_scale[joint_index]
        )
    return bool(command_span > min_effort_span)


def _is_under_accelerating_torque(
    robot: CommandedRobot, trajectory: Trajectory, joint_index: int, config: FrozenStateConfig
) -> bool:
    """Return whether the joint would accelerate during the windows in which it is stationary."""
    windows = sample_windows([trajectory], robot.limits)
    is_stationary = np.ptp(windows.states.position[..., joint_index], axis=1) < 1e-9
    if not is_stationary.any():
        return False
    states = windows.states.select_windows(is_stationary)
    rigid_body = robot.rigid_body_dynamics
    efforts = rigid_body.compute_inverse_dynamics(
        states.position, states.velocity, states.acceleration
    )
    torque = (windows.sample_weights @ efforts)[:, joint_index]
    max_friction = config.passive_friction_factor * robot.nominal_dynamics.friction[joint_index]
    inertia = rigid_body.compute_mass_matrix(trajectory.position[-1])[joint_index, joint_index]
    accelerations = (abs(torque) - max_friction) / inertia
    min_acceleration = config.min_passive_acceleration_rad_s2 * robot.limits.unit_scale[joint_index]
    return bool(np.quantile(accelerations, config.passive_acceleration_quantile) > min_acceleration)
