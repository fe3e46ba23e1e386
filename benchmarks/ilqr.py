"""Textbook iLQR on a URDF's dynamics in MuJoCo, independent of the planner of bpe_ros.

A state is the joint positions and then the velocities, in the order of `robot.joint_names`.
"""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from benchmarks.swing_up_plant import create_mujoco_model, find_joint_indices
from bpe_ros.core.arrays import Array
from bpe_ros.tasks.robot import RobotTask

FINITE_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True)
class IlqrConfig:
    """The costs and the iteration. Weights apply to squared values divided by their scales.

    Attributes:
        max_time_step_s: the longest Runge-Kutta step.
        divergence_speed_rad_s: the speed of a joint that is not free at which a rollout has
            infinite cost. MuJoCo would soon reset such a simulation.
        angle_scale_rad, cart_scale_m: the scales of the position errors.
        velocity_scale_hz: the scale of a velocity, over that of the joint's position.
        free_speed_fraction: the scale of a free joint's velocity, as a fraction of its limit.
        state_weight: the cost per second of the error from the goal. That of the effort is 1.
        final_weight: the cost of the final error.
        limit_weight: the cost per second of exceeding the allowed fraction of a limit.
        effort_fraction, range_fraction, speed_fraction: the fractions of the limits that a plan may
            use. The remainder is for feedback.
        step_sizes: the steps of the line search.
        regularization_range: the bounds on the term added to the effort's Hessian, per second.
        min_relative_improvement: the decrease in cost below which the iteration stops.
    """

    max_time_step_s: float = 0.025
    divergence_speed_rad_s: float = 50.0
    angle_scale_rad: float = 1.0
    cart_scale_m: float = 0.3
    velocity_scale_hz: float = 5.0
    free_speed_fraction: float = 1.0
    state_weight: float = 0.003
    final_weight: float = 100.0
    limit_weight: float = 100.0
    effort_fraction: float = 0.75
    range_fraction: float = 0.6
    speed_fraction: float = 0.9
    max_iteration_count: int = 80
    step_sizes: tuple[float, ...] = (1.0, 0.5, 0.2, 0.05)
    regularization_range: tuple[float, float] = (1e-3, 1e6)
    regularization_factor: float = 5.0
    min_relative_improvement: float = 1e-3


@dataclass(frozen=True, eq=False)
class Plan:
    """The (knots + 1, states) `states` that the (knots, driven) `efforts` produce."""

    states: Array
    efforts: Array
    cost: float


class DiscreteDynamics:
    """The URDF's dynamics over one `period` of constant effort, without delay or dry friction."""

    def __init__(self, task: RobotTask, period: float, config: IlqrConfig) -> None:
        self.period = period
        self._substep_count = math.ceil(period / config.max_time_step_s)
        self._model = create_mujoco_model(task.robot)
        self._model.opt.timestep = period / self._substep_count
        self._model.opt.integrator = mujoco.mjtIntegrator.mjINT_RK4
        self._model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
        self._data = mujoco.MjData(self._model)
        self._indices = find_joint_indices(self._model, task.robot)

    def compute_next_state(self, state: Array, effort: Array) -> Array:
        data = self._data
        indices = self._indices
        data.qpos[indices] = state[: len(indices)]
        data.qvel[indices] = state[len(indices) :]
        data.qfrc_applied[indices[: len(effort)]] = effort
        mujoco.mj_step(self._model, data, self._substep_count)
        return np.concatenate([data.qpos[indices], data.qvel[indices]])

    def compute_jacobians(self, state: Array, effort: Array) -> tuple[Array, Array]:
        """Return the derivatives of the next state by `state` and by `effort`."""
        size = len(state)
        points = np.append(state, effort) + FINITE_DIFFERENCE_STEP * np.eye(size + len(effort))
        results = np.array([self.compute_next_state(row[:size], row[size:]) for row in points])
        jacobian = (results - self.compute_next_state(state, effort)).T / FINITE_DIFFERENCE_STEP
        return jacobian[:, :size], jacobian[:, size:]


class StateMetric:
    """The errors of a task's states, and their weights.

    Attributes:
        goal: the state at rest at the goal.
        state_weights: (states,) the inverse squared scales. A free joint's position has 0.
        effort_weights: (driven,) the inverse squared effort limits.
    """

    def __init__(self, task: RobotTask, config: IlqrConfig) -> None:
        limits = task.robot.limits
        is_free = task.goal.is_free
        position_scale = np.where(limits.is_prismatic, config.cart_scale_m, config.angle_scale_rad)
        velocity_scale = np.where(
            is_free,
            config.free_speed_fraction * limits.speed,
            config.velocity_scale_hz * position_scale,
        )
        self.goal = np.append(task.goal.position, np.zeros_like(position_scale))
        position_weights = np.where(is_free, 0, position_scale**-2)
        self.state_weights = np.append(position_weights, velocity_scale**-2)
        self.effort_weights = task.robot.driven_limits.effort**-2
        self._wrap_periods = np.append(2 * np.pi * limits.is_continuous, np.zeros(len(is_free)))

    def compute_error(self, state: Array, reference: Array) -> Array:
        """Return `state - reference`, with the angles of continuous joints wrapped."""
        error = state - reference
        return error - self._wrap_periods * np.round(error / (2 * np.pi))


class IlqrPlanner:
    """Plans from home to the goal, with clamped efforts and penalties near the joint limits."""

    def __init__(self, task: RobotTask, period: float, config: IlqrConfig) -> None:
        limits = task.robot.limits
        self._config = config
        self._dynamics = DiscreteDynamics(task, period, config)
        self._metric = StateMetric(task, config)
        self._initial_state = np.append(task.robot.home, np.zeros(task.robot.joint_count))
        self._max_effort = config.effort_fraction * task.robot.driven_limits.effort
        self._effort_weights = period * self._metric.effort_weights
        self._divergence_speed = np.where(task.goal.is_free, np.inf, config.divergence_speed_rad_s)
        max_speed = config.speed_fraction * limits.speed
        self._lower = np.append(config.range_fraction * limits.lower, -max_speed)
        self._upper = np.append(config.range_fraction * limits.upper, max_speed)
        self._limit_weights = period * config.limit_weight * self._metric.state_weights

    def optimize_plan(self, initial_efforts: Array) -> Plan:
        """Return the local optimum that iLQR reaches from (knots, driven) `initial_efforts`."""
        config = self._config
        min_regularization, max_regularization = config.regularization_range
        states = np.zeros((len(initial_efforts) + 1, len(self._initial_state)))
        zero_gains = np.zeros((*initial_efforts.shape, states.shape[1]))
        plan = self._roll_out(states, initial_efforts, zero_gains)
        if np.isinf(plan.cost):
            return self.optimize_plan(initial_efforts / 2)
        regularization = 1.0
        for _ in range(config.max_iteration_count):
            knots = zip(plan.states[:-1], plan.efforts, strict=True)
            jacobians = [self._dynamics.compute_jacobians(*knot) for knot in knots]
            while (next_plan := self._search_line(plan, jacobians, regularization)) is None:
                regularization *= config.regularization_factor
                if regularization > max_regularization:
                    return plan
            is_converged = next_plan.cost > (1 - config.min_relative_improvement) * plan.cost
            plan = next_plan
            if is_converged and regularization <= 1:
                break
            regularization = max(regularization / config.regularization_factor, min_regularization)
        return plan

    def _search_line(
        self, plan: Plan, jacobians: list[tuple[Array, Array]], regularization: float
    ) -> Plan | None:
        """Return a plan with a lower cost than `plan`, if any step size gives one."""
        effort_changes, gains = self._run_backward_pass(plan, jacobians, regularization)
        for step_size in self._config.step_sizes:
            next_plan = self._roll_out(
                plan.states, plan.efforts + step_size * effort_changes, gains
            )
            if next_plan.cost < plan.cost:
                return next_plan
        return None

    def _roll_out(self, reference_states: Array, reference_efforts: Array, gains: Array) -> Plan:
        states = np.tile(self._initial_state, (len(reference_states), 1))
        efforts = np.empty_like(reference_efforts)
        for index, gain in enumerate(gains):
            effort = reference_efforts[index] + gain @ (states[index] - reference_states[index])
            efforts[index] = np.minimum(np.maximum(effort, -self._max_effort), self._max_effort)
            states[index + 1] = self._dynamics.compute_next_state(states[index], efforts[index])
            velocity = states[index + 1, len(self._divergence_speed) :]
            if (abs(velocity) > self._divergence_speed).any():
                return Plan(states, efforts, np.inf)
        state_cost, _, _ = self._expand_state_cost(states)
        return Plan(states, efforts, state_cost + (self._effort_weights * efforts**2).sum() / 2)

    def _expand_state_cost(self, states: Array) -> tuple[float, Array, Array]:
        """Return the cost of `states`, with its gradient and diagonal Hessian at each knot."""
        knot_weights = np.full(len(states), self._dynamics.period * self._config.state_weight)
        knot_weights[-1] = self._config.final_weight
        weights = np.outer(knot_weights, self._metric.state_weights)
        error = self._metric.compute_error(states, self._metric.goal)
        excess = states - states.clip(self._lower, self._upper)
        cost = (weights * error**2 + self._limit_weights * excess**2).sum() / 2
        gradient = weights * error + self._limit_weights * excess
        return cost, gradient, weights + self._limit_weights * (excess != 0)

    def _run_backward_pass(
        self, plan: Plan, jacobians: list[tuple[Array, Array]], regularization: float
    ) -> tuple[Array, Array]:
        """Return the feedforward changes and feedback gains. A subscript is a derivative."""
        _, l_x, l_xx = self._expand_state_cost(plan.states)
        l_uu = np.diag(self._effort_weights)
        v_x = l_x[-1]
        v_xx = np.diag(l_xx[-1])
        effort_changes = np.empty_like(plan.efforts)
        gains = np.empty((*plan.efforts.shape, len(v_x)))
        for index in reversed(range(len(jacobians))):
            f_x, f_u = jacobians[index]
            effort = plan.efforts[index]
            q_u = l_uu @ effort + f_u.T @ v_x
            q_ux = f_u.T @ v_xx @ f_x
            q_uu = l_uu + f_u.T @ v_xx @ f_u
            inverse = np.linalg.inv(q_uu + regularization * l_uu)
            desired_effort = effort - inverse @ q_u
            change = desired_effort.clip(-self._max_effort, self._max_effort) - effort
            gain = -inverse @ q_ux
            gain[abs(desired_effort) > self._max_effort] = 0
            v_x = l_x[index] + f_x.T @ v_x + gain.T @ (q_uu @ change + q_u) + q_ux.T @ change
            v_xx = np.diag(l_xx[index]) + f_x.T @ v_xx @ f_x + gain.T @ (q_uu @ gain + 2 * q_ux)
            v_xx = (v_xx + v_xx.T) / 2
            effort_changes[index] = change
            gains[index] = gain
        return effort_changes, gains
