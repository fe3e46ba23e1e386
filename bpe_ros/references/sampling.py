"""Samples a curve at the control period, with its original timing or a given duration."""

import math
from collections.abc import Sequence

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.references.checks import find_limit_violation, get_parameter, validate_geometry
from bpe_ros.references.config import ReferenceConfig, TimingConfig
from bpe_ros.references.curve import Curve
from bpe_ros.references.efforts import EffortModel
from bpe_ros.references.projection import project_onto_limits
from bpe_ros.references.reference import Reference
from bpe_ros.references.timing import create_schedule
from bpe_ros.robot.joint_trajectory import create_spline_trajectory

MIN_STEP_COUNT = 2
SPARE_STEP_COUNT = 3  # by which a time-optimal plan may be lengthened, to satisfy the limits
TIMING_ADVICE = "set a longer duration, or duration: fastest"


def sample_curve(
    curve: Curve,
    robot: CommandedRobot,
    duration: float | None,
    effort_models: Sequence[EffortModel],
    config: ReferenceConfig,
) -> Reference:
    """Return the motion along `curve` that takes `duration` seconds, or the curve's own time.

    Raises:
        InfeasibleTrajectoryError: if that motion exceeds a limit or collides.
    """
    period = robot.control_period
    limits = robot.driven_limits
    max_deviation = _estimate_uncertainty(curve, limits.unit_scale, config.timing)
    validate_geometry(curve, robot, effort_models, max_deviation)
    if duration is None:
        schedule = create_schedule(curve, limits, None, config.timing)
        step_count = count_steps(schedule.duration, period, config.max_step_count)
        time = np.linspace(0, period * step_count, step_count + 1)
    else:
        step_count = count_steps(round(duration / period) * period, period, config.max_step_count)
        schedule = create_schedule(curve, limits, step_count * period, config.timing)
        time = np.linspace(0, schedule.duration, step_count + 1)
    parameters = schedule.compute_parameters(time)
    position = curve.spline(parameters)
    position[0] = robot.home[: robot.driven_count]

    notes = _describe_timing(curve, duration or schedule.duration, bool(duration), config.timing)
    spare_count = SPARE_STEP_COUNT if duration is None else 0
    padded_position = np.pad(position, ((0, spare_count), (0, 0)), mode="edge")
    projected_position = project_onto_limits(padded_position, period, limits, max_deviation)
    if projected_position is not None:
        deviation = abs((projected_position - padded_position) / limits.unit_scale).max()
        if deviation > config.timing.min_reported_deviation_rad:
            notes.append(f"Moved the motion by up to {deviation:.1g} rad, to stay within limits.")
        position = _remove_final_rest(projected_position, min_sample_count=len(position))
    position = append_final_rest(position, robot)
    violation = find_limit_violation(position, robot, effort_models)
    if violation is not None:
        parameter = get_parameter(parameters, violation)
        raise curve.create_error(violation.fault, parameter, TIMING_ADVICE)
    return Reference(position=position, notes=tuple(notes))


def _estimate_uncertainty(curve: Curve, unit_scale: Array, config: TimingConfig) -> float:
    """Return how far `curve` may be from the motion that the file's points sample, in rad."""
    peak_acceleration = abs(curve.spline(curve.subdivide_knots(2), 2) / unit_scale).max()
    interval = np.median(np.diff(curve.point_parameters))
    deviation = config.deviation_fraction * peak_acceleration * interval**2
    deviation = np.clip(deviation, config.min_deviation_rad, config.max_deviation_rad)
    return float(deviation + config.deviation_noise_factor * curve.noise)


def count_steps(duration: float, period: float, max_step_count: int) -> int:
    """Return the control periods that cover `duration` seconds, or raise `BpeError` if too many."""
    step_count = max(MIN_STEP_COUNT, math.ceil(duration / period - 1e-4))
    if step_count > max_step_count:
        raise BpeError(
            f"the trajectory takes {duration:.6g} s, which is over the limit of {max_step_count:,} "
            f"steps at a rate of {1 / period:g} Hz; check the unit of its times, or lower rate"
        )
    return step_count


def append_final_rest(position: Array, robot: CommandedRobot) -> Array:
    """Repeat the last of (steps + 1, driven) positions, if the robot would brake beyond it."""
    ending = create_spline_trajectory(position[-2:], robot.control_period, robot.driven_limits)
    if ending.time[-1] > 2 * robot.control_period:
        return np.vstack([position, position[-1]])
    return position


def _remove_final_rest(position: Array, min_sample_count: int) -> Array:
    while len(position) > min_sample_count and np.array_equal(position[-1], position[-2]):
        position = position[:-1]
    return position


def _describe_timing(
    curve: Curve, duration: float, is_scaled: bool, config: TimingConfig
) -> list[str]:
    notes = []
    corner_count = len(curve.stops) - 2
    if corner_count:
        notes.append(f"The robot stops at each of the path's corners, {corner_count} in all.")
    original_duration = np.ptp(curve.stops)
    if curve.has_time and abs(duration - original_duration) > config.min_reported_s:
        cause = "The timing is scaled"
        if not is_scaled:
            cause = "Speed ramps from and to rest are added to the path"
        notes.append(f"{cause}, so it takes {duration:.2f} s instead of {original_duration:.2f} s.")
    return notes
