"""Finds where a reference first exceeds a limit or collides."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.references.curve import Curve
from bpe_ros.references.efforts import EffortModel
from bpe_ros.robot.joint_trajectory import compute_jerk, create_spline_trajectory
from bpe_ros.robot.limits import JointLimits
from bpe_ros.robot.trajectory_check import MAGNITUDE_FAULT_CODES, ROUNDING_TOLERANCE

PATH_DIVISION_COUNT = 2  # samples of each polynomial, for the checks of a curve's geometry
MIN_PATH_SAMPLE_COUNT = 500
MAX_PLAUSIBLE_ANGLE_RAD = 4 * np.pi


@dataclass(frozen=True)
class Violation:
    """A fault of a sampled motion, and the fraction of the motion's duration that precedes it."""

    fault: Fault
    phase: float


def validate_range(curve: Curve, limits: JointLimits, tolerance: float) -> None:
    """Raise `InfeasibleTrajectoryError` if a curve exceeds a position limit by `tolerance` rad."""
    parameters = curve.subdivide_knots(PATH_DIVISION_COUNT, MIN_PATH_SAMPLE_COUNT)
    position = curve.spline(parameters)
    excess = abs(position - position.clip(limits.lower, limits.upper)) / limits.unit_scale
    if excess.max() > tolerance:
        row, joint_index = np.argwhere(excess > tolerance)[0]
        worst_position = position[excess[:, joint_index].argmax(), joint_index]
        advice = ""
        if abs(position).max() > MAX_PLAUSIBLE_ANGLE_RAD:
            advice = "if the file is in degrees, end each joint's heading with (deg)"
        fault = limits.create_position_fault(joint_index, worst_position)
        raise curve.create_error(fault, parameters[row], advice)


def validate_geometry(
    curve: Curve, robot: CommandedRobot, effort_models: Sequence[EffortModel], tolerance: float
) -> None:
    """Raise `InfeasibleTrajectoryError` for a limit or a collision that no timing would avoid.

    Args:
        tolerance: the excess over a position limit that is attributed to interpolation, in rad.
    """
    limits = robot.driven_limits
    validate_range(curve, limits, tolerance)
    parameters = curve.subdivide_knots(PATH_DIVISION_COUNT, MIN_PATH_SAMPLE_COUNT)
    position = curve.spline(parameters)
    violation = find_collision(position, robot)
    if violation is not None:
        raise curve.create_error(violation.fault, get_parameter(parameters, violation))
    for model in effort_models:
        margins = model.compute_margins(position).min(axis=0) - model.friction
        if margins.min() <= 0:
            row, joint_index = np.argwhere(margins <= 0)[0]
            message = (
                f"gravity and friction exceed the effort limit of {limits.names[joint_index]}, "
                f"which is {limits.effort[joint_index]:.4g}"
            )
            raise curve.create_error(Fault(FaultCode.EFFORT_LIMIT, message), parameters[row])


def get_parameter(parameters: Array, violation: Violation) -> float:
    """Return the curve's parameter at a violation of the motion that samples `parameters`."""
    return float(parameters[round(violation.phase * (len(parameters) - 1))])


def find_collision(position: Array, robot: CommandedRobot) -> Violation | None:
    """Return the first collision, or lack of clearance, along (samples, driven) positions."""
    path = robot.append_passive_positions(position)

    def check_prefix(last_index: int) -> Fault | None:
        return robot.scene.check_planned_path(path[: last_index + 1], start=robot.home)

    if check_prefix(len(path)) is None:
        return None
    first_index = bisect.bisect_left(
        range(len(path)), True, key=lambda index: check_prefix(index) is not None
    )
    fault = check_prefix(first_index)
    assert fault is not None
    return Violation(fault, phase=first_index / (len(path) - 1))


def find_limit_violation(
    position: Array, robot: CommandedRobot, effort_models: Sequence[EffortModel]
) -> Violation | None:
    """Return the worst excess of the first quantity that exceeds its limit.

    The quantities are the speed, acceleration, effort and jerk of the trajectory that would be sent
    for (steps + 1, driven) `position`.
    """
    limits = robot.driven_limits
    trajectory = create_spline_trajectory(position, robot.control_period, limits)
    intervals = np.diff(trajectory.time)[:, None]
    acceleration = np.diff(trajectory.velocity, axis=0) / intervals
    quantities = [("speed", trajectory.velocity), ("acceleration", acceleration)]
    for model in effort_models:
        effort = model.compute_efforts(
            trajectory.position[:-1], trajectory.velocity[:-1], acceleration
        )
        quantities.append(("effort", effort))
    quantities.append(("jerk", compute_jerk(acceleration, intervals.min())))
    for name, samples in quantities:
        limit = getattr(limits, name)
        utilization = abs(samples) / limit
        if utilization.max() > 1 + ROUNDING_TOLERANCE:
            row, joint = np.unravel_index(utilization.argmax(), utilization.shape)
            message = (
                f"{limits.names[joint]} needs {name} {abs(samples[row, joint]):.4g}, "
                f"over its limit of {limit[joint]:.4g}"
            )
            phase = min(1.0, row / (len(trajectory.time) - 2))
            return Violation(Fault(MAGNITUDE_FAULT_CODES[name], message), float(phase))
    return None
