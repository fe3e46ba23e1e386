"""Estimates how long a run on a robot takes, by simulating its resets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bpe_ros.commands.base import CommandedRobot, StreamedInterface
from bpe_ros.commands.homing import compute_homing_speed
from bpe_ros.commands.limiter import create_limiter_bounds
from bpe_ros.commands.settling import SettlingDetector
from bpe_ros.commands.state import REST_DURATION_S
from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import Solution
from bpe_ros.hardware.executor import DEFAULT_EXECUTOR_CONFIG
from bpe_ros.hardware.wiring import create_wiring
from bpe_ros.robot.joint_trajectory import create_linear_trajectory
from bpe_ros.settings import Settings
from bpe_ros.simulation.backends import create_backend
from bpe_ros.simulation.backends.base import BatchConditions
from bpe_ros.simulation.dynamics_model import DynamicsModel
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.tasks.robot import RobotTask

EPISODE_OVERHEAD_S = 1.0  # for stopping the robot, and for verifying its response
MAX_DISPLAYED_MINUTES = 90  # a longer duration is displayed in hours

_HomingLaw = Callable[[float, Array, Array], list[Array]]
"""Maps the time and the (joints,) position and velocity to the channels of the drives' input."""


@dataclass(frozen=True)
class DurationEstimate:
    """The duration of one episode on a robot, and the time between two episodes, in seconds."""

    episode_time: float
    reset_time: float


def format_duration_notice(
    task: RobotTask,
    dynamics_model: DynamicsModel,
    solution: Solution[Any],
    settings: Settings,
    episode_count: int,
) -> str:
    """Return a notice with the duration of `episode_count` episodes on the robot."""
    estimate = estimate_durations(task, dynamics_model, solution, settings)
    minutes = episode_count * (estimate.episode_time + estimate.reset_time) / 60
    robot_name = "the robot"
    if settings.sim_robot:
        minutes /= settings.sim_pace
        robot_name = "the simulated robot"
    duration = f"{max(1, round(minutes))} min"
    if minutes > MAX_DISPLAYED_MINUTES:
        duration = f"{minutes / 60:.1f} hours"
    qualifier = ", besides your reset service" if settings.reset_service else ""
    return (
        f"{episode_count} episodes of {estimate.episode_time:g} s on {robot_name} will take about "
        f"{duration}, at about {estimate.reset_time:.0f} s for each reset{qualifier}."
    )


def estimate_durations(
    task: RobotTask, dynamics_model: DynamicsModel, solution: Solution[Any], settings: Settings
) -> DurationEstimate:
    """Simulate one episode of `solution`, and the homing after it.

    The policy of `solution` must have its inputs (see `Policy.with_inputs_from`).
    """
    robot = task.robot
    with Simulator(task, dynamics_model) as simulator:
        episode = simulator.run_nominal_episode(solution)
    position = np.clip(np.nan_to_num(episode.position[-1]), robot.limits.lower, robot.limits.upper)
    velocity = np.where(robot.model.is_driven, 0.0, np.nan_to_num(episode.velocity[-1]))
    has_reset_service = bool(create_wiring(robot, task.signal_sources, settings).reset_service)
    homing_time = 0.0
    # A trajectory starts at home, so it needs homing after the user's reset too.
    if not has_reset_service or not robot.command_interface.is_streamed:
        dynamics = dynamics_model.get_most_likely_dynamics(robot)
        conditions = BatchConditions(  # a batch of one episode
            position=position[None], velocity=velocity[None], dynamics=dynamics
        )
        homing_time = _simulate_homing(robot, conditions, settings)
    return DurationEstimate(
        episode_time=task.step_count * robot.control_period,
        reset_time=EPISODE_OVERHEAD_S + (homing_time + REST_DURATION_S),
    )


def _simulate_homing(
    robot: CommandedRobot, conditions: BatchConditions, settings: Settings
) -> float:
    """Return the seconds until the robot has settled at home."""
    position = conditions.position[0]
    velocity = conditions.velocity[0]
    max_speed = compute_homing_speed(robot.driven_limits, settings.homing_speed)
    compute_channels = _create_homing_law(robot, position[: robot.driven_count], max_speed)
    detector = SettlingDetector(robot, settings.home_tolerance, robot.home[: robot.driven_count])
    timeout = DEFAULT_EXECUTOR_CONFIG.passive_settling_timeout_s
    time = 0.0
    with create_backend(robot) as physics:
        physics.reset(conditions)
        while detector.check_settled(time, position, velocity) is not None and time < timeout:
            channels = compute_channels(time, position, velocity)
            commands = np.transpose(channels)[
                None, :, None
            ]  # (1 episode, driven, 1 step, channels)
            samples = physics.step(commands)
            position = samples.position[0, :, 0]
            velocity = samples.velocity[0, :, 0]
            time += robot.control_period
    return time


def _create_homing_law(robot: CommandedRobot, start: Array, max_speed: Array) -> _HomingLaw:
    interface = robot.command_interface
    limits = robot.driven_limits
    driven = slice(robot.driven_count)
    home = robot.home[driven]
    if not isinstance(interface, StreamedInterface):
        displacement = limits.compute_displacement(start=start, end=home)
        trajectory = create_linear_trajectory(start, displacement, max_speed, limits)
        return lambda time, position, velocity: [
            trajectory.interpolate_position(time),
            trajectory.interpolate_velocity(time),
            np.zeros_like(home),
        ]
    homing = interface.create_homing(robot, max_speed)
    limiter = interface.create_limiter(create_limiter_bounds(limits, robot.control_period), start)

    def compute_channels(time: float, position: Array, velocity: Array) -> list[Array]:
        request = homing.compute_command(home, position, velocity, limiter.state.command)
        return [limiter.limit_command(request, position[driven], velocity[driven])]

    return compute_channels
