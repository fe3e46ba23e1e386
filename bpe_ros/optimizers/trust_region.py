"""Solvers of the trust-region subproblem, with and without constraints."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.base import MarginFunction


@dataclass(frozen=True)
class SubproblemConfig:
    """Iteration limits and tolerances of the subproblem solvers.

    Attributes:
        max_newton_iterations: the maximum number of Newton iterations for the Lagrange multiplier
            of the radius constraint.
        max_radius_ratio: the maximum length of a solution divided by the radius.
        max_cutting_planes: the maximum number of cutting planes in `minimize_within_margins`.
        penalty_ratio: the curvature of a constraint's penalty divided by the quadratic's curvature.
        finite_difference_step: the step length for estimating the gradient of the margins.
        constraint_offset_fraction: the inward offset of a cutting plane, as a fraction of the
            radius.
        line_search_point_count: the number of points on the grid that brackets a constraint's
            boundary.
        line_search_refinement_count: the number of successively finer grids.
    """

    max_newton_iterations: int = 50
    max_radius_ratio: float = 1.001
    max_cutting_planes: int = 6
    penalty_ratio: float = 1e6
    finite_difference_step: float = 1e-3
    constraint_offset_fraction: float = 0.01
    line_search_point_count: int = 9
    line_search_refinement_count: int = 2


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A convex quadratic function of a step, which is 0 at the origin.

    Attributes:
        gradient: (n,) the gradient at the origin.
        hessian: (n, n) the positive definite Hessian.
    """

    gradient: Array
    hessian: Array

    def compute_value(self, step: Array) -> float:
        return float(step @ (self.gradient + self.hessian @ step / 2))

    def with_plane_penalty(self, normal: Array, offset: float, weight: float) -> "Quadratic":
        """Return the sum with `weight * (normal @ step - offset)**2 / 2`, up to a constant."""
        return Quadratic(
            gradient=self.gradient - weight * offset * normal,
            hessian=self.hessian + weight * np.outer(normal, normal),
        )


def minimize_in_ball(
    quadratic: Quadratic, radius: float, config: SubproblemConfig = SubproblemConfig()
) -> Array:
    """Return the (n,) minimizer of `quadratic` whose norm is at most `radius`."""
    eigenvalues, eigenvectors = np.linalg.eigh(quadratic.hessian)
    gradient = quadratic.gradient @ eigenvectors
    multiplier = 0.0
    # Newton's method on 1 / norm, after More and Sorensen, "Computing a Trust Region Step".
    for _ in range(config.max_newton_iterations):
        shifted_eigenvalues = eigenvalues + multiplier
        step = -gradient / shifted_eigenvalues
        norm = float(np.linalg.norm(step))
        if norm <= radius * config.max_radius_ratio:
            break
        multiplier += (norm / radius - 1) * norm**2 / (step**2 / shifted_eigenvalues).sum()
    return eigenvectors @ step


def minimize_within_margins(
    quadratic: Quadratic,
    radius: float,
    margins: MarginFunction,
    config: SubproblemConfig = SubproblemConfig(),
) -> Array:
    """Approximate `minimize_in_ball` subject to `margins(step) >= 0`, by cutting planes.

    The origin must be feasible. The solution follows the boundary of an active constraint.
    """
    penalty_weight = _compute_penalty_weight(quadratic, radius, config)
    penalized = quadratic
    best_step = np.zeros_like(quadratic.gradient)
    for _ in range(config.max_cutting_planes):
        step = minimize_in_ball(penalized, radius, config)
        step_margin = margins(step[None])[0]  # a batch of one
        if step_margin >= 0:
            return min(best_step, step, key=quadratic.compute_value)
        feasible_step, infeasible_step = _bracket_boundary(best_step, step, margins, config)
        best_step = min(best_step, feasible_step, key=quadratic.compute_value)
        margin, margin_gradient = _linearize_margins(margins, infeasible_step, config)
        gradient_norm = np.linalg.norm(margin_gradient)
        if gradient_norm == 0:
            break
        offset = float((margin_gradient @ infeasible_step - margin) / gradient_norm)
        offset += config.constraint_offset_fraction * radius
        normal = margin_gradient / gradient_norm
        penalized = penalized.with_plane_penalty(normal, offset, penalty_weight)
    return best_step


def minimize_in_box(
    quadratic: Quadratic,
    radius: float,
    transform: Array,
    bounds: Array,
    config: SubproblemConfig = SubproblemConfig(),
) -> Array:
    """Approximate `minimize_in_ball` subject to bounds, by an active set.

    Args:
        transform: (n, n) the invertible map from a step to the bounded displacement.
        bounds: (2, n) the lower and upper bounds of `transform @ step`.
    """
    penalty_weight = _compute_penalty_weight(quadratic, radius, config)
    row_norms = np.linalg.norm(transform, axis=1)
    is_active = np.zeros(len(transform), dtype=bool)
    while True:
        displacement = transform @ minimize_in_ball(quadratic, radius, config)
        clipped_displacement = displacement.clip(*bounds)
        violations = abs(displacement - clipped_displacement) / row_norms
        violations[is_active] = 0
        if not violations.any():
            return np.asarray(np.linalg.solve(transform, clipped_displacement), dtype=float)
        index = violations.argmax()
        is_active[index] = True
        normal = transform[index] / row_norms[index]
        offset = clipped_displacement[index] / row_norms[index]
        quadratic = quadratic.with_plane_penalty(normal, offset, penalty_weight)


def _compute_penalty_weight(quadratic: Quadratic, radius: float, config: SubproblemConfig) -> float:
    curvature = np.trace(quadratic.hessian) + np.linalg.norm(quadratic.gradient) / radius
    return config.penalty_ratio * curvature


def _bracket_boundary(
    feasible_step: Array, infeasible_step: Array, margins: MarginFunction, config: SubproblemConfig
) -> tuple[Array, Array]:
    """Return a feasible and an infeasible step, close to the first boundary between the two."""
    fractions = np.linspace(0, 1, config.line_search_point_count)
    for _ in range(config.line_search_refinement_count):
        steps = feasible_step + np.outer(fractions, infeasible_step - feasible_step)
        is_infeasible = np.concatenate([[False], margins(steps[1:-1]) < 0, [True]])
        index = is_infeasible.argmax()
        feasible_step = steps[index - 1]
        infeasible_step = steps[index]
    return feasible_step, infeasible_step


def _linearize_margins(
    margins: MarginFunction, step: Array, config: SubproblemConfig
) -> tuple[float, Array]:
    """Return the margin at `step` and its (n,) gradient, by forward differences."""
    # The first offset is zero, and each other offset is along one axis.
    offsets = config.finite_difference_step * np.eye(len(step) + 1, len(step), -1)
    margin_values = margins(step + offsets)
    return margin_values[0], (margin_values[1:] - margin_values[0]) / config.finite_difference_step
