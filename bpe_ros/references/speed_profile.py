"""The minimum-time speed along a path that is given by a fine grid of points.

The variables are the squared path speeds at the points, and the path acceleration is constant in
each interval. Joint accelerations and rigid-body efforts are then linear in the variables. Viscous
friction, the look-ahead on the speed limits and jerk are not.
"""

from collections.abc import Sequence

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.references.config import RetimingConfig
from bpe_ros.references.efforts import EffortModel
from bpe_ros.references.interior_point import (
    MAX_STENCIL_WIDTH,
    Constraints,
    Cost,
    is_feasible,
    minimize_cost,
)
from bpe_ros.robot.limits import JointLimits

EPSILON = 1e-12  # avoids a division by zero
INITIAL_UTILIZATION = 0.5


class MinimumTimeProblem:
    """A `BandedProblem`. Its first and last variables are padding, for the rest around the motion.

    Args:
        position: (points, joints) the path, in which consecutive points differ.
        is_stop: (points,) where the robot rests. It includes both ends, and no two adjacent points.
        effort_models: the dynamics, each of which must be able to hold every point.
        look_ahead: the seconds for which a joint could keep accelerating within its speed limit.

    Attributes:
        lengths: (intervals,) the distances between the points, in rad.
    """

    def __init__(
        self,
        position: Array,
        is_stop: Mask,
        limits: JointLimits,
        effort_models: Sequence[EffortModel],
        look_ahead: float,
        config: RetimingConfig,
    ) -> None:
        self.is_fixed = np.pad(is_stop, 1, constant_values=True)
        self._config = config
        chords = np.diff(position, axis=0)
        self.lengths = np.linalg.norm(chords / limits.unit_scale, axis=1)
        lengths = self.lengths[:, None]
        direction = chords / lengths
        tangent = _compute_tangents(direction, lengths, limits.unit_scale)
        start_tangent = np.where(is_stop[:-1, None], 2 * direction - tangent[1:], tangent[:-1])
        end_tangent = np.where(is_stop[1:, None], 2 * direction - tangent[:-1], tangent[1:])
        curvature = (end_tangent - start_tangent) / lengths
        # The (2, intervals, joints) derivatives by the variables at an interval's two ends.
        acceleration = np.array([curvature - direction / lengths, curvature + direction / lengths])
        acceleration /= 2

        fraction = config.kinematic_fraction
        speed_utilization = (abs(tangent) / (fraction * limits.speed)).max(axis=1)
        self._max_variables = np.pad(speed_utilization**-2.0, 1, constant_values=1)

        # Each column is a utilization, which must stay under 1.
        utilization = acceleration / (fraction * limits.acceleration)
        utilization = utilization[..., np.isfinite(limits.acceleration)]
        linear_terms = [utilization, -utilization]
        speed_terms = [np.zeros_like(utilization[0])] * 2
        linear_terms.append(
            look_ahead * np.sign(direction) * acceleration / (fraction * limits.speed)
        )
        speed_terms.append(abs(direction) / (fraction * limits.speed))
        midpoints = position[:-1] + chords / 2
        for model in effort_models:
            inertial, viscous = _compute_effort_terms(model, midpoints, direction, acceleration)
            for sign, margin in zip((1, -1), model.compute_margins(midpoints), strict=True):
                coulomb = sign * model.friction * np.sign(direction)
                usable_effort = model.usable_fraction * np.maximum(margin - coulomb, EPSILON)
                linear_terms.append(sign * inertial / usable_effort)
                speed_terms.append(sign * viscous / usable_effort)
        self._linear_terms = np.concatenate(linear_terms, axis=-1)
        self._speed_terms = np.concatenate(speed_terms, axis=-1)

        jerk_terms = (acceleration / (fraction * limits.jerk))[..., np.isfinite(limits.jerk)]
        start_terms, end_terms = np.pad(jerk_terms, ((0, 0), (1, 1), (0, 0)))
        # The (3, points, joints) derivatives of the change in acceleration at a point.
        change = np.array([-start_terms[:-1], start_terms[1:] - end_terms[:-1], end_terms[1:]])
        self._jerk_terms = np.concatenate([change, -change], axis=-1)

    def solve_speeds(self) -> Array:
        """Return the (points,) path speeds of the fastest motion, in rad/s."""
        interval_bounds = 1 / (abs(self._linear_terms).sum(axis=0).max(axis=1) + EPSILON)
        variables = np.pad(np.minimum(interval_bounds[1:], interval_bounds[:-1]), 2)
        variables = np.where(self.is_fixed, 0, np.minimum(variables, self._max_variables))
        variables *= INITIAL_UTILIZATION
        while not is_feasible(self.compute_constraints(variables)):
            variables *= INITIAL_UTILIZATION
        return np.sqrt(minimize_cost(self, variables, self._config.solver)[1:-1])

    def compute_cost(self, variables: Array) -> Cost:
        """Return the duration of the motion."""
        speed, slope = self._compute_speeds(variables)
        speed_sums = speed[1:] + speed[:-1]
        durations = 2 * self.lengths / speed_sums
        first_derivatives = -durations / speed_sums  # by the speed at either end of an interval
        second_derivatives = 2 * durations / speed_sums**2
        speed_gradient = _add_adjacent(first_derivatives)
        bands = np.zeros((MAX_STENCIL_WIDTH, len(variables)))
        bands[0, 1:-1] = slope**2 * (_add_adjacent(second_derivatives) - 2 * slope * speed_gradient)
        bands[1, 1:-2] = slope[1:] * slope[:-1] * second_derivatives
        return Cost(float(durations.sum()), np.pad(slope * speed_gradient, 1), bands)

    def compute_constraints(self, variables: Array) -> list[Constraints]:
        """Return the bounds on the speed, on acceleration and effort, and on the jerk."""
        fraction = np.where(self.is_fixed, 0.5, variables / self._max_variables)
        groups = [
            Constraints(
                slack=np.column_stack([fraction, 1 - fraction]),
                jacobian=np.outer(1 / self._max_variables, [1, -1])[None],
            )
        ]
        speed, slope = self._compute_speeds(variables)
        ends = np.array([variables[1:-2], variables[2:-1]])
        utilization = np.einsum("wrc,wr->rc", self._linear_terms, ends)
        utilization += self._speed_terms * (speed[1:] + speed[:-1])[:, None] / 2
        end_slopes = np.array([slope[:-1], slope[1:]])[..., None]
        jacobian = self._speed_terms * (end_slopes / -2) - self._linear_terms
        groups.append(Constraints(slack=1 - utilization, jacobian=jacobian, first_index=1))
        if self._jerk_terms.size:
            groups.append(self._compute_jerk_constraints(variables, speed, slope))
        return groups

    def _compute_jerk_constraints(
        self, variables: Array, speed: Array, slope: Array
    ) -> Constraints:
        """The change in acceleration, over the jerk limit, is at most the time that it takes."""
        speed_sums = np.maximum(speed[1:] + speed[:-1], EPSILON)
        half_durations = self.lengths / speed_sums
        derivatives = np.pad(-half_durations / speed_sums, 1)
        padded_slope = np.pad(slope, 1)
        time_jacobian = np.array(
            [
                derivatives[:-1] * padded_slope[:-2],
                (derivatives[:-1] + derivatives[1:]) * slope,
                derivatives[1:] * padded_slope[2:],
            ]
        )
        stencils = np.array([variables[:-2], variables[1:-1], variables[2:]])
        required_time = np.einsum("wrc,wr->rc", self._jerk_terms, stencils)
        return Constraints(
            slack=_add_adjacent(half_durations)[:, None] - required_time,
            jacobian=time_jacobian[..., None] - self._jerk_terms,
        )

    def _compute_speeds(self, variables: Array) -> tuple[Array, Array]:
        """Return the (points,) speeds, and their derivatives by the variables, or 0 at a stop."""
        speed = np.sqrt(np.maximum(variables[1:-1], 0))
        return speed, np.divide(0.5, speed, out=np.zeros_like(speed), where=speed > 0)


def _add_adjacent(interval_values: Array) -> Array:
    """Return the (points,) sums of the values of the intervals on either side of each point."""
    return np.append(interval_values, 0) + np.append(0, interval_values)


def _compute_tangents(direction: Array, lengths: Array, unit_scale: Array) -> Array:
    """Return the (points, joints) unit tangents, given the directions of the intervals."""
    tangent = direction[:-1] * lengths[1:] + direction[1:] * lengths[:-1]
    is_reversal = ~tangent.any(axis=1, keepdims=True)
    tangent = np.vstack(
        [direction[0], np.where(is_reversal, direction[1:], tangent), direction[-1]]
    )
    return tangent / np.linalg.norm(tangent / unit_scale, axis=1, keepdims=True)


def _compute_effort_terms(
    model: EffortModel, position: Array, direction: Array, acceleration: Array
) -> tuple[Array, Array]:
    """Return the efforts' derivatives by an interval's two variables, and by its mean speed."""
    zeros = np.zeros_like(position)
    gravity = model.compute_efforts(position, zeros, zeros)
    forward = model.compute_efforts(position, direction, zeros)
    backward = model.compute_efforts(position, -direction, zeros)
    coriolis = (forward + backward) / 2 - gravity  # friction cancels, as it is odd in the velocity
    inertial = [model.compute_efforts(position, zeros, term) - gravity for term in acceleration]
    return np.array(inertial) + coriolis / 2, model.damping * direction
