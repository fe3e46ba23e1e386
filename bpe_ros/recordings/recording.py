"""Reads a recording of a robot's commands, efforts and motion, for system identification."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Indices
from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    Trajectory,
)
from bpe_ros.recordings.reader import DEFAULT_STATE_TOPIC, read_series
from bpe_ros.recordings.repair import FULL_TURN_RAD, compute_gap_threshold
from bpe_ros.recordings.series import JointSeries
from bpe_ros.recordings.unwrapping import unwrap_angles
from bpe_ros.robot.limits import JointLimits
from bpe_ros.robot.model import RobotModel

MIN_ROW_COUNT = 5  # in a contiguous part of a recording
MAX_PERIOD_S = 1.0
MAX_LIMIT_EXCESS_RAD = 1.0  # a larger excess indicates a wrong unit, sign or column


@dataclass(frozen=True, eq=False)
class Recording:
    """One table, bag or run.

    Attributes:
        name: the label of the recording in messages.
        trajectories: the contiguous parts of the recording. Their `command` and `effort` are
            (steps, joints), including the passive joints. A column that was not recorded is NaN.
        repairs: messages for the user about what was skipped or repaired.
        has_verified_commands: whether a run has verified that the robot follows the commands.
    """

    name: str
    trajectories: list[Trajectory]
    repairs: tuple[str, ...] = ()
    has_verified_commands: bool = False


def read_recording(
    path: Path,
    robot: CommandedRobot,
    state_topic: str = DEFAULT_STATE_TOPIC,
    command_topic: str = "",
    effort_scale: float | Sequence[float] = 1.0,
) -> Recording:
    """Read a table or a bag in which every driven joint has commands or measured efforts.

    Args:
        state_topic: the topic of joint states, for a bag that has several such topics.
        command_topic: a bag's topic of commands, or "" to detect the topic.
        effort_scale: a scalar or (joints,) factor that converts measured efforts to N m or N.

    Raises:
        BpeError: if the recording is missing or invalid. The message includes `path`.
    """
    try:
        joint_names = robot.joint_names
        series = read_series(path, joint_names, state_topic, command_topic, robot.driven_count)
        if np.shape(effort_scale) not in ((), (robot.joint_count,)):
            raise BpeError(f"effort_scale must have a value for each of {', '.join(joint_names)}")
        series = replace(series, effort=series.effort * np.asarray(effort_scale))
        series = _unwrap_positions(series, robot)
        _validate_units(series, robot.limits)
        _validate_inputs(series, robot.model, effort_scale)
        series = replace(
            series,
            velocity=_discard_zero_columns(series.velocity),
            effort=_discard_zero_columns(series.effort),
        )
        return _split_at_gaps(path.name, series, robot.model)
    except BpeError as error:
        raise BpeError(f"cannot fit to {path}: {error}") from None


def read_driven_trajectories(path: Path, robot: CommandedRobot) -> list[Trajectory]:
    """Return the contiguous parts of a recording, with (steps, driven) commands.

    Measured efforts replace missing commands, and each part's `effort` equals its `command`.
    """
    trajectories = []
    for trajectory in read_recording(path, robot).trajectories:
        command = fill_missing_commands(trajectory)[:, : robot.driven_count]
        trajectories.append(trajectory.with_signals({COMMAND: command, JOINT_EFFORT: command}))
    return trajectories


def fill_missing_commands(trajectory: Trajectory) -> Array:
    """Return the (steps, joints) commands, with the measured effort in place of each NaN."""
    return np.where(np.isnan(trajectory.command), trajectory.effort, trajectory.command)


def _unwrap_positions(series: JointSeries, robot: CommandedRobot) -> JointSeries:
    """Return `series` with continuous angles.

    A position command may or may not be wrapped, so it is shifted by whole turns to the angle
    nearest to the unwrapped position.
    """
    unwrapped_series = unwrap_angles(series, robot.limits)
    if not robot.command_interface.commands_position:
        return unwrapped_series
    is_unwrapped = (unwrapped_series.position != series.position).any(axis=0)
    turn_count = np.round((unwrapped_series.position - series.command) / FULL_TURN_RAD)
    command = series.command + FULL_TURN_RAD * np.where(is_unwrapped, turn_count, 0)
    return replace(unwrapped_series, command=command)


def _validate_units(series: JointSeries, limits: JointLimits) -> None:
    period = np.median(np.diff(series.time))
    if period > MAX_PERIOD_S * (1 + 1e-6):
        raise BpeError(
            f"the rows are {period:g} s apart; if the time is not in seconds, specify its unit"
        )
    position = series.position
    excess = np.maximum(limits.lower - position, position - limits.upper) / limits.unit_scale
    if excess.max() > MAX_LIMIT_EXCESS_RAD:
        row_index, joint_index = np.unravel_index(excess.argmax(), excess.shape)
        is_revolute = limits.unit_scale[joint_index] == 1
        likely_unit = "degrees" if is_revolute else "millimeters"
        raise BpeError(
            f"{limits.names[joint_index]} is at {position[row_index, joint_index]:g} "
            f"{series.format_location(row_index)}, far outside its range of "
            f"{limits.format_range(joint_index)}; if that is {likely_unit}, specify the unit. "
            "Otherwise check the joint's sign and the order of the columns"
        )


def _discard_zero_columns(signal: Array) -> Array:
    """Replace all-zero columns with NaN, since drivers publish zeros for unmeasured signals."""
    return np.where(np.nan_to_num(signal).any(axis=0), signal, np.nan)


def _validate_inputs(
    series: JointSeries, model: RobotModel, effort_scale: float | Sequence[float]
) -> None:
    """Require commands or nonzero efforts of each driven joint. The efforts are already scaled.

    A joint whose `effort_scale` is 0 needs neither, if the regression has another joint's efforts.
    """
    effort_scales = np.broadcast_to(effort_scale, model.joint_count)
    has_any_effort = np.nan_to_num(series.effort).any()
    for joint_index, name in enumerate(model.driven_joint_names):
        effort = series.effort[:, joint_index]
        if np.isfinite(series.command[:, joint_index]).any() or np.nan_to_num(effort).any():
            continue
        if effort_scales[joint_index] == 0 and has_any_effort:
            continue
        symptom = f"the recording has no {name}/command"
        passive_advice = f"the joint is not driven, set passive:=[{name}]"
        if np.isnan(effort).all():
            raise BpeError(f"{symptom}; if {passive_advice}")
        if effort_scales[joint_index] == 0:
            raise BpeError(f"effort_scale is 0 for {name}/effort, and {symptom} to replace it")
        raise BpeError(
            f"{name}/effort is 0 in every row, so its driver probably does not measure it. "
            f"Record that effort, or {name}/command. If {passive_advice}"
        )


def _split_at_gaps(name: str, series: JointSeries, model: RobotModel) -> Recording:
    """Return the contiguous parts of `series`.

    Rows that lack a recorded command, or the measured effort that replaces it, count as a gap.
    """
    has_command = np.isfinite(series.command).any(axis=0)
    inputs = np.where(has_command, series.command, series.effort)[:, : model.driven_count]
    has_inputs = np.isfinite(inputs[:, np.isfinite(inputs).any(axis=0)]).all(axis=1)
    has_inputs[-1] = has_inputs[-2]  # the last row only ends the preceding interval
    row_indices = np.flatnonzero(has_inputs)
    is_gap = np.diff(series.time[row_indices]) > compute_gap_threshold(series.time)
    trajectories = [
        _extract_trajectory(series, part_indices, model)
        for part_indices in np.split(row_indices, np.flatnonzero(is_gap) + 1)
        if len(part_indices) >= MIN_ROW_COUNT
    ]
    if not trajectories:
        raise BpeError(f"the recording has no {MIN_ROW_COUNT} consecutive rows with commands")

    if len(trajectories) > 1:
        series = series.add_repairs(f"Split into {len(trajectories)} parts at gaps in time.")
    row_count = len(series.time)
    skipped_count = row_count - sum(len(trajectory.time) for trajectory in trajectories)
    if skipped_count:
        series = series.add_repairs(
            f"Skipped {skipped_count:,} of {row_count:,} rows, "
            "which have no command or lie between two gaps."
        )
    return Recording(name=name, trajectories=trajectories, repairs=series.repairs)


def _extract_trajectory(series: JointSeries, row_indices: Indices, model: RobotModel) -> Trajectory:
    return Trajectory(
        joint_names=model.joint_names,
        time=series.time[row_indices] - series.time[row_indices[0]],
        signals={
            JOINT_POSITION: series.position[row_indices],
            JOINT_VELOCITY: series.velocity[row_indices],
            COMMAND: series.command[row_indices[:-1]],
            JOINT_EFFORT: series.effort[row_indices[:-1]],
        },
    )
