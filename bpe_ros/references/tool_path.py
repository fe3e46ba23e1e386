"""Converts the Cartesian path of a tool to a continuous curve of joint positions."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline, PPoly

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.references.config import ReferenceConfig
from bpe_ros.references.curve import Curve, concatenate_splines
from bpe_ros.references.errors import InfeasibleTrajectoryError
from bpe_ros.references.interpolation import fit_curve
from bpe_ros.references.inverse_kinematics import InverseKinematics
from bpe_ros.references.points import Points, ToolPoints
from bpe_ros.robot.transforms import pose_to_transform, transform_to_pose

MAX_QUATERNION_NORM_ERROR = 0.05
MIN_PIECE_INTERVAL_COUNT = 4
MIN_CONTINUATION_STEP_RAD = 1e-4
REFINEMENT_FACTORS = (1, 6)  # on the number of poses, until the joints' spline is accurate
MAX_SPLINE_ERROR_FACTOR = 2.0  # on the tolerances of a pose, between the solved poses
MAX_PATH_LENGTH_M = 200.0

PoseSolver = Callable[[Array, Array], Array]
"""Returns (poses, driven) joint positions, given such seeds and (poses, 4, 4) targets."""


@dataclass(frozen=True)
class _Solvers:
    """The solvers of the few poses that are solved in sequence, and of all poses at once."""

    solve_next: PoseSolver
    solve_batch: PoseSolver


class ToolPath:
    """The poses that a link is to pass through, in the frame of the robot's root link.

    Without orientations in `points`, the target orientation is the link's at `robot.home`.
    """

    def __init__(
        self, points: ToolPoints, robot: CommandedRobot, link: str, config: ReferenceConfig
    ) -> None:
        self._robot = robot
        self._link = link
        self._config = config.inverse_kinematics
        self._kinematics = InverseKinematics(robot, link, self._config)
        self._has_orientation = points.quaternion is not None
        poses = _convert_to_root_frame(points, robot, link)
        # A quaternion changes by half of the angle.
        self._unit_scale = np.repeat([self._config.length_scale_m, 0.5], [3, 4])
        pose_points = Points(time=points.time, position=poses, notes=points.notes)
        self._curve = fit_curve(pose_points, self._unit_scale, config.interpolation)

    @property
    def pose_curve(self) -> Curve:
        """The curve of positions and quaternions."""
        return self._curve

    def solve_start(self, is_acceptable: Callable[[Array], bool]) -> Array:
        """Return the (driven,) positions at the first pose.

        They are the solution from home, or else the solution nearest to home. One for which
        `is_acceptable` is False is returned only if there is no other.

        Raises:
            InfeasibleTrajectoryError: if the first pose is out of reach.
        """
        robot = self._robot
        limits = robot.driven_limits
        home = robot.home[: robot.driven_count]
        start = self._curve.stops[:1]
        (position,) = self._kinematics.solve_poses(home[None], self._get_targets(start))
        if self._is_reached(position[None], start).all() and is_acceptable(position):
            return position

        lower = np.maximum(limits.lower, home - np.pi)
        upper = np.minimum(limits.upper, home + np.pi)
        seeds = np.random.default_rng(0).uniform(lower, upper, (self._config.seed_count, len(home)))
        starts = np.repeat(start, len(seeds) + 1)
        targets = self._get_targets(starts)
        solutions = self._kinematics.solve_poses(np.vstack([position, seeds]), targets)
        is_reached = self._is_reached(solutions, starts)
        errors = self._kinematics.compute_errors(solutions, targets)
        if not is_reached.any():
            costs = errors.distance + self._config.orientation_weight_m * errors.angle
            raise self._create_reach_error(solutions[costs.argmin()], start[0])
        costs = np.linalg.norm((solutions - home) / limits.unit_scale, axis=1) + errors.angle
        candidates = solutions[is_reached][costs[is_reached].argsort()]
        return next(filter(is_acceptable, candidates), candidates[0])

    def solve_curve(self) -> Curve:
        """Return the joints' curve, given that the robot's home is at the first pose.

        Raises:
            InfeasibleTrajectoryError: if a pose is out of reach, or the joints would have to jump.
        """
        kinematics = self._kinematics
        iteration_count = self._config.continuation_iteration_count
        local_config = replace(self._config, max_iteration_count=iteration_count)
        local_kinematics = InverseKinematics(self._robot, self._link, local_config)
        try:
            solvers = _Solvers(local_kinematics.solve_poses, kinematics.solve_poses)
            spline = self._solve_pieces(solvers)
        except InfeasibleTrajectoryError:
            if self._has_orientation:
                raise
            solvers = _Solvers(local_kinematics.approach_poses, kinematics.solve_positions)
            spline = self._solve_pieces(solvers)
        notes = self._curve.notes
        angle = kinematics.compute_errors(spline(spline.x), self._get_targets(spline.x)).angle.max()
        if angle > self._config.orientation_tolerance_rad:
            notes += (f"{self._link} cannot hold its orientation, and turns by {angle:.2g} rad.",)
        return replace(self._curve, spline=spline, notes=notes)

    def _solve_pieces(self, solvers: _Solvers) -> PPoly:
        position = self._robot.home[: self._robot.driven_count]
        splines = []
        for start, end in itertools.pairwise(self._curve.stops):
            splines.append(self._solve_piece(start, end, position, solvers))
            position = splines[-1](end)
        return concatenate_splines(splines)

    def _solve_piece(
        self, start: float, end: float, start_position: Array, solvers: _Solvers
    ) -> CubicSpline:
        """Solve a few poses in sequence, and then all poses at once from their interpolation."""
        for factor in REFINEMENT_FACTORS:
            parameters = self._sample_parameters(start, end, factor)
            distances = np.append(0, np.cumsum(self._measure_chords(parameters)))
            seeds = self._continue_solution(
                parameters, distances, start_position, solvers.solve_next
            )
            position = solvers.solve_batch(seeds, self._get_targets(parameters))
            is_reached = self._is_reached(position, parameters)
            if not is_reached.all():
                index = is_reached.argmin()
                raise self._create_reach_error(position[index], parameters[index])
            spline = CubicSpline(parameters, position)
            midpoints = (parameters[1:] + parameters[:-1]) / 2
            is_accurate = self._is_reached(spline(midpoints), midpoints, MAX_SPLINE_ERROR_FACTOR)
            if is_accurate.all():
                return spline
        raise self._create_singularity_error(midpoints[is_accurate.argmin()])

    def _sample_parameters(self, start: float, end: float, refinement_factor: int) -> Array:
        """Return the curve's knots from `start` to `end`, and enough parameters between them."""
        knots = self._curve.spline.x
        knots = knots[np.searchsorted(knots, start) : np.searchsorted(knots, end) + 1]
        chords = self._measure_chords(knots)
        if chords.sum() * self._config.length_scale_m > MAX_PATH_LENGTH_M:
            raise BpeError(f"the path is over {MAX_PATH_LENGTH_M:g} m long; check its units")
        counts = np.maximum(
            chords / self._config.sample_step_rad, MIN_PIECE_INTERVAL_COUNT / len(chords)
        )
        knot_indices = np.append(0, np.cumsum(refinement_factor * np.ceil(counts)))
        return np.interp(np.arange(knot_indices[-1] + 1), knot_indices, knots)

    def _measure_chords(self, parameters: Array) -> Array:
        poses = self._curve.spline(parameters) / self._unit_scale
        return np.linalg.norm(np.diff(poses, axis=0), axis=1)

    def _continue_solution(
        self, parameters: Array, distances: Array, start_position: Array, solve_next: PoseSolver
    ) -> Array:
        """Return approximate joint positions at `parameters`, on the branch of `start_position`.

        They are a function of the distance along the path, so the joints rest when the tool does.
        """
        length = distances[-1]
        if length < MIN_CONTINUATION_STEP_RAD:
            return np.tile(start_position, (len(parameters), 1))
        unit_scale = self._robot.driven_limits.unit_scale
        home = self._robot.home[: self._robot.driven_count]
        step_count = max(MIN_PIECE_INTERVAL_COUNT, length // self._config.continuation_step_rad)
        max_step = length / step_count
        step = max_step
        solved_distances = [0.0]
        solutions = [start_position]
        while solved_distances[-1] < length:
            distance = solved_distances[-1] + step
            if distance > length - step / 4:
                distance = length
            parameter = np.interp([distance], distances, parameters)
            posture_fraction = self._config.posture_gain_per_rad * (distance - solved_distances[-1])
            seed = solutions[-1] + posture_fraction * (home - solutions[-1])
            position = solve_next(seed[None], self._get_targets(parameter))
            is_reached = self._is_reached(position, parameter).all()
            jump = abs((position[0] - solutions[-1]) / unit_scale).max()
            if is_reached and jump <= self._config.max_jump_rad:
                solved_distances.append(distance)
                solutions.append(position[0])
                if jump < self._config.max_jump_rad / 2:
                    step = min(2 * step, max_step)
            elif step > MIN_CONTINUATION_STEP_RAD:
                step /= 2
            elif is_reached:
                raise self._create_singularity_error(parameter[0])
            else:
                raise self._create_reach_error(solutions[-1], parameter[0])
        return CubicSpline(solved_distances, solutions)(distances)

    def _get_targets(self, parameters: Array) -> Array:
        return pose_to_transform(self._curve.spline(parameters))

    def _is_reached(self, position: Array, parameters: Array, factor: float = 1.0) -> Mask:
        """Return whether each pose is within `factor` times the tolerances of its target."""
        errors = self._kinematics.compute_errors(position, self._get_targets(parameters))
        is_reached = errors.distance <= factor * self._config.position_tolerance_m
        if self._has_orientation:
            is_reached &= errors.angle <= factor * self._config.orientation_tolerance_rad
        return is_reached

    def _create_reach_error(self, position: Array, parameter: float) -> InfeasibleTrajectoryError:
        """Return the error for an unreachable pose, to which (driven,) `position` is nearest."""
        limits = self._robot.driven_limits
        coordinates = ", ".join(f"{value:z.3f}" for value in self._curve.spline(parameter)[:3])
        message = f"({coordinates}) m is out of reach for {self._link}"
        if self._has_orientation:
            message += " with the given orientation"
        margins = np.minimum(position - limits.lower, limits.upper - position)
        is_at_limit = margins < limits.position_tolerance
        advice = ""
        if is_at_limit.any() and parameter > self._curve.stops[0]:
            message += f", as {limits.names[is_at_limit.argmax()]} is at its limit"
            advice = "another home may give a configuration that avoids it"
        return self._curve.create_error(Fault(FaultCode.OUT_OF_REACH, message), parameter, advice)

    def _create_singularity_error(self, parameter: float) -> InfeasibleTrajectoryError:
        fault = Fault(FaultCode.OUT_OF_REACH, "the joints would have to jump at a singularity")
        return self._curve.create_error(fault, parameter, "move the path, or set another home")


def _convert_to_root_frame(points: ToolPoints, robot: CommandedRobot, link: str) -> Array:
    """Return the (points, 7) poses, whose quaternions change continuously."""
    model = robot.model
    frame = points.frame_id or model.root_link
    fixed_links = [name for name in model.links if robot.scene.is_static(name)]
    if frame not in fixed_links:
        raise BpeError(
            f"the path's frame_id {frame} is not a link that is fixed to the URDF's root; "
            f"give the poses in one of {', '.join(fixed_links)}"
        )
    frame_transform = model.compute_link_transform(frame, robot.home)
    if points.quaternion is None:
        home_transform = model.compute_link_transform(link, robot.home)
        home_pose = transform_to_pose(np.linalg.inv(frame_transform) @ home_transform)
        quaternion = np.tile(home_pose[3:], (len(points.position), 1))
    else:
        quaternion = points.quaternion
        norm_errors = abs(np.linalg.norm(quaternion, axis=1) - 1)
        if norm_errors.max() > MAX_QUATERNION_NORM_ERROR:
            index = norm_errors.argmax()
            raise BpeError(
                f"the quaternion {quaternion[index].tolist()} of the path's point {index + 1} "
                "does not have a length of 1"
            )
    transforms = frame_transform @ pose_to_transform(np.hstack([points.position, quaternion]))
    poses = transform_to_pose(transforms)
    is_flipped = (poses[1:, 3:] * poses[:-1, 3:]).sum(axis=1) < 0
    poses[1:, 3:] *= np.cumprod(np.where(is_flipped, -1, 1))[:, None]
    return poses
