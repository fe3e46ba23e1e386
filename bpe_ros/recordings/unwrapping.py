"""Restores continuous joint angles in a log that wraps them to one turn."""

from dataclasses import replace

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.recordings.repair import (
    DEFAULT_REPAIR_CONFIG,
    FULL_TURN_RAD,
    RepairConfig,
)
from bpe_ros.recordings.series import JointSeries
from bpe_ros.robot.limits import JointLimits


def unwrap_angles(
    series: JointSeries,
    limits: JointLimits,
    reference_position: Array | None = None,
    config: RepairConfig = DEFAULT_REPAIR_CONFIG,
) -> JointSeries:
    """Return `series` with continuous angles.

    A joint with limits is also shifted by whole turns into its range, so angles from 0 to 2 pi can
    satisfy limits that are centered on zero. An angle that no shift brings in range is unchanged.

    Args:
        series: the result of `read_series` for `limits.names`.
        limits: the joint limits. Prismatic joints are unchanged.
        reference_position: (joints,) the expected initial position in rad, or None. Each continuous
            joint is shifted by whole turns to start within half a turn of this position.
    """
    position = series.position.copy()
    is_revolute = limits.unit_scale == 1
    for joint_index in np.flatnonzero(is_revolute):
        angle = position[:, joint_index]
        if limits.is_continuous[joint_index]:
            if len(angle) >= config.min_row_count:
                angle = _unwrap_if_smoother(angle)
            if reference_position is not None:
                turn_count = np.round((angle[0] - reference_position[joint_index]) / FULL_TURN_RAD)
                angle = angle - FULL_TURN_RAD * turn_count
        else:
            angle = _unwrap_into_range(
                angle, limits.lower[joint_index], limits.upper[joint_index], config
            )
        position[:, joint_index] = angle

    is_changed = (abs(position - series.position) > np.pi).any(axis=0)
    if not is_changed.any():
        return series
    changed_names = ", ".join(np.array(limits.names)[is_changed])
    repair = f"Unwrapped the angles of {changed_names}."
    return replace(series, position=position).add_repairs(repair)


def _unwrap_if_smoother(angle: Array) -> Array:
    """Return the unwrapped `angle` if its range is within one turn, or if unwrapping smooths it.

    Steps above pi also occur in a log in degrees, whose roughness unwrapping would increase.
    """
    unwrapped_angle = np.unwrap(angle)
    if np.ptp(angle) <= FULL_TURN_RAD:
        return unwrapped_angle
    if abs(np.diff(unwrapped_angle, 2)).sum() < abs(np.diff(angle, 2)).sum():
        return unwrapped_angle
    return angle


def _unwrap_into_range(angle: Array, lower: float, upper: float, config: RepairConfig) -> Array:
    def is_in_range(candidate_angle: Array) -> bool:
        excess = np.maximum(lower - candidate_angle, candidate_angle - upper)
        return bool(excess.max() <= config.limit_tolerance_rad)

    if len(angle) < config.min_row_count and is_in_range(angle):
        return angle
    if abs(angle).max() > FULL_TURN_RAD + config.limit_tolerance_rad:
        return angle
    unwrapped_angle = np.unwrap(angle)
    for turn_count in (0, -1, 1):
        shifted_angle = unwrapped_angle + turn_count * FULL_TURN_RAD
        if is_in_range(shifted_angle):
            return shifted_angle
    return angle
