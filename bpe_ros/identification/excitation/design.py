"""Designs the three motions of `bpe identify`.

A cycle is a Fourier series for each joint, whose coefficients maximize `InformationCriterion`. The
joints' ranges start at `reach` around home, and are cut where a motion lacks its clearance.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.errors import BpeError
from bpe_ros.identification.excitation.fourier import (
    FourierCycle,
    MotionBounds,
    create_path,
    scale_cycle,
)
from bpe_ros.identification.excitation.information import InformationCriterion
from bpe_ros.identification.excitation.workspace import (
    DEFAULT_WORKSPACE_CONFIG,
    Workspace,
    WorkspaceConfig,
)
from bpe_ros.robot.joint_trajectory import create_spline_trajectory
from bpe_ros.robot.spec import RobotSpec

# The index of each motion in `Excitation.paths`, which is also the order of execution.
SLOW_INDEX = 0
FAST_INDEX = 1
VALIDATION_INDEX = 2
MOTION_NAMES = ("slow", "fast", "validation")
MIN_REMOVED_FRACTION = 1e-6  # avoids a division by zero for a side that cannot be cut
EXTENT_STRIDE = 4  # of the checked samples, since the extent is only displayed


@dataclass(frozen=True)
class ExcitationConfig:
    """The hyperparameters of `design_excitation`. A value in rad is scaled by `unit_scale`.

    Attributes:
        cycle_count: the number of cycles in a fast motion. The slow motion is one cycle.
        max_frequency_hz: the frequency of the highest harmonic, which is far below the resonances
            of an arm.
        min_harmonic_count: the number of harmonics of a cycle that is too short for that frequency.
        ramp_fraction: the fraction of an episode over which a motion blends from and to home.
        limit_fraction: the fraction of the speed, acceleration and jerk limits that a cycle uses.
        max_speed_rad_s, max_acceleration_rad_s2: the bounds for a joint with higher limits.
        position_margin_rad: the distance that a motion keeps from a position limit.
        effort_fraction: the fraction of the effort limit that the nominal dynamics may need. If
            more is needed at home, it is the fraction of the remainder.
        min_range_rad: the range below which a joint cannot be identified.
        backoff_factor: the factor on the bounds after a motion has exceeded a limit.
        cut_fraction: the fraction of the distance from home to a bound that one cut removes.
        cut_sample_count: the number of unsafe configurations that one round of cuts excludes.
        max_cut_round_count: the number of checks after which the design fails.
        check_sample_count: the number of configurations of one motion that are checked.
        population_size, generation_count: the size of the (1 + lambda) search.
        mutation_sigma: its step, as a fraction of the initial coefficients' standard deviation.
        samples_per_harmonic, noise_fraction, payload_sigmas: see `InformationCriterion`.
    """

    workspace: WorkspaceConfig = DEFAULT_WORKSPACE_CONFIG
    cycle_count: int = 3
    max_frequency_hz: float = 0.8
    min_harmonic_count: int = 3
    ramp_fraction: float = 0.1
    limit_fraction: float = 0.5
    max_speed_rad_s: float = 1.2
    max_acceleration_rad_s2: float = 4.0
    position_margin_rad: float = 0.1
    effort_fraction: float = 0.6
    min_range_rad: float = 0.05
    backoff_factor: float = 0.85
    cut_fraction: float = 0.2
    cut_sample_count: int = 24
    max_cut_round_count: int = 40
    check_sample_count: int = 400
    population_size: int = 12
    generation_count: int = 12
    mutation_sigma: float = 0.3
    samples_per_harmonic: int = 6
    noise_fraction: float = 0.002
    payload_sigmas: float = 0.1


DEFAULT_EXCITATION_CONFIG = ExcitationConfig()


@dataclass(frozen=True, eq=False)
class Excitation:
    """The motions of an identification. Each starts and ends at rest at home.

    Attributes:
        paths: (3, steps + 1, joints) the positions of the motions in `MOTION_NAMES`. The slow
            motion follows the cycle of the fast motion.
        extent: (2, 3) the corners of a box that contains the moving links, in the root's frame.
        table_height: the z coordinate of the assumed table, in m.
    """

    paths: Array
    extent: Array
    table_height: float

    def to_stored_arrays(self) -> dict[str, Any]:
        """Return the contents of `excitation.npz`, whose keys are part of the run format."""
        return {"paths": self.paths, "extent": self.extent, "table": self.table_height}

    @classmethod
    def from_stored_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(
            paths=arrays["paths"], extent=arrays["extent"], table_height=float(arrays["table"])
        )


def design_excitation(
    robot: RobotSpec,
    step_count: int,
    reach: float,
    seed: int,
    config: ExcitationConfig = DEFAULT_EXCITATION_CONFIG,
) -> Excitation:
    """Return motions of `step_count` control periods for a `robot` without passive joints.

    Args:
        reach: the maximum distance of a joint from home, in rad, or in 0.1 m if it is prismatic.

    Raises:
        BpeError: if a joint cannot move within the limits and the clearances.
    """
    designer = _Designer(robot, step_count, reach, np.random.default_rng(seed), config)
    shapes = [designer.sample_shape(), designer.sample_shape()]
    designer.tighten_bounds(shapes)
    shapes = [designer.optimize_shape(shape) for shape in shapes]
    designer.tighten_bounds(shapes)
    paths = designer.create_paths(shapes)
    workspace = designer.workspace
    samples = designer.select_check_samples(paths)
    extent = workspace.compute_extent(samples[::EXTENT_STRIDE])
    return Excitation(paths=paths, extent=extent, table_height=workspace.table_height)


def compute_path_efforts(robot: RobotSpec, path: Array) -> Array:
    """Return the nominal (..., steps + 1, joints) efforts of positions one period apart."""
    velocity = np.gradient(path, robot.control_period, axis=-2)
    acceleration = np.gradient(velocity, robot.control_period, axis=-2)
    return robot.rigid_body_dynamics.compute_inverse_dynamics(path, velocity, acceleration)


class _Designer:
    """Holds the current bounds. A shape is the argument of `scale_cycle`."""

    def __init__(
        self,
        robot: RobotSpec,
        step_count: int,
        reach: float,
        rng: np.random.Generator,
        config: ExcitationConfig,
    ) -> None:
        self.workspace = Workspace(robot, config.workspace)
        self._robot = robot
        self._rng = rng
        self._config = config
        self._time: Array = robot.control_period * np.arange(step_count + 1, dtype=float)
        self._period = self._time[-1] / config.cycle_count
        harmonic_count = math.floor(config.max_frequency_hz * self._period)
        self._harmonic_count = max(config.min_harmonic_count, harmonic_count)
        self._bounds = _create_initial_bounds(robot, reach, config)
        self._max_effort = _compute_max_effort(robot, config.effort_fraction)
        self._criterion = InformationCriterion(
            robot,
            sample_count=config.samples_per_harmonic * self._harmonic_count,
            noise_fraction=config.noise_fraction,
            payload_sigmas=config.payload_sigmas,
        )

    def sample_shape(self) -> Array:
        """Return random coefficients for which every harmonic has the same expected speed."""
        normal = self._rng.standard_normal((2, self._harmonic_count, self._robot.joint_count))
        return (normal[0] + 1j * normal[1]) / np.arange(1, self._harmonic_count + 1)[:, None]

    def optimize_shape(self, shape: Array) -> Array:
        config = self._config
        for _ in range(config.generation_count):
            candidates = [shape]
            for _ in range(config.population_size):
                candidates.append(shape + config.mutation_sigma * self.sample_shape())
            cycles = [self._create_cycle(candidate) for candidate in candidates]
            shape = candidates[self._criterion.compute_gains(cycles).argmax()]
        return shape

    def create_paths(self, shapes: list[Array]) -> Array:
        """Return `Excitation.paths` for the shapes of the fast motion and the validation."""
        config = self._config
        home = self._robot.home
        ramp_time = config.ramp_fraction * self._time[-1]
        fast_cycle, validation_cycle = map(self._create_cycle, shapes)
        return np.array(
            [
                create_path(fast_cycle, home, self._time, 1 / config.cycle_count, ramp_time),
                create_path(fast_cycle, home, self._time, 1, ramp_time),
                create_path(validation_cycle, home, self._time, 1, ramp_time),
            ]
        )

    def select_check_samples(self, paths: Array) -> Array:
        """Return (samples, joints) evenly spaced configurations of all `paths`."""
        stride = math.ceil(paths.shape[1] / self._config.check_sample_count)
        return np.concatenate(paths[:, ::stride])

    def tighten_bounds(self, shapes: list[Array]) -> None:
        """Tighten the bounds until the motions of `shapes` keep every limit and clearance."""
        for _ in range(self._config.max_cut_round_count):
            self._validate_ranges()
            paths = self.create_paths(shapes)
            samples = self.select_check_samples(paths)
            is_unsafe = self._find_unsafe_samples(samples)
            if is_unsafe.any():
                self._exclude_configurations(samples[is_unsafe])
            elif self._is_within_limits(paths):
                return
            else:
                self._reduce_motion()
        self._raise_infeasible("the joints")

    def _create_cycle(self, shape: Array) -> FourierCycle:
        return scale_cycle(shape, self._period, self._robot.home, self._bounds)

    def _is_within_limits(self, paths: Array) -> bool:
        robot = self._robot
        if (abs(compute_path_efforts(robot, paths)) > self._max_effort.total).any():
            return False
        trajectories = [
            create_spline_trajectory(path, robot.control_period, robot.limits) for path in paths
        ]
        return all(robot.check_trajectory(trajectory) is None for trajectory in trajectories)

    def _reduce_motion(self) -> None:
        bounds = self._bounds
        factor = self._config.backoff_factor
        self._bounds = replace(
            bounds,
            speed=factor * bounds.speed,
            acceleration=factor * bounds.acceleration,
            jerk=factor * bounds.jerk,
        )

    def _find_unsafe_samples(self, position: Array) -> Mask:
        """Return which (samples, joints) configurations lack clearance, or need too much effort."""
        static_effort = self._robot.rigid_body_dynamics.compute_gravity_torque(position)
        is_overloaded = (abs(static_effort) > self._max_effort.static).any(axis=1)
        return is_overloaded | self.workspace.find_unsafe_samples(position)

    def _find_causes(self, unsafe_position: Array) -> Mask:
        """Return the (samples, joints) whose return to home makes a sample safe, or else all."""
        joint_count = self._robot.joint_count
        variants = np.where(np.eye(joint_count), self._robot.home, unsafe_position[:, None])
        is_cause = ~self._find_unsafe_samples(np.concatenate(variants)).reshape(-1, joint_count)
        return is_cause | ~is_cause.any(axis=1, keepdims=True)

    def _exclude_configurations(self, unsafe_position: Array) -> None:
        """Cut the ranges until they exclude a subsample of (samples, joints) `unsafe_position`.

        Each cut excludes the most samples for the fraction of a range that it removes, as in the
        patient rule induction method.
        """
        config = self._config
        home = self._robot.home
        position = unsafe_position[:: math.ceil(len(unsafe_position) / config.cut_sample_count)]
        signs = np.array([-1, 1])[:, None]  # the lower and the upper side of each range
        distances = signs * (np.array([self._bounds.lower, self._bounds.upper]) - home)
        offsets = signs * np.where(self._find_causes(position), position - home, 0)[:, None]
        min_distance = config.min_range_rad * self._robot.limits.unit_scale / 4
        while len(offsets):
            cut_distances = (1 - config.cut_fraction) * np.minimum(distances, offsets.max(axis=0))
            cut_distances[cut_distances < min_distance] = 0
            is_excluded = offsets > cut_distances
            width = distances.sum(axis=0).clip(min_distance)
            removed_fraction = ((distances - cut_distances) / width).clip(MIN_REMOVED_FRACTION)
            gain = is_excluded.sum(axis=0) / removed_fraction
            if not gain.any():
                self._raise_infeasible("the joints")
            side_index, joint_index = np.unravel_index(gain.argmax(), gain.shape)
            distances[side_index, joint_index] = cut_distances[side_index, joint_index]
            offsets = offsets[~is_excluded[:, side_index, joint_index]]
        self._bounds = replace(self._bounds, lower=home - distances[0], upper=home + distances[1])

    def _validate_ranges(self) -> None:
        limits = self._robot.limits
        width = (self._bounds.upper - self._bounds.lower) / limits.unit_scale
        if width.min() < self._config.min_range_rad:
            self._raise_infeasible(limits.names[width.argmin()])

    def _raise_infeasible(self, subject: str) -> NoReturn:
        raise BpeError(
            f"no motion of {subject} around home keeps the limits, and a clearance from the robot "
            "itself, the objects and a table under it; choose a home with more free space, or a "
            "larger reach"
        )


@dataclass(frozen=True, eq=False)
class _EffortBounds:
    """The (joints,) bounds on the nominal gravity torque, and on the whole nominal effort."""

    static: Array
    total: Array


def _compute_max_effort(robot: RobotSpec, fraction: float) -> _EffortBounds:
    limit = robot.limits.effort
    home_effort = abs(robot.rigid_body_dynamics.compute_gravity_torque(robot.home))
    home_effort += robot.nominal_dynamics.friction
    if (home_effort >= limit).any():
        index = (home_effort / limit).argmax()
        raise BpeError(
            f"{robot.joint_names[index]} needs an effort of {home_effort[index]:.3g} to leave "
            f"home, over its limit of {limit[index]:.3g}"
        )
    total = home_effort + fraction * (limit - home_effort)
    return _EffortBounds(static=home_effort + fraction * (total - home_effort), total=total)


def _create_initial_bounds(
    robot: RobotSpec, reach: float, config: ExcitationConfig
) -> MotionBounds:
    limits = robot.limits
    unit_scale = limits.unit_scale
    margin = np.minimum(config.position_margin_rad * unit_scale, (limits.upper - limits.lower) / 4)
    lower = np.maximum(robot.home - reach * unit_scale, limits.lower + margin)
    upper = np.minimum(robot.home + reach * unit_scale, limits.upper - margin)
    fraction = config.limit_fraction
    return MotionBounds(
        lower=np.minimum(lower, robot.home),
        upper=np.maximum(upper, robot.home),
        speed=np.minimum(fraction * limits.speed, config.max_speed_rad_s * unit_scale),
        acceleration=np.minimum(
            fraction * limits.acceleration, config.max_acceleration_rad_s2 * unit_scale
        ),
        jerk=fraction * limits.jerk,
    )
