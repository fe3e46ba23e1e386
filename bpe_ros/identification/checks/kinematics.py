"""Checks that a recording's times, positions and velocities are consistent with one another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.checks.faults import FitFault, FitFaultCode
from bpe_ros.identification.checks.smoothed_signals import SmoothedSignals
from bpe_ros.identification.shooting.segments import compute_median_period
from bpe_ros.robot.limits import JointLimits

DEGREES_PER_RAD = 180 / np.pi

# The ratio of the velocity to the position's derivative that each wrong unit causes.
VELOCITY_RATIOS_BY_CAUSE = {
    "the position is in degrees; end its heading with (deg)": 1 / DEGREES_PER_RAD,
    "the velocity is in degrees per second; end its heading with (deg/s)": DEGREES_PER_RAD,
    "the velocity is in rpm; end its heading with (rpm)": 30 / np.pi,
}


@dataclass(frozen=True)
class KinematicsCheckConfig:
    """The thresholds of the checks in this module.

    Attributes:
        max_period_s: the maximum median interval between rows.
        min_period_s: the minimum median interval between rows, for a recording that is shorter than
            `min_duration_s`.
        min_correlation: the correlation of a velocity with its position's derivative above which
            the ratio of the two signals is checked.
        max_velocity_ratio: the maximum ratio of a velocity to its position's derivative, or the
            inverse.
        unit_ratio_tolerance: the relative tolerance within which the velocity ratio matches one of
            `VELOCITY_RATIOS_BY_CAUSE`.
        min_swapped_correlation: the correlation of a velocity with another joint's position
            derivative above which a swap is indicated.
        max_unswapped_correlation: the correlation of a velocity with the same joint's position
            derivative above which no swap is reported.
        max_speed_ratio: the maximum ratio of a joint's speed to its speed limit.
        speed_quantile: the quantile over time of the speed that `max_speed_ratio` applies to.
        max_speed_stride: the maximum number of rows over which a speed is averaged.
        min_speed_interval_count: the minimum number of strides in a trajectory. A short trajectory
            gets a shorter stride.
    """

    max_period_s: float = 0.5
    min_period_s: float = 4e-4
    min_duration_s: float = 1.0
    min_correlation: float = 0.8
    max_velocity_ratio: float = 1.4
    unit_ratio_tolerance: float = 0.1
    min_swapped_correlation: float = 0.95
    max_unswapped_correlation: float = 0.6
    max_speed_ratio: float = 5.0
    speed_quantile: float = 0.8
    max_speed_stride: int = 10
    min_speed_interval_count: int = 10


DEFAULT_KINEMATICS_CHECK_CONFIG = KinematicsCheckConfig()


def check_period(
    trajectories: Sequence[Trajectory],
    config: KinematicsCheckConfig = DEFAULT_KINEMATICS_CHECK_CONFIG,
) -> FitFault | None:
    """Return a fault if the rows are too far apart, or span too little time, to show dynamics."""
    period = compute_median_period(trajectories)
    duration = max(trajectory.time[-1] for trajectory in trajectories)
    is_too_short = period < config.min_period_s and duration < config.min_duration_s
    if period > config.max_period_s or is_too_short:
        return FitFault(
            FitFaultCode.TIME_UNIT,
            f"the rows are {period:g} s apart; "
            "if the time is not in seconds, specify its unit: time (ms)",
        )
    return None


def check_velocities(
    signals: SmoothedSignals,
    limits: JointLimits,
    config: KinematicsCheckConfig = DEFAULT_KINEMATICS_CHECK_CONFIG,
) -> FitFault | None:
    """Return a fault if a recorded velocity is not the derivative of its joint's position."""
    for joint_index, name in enumerate(limits.names):
        is_measured = np.isfinite(signals.velocity[:, joint_index])
        if not is_measured.any():
            continue
        velocity = signals.velocity[is_measured, joint_index]
        velocity_norm = np.linalg.norm(velocity)
        derivatives = signals.position_derivative[is_measured]
        derivative_norms = np.linalg.norm(derivatives, axis=0) + 1e-12
        correlations = velocity @ derivatives / (derivative_norms * velocity_norm + 1e-12)
        correlation = correlations[joint_index]
        best_index = int(abs(correlations).argmax())

        if abs(correlation) > config.min_correlation:
            ratio = np.sign(correlation) * velocity_norm / derivative_norms[joint_index]
            fault = _check_velocity_ratio(name, ratio, config)
            if fault is not None:
                return fault
        elif (
            correlations[best_index] > config.min_swapped_correlation
            and correlation < config.max_unswapped_correlation
        ):
            return FitFault(
                FitFaultCode.SWAPPED_JOINTS,
                f"the velocity of {name} matches the position of {limits.names[best_index]}, "
                "so their columns are probably swapped",
            )
    return None


def check_speeds(
    trajectory: Trajectory,
    limits: JointLimits,
    config: KinematicsCheckConfig = DEFAULT_KINEMATICS_CHECK_CONFIG,
) -> FitFault | None:
    """Return a fault if a joint is frequently far above its speed limit."""
    stride = len(trajectory.time) // config.min_speed_interval_count
    stride = max(1, min(config.max_speed_stride, stride))
    displacements = trajectory.position[stride:] - trajectory.position[:-stride]
    durations = trajectory.time[stride:] - trajectory.time[:-stride]
    speed = np.quantile(abs(displacements) / durations[:, None], config.speed_quantile, axis=0)
    joint_index = (speed / limits.speed).argmax()
    if speed[joint_index] <= config.max_speed_ratio * limits.speed[joint_index]:
        return None
    name = limits.names[joint_index]
    symptom = f"{name} moves at {speed[joint_index]:.3g}, far above its speed limit"
    if np.ptp(trajectory.position[:, joint_index]) > 2 * np.pi:
        message = f"{symptom}; if its angle is in degrees, end the heading with (deg)"
        return FitFault(FitFaultCode.ANGLE_UNIT, message)
    return FitFault(FitFaultCode.TIME_UNIT, f"{symptom}; check the unit of the time")


def _check_velocity_ratio(
    joint_name: str, ratio: float, config: KinematicsCheckConfig
) -> FitFault | None:
    symptom = f"the velocity of {joint_name} is {ratio:.3g} times the derivative of its position"
    if 1 / config.max_velocity_ratio < abs(ratio) < config.max_velocity_ratio:
        if ratio > 0:
            return None
        return FitFault(FitFaultCode.SIGN, f"{symptom}, so the sign of one of them is flipped")
    for cause, expected_ratio in VELOCITY_RATIOS_BY_CAUSE.items():
        if abs(ratio / expected_ratio - 1) < config.unit_ratio_tolerance:
            return FitFault(FitFaultCode.ANGLE_UNIT, f"{symptom}, so {cause}")
    return FitFault(FitFaultCode.TIME_UNIT, f"{symptom}; check the unit and the clock of the time")
