"""The training loop, which is the same in one process, through ROS and on a robot."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.parameterization import Solution
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.simulation.evaluator import EvaluationResult, Evaluator
from bpe_ros.storage.metrics import METRIC_NAMES, MetricsRow
from bpe_ros.storage.outcome import Phase
from bpe_ros.storage.returns import compute_mean_and_error
from bpe_ros.tasks.conditions import create_training_conditions
from bpe_ros.training.backtracking import find_feasible_fraction, interpolate_parameters
from bpe_ros.training.base_trainer import BaseTrainer
from bpe_ros.training.budget import COMPARED_CONTROLLER_COUNT, BudgetSchedule
from bpe_ros.training.comparison import is_significantly_better, rank_by_success
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, TrainingConfig
from bpe_ros.training.problem import Problem
from bpe_ros.training.random_streams import RandomStream, create_rng
from bpe_ros.training.success import SuccessRateFunction

INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2  # the increment of a low-discrepancy sequence
SEED_OFFSET_COUNT = 1000  # the number of distinct initial offsets of stratified sampling
NOT_FINITE_FAULT = Fault(FaultCode.RETURN_NOT_FINITE, "its return is not finite")


class Trainer(BaseTrainer):
    """Runs the ask/evaluate/tell loop of an optimizer.

    Attributes:
        keep_incumbent: if false, `solution` is the optimizer's estimate until the first comparison.
        evaluation_episode_count: the number of scored episodes that evaluated the controller.
        pending_metrics: the current iteration's values of `METRIC_NAMES`. Empty once they are
            yielded.
    """

    state_keys: ClassVar[Mapping[str, str]] = {
        **BaseTrainer.state_keys,
        "search": "optimizer",
        "wary": "keep_incumbent",
        "evaluation_episodes": "evaluation_episode_count",
        "open_row": "pending_metrics",
        "backtrack_fraction": "backtrack_fraction",
    }

    def __init__(
        self,
        problem: Problem,
        optimizer: Optimizer,
        budget: int,
        seed: int,
        *,
        keep_incumbent: bool = False,
        is_on_robot: bool = False,
        phase: Phase = Phase.MODEL_FREE,
        success_function: SuccessRateFunction | None = None,
        config: TrainingConfig = DEFAULT_TRAINING_CONFIG,
    ) -> None:
        """Start from the current estimate of `optimizer`. See `BaseTrainer` for other arguments.

        Args:
            seed: the random seed of all episode conditions.
            keep_incumbent: whether the initial estimate is kept until a better controller is
                measured, as it always is on a robot.
        """
        super().__init__(
            problem,
            optimizer.get_ensemble(),
            budget,
            is_on_robot=is_on_robot,
            phase=phase,
            success_function=success_function,
            config=config,
        )
        self.optimizer = optimizer
        self.seed = seed
        self.keep_incumbent = keep_incumbent or is_on_robot
        self.evaluation_episode_count = 0
        self.pending_metrics = np.empty(0)
        self._schedule = BudgetSchedule(problem.task, budget, self.is_stochastic, config.budget)
        self._failed_iteration_count = 0

    @property
    def solution(self) -> Solution[Any]:
        """The controller that the run would return now."""
        members = self.incumbent.members if self.keep_incumbent else self.optimizer.get_ensemble()
        return Solution(self.problem.policy, members)

    def require_one_iteration(self) -> None:
        """Raise `BpeError` if the budget of a new run is too small for one iteration."""
        self._schedule.require_one_iteration(self.optimizer)

    def run_iterations(
        self, evaluator: Evaluator, tolerate_failures: bool = False
    ) -> Iterator[MetricsRow]:
        """Train until the budget is spent, and yield the metrics of each iteration.

        Args:
            tolerate_failures: whether the caller validates the result. If false, persistent
                failures raise `BpeError`, and a result that violates a limit is backtracked.
        """
        self.repeated_episode_count = evaluator.repeated_episode_count
        max_failed_count = self.config.trainer.max_failed_iteration_count
        while self.pending_metrics.size or self._count_spare_episodes() >= 0:
            if not self.pending_metrics.size:
                self._run_optimizer_step(evaluator)
            if self._count_spare_episodes() < 0:
                can_backtrack = not (tolerate_failures or self._is_on_robot)
                self._run_final_comparison(evaluator, can_backtrack)
            elif self._is_evaluation_due():
                self._evaluate_estimate(evaluator)
            row = dict(zip(METRIC_NAMES, self.pending_metrics.tolist(), strict=True))
            self.pending_metrics = np.empty(0)
            yield row
            if self._failed_iteration_count >= max_failed_count and not tolerate_failures:
                raise BpeError(
                    f"every episode of {max_failed_count} iterations failed. In the last, "
                    f"{self.last_fault}"
                )

    def _count_compared_controllers(self) -> int:
        """Return 2, or 1 if the incumbent's return is deterministic and already known."""
        if self.is_stochastic or not self.incumbent.returns.size:
            return COMPARED_CONTROLLER_COUNT
        return 1

    def _count_spare_episodes(self) -> int:
        """Return the budget that remains after one more iteration and the final comparison."""
        controller_count = self._count_compared_controllers()
        reserved_count = self._schedule.count_reserved_episodes(self.optimizer, controller_count)
        return self.budget - self.total_episode_count - reserved_count

    def _is_evaluation_due(self) -> bool:
        required_episode_count = self._schedule.evaluation_episode_count
        if self.keep_incumbent:
            required_episode_count *= self._count_compared_controllers()
        allowed_episode_count = self.config.budget.evaluation_fraction * self.episode_count
        available_episode_count = allowed_episode_count - self.evaluation_episode_count
        return required_episode_count <= min(available_episode_count, self._count_spare_episodes())

    def _sample_conditions(self, episode_count: int) -> EpisodeConditions:
        rng = create_rng(self.seed, RandomStream.TRAINING, self.episode_count)
        return self.problem.task.sample_conditions(rng, episode_count)

    def _sample_training_conditions(self) -> EpisodeConditions:
        task = self.problem.task
        conditions = self._sample_conditions(self.optimizer.repeats)
        if self.config.trainer.has_stratified_conditions:
            initial_offset = self.seed % SEED_OFFSET_COUNT / SEED_OFFSET_COUNT
            offset = (initial_offset + self.optimizer.iteration * INVERSE_GOLDEN_RATIO) % 1
            conditions = task.stratify_conditions(conditions, offset)
        samples_posterior = self.problem.dynamics_model.samples_posterior
        return create_training_conditions(task, conditions, samples_posterior)

    def _evaluate_batches(
        self, evaluator: Evaluator, batches: Sequence[Array], conditions: EpisodeConditions
    ) -> list[Array]:
        """Return the (J, K) returns of each of the (J, M, n) `batches`.

        `episode_count` increases only after the last batch, so that a checkpoint is consistent.
        """
        batch_returns = []
        for candidates in batches:
            evaluation = evaluator.evaluate_candidates(self.problem.policy, candidates, conditions)
            if not np.isfinite(evaluation.returns).all():
                self.last_fault = self._select_fault(evaluation)
            batch_returns.append(evaluation.returns)
        self.episode_count += sum(returns.size for returns in batch_returns)
        self.repeated_episode_count = evaluator.repeated_episode_count
        return batch_returns

    def _select_fault(self, evaluation: EvaluationResult) -> Fault:
        if self._is_on_robot and evaluation.faults:  # the maximum index is the latest episode
            return evaluation.faults[max(evaluation.faults)]
        return evaluation.first_fault or NOT_FINITE_FAULT

    def _run_optimizer_step(self, evaluator: Evaluator) -> None:
        optimizer = self.optimizer
        candidates = optimizer.ask()
        conditions = self._sample_training_conditions()
        ensembles = candidates[:, None]  # each has one member
        (returns,) = self._evaluate_batches(evaluator, [ensembles], conditions)
        if not self.is_stochastic and np.array_equal(candidates[:1], self.incumbent.members):
            self.incumbent.record_returns(returns[0, :1])
        observed_candidates = candidates[: self._schedule.count_observed_candidates(optimizer)]
        optimizer.tell(returns)
        if len(observed_candidates):
            self._collect_observations(observed_candidates)
        if np.isfinite(returns).any():
            self._failed_iteration_count = 0
        else:
            self._failed_iteration_count += 1
        self.pending_metrics = np.full(len(METRIC_NAMES), math.nan)
        self._update_metrics(
            iteration=optimizer.iteration, **optimizer.metrics, **_summarize_returns(returns)
        )

    def _collect_observations(self, candidates: Array) -> None:
        task = self.problem.task
        rng = create_rng(self.seed, RandomStream.OBSERVATION, self.episode_count)
        episode_seed = int(task.sample_conditions(rng, 1).seed[0])
        observations = task.collect_observations(self.problem.policy, candidates, episode_seed)
        self.optimizer.record_observations(observations)
        self.episode_count += len(candidates)

    def _evaluate_estimate(self, evaluator: Evaluator) -> None:
        members = self.optimizer.get_ensemble()
        conditions = self._sample_conditions(self._schedule.evaluation_episode_count)
        if self.keep_incumbent:
            self._compare_with_incumbent(evaluator, members, conditions)
        else:
            candidate_batch = members[None]
            (returns,) = self._evaluate_batches(evaluator, [candidate_batch], conditions)
            self._record_evaluation(returns[0], len(conditions))

    def _run_final_comparison(self, evaluator: Evaluator, can_backtrack: bool) -> None:
        start_members = self.incumbent.members
        members = self.optimizer.get_ensemble()
        conditions = self._sample_conditions(self._schedule.final_episode_count)
        fraction = 1.0
        if can_backtrack:
            fractions = self.config.trainer.backtracking_fractions
            fraction = find_feasible_fraction(
                self.problem, start_members, members, conditions, fractions
            )
        if fraction < 1:
            members = interpolate_parameters(start_members, members, fraction)
        if self._compare_with_incumbent(evaluator, members, conditions, is_final=True):
            self.backtrack_fraction = 1 - fraction

    def _compare_with_incumbent(
        self,
        evaluator: Evaluator,
        members: Array,
        conditions: EpisodeConditions,
        is_final: bool = False,
    ) -> bool:
        """Replace the incumbent if `members` are better, and return whether they are."""
        incumbent = self.incumbent
        controller_count = self._count_compared_controllers()
        candidate_batch = members[None]
        if controller_count == COMPARED_CONTROLLER_COUNT:
            incumbent_batch = incumbent.members[None]
            batches = [incumbent_batch, candidate_batch]
            incumbent_returns, returns = self._evaluate_batches(evaluator, batches, conditions)
            incumbent.record_returns(incumbent_returns[0])
        else:
            (returns,) = self._evaluate_batches(evaluator, [candidate_batch], conditions)
        is_better = is_significantly_better(
            returns[0], incumbent.returns, self.is_stochastic, self.config.comparison
        )
        # Success rates cost simulation time, so only the final comparison accepts a lower return.
        if is_better or (is_final and np.isfinite(returns).all()):
            is_better = rank_by_success(
                has_higher_return=is_better,
                is_candidate_successful=self.is_successful(Solution(self.problem.policy, members)),
                is_incumbent_successful=self.is_successful(self._incumbent_solution),
            )
        if is_better:
            incumbent.replace_controller(members, returns[0])
        self.keep_incumbent = True
        self._record_evaluation(incumbent.returns, len(conditions) * controller_count)
        return is_better

    def _record_evaluation(self, returns: Array, episode_count: int) -> None:
        self.evaluation_episode_count += episode_count
        mean, standard_error = compute_mean_and_error(returns)
        self._update_metrics(controller_return=mean, controller_error=standard_error)

    def _update_metrics(self, **metric_values: float) -> None:
        metric_values["episodes"] = self.total_episode_count
        for index, name in enumerate(METRIC_NAMES):
            if name in metric_values:
                self.pending_metrics[index] = metric_values[name]


def _summarize_returns(returns: Array) -> dict[str, float]:
    """Return the metrics of (J, K) `returns`. The statistics omit any candidate that failed."""
    is_finite = np.isfinite(returns)
    metrics = {"failed": float(np.count_nonzero(~is_finite))}
    # Dividing before summing prevents an overflow.
    candidate_means = (returns[is_finite.all(axis=1)] / returns.shape[1]).sum(axis=1)
    if candidate_means.size:
        mean, standard_error = compute_mean_and_error(candidate_means)
        metrics["return_mean"] = mean
        metrics["return_std"] = standard_error * math.sqrt(candidate_means.size)
        metrics["return_best"] = candidate_means.max()
    return metrics
