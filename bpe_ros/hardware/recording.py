"""Builds the `Trajectory` of an episode from what a robot has published."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    Trajectory,
)
from bpe_ros.hardware.state_log import JointStateLog


@dataclass(frozen=True, eq=False)
class ControlStep:
    """One period of a feedback policy.

    Attributes:
        time: the control time, in s.
        position, velocity: (joints,) the state that the policy received.
        command: (driven,) the output of the limiter.
        effort: (driven,) the effort that was published with `position`.
    """

    time: float
    position: Array
    velocity: Array
    command: Array
    effort: Array


class StepRecorder:
    """Collects the steps of one episode of a feedback policy.

    Attributes:
        start_time: the robot's time at which the episode started.
    """

    def __init__(self, robot: CommandedRobot) -> None:
        self.start_time = 0.0
        self._robot = robot
        self._steps: list[ControlStep] = []

    def add_step(self, step: ControlStep) -> None:
        self._steps.append(step)

    def build_trajectory(self) -> Trajectory | None:
        """Return the steps at their measured times, or None if there are none."""
        robot = self._robot
        steps = self._steps
        if not steps:
            return None
        time = np.array([step.time for step in steps])
        position = np.array([step.position for step in steps])
        velocity = np.array([step.velocity for step in steps])
        command = np.array([step.command for step in steps])[:-1]
        published_effort = np.array([step.effort for step in steps])[1:]

        def estimate_effort() -> Array:
            if not robot.command_interface.has_servo or len(steps) == 1:
                return command
            return _compute_model_effort(robot, position, velocity)

        signals = {
            JOINT_POSITION: position,
            JOINT_VELOCITY: velocity,
            COMMAND: command,
            JOINT_EFFORT: _fill_missing_effort(published_effort, estimate_effort),
        }
        return Trajectory(joint_names=robot.joint_names, time=time - time[0], signals=signals)


def resample_state_log(
    robot: CommandedRobot, log: JointStateLog, stamps: Array, time: Array, path: Array
) -> Trajectory | None:
    """Return the part of an episode that `log` covers, or None if that is less than one step.

    Args:
        stamps: (steps + 1,) the robot's time at each of the episode's samples.
        time: (steps + 1,) the seconds from the start of the episode to each sample.
        path: (steps + 1, driven) the planned positions.
    """
    sample_count = np.count_nonzero(stamps <= log.end_stamp)
    if sample_count < 2:
        return None
    stamps = stamps[:sample_count]
    position = log.interpolate_position(stamps)
    velocity = log.interpolate_velocity(stamps)
    published_effort = log.interpolate_effort(stamps[1:])[:, : robot.driven_count]
    signals = {
        JOINT_POSITION: position,
        JOINT_VELOCITY: velocity,
        COMMAND: path[1:sample_count],
        JOINT_EFFORT: _fill_missing_effort(
            published_effort, lambda: _compute_model_effort(robot, position, velocity)
        ),
    }
    return Trajectory(joint_names=robot.joint_names, time=time[:sample_count], signals=signals)


def _fill_missing_effort(published_effort: Array, estimate_effort: Callable[[], Array]) -> Array:
    """Replace the (steps, driven) columns that are not finite or always zero by an estimate."""
    is_published = np.isfinite(published_effort).all(axis=0) & published_effort.any(axis=0)
    if is_published.all():
        return published_effort
    return np.where(is_published, published_effort, estimate_effort())


def _compute_model_effort(robot: CommandedRobot, position: Array, velocity: Array) -> Array:
    """Return the (steps, driven) inverse dynamics of (steps + 1, joints) states."""
    acceleration = np.diff(velocity, axis=0) / robot.control_period
    dynamics = robot.rigid_body_dynamics
    effort = dynamics.compute_inverse_dynamics(position[:-1], velocity[:-1], acceleration)
    return effort[:, : robot.driven_count]
