"""Policy search in a model of the robot, and that model's predictions."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.status import PROGRESS
from bpe_ros.policies.balancing import BalancingPolicy
from bpe_ros.policies.base import Policy
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.robot.prior import DynamicsPrior, create_dynamics_prior
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.storage.recorded_episodes import ReferenceEpisode
from bpe_ros.tasks.conditions import (
    create_training_conditions,
    enable_balance_penalty,
    enumerate_posterior_samples,
)
from bpe_ros.training.backtracking import interpolate_parameters
from bpe_ros.training.comparison import ReturnPrediction, compute_gain_lower_bound
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, ModelSearchConfig
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.initializers import get_initializer
from bpe_ros.training.initializers.base import InitialSolution
from bpe_ros.training.problem import Problem
from bpe_ros.training.random_streams import offset_seed
from bpe_ros.training.residual_correction import (
    ResidualCorrectedSimulator,
    create_sample_conditions,
)
from bpe_ros.training.trainer import Trainer

SEARCH_SEED_STRIDE = 2**32  # the difference between the seeds of consecutive searches

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _ScoredSolution:
    solution: Solution[Policy]
    mean_return: float


def create_prior(problem: Problem) -> DynamicsPrior:
    """Return the dynamics prior, centered on the setting `model` or else on the URDF."""
    fitted_posterior = problem.fitted_posterior
    center = None if fitted_posterior is None else fitted_posterior.mode
    return create_dynamics_prior(problem.robot_task.robot, center)


def create_initial_posterior(
    problem: Problem, config: ModelSearchConfig = DEFAULT_TRAINING_CONFIG.model_search
) -> DynamicsPosterior:
    """Return the distribution of a robot's dynamics before any of its episodes."""
    if problem.fitted_posterior is not None:
        return problem.fitted_posterior
    return create_prior(problem).create_scaled_posterior(config.initial_sigma_scale)


class ModelPolicySearch:
    """Evaluates and improves solutions of a robot's `problem` on the samples of a posterior."""

    def __init__(
        self,
        problem: Problem,
        factory: OptimizerFactory,
        posterior: DynamicsPosterior,
        reference: ReferenceEpisode | None = None,
    ) -> None:
        """If there is a `reference` episode, its residual corrects every simulated motion."""
        self._problem = problem.with_posterior(posterior)
        self._task = problem.robot_task
        self._factory = replace(factory, is_for_model=True)
        self._posterior = posterior
        self._reference = reference
        self._config = factory.config.model_search
        if problem.is_planned:
            self._config = factory.config.planned_model_search
        self._simulator = self._create_simulator(self._problem)
        self._sample_count = posterior.sample_count
        if self._task.robot.scene.needs_contact_physics:
            self._sample_count = self._config.contact_sample_count
        episode_count = self._config.conditions_per_sample * self._sample_count
        conditions = self._task.sample_conditions(
            np.random.default_rng(factory.seed), episode_count
        )
        self._conditions = enumerate_posterior_samples(conditions)

    def predict_return(self, solution: Solution[Policy]) -> ReturnPrediction:
        """Return the statistics of one episode from home on each posterior sample."""
        policy = solution.policy
        conditions = create_sample_conditions(self._task, self._sample_count)
        candidates = solution.members[None]  # a batch of one
        evaluation = self._simulator.evaluate_candidates(policy, candidates, conditions)
        returns = evaluation.returns[np.isfinite(evaluation.returns)]
        if not returns.size:
            return ReturnPrediction(mean=-math.inf, sigma=0.0, return_scale=0.0)
        mean = float(returns.mean())
        gain = mean - self._predict_untrained_return(policy)
        return ReturnPrediction(
            mean=mean, sigma=float(returns.std()), return_scale=min(abs(gain), abs(mean))
        )

    def predict_gain(self, candidate: Solution[Policy], incumbent: Solution[Policy]) -> float:
        """Return a lower confidence bound on the return of `candidate` minus `incumbent`."""
        return compute_gain_lower_bound(
            candidate_returns=self._compute_solution_returns(candidate),
            incumbent_returns=self._compute_solution_returns(incumbent),
            sample_count=self._sample_count,
            config=self._factory.config.comparison,
        )

    def improve_solution(self, solution: Solution[Policy], seed: int) -> Solution[Policy] | None:
        """Search from `solution`. Return None unless a result is feasible on every sample."""
        is_swing_up = self._task.is_swing_up
        search_count = self._config.max_swing_up_search_count if is_swing_up else 1
        best_solution = None
        best_return = -math.inf
        for search_index in range(search_count):
            factory = self._factory.with_seed(offset_seed(seed, search_index * SEARCH_SEED_STRIDE))
            scored_solution = self._run_search(solution, factory, is_restart=search_index > 0)
            if scored_solution.mean_return > best_return:
                best_solution = scored_solution.solution
                best_return = scored_solution.mean_return
                if is_swing_up and self._is_reliable_swing_up(best_solution):
                    break
        return best_solution

    def _predict_untrained_return(self, policy: Policy) -> float:
        """A planned policy works without training, so it is compared with resting at home."""
        if policy.is_planned:
            return self._task.resting_returns.home
        parameters = policy.get_search_space(np.random.default_rng(self._factory.seed)).mean
        candidates = parameters[None, None]  # one candidate with one member
        conditions = self._task.create_home_conditions()
        return self._simulator.evaluate_candidates(policy, candidates, conditions).returns.item()

    def _create_simulator(self, problem: Problem) -> Simulator:
        if self._reference is None:
            return Simulator(self._task, problem.dynamics_model)
        return ResidualCorrectedSimulator(self._task, problem.dynamics_model, self._reference)

    def _compute_solution_returns(self, solution: Solution[Policy]) -> Array:
        """Return the (K,) returns of `solution`, which is evaluated as a batch of one."""
        return self._compute_returns(solution.policy, solution.members[None])[0]

    def _compute_returns(self, policy: Policy, candidates: Array) -> Array:
        """Return the (J, K) returns of (J, M, n) `candidates` under fixed conditions.

        For a swing-up, they are averaged with the returns under the stricter training conditions.
        """
        task = self._task
        conditions = enable_balance_penalty(task, self._conditions)
        returns = self._simulator.evaluate_candidates(policy, candidates, conditions).returns
        if not task.is_swing_up:
            return returns
        conditions = create_training_conditions(task, self._conditions, samples_posterior=True)
        strict_returns = self._simulator.evaluate_candidates(policy, candidates, conditions).returns
        failure_returns = returns - self._config.failure_penalty_factor * task.max_balance_penalty
        strict_returns = np.where(np.isfinite(strict_returns), strict_returns, failure_returns)
        return (returns + strict_returns) / 2

    def _is_reliable_swing_up(self, solution: Solution[Policy]) -> bool:
        candidates = solution.members[None]  # a batch of one
        episodes = self._simulator.run_episodes(solution.policy, candidates, self._conditions)
        shortfall = self._task.balance_metric.compute_shortfall(episodes)
        return bool(shortfall.mean() <= self._config.max_reliable_shortfall)

    def _run_search(
        self, solution: Solution[Policy], factory: OptimizerFactory, is_restart: bool
    ) -> _ScoredSolution:
        """Return the best of the search's intermediate results and of `solution` itself."""
        policy = self._task.refit_policy(solution.policy, self._posterior.mode)
        # A surrogate needs deterministic returns, so it searches on the posterior's mode.
        samples_posterior = not factory.uses_surrogate(self._problem)
        problem = self._problem.with_posterior(self._posterior, samples_posterior)
        problem = problem.with_policy(policy)
        initial_solution = InitialSolution.from_warm_start(
            Solution(problem.policy, solution.members), factory.config
        )
        if policy.is_planned or isinstance(policy, BalancingPolicy):
            initializer = get_initializer(
                "plan" if policy.is_planned else "swing_up", factory.config
            )
            initial_solution = initializer.find_initial_solution(
                factory.create_initializer_context(problem),
                replace(initial_solution, is_warm_start=not is_restart),
            )
            policy = initial_solution.solution.policy
        candidates = self._train_policy(problem, factory, initial_solution)
        if not policy.is_planned:  # otherwise those parameters belong to another plan
            candidates.append(solution.mean_parameters)
        ensembles = np.array(candidates)[:, None]  # each has one member
        mean_returns = self._compute_returns(policy, ensembles).mean(axis=1)
        return _ScoredSolution(
            solution=Solution(policy, candidates[mean_returns.argmax()][None]),
            mean_return=float(mean_returns.max()),
        )

    def _train_policy(
        self, problem: Problem, factory: OptimizerFactory, initial_solution: InitialSolution
    ) -> list[Array]:
        """Return (n,) snapshots of the optimizer's mean, and initial-to-final interpolations."""
        budget = self._compute_budget(problem, factory)
        setup = factory.create_setup(problem, budget, warm_start=initial_solution.solution)
        optimizer = setup.optimizer
        trainer = Trainer(setup.problem, optimizer, budget, factory.seed, config=factory.config)
        candidates = [initial_solution.parameters]
        with self._create_simulator(problem) as simulator:
            for _ in trainer.run_iterations(simulator, tolerate_failures=True):
                episode_count = trainer.episode_count
                logger.log(
                    PROGRESS, "Learning in the model: %d of %d episodes", episode_count, budget
                )
                if episode_count * self._config.snapshot_count >= len(candidates) * budget:
                    candidates.append(optimizer.mean)
        for fraction in self._config.interpolation_fractions:
            candidates.append(
                interpolate_parameters(initial_solution.parameters, optimizer.mean, fraction)
            )
        return candidates

    def _compute_budget(self, problem: Problem, factory: OptimizerFactory) -> int:
        config = self._config
        robot = self._task.robot
        episode_cost = self._task.step_count * robot.substep_count * robot.joint_count
        if robot.scene.needs_contact_physics:
            episode_cost *= config.contact_cost_factor
        max_budget = max(config.max_joint_step_count // episode_cost, config.min_budget)
        return min(factory.compute_default_budget(problem), max_budget, config.max_budget)
