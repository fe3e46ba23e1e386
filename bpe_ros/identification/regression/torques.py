"""Samples the commanded torques or the measured torques of a recording.

Trajectories are as in `Recording`, with (steps, joints) commands and efforts that may be NaN.
"""

from collections.abc import Sequence

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import JOINT_EFFORT, Trajectory
from bpe_ros.identification.regression.windows import (
    DEFAULT_WINDOW_CONFIG,
    TorqueWindows,
    WindowConfig,
    sample_windows,
)
from bpe_ros.recordings.recording import fill_missing_commands


def has_measured_efforts(trajectories: Sequence[Trajectory]) -> bool:
    """Return whether any joint's effort was recorded."""
    return any(np.isfinite(trajectory.effort).any() for trajectory in trajectories)


def has_commands(robot: CommandedRobot, trajectories: Sequence[Trajectory]) -> bool:
    """Return whether every driven joint has commands throughout."""
    return all(
        np.isfinite(trajectory.command[:, : robot.driven_count]).all()
        for trajectory in trajectories
    )


def get_applied_commands(trajectory: Trajectory) -> Array:
    """Return (steps, joints) commands. A missing command is the measured effort, or else zero."""
    return np.nan_to_num(fill_missing_commands(trajectory))


def sample_commanded_torques(
    robot: CommandedRobot,
    trajectories: Sequence[Trajectory],
    clips_to_limits: bool = True,
    config: WindowConfig = DEFAULT_WINDOW_CONFIG,
) -> TorqueWindows:
    """Return windows of the effort commands. With servos, only passive joints have valid windows.

    Args:
        clips_to_limits: whether the driven joints' commands saturate at their effort limits.
    """
    effort_limit = np.full(robot.joint_count, np.inf)
    if clips_to_limits:
        effort_limit[: robot.driven_count] = robot.driven_limits.effort
    torque_trajectories = []
    for trajectory in trajectories:
        torque = trajectory.command.clip(-effort_limit, effort_limit)
        if robot.command_interface.has_servo:
            torque[:, : robot.driven_count] = np.nan
        torque_trajectories.append(_replace_effort(robot, trajectory, torque))
    return sample_windows(torque_trajectories, robot.limits, config)


def sample_measured_torques(
    robot: CommandedRobot,
    trajectories: Sequence[Trajectory],
    config: WindowConfig = DEFAULT_WINDOW_CONFIG,
) -> TorqueWindows:
    """Return windows of the measured efforts."""
    torque_trajectories = [
        _replace_effort(robot, trajectory, trajectory.effort) for trajectory in trajectories
    ]
    return sample_windows(torque_trajectories, robot.limits, config)


def _replace_effort(robot: CommandedRobot, trajectory: Trajectory, torque: Array) -> Trajectory:
    """Return `trajectory` with `torque` as its effort, and 0 for passive joints without inputs."""
    is_unforced = np.isnan(fill_missing_commands(trajectory)).all(axis=0) & ~robot.model.is_driven
    return trajectory.with_signals({JOINT_EFFORT: np.where(is_unforced, 0, torque)})
