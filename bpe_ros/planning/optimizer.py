"""Optimizes several plans at once, by multiple shooting with an augmented Lagrangian.

Every knot's state and command is a variable, so an iteration is one batch of single steps, and no
unstable motion is ever integrated. The Gauss-Newton system of all plans is one banded matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.planning.knot_model import KnotModel, KnotOutputs
from bpe_ros.planning.plan import Plan


@dataclass(frozen=True)
class PlanCost:
    """The cost of a plan, which is integrated over time in units of the robot's time constant.

    Attributes:
        command_weight, speed_weight, position_weight: the weights of the squared utilizations.
        velocity_weight: the weight of the squared velocities over their scales.
        smoothness_weight: the weight of a command's squared change in one time constant.
        command_fraction, speed_fraction, position_fraction: the usable fractions of the limits. The
            remainder is for feedback.
        excess_weight: the weight of a squared utilization beyond its usable fraction.
    """

    command_weight: float = 1.0
    speed_weight: float = 0.1
    position_weight: float = 0.3
    velocity_weight: float = 0.002
    smoothness_weight: float = 0.03
    command_fraction: float = 0.65
    speed_fraction: float = 0.7
    position_fraction: float = 0.75
    excess_weight: float = 30.0


@dataclass(frozen=True)
class SolverSchedule:
    """The iterations of `optimize_plans`.

    Attributes:
        initial_penalty, final_penalty: the first and last weight of the squared defects. A low one
            lets every joint act as if it were driven, which avoids poor local minima.
        stage_count: the number of penalties, after each of which the multipliers are updated.
        iterations_per_stage: the number of Levenberg-Marquardt steps for each penalty.
    """

    initial_penalty: float
    final_penalty: float
    stage_count: int
    iterations_per_stage: int


ANCHOR_WEIGHT = 1e8  # holds the variables at the two ends of a plan
INITIAL_DAMPING = 1e-2
MIN_DAMPING = 1e-7
DAMPING_DECREASE = 4.0
DAMPING_INCREASE = 10.0


def optimize_plans(
    model: KnotModel, plans: Sequence[Plan], cost: PlanCost, schedule: SolverSchedule
) -> list[Plan]:
    """Return a local optimum from each of `plans`, with the same end points and durations."""
    problem = _ShootingProblem(model, plans, cost)
    variables = problem.initial_variables
    damping = np.full(len(plans), INITIAL_DAMPING)
    outputs = problem.evaluate_knots(variables)
    multipliers = np.zeros_like(outputs.next_state)
    penalties = np.geomspace(schedule.initial_penalty, schedule.final_penalty, schedule.stage_count)
    for penalty in penalties:
        shifts = multipliers / penalty
        merits = problem.compute_merits(variables, outputs, penalty, shifts)
        for _ in range(schedule.iterations_per_stage):
            trial = variables + problem.solve_step(variables, outputs, penalty, shifts, damping)
            trial_outputs = problem.evaluate_knots(trial)
            trial_merits = problem.compute_merits(trial, trial_outputs, penalty, shifts)
            is_accepted = trial_merits < merits
            variables = np.where(is_accepted[problem.row_plans, None], trial, variables)
            outputs = problem.select_outputs(is_accepted, trial_outputs, outputs)
            merits = np.where(is_accepted, trial_merits, merits)
            damping *= np.where(is_accepted, 1 / DAMPING_DECREASE, DAMPING_INCREASE)
            damping = np.maximum(damping, MIN_DAMPING)
        multipliers += penalty * problem.compute_defects(variables, outputs)
    return problem.extract_plans(variables, outputs)


class _ShootingProblem:
    """The variables are (rows, state + driven). A plan's rows are its history, and its knots."""

    def __init__(self, model: KnotModel, plans: Sequence[Plan], cost: PlanCost) -> None:
        self._model = model
        self._plan_count = len(plans)
        problem = model.problem
        state_size = model.state_size
        history_length = model.history_length
        self._row_size = state_size + model.driven_count
        self._row_scale = model.window_scale[: self._row_size]

        rest_row = model.create_rest_window(problem.rest_position)[: self._row_size]
        blocks = [self._create_rows(plan, rest_row) for plan in plans]
        self.initial_variables = np.vstack(blocks)
        self.row_plans = np.repeat(np.arange(len(plans)), [len(block) for block in blocks])
        self._anchor_weights = np.vstack([self._create_anchor_weights(plan) for plan in plans])
        first_rows = np.searchsorted(self.row_plans, np.arange(len(plans))) + history_length
        self._plan_rows = [
            first_row + np.arange(plan.knot_count + 1)
            for first_row, plan in zip(first_rows, plans, strict=True)
        ]
        self._knot_rows = np.concatenate([rows[:-1] for rows in self._plan_rows])
        self._knot_plans = self.row_plans[self._knot_rows]

        # The flat indices of each knot's window, followed by those of its next state.
        ages = np.arange(history_length + 1)[:, None]
        command_offsets = state_size + np.arange(model.driven_count) - ages * self._row_size
        state_offsets = np.arange(state_size)
        offsets = np.r_[state_offsets, command_offsets.ravel(), self._row_size + state_offsets]
        self._indices = self._row_size * self._knot_rows[:, None] + offsets
        self._bandwidth = int(np.ptp(offsets))
        self._pairs = np.nonzero(offsets[:, None] >= offsets)
        diagonals = offsets[self._pairs[0]] - offsets[self._pairs[1]]
        self._band_indices = (
            diagonals * self.initial_variables.size + self._indices[:, self._pairs[1]]
        ).ravel()
        self._initialize_cost(cost)

    def evaluate_knots(self, variables: Array) -> KnotOutputs:
        return self._model.evaluate_windows(self._get_windows(variables))

    def select_outputs(self, is_new: Mask, new: KnotOutputs, old: KnotOutputs) -> KnotOutputs:
        """Return `new` for the plans in the (plans,) mask `is_new`, and `old` for the others."""
        is_new = is_new[self._knot_plans, None]
        return KnotOutputs(
            next_state=np.where(is_new, new.next_state, old.next_state),
            utilization=np.where(is_new, new.utilization, old.utilization),
        )

    def compute_defects(self, variables: Array, outputs: KnotOutputs) -> Array:
        """Return the (knots, state) errors in the dynamics, as rates over the state's scale."""
        next_state = variables[self._knot_rows + 1, : self._model.state_size]
        return (outputs.next_state - next_state) * self._defect_scale

    def compute_merits(
        self, variables: Array, outputs: KnotOutputs, penalty: float, shifts: Array | float
    ) -> Array:
        """Return the (plans,) costs, including the penalized defects."""
        residuals = self._compute_residuals(variables, outputs, penalty, shifts)
        knot_costs = self._model.relative_period * np.einsum("kr,kr->k", residuals, residuals)
        return np.bincount(self._knot_plans, knot_costs)

    def solve_step(
        self, variables: Array, outputs: KnotOutputs, penalty: float, shifts: Array, damping: Array
    ) -> Array:
        """Return the Levenberg-Marquardt step for the (plans,) `damping`."""
        residuals = self._compute_residuals(variables, outputs, penalty, shifts)
        jacobians = self._compute_jacobians(variables, outputs, penalty)
        hessians = jacobians.swapaxes(1, 2) @ jacobians
        gradients = (residuals[:, None] @ jacobians)[:, 0]
        band_shape = (self._bandwidth + 1, variables.size)
        band = np.bincount(
            self._band_indices, hessians[:, *self._pairs].ravel(), minlength=np.prod(band_shape)
        ).reshape(band_shape)
        weights = self._anchor_weights + damping[self.row_plans, None]
        band[0] += (weights / self._row_scale**2).ravel()
        gradient = np.bincount(self._indices.ravel(), gradients.ravel(), minlength=variables.size)
        step = solveh_banded(band, -gradient, overwrite_ab=True, lower=True, check_finite=False)
        return np.where(self._anchor_weights > 0, 0, step.reshape(variables.shape))

    def extract_plans(self, variables: Array, outputs: KnotOutputs) -> list[Plan]:
        costs = self.compute_merits(variables, outputs, penalty=0, shifts=0)
        max_defects = np.zeros(self._plan_count)
        knot_defects = abs(self.compute_defects(variables, outputs)).max(axis=1)
        np.maximum.at(max_defects, self._knot_plans, knot_defects)
        state_size = self._model.state_size
        return [
            Plan(
                states=variables[rows, :state_size],
                commands=variables[rows, state_size:],
                period=self._model.period,
                cost=float(cost),
                max_defect=float(max_defect),
            )
            for rows, cost, max_defect in zip(self._plan_rows, costs, max_defects, strict=True)
        ]

    def _create_rows(self, plan: Plan, rest_row: Array) -> Array:
        """Return the rows of `plan`, with its end points moved to the model's equilibria."""
        model = self._model
        problem = model.problem
        limits = problem.robot.limits
        history = np.tile(rest_row, (model.history_length, 1))
        rows = np.vstack([history, np.hstack([plan.states, plan.commands])])
        rows[len(history), : model.state_size] = rest_row[: model.state_size]
        end_position = plan.states[-1, : problem.robot.joint_count]
        goal_offset = limits.compute_displacement(start=end_position, end=problem.goal_position)
        end_position = end_position + np.where(problem.is_free, 0, goal_offset)
        rows[-1] = model.create_rest_window(end_position)[: self._row_size]
        return rows

    def _create_anchor_weights(self, plan: Plan) -> Array:
        model = self._model
        history_length = model.history_length
        weights = np.zeros((history_length + plan.knot_count + 1, self._row_size))
        weights[:history_length] = ANCHOR_WEIGHT
        weights[history_length, : model.state_size] = ANCHOR_WEIGHT
        weights[-1] = ANCHOR_WEIGHT
        weights[-1, np.flatnonzero(model.problem.is_free)] = 0
        return weights

    def _initialize_cost(self, cost: PlanCost) -> None:
        model = self._model
        problem = model.problem
        joint_count = problem.robot.joint_count
        weights = model.repeat_by_limit(
            command=cost.command_weight,
            speed=cost.speed_weight,
            position=cost.position_weight,
        )
        fractions = model.repeat_by_limit(
            command=cost.command_fraction,
            speed=cost.speed_fraction,
            position=cost.position_fraction,
        )
        positions = (problem.rest_position, problem.goal_position)
        end_windows = np.array([model.create_rest_window(position) for position in positions])
        end_utilization = model.evaluate_windows(end_windows).utilization
        self._goal_utilization = end_utilization[1]
        self._utilization_scale = np.sqrt(weights)
        self._max_utilization = np.maximum(fractions, abs(end_utilization).max(axis=0))
        self._excess_scale = np.sqrt(cost.excess_weight)
        self._defect_scale = 1 / (problem.state_scale * model.relative_period)
        scaled_inputs = np.diag(1 / model.window_scale)
        self._linear_cost = np.vstack(
            [
                np.sqrt(cost.velocity_weight) * scaled_inputs[joint_count : model.state_size],
                np.sqrt(cost.smoothness_weight) * model.command_rate_matrix,
            ]
        )

    def _get_windows(self, variables: Array) -> Array:
        return variables.ravel()[self._indices[:, : -self._model.state_size]]

    def _compute_excess(self, utilization: Array) -> Array:
        return utilization - np.clip(utilization, -self._max_utilization, self._max_utilization)

    def _compute_residuals(
        self, variables: Array, outputs: KnotOutputs, penalty: float, shifts: Array | float
    ) -> Array:
        return np.hstack(
            [
                np.sqrt(penalty) * (self.compute_defects(variables, outputs) + shifts),
                self._utilization_scale * (outputs.utilization - self._goal_utilization),
                self._excess_scale * self._compute_excess(outputs.utilization),
                self._get_windows(variables) @ self._linear_cost.T,
            ]
        )

    def _compute_jacobians(self, variables: Array, outputs: KnotOutputs, penalty: float) -> Array:
        """Return the (knots, residuals, window + state) derivatives of `_compute_residuals`."""
        derivatives = self._model.linearize_windows(self._get_windows(variables), outputs)
        defect_scale = np.sqrt(penalty) * self._defect_scale
        is_exceeded = self._compute_excess(outputs.utilization) != 0
        knot_count = len(self._knot_rows)
        window_jacobians = np.hstack(
            [
                defect_scale[:, None] * derivatives.next_state,
                self._utilization_scale[:, None] * derivatives.utilization,
                self._excess_scale * is_exceeded[..., None] * derivatives.utilization,
                np.broadcast_to(self._linear_cost, (knot_count, *self._linear_cost.shape)),
            ]
        )
        next_state_jacobians = np.zeros((*window_jacobians.shape[:2], len(defect_scale)))
        next_state_jacobians[:, : len(defect_scale)] = -np.diag(defect_scale)
        return np.concatenate([window_jacobians, next_state_jacobians], axis=2)
