"""Repairs sporadic defects in the rows of a log, and reports them in `JointSeries.repairs`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.series import JointSeries

FULL_TURN_RAD = 2 * np.pi


@dataclass(frozen=True)
class RepairConfig:
    """Which defects are repaired.

    Attributes:
        min_row_count: the number of rows below which a defect cannot be distinguished from the
            signal.
        max_defect_fraction: the maximum fraction of the rows that are out of order, or lack a
            joint.
        max_conflict_fraction: the maximum fraction of the rows that repeat a time with a different
            position.
        max_reordering_periods: the maximum number of periods by which a row is out of order. A
            larger decrease in time indicates a clock reset.
        min_gap_s, min_gap_periods: the duration and the number of periods that an interval between
            rows must both exceed to be a gap.
        limit_tolerance_rad: the maximum excess of an unwrapped angle over its joint's limits.
    """

    min_row_count: int = 20
    max_defect_fraction: float = 0.1
    max_conflict_fraction: float = 0.5
    max_reordering_periods: int = 10
    min_gap_s: float = 0.05
    min_gap_periods: int = 5
    limit_tolerance_rad: float = 0.2


DEFAULT_REPAIR_CONFIG = RepairConfig()


def compute_gap_threshold(time: Array, config: RepairConfig = DEFAULT_REPAIR_CONFIG) -> float:
    """Return the interval in s above which the increasing (rows,) `time` has a gap."""
    period = float(np.median(np.diff(time)))
    return max(config.min_gap_s, config.min_gap_periods * period)


def repair_rows(
    series: JointSeries, joint_names: Sequence[str], config: RepairConfig = DEFAULT_REPAIR_CONFIG
) -> JointSeries:
    """Return `series` with strictly increasing times and finite positions.

    The samples of the first joint give the times. Swapped rows are sorted, repeated times are
    skipped, missing values are interpolated except across a gap, and commands are held.

    Raises:
        BpeError: if the defects are too frequent to be sporadic.
    """
    for joint_index, joint_name in enumerate(joint_names):
        _validate_joint_times(series, joint_index, joint_name, config)
    row_indices = np.flatnonzero(np.isfinite(series.position[:, 0]))
    time, unique_indices = np.unique(series.time[row_indices], return_index=True)
    row_indices = row_indices[unique_indices]

    position = _resample_columns(series.time, series.position, time, config, is_angle=True)
    is_complete = np.isfinite(position).all(axis=1)
    incomplete_fraction = np.mean(~is_complete)
    if incomplete_fraction > config.max_defect_fraction:
        time_index, joint_index = np.argwhere(np.isnan(position))[0]
        location = series.format_location(row_indices[time_index])
        raise BpeError(
            f"{joint_names[joint_index]} has no position {location}, "
            f"and {incomplete_fraction:.0%} of the rows lack a position"
        )

    row_indices = row_indices[is_complete]
    time = time[is_complete]
    line_numbers = []
    if series.line_numbers:
        line_numbers = [series.line_numbers[index] for index in row_indices.tolist()]
    return JointSeries(
        time=time,
        position=position[is_complete],
        velocity=_resample_columns(series.time, series.velocity, time, config),
        command=hold_commands(series.time, series.command, time),
        effort=_resample_columns(series.time, series.effort, time, config),
        line_numbers=line_numbers,
        repairs=(*series.repairs, *_describe_repairs(series, row_indices)),
    )


def hold_commands(command_time: Array, commands: Array, state_time: Array) -> Array:
    """Return the (N, joints) commands in effect halfway from each state's time to the next.

    The result is NaN before a joint's first command.

    Args:
        command_time: (M,) the times of the commands, in s.
        commands: (M, joints) the commands, with NaN where no command was sent.
        state_time: (N,) the times of the joint states, in s.
    """
    intervals = np.diff(state_time)
    midpoints = state_time + np.append(intervals, intervals[-1]) / 2
    time_order = np.argsort(command_time, kind="stable")
    held_commands = np.full((len(state_time), commands.shape[1]), np.nan)
    for joint_index, column in enumerate(commands.T):
        row_indices = time_order[np.isfinite(column[time_order])]
        latest_indices = np.searchsorted(command_time[row_indices], midpoints) - 1
        has_command = latest_indices >= 0
        held_commands[has_command, joint_index] = column[row_indices[latest_indices[has_command]]]
    return held_commands


def _validate_joint_times(
    series: JointSeries, joint_index: int, joint_name: str, config: RepairConfig
) -> None:
    """Raise `BpeError` unless sorting and deduplication can repair the joint's sample times."""
    row_indices = np.flatnonzero(np.isfinite(series.position[:, joint_index]))
    if len(row_indices) < 2:
        raise BpeError(f"{joint_name} has fewer than 2 finite positions")
    time = series.time[row_indices]
    unique_time = np.unique(time)
    if len(unique_time) < 2:
        raise BpeError("the time is the same in every row")

    is_decreasing = np.diff(time) < 0
    if is_decreasing.mean() > config.max_defect_fraction:
        location = series.format_location(row_indices[is_decreasing.argmax() + 1])
        raise BpeError(f"the time decreases {location}")
    max_reordering = config.max_reordering_periods * np.median(np.diff(unique_time))
    is_clock_reset = np.maximum.accumulate(time) - time > max_reordering
    if is_clock_reset.any():
        location = series.format_location(row_indices[is_clock_reset.argmax()])
        raise BpeError(f"the time decreases {location}")

    position = series.position[row_indices, joint_index]
    is_conflicting = (np.diff(time) == 0) & (np.diff(position) != 0)
    if is_conflicting.mean() > config.max_conflict_fraction:
        location = series.format_location(row_indices[is_conflicting.argmax() + 1])
        raise BpeError(
            f"{is_conflicting.mean():.0%} of the rows repeat a time, as {location}; "
            "save the time with more digits"
        )


def _resample_columns(
    time: Array, signal: Array, new_time: Array, config: RepairConfig, is_angle: bool = False
) -> Array:
    """Interpolate the finite samples of each column, with NaN in gaps and outside the samples.

    If `is_angle`, a column whose range is within one turn is interpolated along the shorter arc.
    """
    resampled_signal = np.full((len(new_time), signal.shape[1]), np.nan)
    for column_index, column in enumerate(signal.T):
        is_finite = np.isfinite(column)
        sample_time, unique_indices = np.unique(time[is_finite], return_index=True)
        if len(sample_time) < 2:
            continue
        samples = column[is_finite][unique_indices]
        increments = np.append(np.diff(samples), 0)
        if is_angle and np.ptp(samples) <= FULL_TURN_RAD:
            increments -= FULL_TURN_RAD * np.round(increments / FULL_TURN_RAD)

        previous_indices = np.searchsorted(sample_time, new_time, side="right") - 1
        intervals = np.append(np.diff(sample_time), np.inf)[previous_indices]
        elapsed_time = new_time - sample_time[previous_indices]
        changes = increments[previous_indices] * elapsed_time / intervals
        interpolated_values = samples[previous_indices] + changes
        is_valid = (elapsed_time == 0) | (intervals <= compute_gap_threshold(sample_time, config))
        resampled_signal[is_valid, column_index] = interpolated_values[is_valid]
    return resampled_signal


def _describe_repairs(series: JointSeries, retained_indices: Indices) -> list[str]:
    is_skipped = np.ones(len(series.time), dtype=bool)
    is_skipped[retained_indices] = False
    is_repeated = is_skipped & np.isin(series.time, series.time[retained_indices])
    is_repeated &= np.isfinite(series.position[:, 0])

    # The final row starts no interval, so it needs no command or effort.
    interval_indices = retained_indices[:-1]
    all_signals = np.hstack([series.position, series.velocity, series.command, series.effort])
    is_missing = ~np.isfinite(all_signals) & np.isfinite(all_signals).any(axis=0)
    is_filled = np.zeros_like(is_skipped)
    is_filled[interval_indices] = is_missing[interval_indices].any(axis=1)
    is_swapped = np.zeros_like(is_skipped)
    is_swapped[interval_indices] = np.diff(retained_indices) < 0

    masks_by_template = {
        "Skipped {} with a repeated time": is_repeated,
        "Skipped {} without a time or a joint's position": is_skipped & ~is_repeated,
        "Filled in missing values in {}": is_filled,
        "Sorted {} out of time order": is_swapped,
    }
    repairs = []
    for template, is_affected in masks_by_template.items():
        row_count = int(is_affected.sum())
        location = series.format_location(is_affected.argmax())
        if row_count == 1:
            repairs.append(template.format("1 row") + f", {location}.")
        elif row_count > 1:
            repairs.append(template.format(f"{row_count:,} rows") + f", starting {location}.")
    return repairs
