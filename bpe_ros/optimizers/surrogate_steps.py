"""Generates the probes and steps of `Surrogate`, within the bounds and the known constraints."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.base import MarginFunction
from bpe_ros.optimizers.surrogate_config import SurrogateConfig
from bpe_ros.optimizers.trust_region import (
    Quadratic,
    minimize_in_ball,
    minimize_in_box,
    minimize_within_margins,
)

MIN_RADIUS = 1e-9
MARGIN_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class StepGenerator:
    """Trust-region coordinates, in which `point = center + scales * (shape_matrix @ step)`.

    Attributes:
        center: (n,) the center of the trust region.
        scales: (n,) the initial standard deviation of each parameter.
        shape_matrix: (n, n) the map from a step to an offset from `center`, in units of `scales`.
        bounds: (2, n) the lower and upper bounds of the points, or None if none is finite.
        margins: known constraints on the points.
    """

    center: Array
    scales: Array
    shape_matrix: Array
    bounds: Array | None
    margins: MarginFunction | None
    config: SurrogateConfig

    def convert_to_points(self, steps: Array) -> Array:
        """Return the (J, n) parameters at (J, n) `steps`."""
        return self.center + (steps @ self.shape_matrix.T) * self.scales

    def generate_probes(self, directions: Array) -> Array:
        """Return (J, n) steps: zero, the (n, n) orthonormal `directions`, and their opposites."""
        dimension = len(directions)
        if dimension <= self.config.max_central_difference_dimension:
            opposites = -directions
        else:
            opposites = -directions.sum(axis=0, keepdims=True) / dimension**0.5
        probes = np.concatenate([np.zeros((1, dimension)), directions, opposites])
        if self.bounds is not None:
            violations = self._compute_bound_violations(probes, self.bounds)
            opposite_violations = self._compute_bound_violations(-probes, self.bounds)
            probes[opposite_violations < violations] *= self.config.reversed_probe_factor
        step_margins = self._create_step_margins()
        if step_margins is not None:
            probes = self._scale_infeasible_probes(probes, step_margins)
        return probes

    def generate_model_steps(self, quadratic: Quadratic, radius: float) -> Array:
        """Return (J, n) steps: the minimizers of `quadratic` within `radius` and smaller radii."""
        config = self.config
        step_margins = self._create_step_margins()
        dimension = len(self.center)
        step_count = min(config.max_step_candidate_count, 1 + dimension // config.high_dimension)
        steps = []
        for _ in range(step_count):
            step = self._solve_subproblem(quadratic, radius, step_margins)
            steps.append(step)
            radius = float(np.linalg.norm(step)) / config.radius_factor + MIN_RADIUS
        return np.array(steps)

    def _solve_subproblem(
        self, quadratic: Quadratic, radius: float, step_margins: MarginFunction | None
    ) -> Array:
        config = self.config.subproblem
        if self.bounds is not None:
            transform = self.scales[:, None] * self.shape_matrix
            return minimize_in_box(quadratic, radius, transform, self.bounds - self.center, config)
        if step_margins is not None:
            return minimize_within_margins(quadratic, radius, step_margins, config)
        return minimize_in_ball(quadratic, radius, config)

    def _create_step_margins(self) -> MarginFunction | None:
        """Return the margins as a function of steps, relaxed by any violation at `center`."""
        margins = self.margins
        if margins is None:
            return None
        min_margin = min(margins(self.center[None])[0], 0.0)
        return lambda steps: margins(self.convert_to_points(steps)) - min_margin + MARGIN_TOLERANCE

    def _compute_bound_violations(self, steps: Array, bounds: Array) -> Array:
        points = self.convert_to_points(steps)
        return (abs(points - points.clip(*bounds)) / self.scales).sum(axis=1)

    def _scale_infeasible_probes(self, probes: Array, step_margins: MarginFunction) -> Array:
        """Reverse or shorten each infeasible probe, if that makes it feasible."""
        scaled_probes = probes.copy()
        infeasible_indices = np.flatnonzero(step_margins(probes) < 0)
        for factor in self.config.infeasible_probe_factors:
            if not infeasible_indices.size:
                break
            is_feasible = step_margins(factor * probes[infeasible_indices]) >= 0
            scaled_probes[infeasible_indices[is_feasible]] *= factor
            infeasible_indices = infeasible_indices[~is_feasible]
        return scaled_probes
