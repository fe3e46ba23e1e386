"""Finds candidate plans for a swing-up, from random guesses or from an earlier plan."""

import math
from dataclasses import dataclass, field

import numpy as np

from bpe_ros.planning.guesses import sample_initial_plan
from bpe_ros.planning.knot_model import KnotModel
from bpe_ros.planning.optimizer import PlanCost, SolverSchedule, optimize_plans
from bpe_ros.planning.plan import Plan
from bpe_ros.planning.problem import SwingUpProblem

SEARCH_SCHEDULE = SolverSchedule(
    initial_penalty=1, final_penalty=300, stage_count=8, iterations_per_stage=5
)
REPLAN_SCHEDULE = SolverSchedule(
    initial_penalty=30, final_penalty=300, stage_count=4, iterations_per_stage=4
)
REFINE_SCHEDULE = SolverSchedule(
    initial_penalty=300, final_penalty=3000, stage_count=3, iterations_per_stage=3
)


@dataclass(frozen=True)
class PlannerConfig:
    """Hyperparameters of `SwingUpPlanner`.

    Attributes:
        coarse_period: the knot spacing of the search, in units of the robot's time constant.
        coarse_substep_count: the number of physics steps between two such knots.
        fine_period: the knot spacing below which a plan skips control periods, in the same units.
        min_swing_count, max_swing_count: the range of durations, in periods of the robot at rest.
        duration_count: the number of durations in that range.
        guess_count: the number of random guesses for each duration.
        time_scales: the factors on an earlier plan's duration that are tried.
        candidate_count: the maximum number of plans that are returned.
        max_cost_ratio: the highest cost of a returned plan, over the lowest.
        duplicate_tolerance: the relative difference in cost below which two plans of the same
            duration count as one.
    """

    coarse_period: float = 0.35
    coarse_substep_count: int = 4
    fine_period: float = 0.13
    min_swing_count: float = 0.7
    max_swing_count: float = 8.0
    duration_count: int = 5
    guess_count: int = 4
    time_scales: tuple[float, ...] = (0.85, 1.0, 1.15)
    candidate_count: int = 8
    max_cost_ratio: float = 3.0
    duplicate_tolerance: float = 0.01
    cost: PlanCost = field(default_factory=PlanCost)
    search_schedule: SolverSchedule = SEARCH_SCHEDULE
    replan_schedule: SolverSchedule = REPLAN_SCHEDULE
    refine_schedule: SolverSchedule = REFINE_SCHEDULE


class SwingUpPlanner:
    """Plans on a coarse grid, and refines the best plans on the grid of `fine_model`."""

    def __init__(self, problem: SwingUpProblem, max_duration: float, config: PlannerConfig) -> None:
        """`max_duration` is the number of seconds by which a plan must reach the goal."""
        robot = problem.robot
        stride = max(
            1, math.floor(config.fine_period * problem.time_constant / robot.control_period)
        )
        self.fine_model = KnotModel(
            problem, stride * robot.control_period, stride * robot.substep_count
        )
        coarse_period = max(config.coarse_period * problem.time_constant, self.fine_model.period)
        self._coarse_model = KnotModel(problem, coarse_period, config.coarse_substep_count)
        if robot.command_interface.commands_position:  # a servo would stop at each coarse step
            self._coarse_model = self.fine_model
        self.max_duration = min(max_duration, config.max_swing_count * problem.swing_period)
        self._config = config

    def search_plans(self, rng: np.random.Generator) -> list[Plan]:
        """Return distinct plans from random guesses, in order of cost."""
        config = self._config
        model = self._coarse_model
        min_duration = config.min_swing_count * model.problem.swing_period
        min_duration = min(min_duration, self.max_duration)
        durations = np.geomspace(min_duration, self.max_duration, config.duration_count)
        guesses = [
            sample_initial_plan(model, duration, rng)
            for duration in np.repeat(durations, config.guess_count)
        ]
        return self._refine_plans(
            optimize_plans(model, guesses, config.cost, config.search_schedule)
        )

    def adapt_plan(self, plan: Plan) -> list[Plan]:
        """Return plans near one that was made for other dynamics, in order of cost."""
        config = self._config
        model = self._coarse_model
        time_scales = np.minimum(config.time_scales, self.max_duration / plan.duration)
        guesses = [plan.resample_knots(model.period, scale) for scale in np.unique(time_scales)]
        return self._refine_plans(
            optimize_plans(model, guesses, config.cost, config.replan_schedule)
        )

    def _refine_plans(self, plans: list[Plan]) -> list[Plan]:
        config = self._config
        guesses = [
            plan.resample_knots(self.fine_model.period) for plan in self._select_plans(plans)
        ]
        return optimize_plans(self.fine_model, guesses, config.cost, config.refine_schedule)

    def _select_plans(self, plans: list[Plan]) -> list[Plan]:
        """Return the cheapest plan of each duration, and then the other distinct ones."""
        config = self._config
        plans = sorted(plans, key=lambda plan: plan.cost)
        ranks: dict[Plan, int] = {}
        for plan in plans:
            cheaper_costs = [other.cost for other in ranks if other.knot_count == plan.knot_count]
            is_duplicate = plan.cost < (1 + config.duplicate_tolerance) * max(
                cheaper_costs, default=0
            )
            if not is_duplicate and plan.cost <= config.max_cost_ratio * plans[0].cost:
                ranks[plan] = len(cheaper_costs)
        return sorted(ranks, key=ranks.__getitem__)[: config.candidate_count]
