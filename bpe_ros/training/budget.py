"""Divides a budget of episodes between the optimizer and evaluations of the controller."""

from dataclasses import dataclass, replace
from typing import Self

from bpe_ros.core.errors import BpeError
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.tasks.base import Task
from bpe_ros.training.config import BudgetConfig

COMPARED_CONTROLLER_COUNT = 2  # the incumbent and a candidate


@dataclass(frozen=True)
class BudgetSchedule:
    """The episode counts of one run.

    Attributes:
        budget: the total number of episodes, including the task's setup episodes.
        is_stochastic: whether two episodes of one controller may differ.
    """

    task: Task
    budget: int
    is_stochastic: bool
    config: BudgetConfig

    @property
    def evaluation_episode_count(self) -> int:
        """The number of episodes for each controller in an intermediate evaluation."""
        return self.config.evaluation_episode_count if self.is_stochastic else 1

    @property
    def final_episode_count(self) -> int:
        """The number of episodes for each controller in the final comparison."""
        if not self.is_stochastic:
            return 1
        config = self.config
        affordable_count = self.budget // config.min_final_budget_divisor
        min_count = max(1, min(config.min_final_episode_count, affordable_count))
        proportional_count = self.budget // config.final_budget_divisor
        return min(config.max_final_episode_count, max(min_count, proportional_count))

    def count_observed_candidates(self, optimizer: Optimizer) -> int:
        """Return how many of the next candidates are run again, to collect their observations."""
        is_due = (optimizer.iteration + 1) % self.config.observation_period == 0
        if is_due and self.task.initial_observations.size:
            return self.config.observed_candidate_count
        return 0

    def count_reserved_episodes(self, optimizer: Optimizer, controller_count: int) -> int:
        """Return the number of episodes in the next iteration and the final comparison.

        Args:
            controller_count: the number of controllers that the final comparison runs.
        """
        iteration_cost = len(optimizer.ask()) * optimizer.repeats
        iteration_cost += self.count_observed_candidates(optimizer)
        return iteration_cost + self.final_episode_count * controller_count

    def require_one_iteration(self, optimizer: Optimizer) -> None:
        """Raise `BpeError` if the budget is too small for one iteration of a new `optimizer`."""
        min_budget = self._find_sufficient_schedule(optimizer).budget
        if min_budget > self.budget:
            raise BpeError(
                f"episodes is {self.budget}, but one iteration takes {min_budget} or more"
            )

    def _find_sufficient_schedule(self, optimizer: Optimizer) -> Self:
        """Return the schedule whose budget is increased, if necessary, to cover one iteration.

        This is a fixed-point iteration, because the final comparison grows with the budget.
        """
        schedule = self
        while True:
            reserved_count = schedule.count_reserved_episodes(optimizer, COMPARED_CONTROLLER_COUNT)
            required_count = self.task.setup_episode_count + reserved_count
            if required_count <= schedule.budget:
                return schedule
            schedule = replace(schedule, budget=required_count)
