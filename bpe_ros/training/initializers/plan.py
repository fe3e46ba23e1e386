"""Plans a swing-up in the model, and makes its controller robust to the model's errors."""

import logging
import math
from dataclasses import dataclass, field, replace

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.status import PROGRESS
from bpe_ros.planning.design import DesignConfig, create_design, extract_plan
from bpe_ros.planning.model_errors import OMITTED_NAMES
from bpe_ros.planning.plan import Plan
from bpe_ros.planning.planner import PlannerConfig, SwingUpPlanner
from bpe_ros.planning.problem import create_swing_up_problem
from bpe_ros.planning.robustness import RobustnessConfig, RobustnessEvaluator
from bpe_ros.planning.tuning import SearchConfig, add_pushes, search_parameters
from bpe_ros.policies.swing_up import SwingUpPolicy
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.training.initializers.base import Initializer, InitializerContext, InitialSolution
from bpe_ros.training.problem import Problem

logger = logging.getLogger(__name__)

CATCH_SIGMAS = {"feedforward": 0.07, "swing_gains": 0.15, "blend": 0.5, "friction": 0.3}
RECOVERY_SIGMAS = {"log_costs": 0.7, "log_rest_factors": 0.5}


@dataclass(frozen=True)
class PlanInitializerConfig:
    """Hyperparameters of `PlanInitializer`.

    Attributes:
        duration_fraction: the longest plan, as a fraction of the time by which the robot must
            balance. The remainder is for settling.
        steps_per_time_constant: the resolution of the physics in the robustness searches.
        max_balance_duration_s: the longest time after a plan's end that those searches simulate.
        score_tolerance: the difference in robustness within which the reward selects a plan.
        min_replanned_fraction: the fraction of balanced episodes below which an adapted plan is
            compared with new ones.
        max_push: the largest push of the recovery search. See `add_pushes`.
        recovery_swing_count: the time for a recovery, in periods of the robot at rest.
        first_search, later_search: the searches for a sure catch with a new and an adapted plan.
    """

    duration_fraction: float = 0.8
    steps_per_time_constant: int = 12
    max_balance_duration_s: float = 4.0
    score_tolerance: float = 0.08
    min_replanned_fraction: float = 0.5
    max_push: float = 1.2
    recovery_swing_count: float = 8.0
    first_search: SearchConfig = field(
        default_factory=lambda: SearchConfig(
            sigmas=CATCH_SIGMAS, max_iteration_count=100, max_joint_step_count=30_000_000
        )
    )
    later_search: SearchConfig = field(
        default_factory=lambda: SearchConfig(
            sigmas={name: sigma / 2 for name, sigma in CATCH_SIGMAS.items()},
            max_iteration_count=12,
            max_joint_step_count=2_500_000,
            repeats=8,
        )
    )
    recovery_search: SearchConfig = field(
        default_factory=lambda: SearchConfig(
            sigmas=RECOVERY_SIGMAS, max_iteration_count=25, max_joint_step_count=20_000_000
        )
    )
    planner: PlannerConfig = field(default_factory=PlannerConfig)
    design: DesignConfig = field(default_factory=DesignConfig)
    robustness: RobustnessConfig = field(default_factory=RobustnessConfig)


@dataclass(frozen=True)
class PlanInitializer(Initializer):
    """Plans from random guesses, or adapts the plan of a warm start to another model."""

    config: PlanInitializerConfig = field(default_factory=PlanInitializerConfig)

    def is_applicable(self, context: InitializerContext, current: InitialSolution) -> bool:
        if not isinstance(current.solution.policy, SwingUpPolicy):
            return False
        # On a robot, a warm start runs as it is, and `ModelPolicySearch` adapts it after each fit.
        has_new_model = bool(context.settings.model) and not context.settings.is_on_robot
        return has_new_model or not current.is_warm_start

    def find_initial_solution(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        rng = np.random.default_rng(context.settings.seed)
        synthesis = _Synthesis(context.problem, current.solution.policy, rng, self.config)
        if current.is_warm_start:
            solution = synthesis.adapt_solution(current.solution)
        else:
            solution = synthesis.create_solution()
        return InitialSolution.from_warm_start(solution, context.config)

    def create_placeholder(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        return replace(current, is_warm_start=True)


@dataclass(frozen=True, eq=False)
class _Candidate:
    policy: SwingUpPolicy
    parameters: Array
    score: float
    balanced_fraction: float

    @property
    def solution(self) -> Solution[SwingUpPolicy]:
        return Solution(self.policy, self.parameters[None])


class _Synthesis:
    def __init__(
        self,
        problem: Problem,
        policy: SwingUpPolicy,
        rng: np.random.Generator,
        config: PlanInitializerConfig,
    ) -> None:
        task = problem.robot_task
        robot = task.robot
        posterior = problem.dynamics_model.training_posterior
        assert posterior is not None
        self._problem = problem
        self._policy = policy
        self._rng = rng
        self._config = config
        self._posterior = posterior
        means = {name: getattr(posterior.samples, name).mean(axis=0) for name in OMITTED_NAMES}
        dynamics = replace(posterior.mode, **means)
        self._swing_up = create_swing_up_problem(robot, task.goal, dynamics)
        period = robot.control_period
        deadline = period * (task.step_count - task.balance_metric.hold_step_count)
        self._planner = SwingUpPlanner(
            self._swing_up, config.duration_fraction * deadline, config.planner
        )
        step_rate = config.steps_per_time_constant / self._swing_up.time_constant
        substep_count = min(robot.substep_count, math.ceil(step_rate * period))
        self._coarse_task = replace(task, robot=replace(robot, substep_count=substep_count))
        max_duration = self._planner.max_duration + config.max_balance_duration_s
        self._evaluator = self._create_evaluator(min(max_duration, period * task.step_count))

    def create_solution(self) -> Solution[SwingUpPolicy]:
        logger.log(PROGRESS, "Planning a swing-up")
        parameters = np.zeros(self._policy.parameter_count)
        candidates = self._score_plans(self._planner.search_plans(self._rng), parameters)
        logger.log(PROGRESS, "Making the swing-up robust to errors in the model")
        candidate = self._improve_catch(
            self._select_candidate(candidates), self._config.first_search
        )
        logger.log(PROGRESS, "Tuning the recovery after a push")
        return self._improve_recovery(candidate).solution

    def adapt_solution(self, solution: Solution[SwingUpPolicy]) -> Solution[SwingUpPolicy]:
        """The parameters that are particular to the old plan are reset."""
        parameters = solution.policy.reset_plan_parameters(solution.mean_parameters)
        plans = self._planner.adapt_plan(extract_plan(solution.policy.design))
        candidates = self._score_plans(plans, parameters)
        best_fraction = max(candidate.balanced_fraction for candidate in candidates)
        if best_fraction < self._config.min_replanned_fraction:
            candidates += self._score_plans(self._planner.search_plans(self._rng), parameters)
        candidate = self._select_candidate(candidates)
        return self._improve_catch(candidate, self._config.later_search).solution

    def _create_evaluator(self, duration: float) -> RobustnessEvaluator:
        step_count = round(duration / self._coarse_task.robot.control_period)
        task = replace(self._coarse_task, step_count=step_count)
        return RobustnessEvaluator(task, self._posterior, self._config.robustness)

    def _sample_conditions(self, episode_count: int) -> EpisodeConditions:
        indices = self._rng.choice(self._posterior.sample_count, episode_count, replace=False)
        return self._evaluator.create_conditions(indices)

    def _score_plans(self, plans: list[Plan], parameters: Array) -> list[_Candidate]:
        candidates = []
        for plan in plans:
            design = create_design(self._planner.fine_model, plan, self._config.design)
            policy = replace(self._policy, design_values=design.to_tuples())
            candidates.append(self._score_parameters(policy, parameters))
        return candidates

    def _score_parameters(self, policy: SwingUpPolicy, parameters: Array) -> _Candidate:
        conditions = self._evaluator.create_conditions(np.arange(self._posterior.sample_count))
        scores = self._evaluator.score_candidates(policy, parameters[None], conditions)
        return _Candidate(
            policy, parameters, float(scores.scores.mean()), float(scores.is_balanced.mean())
        )

    def _select_candidate(self, candidates: list[_Candidate]) -> _Candidate:
        """Return the candidate with the highest return, of those that are about the most robust."""
        min_score = max(candidate.score for candidate in candidates) - self._config.score_tolerance
        task = self._problem.robot_task
        conditions = task.create_home_conditions()
        with Simulator(task, self._problem.dynamics_model) as simulator:

            def compute_return(candidate: _Candidate) -> float:
                members = candidate.solution.members[None]  # a batch of one
                evaluation = simulator.evaluate_candidates(candidate.policy, members, conditions)
                return float(np.nan_to_num(evaluation.returns.item(), nan=-np.inf))

            robust_candidates = [other for other in candidates if other.score >= min_score]
            return max(robust_candidates, key=compute_return)

    def _improve_catch(self, candidate: _Candidate, config: SearchConfig) -> _Candidate:
        policy = candidate.policy
        parameters = search_parameters(
            self._evaluator,
            policy,
            candidate.parameters,
            self._sample_conditions,
            config,
            self._rng,
        )
        improved_candidate = self._score_parameters(policy, parameters)
        return max(candidate, improved_candidate, key=lambda other: other.score)

    def _improve_recovery(self, candidate: _Candidate) -> _Candidate:
        config = self._config
        policy = candidate.policy
        recovery_time = config.recovery_swing_count * self._swing_up.swing_period
        evaluator = self._create_evaluator(recovery_time + 2 * policy.design.duration)

        def sample_pushes(episode_count: int) -> EpisodeConditions:
            conditions = self._sample_conditions(episode_count)
            return add_pushes(conditions, self._swing_up, policy, config.max_push, self._rng)

        parameters = search_parameters(
            evaluator,
            policy,
            candidate.parameters,
            sample_pushes,
            config.recovery_search,
            self._rng,
        )
        return self._score_parameters(policy, parameters)
