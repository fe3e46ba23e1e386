"""Dynamic movement primitives: a damped spring to the goal, shaped by a learned forcing term."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from numpy.polynomial import legendre

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.parameterization import SearchSpace, Subspace
from bpe_ros.policies.base import PlannedMotion, TrajectoryPolicy
from bpe_ros.policies.context import PolicyContext, PolicyProfile, require_driven_goals
from bpe_ros.policies.dmp_dynamics import (
    MIN_INTEGRATION_STEP_COUNT,
    REFERENCE_DURATION_S,
    UnitResponses,
    compute_unit_responses,
    resample_rows,
    solve_smooth_weights,
    solve_weights,
)
from bpe_ros.policies.rounding import Vector, round_vector
from bpe_ros.robot.joint_trajectory import create_spline_trajectory
from bpe_ros.robot.s_curve import MIN_JERK_WIDTHS, compute_s_curve
from bpe_ros.settings.tasks import FREE, CustomTaskSettings

PROFILE = PolicyProfile(
    interface_name="trajectory",
    default_budget=1_500,
    unused_settings=frozenset({"hidden", "interface"}),
)
SCENE_FAULT_CODES = (FaultCode.COLLISION, FaultCode.CLEARANCE_LIMIT)


@dataclass(frozen=True)
class DmpConfig:
    """Hyperparameters of the search for a dynamic movement primitive (DMP).

    Attributes:
        reach_per_amplitude: the setting `reach`, divided by the policy's `amplitude`.
        end_direction_scale: the scale of the basis directions of degree 0 and 1, which change the
            final position and velocity.
        goal_sigma_factor: the standard deviation of a learned goal, as a multiple of `amplitude`.
        duration_sigma_rad: the standard deviation of the angle that encodes a learned duration.
        s_curves: the widths of the initial motions that are tried under a jerk limit, in order.
            The later ones trade a higher jerk for a lower speed or acceleration.
    """

    reach_per_amplitude: float = 5
    end_direction_scale: float = 0.03
    goal_sigma_factor: float = 1.0
    duration_sigma_rad: float = 0.3
    s_curves: tuple[Vector, ...] = (
        (0.5, 0.3, 0.2),
        MIN_JERK_WIDTHS,
        (0.6, 0.25, 0.15),
        (0.5, 0.4, 0.1),
        (0.6, 0.3, 0.1),
        (0.7, 0.2, 0.1),
        (0.65, 0.3, 0.05),
        (0.8, 0.15, 0.05),
        (0.67, 0.32, 0.01),
    )


DEFAULT_DMP_CONFIG = DmpConfig()


@dataclass(frozen=True)
class DmpPolicy(TrajectoryPolicy):
    """One primitive for each driven joint, from rest at `start` toward `goal`.

    The motion is linear in the (joints, kernels) weights, which are the parameters when flattened.

    Attributes:
        duration: the duration in s, which is sampled at `step_count` + 1 evenly spaced times.
        amplitude: the largest displacement, in rad, of a unit step along the smooth basis.
        is_anchored: whether the smooth basis keeps the end of the motion near the goal.
        s_curve_widths: the widths of the initial motion under a jerk limit; see `compute_s_curve`.
            The smooth basis then has no acceleration at either end. It is empty for a cubic.
            It affects only the search, and is not stored.
        basis_degrees: the degrees of the smooth basis's Legendre polynomials, in search order.
    """

    stored_kind = "DMP"
    stored_keys = {
        "start": "start",
        "goal": "goal",
        "duration": "duration",
        "steps": "step_count",
        "kernels": "kernel_count",
        "spread": "amplitude",
        "anchored": "is_anchored",
    }
    search_keys: ClassVar[tuple[str, ...]] = ("spread", "anchored")
    default_library_task_count = 100
    max_library_parameter_count = math.inf
    learns_goal_and_duration = True
    basis_degrees: ClassVar[tuple[int, ...]] = (2, 3, 4, 5, 0, 1, 6, 7, 8, 9, 10)

    start: Vector
    goal: Vector
    duration: float = REFERENCE_DURATION_S
    step_count: int = MIN_INTEGRATION_STEP_COUNT
    kernel_count: int = 100
    amplitude: float = 0.1
    is_anchored: bool = True
    s_curve_widths: Vector = field(default=(), compare=False, kw_only=True)
    config: DmpConfig = field(default=DEFAULT_DMP_CONFIG, compare=False, repr=False, kw_only=True)

    @classmethod
    def get_profile(cls, settings: CustomTaskSettings) -> PolicyProfile:
        if settings.floating:
            raise BpeError("a floating robot cannot track a dmp; use rhythm, or a feedback policy")
        return PROFILE

    @classmethod
    def validate_context(cls, context: PolicyContext) -> None:
        settings = context.settings
        if isinstance(settings.duration, tuple) and settings.duration[0] >= context.duration:
            raise BpeError(f"duration must be [shortest, longest], not {list(settings.duration)}")
        if settings.goal != FREE:
            advice = "set a position, or learn the goal of every joint with goal: free"
            require_driven_goals(context, "dmp", advice)

    @classmethod
    def create(cls, context: PolicyContext, config: DmpConfig = DEFAULT_DMP_CONFIG) -> "DmpPolicy":
        """Return a `FreeDmpPolicy` if the goal or the duration is to be learned."""
        robot = context.robot
        settings = context.settings
        unit_scale = float(robot.driven_limits.unit_scale.min())
        policy = cls(
            start=round_vector(robot.home[: robot.driven_count]),
            goal=round_vector(context.goal.position[: robot.driven_count]),
            duration=context.duration,
            step_count=context.step_count,
            amplitude=settings.reach / config.reach_per_amplitude * unit_scale,
            config=config,
        )
        if settings.goal == FREE or get_min_duration(settings):
            from bpe_ros.policies.free_dmp import FreeDmpPolicy  # avoids a circular import

            policy = FreeDmpPolicy.from_dmp(policy, context)
        limits = robot.driven_limits
        if (limits.jerk * robot.control_period < limits.acceleration).any():
            return policy._select_s_curve(robot)  # the jerk limit forbids a step in acceleration
        return policy

    @property
    def kind(self) -> str:
        return "dmp"

    @property
    def parameter_count(self) -> int:
        return self.weight_count

    @property
    def weight_count(self) -> int:
        return len(self.start) * self.kernel_count

    @property
    def _phase(self) -> Array:
        return np.linspace(0, 1, self.step_count + 1)

    @property
    def _displacement(self) -> Array:
        return np.subtract(self.goal, self.start)

    @property
    def _unit_responses(self) -> UnitResponses:
        return compute_unit_responses(self.step_count, self.kernel_count)

    def get_search_space(self, rng: np.random.Generator) -> SearchSpace:
        """The mean ends at rest at the goal. It is a minimum-acceleration cubic, or an S-curve."""
        mean, sigma = self._compute_initial_distribution()
        subspace = Subspace(
            origin=mean.copy(), basis=self.compute_basis(), rank=self._get_initial_rank()
        )
        return SearchSpace(mean=mean, sigma=sigma, smooth_subspace=subspace)

    def bind_parameters(self, parameters: Array) -> PlannedMotion:
        weights_shape = (len(parameters), len(self.start), self.kernel_count)
        weights = parameters.mean(axis=1).reshape(weights_shape)
        displacement = np.broadcast_to(self._displacement[:, None], (*weights.shape[:2], 1))
        inputs = np.concatenate([weights, displacement], axis=2).transpose(0, 2, 1)
        responses = self._unit_responses
        return PlannedMotion(
            position=responses.position @ inputs + self.start,
            velocity=responses.velocity @ inputs * (REFERENCE_DURATION_S / self.duration),
        )

    def fit_parameters(self, phase: Array, path: Array) -> Array:
        return self._fit_weights(phase, path)

    def compute_basis(self) -> Array:
        """Return (n, k) directions that each add a Legendre polynomial to one joint's acceleration.

        The directions are whitened: orthogonal, and of equal norm in acceleration. The exceptions
        are degrees 0 and 1, which alone change the final position and velocity, and so are scaled
        down. The columns are ordered by polynomial, and then by joint.

        With `s_curve_widths`, the polynomials are added to the jerk, and are whitened in jerk.
        """
        identity = np.eye(len(self.start))
        joint_basis = self._compute_joint_basis()
        return np.hstack([np.kron(identity, direction[:, None]) for direction in joint_basis.T])

    def project_onto_basis(self, parameter_changes: Array) -> Array:
        """The projection minimizes the error in acceleration."""
        weight_velocity_responses = self._unit_responses.velocity[:, :-1]
        acceleration = np.diff(weight_velocity_responses, axis=0)
        projection = np.linalg.pinv(acceleration @ self._compute_joint_basis()) @ acceleration
        coordinates = (
            parameter_changes.reshape(len(parameter_changes), -1, self.kernel_count) @ projection.T
        )
        return coordinates.swapaxes(1, 2).reshape(len(parameter_changes), -1)

    def compute_progress(self, phase: Array) -> Array:
        """Return the fraction of its displacement that the initial motion has made at `phase`."""
        if self.s_curve_widths:
            return compute_s_curve(phase, self.s_curve_widths)
        return compute_smoothstep(phase)

    def _select_s_curve(self, robot: CommandedRobot) -> Self:
        """Return a copy with the first S-curve that keeps the joint limits, or else the first."""
        policies = [replace(self, s_curve_widths=widths) for widths in self.config.s_curves]
        for policy in policies:
            mean, _ = policy._compute_initial_distribution()
            path = policy.compute_path(mean[np.newaxis])
            trajectory = create_spline_trajectory(path, robot.control_period, robot.driven_limits)
            fault = robot.check_trajectory(trajectory)
            if fault is None or fault.code in SCENE_FAULT_CODES:
                return policy
        return policies[0]

    def _compute_initial_distribution(self) -> tuple[Array, Array]:
        """Return the (n,) mean and standard deviations of the initial search distribution."""
        path = np.outer(self.compute_progress(self._phase), self._displacement) + self.start
        return self._fit_weights(self._phase, path), np.ones(self.weight_count)

    def _get_initial_rank(self) -> int:
        """Return a rank of one for each joint, or two for each if `start` equals `goal`."""
        directions_per_joint = 2 if self.start == self.goal else 1
        return directions_per_joint * len(self.start)

    def _fit_weights(self, phase: Array, path: Array) -> Array:
        forced_path = resample_rows(path, phase, self._phase) - self.start
        goal_response = self._unit_responses.position[:, -1]
        forced_path -= np.outer(goal_response, self._displacement)
        return self._solve_weights(forced_path).T.ravel()

    def _solve_weights(self, forced_paths: Array) -> Array:
        if self.s_curve_widths:
            return solve_smooth_weights(forced_paths, self.kernel_count)
        return solve_weights(forced_paths, self.kernel_count)

    def _compute_joint_basis(self) -> Array:
        """Return one joint's (kernels, degrees) block of the smooth basis."""
        ordered_degrees = self.basis_degrees if self.is_anchored else sorted(self.basis_degrees)
        degree_limit = min(self.kernel_count, self.step_count)
        degrees = np.array([degree for degree in ordered_degrees if degree < degree_limit])
        if self.s_curve_widths:
            # The integral of a Legendre polynomial of degree 1 or more is 0 at both ends.
            jerk_series = np.eye(degrees.max() + 2)[:, degrees + 1]
            acceleration_series = legendre.legint(jerk_series, lbnd=-1)
            scales = np.sqrt(2 * degrees + 3)
        else:
            acceleration_series = np.eye(degrees.max() + 1)[:, degrees]
            scales = np.sqrt(2 * degrees + 1)  # gives all Legendre polynomials the same norm
        if self.is_anchored:
            scales[degrees < 2] *= self.config.end_direction_scale
        position_series = legendre.legint(acceleration_series * scales, 2, lbnd=-1)
        paths = legendre.legval(2 * self._phase - 1, position_series).T
        return self._solve_weights(paths * self.amplitude / np.abs(paths).max())


def compute_smoothstep(phase: Array) -> Array:
    """Return the cubic that goes from rest at 0 to rest at 1, for a `phase` in [0, 1]."""
    return phase**2 * (3 - 2 * phase)


def get_min_duration(settings: CustomTaskSettings) -> float:
    """Return the lower bound of a learned duration in s, or 0 if the duration is fixed."""
    if isinstance(settings.duration, tuple):
        return settings.duration[0]
    return 0.0
