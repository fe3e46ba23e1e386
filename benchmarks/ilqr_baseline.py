"""The baseline that a user would try: an iLQR plan on the URDF, TVLQR, and an LQR at the goal.

It commands efforts, and knows nothing of delay or dry friction. Its plan and its feedback weight
are selected by trials, on the URDF's dynamics and on test systems that no benchmark reports.
"""

from dataclasses import dataclass, field

import numpy as np

from benchmarks.ilqr import DiscreteDynamics, IlqrConfig, IlqrPlanner, Plan, StateMetric
from benchmarks.swing_up_system import HOLD_DURATION_S, SwingUpSystem
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY, Signals
from bpe_ros.tasks.robot import RobotTask


@dataclass(frozen=True)
class BaselineConfig:
    """The restarts of the planner, and the selection of a controller.

    Attributes:
        knot_period_s: the time between two knots of a plan. It is rounded to control periods.
        horizon_fractions: the duration of each restart's plan, as a fraction of the time until the
            robot must be upright.
        max_horizon_s: the upper bound on that time.
        initial_effort_fraction: the amplitude of a restart's sinusoid, over the effort limit.
        initial_frequency_range_rad_s: the range of that sinusoid's frequency.
        plan_count: the number of plans, by lowest cost, for which controllers are designed.
        effort_weights: the LQR weights on the effort that are tried for each plan.
        lqr_horizon_s: the horizon whose Riccati recursion gives the gain at the goal. The algebraic
            equation has no stabilizing solution if a joint is free.
        tuning_seeds: the test systems on which the controllers are compared.
    """

    planner: IlqrConfig = field(default_factory=IlqrConfig)
    knot_period_s: float = 0.02
    horizon_fractions: tuple[float, ...] = (0.9, 0.9, 0.7, 0.7, 0.5, 0.5)
    max_horizon_s: float = 5.0
    initial_effort_fraction: float = 0.3
    initial_frequency_range_rad_s: tuple[float, float] = (3.0, 9.0)
    plan_count: int = 3
    effort_weights: tuple[float, ...] = (0.1, 1.0, 10.0, 100.0)
    lqr_horizon_s: float = 10.0
    tuning_seeds: range = range(8)


DEFAULT_BASELINE_CONFIG = BaselineConfig()


@dataclass(eq=False)
class TvlqrController:
    """Tracks a plan that has one row for each control period. The last row holds the goal."""

    metric: StateMetric
    states: Array
    efforts: Array
    gains: Array
    step_index: int = 0

    def reset(self) -> None:
        self.step_index = 0

    def compute_command(self, signals: Signals) -> Array:
        """Return the (..., driven) efforts for (..., joints) signals."""
        index = min(self.step_index, len(self.states) - 1)
        self.step_index += 1
        state = np.concatenate([signals[JOINT_POSITION], signals[JOINT_VELOCITY]], axis=-1)
        error = self.metric.compute_error(state, self.states[index])
        return self.efforts[index] - error @ self.gains[index].T


def supports_task(task: RobotTask) -> bool:
    return not task.robot.command_interface.has_servo


def design_baseline(
    task: RobotTask, seed: int = 0, config: BaselineConfig = DEFAULT_BASELINE_CONFIG
) -> TvlqrController:
    """Return the best controller of `list_controllers`, which must support `task`."""
    nominal_system = SwingUpSystem(task, seed=None)
    tuning_systems = [SwingUpSystem(task, system_seed) for system_seed in config.tuning_seeds]

    def count_successes(controller: TvlqrController) -> int:
        if not nominal_system.is_controller_reliable(controller):
            return 0
        return 1 + sum(system.is_episode_successful(controller) for system in tuning_systems)

    return max(list_controllers(task, seed, config), key=count_successes)


def list_controllers(task: RobotTask, seed: int, config: BaselineConfig) -> list[TvlqrController]:
    """Return a controller for each of the best plans and each effort weight."""
    robot = task.robot
    rng = np.random.default_rng(seed)
    steps_per_knot = max(1, round(config.knot_period_s / robot.control_period))
    knot_period = steps_per_knot * robot.control_period
    planner = IlqrPlanner(task, knot_period, config.planner)
    max_horizon = min(task.time[-1] - HOLD_DURATION_S, config.max_horizon_s)
    amplitude = config.initial_effort_fraction * robot.driven_limits.effort
    plans = []
    for fraction in config.horizon_fractions:
        time = knot_period * np.arange(round(fraction * max_horizon / knot_period))
        frequency = rng.uniform(*config.initial_frequency_range_rad_s, robot.driven_count)
        phase = rng.uniform(0, 2 * np.pi, robot.driven_count)
        plans.append(planner.optimize_plan(amplitude * np.sin(np.outer(time, frequency) + phase)))
    plans.sort(key=lambda plan: plan.cost)
    return [
        controller
        for plan in plans[: config.plan_count]
        for controller in _design_controllers(task, plan, steps_per_knot, config)
    ]


def _design_controllers(
    task: RobotTask, plan: Plan, steps_per_knot: int, config: BaselineConfig
) -> list[TvlqrController]:
    dynamics = DiscreteDynamics(task, task.robot.control_period, config.planner)
    metric = StateMetric(task, config.planner)
    states = []
    for state, effort in zip(plan.states[:-1], plan.efforts, strict=True):
        for _ in range(steps_per_knot):
            states.append(state)
            state = dynamics.compute_next_state(state, effort)
    states.append(metric.goal)
    goal_effort = task.robot.rigid_body_dynamics.compute_gravity_torque(task.goal.position)
    planned_efforts = plan.efforts.repeat(steps_per_knot, axis=0)
    efforts = np.vstack([planned_efforts, goal_effort[: task.robot.driven_count]])
    jacobians = [dynamics.compute_jacobians(*step) for step in zip(states, efforts, strict=True)]
    jacobians += jacobians[-1:] * round(config.lqr_horizon_s / dynamics.period)
    controllers = []
    for effort_weight in config.effort_weights:
        gains = _compute_lqr_gains(jacobians, metric, effort_weight)[: len(states)]
        controllers.append(TvlqrController(metric, np.array(states), efforts, gains))
    return controllers


def _compute_lqr_gains(
    jacobians: list[tuple[Array, Array]], metric: StateMetric, effort_weight: float
) -> Array:
    """Return the (steps, driven, states) gains of the discrete Riccati recursion."""
    q = np.diag(metric.state_weights)
    r = effort_weight * np.diag(metric.effort_weights)
    p = q
    gains = []
    for a, b in reversed(jacobians):
        gain = np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)
        closed_loop = a - b @ gain
        p = q + gain.T @ r @ gain + closed_loop.T @ p @ closed_loop
        gains.append(gain)
    return np.array(gains[::-1])
