"""`duration: fastest`: retimes a curve's geometric path to the robot's limits."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.references.checks import find_limit_violation, get_parameter, validate_geometry
from bpe_ros.references.config import ReferenceConfig, RetimingConfig
from bpe_ros.references.corners import compute_turn_angles
from bpe_ros.references.curve import Curve
from bpe_ros.references.efforts import EffortModel
from bpe_ros.references.projection import project_onto_limits
from bpe_ros.references.reference import Reference
from bpe_ros.references.sampling import append_final_rest, count_steps
from bpe_ros.references.speed_profile import MinimumTimeProblem

TABLE_DIVISION_COUNT = 8  # samples of each polynomial, for the table of arc lengths
MIN_TABLE_SAMPLE_COUNT = 20_000
MIN_PIECE_INTERVAL_COUNT = 6
MIN_PIECE_LENGTH_RAD = 1e-6  # a shorter motion between two stops is a pause


@dataclass(frozen=True, eq=False)
class _Grid:
    """Points along a path, with their distances from its start in rad. Arrays are (points, ...)."""

    distance: Array
    parameter: Array
    position: Array
    is_stop: Mask


@dataclass(frozen=True, eq=False)
class _Timing:
    """The (points,) times in s and path speeds in rad/s at the points of `grid`."""

    grid: _Grid
    time: Array
    speed: Array

    @property
    def duration(self) -> float:
        return float(self.time[-1])

    def interpolate_distance(self, time: Array) -> Array:
        """Return the distances at `time`, for a constant acceleration in each interval."""
        indices = np.searchsorted(self.time, time, side="right").clip(1, len(self.time) - 1) - 1
        phase = (time - self.time[indices]) / np.diff(self.time)[indices]
        relative_speed = 2 * self.speed[indices] / (self.speed[indices] + self.speed[indices + 1])
        progress = phase * (relative_speed + (1 - relative_speed) * phase)
        return self.grid.distance[indices] + np.diff(self.grid.distance)[indices] * progress


class _ArcLengthTable:
    """Converts distances along a curve to its points, whatever the curve's original timing.

    Attributes:
        stop_distances: the distances of the ends, the corners and the reversals of the path.
    """

    def __init__(self, curve: Curve, unit_scale: Array, config: RetimingConfig) -> None:
        self._curve = curve
        self._parameters = curve.subdivide_knots(TABLE_DIVISION_COUNT, MIN_TABLE_SAMPLE_COUNT)
        position = curve.spline(self._parameters) / unit_scale
        chords = np.linalg.norm(np.diff(position, axis=0), axis=1)
        self._distances = np.append(0, np.cumsum(chords))
        is_distinct = np.append(True, chords > 0)
        is_turning = compute_turn_angles(position[is_distinct]) > config.stop_turn_rad
        stop_distances = np.union1d(
            self._distances[is_distinct][is_turning],
            np.interp(curve.stops, self._parameters, self._distances),
        )
        is_separate = np.diff(stop_distances) > MIN_PIECE_LENGTH_RAD
        inner_distances = stop_distances[1:][is_separate][:-1]
        self.stop_distances = np.concatenate([[0], inner_distances, self._distances[-1:]])

    def create_grid(self, distance: Array, is_stop: Mask) -> _Grid:
        parameter = np.interp(distance, self._distances, self._parameters)
        return _Grid(distance, parameter, self._curve.spline(parameter), is_stop)


def retime_curve(
    curve: Curve,
    robot: CommandedRobot,
    effort_models: Sequence[EffortModel],
    config: ReferenceConfig,
) -> Reference:
    """Return the fastest motion along `curve` within the speed, acceleration and jerk limits.

    It uses at most the `usable_fraction` of the effort of each of `effort_models`, and makes no
    pause. A joint without an acceleration limit gets the default acceleration, because a position
    servo that is driven at its effort limit overshoots its speed limit.

    Raises:
        InfeasibleTrajectoryError: if the path collides, or exceeds a limit at any speed.
    """
    validate_geometry(curve, robot, effort_models, config.retiming.max_deviation_rad)
    period = robot.control_period
    timing = _find_fastest_timing(curve, robot, effort_models, config.retiming)
    spline = CubicSpline(timing.time / timing.duration, timing.grid.position, bc_type="clamped")
    for factor in config.retiming.slowdown_factors:
        step_count = count_steps(factor * timing.duration, period, config.max_step_count)
        phase = np.linspace(0, 1, step_count + 1)
        position = spline(phase)
        position[0] = robot.home[: robot.driven_count]
        projected_position = project_onto_limits(
            position, period, robot.driven_limits, config.retiming.max_deviation_rad
        )
        if projected_position is not None:
            position = projected_position
        position = append_final_rest(position, robot)
        violation = find_limit_violation(position, robot, effort_models)
        if violation is None:
            return Reference(position=position, notes=_describe_result(position, robot))
    assert violation is not None
    parameters = np.interp(phase * timing.duration, timing.time, timing.grid.parameter)
    raise curve.create_error(violation.fault, get_parameter(parameters, violation))


def _describe_result(position: Array, robot: CommandedRobot) -> tuple[str, ...]:
    limits = robot.driven_limits
    duration = (len(position) - 1) * robot.control_period
    note = f"The fastest motion along the path takes {duration:.2f} s."
    if np.isfinite(limits.acceleration).all():
        return (note,)
    default_acceleration = limits.config.default_acceleration_rad_s2
    return (note, f"It accelerates at up to {default_acceleration:g} rad/s²; see max_acceleration.")


def _find_fastest_timing(
    curve: Curve,
    robot: CommandedRobot,
    effort_models: Sequence[EffortModel],
    config: RetimingConfig,
) -> _Timing:
    """Solve on three grids, of which each later one is even in the previous solution's time."""
    limits = robot.driven_limits
    is_unlimited = np.isinf(limits.acceleration)
    limits = limits.tighten_bounds(
        acceleration=np.where(is_unlimited, limits.default_acceleration, np.nan)
    )
    table = _ArcLengthTable(curve, limits.unit_scale, config)

    def solve_timing(grid: _Grid, look_ahead: float) -> _Timing:
        problem = MinimumTimeProblem(
            grid.position, grid.is_stop, limits, effort_models, look_ahead, config
        )
        speed = problem.solve_speeds()
        time = np.append(0, np.cumsum(2 * problem.lengths / (speed[1:] + speed[:-1])))
        return _Timing(grid, time, speed)

    def refine_grid(timing: _Timing, intervals_per_period: int) -> _Grid:
        interval = min(robot.control_period, timing.duration / config.initial_interval_count)
        interval = max(interval / intervals_per_period, timing.duration / config.max_interval_count)
        time, is_stop = _divide_pieces(timing.time[timing.grid.is_stop], interval)
        return table.create_grid(timing.interpolate_distance(time), is_stop)

    length = table.stop_distances[-1]
    spacing = min(length / config.initial_interval_count, config.max_initial_spacing_rad)
    spacing = max(spacing, length / config.max_interval_count)
    timing = solve_timing(table.create_grid(*_divide_pieces(table.stop_distances, spacing)), 0.0)
    grid = refine_grid(timing, intervals_per_period=1)
    timing = solve_timing(grid, 0.0)
    look_ahead_cost = solve_timing(grid, config.look_ahead_s).duration / timing.duration - 1
    look_ahead = config.look_ahead_s / max(1, look_ahead_cost / config.max_look_ahead_cost)
    return solve_timing(refine_grid(timing, config.intervals_per_period), look_ahead)


def _divide_pieces(stops: Array, max_spacing: float) -> tuple[Array, Mask]:
    """Return evenly spaced values between each pair of `stops`, and which of them are stops."""
    pieces = [stops[:1]]
    for start, end in itertools.pairwise(stops):
        interval_count = max(MIN_PIECE_INTERVAL_COUNT, math.ceil((end - start) / max_spacing))
        pieces.append(np.linspace(start, end, interval_count + 1)[1:])
    values = np.concatenate(pieces)
    return values, np.isin(values, stops)
