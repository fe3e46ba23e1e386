"""A primal-dual interior-point method for problems in which only neighboring variables interact.

The Newton system is banded, so an iteration takes time that is linear in the number of variables.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import solveh_banded

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.references.config import InteriorPointConfig

MAX_STENCIL_WIDTH = 3


@dataclass(frozen=True, eq=False)
class Constraints:
    """Inequalities `slack > 0`, of which each row depends on `width` consecutive variables.

    Attributes:
        slack: (rows, columns) the values of the inequalities.
        jacobian: (width, rows, columns) the derivatives of `slack`.
        first_index: the first variable of the first row. Each row starts one variable later.
    """

    slack: Array
    jacobian: Array
    first_index: int = 0

    def select_variables(self, offset: int) -> slice:
        """Return the variable at `offset` in the stencil of each row."""
        start = self.first_index + offset
        return slice(start, start + len(self.slack))

    def predict_change(self, step: Array) -> Array:
        """Return the linearized change of `slack` for a (variables,) `step`."""
        offsets = range(len(self.jacobian))
        steps = np.array([step[self.select_variables(offset)] for offset in offsets])
        return np.einsum("wrc,wr->rc", self.jacobian, steps)


@dataclass(frozen=True, eq=False)
class Cost:
    """A convex cost, its (variables,) gradient, and its Hessian's (3, variables) lower bands."""

    value: float
    gradient: Array
    hessian_bands: Array


class BandedProblem(Protocol):
    """The minimization of a cost under inequalities."""

    @property
    def is_fixed(self) -> Mask:
        """(variables,) which variables keep their initial value."""

    def compute_cost(self, variables: Array) -> Cost: ...

    def compute_constraints(self, variables: Array) -> list[Constraints]: ...


def minimize_cost(problem: BandedProblem, variables: Array, config: InteriorPointConfig) -> Array:
    """Return a local minimum, given strictly feasible `variables`. Every iterate is feasible.

    The constraints' curvature is neglected, as in the Gauss-Newton method.
    """
    groups = problem.compute_constraints(variables)
    constraint_count = sum(group.slack.size for group in groups)
    cost = problem.compute_cost(variables)
    barrier = cost.value / constraint_count
    multipliers = [barrier / group.slack for group in groups]
    for _ in range(config.max_iteration_count):
        step = _solve_newton_system(cost, groups, multipliers, barrier, problem.is_fixed)
        slack_ratios = [group.predict_change(step) / group.slack for group in groups]
        multiplier_ratios = [
            barrier / (group.slack * multiplier) - 1 - ratio
            for group, multiplier, ratio in zip(groups, multipliers, slack_ratios, strict=True)
        ]
        step_size = _find_step_size(slack_ratios, config)
        while not is_feasible(groups := problem.compute_constraints(variables + step_size * step)):
            step_size /= 2
        variables = variables + step_size * step
        dual_step_size = _find_step_size(multiplier_ratios, config)
        for multiplier, ratio in zip(multipliers, multiplier_ratios, strict=True):
            multiplier *= 1 + dual_step_size * ratio

        predicted_decrease = abs(float(cost.gradient @ step))
        cost = problem.compute_cost(variables)
        duality_gap = sum(
            float(np.vdot(group.slack, multiplier))
            for group, multiplier in zip(groups, multipliers, strict=True)
        )
        if duality_gap + predicted_decrease < config.relative_tolerance * cost.value:
            break
        # The barrier decreases only as fast as the iterates follow it.
        reduction = 1 - (1 - config.barrier_reduction) * min(step_size, dual_step_size)
        barrier = reduction * max(duality_gap, predicted_decrease) / constraint_count
    return variables


def is_feasible(groups: Sequence[Constraints]) -> bool:
    """Return whether every inequality holds strictly."""
    return all(group.slack.min() > 0 for group in groups)


def _find_step_size(relative_changes: Sequence[Array], config: InteriorPointConfig) -> float:
    """Return the fraction of a step after which quantities that are positive still are."""
    max_decrease = max(-float(change.min()) for change in relative_changes)
    return config.boundary_fraction / max(max_decrease, config.boundary_fraction)


def _solve_newton_system(
    cost: Cost,
    groups: Sequence[Constraints],
    multipliers: Sequence[Array],
    barrier: float,
    is_fixed: Mask,
) -> Array:
    bands = cost.hessian_bands.copy()
    descent = -cost.gradient
    for group, multiplier in zip(groups, multipliers, strict=True):
        inverse_slack = 1 / group.slack
        weighted_jacobian = group.jacobian * (multiplier * inverse_slack)
        for offset, derivative in enumerate(group.jacobian):
            rows = group.select_variables(offset)
            descent[rows] += barrier * np.einsum("rc,rc->r", derivative, inverse_slack)
            products = np.einsum("rc,wrc->wr", derivative, weighted_jacobian[offset:])
            bands[: len(products), rows] += products
    for distance in range(1, MAX_STENCIL_WIDTH):
        bands[distance, is_fixed | np.roll(is_fixed, -distance)] = 0
    bands[0, is_fixed] = 1
    descent[is_fixed] = 0
    return solveh_banded(bands, descent, lower=True)
