"""Reads a run on a robot as a recording, together with the run's settings."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Mask
from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import JOINT_EFFORT, Trajectory
from bpe_ros.identification.fitted_model import load_fitted_model
from bpe_ros.identification.model_adaptation import apply_fitted_model
from bpe_ros.recordings.recording import Recording, read_recording
from bpe_ros.settings import Settings
from bpe_ros.storage.recorded_episodes import list_recorded_entries
from bpe_ros.storage.run_directory import RunDirectory, find_run_directory
from bpe_ros.storage.run_settings import load_robot_settings
from bpe_ros.tasks import load_task_robot
from bpe_ros.tasks.identification import IDENTIFICATION_TASK_NAME

OVERRIDABLE_SETTING_NAMES = (
    "urdf",
    "xacro_args",
    "gravity",
    "max_effort",
    "max_speed",
    "model",
    "tool",
    "effort_scale",
    "recordings",
    "run_dir",
    "joint_states_topic",
    "command_topic",
)
EFFORT_TOLERANCE = 1e-5  # relative, and absolute in N m or N: the precision of a recording
MIN_SQUARED_IMPULSE = 1e-30  # avoids a division by zero for a joint at rest


@dataclass(frozen=True)
class FitSettings:
    """The settings of a fit, and messages for the user about the origin of the settings."""

    settings: Settings
    notices: tuple[str, ...] = ()


def load_fit_robot(settings: Settings) -> CommandedRobot:
    """Return the robot to identify, with its interface and gravity. No user code is executed."""
    robot = load_task_robot(settings)
    if robot is None:
        raise BpeError("fitting needs the setting urdf, the file that describes the robot")
    if robot.scene.is_floating:
        raise BpeError("a floating robot cannot be fitted, as the ground's forces are unknown")
    return robot


def inherit_run_settings(settings: Settings) -> FitSettings:
    """Return the settings of the first run among `settings.recordings`, or else `settings`.

    The joints and the interface are properties of a run's data. An explicit URDF, limit or gravity
    overrides the run's value, since the override may be a correction.
    """
    runs = [run for run in map(find_run_directory, settings.recordings) if run is not None]
    if not runs:
        return FitSettings(settings)
    overrides = {"model": None, "command_topic": None}
    for name, value in settings.get_explicit_values().items():
        if name in OVERRIDABLE_SETTING_NAMES:
            overrides[name] = value
    run_settings = [load_robot_settings(run).replace(**overrides) for run in runs]
    robots = [load_fit_robot(stored_settings) for stored_settings in run_settings]
    first_name = runs[0].path.name
    first_description = _describe_robot(robots[0])
    for run, robot in zip(runs, robots, strict=True):
        if not _is_same_setup(robot, robots[0]):
            raise BpeError(
                f"{first_name} has {first_description}, but {run.path.name} has "
                f"{_describe_robot(robot)}; fit them separately"
            )
    if len({robot.model.urdf for robot in robots}) > 1:
        raise BpeError("the runs have different URDFs; choose one with urdf:=")
    notice = f"Used the settings of the run {first_name}: {first_description}."
    return FitSettings(settings=run_settings[0], notices=(notice,))


def read_fit_recording(path: Path, robot: CommandedRobot, settings: Settings) -> Recording:
    """Read a table, a bag or a run. Efforts that were not measured are NaN."""
    run = find_run_directory(path)
    file_paths = [path]
    if run is not None and run.path == path:
        entries = list_recorded_entries(path)
        if run.load_settings().task == IDENTIFICATION_TASK_NAME:  # a failure suggests a contact
            entries = [entry for entry in entries if entry.fault is None]
        file_paths = [entry.get_recording_path(path) for entry in entries]
        if not file_paths:
            raise BpeError(f"the run {path} has no recordings of these joints on a robot")
    trajectories: list[Trajectory] = []
    repairs: list[str] = []
    for file_path in file_paths:
        recording = read_recording(
            file_path,
            robot,
            state_topic=settings.joint_states_topic,
            command_topic=settings.command_topic or "",
            effort_scale=settings.effort_scale,
        )
        trajectories += recording.trajectories
        repairs += recording.repairs
    recorded_robot = robot if run is None else _load_recorded_robot(run)
    return Recording(
        name=path.name,
        trajectories=[_discard_substituted_efforts(recorded_robot, part) for part in trajectories],
        repairs=tuple(repairs),
        has_verified_commands=run is not None,
    )


def _load_recorded_robot(run: RunDirectory) -> CommandedRobot:
    """Return the robot with the dynamics from which `run` computed any missing efforts."""
    settings = load_robot_settings(run)
    robot = load_fit_robot(settings)
    if settings.model:
        return apply_fitted_model(robot, load_fitted_model(settings.model)).robot
    return robot


def _is_same_setup(robot: CommandedRobot, other_robot: CommandedRobot) -> bool:
    return (
        robot.command_interface == other_robot.command_interface
        and robot.gravity == other_robot.gravity
        and robot.joint_names == other_robot.joint_names
        and robot.driven_count == other_robot.driven_count
    )


def _describe_robot(robot: CommandedRobot) -> str:
    labels = list(robot.model.driven_joint_names)
    labels += [f"passive {name}" for name in robot.joint_names[robot.driven_count :]]
    return (
        f"interface {robot.command_interface.name}, gravity {robot.gravity:g}, "
        f"joints {', '.join(labels)}"
    )


def _discard_substituted_efforts(robot: CommandedRobot, trajectory: Trajectory) -> Trajectory:
    """Return `trajectory` with NaN for the efforts that were not measured.

    If a robot publishes no efforts, a run records the commands or the URDF's inverse dynamics
    instead. Both substitutes are detected by reproducing them to the precision of the file.
    """
    is_modeled = _match_inverse_dynamics(robot, trajectory)
    has_command = np.isfinite(trajectory.command).all(axis=0)
    is_command = (trajectory.effort == trajectory.command).all(axis=0)
    effort = np.where(is_command | (is_modeled & has_command), np.nan, trajectory.effort)
    return trajectory.with_signals({JOINT_EFFORT: effort})


def _match_inverse_dynamics(robot: CommandedRobot, trajectory: Trajectory) -> Mask:
    """Return the (joints,) mask of the efforts that equal the URDF's inverse dynamics.

    The acceleration is the velocity step times a constant rate, which is fitted by least squares.
    """
    compute_efforts = robot.rigid_body_dynamics.compute_inverse_dynamics
    position = trajectory.position[:-1]
    velocity = np.nan_to_num(trajectory.velocity)
    bias_effort = compute_efforts(position, velocity[:-1], 0 * position)  # no acceleration
    impulse = compute_efforts(position, velocity[:-1], np.diff(velocity, axis=0)) - bias_effort
    squared_impulse = (impulse**2).sum(axis=0).clip(MIN_SQUARED_IMPULSE)
    sample_rate = ((trajectory.effort - bias_effort) * impulse).sum(axis=0) / squared_impulse
    is_close = np.isclose(
        trajectory.effort,
        bias_effort + sample_rate * impulse,
        rtol=EFFORT_TOLERANCE,
        atol=EFFORT_TOLERANCE,
    )
    return is_close.all(axis=0)
