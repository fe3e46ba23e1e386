"""A movement primitive that also learns its goal, its duration, or both."""

from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.policies.base import PlannedMotion
from bpe_ros.policies.context import PolicyContext
from bpe_ros.policies.dmp import DmpPolicy, compute_smoothstep, get_min_duration
from bpe_ros.policies.rounding import Vector, format_vector, round_vector
from bpe_ros.settings.tasks import FREE

MAX_STORED_LIMIT_RAD = 1e6  # replaces an infinite position limit

# Stored parameters depend on these constants.
SATURATION_BAND_FRACTION = 0.04  # the width of the saturation band at each limit, over the range
USABLE_BAND_FRACTION = 0.9  # the fraction of the saturation band that a path may enter
DURATION_OFFSET_RAD = 0.5  # the initial duration is at three quarters of its range


@dataclass(frozen=True)
class FreeDmpPolicy(DmpPolicy):
    """A movement primitive that ends at rest, and holds its final position until `duration`.

    The weights are followed by an offset of each joint's goal, if that is learned, and by an angle
    whose sine selects a duration between `min_duration` and `duration`, if that is learned.

    Attributes:
        has_free_goal: whether the goal is learned.
        min_duration: the lower bound of the learned duration in s, or 0 if the duration is fixed.
        lower, upper: (driven,) the position limits in rad or m. Paths saturate near the limits, so
            no candidate violates them.
    """

    stored_kind = "FreeDMP"
    stored_keys = {
        **DmpPolicy.stored_keys,
        "free": "has_free_goal",
        "shortest": "min_duration",
        "lower": "lower",
        "upper": "upper",
    }
    search_keys = (*DmpPolicy.search_keys, "lower", "upper")
    basis_degrees: ClassVar[tuple[int, ...]] = tuple(range(2, 11))

    has_free_goal: bool = False
    min_duration: float = 0.0
    lower: Vector = ()
    upper: Vector = ()

    @classmethod
    def from_dmp(cls, dmp: DmpPolicy, context: PolicyContext) -> Self:
        """Return `dmp` with a learned goal, duration or both, as `context.settings` specify."""
        limits = context.robot.driven_limits
        return cls(
            **{dmp_field.name: getattr(dmp, dmp_field.name) for dmp_field in fields(dmp)},
            has_free_goal=context.settings.goal == FREE,
            min_duration=get_min_duration(context.settings),
            lower=round_vector(limits.lower.clip(min=-MAX_STORED_LIMIT_RAD)),
            upper=round_vector(limits.upper.clip(max=MAX_STORED_LIMIT_RAD)),
        )

    @property
    def parameter_count(self) -> int:
        return self.weight_count + len(self._extra_sigma)

    @property
    def _extra_sigma(self) -> Array:
        """The initial standard deviations of the parameters that follow the weights."""
        sigmas = []
        if self.has_free_goal:
            sigmas += [self.config.goal_sigma_factor * self.amplitude] * len(self.start)
        if self.min_duration:
            sigmas.append(self.config.duration_sigma_rad)
        return np.array(sigmas)

    def bind_parameters(self, parameters: Array) -> PlannedMotion:
        motion = super().bind_parameters(parameters[..., : self.weight_count])
        if self.has_free_goal:
            motion = self._offset_goal(motion, parameters)
        motion = self._saturate_positions(motion)
        if self.min_duration:
            motion = self._rescale_time(motion, self._compute_durations(parameters))
        return motion

    def fit_parameters(self, phase: Array, path: Array) -> Array:
        extra_parameters = np.zeros_like(self._extra_sigma)
        if self.has_free_goal:
            goal_offset = path[-1] - self.goal
            extra_parameters[: len(goal_offset)] = goal_offset
            path = path - np.outer(compute_smoothstep(phase), goal_offset)
        return np.concatenate([self._fit_weights(phase, path), extra_parameters])

    def compute_basis(self) -> Array:
        """Return the goal and duration directions, followed by the path directions."""
        path_basis = super().compute_basis()
        direction_count = path_basis.shape[1]
        extra_count = len(self._extra_sigma)
        return np.block(
            [
                [self._compute_extra_weights(), path_basis],
                [np.diag(self._extra_sigma), np.zeros((extra_count, direction_count))],
            ]
        )

    def project_onto_basis(self, parameter_changes: Array) -> Array:
        extra_coordinates = parameter_changes[:, self.weight_count :] / self._extra_sigma
        extra_weights = extra_coordinates @ self._compute_extra_weights().T
        weight_changes = parameter_changes[:, : self.weight_count] - extra_weights
        path_coordinates = super().project_onto_basis(weight_changes)
        return np.hstack([extra_coordinates, path_coordinates])

    def format_parameters(self, members: Array) -> list[str]:
        single_candidate = members[np.newaxis]
        motion = self.bind_parameters(single_candidate)
        lines = []
        if self.has_free_goal:
            lines.append(f"goal: {format_vector(motion.position[0, -1])}")
        if motion.duration is not None:
            lines.append(f"duration: {motion.duration[0]:.4g}")
        return lines

    def _compute_extra_weights(self) -> Array:
        """Return the (weights, extras) changes that accompany the goal and duration directions.

        They turn the cubic by which a goal is offset into the S-curve of the initial motion.
        """
        extra_sigma = self._extra_sigma
        weights = np.zeros((self.weight_count, len(extra_sigma)))
        if self.has_free_goal and self.s_curve_widths:
            correction = self.compute_progress(self._phase) - compute_smoothstep(self._phase)
            joint_count = len(self.start)
            joint_weights = self._solve_weights(correction[:, None])
            weights[:, :joint_count] = np.kron(np.diag(extra_sigma[:joint_count]), joint_weights)
        return weights

    def _compute_initial_distribution(self) -> tuple[Array, Array]:
        mean, sigma = super()._compute_initial_distribution()
        extra_sigma = self._extra_sigma
        return np.append(mean, np.zeros_like(extra_sigma)), np.append(sigma, extra_sigma)

    def _get_initial_rank(self) -> int:
        """The search starts with the goal, the duration, and one direction for each joint."""
        return len(self.start) + len(self._extra_sigma)

    def _compute_durations(self, parameters: Array) -> Array:
        duration_angle = parameters[..., -1].mean(axis=1)
        fraction = (1 + np.sin(DURATION_OFFSET_RAD + duration_angle)) / 2
        return self.min_duration + (self.duration - self.min_duration) * fraction

    def _offset_goal(self, motion: PlannedMotion, parameters: Array) -> PlannedMotion:
        """Add a smoothstep that moves the end of the motion."""
        member_offsets = parameters[..., self.weight_count : self.weight_count + len(self.start)]
        offset = member_offsets.mean(axis=1)[:, None]
        phase = self._phase[:, None]
        return PlannedMotion(
            position=motion.position + offset * phase**2 * (3 - 2 * phase),
            velocity=motion.velocity + offset * 6 * phase * (1 - phase) / self.duration,
        )

    def _saturate_positions(self, motion: PlannedMotion) -> PlannedMotion:
        """Compress positions near the limits. `start` and `goal` are not affected."""
        lower = np.array(self.lower)
        upper = np.array(self.upper)
        band = SATURATION_BAND_FRACTION * np.minimum(upper - lower, 2 * np.pi)
        linear_lower = np.min([self.start, self.goal, lower + band], axis=0)
        linear_upper = np.max([self.start, self.goal, upper - band], axis=0)
        clipped_position = np.clip(motion.position, linear_lower, linear_upper)
        excess = motion.position - clipped_position
        is_below = motion.position < linear_lower
        margin = np.where(is_below, linear_lower - lower, upper - linear_upper)
        max_excess = margin * USABLE_BAND_FRACTION + 1e-12  # avoids a division by zero
        factor = 1 / np.hypot(1, excess / max_excess)
        return PlannedMotion(
            position=clipped_position + excess * factor, velocity=motion.velocity * factor**3
        )

    def _rescale_time(self, motion: PlannedMotion, durations: Array) -> PlannedMotion:
        """Resample `motion`, with a constant acceleration in each step, to end at `durations`."""
        speedup = (self.duration / durations)[:, None, None]
        scaled_phase = speedup * self._phase[:, None]
        max_scaled_step = self.step_count - 1e-9  # keeps `index + 1` in range
        scaled_steps = np.minimum(scaled_phase * self.step_count, max_scaled_step)
        whole_steps, fraction = np.divmod(scaled_steps, 1)
        index = whole_steps.astype(int)
        q0 = np.take_along_axis(motion.position, index, axis=1)
        v0 = np.take_along_axis(motion.velocity, index, axis=1)
        q1 = np.take_along_axis(motion.position, index + 1, axis=1)
        v1 = np.take_along_axis(motion.velocity, index + 1, axis=1)
        velocity = v0 + fraction * (v1 - v0)
        quadratic_term = fraction * (1 - fraction) * (v0 - v1) * self.duration / self.step_count / 2
        is_moving = scaled_phase < 1
        return PlannedMotion(
            position=q0 + fraction * (q1 - q0) + quadratic_term,
            velocity=velocity * speedup * is_moving,
            duration=durations,
        )
