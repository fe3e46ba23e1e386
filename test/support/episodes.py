"""Trajectories that are built without a physics backend."""

import numpy as np

from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    MOTION_DURATION,
    Trajectory,
)


def create_trajectory(task, position, velocity=None):
    """Return episodes with (..., steps + 1, joints) states, position commands and zero efforts."""
    command = position[..., 1:, : task.robot.driven_count]
    signals = {
        JOINT_POSITION: position,
        JOINT_VELOCITY: np.zeros_like(position) if velocity is None else velocity,
        COMMAND: command,
        JOINT_EFFORT: np.zeros_like(command),
    }
    return Trajectory(task.joint_names, task.time, signals)


def create_resting_trajectory(task, position):
    """Return episodes that remain at (..., joints) `position`."""
    position = np.asarray(position, float)[..., None, :]
    return create_trajectory(task, np.repeat(position, task.step_count + 1, axis=-2))


def create_tracked_trajectory(task, policy, candidates):
    """Return the episodes of a robot that tracks (J, M, n) `candidates` exactly."""
    motion = policy.bind_parameters(candidates)
    trajectory = create_trajectory(task, motion.position, motion.velocity)
    if motion.duration is None:
        return trajectory
    return trajectory.with_signals({MOTION_DURATION: motion.duration})
