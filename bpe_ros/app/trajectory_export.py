"""Formats an open-loop motion as a `JointTrajectory` in YAML, or as a CSV table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import yaml

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.episode_csv import format_csv
from bpe_ros.robot.joint_trajectory import JointTrajectory, create_spline_trajectory
from bpe_ros.robot.limits import JointLimits
from bpe_ros.robot.rest import find_end_index, trim_final_rest
from bpe_ros.storage.controller import Controller
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import Problem

NANOSECONDS_PER_SECOND = 10**9
MIN_INTERVAL_FRACTION = 0.01  # of a period; a shorter quintic would amplify rounding errors
CSV_DIGIT_COUNT = 15  # with fewer, rounding would dominate the jerk of the positions at 1 kHz


@dataclass(frozen=True, eq=False)
class _MotionPoints:
    """(points,) times in s, and the (points, driven) states at those times."""

    time: Array
    position: Array
    velocity: Array
    acceleration: Array


def format_joint_trajectory(controller: Controller, problem: Problem) -> str:
    """Return the motion as a `trajectory_msgs/JointTrajectory` in YAML."""
    robot = problem.robot_task.robot
    path = trim_final_rest(controller.trajectory())
    trajectory = create_spline_trajectory(path, robot.control_period, robot.driven_limits)
    fault = robot.check_trajectory(trajectory)
    if fault is not None:  # a periodic policy relies on the limiter, which this format bypasses
        raise BpeError(f"the controller cannot be sent as one trajectory: {fault}")
    points = _compute_moving_average(trajectory, robot.control_period)
    message_points = [
        {
            "positions": points.position[index].tolist(),
            "velocities": points.velocity[index].tolist(),
            "accelerations": points.acceleration[index].tolist(),
            "time_from_start": _convert_to_duration(time),
        }
        for index, time in enumerate(points.time.tolist())
    ]
    message = {"joint_names": list(robot.driven_limits.names), "points": message_points}
    return yaml.safe_dump(message, sort_keys=False, default_flow_style=None, allow_unicode=True)


def format_motion_table(controller: Controller, problem: Problem) -> str:
    """Return the positions that a deployment would send, and their derivatives, as CSV."""
    robot = problem.robot_task.robot
    if robot.command_interface.is_streamed:  # such commands pass through the limiter
        with create_simulator(problem) as simulator:
            episode = simulator.run_nominal_episode(problem.attach_inputs(controller.solution))
        # The final time has no command, so the last command is repeated.
        path = np.vstack([episode.command, episode.command[-1]])
        row_count = len(path)
    else:
        path = controller.trajectory()
        row_count = max(find_end_index(path) + 1, 2)
    points = _differentiate_path(path, robot.control_period, robot.driven_limits)
    if row_count < len(path):
        points.velocity[row_count - 1] = 0  # the robot rests from the last row on
    names = robot.driven_limits.names
    headings = [
        "time",
        *names,
        *(f"{name}/velocity" for name in names),
        *(f"{name}/acceleration" for name in names),
    ]
    rows = np.column_stack([points.time, points.position, points.velocity, points.acceleration])
    return format_csv(headings, rows[:row_count].tolist(), CSV_DIGIT_COUNT)


def _compute_moving_average(trajectory: JointTrajectory, period: float) -> _MotionPoints:
    """Return the mean over the last `period` s of a result of `create_spline_trajectory`.

    That trajectory is piecewise quadratic. Its acceleration has steps, which a controller's
    quintics would overshoot. Its mean is piecewise cubic with a continuous acceleration, so the
    quintics reproduce it, and it has no greater range, speed, acceleration or jerk.
    """
    from scipy.interpolate import CubicHermiteSpline  # a slow import

    knots = trajectory.time
    if not trajectory.velocity[-2].any():  # the final braking only holds the position
        knots = knots[:-1]
    time = np.sort(np.append(knots, knots + period))
    time = time[np.diff(time, append=np.inf) > MIN_INTERVAL_FRACTION * period]
    # Each window lies within one quadratic, whose mean follows from the states at its two ends.
    window = np.clip([time - period, time], 0, knots[-1])
    spline = CubicHermiteSpline(trajectory.time, trajectory.position, trajectory.velocity)
    start_position, end_position = spline(window)
    start_velocity, end_velocity = trajectory.interpolate_velocity(window)
    acceleration = (end_velocity - start_velocity) / period
    velocity = (start_velocity + end_velocity) / 2
    position = (start_position + end_position) / 2 - acceleration * period**2 / 12
    velocity[[0, -1]] = 0
    acceleration[[0, -1]] = 0
    rounded_time = np.round(time * NANOSECONDS_PER_SECOND) / NANOSECONDS_PER_SECOND
    time_error = (rounded_time - time)[:, None]
    return _MotionPoints(
        time=rounded_time,
        position=position + time_error * velocity,
        velocity=velocity + time_error * acceleration,
        acceleration=acceleration,
    )


def _differentiate_path(path: Array, period: float, limits: JointLimits) -> _MotionPoints:
    """Return the central differences of a (steps + 1, driven) `path` that starts at rest."""
    step_velocity = np.diff(path, axis=0, prepend=path[:1], append=path[-1:]) / period
    is_ending_at_speed = limits.compute_braking_time(step_velocity[-2]).max() > period
    if is_ending_at_speed:
        step_velocity[-1] = step_velocity[-2]
    velocity = (step_velocity[:-1] + step_velocity[1:]) / 2
    velocity[0] = 0
    if not is_ending_at_speed:
        velocity[-1] = 0
    return _MotionPoints(
        time=period * np.arange(len(path), dtype=float),
        position=path,
        velocity=velocity,
        acceleration=np.diff(step_velocity, axis=0) / period,
    )


def _convert_to_duration(time: float) -> dict[str, int]:
    """Return the fields of a `builtin_interfaces/Duration` of `time` seconds."""
    seconds, nanoseconds = divmod(round(time * NANOSECONDS_PER_SECOND), NANOSECONDS_PER_SECOND)
    return {"sec": seconds, "nanosec": nanoseconds}


TRAJECTORY_FORMATTERS: dict[str, Callable[[Controller, Problem], str]] = {
    ".yaml": format_joint_trajectory,
    ".yml": format_joint_trajectory,
    ".csv": format_motion_table,
}
